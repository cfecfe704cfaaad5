"""What is said of a job flow while the source cannot give its manifest, and what is put off meanwhile."""

from emr_reconciler.model.record import NEEDS_A_PERSON
from emr_reconciler.planning.draft import Draft

_WHY_MISSING = "the ledger keeps none with a literal password, and none is used from it under --verify-signatures"


def report(draft: Draft) -> None:
    record = draft.record
    if draft.guard.last_valid == "kept":
        revision = draft.situation.revision[:12]
        draft.report("unsourced", f"its manifest has an error, so its last valid version ({revision}) keeps running")
    elif draft.guard.last_valid == "missing":
        cause = f"the source cannot give its manifest, and its last valid version cannot be had ({_WHY_MISSING})"
        if any(trigger.next_slot for trigger in record.triggers.values()) and not (record.suspended or record.absent):
            draft.report("error", f"its schedule has stopped: {cause}; mend the source")
        else:
            draft.report("unsourced", f"it is left as it is: {cause}")
        # Without a manifest they cannot be worked out again, and an outage mends none of them.
        draft.findings += [
            each for each in record.status.findings if each.kind in NEEDS_A_PERSON and each.kind != "twin"
        ]


def puts_off(draft: Draft, what: str) -> bool:
    """Whether `what`, which cannot be undone, must wait. The edit that we cannot read may be the one that undoes it."""
    if draft.guard.may_be_outdated:
        draft.report("unsourced", f"{what} waits until the source can be read again")
        draft.poll = True
    return draft.guard.may_be_outdated
