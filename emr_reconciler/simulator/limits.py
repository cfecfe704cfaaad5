"""The rules that EMR enforces beyond the shape of a request."""

import re
from collections import Counter
from collections.abc import Callable

from emr_reconciler.simulator.errors import ServiceError, invalid
from emr_reconciler.simulator.pools import Fleet, Pool, fleet_target
from emr_reconciler.simulator.releases import Version, has_cluster_policies, has_fleets, has_three_masters
from emr_reconciler.simulator.shapes import Json
from emr_reconciler.simulator.steps import DEFAULT_ACTION_ON_FAILURE

_TAG_TEXT = re.compile(r"(?!aws:)[\w .:/=+\-@]*")
_GROUPS_PER_ROLE = {"MASTER": 1, "CORE": 1, "TASK": 48}
_FLEETS_PER_ROLE = {"MASTER": 1, "CORE": 1, "TASK": 1}


def require(condition: object, message: str) -> None:
    if not condition:
        raise invalid(message)


def check_launch(request: Json, version: Version) -> None:
    require(not re.search(r"[<>$|`]", request["Name"]), "The cluster name cannot contain <, >, $, | or `.")
    require(len(request.get("BootstrapActions", [])) <= 16, "A cluster can have at most 16 bootstrap actions.")
    require(re.match(r"s3[an]?://.", request.get("LogUri", "s3://unset")), "The log URI must be an S3 path.")
    require(request.get("JobFlowRole"), "InstanceProfile is required for creating cluster.")
    require(request.get("ServiceRole"), "ServiceRole is required for creating cluster.")
    if "AmiVersion" in request:
        excluded = ("Applications", "Configurations")
        by = "an AMI version"
    else:
        excluded = ("SupportedProducts", "NewSupportedProducts")
        by = "a release label"
    for member in excluded:
        require(not request.get(member), f"Cannot specify {member} when {by} is used.")
    instances = request["Instances"]
    require(
        not (instances.get("Ec2SubnetId") and instances.get("Ec2SubnetIds")),
        "Only one of Ec2SubnetId and Ec2SubnetIds may be specified.",
    )
    require(
        instances.get("InstanceFleets") or len(instances.get("Ec2SubnetIds", [])) <= 1,
        "Several subnets may be specified only with instance fleets.",
    )
    require(
        ("EmrManagedMasterSecurityGroup" in instances) == ("EmrManagedSlaveSecurityGroup" in instances),
        "Both EMR managed security groups must be specified, or neither.",
    )
    for member, given, offered in (
        ("InstanceFleets", instances, has_fleets(version)),
        ("CustomAmiId", request, version >= (5, 7)),
        ("LogEncryptionKmsKeyId", request, version >= (5, 30) and version != (6, 0, 0)),
        ("EbsRootVolumeIops", request, version >= (6, 15)),
        ("EbsRootVolumeThroughput", request, version >= (6, 15)),
    ):
        require(offered or not given.get(member), f"{member} is not supported on this release.")
    check_concurrency(request.get("StepConcurrencyLevel", 1), version)


def check_master(master: Pool, version: Version) -> None:
    if sum(master.requested) == 3:
        offered = has_three_masters(version, isinstance(master, Fleet))
        require(offered, "Multiple master nodes are not supported on this release.")
        spot = master.requested.spot or master.config.get("Market") == "SPOT"
        require(not spot, "Multiple master nodes must be On-Demand Instances.")


def check_reconfiguration(version: Version, masters: int) -> None:
    require(version >= ((5, 27) if masters > 1 else (5, 21)), "Reconfiguration is not supported on this release.")


def check_concurrency(level: int, version: Version) -> None:
    require(1 <= level <= 256, "Step concurrency level must be between 1 and 256.")
    require(level == 1 or version >= (5, 28), "Step concurrency is not supported on this release.")


def check_steps(steps: list[Json], active: int, concurrency: int) -> None:
    require(
        active + len(steps) <= 256,
        "Maximum number of active steps(State = 'Running', 'Pending' or 'Cancel_Pending') for cluster exceeded.",
    )
    for step in steps:
        jar = step["HadoopJarStep"]
        properties = [text for pair in jar.get("Properties", []) for text in pair.values()]
        size = sum(map(len, [jar["Jar"], jar.get("MainClass", ""), *jar.get("Args", []), *properties]))
        require(size <= 10240, "Size of step parameter length exceeded the maximum allowed.")
        action = step.get("ActionOnFailure", DEFAULT_ACTION_ON_FAILURE)
        require(
            concurrency == 1 or action == "CONTINUE",
            f"The ActionOnFailure setting {action} is not valid when step concurrency is greater than 1.",
        )


