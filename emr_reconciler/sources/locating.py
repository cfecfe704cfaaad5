"""Finds the line and column of a field path. Only faults need them, so they are worked out only then."""

from collections.abc import Iterator
from functools import lru_cache

import yaml

from emr_reconciler.model.base import FieldPath, fold


@lru_cache(maxsize=32)
def _documents(data: bytes) -> list[yaml.Node]:
    """Safe to compose: the file has already passed the parser's limits."""
    return list(yaml.compose_all(data, Loader=yaml.CSafeLoader))


def locate(data: bytes, document: int, path: FieldPath, at_key: bool = False) -> tuple[int, int, int]:
    """How much of the path the document holds, and the line and column of that part."""
    node = key = _documents(data)[document]
    matched = 0
    for part in path:
        child = _child(node, part)
        if child is None:
            break
        (key, node), matched = child, matched + 1
    exact = isinstance(node, yaml.ScalarNode) and not (at_key and matched == len(path))
    mark = (node if exact else key).start_mark
    return matched, mark.line + 1, mark.column + 1


def _child(node: yaml.Node, part: str | int) -> tuple[yaml.Node, yaml.Node] | None:
    if isinstance(node, yaml.SequenceNode):
        if isinstance(part, int):
            items = node.value[part : part + 1]
        else:  # a map that was written as a list of Key and Value
            items = [i for i in node.value if any(fold(k.value) == "key" and v.value == part for k, v in _pairs(i))]
        return (items[0], items[0]) if items else None
    pairs = list(_pairs(node)) if isinstance(part, str) else []
    exact = (pair for pair in pairs if pair[0].value == part)
    return next(exact, None) or next((pair for pair in pairs if fold(pair[0].value) == fold(str(part))), None)


def _pairs(node: yaml.Node) -> Iterator[tuple[yaml.Node, yaml.Node]]:
    if isinstance(node, yaml.MappingNode):
        yield from (pair for pair in node.value if pair[0].value != "<<")
        for value in (value for key, value in node.value if key.value == "<<"):
            for merged in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                yield from _pairs(merged)
