"""Type aliases that every layer uses."""

from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]
FieldPath: TypeAlias = tuple[str | int, ...]
