"""How large a cluster is, and how large it could grow."""

import math

from emr_reconciler.emr.instance_types import vcpus
from emr_reconciler.manifest.instances import InstanceFleet, Instances
from emr_reconciler.manifest.scaling import AutoScalingPolicy, ManagedScalingPolicy

# First-generation types keep the slot counts that existing Pig scripts were tuned for.
_CLASSIC_SLOTS = {"m1.small": 1, "m1.large": 2, "c1.medium": 2, "m1.xlarge": 4, "c1.xlarge": 4}
_CLASSIC_FAMILIES = ("m1.", "m2.", "c1.", "cc1.", "cc2.", "cg1.")


def pig_parallelism(instances: Instances) -> int:
    """Nine tenths of the workers' reduce slots, rounded up."""
    slots = sum(
        group.instance_count * _slots(group.instance_type)
        for group in instances.groups()
        if group.instance_role != "MASTER"
    )
    for fleet in instances.instance_fleets:
        if fleet.key != "master" and fleet.instance_type_configs:
            first = fleet.instance_type_configs[0]
            slots += _fleet_size(fleet, first.weighted_capacity or 1) * _slots(first.instance_type)
    return max(1, math.ceil(slots * 9 / 10))


def _slots(instance_type: str) -> int:
    if instance_type.startswith(_CLASSIC_FAMILIES):
        return _CLASSIC_SLOTS.get(instance_type, 1)
    return vcpus(instance_type)


def master_count(instances: Instances) -> int:
    groups = (group.instance_count for group in instances.groups() if group.key == "master")
    return sum(groups) + sum(fleet.target for fleet in instances.instance_fleets if fleet.key == "master")


def peak_instances(instances: Instances, scaling: object, resized: dict[str, int]) -> int:
    """The most instances that the declared counts, resize steps or scaling policies allow."""
    declared = sum(_fleet_size(fleet, _lightest(fleet)) for fleet in instances.instance_fleets)
    for group in instances.groups():
        policy = group.auto_scaling_policy
        automatic = policy.constraints.max_capacity if isinstance(policy, AutoScalingPolicy) else 0
        declared += max(group.instance_count, automatic, resized.get(group.key, 0))
    if not isinstance(scaling, ManagedScalingPolicy) or not scaling.compute_limits:
        return declared
    workers = {
        "Instances": [1],
        "VCPU": [vcpus(group.instance_type) for group in instances.groups() if group.key != "master"],
        "InstanceFleetUnits": [_lightest(fleet) for fleet in instances.instance_fleets if fleet.key != "master"],
    }
    limits = scaling.compute_limits
    managed = math.ceil(limits.maximum_capacity_units / min(workers[limits.unit_type], default=1))
    return max(declared, master_count(instances) + managed)


def _fleet_size(fleet: InstanceFleet, weight: int) -> int:
    """EMR meets the On-Demand and the Spot target separately, and overshoots each rather than fall short."""
    return sum(
        math.ceil((units or 0) / weight) for units in (fleet.target_on_demand_capacity, fleet.target_spot_capacity)
    )


def _lightest(fleet: InstanceFleet) -> int:
    return min((config.weighted_capacity or 1 for config in fleet.instance_type_configs), default=1)


def declared_size(instances: Instances) -> int:
    """Instances in groups, and capacity units in fleets."""
    in_groups = sum(group.instance_count for group in instances.groups())
    return in_groups + sum(fleet.target for fleet in instances.instance_fleets)
