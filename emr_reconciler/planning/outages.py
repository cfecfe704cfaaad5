"""What is said of a job flow while the source cannot give its manifest."""

from collections.abc import Sequence

from emr_reconciler.planning.context import Context, Fallback, SourceTrouble
from emr_reconciler.planning.decision import Conclusions, Decision
from emr_reconciler.planning.runs.step_status import stuck_steps
from emr_reconciler.state.findings import NEEDS_A_PERSON, Finding, Kind, Reason
from emr_reconciler.state.record import Record
from emr_reconciler.state.run import deciding_attempt


def report(ctx: Context, decision: Decision) -> Conclusions:
    record = ctx.record
    guard = ctx.guard
    if guard.fallback is Fallback.LAST_VALID:
        revision = ctx.situation.revision[:12]
        message = f"its manifest has an error, so its last valid version ({revision}) keeps running"
        yield Finding(Kind.UNSOURCED, Reason.LAST_VALID_VERSION, record.id, message)
    elif guard.fallback is Fallback.NOTHING:
        yield _report_no_version(record)
        # These cannot be worked out again without a manifest, and an outage mends none of them.
        earlier = [each for each in record.status.findings if each.kind in NEEDS_A_PERSON and each.kind != Kind.TWIN]
        yield from earlier
        yield from _report_failures(record, [*decision.findings, *earlier])
    elif guard.source_trouble is SourceTrouble.EMPTY and not record.removed_at:
        if record.next_slot:
            message = "its schedule has stopped, since the source is empty"
            remedy = "restore its manifest, with `lifecycle.state: absent` if it is meant to stop"
            yield Finding(Kind.ORPHAN, Reason.SCHEDULE_STOPPED, record.id, message, remedy)
        yield from _report_failures(record, decision.findings)


def hides_the_manifest(ctx: Context) -> bool:
    guard = ctx.guard
    return not ctx.declared and (
        guard.source_trouble is SourceTrouble.UNREACHABLE or guard.fallback is Fallback.NOTHING
    )


def _report_no_version(record: Record) -> Finding:
    cause = "the source cannot give its manifest, and its last valid version cannot be had"
    if record.next_slot or record.loss:  # a lost record cannot say whether it had a schedule
        remedy = "mend the source. The usual cause is a literal password, which the ledger never keeps"
        return Finding(Kind.ERROR, Reason.SCHEDULE_STOPPED, record.id, f"its schedule has stopped: {cause}", remedy)
    return Finding(Kind.UNSOURCED, Reason.MANIFEST_UNAVAILABLE, record.id, f"it is left as it is: {cause}")


def _report_failures(record: Record, reported: Sequence[Finding]) -> Conclusions:
    """From the record alone. Those that a finding tells of already are left out."""
    runs = list(stuck_steps(record).values())
    last_job = deciding_attempt(record.job_attempts(record.cluster.run_key)) if record.cluster else None
    if last_job and last_job.is_unresolved:
        runs.append(last_job)
    occurrences = {finding.occurrence for finding in reported}
    for run in runs:
        if run.occurrence not in occurrences:
            message = f"{'its last run' if run.is_job else run.label} went wrong: {run.reason}"
            yield Finding(Kind.FAILED, Reason.RUN_FAILED, run.name, message, occurrence=run.occurrence)
