"""A job flow's past as `history` and the page list it. Everything is oldest first."""

from dataclasses import dataclass

from emr_reconciler.aliases import Json
from emr_reconciler.state.cluster import Cluster, Ending
from emr_reconciler.state.events import Event
from emr_reconciler.state.history import HistoryBatch, job_runs_by_cluster
from emr_reconciler.state.run import Resolution, Run, RunState
from emr_reconciler.text import in_words
from emr_reconciler.times import iso


@dataclass(frozen=True)
class Row:
    """A cluster's life, or one attempt at a step."""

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
    runs: tuple[Row, ...]  # one for each cluster
    steps: tuple[Row, ...]
    actions: tuple[Event, ...]

    @classmethod
    def of(cls, past: HistoryBatch, now: float) -> "History":
        jobs = job_runs_by_cluster(past.runs)
        ids: dict[str | None, str | None] = {cluster.token: cluster.id for cluster in past.clusters}
        return cls(
            runs=tuple(_cluster_row(cluster, jobs.get(cluster.token), now) for cluster in past.clusters),
            steps=tuple(_step_row(run, ids.get(run.cluster_token), now) for run in past.runs if not run.is_job),
            actions=past.events,
        )

    def to_json(self) -> Json:
        return {
            "runs": [run.to_json() | {"runId": run.run_id} for run in self.runs],
            "steps": [step.to_json() | {"stepId": step.step_id} for step in self.steps],
            "actions": [
                {"at": iso(event.at), "action": event.kind, "text": event.text, "revision": event.revision}
                for event in self.actions
            ],
        }


def _cluster_row(cluster: Cluster, job: Run | None, now: float) -> Row:
    if cluster.launch_failure is not None:
        outcome = "failed"
    elif job and not job.is_open and job.state is not RunState.NOT_STARTED:
        outcome = job.outcome
    else:
        outcome = "up" if cluster.is_ready else in_words(cluster.shown_state)
    reason = cluster.terminated_for or (job and job.reason) or cluster.reason
    # For a cluster that EMR forgot or never showed, `ended_at` is only when we noticed.
    end_is_known = cluster.ending not in (Ending.NEVER_APPEARED, Ending.FORGOTTEN)
    return Row(
        name=cluster.name,
        outcome=outcome,
        reason="" if outcome == "succeeded" else reason,
        revision=cluster.revision,
        sent_at=cluster.sent_at,
        started_at=cluster.ready_at,
        ended_at=cluster.ended_at,
        duration=(cluster.ended_at or now) - cluster.sent_at if end_is_known else None,
        attempt=job.attempt if job else 1,
        slot=job.slot if job else None,
        cluster_id=cluster.id,
        run_id=job.run_id if job else None,
    )


def _step_row(run: Run, cluster_id: str | None, now: float) -> Row:
    until = now if run.is_open else run.ended_at
    return Row(
        name=run.name,
        outcome="skipped" if run.resolution is Resolution.SKIP else run.outcome,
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
        run_id=run.run_id,
    )
