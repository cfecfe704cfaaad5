"""How far we may go with a job flow at all. Updating the record and deciding both start from this."""

from enum import Enum, auto

from emr_reconciler.planning.cluster import adopt
from emr_reconciler.planning.context import Context
from emr_reconciler.state.record import RenameState


class Stance(Enum):
    """The first that applies is the one that counts."""

    ORPHANED = auto()  # it has no manifest
    DISPUTED = auto()  # another ledger runs a cluster under its id
    SUSPENDED = auto()
    ADOPTING = auto()
    ABSENT = auto()
    LOOKS_RENAMED = auto()
    MANAGED = auto()


def stance(ctx: Context) -> Stance:
    if not ctx.declared:
        return Stance.ORPHANED
    if ctx.guard.dispute:
        return Stance.DISPUTED
    if ctx.declared.lifecycle.suspend:
        return Stance.SUSPENDED
    if adopt.is_pending(ctx):
        return Stance.ADOPTING
    if ctx.declared.lifecycle.state == "absent":
        return Stance.ABSENT
    rename = ctx.record.likely_rename
    if rename and rename.state is RenameState.SUSPECTED:
        return Stance.LOOKS_RENAMED
    return Stance.MANAGED
