"""Picks the failure that someone means when they ask "why did it fail?"."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from emr_reconciler.emr.states import EndCode
from emr_reconciler.errors import UserError
from emr_reconciler.state.cluster import Cluster, Ending, Phase
from emr_reconciler.state.history import HistoryBatch, job_runs_by_cluster
from emr_reconciler.state.record import Record
from emr_reconciler.state.run import Resolution, Run, RunState
from emr_reconciler.text import did_you_mean


@dataclass(frozen=True)
class Incident:
    """An attempt at a step, or else a launch."""

    at: float
    outcome: str
    reason: str
    cluster: Cluster | None
    step: str | None = None
    step_id: str | None = None
    step_log_uri: str | None = None
    failed: bool = True
    ran: bool = True  # so that there can be a log
    since: str = ""  # what has happened to the same work afterwards
    mended: bool = False

    @property
    def cluster_id(self) -> str | None:
        return self.cluster.id if self.cluster else None

    @property
    def cluster_reason(self) -> str:
        """Why the step's cluster broke down, unless it was because of the step."""
        cluster = self.cluster
        if self.step and cluster and cluster.ending is Ending.FAILED and cluster.end_code is not EndCode.STEP_FAILURE:
            return cluster.reason
        return ""


def incident(record: Record, past: HistoryBatch, step: str | None = None) -> Incident | None:
    """The newest failure that still stands, or else the newest that was mended, or else the last step that ran.

    Of a named step, it is the latest attempt, unless that is still under way after a failure.
    """
    steps = [run for run in past.runs if not run.is_job]
    clusters: dict[str | None, Cluster] = {cluster.token: cluster for cluster in past.clusters}
    failures = list(_failed_steps(record, steps, clusters))
    if step is None:
        failures += _failed_launches(record, past, blamed={failure.cluster_id for failure in failures})
    else:
        _check_was_sent(record, steps, step)
        steps = [run for run in steps if run.name == step]
        failures = [failure for failure in failures if failure.step == step and not failure.mended]
    if failures:
        return max(reversed(failures), key=lambda failure: (not failure.mended, failure.at))
    latest = max(steps, key=lambda run: (run.started_at or 0, run.sent_at), default=None)
    return _of_step(latest, clusters) if latest else None


def _check_was_sent(record: Record, steps: Sequence[Run], name: str) -> None:
    names = dict.fromkeys(run.name for run in steps)
    if name not in names:
        advice = did_you_mean(name, names, f"; `history {record.id}` lists its steps")
        raise UserError(f"{record.id} has sent no step called {name!r}{advice}")


def _failed_steps(record: Record, steps: Sequence[Run], clusters: Mapping[str | None, Cluster]) -> Iterator[Incident]:
    latest_of = {run.name: run for run in steps}
    for run in steps:
        latest = latest_of[run.name]
        if not run.went_wrong or (run.is_hold and run is not latest):
            continue
        failure = _of_step(run, clusters)
        if record.step_was_removed(run.name):
            yield replace(failure, since="it has left the manifest", mended=True)
        elif latest.resolution is Resolution.SKIP:
            yield replace(failure, since="it was skipped with `resolve`", mended=True)
        elif latest.state is RunState.SUCCEEDED:
            yield replace(failure, since="a later attempt succeeded", mended=True)
        else:
            yield replace(failure, since="another attempt is under way") if latest.is_open else failure


def _of_step(run: Run, clusters: Mapping[str | None, Cluster]) -> Incident:
    return Incident(
        at=run.ended_at or run.started_at or run.sent_at,
        outcome=run.outcome,
        reason=run.reason,
        cluster=clusters.get(run.cluster_token),
        step=run.name,
        step_id=run.step_id,
        step_log_uri=run.log_uri,
        failed=run.went_wrong,
        ran=bool(run.step_id and (run.started_at or run.state in (RunState.FAILED, RunState.UNKNOWN))),
    )


def _failed_launches(record: Record, past: HistoryBatch, blamed: set[str | None]) -> Iterator[Incident]:
    """`blamed` are the clusters on which a step failed. Where that is what ended one, the step says more."""
    jobs = job_runs_by_cluster(past.runs)
    current = record.cluster
    for cluster in past.clusters:
        job = jobs.get(cluster.token)
        ended_by_its_step = cluster.id in blamed and (job or cluster.end_code is EndCode.STEP_FAILURE)
        if not _has_failed(cluster, job) or ended_by_its_step:
            continue
        # Without a reason, only the logs can tell whether a bootstrap action is to blame.
        may_be_bootstrap = not cluster.reason or "bootstrap" in cluster.reason.lower()
        reason = cluster.launch_failure or (job and job.reason) or cluster.reason
        at = cluster.ended_at or cluster.sent_at
        ran = bool(cluster.id) and may_be_bootstrap
        failure = Incident(at, "failed", reason, cluster, ran=ran)
        if current is None or current.token == cluster.token or _has_failed(current, jobs.get(current.token)):
            yield failure
        elif current.ready_at:
            yield replace(failure, since=f"{current.id} has started", mended=True)
        else:
            yield replace(failure, since="another launch is under way") if record.open_cluster else failure
    last = record.launch_failures
    if last and not record.open_cluster and not (current and current.launch_failure == last.reason):  # EMR refused it
        yield Incident(last.at, "failed", last.reason, None, ran=False)


def _has_failed(cluster: Cluster, job: Run | None) -> bool:
    is_breaking_down = cluster.phase is Phase.TERMINATING and not (cluster.ready_at or cluster.terminated_for)
    has_failed = cluster.launch_failure is not None or cluster.ending is Ending.FAILED
    return is_breaking_down or has_failed or (job is not None and job.state is RunState.FAILED)
