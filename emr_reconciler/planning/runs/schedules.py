"""What is said about schedules, and when to look at them again."""

from emr_reconciler.planning.context import Context
from emr_reconciler.planning.decision import Conclusions, RecheckAt
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.state.record import Record
from emr_reconciler.state.run import Run, RunState
from emr_reconciler.times import iso


def report(ctx: Context) -> Conclusions:
    record = ctx.record
    triggers = [(record.id, "the job", record.job_trigger)] if ctx.manifest.transient else []
    triggers += [(step.name, f"step {step.name!r}", record.step_trigger(step.name)) for step in ctx.manifest.spec.steps]
    for subject, label, trigger in triggers:
        if trigger.next_slot:
            yield RecheckAt(trigger.next_slot)
        elif not trigger.cron and (trigger.slot or not trigger.armed):
            message = f"{label} no longer has a schedule"
            yield Finding(Kind.NOTE, Reason.SCHEDULE_REMOVED, subject, message, "a new runId runs it once")
    for run in overtaken_failures(record):
        message = f"{run.label} went wrong in slot {iso(run.slot or 0)}: {run.reason}"
        remedy = f"later slots go on, and {ctx.skip_command} accepts this one"
        yield Finding(Kind.FAILED, Reason.EARLIER_SLOT_FAILED, run.name, message, remedy, run.occurrence)


def overtaken_failures(record: Record) -> list[Run]:
    """Each schedule's last run to end, if it went wrong and its slot has passed. It shows until another run ends."""
    last_to_end = {
        (run.is_job, run.name): run
        for run in record.deciding_runs
        if not run.is_open and run.state is not RunState.NOT_STARTED
    }
    overtaken = []
    for run in last_to_end.values():
        trigger = record.trigger_of(run)
        if run.is_unresolved and run.slot and trigger.cron and run.key != trigger.key:
            overtaken.append(run)
    return overtaken