def with_tags(tags: dict[str, str], added: list[Json], refuse: Callable[[str], ServiceError]) -> dict[str, str]:
    merged = dict(tags)
    for tag in added:
        key = tag.get("Key", "")
        value = tag.get("Value", "")
        if not (1 <= len(key) <= 128 and _TAG_TEXT.fullmatch(key)):
            raise refuse(f"Invalid tag key: '{key}'.")
        if not (len(value) <= 256 and _TAG_TEXT.fullmatch(value)):
            raise refuse(f"Invalid tag value for key '{key}'.")
        merged[key] = value
    if len(merged) > 50:
        raise refuse("A cluster can have at most 50 tags.")
    return merged


def check_roles(roles: list[str], fleets: bool) -> None:
    noun, allowed = ("fleet", _FLEETS_PER_ROLE) if fleets else ("group", _GROUPS_PER_ROLE)
    require("MASTER" in roles, f"A master instance {noun} is required.")
    require("CORE" in roles or "TASK" not in roles, f"A task instance {noun} requires a core instance {noun}.")
    for role, count in Counter(roles).items():
        require(count <= allowed[role], f"At most {allowed[role]} instance {noun}(s) may have the role {role}.")


def check_count(role: str, count: int) -> None:
    require(role != "MASTER" or count in (1, 3), "The master must have exactly 1 or 3 instances.")
    require(count >= (role == "CORE"), f"The instance count {count} is too low for the role {role}.")


def check_group_size(role: str, count: int) -> None:
    check_count(role, count)
    require(count <= 2000, "An instance group can have at most 2000 instances.")


def check_group(config: Json, launch: Json) -> None:
    check_group_size(config["InstanceRole"], config["InstanceCount"])
    require(
        config.get("Market") == "SPOT" or "BidPrice" not in config,
        "Attempted to set a bid price for an on demand instance group.",
    )
    _check_instance_type(config, launch)
    if "AutoScalingPolicy" in config:
        check_auto_scaling(config["AutoScalingPolicy"], config["InstanceRole"], launch)


def check_fleet(config: Json, launch: Json) -> None:
    check_count(config["InstanceFleetType"], sum(fleet_target(config)))
    types = config.get("InstanceTypeConfigs", [])
    require(1 <= len(types) <= 30, "An instance fleet must have between 1 and 30 instance types.")
    for instance_type in types:
        _check_instance_type(instance_type, launch)


def _check_instance_type(config: Json, launch: Json) -> None:
    name = config["InstanceType"]
    too_small = name == "m1.small" and launch.get("AmiVersion", "").startswith("3")
    require(
        re.fullmatch(r"[a-z\d-]+\.[a-z\d-]+", name) and not too_small,
        f"Instance type '{name}' is not supported.",
    )
    devices = config.get("EbsConfiguration", {}).get("EbsBlockDeviceConfigs", [])
    require(
        sum(abs(device.get("VolumesPerInstance", 1)) for device in devices) <= 25,
        "An instance can have at most 25 EBS volumes.",
    )


def check_auto_scaling(policy: Json, role: str, launch: Json) -> None:
    require(role != "MASTER", "The master instance group cannot have an automatic scaling policy.")
    require("AutoScalingRole" in launch, "Automatic scaling requires a cluster with an AutoScalingRole.")
    require(len({rule["Name"] for rule in policy["Rules"]}) == len(policy["Rules"]), "Rule names must be unique.")
    bounds = policy["Constraints"]
    require(0 <= bounds["MinCapacity"] <= bounds["MaxCapacity"], "MinCapacity must be between 0 and MaxCapacity.")


def check_managed_scaling(policy: Json, version: Version, fleets: bool) -> None:
    require(has_cluster_policies(version), "Managed scaling is not supported on this release.")
    require("ComputeLimits" in policy, "A managed scaling policy requires ComputeLimits.")
    bounds = policy["ComputeLimits"]
    require(
        (bounds["UnitType"] == "InstanceFleetUnits") == fleets,
        f"The unit type {bounds['UnitType']} does not suit the cluster's instance collection type.",
    )
    for member in ("MinimumCapacityUnits", "MaximumOnDemandCapacityUnits", "MaximumCoreCapacityUnits"):
        require(
            0 <= bounds.get(member, 0) <= bounds["MaximumCapacityUnits"],
            f"{member} must be between 0 and MaximumCapacityUnits.",
        )


def check_auto_termination_is_offered(version: Version) -> None:
    require(has_cluster_policies(version), "Auto-termination is not available for this release.")


def idle_timeout(policy: Json, version: Version) -> int:
    check_auto_termination_is_offered(version)
    seconds: int = policy.get("IdleTimeout", 3600)
    require(60 <= seconds <= 7 * 24 * 3600, "IdleTimeout must be between 60 and 604800 seconds.")
    return seconds
