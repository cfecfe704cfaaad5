"""Takes over a cluster that someone else launched: one AddTags, and its steps count as run."""

from dataclasses import replace

from emr_reconciler.digest import digest
from emr_reconciler.emr import to_request
from emr_reconciler.emr.flatten import leaves
from emr_reconciler.emr.observed import ACTIVE_STATES, ACTIVE_STEP_STATES, Item, Observed, Part
from emr_reconciler.emr.ownership import Ownership
from emr_reconciler.manifest.manifest import Step
from emr_reconciler.manifest.step_names import unique_step_names
from emr_reconciler.planning import baseline, learning, step_history, triggers
from emr_reconciler.planning.actions import Action
from emr_reconciler.planning.draft import Draft
from emr_reconciler.state.record import JOB, Baseline, Change, Launch, StepRun


def pending(draft: Draft) -> bool:
    """Whether an adoption has to happen, or be given up, before anything else does."""
    record, wanted = draft.record, draft.manifest.lifecycle.adopt
    if not wanted or record.adopted == wanted:
        return False
    if record.open_cluster and record.open_cluster.id != wanted:
        draft.report(
            "blocked", f"cannot adopt {wanted} while this job flow has {record.open_cluster.id}; remove lifecycle.adopt"
        )
        return False
    if any(launch.id == wanted and launch.state != "RELEASED" and launch.closed for launch in record.launches):
        record.adopted = wanted
        return False
    if not draft.has(Part.CLUSTER, of=wanted):
        return True
    seen = draft.observation(wanted)
    if obstacle := _obstacle(draft, seen.cluster):
        draft.report("blocked", f"cannot adopt {wanted}: {obstacle}")
        return True
    assert seen.cluster
    if not draft.has(Part.CAPACITY, Part.BOOTSTRAP, Part.STEPS, of=wanted):
        return True
    launched = Baseline(baseline.as_echoed(draft, seen))
    if learning.bears_our_tags(draft, seen.cluster):
        take_over(draft, seen, launched)
        return False
    changes = baseline.fixed_changes(draft.manifest, replace(record, baseline=launched))
    if changes := changes + baseline.undeclared(draft.manifest, seen):
        draft.held_changes += changes
        advice = f"`import {wanted}` prints a manifest that agrees"
        draft.report("blocked", f"cannot adopt {wanted}: it differs in {baseline.field_list(changes)}; {advice}")
    else:
        changes = [Change("owner", None, draft.situation.head.owner)]
        draft.act(Action("adopt", "AddTags", {"ResourceId": wanted}, f"lifecycle.adopt names {wanted}", tuple(changes)))
    return True


def _obstacle(draft: Draft, described: Item | None) -> str | None:
    if described is None:
        return "EMR does not know it; check the id, the account and the region"
    if described.state not in ACTIVE_STATES:
        return "it has ended; remove lifecycle.adopt to launch a new cluster, which runs every step"
    holder = Ownership.read(described.tags)
    if holder and not learning.bears_our_tags(draft, described):
        where = (
            " in another ledger" if (holder.owner, holder.id) == (draft.situation.head.owner, draft.record.id) else ""
        )
        return f"it belongs to job flow {holder.id!r} of owner {holder.owner!r}{where}; release it there first"
    return None


def take_over(draft: Draft, seen: Observed, launched: Baseline) -> None:
    record, manifest, described = draft.record, draft.manifest, seen.cluster
    assert described
    triggers.advance(draft)
    known = bool(record.cluster and record.cluster.id == described.id)
    if not record.open_cluster:
        holder = Ownership.read(described.tags)
        token = holder.token if holder and holder.token else digest(described.id)
        is_job = manifest.transient and described.raw.get("AutoTerminate")
        launch = Launch(token, "job" if is_job else "cluster", described.name, described.time("Creation") or draft.now)
        launch.id, launch.state, launch.log_uri = described.id, described.state, described.raw.get("LogUri")
        launch.work_digest, launch.revision = manifest.work_digest, draft.situation.revision
        launch.run_key = record.trigger(JOB).key if is_job else ""
        record.begin(launch, launched)
        draft.log("adopted", f"took over {described.id}")
    record.adopted, record.checked_at = described.id, draft.now
    record.baseline.fixed = record.baseline.fixed or launched.fixed
    record.baseline.settled_step = None
    if known:  # otherwise its markers are another job flow's, and say nothing of this one's runIds or edits
        step_history.absorb(draft)
    _claim_steps(draft, seen.steps)
    step_history.absorb(draft)
    if draft.cluster.run_key:
        record.baseline.step_names = [run.name for run in record.steps_on(draft.cluster)]
    draft.poll = any(run.open for run in record.steps_on(draft.cluster))


def _claim_steps(draft: Draft, listed: list[Item]) -> None:
    """By name as `import` gives it, or else by what the step does."""
    record = draft.record
    claimed = {run.step_id for run in record.steps}
    named = dict(zip(unique_step_names([item.name for item in listed]), listed, strict=True))
    declared = {step.name for step in draft.manifest.steps}
    spare = {name: item for name, item in named.items() if item.id not in claimed and name not in declared}
    logged = len(record.events)
    for step in draft.manifest.steps:
        trigger = record.trigger(step.declared.name)
        if not trigger.armed or record.step_run(step.name, trigger.key):
            continue
        alike = (name for name, item in spare.items() if does_the_same(step, item))
        item = named.get(step.name) or spare.pop(next(alike, ""), None)
        # A run that the record has under another runId or slot is not this one.
        if item and not (item.id in claimed and (trigger.run_id or trigger.slot or item.state in ACTIVE_STEP_STATES)):
            run = StepRun(step.name, trigger.key, step.digest, "PENDING", item.time("Creation") or draft.now)
            run.step_id, run.launch, run.setup = item.id, draft.cluster.token, step.setup
            step_history.update(draft, run, item)
            if not run.open and run.state != "COMPLETED":
                run.verdict = "skip"  # a failure from before our time is history, not a call for help
            record.put_step(run)
    del record.events[logged:]


def does_the_same(step: Step, item: Item) -> bool:
    if not isinstance(step.work, dict):
        return False
    declared, echoed = dict(leaves("", step.work)), dict(leaves("", to_request.jar_step_of(item)))
    return declared.keys() == echoed.keys() and all(
        to_request.echoes(text, echoed[path]) for path, text in declared.items()
    )
