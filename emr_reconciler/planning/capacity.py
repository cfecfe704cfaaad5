"""Keeps instance groups and fleets as declared, and leaves their counts to scaling where it is on."""

from dataclasses import replace

from emr_reconciler.aliases import Json
from emr_reconciler.emr import sealed_values, to_request
from emr_reconciler.emr.flatten import FLEETS, GROUPS, flatten_fleet, flatten_group, leaves
from emr_reconciler.emr.observed import READY_STATES, SUSPENDED_STATES, Item, Part
from emr_reconciler.manifest.instances import InstanceGroup
from emr_reconciler.planning import resizing
from emr_reconciler.planning.actions import Action
from emr_reconciler.planning.comparing import ECHO_LAG, compare
from emr_reconciler.planning.draft import Draft
from emr_reconciler.planning.matching import launched_task_keys, match_groups
from emr_reconciler.state.record import Change
from emr_reconciler.text import camel

_TARGETS = ("TargetOnDemandCapacity", "TargetSpotCapacity")


def converge(draft: Draft) -> None:
    if not draft.has(Part.CAPACITY) or Part.CAPACITY in draft.seen.refused:
        return
    sizes = ("RequestedInstanceCount", *_TARGETS)
    draft.record.baseline.size = sum(item.raw.get(size, 0) for item in draft.seen.capacity for size in sizes)
    instances = draft.manifest.spec.instances
    if draft.seen.has_fleets and instances.instance_fleets:
        _fleets(draft)
    elif not draft.seen.has_fleets and not instances.instance_fleets:
        _groups(draft)


def can_resize(draft: Draft, what: str) -> bool:
    if draft.cluster.state not in READY_STATES:
        draft.report("waiting", f"{what} changes once the cluster is ready")
        draft.unsettled = True
    return draft.cluster.state in READY_STATES


def _act(draft: Draft, action: Action, busy: Item | None = None) -> None:
    if busy:
        draft.report("waiting", f"{action.reason}; the group is {busy.state.lower()}")
        draft.poll = draft.unsettled = True
    if not busy and can_resize(draft, action.changes[0].path):
        draft.act(action)
    else:
        draft.held_changes += action.changes


def _managed_scaling_is_on(draft: Draft) -> bool:
    """Asked only when a count differs. Someone may have attached a policy that the manifest does not mention."""
    declared = draft.manifest.spec.managed_scaling_policy
    if declared not in (None, "off"):
        return True
    if not draft.manifest.release.has_policies:
        return False
    return not draft.has(Part.SCALING) or bool(draft.seen.policies.get(Part.SCALING))


def _add(draft: Draft, operation: str, params: Json, path: str, flat: dict[str, str], sent: Json) -> None:
    """There is no token to send, so the name is looked for until the settle window is over."""
    if not draft.manifest.ignores(path):
        changes = tuple(Change(leaf, None, draft.redact(text)) for leaf, text in leaves(path, sent))
        action = Action("add", operation, params, f"{path} is new", changes, alters=Part.CAPACITY, identity=path)
        _act(
            draft,
            replace(action, echo_lag=draft.situation.settle, fixes=sealed_values.sealed(flat, draft.manifest.redactor)),
        )


def _claim(draft: Draft, path: str, declared: dict[str, str], echoed: dict[str, str]) -> None:
    """A declared task group or fleet that is there already becomes ours, as what it really is."""
    launched = draft.record.baseline.fixed
    if launched is not None and not any(leaf.startswith(f"{path}.") for leaf in launched):
        actual = {leaf: text for leaf in (f"{path}.instanceType", f"{path}.market") if (text := echoed.get(leaf))}
        launched |= sealed_values.sealed(declared | actual, draft.manifest.redactor)


def _retry_if_suspended(draft: Draft, path: str, item: Item) -> bool:
    """Sending the count again is what makes EMR try again, and it is done only when asked for."""
    if item.state not in SUSPENDED_STATES:
        return False
    draft.unsettled = True
    if draft.record.verdict != "retry":
        advice = f"change its count, or run {draft.command('retry')}"
        draft.report(
            "failed", f"{path} is suspended ({item.reason or 'EMR could not get instances'}); {advice}", "resize"
        )
    return draft.record.verdict == "retry"


