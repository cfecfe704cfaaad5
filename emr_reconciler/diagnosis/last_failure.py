"""Picks, from a record, the failure that someone asking "why did it fail?" means.

A record keeps only the latest attempt at each step. Once a step is tried again, its failure lives on in the
events and in its cluster's reason, without the step's id.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from emr_reconciler.errors import UserError
from emr_reconciler.state.record import Launch, Record, StepRun, step_outcome
from emr_reconciler.text import did_you_mean


@dataclass(frozen=True)
class Incident:
    """A step, or else a launch."""

    at: float
    outcome: str
    reason: str
    launch: Launch | None
    step: str | None = None
    step_id: str | None = None
    step_log_uri: str | None = None
    failed: bool = True
    ran: bool = True  # so that there can be a log
    since: str = ""  # what has happened to the same work afterwards
    mended: bool = False

    @property
    def cluster_id(self) -> str | None:
        return self.launch.id if self.launch else None

    @property
    def cluster_reason(self) -> str:
        """Why the step's cluster broke down, if that is not just the step over again."""
        if not (self.step and self.launch and self.launch.state == "TERMINATED_WITH_ERRORS"):
            return ""
        reason = self.launch.reason.removeprefix(_prefix(self.step) + self.reason).strip()
        return "" if reason.startswith("STEP_FAILURE") else reason.removeprefix("(").removesuffix(")")


def incident(record: Record, step: str | None = None) -> Incident | None:
    """The newest failure that still stands, or else the newest that was mended, or else the last step that ran.

    Of a named step, it is the latest attempt, unless that is still under way after a failure.
    """
    runs = [run for run in record.steps if step in (None, run.name)]
    if step is not None and not runs:
        names = list(dict.fromkeys(run.name for run in record.steps))
        advice = did_you_mean(step, names, f"; `history {record.id}` lists its steps")
        raise UserError(f"{record.id} has sent no step called {step!r}{advice}")
    failures = [each for each in _failures(record) if step is None or (each.step == step and not each.mended)]
    if failures:
        return max(failures, key=lambda each: (not each.mended, each.at))
    latest = max(runs, key=lambda run: (run.started_at or 0, run.sent_at), default=None)
    return _of_step(record, latest) if latest else None


def _failures(record: Record) -> Iterator[Incident]:
    """Where one failure shows in several places, the fullest account is kept."""
    latest = {run.name: run for run in record.steps}
    seen: set[tuple[str | None, str | None]] = set()
    for each in (*_kept_steps(record), *_replaced_steps(record, list(latest))):
        if (key := (each.step, each.cluster_id)) not in seen:
            seen.add(key)
            yield _with_sequel(each, latest[each.step or ""])
    blamed = {cluster_id for step, cluster_id in seen if step}
    for launch in record.launches:
        if _failed(launch) and not (launch.id in blamed and (launch.run_key or "STEP_FAILURE" in launch.reason)):
            yield _of_launch(record, launch)
    refused = record.failed_launches
    if refused and not record.open_cluster and not (record.cluster and record.cluster.reason == refused.reason):
        yield Incident(refused.at, "failed", refused.reason, None, ran=False)


def _failed(launch: Launch) -> bool:
    breaking_down = launch.state == "TERMINATING" and not launch.ready_at and not launch.ended_for
    return breaking_down or launch.outcome == "failed" or launch.state == "TERMINATED_WITH_ERRORS"


def _kept_steps(record: Record) -> Iterator[Incident]:
    return (_of_step(record, run) for run in reversed(record.steps) if run.went_wrong)


def _replaced_steps(record: Record, names: list[str]) -> Iterator[Incident]:
    clusters = record.launches[::-1]
    accounts = [
        (event.at, event.text, next((each for each in clusters if each.sent_at < event.at), None))
        for event in reversed(record.events)
        if event.kind == "failed"
    ]
    accounts += [(launch.ended_at or launch.sent_at, launch.reason, launch) for launch in clusters]
    for at, text, launch in accounts:
        if name := next((name for name in names if text.startswith(_prefix(name))), None):
            at = min(at, launch.ended_at or at) if launch else at
            yield Incident(at, "failed", text.removeprefix(_prefix(name)), launch, name)


def _prefix(step: str) -> str:
    return f"step {step!r} failed: "


def _of_step(record: Record, run: StepRun) -> Incident:
    return Incident(
        at=run.ended_at or run.started_at or run.sent_at,
        outcome=step_outcome(replace(run, verdict=None)),
        reason=run.reason,
        launch=next((launch for launch in record.launches if launch.token == run.launch), None),
        step=run.name,
        step_id=run.step_id,
        step_log_uri=run.log_uri,
        failed=run.went_wrong,
        ran=bool(run.step_id and (run.started_at or run.state in ("FAILED", "UNKNOWN"))),
    )


def _with_sequel(failure: Incident, latest: StepRun) -> Incident:
    if latest.verdict == "skip" or latest.left_at:
        since = "it has left the manifest" if latest.left_at else "it was skipped with `resolve`"
        return replace(failure, since=since, mended=True)
    if latest.state == "COMPLETED":
        return replace(failure, since="a later attempt succeeded", mended=True)
    return replace(failure, since="another attempt is under way") if latest.open else failure


def _of_launch(record: Record, launch: Launch) -> Incident:
    # Without a reason, only the logs can tell whether a bootstrap action is to blame.
    ran = bool(launch.id) and (not launch.reason or "bootstrap" in launch.reason.lower())
    failure = Incident(launch.ended_at or launch.sent_at, "failed", launch.reason, launch, ran=ran)
    later = record.cluster
    if later is None or later is launch or _failed(later):
        return failure
    if later.ready_at:
        return replace(failure, since=f"{later.id} has started", mended=True)
    return replace(failure, since="another launch is under way") if not later.closed else failure
