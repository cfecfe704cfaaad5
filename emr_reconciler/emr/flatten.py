"""The fields that no call can change, as a flat map from path to text.

Every spelling of the same thing flattens alike. Ledgers store this form, so it must stay stable.
"""

import json
import re
from collections.abc import Callable, Iterator
from decimal import Decimal, InvalidOperation
from typing import Any

from emr_reconciler.aliases import Json
from emr_reconciler.emr.mutable_fields import POLICIES, SWITCHES
from emr_reconciler.redaction.secret_forms import MASK
from emr_reconciler.text import camel, fold

GROUPS = "instances.instanceGroups"
FLEETS = "instances.instanceFleets"
SIMPLE_PATHS = {
    "instances.masterInstanceType": f"{GROUPS}[master].instanceType",
    "instances.slaveInstanceType": f"{GROUPS}[core].instanceType",
    "instances.instanceCount": f"{GROUPS}[core].instanceCount",
}
USER_MAPS = {"Properties", "AdditionalInfo", "LogTypes", "LogTypeUploadPolicy"}

_NOT_FIXED = {
    *(setting.field for setting in SWITCHES),
    *(policy.field for policy in POLICIES),
    *("Tags", "Steps", "StepExecutionRoleArn", "KeepJobFlowAliveWhenNoSteps"),
    "VisibleToAllUsers",  # EMR no longer honours it
}
_LIVE_IN_FLEET = {"TargetOnDemandCapacity", "TargetSpotCapacity", "InstanceTypeConfigs", "ResizeSpecifications"}
# The field that names each item of these lists.
_LABELS = {
    "Configurations": "Classification",
    "InstanceTypeConfigs": "InstanceType",
    "Rules": "Name",
    "Dimensions": "Key",
}


def flatten(request: Json) -> dict[str, str]:
    top = {key: value for key, value in request.items() if key not in _NOT_FIXED}
    instances = {key: value for key, value in top.pop("Instances").items() if key not in _NOT_FIXED}
    flat: dict[str, str] = {}
    for group in _take_groups(instances):
        flat |= flatten_group(group)
    for fleet in instances.pop("InstanceFleets", ()):
        flat |= flatten_fleet(fleet)
    _pluralise(instances, "Ec2SubnetId")
    instances["Placement"] = _pluralise(dict(instances.get("Placement", {})), "AvailabilityZone")
    if uri := top.get("LogUri"):
        top["LogUri"] = re.sub(r"^s3[na]://", "s3://", uri).rstrip("/")
    applications = {entry["Name"].lower(): entry for entry in top.pop("Applications", ())}
    if "ReleaseLabel" in top:  # no applications means Hadoop
        flat["applications"] = ", ".join(sorted(applications)) or "hadoop"
    for name, entry in applications.items():
        flat.update(leaves(f"applications[{name}]", {key: entry.get(key) for key in ("Args", "AdditionalInfo")}))
    return dict(leaves("", top | {"Instances": instances})) | flat


def flatten_group(group: Json) -> dict[str, str]:
    key = requested_group_key(group)
    live = {"InstanceRole", "Configurations", "AutoScalingPolicy"} | ({"InstanceCount"} if key != "master" else set())
    fields = {"Market": "ON_DEMAND"} | {name: value for name, value in group.items() if name not in live}
    return dict(leaves(f"{GROUPS}[{key}]", fields))


def flatten_fleet(fleet: Json) -> dict[str, str]:
    key = fleet["InstanceFleetType"].lower()
    # The master fleet cannot be resized. A zero target is the same as none.
    fields = {name: value or None for name, value in fleet.items() if key == "master" or name not in _LIVE_IN_FLEET}
    return dict(leaves(f"{FLEETS}[{key}]", fields))


def _take_groups(instances: Json) -> list[Json]:
    master = instances.pop("MasterInstanceType", None)
    worker = instances.pop("SlaveInstanceType", None)
    count = instances.pop("InstanceCount", 1)
    groups = list(instances.pop("InstanceGroups", ()))
    if master:
        groups.append({"InstanceRole": "MASTER", "InstanceType": master, "InstanceCount": 1})
    if worker and count > 1:
        groups.append({"InstanceRole": "CORE", "InstanceType": worker})
    return groups


def _pluralise(fields: Json, singular: str) -> Json:
    if one := fields.pop(singular, None):
        fields[f"{singular}s"] = [one]
    return fields


def leaves(path: str, value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each value below `path` as text. Lists whose order means nothing are keyed or sorted."""
    if value is None or value == []:
        return
    if isinstance(value, dict):
        for name, item in value.items():
            users = key in USER_MAPS
            dot = "." if path else ""
            yield from leaves(f"{path}{dot}{name if users else camel(name)}", item, "" if users else name)
    elif key == "EbsBlockDeviceConfigs":
        volumes = (
            " ".join(f"{name}={text}" for name, text in sorted(leaves("", config["VolumeSpecification"])))
            for config in value
            for _ in range(config.get("VolumesPerInstance", 1))
        )
        yield path, "; ".join(sorted(volumes))
    elif isinstance(value, list) and isinstance(value[0], dict):
        label = _LABELS.get(key)
        for index, item in enumerate(value):
            rest = {name: child for name, child in item.items() if name != label or key == "InstanceTypeConfigs"}
            yield from leaves(f"{path}[{item.get(label, index)}]", rest)
    elif isinstance(value, list):
        yield path, json.dumps(value, ensure_ascii=False) if key == "Args" else ", ".join(sorted(value))
    else:
        yield path, _text(value, key)


def overlaid(path: str, declared: Any, reported: Any, ignored: Callable[[str], bool], key: str) -> Any:
    """`declared`, with EMR's own value wherever a path is ignored."""
    if ignored(path) and reported is not None and MASK not in json.dumps(reported):
        return reported
    if isinstance(declared, dict) and isinstance(reported, dict):
        users = key in USER_MAPS
        paths = {name: f"{path}.{name if users else camel(name)}" for name in declared | reported}
        merged = {
            name: overlaid(child, declared.get(name), reported.get(name), ignored, "" if users else name)
            for name, child in paths.items()
        }
        return {name: value for name, value in merged.items() if value is not None}
    if isinstance(declared, list) and isinstance(reported, list) and (label := _LABELS.get(key)):
        theirs = {item.get(label): item for item in reported}
        return [
            overlaid(f"{path}[{item.get(label)}]", item, theirs.get(item.get(label)), ignored, "") for item in declared
        ]
    return declared


def _text(value: object, key: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) or key == "BidPrice":
        try:
            return f"{Decimal(str(value)).normalize():f}"
        except InvalidOperation:
            pass
    return str(value)


def matches_ignore_pattern(path: str, pattern: str) -> bool:
    """Whether a `lifecycle.ignore` pattern covers a path. A list without a [key] stands for all its items."""
    pattern = fold(pattern).removeprefix("spec.")
    pattern = next((fold(full) for simple, full in SIMPLE_PATHS.items() if fold(simple) == pattern), pattern)
    pattern = re.sub(r"(subnetid|availabilityzone)$", r"\1s", pattern)
    expression = r"(\[[^\]]*\])?\.".join(map(re.escape, pattern.split(".")))
    return re.match(expression + r"($|[.\[])", fold(path)) is not None


def group_key(role: str, label: str) -> str:
    """A cluster has one master and one core group; task groups go by name, or by type if unnamed."""
    return f"task:{label}" if role == "TASK" else role.lower()


def requested_group_key(group: Json) -> str:
    return group_key(group["InstanceRole"], group.get("Name") or group["InstanceType"])
