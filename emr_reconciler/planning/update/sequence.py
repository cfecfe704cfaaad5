"""Brings a record up to date before anything is decided: first with EMR, and then with the manifest and the clock."""

from collections.abc import Callable

from emr_reconciler.planning.context import Context
from emr_reconciler.planning.stance import Stance, stance
from emr_reconciler.planning.update.adoption import note_adoption
from emr_reconciler.planning.update.clusters import Updated, catch_up
from emr_reconciler.planning.update.declaration import note_declaration
from emr_reconciler.planning.update.holds import place_holds
from emr_reconciler.planning.update.job_runs import recover_slot
from emr_reconciler.planning.update.launched_spec import note_protection, note_spec
from emr_reconciler.planning.update.resize_steps import follow_resize_steps
from emr_reconciler.planning.update.triggers import advance_triggers
from emr_reconciler.state.record import Record


def update_record(ctx: Context) -> Updated:
    ctx = ctx.with_record(note_declaration(ctx))
    record, waiting_for = catch_up(ctx)
    if waiting_for:
        return Updated(record, waiting_for)
    ctx = ctx.with_record(record)
    if stance(ctx) is Stance.ADOPTING:
        ctx = ctx.with_record(note_adoption(ctx))
    rules: list[Callable[[Context], Record]] = []
    match stance(ctx):
        case Stance.ABSENT:
            rules = [note_protection]
        case Stance.LOOKS_RENAMED:
            rules = [advance_triggers]
        case Stance.MANAGED:
            rules = [advance_triggers, place_holds, recover_slot, note_protection, note_spec, follow_resize_steps]
    for rule in rules:
        ctx = ctx.with_record(rule(ctx))
    return Updated(ctx.record)