def _groups(draft: Draft) -> None:
    actual, declared = (match_groups(draft), {group.key: group for group in draft.manifest.spec.instances.groups()})
    for key, group in declared.items():
        path, sent = f"{GROUPS}[{key}]", group.to_api()
        if sent.get("AutoScalingPolicy") == "off":
            del sent["AutoScalingPolicy"]
        if item := actual.get(key):
            if key.startswith("task"):
                _claim(draft, path, flatten_group(sent), flatten_group(to_request.group_of(item)))
            _auto_scaling(draft, path, group, sent, item)
            _count(draft, path, group, item)
            _configurations(draft, path, sent, item)
        elif key.startswith("task") and "core" in actual:
            params = {"JobFlowId": draft.cluster_id, "InstanceGroups": [sent]}
            _add(draft, "AddInstanceGroups", params, path, flatten_group(sent), sent)
    for key in launched_task_keys(draft.record.baseline.fixed or {}, GROUPS):
        path = f"{GROUPS}[{key}]"
        if key not in declared and (item := actual.get(key)) and not draft.manifest.ignores(f"{path}.instanceCount"):
            _remove_auto_scaling(draft, f"{path}.autoScalingPolicy", item)
            if item.raw["RequestedInstanceCount"] and not _managed_scaling_is_on(draft):
                _resize_group(draft, path, item, 0, f"{path} left the manifest, and EMR cannot delete a group")


def _count(draft: Draft, path: str, group: InstanceGroup, item: Item) -> None:
    again = _retry_if_suspended(draft, path, item)
    requested = item.raw["RequestedInstanceCount"]
    resizing.claim_count(draft, group, requested)
    _, wanted = draft.record.baseline.resized.get(group.key, (None, group.instance_count))
    scales_itself = group.auto_scaling_policy not in (None, "off") or "AutoScalingPolicy" in to_request.group_of(item)
    left_alone = group.key == "master" or scales_itself or draft.manifest.ignores(f"{path}.instanceCount")
    if wanted != requested and not (left_alone or _managed_scaling_is_on(draft)):
        _resize_group(draft, path, item, wanted, f"{path} has {requested} instances and should have {wanted}")
    elif again:
        _resize_group(draft, path, item, requested, f"{path} is suspended, and is to try again")


def _resize_group(draft: Draft, path: str, item: Item, count: int, reason: str) -> None:
    params = {"ClusterId": draft.cluster_id, "InstanceGroups": [{"InstanceGroupId": item.id, "InstanceCount": count}]}
    change = Change(f"{path}.instanceCount", str(item.raw["RequestedInstanceCount"]), str(count))
    _act(
        draft,
        Action("update", "ModifyInstanceGroups", params, reason, (change,), alters=Part.CAPACITY, echo_lag=ECHO_LAG),
    )


def _auto_scaling(draft: Draft, path: str, group: InstanceGroup, sent: Json, item: Item) -> None:
    path = f"{path}.autoScalingPolicy"
    if group.auto_scaling_policy == "off":
        _remove_auto_scaling(draft, path, item)
    elif (policy := sent.get("AutoScalingPolicy")) and "autoScalingPolicy" not in draft.seen.unshown:
        difference = compare(draft, path, policy, to_request.group_of(item).get("AutoScalingPolicy"))
        if difference.changes:
            params = {"ClusterId": draft.cluster_id, "InstanceGroupId": item.id, "AutoScalingPolicy": difference.value}
            _act(draft, replace(difference.action("PutAutoScalingPolicy", params, Part.CAPACITY), once=True))


def _remove_auto_scaling(draft: Draft, path: str, item: Item) -> None:
    difference = compare(draft, path, None, to_request.group_of(item).get("AutoScalingPolicy"))
    if difference.changes:
        params = {"ClusterId": draft.cluster_id, "InstanceGroupId": item.id}
        _act(draft, difference.action("RemoveAutoScalingPolicy", params, Part.CAPACITY))


