"""What is said of a job flow while the source cannot give its manifest, and what is put off meanwhile."""

from emr_reconciler.planning.draft import Draft
from emr_reconciler.planning.verdicts import stuck_steps
from emr_reconciler.state.record import NEEDS_A_PERSON, JobRun, Record, StepRun


def report(draft: Draft) -> None:
    guard = draft.guard
    if guard.last_valid == "kept":
        revision = draft.situation.revision[:12]
        draft.report("unsourced", f"its manifest has an error, so its last valid version ({revision}) keeps running")
    elif guard.last_valid == "missing":
        cause = "the source cannot give its manifest, and its last valid version cannot be had"
        if _is_scheduled(draft.record) or draft.record.loss:  # a lost record cannot say whether it had a schedule
            advice = "mend the source. The usual cause is a literal password, which the ledger never keeps"
            draft.report("error", f"its schedule has stopped: {cause}; {advice}")
        else:
            draft.report("unsourced", f"it is left as it is: {cause}")
        # Without a manifest they cannot be worked out again, and an outage mends none of them.
        earlier = draft.record.status.findings
        draft.findings += [each for each in earlier if each.kind in NEEDS_A_PERSON and each.kind != "twin"]
        _report_failures(draft)
    elif guard.distrust == "empty" and not draft.record.left_at:  # as a mount point is, with nothing mounted
        if _is_scheduled(draft.record):
            advice = "restore its manifest, with `lifecycle.state: absent` if it is meant to stop"
            draft.report("orphan", f"its schedule has stopped, since the source is empty; {advice}")
        _report_failures(draft)


def hides_the_manifest(draft: Draft) -> bool:
    return not draft.declared and (draft.guard.distrust == "unfetched" or draft.guard.last_valid == "missing")


def _is_scheduled(record: Record) -> bool:
    has_slots = any(trigger.next_slot for trigger in record.triggers.values())
    return has_slots and not (record.suspended or record.absent or record.left_at)


def _report_failures(draft: Draft) -> None:
    """From the record alone. Those that a finding tells of already are left out."""
    record = draft.record
    runs: dict[str, StepRun | JobRun] = {f"step {name!r}": run for name, run in stuck_steps(record).items()}
    if record.cluster and (job := record.runs.get(record.cluster.run_key)) and job.went_wrong and not job.verdict:
        runs["its last run"] = job
    for subject, run in runs.items():
        if all(finding.about != run.identity for finding in draft.findings):
            draft.report("failed", f"{subject} went wrong: {run.reason}", about=run.identity)


def puts_off(draft: Draft, what: str) -> bool:
    """Whether `what`, which cannot be undone, must wait. The edit that we cannot read may be the one that undoes it."""
    if draft.guard.may_be_outdated:
        draft.report("unsourced", f"{what} waits until the source can be read again")
        draft.poll = True
    return draft.guard.may_be_outdated
