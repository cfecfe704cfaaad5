"""Holds back writes that EMR has just refused, or has accepted and does not show yet."""

from emr_reconciler.planning.actions import Action
from emr_reconciler.planning.draft import Draft
from emr_reconciler.state.record import Attempt
from emr_reconciler.times import iso

PAUSE_AFTER_REFUSAL = 60
LONGEST_PAUSE = 1800
PATIENT_ATTEMPTS = 4


def actions_to_send(draft: Draft) -> tuple[Action, ...]:
    record, actions, withheld = draft.record, [], False
    for action in draft.actions:
        attempt = record.attempts.get(action.fingerprint)
        if attempt and _is_paused(draft, action, attempt):
            draft.held_changes += action.changes
            withheld = True
        elif not (withheld and action.ends_cluster):
            actions.append(action)
    if not draft.needs and (draft.audited or not record.open_cluster):
        wanted = draft.still_wanted | {action.fingerprint for action in draft.actions}
        record.attempts = {key: attempt for key, attempt in record.attempts.items() if key in wanted}
    return tuple(actions)


def _is_paused(draft: Draft, action: Action, attempt: Attempt) -> bool:
    first = PAUSE_AFTER_REFUSAL if attempt.error else action.echo_lag
    again = attempt.at + min(first * 2 ** min(attempt.count - 1, 10), max(first, LONGEST_PAUSE))
    if not draft.waits_until(again):
        if attempt.error or not action.once:
            return False
        text = f"{action.reason}: this was sent, but did not take effect; edit it, or run {draft.command('retry')}"
        draft.report("failed", text, action.fingerprint)
    elif attempt.error:
        text = f"EMR refused {action.operation} ({attempt.error}); next try at {iso(again)}"
        draft.report("failed", text, action.fingerprint)
    elif attempt.count >= PATIENT_ATTEMPTS:
        advice = "look at the cluster in the EMR console"
        draft.report("overdue", f"{action.reason}: sent several times, to no effect; {advice}")
    else:
        draft.report("waiting", f"{action.reason}: sent, and EMR does not show it yet")
        draft.poll = True
    return True
