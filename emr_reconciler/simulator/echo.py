"""How EMR alters what it was sent when it gives it back."""

import re
import string

from emr_reconciler.simulator.releases import Version, installed_applications
from emr_reconciler.simulator.shapes import Json, pick, present

MASK = "********"

_VERBATIM = (
    "Name",
    "ReleaseLabel",
    "LogEncryptionKmsKeyId",
    "ServiceRole",
    "SecurityConfiguration",
    "AutoScalingRole",
    "CustomAmiId",
    "EbsRootVolumeSize",
    "EbsRootVolumeIops",
    "EbsRootVolumeThroughput",
    "RepoUpgradeOnBoot",
    "MonitoringConfiguration",
    "SessionEnabled",
)
_DEFAULT_VOLUMES = {"large": (1, 32), "xlarge": (2, 32), "2xlarge": (4, 32), "4xlarge": (4, 64)}


def fixed_fields(request: Json, version: Version, region: str) -> Json:
    """The part of DescribeCluster that no later call changes."""
    fields = pick(request, *_VERBATIM) | {
        "Ec2InstanceAttributes": _ec2_attributes(request, region),
        "Configurations": configurations(request.get("Configurations", [])),
        "KerberosAttributes": {
            name: value if name == "Realm" else MASK for name, value in request.get("KerberosAttributes", {}).items()
        },
        "ScaleDownBehavior": request.get("ScaleDownBehavior", "TERMINATE_AT_TASK_COMPLETION"),
        "PlacementGroups": request.get("PlacementGroupConfigs", []),
        "VisibleToAllUsers": True,
    }
    if "LogUri" in request:
        fields["LogUri"] = log_folder(request["LogUri"], "s3n")
    if "AmiVersion" in request:
        products = request.get("NewSupportedProducts", []) + [
            {"Name": name} for name in request.get("SupportedProducts", [])
        ]
        return fields | {
            "RequestedAmiVersion": request["AmiVersion"],
            "RunningAmiVersion": ".".join(map(str, version)),
            "Applications": [
                {"Name": "hadoop", "Version": "2.4.0" if version >= (3,) else "1.0.3"},
                *products,
            ],
        }
    if version >= (6, 6) and "CustomAmiId" not in request:
        default = "2023.6.20250303.0" if version >= (7,) else "2.0.20221210.1"
        fields["OSReleaseLabel"] = request.get("OSReleaseLabel", default)
    return fields | {"Applications": installed_applications(request.get("Applications", []), version)}


def _ec2_attributes(request: Json, region: str) -> Json:
    instances = request["Instances"]
    subnets = _one_or_many(instances, "Ec2SubnetId")
    zones = _one_or_many(instances.get("Placement", {}), "AvailabilityZone")
    return present(
        Ec2SubnetId=subnets[-1] if subnets else None,
        RequestedEc2SubnetIds=subnets,
        Ec2AvailabilityZone=zones[-1] if zones else f"{region}a",
        RequestedEc2AvailabilityZones=zones,
        IamInstanceProfile=request["JobFlowRole"],
        EmrManagedMasterSecurityGroup=instances.get("EmrManagedMasterSecurityGroup", "sg-0000000000000000a"),
        EmrManagedSlaveSecurityGroup=instances.get("EmrManagedSlaveSecurityGroup", "sg-0000000000000000b"),
        AdditionalMasterSecurityGroups=instances.get("AdditionalMasterSecurityGroups", [])[::-1],
        AdditionalSlaveSecurityGroups=instances.get("AdditionalSlaveSecurityGroups", [])[::-1],
        **pick(instances, "Ec2KeyName", "ServiceAccessSecurityGroup"),
    )


def _one_or_many(source: Json, name: str) -> list[str]:
    return [source[name]] if name in source else list(source.get(f"{name}s", []))


def log_folder(uri: str, scheme: str) -> str:
    return re.sub(r"^s3[an]?://", f"{scheme}://", uri).removesuffix("/") + "/"


def configurations(sent: list[Json]) -> list[Json]:
    return [
        present(
            Classification=item.get("Classification"),
            Configurations=configurations(item.get("Configurations", [])) or None,
            Properties={
                key: MASK if "password" in key.lower() else value for key, value in item.get("Properties", {}).items()
            },
        )
        for item in sent
    ]


def storage(config: Json) -> Json:
    """The EBS members of a group or of a fleet's instance type, with one entry for each volume."""
    ebs = config.get("EbsConfiguration", {})
    volumes = [
        device["VolumeSpecification"]
        for device in ebs.get("EbsBlockDeviceConfigs") or _default_devices(config["InstanceType"])
        for _ in range(device.get("VolumesPerInstance", 1))
    ]
    return pick(ebs, "EbsOptimized") | {
        "EbsBlockDevices": [
            {"VolumeSpecification": volume, "Device": f"/dev/sd{letter}"}
            for volume, letter in zip(volumes, string.ascii_lowercase[1:], strict=False)
        ]
    }


def _default_devices(instance_type: str) -> list[Json]:
    family, _, size = instance_type.partition(".")
    has_instance_store = re.fullmatch(r"[a-z]+[1-3]|[di]\d.*|[a-z]+\d.*d.*", family)
    if has_instance_store:
        return []
    count, gigabytes = _DEFAULT_VOLUMES.get(size, (4, 128))
    return [{"VolumeSpecification": {"VolumeType": "gp2", "SizeInGB": gigabytes}, "VolumesPerInstance": count}]


def instance_type(config: Json) -> Json:
    defaults: Json = {"WeightedCapacity": 1}
    if "BidPrice" not in config:
        defaults["BidPriceAsPercentageOfOnDemandPrice"] = 100.0
    altered = storage(config) | {"Configurations": configurations(config.get("Configurations", []))}
    return defaults | {name: value for name, value in config.items() if name != "EbsConfiguration"} | altered


def auto_scaling_policy(policy: Json, state: str) -> Json:
    return {
        "Status": {"State": state, "StateChangeReason": {"Message": ""}},
        "Constraints": policy["Constraints"],
        "Rules": [_with_cluster_dimension(rule) for rule in policy["Rules"]],
    }


def _with_cluster_dimension(rule: Json) -> Json:
    alarm = rule["Trigger"]["CloudWatchAlarmDefinition"]
    dimensions = alarm.get("Dimensions", [])
    if all(dimension.get("Key") != "JobFlowId" for dimension in dimensions):
        dimensions = [*dimensions, {"Key": "JobFlowId", "Value": "${emr.clusterId}"}]
    return rule | {"Trigger": {"CloudWatchAlarmDefinition": alarm | {"Dimensions": dimensions}}}


def status(state: str, reason: Json, created: float, ready: float | None, ended: float | None) -> Json:
    """The status of a cluster, a group or a fleet."""
    return {
        "State": state,
        "StateChangeReason": reason,
        "Timeline": present(CreationDateTime=created, ReadyDateTime=ready, EndDateTime=ended),
    }
