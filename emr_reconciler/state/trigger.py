"""What makes a job or a step due again: its runId, and the current slot of its schedule."""

from dataclasses import dataclass
from functools import cached_property

from emr_reconciler.digest import digest


@dataclass(frozen=True)
class Trigger:
    run_id: str | None = None
    cron: str | None = None
    time_zone: str = "UTC"
    slot: float | None = None
    next_slot: float | None = None
    armed: bool = True  # false until a new schedule's first slot
    skipped: int = 0

    @cached_property
    def key(self) -> str:
        """Names this runId and slot in runs, tags and step markers. Work is due while its key has no outcome."""
        return digest(self.run_id, self.slot and int(self.slot), length=8)
