"""What can keep a step that is due from being sent. Each gate gives a finding if it is shut."""

from collections.abc import Collection

from emr_reconciler.manifest.manifest import Step
from emr_reconciler.placeholders import PLACEHOLDER, SLOT_NAMES, find
from emr_reconciler.planning.context import Context
from emr_reconciler.state.findings import Finding, Kind, Reason


def obstacle(ctx: Context, step: Step, open_steps: Collection[str]) -> Finding | None:
    return _previous_run_open(step, open_steps) or _application_missing(ctx, step) or _slot_unknown(ctx, step)


def _previous_run_open(step: Step, open_steps: Collection[str]) -> Finding | None:
    """Two runs of one step never overlap."""
    if step.name not in open_steps:
        return None
    message = f"step {step.name!r} is due again, and is sent when its previous run has ended"
    return Finding(Kind.WAITING, Reason.PREVIOUS_RUN_OPEN, step.name, message)


def _application_missing(ctx: Context, step: Step) -> Finding | None:
    """An edit that adds both Hive and a Hive step must not send the step to the cluster that lacks Hive."""
    cluster = ctx.record.open_cluster
    needed = None if step.setup else getattr(step.declared.body, "needs", None)
    installed = (cluster.spec.immutable or {}).get("applications") if cluster else None
    if not needed or needed == "Hadoop" or not installed or needed.lower() in installed.split(", "):
        return None
    message = f"step {step.name!r} needs {needed}, which {ctx.cluster_id} was launched without"
    remedy = "remove the step, or let `lifecycle.replace: recreate` launch a cluster that has it"
    return Finding(Kind.BLOCKED, Reason.APPLICATION_MISSING, step.name, message, remedy)


def _slot_unknown(ctx: Context, step: Step) -> Finding | None:
    """A job that was recovered from its tags, or that got its schedule while it ran, has no slot to fill in."""
    if not (ctx.manifest.transient and ctx.record.open_cluster):
        return None
    job = ctx.record.job_run_on(ctx.cluster)
    if (job and job.slot) or not any(name in SLOT_NAMES for name in find(PLACEHOLDER, step.work)):
        return None
    message = f"step {step.name!r} needs a slot, and nothing shows which one this run is"
    remedy = "terminate the cluster, and the next slot runs as usual"
    return Finding(Kind.BLOCKED, Reason.SLOT_UNKNOWN, step.name, message, remedy)
