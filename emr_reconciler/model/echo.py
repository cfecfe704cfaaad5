"""Undoes EMR's renaming: a cluster as it is described, back in the shape of the request that made it.

What EMR filled in is still there, and what it never returns is missing.
"""

import re
from collections import Counter

from emr_reconciler.model.base import Json
from emr_reconciler.model.live import POLICIES
from emr_reconciler.model.marks import TAG_PREFIX
from emr_reconciler.model.observed import Item, Observed
from emr_reconciler.model.placeholders import PLACEHOLDER
from emr_reconciler.model.redaction import MASK

NEVER_ECHOED = (
    "additionalInfo",
    "applications[",
    "instances.hadoopVersion",
    "kerberosAttributes.adDomain",
    "kerberosAttributes.crossRealm",
    "kerberosAttributes.kdcAdmin",
    "newSupportedProducts",
    "supportedProducts",
)


def _pick(source: Json, *same: str, **renamed: str) -> Json:
    names = dict(zip(same, same, strict=True)) | renamed
    return {new: source[old] for new, old in names.items() if source.get(old) not in (None, "", [], {})}


def request_of(seen: Observed) -> Json:
    """Without steps or our own tags."""
    assert seen.cluster
    raw, network = seen.cluster.raw, seen.cluster.raw.get("Ec2InstanceAttributes", {})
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
    instances = {"KeepJobFlowAliveWhenNoSteps": not raw.get("AutoTerminate", False)}
    instances |= _pick(raw, "TerminationProtected", "UnhealthyNodeReplacement")
    instances |= _network(network)
    collection = [fleet_of(item) if seen.has_fleets else group_of(item) for item in seen.capacity]
    request["Instances"] = instances | {"InstanceFleets" if seen.has_fleets else "InstanceGroups": collection}
    request["Tags"] = [tag for tag in raw.get("Tags", ()) if not tag["Key"].startswith((TAG_PREFIX, "aws:"))]
    request["BootstrapActions"] = [
        {"Name": action.get("Name", ""), "ScriptBootstrapAction": _pick(action, "Args", Path="ScriptPath")}
        for action in seen.bootstrap_actions
    ]
    return request | {policy.field: seen.policies[policy.part] for policy in POLICIES if seen.policies.get(policy.part)}


def _network(network: Json) -> Json:
    fields = _pick(
        network,
        *("Ec2KeyName", "EmrManagedMasterSecurityGroup", "EmrManagedSlaveSecurityGroup"),
        *("ServiceAccessSecurityGroup", "AdditionalMasterSecurityGroups", "AdditionalSlaveSecurityGroups"),
    )
    fields |= _pick(network, Ec2SubnetIds="RequestedEc2SubnetIds") or _pick(network, "Ec2SubnetId")
    zones = _pick(network, AvailabilityZones="RequestedEc2AvailabilityZones")
    placement = zones or _pick(network, AvailabilityZone="Ec2AvailabilityZone")
    return fields | ({"Placement": placement} if placement else {})


def group_of(group: Item) -> Json:
    raw = group.raw
    config = _pick(
        raw,
        *("Name", "InstanceType", "Market", "BidPrice", "CustomAmiId", "Configurations"),
        InstanceRole="InstanceGroupType",
        InstanceCount="RequestedInstanceCount",
    )
    policy = raw.get("AutoScalingPolicy") or {}
    if policy and policy.get("Status", {}).get("State") not in ("DETACHING", "DETACHED", "FAILED"):
        config["AutoScalingPolicy"] = _pick(policy, "Constraints", "Rules")
    return config | _ebs(raw)


def fleet_of(fleet: Item) -> Json:
    config = _pick(
        fleet.raw,
        *("Name", "InstanceFleetType", "TargetOnDemandCapacity", "TargetSpotCapacity"),
        *("LaunchSpecifications", "ResizeSpecifications", "Context"),
    )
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


def jar_step_of(step: Item) -> Json:
    config = step.raw.get("Config", {})
    properties = [{"Key": key, "Value": value} for key, value in config.get("Properties", {}).items()]
    return _pick({**config, "Properties": properties}, "Jar", "MainClass", "Args", "Properties")


def echoes(declared: str, echoed: str | None) -> bool:
    """Whether EMR's text could be the declared one, given placeholders and masked passwords."""
    if echoed is None or declared == echoed or echoed == MASK:
        return echoed is not None
    literal_parts = PLACEHOLDER.split(declared)[::2]
    if len(literal_parts) == 1:
        return False
    # Each part is taken at its first place, so that the match cannot backtrack.
    first, *middle, last = map(re.escape, literal_parts)
    return re.fullmatch(first + "".join(f"(?>.*?{part})" for part in middle) + f".*{last}", echoed, re.S) is not None
