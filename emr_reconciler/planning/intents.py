"""What the ledger says before a write is sent, and after EMR has answered.

Launches, steps and added groups have no idempotency token. So the record shows each as sent, with a random
token, before it is. Only a definite refusal takes that back.
"""

from emr_reconciler.aliases import Json
from emr_reconciler.digest import digest
from emr_reconciler.emr.ownership import Marker, Mode, Ownership
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.manifest.schedule import slot_before
from emr_reconciler.manifest.sizes import declared_size
from emr_reconciler.placeholders import fill, slot_values
from emr_reconciler.planning.actions import Action
from emr_reconciler.planning.comparing import live_digests
from emr_reconciler.planning.draft import Situation
from emr_reconciler.planning.launching import launch_inputs
from emr_reconciler.planning.outcomes import count_failed_launch
from emr_reconciler.state.record import JOB, Attempt, Baseline, Launch, Record, StepRun, Trigger

LONGEST_CALL = 60  # the deadlines of the call and of the ledger writes on either side of it


def intend(before: Record, manifest: Manifest | None, action: Action, token: str, at: Situation) -> tuple[Record, Json]:
    """The record to store, and the parameters to send once it is stored."""
    record, params = before.copy(), action.params
    record.sending_until = at.now + LONGEST_CALL
    if action.echo_lag:
        _note_attempt(record, action, at.now, None)
    if action.verb in ("launch", "adopt"):
        assert manifest
        params = _claim(record, manifest, action, token, at)
    if record.cluster and action.verb != "adopt":
        _note_effect(record, record.cluster, manifest, action)
        if action.steps:
            params = params | {"Steps": _mark_steps(record, record.cluster, action, token, at)}
    record.log(at.now, action.verb, action.reason, at.revision)
    return record, params


def accepted(intended: Record, action: Action, reply: Json, at: Situation) -> Record:
    record = intended.copy()
    record.sending_until = None
    record.baseline.applied |= action.applies
    if action.verb in ("launch", "submit"):
        record.last_sent = max(record.last_sent, at.now)
    if failed := [each for each in reply.get("CancelStepsInfoList", ()) if each.get("Status") == "FAILED"]:
        record.attempts[action.fingerprint].error = failed[0].get("Reason") or "it gave no reason"
    if action.verb == "launch" and record.cluster:
        record.cluster.id, record.cluster.state = reply["JobFlowId"], "STARTING"
    # The new runs are the last in the record. RunJobFlow returns no step ids; the markers bind those.
    sent = record.steps[-len(action.steps) :] if action.steps else []
    ids = reply.get("StepIds", [])
    for index, run in enumerate(sent):
        run.state, run.step_id = "PENDING", ids[index] if len(ids) == len(sent) else None
    if not action.echo_lag:
        record.attempts.pop(action.fingerprint, None)
    if action.verb == "launch" or (not action.once and action.operation.startswith("ModifyInstance")):
        record.verdict = None
    return record


def refused(before: Record, manifest: Manifest | None, action: Action, error: str, at: Situation) -> Record:
    """EMR found the request invalid, so it is as if it had never been sent, but for the back-off."""
    record = before.copy()
    if action.verb == "launch" and manifest:
        count_failed_launch(record, at.now, f"EMR refused it: {error}", launch_inputs(manifest, record))
    else:
        _note_attempt(record, action, at.now, error)
    record.log(at.now, "refused", f"{action.operation}: {error}", at.revision)
    return record


def _note_attempt(record: Record, action: Action, now: float, error: str | None) -> None:
    earlier = record.attempts.get(action.fingerprint)
    record.attempts[action.fingerprint] = Attempt(now, earlier.count + 1 if earlier else 1, error, action.version)


def _claim(record: Record, manifest: Manifest, action: Action, token: str, at: Situation) -> Json:
    trigger = record.trigger(JOB) if manifest.transient else Trigger()
    mode: Mode = ("fed" if manifest.fed else "job") if manifest.transient else "cluster"
    run_key = trigger.key if manifest.transient else ""
    ownership = Ownership(at.head.owner, record.id, token, mode, run_key, manifest.work_digest, at.head.id)
    if action.verb == "launch":
        launch = Launch(token, mode, manifest.cluster_name, at.now, run_key=run_key, work_digest=manifest.work_digest)
        launch.run_id, launch.slot, launch.attempt = trigger.run_id, trigger.slot, action.attempt
        launch.revision, launch.log_uri = at.revision, manifest.spec.log_uri
        record.begin(launch, _baseline(manifest))
        record.baseline.launched_for = action.awaited_by
        record.audited_at, record.audited_digest = at.now, manifest.digest
    return _with_slot(action.params, trigger, trigger.slot) | {
        "Tags": [*action.params.get("Tags", ()), *ownership.tags()]
    }


def _baseline(manifest: Manifest) -> Baseline:
    return Baseline(
        fixed=dict(manifest.fixed),
        manifest_digest=manifest.digest,
        applied=live_digests(manifest),
        tag_keys=sorted(manifest.spec.tags or ()),
        step_names=[step.name for step in manifest.steps] if manifest.transient else None,
        protected=bool(manifest.spec.instances.termination_protected),
        idle_policy="AutoTerminationPolicy" in manifest.request,
        size=declared_size(manifest.spec.instances),
    )


def _note_effect(record: Record, cluster: Launch, manifest: Manifest | None, action: Action) -> None:
    if action.verb == "terminate":
        cluster.ended_for = action.reason
    elif action.verb == "add" and record.baseline.fixed is not None:
        record.baseline.fixed |= action.fixes
    elif action.verb == "cancel":
        for run in (run for run in record.steps if run.step_id in action.params["StepIds"]):
            run.timed_out_after = action.timed_out.get(run.step_id or "")
            run.withdrawn = run.timed_out_after is None
    elif action.verb == "release" and manifest and cluster.mode == "cluster":
        trigger, declared = record.trigger(JOB), {step.name for step in manifest.steps}
        cluster.mode, cluster.run_key, cluster.work_digest = "job", trigger.key, manifest.work_digest
        cluster.run_id, cluster.slot = trigger.run_id, trigger.slot
        runs = record.steps_on(cluster)
        record.baseline.step_names = [run.name for run in runs if run.name in declared and run.verdict != "skip"]


def _mark_steps(record: Record, cluster: Launch, action: Action, token: str, at: Situation) -> list[Json]:
    configs = []
    for index, due in enumerate(action.steps):
        step, trigger = due.step, due.trigger
        marker = Marker(step.name, trigger.key, step.digest, digest(token, index, length=8))
        run = StepRun(step.name, marker.key, step.digest, "SENDING", at.now, marker.token, cluster.token)
        run.setup, run.attempt, run.slot, run.revision = step.setup, due.attempt, trigger.slot, at.revision
        record.put_step(run)
        timing = (trigger, trigger.slot) if trigger.cron else (record.trigger(JOB), cluster.slot)
        configs.append(_with_slot(step.to_api(), *timing) | {"Name": str(marker)})
    return configs


def _with_slot(value: Json, trigger: Trigger, slot: float | None) -> Json:
    if not (trigger.cron and slot):
        return value
    return fill(value, slot_values(slot, slot_before(trigger.cron, trigger.time_zone, slot), trigger.time_zone).get)
