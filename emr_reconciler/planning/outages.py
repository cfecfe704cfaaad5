"""What is said of a job flow while the source cannot give its manifest, and what is put off meanwhile."""

from emr_reconciler.model.record import NEEDS_A_PERSON, JobRun, Record, StepRun
from emr_reconciler.planning.draft import Draft
from emr_reconciler.planning.verdicts import stuck_steps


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
        _report_what_needs_a_person(draft)
    elif guard.distrust == "empty" and _is_scheduled(draft.record):  # as a mount point is, with nothing mounted
        advice = "restore its manifest, with `lifecycle.state: absent` if it is meant to stop"
        draft.report("orphan", f"its schedule has stopped, since the source is empty; {advice}")


def _is_scheduled(record: Record) -> bool:
    has_slots = any(trigger.next_slot for trigger in record.triggers.values())
    return has_slots and not (record.suspended or record.absent or record.left_at)


def _report_what_needs_a_person(draft: Draft) -> None:
    """Without a manifest the earlier findings cannot be worked out again, and an outage mends none of them."""
    record = draft.record
    earlier = [each for each in record.status.findings if each.kind in NEEDS_A_PERSON and each.kind != "twin"]
    draft.findings += earlier
    runs: dict[str, StepRun | JobRun] = {f"step {name!r}": run for name, run in stuck_steps(record).items()}
    if record.cluster and (job := record.runs.get(record.cluster.run_key)) and job.went_wrong and not job.verdict:
        runs["its last run"] = job
    for subject, run in runs.items():
        if all(finding.about != run.identity for finding in earlier):
            draft.report("failed", f"{subject} went wrong: {run.reason}", about=run.identity)


def puts_off(draft: Draft, what: str) -> bool:
    """Whether `what`, which cannot be undone, must wait. The edit that we cannot read may be the one that undoes it."""
    if draft.guard.may_be_outdated:
        draft.report("unsourced", f"{what} waits until the source can be read again")
        draft.poll = True
    return draft.guard.may_be_outdated
