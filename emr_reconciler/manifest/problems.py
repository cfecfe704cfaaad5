"""Faults in an input file, first by the path of a field and then by line and column."""

from dataclasses import dataclass

from emr_reconciler.aliases import FieldPath
from emr_reconciler.redaction.values import masked


@dataclass(frozen=True, order=True)
class Problem:
    """A fault in an input file. Line and column count from 1."""

    file: str
    line: int
    column: int
    message: str

    def __post_init__(self) -> None:
        # Any message may quote the file, and each is shown, stored and sent in alerts. So all are masked here.
        object.__setattr__(self, "message", masked(self.message))

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}: {self.message}"


@dataclass(frozen=True)
class Fault:
    """A problem at a path, which the loader turns into a file and line."""

    path: FieldPath
    message: str
    at_key: bool = False
