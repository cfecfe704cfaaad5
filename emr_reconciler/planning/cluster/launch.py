"""Asks for a cluster, unless launches keep failing."""

import math
from collections.abc import Sequence
from itertools import takewhile

from emr_reconciler.aliases import Json
from emr_reconciler.backoff import pause_after
from emr_reconciler.digest import digest
from emr_reconciler.emr.flatten import leaves
from emr_reconciler.emr.mutable_fields import IDLE_TIMEOUT
from emr_reconciler.manifest.manifest import MAX_ACTIVE_STEPS, Manifest, Step
from emr_reconciler.manifest.step_types import Resize
from emr_reconciler.planning.actions import DueStep, Launch
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.decision import Conclusions, FollowUp, RecheckAt
from emr_reconciler.planning.runs.steps import step_change
from emr_reconciler.state.cluster import Ending
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.state.record import Record
from emr_reconciler.state.run import Resolution
from emr_reconciler.state.status import Change
from emr_reconciler.times import iso

MAX_FAILED_LAUNCHES = 3
IDLE_GUARD_SECONDS = 12 * 3600  # ends a fed job whose controller has gone away; long, as a shell step can look idle


def launch(ctx: Context, reason: str, attempt: int = 1, then: Sequence[Step] = ()) -> Conclusions:
    """`then` are the steps that will follow in a call of their own."""
    objections = list(_was_untagged(ctx)) or list(_back_off(ctx)) or list(_awaits_discovery(ctx))
    if objections:
        yield from objections
        return
    steps = _steps_in_the_request(ctx)
    yield Launch(
        params=_request(ctx.manifest),
        reason=reason,
        changes=_changes(ctx, [*then, *(due.step for due in steps)]),
        steps=steps,
        attempt=attempt,
        awaited_by=next((step.name for step in then if not (step.per_cluster or step.feeds)), None),
    )


def launch_inputs(manifest_digest: str, run_key: str) -> str:
    """Failed launches are counted for as long as this stays the same. A long-running cluster has no run key."""
    return digest(manifest_digest, run_key)


def next_launch_inputs(manifest: Manifest, record: Record) -> str:
    return launch_inputs(manifest.digest, record.job_trigger.key if manifest.transient else "")


def _was_untagged(ctx: Context) -> Conclusions:
    last = ctx.record.cluster
    if last and last.ending is Ending.UNTAGGED and last.resolution is not Resolution.RETRY:
        remedy = f"`lifecycle.adopt: {last.id}` takes it back, and {ctx.retry_command} launches another"
        yield Finding(Kind.BLOCKED, Reason.TAGS_REMOVED, ctx.cluster_id, f"{last.reason}, so we leave it alone", remedy)


def _back_off(ctx: Context) -> Conclusions:
    failures = ctx.record.launch_failures
    if not failures or failures.inputs != next_launch_inputs(ctx.manifest, ctx.record):
        return
    again_at = failures.at + pause_after(failures.count, first=60, longest=math.inf, factor=4)
    if failures.count >= MAX_FAILED_LAUNCHES:
        message = f"stalled after {failures.count} failed launches ({failures.reason})"
        remedy = f"edit the manifest, or run {ctx.retry_command}"
        yield Finding(Kind.FAILED, Reason.LAUNCHES_STALLED, ctx.record.id, message, remedy, str(failures.at))
    elif ctx.now < again_at:
        message = f"launch {failures.count} of {MAX_FAILED_LAUNCHES} failed ({failures.reason})"
        yield Finding(Kind.RETRYING, Reason.LAUNCH_FAILED, ctx.record.id, message, f"next try at {iso(again_at)}")
        yield RecheckAt(again_at)


def _awaits_discovery(ctx: Context) -> Conclusions:
    if ctx.situation.discovered_at is None:
        message = "a launch waits until EMR has been searched for clusters of ours"
        yield Finding(Kind.WAITING, Reason.AWAITS_DISCOVERY, ctx.record.id, message)
        yield FollowUp.AFTER_DISCOVERY


def _steps_in_the_request(ctx: Context) -> tuple[DueStep, ...]:
    """A job's steps, up to its first resize. A long-running cluster has none, which makes a second launch safe."""
    if not ctx.manifest.transient:
        return ()
    steps = takewhile(lambda step: not isinstance(step.work, Resize), ctx.manifest.steps[:MAX_ACTIVE_STEPS])
    return tuple(DueStep(step, ctx.record.step_trigger(step.declared.name)) for step in steps)


def _request(manifest: Manifest) -> Json:
    """A fed job is kept alive until its last step is sent, with an idle timeout as a guard."""
    request = manifest.request
    if manifest.transient and manifest.fed:
        request = request | {"Instances": request["Instances"] | {"KeepJobFlowAliveWhenNoSteps": True}}
        if manifest.release.has_policies:
            request = {IDLE_TIMEOUT.field: {"IdleTimeout": IDLE_GUARD_SECONDS}} | request
    return request


def _changes(ctx: Context, steps: Sequence[Step]) -> tuple[Change, ...]:
    spec = ctx.manifest.spec
    fields = leaves("", {**ctx.manifest.request, "Tags": None, "Applications": None})
    changes = [Change(path, None, ctx.redact(text)) for path, text in fields]
    if spec.applications:
        changes.append(Change("applications", None, ", ".join(application.name for application in spec.applications)))
    changes += [Change(f"tags.{key}", None, ctx.redact(value)) for key, value in (spec.tags or {}).items()]
    changes += [step_change(ctx, step) for step in steps if not isinstance(step.work, Resize)]
    return tuple(changes)
