"""What happened to one job flow, as far back as its record goes. Everything is oldest first."""

from dataclasses import dataclass

from emr_reconciler.aliases import Json
from emr_reconciler.emr.observed import READY_STATES
from emr_reconciler.state.record import Event, Launch, Record, StepRun, step_outcome
from emr_reconciler.times import iso


@dataclass(frozen=True)
class Run:
    """A cluster's life, or the latest attempt at a step."""

    name: str
    outcome: str  # succeeded, failed or unknown, or else its state in words
    reason: str
    revision: str
    sent_at: float
    started_at: float | None
    ended_at: float | None
    duration: float | None  # so far, if it is still going
    attempt: int
    slot: float | None
    cluster_id: str | None
    step_id: str | None = None
    run_id: str | None = None

    def to_json(self) -> Json:
        return {
            "name": self.name,
            "outcome": self.outcome,
            "reason": self.reason,
            "revision": self.revision,
            "sentAt": iso(self.sent_at),
            "startedAt": self.started_at and iso(self.started_at),
            "endedAt": self.ended_at and iso(self.ended_at),
            "seconds": None if self.duration is None else round(self.duration),
            "attempt": self.attempt,
            "slot": self.slot and iso(self.slot),
            "clusterId": self.cluster_id,
        }


@dataclass(frozen=True)
class History:
    runs: tuple[Run, ...]
    steps: tuple[Run, ...]
    actions: tuple[Event, ...]

    def to_json(self) -> Json:
        return {
            "runs": [run.to_json() | {"runId": run.run_id} for run in self.runs],
            "steps": [step.to_json() | {"stepId": step.step_id} for step in self.steps],
            "actions": [
                {"at": iso(event.at), "action": event.kind, "text": event.text, "revision": event.revision}
                for event in self.actions
            ],
        }


def history(record: Record, now: float) -> History:
    clusters = record.launches
    ids = {launch.token: launch.id for launch in clusters}
    steps = sorted(record.steps, key=lambda run: run.sent_at)
    return History(
        runs=tuple(_cluster_run(launch, now) for launch in clusters),
        steps=tuple(_step_run(run, ids.get(run.launch or ""), now) for run in steps),
        actions=tuple(record.events),
    )


def _cluster_run(launch: Launch, now: float) -> Run:
    return Run(
        name=launch.name,
        outcome=launch.outcome or ("up" if launch.state in READY_STATES else _in_words(launch.state)),
        reason="" if launch.outcome == "succeeded" else launch.ended_for or launch.reason,
        revision=launch.revision,
        sent_at=launch.sent_at,
        started_at=launch.ready_at,
        ended_at=launch.ended_at,
        # The end of a cluster that EMR forgot, or never showed, is only when we noticed.
        duration=None if launch.state in ("LOST", "FORGOTTEN") else (launch.ended_at or now) - launch.sent_at,
        attempt=launch.attempt,
        slot=launch.slot,
        cluster_id=launch.id,
        run_id=launch.run_id,
    )


def _step_run(run: StepRun, cluster_id: str | None, now: float) -> Run:
    until = now if run.open else run.ended_at
    return Run(
        name=run.name,
        outcome=step_outcome(run),
        reason=run.reason,
        revision=run.revision,
        sent_at=run.sent_at,
        started_at=run.started_at,
        ended_at=run.ended_at,
        duration=until - run.started_at if until and run.started_at else None,
        attempt=run.attempt,
        slot=run.slot,
        cluster_id=cluster_id,
        step_id=run.step_id,
    )


def _in_words(state: str) -> str:
    return state.lower().replace("_", " ")
