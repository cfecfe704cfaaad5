"""A manifest as a person would type it."""

import re
from typing import Any

import yaml

from emr_reconciler.aliases import Json
from emr_reconciler.manifest.base import Model
from emr_reconciler.manifest.normalize import fields_of
from emr_reconciler.manifest.spec import Spec

_SHORT_LIST = 70
# The loader keeps every scalar as typed, so text that any YAML reader would write back unchanged needs no quotes.
_BARE = {"bool": "true|false", "int": r"0|-?[1-9][0-9]{0,14}", "float": r"-?(0|[1-9][0-9]{0,5})\.[0-9]{0,3}[1-9]"}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    kind = next((kind for kind, form in _BARE.items() if re.fullmatch(form, text)), "str")
    style = "|" if "\n" in text else None
    if not text.isascii():
        style = '"'
    return dumper.represent_scalar(f"tag:yaml.org,2002:{kind}", text, style)


def _list(dumper: _Dumper, items: list[Any]) -> yaml.Node:
    short = all(isinstance(item, str) and re.fullmatch(r"[\w./=-]+", item) for item in items)
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, short and len(", ".join(items)) < _SHORT_LIST)


_Dumper.add_representer(str, _text)
_Dumper.add_representer(list, _list)


def manifest_text(header: Json, blanks: dict[str, str], spec: Json) -> str:
    to_fill = "".join(f"  {name}:  # {_one_line(origin)}\n" for name, origin in blanks.items())
    return _dump(header) + (f"vars:\n{to_fill}" if blanks else "") + _dump({"spec": _ordered(Spec, spec)})


def _ordered(model: type[Model] | None, value: Any) -> Any:
    """Fields in the schema's order. A user's own map keeps its order, which may be that of arguments."""
    if model and isinstance(value, list):
        return [_ordered(model, item) for item in value]
    if model and isinstance(value, dict):
        fields = [field for field in fields_of(model).values() if field.name in value]
        return {field.name: _ordered(field.model, value[field.name]) for field in fields}
    return value


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _dump(data: Json) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30)
