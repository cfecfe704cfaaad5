"""Asks for a cluster, unless launches keep failing."""

from collections.abc import Sequence

from emr_reconciler.digest import digest
from emr_reconciler.emr.flatten import leaves
from emr_reconciler.manifest.manifest import MAX_ACTIVE_STEPS, Manifest, Step
from emr_reconciler.planning.actions import Action, DueStep
from emr_reconciler.planning.draft import Draft
from emr_reconciler.state.record import JOB, Change, Record
from emr_reconciler.times import iso

MAX_FAILED_LAUNCHES = 3
FED_IDLE_SECONDS = 12 * 3600  # ends a fed job whose controller has gone away; long, as a shell step can look idle


def launch_inputs(manifest: Manifest, record: Record) -> str:
    return digest(manifest.digest, record.trigger(JOB).key if manifest.transient else "")


def launch(draft: Draft, reason: str, attempt: int = 1, then: Sequence[Step] = ()) -> None:
    """`then` are the steps that will follow in a call of their own."""
    manifest, record = draft.manifest, draft.record
    if record.cluster and record.cluster.state == "RELEASED" and record.verdict != "retry":
        draft.report(
            "blocked",
            f"{record.cluster.reason}, so we leave it alone; `lifecycle.adopt: {record.cluster.id}` takes it "
            f"back, and {draft.command('retry')} launches another",
            "launch",
        )
        return
    if _backing_off(draft):
        return
    if draft.situation.surveyed_at is None:
        draft.report("waiting", "a launch waits until EMR has been searched for clusters of ours")
        draft.provisional = True
        return
    request, steps = manifest.request, []
    if manifest.transient:  # a long-running cluster launches without steps, which makes a second launch safe
        for step in manifest.steps[:MAX_ACTIVE_STEPS]:
            if not isinstance(step.work, dict):
                break
            steps.append(DueStep(step, record.trigger(step.declared.name)))
    if manifest.transient and manifest.fed:
        request = request | {"Instances": request["Instances"] | {"KeepJobFlowAliveWhenNoSteps": True}}
        if manifest.release.has_policies:
            request = {"AutoTerminationPolicy": {"IdleTimeout": FED_IDLE_SECONDS}} | request
    shown = leaves("", {**manifest.request, "Tags": None, "Applications": None})
    changes = [Change(path, None, draft.redact(text)) for path, text in shown]
    if names := [application.name for application in manifest.spec.applications]:
        changes.append(Change("applications", None, ", ".join(names)))
    changes += [Change(f"tags.{key}", None, draft.redact(value)) for key, value in (manifest.spec.tags or {}).items()]
    changes += [
        step_change(draft, step) for step in [*then, *(due.step for due in steps)] if isinstance(step.work, dict)
    ]
    awaited_by = next((step.name for step in then if not (step.per_cluster or step.feeds)), None)
    draft.act(Action("launch", "RunJobFlow", request, reason, tuple(changes), tuple(steps), attempt, awaited_by))


def step_change(draft: Draft, step: Step) -> Change:
    work = draft.manifest.redactor.data(step.work)
    assert isinstance(work, dict)
    words = [work["Jar"], work.get("MainClass"), *work.get("Args", ())]
    return Change(f"steps[{step.name}]", None, " ".join(filter(None, words))[:500])


def _backing_off(draft: Draft) -> bool:
    failures = draft.record.failed_launches
    if not failures or failures.inputs != launch_inputs(draft.manifest, draft.record):
        return False
    if failures.count >= MAX_FAILED_LAUNCHES:
        advice = f"edit the manifest, or run {draft.command('retry')}"
        draft.report("failed", f"stalled after {failures.count} failed launches ({failures.reason}); {advice}")
        return True
    again = failures.at + 60 * 4 ** (failures.count - 1)
    if waits := draft.waits_until(again):
        count = f"{failures.count} of {MAX_FAILED_LAUNCHES}"
        draft.report("retrying", f"launch {count} failed ({failures.reason}); next try at {iso(again)}")
    return waits