def _configurations(draft: Draft, path: str, sent: Json, item: Item) -> None:
    if not (declared := sent.get("Configurations")) or "configurations" in draft.seen.unshown:
        return
    # A reconfiguration that fails is rolled back, so what counts is what was last applied.
    path, version = f"{path}.configurations", item.raw.get("ConfigurationsVersion")
    succeeded = item.raw.get("LastSuccessfullyAppliedConfigurationsVersion")
    echoed = item.raw.get(
        "LastSuccessfullyAppliedConfigurations" if version and succeeded is not None else "Configurations"
    )
    difference = compare(draft, path, declared, echoed)
    change = {"InstanceGroupId": item.id, "Configurations": difference.value, "ReconfigurationType": "OVERWRITE"}
    params = {"ClusterId": draft.cluster_id, "InstanceGroups": [change]}
    action = difference.action("ModifyInstanceGroups", params, Part.CAPACITY)
    if version is not None:  # only the version shows whether a masked password has changed
        attempt = draft.record.attempts.get(action.fingerprint)
        if attempt and attempt.version is not None and (succeeded or 0) > attempt.version:
            draft.record.baseline.applied |= action.applies
        action = replace(action, changes=compare(draft, path, declared, echoed).changes, applies={}, version=version)
    _reconfigure(draft, action, item)


def _reconfigure(draft: Draft, action: Action, item: Item) -> None:
    """It restarts daemons, so it is sent once. While it is under way, the echo proves nothing."""
    if item.state == "RECONFIGURING" and action.fingerprint in draft.record.attempts:
        draft.still_wanted.add(action.fingerprint)
        draft.report("waiting", f"{action.reason}; it is being reconfigured")
        draft.poll = draft.unsettled = True
        draft.held_changes += action.changes
    elif action.changes and not draft.manifest.release.reconfigures:
        draft.report("blocked", f"{action.reason}, and changes live only from emr-5.21.0; undo the edit")
        draft.held_changes += action.changes
        draft.unsettled = True
    elif action.changes:
        _act(draft, replace(action, once=True), busy=item if item.state in ("RECONFIGURING", "RESIZING") else None)


def _fleets(draft: Draft) -> None:
    actual = {item.raw["InstanceFleetType"].lower(): item for item in draft.seen.capacity}
    declared = {fleet.key: fleet for fleet in draft.manifest.spec.instances.instance_fleets}
    for key, fleet in declared.items():
        path, sent = f"{FLEETS}[{key}]", fleet.to_api()
        if key in actual and key != "master":
            if key == "task":
                _claim(draft, path, flatten_fleet(sent), {})
            _fleet(draft, path, sent, actual[key])
        elif key == "task" and "core" in actual:
            params = {"ClusterId": draft.cluster_id, "InstanceFleet": sent}
            _add(draft, "AddInstanceFleet", params, path, flatten_fleet(sent), sent)
    if "task" in actual and "task" not in declared and launched_task_keys(draft.record.baseline.fixed or {}, FLEETS):
        _fleet(draft, f"{FLEETS}[task]", dict.fromkeys(_TARGETS, 0), actual["task"])


def _fleet(draft: Draft, path: str, sent: Json, item: Item) -> None:
    again, echoed = _retry_if_suspended(draft, path, item), to_request.fleet_of(item)
    targets: Json = {target: echoed.get(target, 0) for target in _TARGETS}  # EMR needs both in every call
    changes = []
    for target in (target for target in _TARGETS if sent.get(target, targets[target]) != targets[target]):
        leaf = f"{path}.{camel(target)}"
        if not (draft.manifest.ignores(leaf) or _managed_scaling_is_on(draft)):
            changes.append(Change(leaf, str(targets[target]), str(sent[target])))
            targets[target] = sent[target]

    def params(**more: object) -> Json:
        return {"ClusterId": draft.cluster_id, "InstanceFleet": {"InstanceFleetId": item.id, **targets, **more}}

    for field in (field for field in ("InstanceTypeConfigs", "ResizeSpecifications") if field in sent):
        difference = compare(draft, f"{path}.{camel(field)}", sent[field], echoed.get(field))
        action = difference.action("ModifyInstanceFleet", params(**{field: difference.value}), Part.CAPACITY)
        action = replace(action, identity=[difference.path, difference.declared_digest])
        if item.state == "RECONFIGURING" or any(".configurations" in change.path for change in action.changes):
            _reconfigure(draft, action, item)
        elif action.changes:
            _act(draft, action)
    if again and not changes:
        changes.append(Change(path, "suspended", "trying again"))
    if changes:
        action = Action("update", "ModifyInstanceFleet", params(), f"{path} is not as declared", tuple(changes))
        _act(draft, replace(action, alters=Part.CAPACITY, echo_lag=ECHO_LAG))
