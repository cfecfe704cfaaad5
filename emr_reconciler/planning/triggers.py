"""Brings each runId and schedule up to date. Work is due when its trigger's key has no outcome yet."""

from emr_reconciler.manifest.schedule import slot_before, slots_after
from emr_reconciler.planning.draft import Draft
from emr_reconciler.state.record import JOB, JobRun, Record, StepRun, Trigger
from emr_reconciler.text import counted
from emr_reconciler.times import iso


def advance(draft: Draft) -> None:
    lifecycle = draft.manifest.lifecycle
    if draft.manifest.transient:
        _advance(draft, JOB, lifecycle.run_id, lifecycle.schedule, lifecycle.time_zone)
    for step in draft.manifest.spec.steps:
        _advance(draft, step.name, step.run_id, step.schedule, step.time_zone or lifecycle.time_zone)
    declared = {step.name for step in draft.manifest.spec.steps} | ({JOB} if draft.manifest.transient else set())
    for scope, trigger in draft.record.triggers.items():
        if scope not in declared:  # if it comes back, its schedule starts from then
            trigger.cron = trigger.next_slot = None
    for scope, run in overtaken_failures(draft.record):
        advice = f"Later slots go on; {draft.command('skip')} accepts it"
        what = f"{_subject(scope)} went wrong in slot {iso(run.slot or 0)}"
        draft.report("failed", f"{what}: {run.reason}. {advice}", about=run.identity)


def overtaken_failures(record: Record) -> list[tuple[str, StepRun | JobRun]]:
    """The last slot to end, where it went wrong and is no longer the current one. It shows until another ends."""
    last: dict[str, tuple[Trigger, str, StepRun | JobRun]] = {}
    for key, job in sorted(record.runs.items(), key=lambda item: item[1].slot or 0):
        last[JOB] = record.trigger(JOB), key, job
    for step in record.steps:  # in the order sent
        if not step.open and step.state != "NOT_RUN":
            last[step.name] = record.trigger_of(step), step.key, step
    return [
        (scope, run)
        for scope, (trigger, key, run) in last.items()
        if trigger.cron and run.slot and key != trigger.key and run.went_wrong and not run.verdict
    ]


def _advance(draft: Draft, scope: str, run_id: str | None, cron: str | None, time_zone: str) -> None:
    triggers = draft.record.triggers
    if not (run_id or cron or scope in triggers):
        return
    trigger = triggers.setdefault(scope, Trigger())
    # A file cut short still parses, so losing a runId or a schedule must not make work due.
    if run_id and run_id != trigger.run_id:
        trigger.run_id = run_id
        if not cron:
            trigger.slot, trigger.armed = None, True
    if not cron:
        trigger.cron = trigger.next_slot = None
        if trigger.slot or not trigger.armed:
            draft.report("note", f"{_subject(scope)} no longer has a schedule; a new runId runs it once")
        return
    if (cron, time_zone) != (trigger.cron, trigger.time_zone):
        if trigger.slot and not _was_sent(draft, scope, trigger.key):
            trigger.skipped += 1
            draft.log("skipped", f"{_subject(scope)} skipped 1 slot, as its schedule was edited: {iso(trigger.slot)}")
        trigger.cron, trigger.time_zone, trigger.slot, trigger.armed = cron, time_zone, None, False
        if draft.record.loss and draft.record.loss.of == "record":  # the schedule is not new, only forgotten
            trigger.next_slot = slot_before(cron, time_zone, draft.now + 1)
        else:
            trigger.next_slot = next(slots_after(cron, time_zone, draft.now), None)
    if trigger.next_slot and trigger.next_slot <= draft.now:
        _move_to_latest_slot(draft, scope, trigger, cron, trigger.next_slot)
    if trigger.next_slot:
        draft.waits_until(trigger.next_slot)


def _move_to_latest_slot(draft: Draft, scope: str, trigger: Trigger, cron: str, first: float) -> None:
    passed_over = trigger.slot if trigger.slot and not _was_sent(draft, scope, trigger.key) else None
    skipped, last_skipped, latest = int(bool(passed_over)), passed_over, first
    later = slots_after(cron, trigger.time_zone, first)
    while (slot := next(later, None)) and slot <= draft.now:
        skipped, last_skipped, latest = skipped + 1, latest, slot
    if last_skipped:
        trigger.skipped += skipped
        when = iso(last_skipped) if skipped == 1 else f"{iso(passed_over or first)} to {iso(last_skipped)}"
        draft.log("skipped", f"{_subject(scope)} skipped {counted(skipped, 'slot')}: {when}")
    trigger.slot, trigger.next_slot, trigger.armed = latest, slot, True


def _was_sent(draft: Draft, scope: str, key: str) -> bool:
    record = draft.record
    if scope == JOB:
        return key in record.runs or bool(record.open_cluster and record.open_cluster.run_key == key)
    names = {step.name for step in draft.manifest.steps if step.declared.name == scope}
    return any(run.key == key and run.name in names and run.state != "NOT_RUN" for run in record.steps)


def _subject(scope: str) -> str:
    return f"step {scope!r}" if scope else "the job"
