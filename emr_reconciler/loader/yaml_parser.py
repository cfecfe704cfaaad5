"""Bytes to plain data, with every scalar left as the text that was typed.

It is built from libyaml's events, not its composer, which recurses in C: that way the limits hold before
any depth or size is reached.
"""

import json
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

from emr_reconciler.loader import syntax_errors
from emr_reconciler.manifest.normalize import MAX_FAULTS, excerpt
from emr_reconciler.manifest.problems import Problem

MAX_VALUES = 100_000  # in one file, with aliases expanded
MAX_CHARACTERS = 8 << 20

_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_JSON_LITERAL = re.compile(r"true|false|null|-?\d[\d.eE+-]*|")
_JSON_ESCAPE = re.compile(rb"\\\\|(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})", re.IGNORECASE)
_NO_VALUE = "inside { }, this key has no value; put a space after its colon, or quote a value that holds a comma"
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
    in_braces: bool = False
    key: Any = None
    depth: int = 1
    merges: list[Any] = field(default_factory=list)


def as_yaml(file: str, data: bytes) -> bytes:
    """JSON is YAML, except that libyaml refuses the pair of escapes in which JSON writes an emoji."""
    if not (syntax_errors.is_json(file) or data.startswith(b"{")):
        return data
    return _JSON_ESCAPE.sub(lambda found: json.loads(b'"%b"' % found[1]).encode() if found[1] else found[0], data)


def parse(file: str, data: bytes, problems: list[Problem]) -> list[Any]:
    """The file's documents. Faults that leave the rest readable go to `problems`; others raise ParseError."""
    # Inside [ ], conflict marks would parse as items.
    if b"<<<<<<< " in data.replace(b"\0", b"") and (conflict := syntax_errors.telltale(file, data)):
        raise ParseError(conflict)
    try:
        return _build(file, data, problems)
    except yaml.MarkedYAMLError as error:
        raise ParseError(
            syntax_errors.telltale(file, data) or syntax_errors.syntax_problem(file, data, error)
        ) from None
    except yaml.reader.ReaderError as error:
        raise ParseError(syntax_errors.encoding_problem(file, data, error)) from None


def _build(file: str, data: bytes, problems: list[Problem]) -> list[Any]:
    def at(event: Any, message: str) -> Problem:
        return Problem(file, event.start_mark.line + 1, event.start_mark.column + 1, message)

    def note(event: Any, message: str | None) -> None:
        if message and len(problems) < MAX_FAULTS:
            problems.append(at(event, message))

    is_json = syntax_errors.is_json(file)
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
            if event.tag:
                note(event, syntax_errors.odd_tag(event.tag))
            elif not event.style:
                if not text.isascii() and (cause := syntax_errors.odd_text(text)):
                    note(event, cause)
                elif is_json and not _JSON_LITERAL.fullmatch(text):
                    raise ParseError(syntax_errors.telltale(file, data) or at(event, syntax_errors.NOT_JSON))
                elif not text and top.in_braces and type(top.key) is str:
                    note(event, _NO_VALUE)  # {a:b} or {a: b,c}, either of which would lose text unseen
                    top.key = None
                    continue
                elif text in _NULLS and (top.key is not None or type(top.value) is list):
                    value = None
                elif text == "<<" and top.key is None and type(top.value) is dict:
                    value = _MERGE
            if event.anchor:
                anchors[event.anchor] = value, 1, len(text), 0
        elif kind is MappingStartEvent or kind is SequenceStartEvent:
            stack.append(top)
            top = _Open({} if kind is MappingStartEvent else [], event.anchor, values, characters, event.flow_style)
            values += 1
            if len(stack) > syntax_errors.MAX_DEPTH:
                raise ParseError(at(event, syntax_errors.TOO_DEEP))
            if event.tag:
                note(event, syntax_errors.odd_tag(event.tag))
            continue
        elif kind is MappingEndEvent or kind is SequenceEndEvent:
            done = top
            top = stack.pop()
            value = done.value
            if done.merges:
                if not all(isinstance(merged, dict) for merged in done.merges):
                    raise ParseError(at(event, "a << above merges something that is not a map"))
                value = {key: item for each in (*reversed(done.merges), value) for key, item in each.items()}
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
                    at(event, "a * begins an alias, and no anchor above has this name; quote it if it is text")
                )
            value, more_values, more_characters, depth = anchors[event.anchor]
            values += more_values
            characters += more_characters
            top.depth = max(top.depth, depth + 1)
            if len(stack) + depth > syntax_errors.MAX_DEPTH:
                raise ParseError(at(event, syntax_errors.TOO_DEEP))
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
            top.value[top.key] = value
            top.key = None
        elif type(value) is str or value is _MERGE:
            if value in top.value:
                note(event, f"{excerpt(str(value))} is given twice; remove one")
            top.key = value
        else:
            raise ParseError(at(event, "a key must be text; if this is a {{ placeholder }}, fill it in or quote it"))
    documents: list[Any] = root.value
    return documents
