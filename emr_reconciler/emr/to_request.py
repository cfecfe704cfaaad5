"""Undoes EMR's renaming: a cluster as it is described, back in the shape of the request that made it.

What EMR never returns is missing. What it filled in is still there, except in `as_requested`.
"""

import re
from collections import Counter
from copy import deepcopy

from emr_reconciler.aliases import Json
from emr_reconciler.emr.instance_types import vcpus
from emr_reconciler.emr.mutable_fields import POLICIES
from emr_reconciler.emr.observed import Observed, ObservedFleet, ObservedGroup, ObservedStep
from emr_reconciler.emr.ownership import TAG_PREFIX
from emr_reconciler.emr.releases import Release
from emr_reconciler.placeholders import PLACEHOLDER
from emr_reconciler.redaction.secret_forms import MASK

NEVER_REPORTED = (
    "additionalInfo",
    "applications[",
    "instances.hadoopVersion",
    "kerberosAttributes.adDomain",
    "kerberosAttributes.crossRealm",
    "kerberosAttributes.kdcAdmin",
    "newSupportedProducts",
    "supportedProducts",
)
MANAGED_SECURITY_GROUPS = (
    "EmrManagedMasterSecurityGroup",
    "EmrManagedSlaveSecurityGroup",
    "ServiceAccessSecurityGroup",
)

_FILLED_IN: Json = {
    "StepConcurrencyLevel": 1,
    "ExtendedSupport": False,
    "SessionEnabled": False,
    "TerminationProtected": False,
    "Market": "ON_DEMAND",
    "WeightedCapacity": 1,
    "BidPriceAsPercentageOfOnDemandPrice": 100,
}
_HAS_INSTANCE_STORE = re.compile(r"[a-z]+[1-3]\.|[dhi]\d|[a-z]+\d[a-z]*d[a-z]*\.")
_TARGETS = ("TargetOnDemandCapacity", "TargetSpotCapacity")
_THIS_CLUSTER = "JobFlowId"


def _pick(source: Json, *same: str, **renamed: str) -> Json:
    names = dict(zip(same, same, strict=True)) | renamed
    return {new: source[old] for new, old in names.items() if source.get(old) not in (None, "", [], {})}


def request_of(seen: Observed) -> Json:
    """Without steps or our own tags."""
    assert seen.cluster
    raw = seen.cluster.raw
    network = seen.cluster.raw.get("Ec2InstanceAttributes", {})
    request = _pick(
        raw,
        *("Name", "ReleaseLabel", "OSReleaseLabel", "Applications", "LogUri", "LogEncryptionKmsKeyId"),
        *("ServiceRole", "AutoScalingRole", "SecurityConfiguration", "KerberosAttributes", "CustomAmiId"),
        *("RepoUpgradeOnBoot", "EbsRootVolumeSize", "EbsRootVolumeIops", "EbsRootVolumeThroughput"),
        *("ScaleDownBehavior", "StepConcurrencyLevel", "ExtendedSupport", "SessionEnabled"),
        *("MonitoringConfiguration", "Configurations"),
        AmiVersion="RequestedAmiVersion",
        PlacementGroupConfigs="PlacementGroups",
    )
    request |= _pick(network, JobFlowRole="IamInstanceProfile")
    instances = {"KeepJobFlowAliveWhenNoSteps": seen.cluster.keep_alive}
    instances |= _pick(raw, "TerminationProtected", "UnhealthyNodeReplacement")
    instances |= _network(network)
    collection = [*map(group_of, seen.groups), *map(fleet_of, seen.fleets)]
    request["Instances"] = instances | {"InstanceFleets" if seen.has_fleets else "InstanceGroups": collection}
    request["Tags"] = [tag for tag in raw.get("Tags", ()) if not tag["Key"].startswith((TAG_PREFIX, "aws:"))]
    request["BootstrapActions"] = [
        {"Name": action.get("Name", ""), "ScriptBootstrapAction": _pick(action, "Args", Path="ScriptPath")}
        for action in seen.bootstrap_actions
    ]
    return request | {policy.field: seen.policies[policy.part] for policy in POLICIES if seen.policies.get(policy.part)}


def as_requested(seen: Observed) -> Json:
    """`request_of` without EMR's defaults. That also drops a requested value that equals its default."""
    assert seen.cluster
    request = _without_defaults(deepcopy(request_of(seen)), "OSReleaseLabel")
    if uri := request.get("LogUri"):
        request["LogUri"] = re.sub(r"^s3n://", "s3://", uri)
    applications = [_pick(each, "Name", "Args", "AdditionalInfo") for each in request.pop("Applications", ())]
    if "ReleaseLabel" in request:
        request["Applications"] = applications
    else:  # an AMI version lists its products here, beside what it installs by itself
        products = (each for each in applications if each["Name"].lower() not in ("hadoop", "hive", "pig", "hbase"))
        request["NewSupportedProducts"] = [_pick(each, "Name", "Args") for each in products]
    instances = request["Instances"] = _without_defaults(request["Instances"], *MANAGED_SECURITY_GROUPS)
    version = Release.of(request.get("ReleaseLabel")).version
    hourly = (5, 1) <= version < (5, 10)
    if request.get("ScaleDownBehavior") == f"TERMINATE_AT_{'INSTANCE_HOUR' if hourly else 'TASK_COMPLETION'}":
        del request["ScaleDownBehavior"]
    if instances.get("UnhealthyNodeReplacement") == (version >= (7, 1)):
        del instances["UnhealthyNodeReplacement"]
    if len(instances.get("Ec2SubnetIds", ())) == 1:
        [instances["Ec2SubnetId"]] = instances.pop("Ec2SubnetIds")
    zones = instances.pop("Placement", {}).get("AvailabilityZones")
    if zones and not instances.keys() & {"Ec2SubnetId", "Ec2SubnetIds"}:
        instances["Placement"] = {"AvailabilityZones": zones} if zones[1:] else {"AvailabilityZone": zones[0]}
    if seen.has_fleets:
        instances["InstanceFleets"] = [_requested_fleet(fleet) for fleet in instances["InstanceFleets"]]
    else:
        instances["InstanceGroups"] = [_requested_machines(group) for group in instances["InstanceGroups"]]
    return request


