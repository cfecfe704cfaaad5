"""What marks a value as a secret: the names, the forms in which text gives one, and what only looks like one.

This is the only such list. values.py applies it to manifests and messages, and log_stream.py to logs.

Text is searched as bytes, and each pattern starts with a literal, which lets `re` skip through a log about as
fast as it is decompressed. Every repeat before a value is bounded.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

MASK = "********"
SHORTEST = 4  # a known secret that is shorter is masked only where it is a whole value
REACH = 8192  # no value is recognised further than this from the start of its name

# A name marks a secret if it ends in one of these, in any case: a literal, and a pattern for the rest.
_KINDS_OF_KEY = ("secret", "access", "api", "private", "account", "license", "licence")
_ENDINGS = {
    "pass": r"(?:word|wd|phrase|(?<=[._-]pass)|(?<=storepass)|(?<=keypass))",
    "pwd": "",
    "secret": "",
    "token": "",
    "key": "(?:" + "|".join(f"(?<={kind}key)|(?<={kind}[._-]key)" for kind in _KINDS_OF_KEY) + ")(?:[._-]?id)?",
}
NAME = "(?i:" + "|".join(stem + rest for stem, rest in _ENDINGS.items()) + ")"
HEADER = "authorization"
# Tools that take a password after a flag that does not say so. A flag with no space is joined to its value.
TOOL_FLAGS = {"kadmin": "-w ", "kdb5_util": "-P ", "beeline": "-p ", "mysql": "-p"}
TOOL_VARIANT = r"(?:\.local|dump)?"  # as in kadmin.local and mysqldump
NEW_PRINCIPAL_FLAG = "-pw"
AWS_KEY_ID = r"A[KS]IA[A-Z0-9]{16}"
AWS_SECRET_KEY = r"(?<![\w/+])(?=[\w/+]{0,39}[A-Z])[A-Za-z0-9/+]{40}(?![\w/+])"  # counts only beside a key's id

_NOT_A_SECRET = re.compile(
    r"(?i:true|false|yes|no|none|null|\*{8}|)[\s,.=)\]}]*$"  # switches, and what is masked already
    r"|\$[({]|\$[A-Z_][A-Z0-9_]*$|.*?\$\{(?:\{|[\w.:-]+\})"  # references
    r"|arn:aws|(?:s3[an]?|hdfs|file|jceks)://|/(?:etc|home|mnt\d?|opt|tmp|usr|var)/"  # where a secret is kept
)
# How a sentence goes on after naming a field, as in "db.password must be text".
_PROSE = re.compile(rb"(?<= )(?i:a|and|are|cannot|credentials|differs|has|here;?|is|it|must|not|refers|the|was) ")
_OPTION = re.compile(r"--(?:[A-Za-z]|$)|-[A-Za-z]$")
_WORDLIKE = re.compile(r".{0,7}|[A-Za-z][a-z]{0,11}")

_QUOTED = r"""\\"(.{0,4000}?)\\"|\\'(.{0,4000}?)\\'|"((?:\\.|[^"\\\n])*+)"|'((?:\\.|[^'\\\n])*+)'"""
_VALUE = rf"""(?:{_QUOTED}|["']?(?P<bare>\S{{1,4000}}))"""
_XML_TEXT = r"\s{0,200}(?:<!\[cdata\[(.{1,4000}?)\]\]>|([^<\s][^<]{0,4000}+))"
# Between two arguments, in a command line or a printed list. Spark puts --arg before each of a job's own.
_GAP = r"""(?:["']?,\s{0,40}|["']?[ \t]{1,40}(?:--arg )?)"""
_AFTER_A_NAME = "|".join(
    (
        # <name>password</name><value>X</value>
        r"[ \t]{0,40}</(?:name|key)>\s{0,200}(?:<(?!value)\w{1,20}>[^<]{0,1000}</\w{1,20}>\s{0,200}){0,3}<value>"
        + _XML_TEXT,
        # <password>X</password>
        rf"(?P<element>>){_XML_TEXT}(?=\s{{0,200}}</)",
        # {"Key": "password", "Value": "X"}
        r"""(?:\\?["'],?\s{1,200}|\\?["'],|, ?)\\?["']?value\\?["']?\s?[:=]\s?""" + _VALUE.replace("bare", "paired"),
        # password=X, password: X, --password X
        rf"""(?:(?P<sign>\\?["']?[ \t]{{0,40}}(?:=>|->|=|:)[ \t]{{0,40}})|(?P<gap>{_GAP})){_VALUE}""",
    )
)
_LINE_BREAK = r"(?:\s|\\[rn]){0,40}+"  # also as JSON writes it
_SAME_COMMAND = r"(?:(?!; | &&| \|).){0,500}?"

