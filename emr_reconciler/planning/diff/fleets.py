"""Keeps instance fleets as declared, and leaves their targets to managed scaling where it is on."""

from dataclasses import replace

from emr_reconciler.aliases import Json
from emr_reconciler.emr import to_request
from emr_reconciler.emr.flatten import FLEETS, flatten_fleet
from emr_reconciler.emr.observed import ObservedFleet, Part
from emr_reconciler.emr.operations import Operation
from emr_reconciler.emr.states import CapacityState
from emr_reconciler.planning.actions import SHOW_LAG, Modify
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.decision import Conclusions
from emr_reconciler.planning.diff import capacity, immutable, nested
from emr_reconciler.state.status import Change
from emr_reconciler.text import camel

_NO_CAPACITY = {"TargetOnDemandCapacity": 0, "TargetSpotCapacity": 0}


def converge(ctx: Context) -> Conclusions:
    actual = {fleet.role: fleet for fleet in ctx.seen.fleets}
    declared = {fleet.key: fleet.to_api() for fleet in ctx.manifest.spec.instances.instance_fleets}
    for key, sent in declared.items():
        path = f"{FLEETS}[{key}]"
        if key == "task" and key in actual:
            yield from capacity.claim(ctx, path, flatten_fleet(sent))
        if key != "master" and key in actual:
            yield from _converge_fleet(ctx, path, sent, actual[key])
        elif key == "task" and "core" in actual:
            params = {"ClusterId": ctx.cluster_id, "InstanceFleet": sent}
            yield from capacity.add(ctx, Operation.ADD_INSTANCE_FLEET, params, path, sent, flatten_fleet(sent))
    task_fleet_is_ours = immutable.launched_task_keys(ctx.cluster.spec.immutable, FLEETS)
    if "task" in actual and "task" not in declared and task_fleet_is_ours:  # EMR cannot delete a fleet
        yield from _converge_fleet(ctx, f"{FLEETS}[task]", _NO_CAPACITY, actual["task"])


def _converge_fleet(ctx: Context, path: str, sent: Json, actual: ObservedFleet) -> Conclusions:
    yield from capacity.report_suspension(ctx, path, actual)
    targets = {"TargetOnDemandCapacity": actual.on_demand_target, "TargetSpotCapacity": actual.spot_target}
    changes = []
    for target, current in dict(targets).items():
        leaf = f"{path}.{camel(target)}"
        if sent.get(target, current) != current and not ctx.manifest.ignores(leaf):
            yield from capacity.scaling_needs(ctx)
            if capacity.counts_are_ours(ctx):
                changes.append(Change(leaf, str(current), str(sent[target])))
                targets[target] = sent[target]
    request = {"InstanceFleetId": actual.id, **targets}  # EMR needs both targets in every call

    for field in ("InstanceTypeConfigs", "ResizeSpecifications"):
        if field in sent:
            yield from _converge_nested(ctx, f"{path}.{camel(field)}", field, sent[field], request, actual)

    is_to_try_again = capacity.is_to_try_again(ctx, path, actual)
    if is_to_try_again and not changes:
        changes.append(Change(path, "suspended", "trying again"))
    if changes:
        action = Modify(
            operation=Operation.MODIFY_INSTANCE_FLEET,
            params={"ClusterId": ctx.cluster_id, "InstanceFleet": request},
            reason=f"{path} is not as declared",
            changes=tuple(changes),
            alters=Part.CAPACITY,
            show_lag=SHOW_LAG,
            retries=path if is_to_try_again else None,
        )
        yield from capacity.once_ready(ctx, action)


def _converge_nested(
    ctx: Context, path: str, field: str, declared: object, request: Json, actual: ObservedFleet
) -> Conclusions:
    difference = nested.compare(ctx, path, declared, to_request.fleet_of(actual).get(field))
    yield from difference.facts
    params = {"ClusterId": ctx.cluster_id, "InstanceFleet": request | {field: difference.value}}
    action = difference.write(Operation.MODIFY_INSTANCE_FLEET, params, Part.CAPACITY)
    # The targets are in the parameters too, and scaling changes those without making this a new write.
    action = replace(action, identity=[path, difference.declared_digest])
    restarts_daemons = any(".configurations" in change.path for change in action.changes)
    if restarts_daemons or actual.state is CapacityState.RECONFIGURING:
        yield from capacity.reconfigure(ctx, path, action, actual)
    elif action.changes:
        yield from capacity.once_ready(ctx, action)
