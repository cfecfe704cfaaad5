"""Finds the job flow that a person means, among manifests or records."""

from collections.abc import Mapping
from typing import Protocol, TypeVar

from emr_reconciler.errors import UserError
from emr_reconciler.text import did_you_mean


class _Named(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def name(self) -> str: ...


T = TypeVar("T", bound=_Named)


def find_job_flow(by_id: Mapping[str, T], name: str, advice: str, noun: str = "job flow") -> T:
    """By id, or else by name. `advice` is given if no name is close to the one that was typed."""
    if name in by_id:
        return by_id[name]
    found = [each for each in by_id.values() if each.name == name]
    if len(found) == 1:
        return found[0]
    hint = did_you_mean(name, [each.id for each in found or by_id.values()], f"; {advice}" if advice else "")
    raise UserError(f"several job flows are called {name!r}{hint}" if found else f"no {noun} is called {name!r}{hint}")