# Each pattern is keyed by a literal that the text must hold. These are searched for in lower case.
_IN_ANY_CASE = {
    HEADER.encode(): HEADER + r"""[\\"' \t:=,>]{1,40}(?:bearer|basic|token) {1,40}([\w.~+/=-]+)""",
}
# These are case-sensitive, since mysql's -P is the port and its -p the password.
_AS_WRITTEN = {
    b"@": r"://[^/\s:@]{0,200}+:([^\s/]{1,200})@",
    b"PRIVATE KEY-----": rf"PRIVATE KEY-----{_LINE_BREAK}((?:[^-]|-(?!----)){{1,8000}}?){_LINE_BREAK}-----END",
    NEW_PRINCIPAL_FLAG.encode(): rf"{NEW_PRINCIPAL_FLAG}(?<!\w{NEW_PRINCIPAL_FLAG}){_GAP}{_VALUE}",
} | {
    tool.encode(): rf"""{tool}(?={TOOL_VARIANT}[ "',]{_SAME_COMMAND}(?<=[\s"']){flag.strip()}"""
    + (_GAP if flag.endswith(" ") else r"""(?![\s,]|["'][,\]])""")
    + rf"{_VALUE})"
    for tool, flag in TOOL_FLAGS.items()
}

# Most of a manifest's values are short and hold none of the literals, which one search can tell.
_LITERALS = (*_ENDINGS, HEADER, *(literal.decode().lower() for literal in _AS_WRITTEN), "akia", "asia")
_ANY_LITERAL = re.compile("|".join(map(re.escape, _LITERALS)).encode())
_SHORT_TEXT = 500

_NAME_BACKWARDS = re.compile(rb"[\w.:/-]*+")
_PROPERTY = re.compile(rb"[\w-]+\.[\w.-]*")
_PLAIN_WORD = re.compile(rb"[A-Za-z][a-z]*")
_ARGUMENT = re.compile(rb"""[^\s"']*""")
_LIST_ITEM = re.compile(rb"""[^\s"',)\]}]*""")
_SETTING = re.compile(rb"""[&;,](?![\w.]+=)\S*|[^\s"'&;,]*""")
_CLOSING = re.compile(rb"""["'][,;:.)\]}"']*""")
_UNBROKEN = re.compile(rb"\S*")


class Found(NamedTuple):
    """Where a secret lies. Without quotes its end is a guess: in `password=a&b`, it is `a` or `a&b`."""

    begin: int
    end: int  # the likely end, for whoever needs the value
    furthest: int  # the last possible end, for whoever masks it


def is_literal(value: str) -> bool:
    """Whether what follows a secret's name is the secret itself."""
    return not _NOT_A_SECRET.match(value)


def is_value_of(flag: str, argument: str) -> bool:
    """False if the flag is a switch, as in `--no-password host` or `--password --verbose`."""
    return not (flag.startswith("--no-") or _OPTION.match(argument))


def standing_alone(secret: str) -> str | None:
    """For a secret that is short or could be a word, a pattern for it outside any name or path.

    Masking it everywhere would garble the text, and `********-streaming` would give `hadoop` away.
    """
    if not _WORDLIKE.fullmatch(secret):
        return None
    word = re.escape(secret)
    return rf"{word}(?:(?<![\w./-]{word})|(?<=-p{word}))(?![\w/-]|\.\w)"  # mysql joins it to -p


