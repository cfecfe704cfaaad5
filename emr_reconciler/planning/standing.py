"""Where one declared step stands: done, under way, due, or stuck until a person acts."""

from dataclasses import dataclass
from typing import Literal

from emr_reconciler.manifest.manifest import Step
from emr_reconciler.manifest.step_names import chain_of
from emr_reconciler.planning.draft import Draft
from emr_reconciler.state.record import StepRun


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
    # A chain whose last stage has run is done, however many stages it has now.
    results = {
        (chain[0], run.key): run
        for run in record.steps
        if run.state in ("RUNNING", "COMPLETED", "UNKNOWN") and (chain := chain_of(run.name))[1]
    }
    found = []
    for step in draft.manifest.steps:
        trigger = record.trigger(step.declared.name)
        key = trigger.key
        run = runs.get((step.name, key)) or results.get((step.declared.name, key))
        if run and run.launch != here and (whole or step.per_cluster):
            run = None
        found.append((step, _standing(step, run, whole) if trigger.armed or whole else Standing("idle")))
    return found if whole else _with_scratch_redone(found, here)


def _with_scratch_redone(found: list[tuple[Step, Standing]], here: str) -> list[tuple[Step, Standing]]:
    """An early stage writes only to HDFS. If its chain is to go on, and that output is gone or outdated, it is due."""
    going_on = {step.name for step, standing in found if standing.kind == "due"}
    going_on -= {step.feeds for step, standing in found if standing.kind in ("failed", "held", "open")}

    def stale(step: Step, run: StepRun | None) -> bool:
        return bool(run and run.state == "COMPLETED" and (run.launch != here or run.digest != step.digest))

    return [
        (step, Standing("due") if step.feeds in going_on and stale(step, each.run) else each) for step, each in found
    ]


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
    again = Standing("due", run, run.attempt + 1 if run.token or run.resize else 1)
    if whole:
        return stuck
    if run.verdict == "retry":
        return again
    if run.state == "UNKNOWN":
        return again if step.declared.on_unknown == "retry" and not run.renamed else stuck
    if run.digest != step.digest or step.outlasts(run.timed_out_after):
        return Standing("due", run)
    return again if run.state == "FAILED" and run.attempt <= step.declared.retries else stuck
