"""Bytes to plain data, with every scalar left as the text that was typed.

It is built from libyaml's events, not its composer, which recurses in C: that way the limits hold before
any depth or size is reached.
"""

import re
from dataclasses import dataclass, field
from typing import Any

import yaml
from yaml.cyaml import CParser  # type: ignore[attr-defined]
from yaml.events import (
    AliasEvent,
    DocumentStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

from emr_reconciler.model.problems import Problem

MAX_DEPTH = 64
MAX_VALUES = 100_000  # in one file, with aliases expanded
MAX_CHARACTERS = 8 << 20

_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_SMART_QUOTES = "\u201c\u201d\u201e\u2018\u2019"
_MERGE = object()


class ParseError(Exception):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem


@dataclass(slots=True)
class _Open:
    """A list or map that is being filled."""

    value: Any
    anchor: str | None
    values_before: int
    characters_before: int
    key: Any = None
    depth: int = 1
    merges: list[Any] = field(default_factory=list)


def parse(file: str, data: bytes, problems: list[Problem]) -> list[Any]:
    """The file's documents. Faults that leave the rest readable go to `problems`; others raise ParseError."""
    try:
        return _build(file, data, problems)
    except yaml.MarkedYAMLError as error:
        raise ParseError(telltale(file, data) or _syntax_problem(file, data, error)) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        message = f"this is not UTF-8 text ({error.reason}); save the file as UTF-8"
        raise ParseError(Problem(file, line, 1, message)) from None


def _build(file: str, data: bytes, problems: list[Problem]) -> list[Any]:
    def at(event: Any, message: str) -> Problem:
        return Problem(file, event.start_mark.line + 1, event.start_mark.column + 1, message)

    top = root = _Open([], None, 0, 0)
    stack: list[_Open] = []
    anchors: dict[str, tuple[Any, int, int, int]] = {}
    values = characters = 0
    event: Any
    for event in iter(CParser(data).get_event, None):
        kind = type(event)
        if kind is ScalarEvent:
            value = text = event.value
            values += 1
            characters += len(text)
            if event.tag or not text.isascii():
                if cause := _odd_scalar(event):
                    problems.append(at(event, cause))
            elif not event.style:
                if text in _NULLS and (top.key is not None or type(top.value) is list):
                    value = None
                elif text == "<<" and top.key is None and type(top.value) is dict:
                    value = _MERGE
            if event.anchor:
                anchors[event.anchor] = value, 1, len(text), 0
        elif kind is MappingStartEvent or kind is SequenceStartEvent:
            stack.append(top)
            top = _Open({} if kind is MappingStartEvent else [], event.anchor, values, characters)
            values += 1
            if len(stack) > MAX_DEPTH:
                raise ParseError(at(event, f"this is nested more than {MAX_DEPTH} levels deep"))
            if event.tag and (cause := _odd_tag(event.tag)):
                problems.append(at(event, cause))
            continue
        elif kind is MappingEndEvent or kind is SequenceEndEvent:
            done, top = top, stack.pop()
            value = done.value
            for merged in done.merges:
                if not isinstance(merged, dict):
                    raise ParseError(at(event, "a << above merges something that is not a map"))
                value = merged | value
            if top.depth <= done.depth:
                top.depth = done.depth + 1
            if done.anchor:
                anchors[done.anchor] = (
                    value,
                    values - done.values_before,
                    characters - done.characters_before,
                    done.depth,
                )
        elif kind is AliasEvent:
            if event.anchor not in anchors:
                raise ParseError(
                    at(event, f"*{event.anchor} names no anchor that ends above it; quote it if it is text")
                )
            value, more_values, more_characters, depth = anchors[event.anchor]
            values, characters, top.depth = (
                values + more_values,
                characters + more_characters,
                max(top.depth, depth + 1),
            )
            if len(stack) + depth > MAX_DEPTH:
                raise ParseError(at(event, f"with its aliases, this is nested more than {MAX_DEPTH} levels deep"))
        else:
            if kind is DocumentStartEvent:
                anchors.clear()
            continue

        if values > MAX_VALUES or characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS >> 20} MB"
            raise ParseError(at(event, f"with its aliases expanded, the file is past the limit of {limit}; split it"))
        if type(top.value) is list:
            top.value.append(value)
        elif top.key is _MERGE:
            top.merges += value if isinstance(value, list) else [value]
            top.key = None
        elif top.key is not None:
            top.value[top.key], top.key = value, None
        elif type(value) is str or value is _MERGE:
            if value in top.value:
                problems.append(at(event, f"{value!r} is given twice; remove one"))
            top.key = value
        else:
            raise ParseError(at(event, "a key must be text; if this is a {{ placeholder }}, fill it in or quote it"))
    documents: list[Any] = root.value
    return documents


def _odd_tag(tag: str) -> str | None:
    if tag == "!" or tag.removeprefix("tag:yaml.org,2002:") in ("str", "int", "float", "bool", "map", "seq"):
        return None
    return f"the tag {tag} has no meaning here; quote it if it is text"


def _odd_scalar(event: Any) -> str | None:
    """What word processors and web pages leave in pasted text would otherwise be sent to EMR as it is."""
    if event.tag:
        return _odd_tag(event.tag)
    if event.style:
        return None
    if event.value[0] in _SMART_QUOTES:
        return "a smart quote does not quote anything; use a plain \" or '"
    if any(edge in "\xa0\u200b\ufeff" for edge in (event.value[0], event.value[-1])):
        return "this begins or ends with a no-break space or an invisible character; retype it"
    if re.match("[\u2013\u2014]", event.value):
        return "this begins with a typographic dash; use a plain - or --, or quote it"
    return None


def _lines(data: bytes) -> list[str]:
    try:
        return str(yaml.reader.Reader(data).buffer).rstrip("\0").splitlines()
    except yaml.reader.ReaderError:
        return []


def telltale(file: str, data: bytes) -> Problem | None:
    """The cause, if the file is something other than its author meant to commit."""
    for number, line in enumerate(_lines(data), 1):
        if line.startswith(("<<<<<<< ", ">>>>>>> ")) or line == "=======":
            return Problem(file, number, 1, "this is a merge-conflict mark; finish the merge")
        if number == 1 and line.startswith("version https://git-lfs"):
            return Problem(file, 1, 1, "this is a Git LFS pointer; keep manifests out of LFS in .gitattributes")
    return None


_SYNTAX_CAUSES = (
    (r"^[ -]*\t", "a tab is used to indent; YAML needs spaces"),
    (f"[{_SMART_QUOTES}]", "a smart quote does not quote anything; use a plain \" or '"),
    ("\xa0", "the line holds a no-break space; retype it with plain spaces"),
    (r"[\[{].*\$\{\{", "inside [ ] or { }, a value that holds ${{ }} must be in quotes"),
    (r"schedule:\s*[*@]", "a schedule that begins with * or @ must be in quotes"),
)


def _syntax_problem(file: str, data: bytes, error: yaml.MarkedYAMLError) -> Problem:
    mark = error.problem_mark or error.context_mark
    line, column = (mark.line + 1, mark.column + 1) if mark else (1, 1)
    text = "".join(_lines(data)[line - 1 : line])[:1000]
    cause = next((cause for pattern, cause in _SYNTAX_CAUSES if re.search(pattern, text)), None)
    if cause is None:
        start = f" that begins on line {error.context_mark.line + 1}" if error.context_mark else ""
        within = f" {error.context}{start}" if error.context else ""
        cause = (
            f"this is not valid YAML ({error.problem}{within}); check the indentation and quotes here and just above"
        )
    return Problem(file, line, column, cause)