def find(text: bytes) -> Iterator[Found]:
    """The secrets that the text itself gives away, in no order. They can overlap."""
    lowered = text.lower()
    is_long = len(text) >= _SHORT_TEXT  # then a pattern finds its own literal sooner than `in` does
    if not (is_long or _ANY_LITERAL.search(lowered)):
        return
    for stem, rest in _ENDINGS.items():
        if is_long or stem.encode() in lowered:
            yield from _after_names(_compiled(f"{stem}{rest}(?:{_AFTER_A_NAME})"), text, lowered)
    for forms, searched in ((_IN_ANY_CASE, lowered), (_AS_WRITTEN, text)):
        for literal, form in forms.items():
            if (is_long and len(literal) > 1) or literal in searched:
                matches = _compiled(form).finditer(searched)
                yield from filter(None, (_value(text, match, _ARGUMENT) for match in matches))
    for key_id in _compiled(AWS_KEY_ID).finditer(text):
        beside = _compiled(AWS_SECRET_KEY).finditer(text, max(0, key_id.start() - 200), key_id.end() + 200)
        yield from (Found(each.start(), each.end(), each.end()) for each in (key_id, *beside))


@cache
def _compiled(pattern: str) -> re.Pattern[bytes]:
    """On first use, since most commands meet none of the forms."""
    return re.compile(pattern.encode())


def _after_names(pattern: re.Pattern[bytes], text: bytes, lowered: bytes) -> Iterator[Found]:
    position = 0
    while match := pattern.search(lowered, position):
        if found := _after_name(text, match):
            yield found
        # Search on from the likely end of the value. The text after that may hold the next secret's name.
        position = max(found.end, found.furthest - REACH) if found else match.start() + 1


def _after_name(text: bytes, match: re.Match[bytes]) -> Found | None:
    before = text[max(0, match.start() - 200) : match.start()][::-1]
    length = _end(_NAME_BACKWARDS, before, 0)
    name = before[:length][::-1]  # without the ending that matched
    lead = before[length : length + 1]
    sign = match["sign"] or b""
    gap = match["gap"] or b""
    is_flag = name.startswith(b"-")
    is_property = bool(_PROPERTY.fullmatch(name))
    starts_line = lead in (b"", b"\n")
    if b"arn:aws" in name or (match["element"] and (lead != b"<" or name.startswith(b"/"))):
        return None
    # With no `=` or `:` between them, a word follows a name in any sentence. Only a flag or a property counts.
    is_listed = lead in (b"(", b'"', b"'") or (starts_line and b"," not in gap)
    if gap and not (is_flag or (is_property and is_listed)):
        return None
    if match["paired"] or b"," in gap:
        extent = _LIST_ITEM
    else:
        extent = _ARGUMENT if gap else _SETTING
    found = _value(text, match, extent)
    if found is None or _PROSE.match(text, found.begin):
        return None
    value = text[found.begin : found.end]
    if gap and not is_value_of(name.decode(), value.decode(errors="replace")):
        return None
    if not name and lead == b" " and match[0].startswith((b"token: ", b"secret: ")) and _PLAIN_WORD.fullmatch(value):
        return None  # "Unexpected token: select"
    if match["bare"] and starts_line and not is_flag:
        return _to_end_of_line(text, found, surely=is_property or sign != b"=")
    return found


def _to_end_of_line(text: bytes, found: Found, surely: bool) -> Found:
    """In a properties file a value can hold spaces. `PGPASSWORD=x psql` looks the same, and is a command."""
    line = text[found.begin : found.begin + REACH].partition(b"\n")[0].rstrip()
    if not is_literal(line.decode(errors="replace")):
        return found
    end = max(found.furthest, found.begin + len(line))
    return Found(found.begin, end if surely else found.end, end)


def _value(text: bytes, match: re.Match[bytes], extent: re.Pattern[bytes]) -> Found | None:
    """The last group of a match. `extent` says how far a value without quotes is likely to go."""
    begin, furthest = match.span(match.lastindex or 0)
    unquoted = match.lastgroup in ("bare", "paired")
    end = _end(extent, text, begin, furthest) if unquoted else furthest
    if not is_literal(text[begin:end].rstrip(b";").decode(errors="replace")):
        return None
    if unquoted:  # the pattern's own limit may have cut it short
        end = _end(extent, text, begin)
        furthest = _end(_UNBROKEN, text, furthest)
    end = begin + len(text[begin:end].rstrip(b";" if unquoted else None))
    if _CLOSING.fullmatch(text, end, furthest) or text.find(b"${{", end, furthest) >= 0:
        furthest = end
    return Found(begin, end, furthest)


def _end(pattern: re.Pattern[bytes], text: bytes, start: int, stop: int | None = None) -> int:
    match = pattern.match(text, start, len(text) if stop is None else stop)
    return match.end() if match else start
