"""Operations on instance groups and fleets."""

from collections.abc import Sequence
from typing import TypeVar

from emr_reconciler.simulator import echo, limits
from emr_reconciler.simulator.account import Account, Operation, live
from emr_reconciler.simulator.cluster import Cluster
from emr_reconciler.simulator.errors import invalid, invalid_request
from emr_reconciler.simulator.limits import require
from emr_reconciler.simulator.pools import Capacity, Fleet, Group, Pool, configurations_by_type, fleet_target
from emr_reconciler.simulator.shapes import Json, pick
from emr_reconciler.simulator.world import World

P = TypeVar("P", bound=Pool)


def launch_pools(world: World, request: Json) -> list[Pool]:
    instances = request["Instances"]
    simple = pick(instances, "MasterInstanceType", "SlaveInstanceType", "InstanceCount")
    groups = instances.get("InstanceGroups")
    fleets = instances.get("InstanceFleets")
    require(
        sum(map(bool, (simple, groups, fleets))) == 1,
        "Specify instances in exactly one way: by types and count, as instance groups or as instance fleets.",
    )
    pools = _new_fleets(world, fleets, request) if fleets else _new_groups(world, groups or _as_groups(simple), request)
    limits.check_roles([pool.role for pool in pools], bool(fleets))
    # Lists do not follow the order of the request.
    return pools[::-1]


def _as_groups(simple: Json) -> list[Json]:
    count = simple.get("InstanceCount", 0)
    require(count >= 1, "The instance count must be at least 1.")
    groups = []
    for role, member, size in (("MASTER", "MasterInstanceType", 1), ("CORE", "SlaveInstanceType", count - 1)):
        if size:
            require(member in simple, f"{member} must be specified.")
            groups.append(
                {
                    "Name": role.lower(),
                    "InstanceRole": role,
                    "InstanceType": simple[member],
                    "InstanceCount": size,
                }
            )
    return groups


def _new_groups(world: World, configs: list[Json], launch: Json) -> list[Pool]:
    for config in configs:
        limits.check_group(config, launch)
    return [Group(world, config) for config in configs]


def _new_fleets(world: World, configs: list[Json], launch: Json) -> list[Pool]:
    for config in configs:
        limits.check_fleet(config, launch)
    return [Fleet(world, config) for config in configs]


def _made_of(cluster: Cluster, kind: type[Pool]) -> Cluster:
    if cluster.uses_fleets != (kind is Fleet):
        used = "fleets" if cluster.uses_fleets else "groups"
        raise invalid_request(
            "Instance fleets and instance groups are mutually exclusive."
            f" The EMR cluster specified in the request uses instance {used}."
        )
    return cluster


def _resizable(cluster: Cluster, kind: type[Pool]) -> Cluster:
    require(
        _made_of(cluster, kind).is_up,
        f"An instance {kind.__name__.lower()} may only be modified when the cluster is running or waiting.",
    )
    return cluster


def _pool(cluster: Cluster, pool_id: str, kind: type[P]) -> P:
    pool = cluster.pools.get(pool_id)
    if not isinstance(pool, kind):
        raise invalid(f"Instance {kind.__name__.lower()} id '{pool_id}' is not valid.")
    return pool


def _list(account: Account, request: Json, kind: type[Pool]) -> Json:
    pools = _made_of(account.cluster(request["ClusterId"]), kind).pools.values()
    views = [pool.view() for pool in pools if account.world.is_listed(pool.created)]
    return account.numbered_page(f"Instance{kind.__name__}s", views, request)


def _attach(cluster: Cluster, pools: Sequence[Pool]) -> None:
    limits.check_roles([pool.role for pool in (*cluster.pools.values(), *pools)], cluster.uses_fleets)
    for pool in pools:
        cluster.pools[pool.id] = pool
        cluster.resize(pool, pool.requested)


def _resize_if_needed(cluster: Cluster, pool: Pool, requested: Capacity) -> None:
    """Sending a suspended pool the count that it already has is how one retries."""
    if requested != pool.requested or pool.phase == "SUSPENDED":
        cluster.resize(pool, requested)


def add_instance_groups(account: Account, request: Json) -> Json:
    cluster = _resizable(account.job_flow(request["JobFlowId"]), Group)
    groups = _new_groups(account.world, request["InstanceGroups"], cluster.request)
    _attach(cluster, groups)
    return {
        "JobFlowId": cluster.id,
        "InstanceGroupIds": [group.id for group in groups],
        "ClusterArn": cluster.arn,
    }