def _without_defaults(fields: Json, *unwanted: str) -> Json:
    return {key: value for key, value in fields.items() if key not in unwanted and value != _FILLED_IN.get(key)}


def _requested_fleet(fleet: Json) -> Json:
    unused = [target for target in _TARGETS if not fleet.get(target)]
    types = [_requested_machines(config) for config in fleet["InstanceTypeConfigs"]]
    return _without_defaults(fleet, *unused[:1]) | {"InstanceTypeConfigs": types}


def _requested_machines(config: Json) -> Json:
    """A group, or one of a fleet's types."""
    ebs = config.get("EbsConfiguration", {})
    if ebs.get("EbsBlockDeviceConfigs") == _default_volumes(config["InstanceType"]):
        del ebs["EbsBlockDeviceConfigs"]
    for rule in config.get("AutoScalingPolicy", {}).get("Rules", ()):
        alarm = rule["Trigger"]["CloudWatchAlarmDefinition"]
        alarm["Dimensions"] = [each for each in alarm.get("Dimensions", ()) if each.get("Key") != _THIS_CLUSTER]
    role = config.get("InstanceRole")
    named_by_emr = role in ("MASTER", "CORE") and config.get("Name", "").upper() == role
    unwanted = {"Name": named_by_emr, "EbsConfiguration": not ebs}
    return _without_defaults(config, *(key for key, goes in unwanted.items() if goes))


def _default_volumes(instance_type: str) -> list[Json]:
    """What EMR attaches to a type that has no disks of its own: 16 GiB for each vCPU."""
    if _HAS_INSTANCE_STORE.match(instance_type):
        return []
    gigabytes = 16 * max(vcpus(instance_type), 2)
    count = min(gigabytes // 32, 4)
    return [{"VolumeSpecification": {"SizeInGB": gigabytes // count, "VolumeType": "gp2"}, "VolumesPerInstance": count}]


def _network(network: Json) -> Json:
    fields = _pick(
        network,
        *("Ec2KeyName", *MANAGED_SECURITY_GROUPS, "AdditionalMasterSecurityGroups", "AdditionalSlaveSecurityGroups"),
    )
    fields |= _pick(network, Ec2SubnetIds="RequestedEc2SubnetIds") or _pick(network, "Ec2SubnetId")
    zones = _pick(network, AvailabilityZones="RequestedEc2AvailabilityZones")
    placement = zones or _pick(network, AvailabilityZone="Ec2AvailabilityZone")
    return fields | ({"Placement": placement} if placement else {})


def group_of(group: ObservedGroup) -> Json:
    raw = group.raw
    config = _pick(
        raw,
        *("Name", "InstanceType", "Market", "BidPrice", "CustomAmiId", "Configurations"),
        InstanceRole="InstanceGroupType",
        InstanceCount="RequestedInstanceCount",
    )
    if group.auto_scaling_policy is not None:
        config["AutoScalingPolicy"] = group.auto_scaling_policy
    return config | _ebs(raw)


def fleet_of(fleet: ObservedFleet) -> Json:
    config = _pick(fleet.raw, "Name", "InstanceFleetType", "LaunchSpecifications", "ResizeSpecifications", "Context")
    config |= {"TargetOnDemandCapacity": fleet.on_demand_target, "TargetSpotCapacity": fleet.spot_target}
    kept = ("InstanceType", "WeightedCapacity", "BidPrice", "BidPriceAsPercentageOfOnDemandPrice", "Priority")
    config["InstanceTypeConfigs"] = [
        _pick(each, *kept, "CustomAmiId", "Configurations") | _ebs(each)
        for each in fleet.raw.get("InstanceTypeSpecifications", ())
    ]
    return config


def _ebs(raw: Json) -> Json:
    """EMR lists each volume by itself."""
    volumes = Counter(tuple(sorted(each["VolumeSpecification"].items())) for each in raw.get("EbsBlockDevices", ()))
    configs = [{"VolumeSpecification": dict(volume), "VolumesPerInstance": n} for volume, n in volumes.items()]
    ebs = _pick({**raw, "EbsBlockDeviceConfigs": configs}, "EbsBlockDeviceConfigs", "EbsOptimized")
    return {"EbsConfiguration": ebs} if ebs else {}


def jar_step_of(step: ObservedStep) -> Json:
    config = step.raw.get("Config", {})
    properties = [{"Key": key, "Value": value} for key, value in config.get("Properties", {}).items()]
    return _pick({**config, "Properties": properties}, "Jar", "MainClass", "Args", "Properties")


def could_be(declared: str, reported: str | None) -> bool:
    """Whether EMR's text could be the declared one, given placeholders and masked passwords."""
    if reported is None:
        return False
    if reported in (declared, MASK):
        return True
    literal_parts = PLACEHOLDER.split(declared)[::2]
    if len(literal_parts) == 1:
        return False
    # Each literal part is matched at its first occurrence, so that the match cannot backtrack.
    first, *middle, last = map(re.escape, literal_parts)
    return re.fullmatch(first + "".join(f"(?>.*?{part})" for part in middle) + f".*{last}", reported, re.S) is not None
