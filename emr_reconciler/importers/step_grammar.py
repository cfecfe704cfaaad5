"""Reads arguments back into a step type's fields.

We learn each type's grammar by giving its `jar_steps` marked values and seeing where they end up. So no type or flag is
listed here. A reading is only a guess, which the caller must check.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, get_args, get_origin

from emr_reconciler.aliases import Json
from emr_reconciler.manifest.instances import Instances
from emr_reconciler.manifest.spec import step_types
from emr_reconciler.manifest.step_types import Platform, StepType

_MARK = "@@"
_REST = "args"


@dataclass(frozen=True)
class _Option:
    field: str
    shape: type  # str, bool, dict, or tuple
    flag: str  # a word of its own, or the start of the value's word if it ends in `=`; empty for a positional
    joined: bool = False  # its items share one word, with commas between


@dataclass(frozen=True)
class _Grammar:
    lead: list[str]  # the jar, and the words that come before any field
    options: list[_Option]

    def read(self, words: list[str]) -> Json | None:
        if words[: len(self.lead)] != self.lead:
            return None
        body: Json = {}
        at = len(self.lead)
        flags = {option.flag: option for option in self.options if option.flag}
        while at < len(words):
            name, equals, value = words[at].partition("=")
            option = flags.get(name + equals)
            if option is None or (not equals and option.shape is not bool and at + 1 == len(words)):
                break
            if not equals and option.shape is not bool:
                value = words[at + 1]
                at = at + 1
            _assign(body, option, value)
            at += 1
        for option in (option for option in self.options if not option.flag):
            if at == len(words) or words[at].startswith("-"):
                return None
            body[option.field] = words[at]
            at = at + 1
        return body | ({_REST: words[at:]} if words[at:] else {})


def _assign(body: Json, option: _Option, value: str) -> None:
    if option.shape is dict:
        key, _, value = value.partition("=")
        body.setdefault(option.field, {})[key] = value
    elif option.shape is tuple:
        body.setdefault(option.field, []).extend(value.split(",") if option.joined else [value])
    else:
        body[option.field] = "true" if option.shape is bool else value


def readings(words: list[str], legacy: bool) -> Iterator[Json]:
    """Step bodies that might give this jar and these arguments, the most particular first."""
    for key, grammar in _grammars(legacy):
        if body := grammar.read(words):
            yield {key: body}


@cache
def _grammars(legacy: bool) -> list[tuple[str, _Grammar]]:
    platform = Platform(legacy, Instances.model_construct(keep_job_flow_alive_when_no_steps=True))
    learnt = [
        (key, grammar)
        for key, kind in step_types().items()
        if issubclass(kind, StepType) and (grammar := _learn(kind, platform))
    ]
    return sorted(learnt, key=lambda each: -len(each[1].lead))


def _containers(annotation: Any) -> list[type]:
    own = get_origin(annotation) or annotation
    return [own] * (own in (dict, tuple, bool)) + [each for part in get_args(annotation) for each in _containers(part)]


def _learn(kind: type[StepType], platform: Platform) -> _Grammar | None:
    """None for a type with nested fields, or with a jar of the user's."""
    containers = {name: _containers(info.annotation) for name, info in kind.model_fields.items()}
    if any(len(found) > 1 for found in containers.values()):
        return None
    shapes = {name: found[0] if found else str for name, found in containers.items()}
    marks = {name: f"{_MARK}{name}{_MARK}" for name in shapes}
    values: Json = {
        name: {str: mark, bool: False, dict: {mark: "v"}, tuple: (mark, mark)}[shapes[name]]
        for name, mark in marks.items()
    }

    def words_of(**changed: Any) -> list[str]:
        step = kind.model_construct(**values | changed).jar_steps(platform)[0]
        return [step["Jar"], *step.get("Args", ())]

    words = words_of()
    options = []
    if _MARK in words[0]:
        return None
    lead = len(words)
    for name, shape in shapes.items():
        field = str(kind.model_fields[name].validation_alias)
        if shape is bool:
            options += [_Option(field, bool, word) for word in words_of(**{name: True}) if word not in words]
        elif at := next((index for index, word in enumerate(words) if marks[name] in word), None):
            prefix = words[at].partition(_MARK)[0]
            before = words[at - 1]
            flagged = not prefix and field != _REST and before.startswith("-") and _MARK not in before
            lead = min(lead, at - flagged)
            if field != _REST:
                options.append(_Option(field, shape, before if flagged else prefix, words[at].count(marks[name]) > 1))
    return _Grammar(words[:lead], options)