def modify_instance_groups(account: Account, request: Json) -> Json:
    # The call is atomic: every change is checked before the first is made.
    checked = [_checked_change(account, request, change) for change in request.get("InstanceGroups", [])]
    for cluster, group, change in checked:
        group.about_to_change()
        group.shrink_policy = change.get("ShrinkPolicy", group.shrink_policy)
        if "InstanceCount" in change:
            _resize_if_needed(cluster, group, Capacity(change["InstanceCount"]))
        if "Configurations" in change:
            group.reconfigure(change["Configurations"], merge=change.get("ReconfigurationType") == "MERGE")
    return {}


def _checked_change(account: Account, request: Json, change: Json) -> tuple[Cluster, Group, Json]:
    group_id = change["InstanceGroupId"]
    if "ClusterId" in request:
        cluster = account.job_flow(request["ClusterId"])
    else:
        owners = [cluster for cluster in account.clusters.values() if group_id in cluster.pools]
        require(owners, f"Instance group id '{group_id}' is not valid.")
        cluster = owners[0]
    group = _pool(_resizable(cluster, Group), group_id, Group)
    count = change.get("InstanceCount", group.requested.on_demand)
    require(
        group.role != "MASTER" or count == group.requested.on_demand,
        "The master instance group cannot be resized.",
    )
    limits.check_group_size(group.role, count)
    if "Configurations" in change:
        limits.check_reconfiguration(cluster.version, cluster.masters)
    require(not change.get("EC2InstanceIdsToTerminate"), "The instances do not belong to the instance group.")
    return cluster, group, change


def add_instance_fleet(account: Account, request: Json) -> Json:
    cluster = _resizable(account.cluster(request["ClusterId"]), Fleet)
    [fleet] = _new_fleets(account.world, [request["InstanceFleet"]], cluster.request)
    _attach(cluster, [fleet])
    return {"ClusterId": cluster.id, "InstanceFleetId": fleet.id, "ClusterArn": cluster.arn}


def modify_instance_fleet(account: Account, request: Json) -> Json:
    cluster = _resizable(account.cluster(request["ClusterId"]), Fleet)
    change = request["InstanceFleet"]
    fleet = _pool(cluster, change["InstanceFleetId"], Fleet)
    targets = pick(change, "TargetOnDemandCapacity", "TargetSpotCapacity")
    require(len(targets) != 1, "Both TargetOnDemandCapacity and TargetSpotCapacity must be specified.")
    requested = fleet_target(targets) if targets else fleet.requested
    require(fleet.role != "MASTER" or requested == fleet.requested, "The master instance fleet cannot be resized.")
    limits.check_fleet(fleet.config | change, cluster.request)
    configurations = fleet.configurations | configurations_by_type(change)
    if reconfigures := configurations != fleet.configurations:
        limits.check_reconfiguration(cluster.version, cluster.masters)
    fleet.about_to_change()
    fleet.config = fleet.config | change
    if targets:
        _resize_if_needed(cluster, fleet, requested)
    if reconfigures:
        fleet.reconfigure(configurations)
    return {}


def _scalable_group(account: Account, request: Json) -> tuple[Cluster, Group]:
    cluster = _made_of(live(account.cluster(request["ClusterId"])), Group)
    return cluster, _pool(cluster, request["InstanceGroupId"], Group)


def put_auto_scaling_policy(account: Account, request: Json) -> Json:
    cluster, group = _scalable_group(account, request)
    policy = request["AutoScalingPolicy"]
    limits.check_auto_scaling(policy, group.role, cluster.request)
    group.about_to_change()
    group.auto_scaling = policy
    return pick(request, "ClusterId", "InstanceGroupId") | {
        "AutoScalingPolicy": echo.auto_scaling_policy(policy, "PENDING"),
        "ClusterArn": cluster.arn,
    }


def remove_auto_scaling_policy(account: Account, request: Json) -> Json:
    _, group = _scalable_group(account, request)
    group.about_to_change()
    group.auto_scaling = None
    return {}


OPERATIONS: dict[str, Operation] = {
    "ListInstanceGroups": lambda account, request: _list(account, request, Group),
    "ListInstanceFleets": lambda account, request: _list(account, request, Fleet),
    "AddInstanceGroups": add_instance_groups,
    "ModifyInstanceGroups": modify_instance_groups,
    "AddInstanceFleet": add_instance_fleet,
    "ModifyInstanceFleet": modify_instance_fleet,
    "PutAutoScalingPolicy": put_auto_scaling_policy,
    "RemoveAutoScalingPolicy": remove_auto_scaling_policy,
}
