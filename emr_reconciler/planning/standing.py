"""Where one declared step stands: done, under way, due, or stuck until a person acts."""

from dataclasses import dataclass
from typing import Literal

from emr_reconciler.model.manifest import Step
from emr_reconciler.model.record import StepRun
from emr_reconciler.planning.draft import Draft


@dataclass(frozen=True)
class Standing:
    kind: Literal["idle", "done", "open", "due", "failed", "held"]
    run: StepRun | None = None
    attempt: int = 1


def runs_whole(draft: Draft) -> bool:
    """Whether the steps belong to one run of a transient job, and are never tried again on their own."""
    cluster = draft.record.cluster
    return bool(draft.manifest.transient and cluster and cluster.mode != "cluster")


def standings(draft: Draft) -> list[tuple[Step, Standing]]:
    record, whole = draft.record, runs_whole(draft)
    cluster = record.cluster if whole else record.open_cluster
    here = cluster.token if cluster else ""
    runs = {(run.name, run.key): run for run in record.steps}
    result = []
    for step in draft.manifest.steps:
        trigger = record.trigger(step.declared.name)
        key = trigger.key
        run = runs.get((step.name, key))
        if run and run.launch != here and (whole or step.per_cluster):
            run = None
        if run and step.feeds and not whole and _scratch_is_stale(step, run, runs.get((step.feeds, key)), here):
            run = None
        result.append((step, _standing(step, run, whole) if trigger.armed or whole else Standing("idle")))
    return result


def _scratch_is_stale(step: Step, run: StepRun, last_stage: StepRun | None, here: str) -> bool:
    """An early stage writes only to HDFS, so it is done again if the chain is unfinished and its output is no good."""
    unfinished = last_stage is None or (
        last_stage.state in ("NOT_RUN", "FAILED", "CANCELLED") and last_stage.verdict != "skip"
    )
    return unfinished and run.state == "COMPLETED" and (run.launch != here or run.digest != step.digest)


def _standing(step: Step, run: StepRun | None, whole: bool) -> Standing:
    if run is None:
        return Standing("due")
    if run.open:
        return Standing("open", run)
    if run.state == "COMPLETED" or run.verdict == "skip":
        return Standing("done", run)
    if run.state == "NOT_RUN":
        return Standing("due", run, run.attempt)
    stuck = Standing("held" if run.state == "UNKNOWN" else "failed", run)
    if whole:
        return stuck
    if run.verdict == "retry":
        return Standing("due", run, run.attempt + 1 if run.token or run.resize else 1)
    if run.state == "UNKNOWN":
        return (
            Standing("due", run, run.attempt + 1) if step.declared.on_unknown == "retry" and not run.renamed else stuck
        )
    if run.digest != step.digest:
        return Standing("due", run)
    return (
        Standing("due", run, run.attempt + 1)
        if run.state == "FAILED" and run.attempt <= step.declared.retries
        else stuck
    )
