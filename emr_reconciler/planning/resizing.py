"""A `resize` step. It only moves the count that the group is held to, so it cannot fight the declared one."""

from emr_reconciler.emr.observed import SUSPENDED_STATES, Item, Part
from emr_reconciler.manifest.instances import InstanceGroup
from emr_reconciler.manifest.step_types import Resize
from emr_reconciler.planning.actions import DueStep
from emr_reconciler.planning.draft import OVERDUE_SECONDS, Draft
from emr_reconciler.planning.matching import match_groups
from emr_reconciler.state.record import StepRun
from emr_reconciler.times import iso


def start(draft: Draft, due: DueStep) -> None:
    resize = due.step.work
    assert isinstance(resize, Resize)
    group = next(
        each for each in draft.manifest.spec.instances.groups() if each.key == draft.manifest.resized_group(resize)
    )
    if due.attempt > 1:
        draft.record.verdict = "retry"  # a suspended group tries again when it is sent its count
    draft.record.baseline.resized[group.key] = (group.instance_count, resize.instance_count)
    run = StepRun(due.step.name, due.trigger.key, due.step.digest, "RUNNING", draft.now, launch=draft.cluster.token)
    run.resize, run.attempt, run.slot, run.started_at = True, due.attempt, due.trigger.slot, draft.now
    run.revision = draft.situation.revision
    draft.record.put_step(run)
    draft.record.audited_digest = ""


def follow(draft: Draft) -> None:
    manifest, baseline = draft.manifest, draft.record.baseline
    steps = {step.name: step for step in manifest.steps if isinstance(step.work, Resize)}
    named = {manifest.resized_group(step.work) for step in steps.values() if isinstance(step.work, Resize)}
    counts = {group.key: group.instance_count for group in manifest.spec.instances.groups() if group.key in named}
    # The step's count stands until the declared count is edited, or no step resizes the group any more.
    baseline.resized = {key: pair for key, pair in baseline.resized.items() if counts.get(key) == pair[0]}
    for run in (run for run in draft.record.steps_on(draft.cluster) if run.resize and run.open):
        step = steps.get(run.name)
        resize = step.work if step and step.digest == run.digest else None
        key = manifest.resized_group(resize) if isinstance(resize, Resize) else None
        if not (step and isinstance(resize, Resize) and key in baseline.resized):
            run.state = "NOT_RUN"
        elif draft.has(Part.CAPACITY):
            group = match_groups(draft).get(key or "")
            _judge(draft, run, resize, group)
            limit = step.declared.timeout
            if run.open and limit and not draft.waits_until(run.sent_at + limit):
                run.state, run.reason, run.timed_out_after = "FAILED", "the resize ran past its timeout", limit
            run.ended_at = None if run.open else draft.now


def claim_count(draft: Draft, group: InstanceGroup, requested: int) -> None:
    """After a lost ledger, a resize step that left no trace may be what set this count."""
    held = {run.name for run in draft.record.steps if run.state == "UNKNOWN" and not run.verdict}
    for work in (step.work for step in draft.manifest.steps if step.name in held):
        if isinstance(work, Resize) and (draft.manifest.resized_group(work), work.instance_count) == (
            group.key,
            requested,
        ):
            draft.record.baseline.resized.setdefault(group.key, (group.instance_count, requested))


def _judge(draft: Draft, run: StepRun, resize: Resize, group: Item | None) -> None:
    retrying = draft.record.verdict == "retry" or (run.attempt > 1 and draft.now < run.sent_at + 60)
    if group and group.raw.get("RequestedInstanceCount") == resize.instance_count:
        suspended = group.state in SUSPENDED_STATES and not retrying
        if suspended and resize.on_arrested == "fail":
            run.state, run.reason = "FAILED", f"the group was suspended: {group.reason}"
        elif suspended and resize.on_arrested == "continue":
            run.state, run.reason = "COMPLETED", "the group was suspended, and onArrested is continue"
        elif group.state == "RUNNING" and group.raw.get("RunningInstanceCount") == resize.instance_count:
            run.state = "COMPLETED"
    if run.open:
        resizing = f"step {run.name!r} is resizing {resize.group} to {resize.instance_count}"
        if draft.waits_until(run.sent_at + OVERDUE_SECONDS):
            draft.report("waiting", resizing)
        else:
            causes = "Core does not shrink below dfs.replication, and an ignored count is never changed"
            draft.report("overdue", f"{resizing}, since {iso(run.sent_at)}. {causes}; edit or remove the step")
        draft.poll = draft.unsettled = True
