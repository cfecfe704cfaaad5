"""Finds the line and column of a field path. Only faults need them, so they are worked out only then."""

from collections.abc import Iterator
from functools import lru_cache

import yaml

from emr_reconciler.aliases import FieldPath
from emr_reconciler.text import fold


@lru_cache(maxsize=2)
def _documents(data: bytes) -> list[yaml.Node]:
    """Safe to compose: the file has already passed the parser's limits. A large one takes tens of MB."""
    _children.cache_clear()
    return list(yaml.compose_all(data, Loader=yaml.CSafeLoader))


def locate(data: bytes, document: int, path: FieldPath, at_key: bool = False) -> tuple[int, int]:
    """The line and column of as much of the path as the document holds."""
    node = key = _documents(data)[document]
    matched = 0
    for part in path:
        children = _children(node)
        child = children.get(part) or children.get(fold(str(part)))
        if child is None:
            break
        (key, node) = child
        matched = matched + 1
    exact = isinstance(node, yaml.ScalarNode) and not (at_key and matched == len(path))
    mark = (node if exact else key).start_mark
    return mark.line + 1, mark.column + 1


@lru_cache(maxsize=256)
def _children(node: yaml.Node) -> dict[str | int, tuple[yaml.Node, yaml.Node]]:
    """The key and value below a node, by each name that a path may have for them."""
    children: dict[str | int, tuple[yaml.Node, yaml.Node]] = {}
    for index, item in enumerate(node.value if isinstance(node, yaml.SequenceNode) else ()):
        # A map may be written as a list of Key and Value.
        names = [name.value for key, name in _pairs(item) if fold(key.value) == "key" and type(name.value) is str]
        children |= dict.fromkeys([index, *names], (item, item))
    pairs = list(_pairs(node))[::-1]  # so that a map's own keys win over merged ones
    return children | {fold(pair[0].value): pair for pair in pairs} | {pair[0].value: pair for pair in pairs}


def _pairs(node: yaml.Node) -> Iterator[tuple[yaml.Node, yaml.Node]]:
    if isinstance(node, yaml.MappingNode):
        yield from (pair for pair in node.value if pair[0].value != "<<")
        for value in (value for key, value in node.value if key.value == "<<"):
            for merged in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                yield from _pairs(merged)
