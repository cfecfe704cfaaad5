"""Names the likely cause of text that is not the YAML or JSON that its author meant.

No message quotes the text, since a password that lacks its quotes is a common cause.
"""

import re

import yaml

from emr_reconciler.manifest.problems import Problem

MAX_DEPTH = 64
TOO_DEEP = f"this is nested more than {MAX_DEPTH} levels deep, counting aliases; look for an unclosed bracket"
NOT_JSON = "this is not valid JSON: text needs double quotes, and there are no comments, True or None"

_SMART_QUOTES = "\u201c\u201d\u201e\u2018\u2019"
_SMART_QUOTE = "a smart quote does not quote anything; use a plain \" or '"
_NO_BREAK_SPACE = "the line holds a no-break space; retype it with plain spaces"
_PLAIN_TAGS = {"!", *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "map", "seq"))}
_CAUSES = (
    (r"^\s*```", "this is a Markdown code fence; remove it and its partner"),
    (r"^\s*(//|/\*)", "JSON has no comments, and YAML's begin with #; remove this one"),
    (f"[{_SMART_QUOTES}]", _SMART_QUOTE),
    ("\xa0", _NO_BREAK_SPACE),
    (r"[\[{].*\$\{\{", "inside [ ] or { }, a value that holds ${{ }} must be in quotes"),
    (r"[:-] +[*@%`]", "a value that begins with * @ % or ` must be in quotes"),
    (r"^[ -]*+\w+:[^\s/]", "a colon needs a space after it"),
    (r"^[ -]*+\w+: +[^\s\"'\[{][^#]*:( |$)", "a value that holds a colon and a space must be in quotes"),
)


def odd_tag(tag: str) -> str | None:
    return None if tag in _PLAIN_TAGS else "a ! begins a YAML tag, which has no meaning here; quote it if it is text"


def odd_text(unquoted: str) -> str | None:
    """What word processors and web pages leave in pasted text would otherwise be sent to EMR as it is."""
    if unquoted[0] in _SMART_QUOTES:
        return _SMART_QUOTE
    if any(edge in "\xa0\u200b\ufeff" for edge in (unquoted[0], unquoted[-1])):
        return "this begins or ends with a no-break space or an invisible character; retype it"
    if unquoted[0] in "\u2013\u2014":
        return "this begins with a typographic dash; use a plain - or --, or quote it"
    return None


def telltale(file: str, data: bytes) -> Problem | None:
    """The cause, if the file is something other than its author meant to commit."""
    for number, line in enumerate(_lines(data), 1):
        if line.startswith(("<<<<<<< ", ">>>>>>> ")) or line == "=======":
            return Problem(file, number, 1, "this is a merge-conflict mark; finish the merge")
        if number == 1 and line.startswith("version https://git-lfs"):
            return Problem(file, 1, 1, "this is a Git LFS pointer; keep manifests out of LFS in .gitattributes")
    return None


def encoding_problem(file: str, data: bytes, error: yaml.reader.ReaderError) -> Problem:
    line = data.count(b"\n", 0, error.position) + 1
    if "control" in error.reason and error.character:
        return Problem(file, line, 1, "the line holds a control character; retype it")
    return Problem(file, line, 1, "this is not UTF-8 text; save the file as UTF-8")


def syntax_problem(file: str, data: bytes, error: yaml.MarkedYAMLError) -> Problem:
    # A key without its colon is noticed only on the next line.
    mark = error.context_mark if error.context == "while scanning a simple key" else error.problem_mark
    line, column = (mark.line + 1, mark.column + 1) if mark else (1, 1)
    lines = ["", *_lines(data)]
    above, text = ("".join(lines[number : number + 1])[:1000] for number in (line - 1, line))
    if ":\xa0" in above:  # which made that key and its value one piece of text
        return Problem(file, line - 1, above.index("\xa0") + 1, _NO_BREAK_SPACE)
    if "\t" in text[column - 1 : column] or "tab character" in str(error.problem):
        return Problem(file, line, column, "a tab is used to indent; YAML needs spaces")
    if "nesting depth" in str(error.problem):
        return Problem(file, line, column, TOO_DEEP)
    if "escape" in str(error.problem):
        return Problem(file, line, column, "in double quotes a backslash begins an escape; write it twice")
    if cause := next((cause for pattern, cause in _CAUSES if re.search(pattern, text)), None):
        return Problem(file, line, column, cause)
    start = f" that begins on line {error.context_mark.line + 1}" if error.context_mark else ""
    within = f" {error.context}{start}" if error.context else ""
    language, suspects = ("JSON", "commas, brackets") if is_json(file) else ("YAML", "indentation, colons")
    advice = f"check the {suspects} and quotes here and just above"
    return Problem(file, line, column, f"this is not valid {language} ({error.problem}{within}); {advice}")


def is_json(file: str) -> bool:
    return file.lower().endswith(".json")


def _lines(data: bytes) -> list[str]:
    try:
        return str(yaml.reader.Reader(data).buffer).rstrip("\0").splitlines()
    except yaml.reader.ReaderError:
        return []
