"""Brings each runId and schedule up to date with the manifest and the clock."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from emr_reconciler.manifest.schedule import slot_before, slots_after
from emr_reconciler.planning.context import Context
from emr_reconciler.state.events import Event, EventKind
from emr_reconciler.state.record import Lost, Record
from emr_reconciler.state.run import Run, has_started
from emr_reconciler.state.trigger import Trigger
from emr_reconciler.text import counted
from emr_reconciler.times import iso


class _Declared(NamedTuple):
    """What the manifest says about one job or step."""

    label: str
    run_id: str | None
    cron: str | None
    time_zone: str
    attempts_at: Callable[[str], Sequence[Run]]  # by key


def advance_triggers(ctx: Context) -> Record:
    record = ctx.record
    lifecycle = ctx.manifest.lifecycle
    events: list[Event] = []
    if ctx.manifest.transient:
        job = _Declared("the job", lifecycle.run_id, lifecycle.schedule, lifecycle.time_zone, record.job_attempts)
        job_trigger, events = _advance(ctx, record.job_trigger, job)
    else:
        job_trigger = _unscheduled(record.job_trigger)

    # If a step that has left the manifest comes back, its schedule starts from then.
    declared_names = {step.name for step in ctx.manifest.spec.steps}
    step_triggers = {
        name: trigger if name in declared_names else _unscheduled(trigger)
        for name, trigger in record.step_triggers.items()
    }
    for step in ctx.manifest.spec.steps:
        if step.run_id or step.schedule or step.name in step_triggers:
            time_zone = step.time_zone or lifecycle.time_zone
            attempts_at = partial(_step_attempts, ctx, step.name)
            declared = _Declared(f"step {step.name!r}", step.run_id, step.schedule, time_zone, attempts_at)
            step_triggers[step.name], skips = _advance(ctx, record.step_trigger(step.name), declared)
            events += skips
    if (job_trigger, step_triggers) != (record.job_trigger, record.step_triggers):
        record = replace(record, job_trigger=job_trigger, step_triggers=step_triggers)
    return record.with_events(*events)


def _step_attempts(ctx: Context, declared_name: str, key: str) -> list[Run]:
    stages = (step.name for step in ctx.manifest.steps if step.declared.name == declared_name)
    return [run for name in stages for run in ctx.record.step_attempts(name, key)]


def _unscheduled(trigger: Trigger) -> Trigger:
    return replace(trigger, cron=None, next_slot=None) if trigger.cron else trigger


def _advance(ctx: Context, trigger: Trigger, declared: _Declared) -> tuple[Trigger, list[Event]]:
    """The new trigger, and events for the slots that it skipped."""
    # A file that is cut short still parses, so losing a runId or a schedule must not make work due.
    if declared.run_id and declared.run_id != trigger.run_id:
        trigger = replace(trigger, run_id=declared.run_id)
        if not declared.cron:
            trigger = replace(trigger, slot=None, armed=True)
    if not declared.cron:
        return _unscheduled(trigger), []

    events = []
    if (declared.cron, declared.time_zone) != (trigger.cron, trigger.time_zone):
        if slot := _slot_that_never_ran(trigger, declared):
            trigger = replace(trigger, skipped=trigger.skipped + 1)
            text = f"{declared.label} skipped 1 slot, as its schedule was edited: {iso(slot)}"
            events.append(ctx.event(EventKind.SKIPPED, text))
        trigger = _with_new_schedule(ctx, trigger, declared.cron, declared.time_zone)
    if trigger.next_slot and trigger.next_slot <= ctx.now:
        trigger, skips = _move_to_latest_slot(ctx, trigger, declared)
        events += skips
    return trigger, events


def _with_new_schedule(ctx: Context, trigger: Trigger, cron: str, time_zone: str) -> Trigger:
    first_slot: float | None
    if ctx.record.loss and ctx.record.loss.of is Lost.RECORD:  # the schedule is not new, only forgotten
        first_slot = slot_before(cron, time_zone, ctx.now + 1)
    else:
        first_slot = next(slots_after(cron, time_zone, ctx.now), None)
    return replace(trigger, cron=cron, time_zone=time_zone, slot=None, next_slot=first_slot, armed=False)


def _move_to_latest_slot(ctx: Context, trigger: Trigger, declared: _Declared) -> tuple[Trigger, list[Event]]:
    """Of the slots that have come, only the latest runs."""
    assert trigger.cron and trigger.next_slot
    first_skipped = last_skipped = _slot_that_never_ran(trigger, declared)
    count = 1 if first_skipped else 0
    latest = trigger.next_slot
    later = slots_after(trigger.cron, trigger.time_zone, latest)
    while (slot := next(later, None)) and slot <= ctx.now:
        first_skipped = first_skipped or latest
        last_skipped = latest
        latest = slot
        count += 1
    trigger = replace(trigger, slot=latest, next_slot=slot, armed=True, skipped=trigger.skipped + count)
    if not (first_skipped and last_skipped):
        return trigger, []
    when = iso(last_skipped) if count == 1 else f"{iso(first_skipped)} to {iso(last_skipped)}"
    return trigger, [ctx.event(EventKind.SKIPPED, f"{declared.label} skipped {counted(count, 'slot')}: {when}")]


def _slot_that_never_ran(trigger: Trigger, declared: _Declared) -> float | None:
    if trigger.slot and not has_started(declared.attempts_at(trigger.key)):
        return trigger.slot
    return None
