"""Folds a cluster's step list into the record.

The markers do three jobs here: they bind a step whose reply was lost, they tell our steps from other
people's, and they restore what a lost or stale ledger does not know.
"""

from emr_reconciler.emr.observed import ACTIVE_STEP_STATES, Item, Part
from emr_reconciler.emr.ownership import Marker
from emr_reconciler.planning.draft import Draft
from emr_reconciler.redaction.values import Redactor
from emr_reconciler.state.record import StepRun, StepState


def unsettled_steps(draft: Draft) -> list[Item]:
    """Everyone's steps after the one up to which all had ended. Oldest first."""
    listed, floor = draft.seen.steps, draft.record.baseline.settled_step
    return listed[next((index + 1 for index, item in enumerate(listed) if item.id == floor), 0) :]


def active_step_ids(draft: Draft) -> set[str]:
    """Everyone's, with those of ours that the list does not show yet."""
    ours = {
        run.step_id or run.token or "" for run in draft.record.steps_on(draft.cluster) if run.open and not run.resize
    }
    return ours | {item.id for item in draft.seen.steps if item.state in ACTIVE_STEP_STATES}


def awaits_a_listing(draft: Draft) -> bool:
    return bool(_unlisted(draft))


def absorb(draft: Draft) -> None:
    record, listed = draft.record, unsettled_steps(draft)
    record.baseline.unread = False
    if Part.STEPS in draft.seen.refused:
        return
    by_id = {run.step_id: run for run in record.steps if run.step_id}
    by_token = {run.token: run for run in record.steps if run.token}
    position = {item.id: index for index, item in enumerate(listed)}
    flushed_at = 0.0
    for item in listed:
        run = by_id.get(item.id) or _recognise(draft, item, by_token, position)
        if run:
            run.step_id, run.launch = item.id, draft.cluster.token
            if run.open or run.state == "UNKNOWN":
                update(draft, run, item, flushed=flushed_at >= (item.time("Creation") or 0) > 0)
        if item.state == "FAILED" and item.raw.get("ActionOnFailure") != "CONTINUE":
            flushed_at = item.time("End") or draft.now
    for run in _unlisted(draft):
        if draft.seen.read[Part.STEPS] >= run.sent_at + draft.situation.settle:
            expired = "EMR's history no longer shows how it ended"
            run.state, run.reason = ("UNKNOWN", expired if run.step_id else "it was sent, but EMR never listed it")
            draft.log("held", f"step {run.name!r}: {run.reason}")
    _raise_floor(draft, listed)


def _unlisted(draft: Draft) -> list[StepRun]:
    listed = {item.id for item in draft.seen.steps}
    return [
        run for run in draft.record.steps_on(draft.cluster) if run.open and not run.resize and run.step_id not in listed
    ]


def _recognise(draft: Draft, item: Item, by_token: dict[str, StepRun], position: dict[str, int]) -> StepRun | None:
    marker = Marker.read(item.name)
    if marker is None:
        return None
    if run := by_token.get(marker.token):
        return None if run.step_id else run  # a second step with one token is somebody's clone of ours
    known = draft.record.step_run(marker.name, marker.key)
    if known and known.token and known.launch == draft.cluster.token:
        superseded = known.step_id is None or position.get(known.step_id, -1) > position[item.id]
        if superseded or known.open or known.state == "COMPLETED":
            return None
    run = StepRun(marker.name, marker.key, marker.digest, "PENDING", item.time("Creation") or draft.now, marker.token)
    run.attempt = known.attempt + 1 if known and known.token and known.digest == run.digest else 1
    by_token[marker.token] = run
    draft.record.put_step(run)
    return run


def update(draft: Draft, run: StepRun, item: Item, flushed: bool = False) -> None:
    """`flushed`: a step ahead of it failed and took the queue with it."""
    run.started_at, run.ended_at = item.time("Start") or run.started_at, item.time("End")
    if item.state == "RUNNING":
        run.started_at = run.started_at or draft.now
    run.log_uri = item.raw.get("LogUri")
    run.state, reason = _state(run, item, flushed)
    # The step may hold a password that the manifest no longer does.
    run.reason = reason and draft.redact(Redactor().knowing(item.raw.get("Config")).text(reason))[:1000]
    if run.state == "FAILED" or (run.state == "CANCELLED" and draft.cluster.active):
        draft.log("failed", f"step {run.name!r} failed: {run.reason}")


def _state(run: StepRun, item: Item, flushed: bool) -> tuple[StepState, str]:
    match item.state:
        case "PENDING" | "RUNNING" | "CANCEL_PENDING" | "COMPLETED" as state:
            return state, ""
        case "FAILED":
            return "FAILED", item.reason or "EMR gave no reason"
    if run.timed_out_after:
        return "FAILED", "it ran past its timeout and was cancelled"
    if run.started_at or item.state != "CANCELLED":
        return "FAILED", ": ".join(filter(None, [f"it was {item.state.lower()} while it ran", item.reason]))
    if run.withdrawn or flushed:
        return "NOT_RUN", "cancelled before it started"
    return "CANCELLED", "someone cancelled it before it started"


def _raise_floor(draft: Draft, listed: list[Item]) -> None:
    runs = draft.record.steps_on(draft.cluster)
    if _unlisted(draft) or any(
        run.state == "UNKNOWN" and run.token and not run.step_id and not run.verdict for run in runs
    ):
        return
    first_active = next((index for index, item in enumerate(listed) if item.state in ACTIVE_STEP_STATES), None)
    # A failure stays in view while steps wait behind it, since it explains their cancellation.
    ended = listed if first_active is None else [item for item in listed[:first_active] if item.state == "COMPLETED"]
    if ended:
        draft.record.baseline.settled_step = ended[-1].id
