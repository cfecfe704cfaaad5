"""The fields that no call can change, as a flat map from path to text.

Every spelling of the same thing flattens alike. Ledgers store this form, so it must stay stable.
"""

import json
import re
from collections.abc import Callable, Iterator
from decimal import Decimal, InvalidOperation
from typing import Any

from emr_reconciler.model.base import Json, camel, digest, fold
from emr_reconciler.model.instances import requested_group_key
from emr_reconciler.model.live import POLICIES, SWITCHES
from emr_reconciler.model.placeholders import SECRET
from emr_reconciler.model.redaction import MASK, Redactor, masked

GROUPS, FLEETS = "instances.instanceGroups", "instances.instanceFleets"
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
_SEAL = "\0"
_REFERENCE = "\1"
_PLAIN_START = re.compile(f"^[^{_SEAL}{_REFERENCE}]{{0,3}}")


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
    master, worker = instances.pop("MasterInstanceType", None), instances.pop("SlaveInstanceType", None)
    count, groups = instances.pop("InstanceCount", 1), list(instances.pop("InstanceGroups", ()))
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
            users, dot = key in USER_MAPS, "." if path else ""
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


def overlaid(path: str, declared: Any, echoed: Any, ignored: Callable[[str], bool], key: str) -> Any:
    """`declared`, with EMR's own value wherever a path is ignored."""
    if ignored(path) and echoed is not None and MASK not in json.dumps(echoed):
        return echoed
    if isinstance(declared, dict) and isinstance(echoed, dict):
        users = key in USER_MAPS
        paths = {name: f"{path}.{name if users else camel(name)}" for name in declared | echoed}
        merged = {
            name: overlaid(child, declared.get(name), echoed.get(name), ignored, "" if users else name)
            for name, child in paths.items()
        }
        return {name: value for name, value in merged.items() if value is not None}
    if isinstance(declared, list) and isinstance(echoed, list) and (label := _LABELS.get(key)):
        theirs = {item.get(label): item for item in echoed}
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


def sealed(flat: dict[str, str], redactor: Redactor) -> dict[str, str]:
    """Values that hold a secret are masked, and carry a digest by which to compare them."""
    hidden = {path: redactor.text(text) for path, text in flat.items()}
    return {
        path: text if text == flat[path] else f"{text}{_SEAL}{digest(path, flat[path])}"
        for path, text in hidden.items()
    }


def is_sealed(value: str) -> bool:
    return _SEAL in value


def shown(value: str | None) -> str | None:
    """Masked again, since the release that stored the value may have known fewer forms of secret."""
    return value and masked(value.partition(_SEAL)[0])


def identical(path: str, one: str, other: str) -> bool:
    """Whether two values were made from the same text, whatever was masked in either."""
    return len({value.partition(_SEAL)[2] or digest(path, value) for value in (one, other)}) == 1


def unsealed(flat: dict[str, str], guesses: set[str]) -> set[str]:
    """The guesses that are the whole of a sealed value. This finds a password in a short text by its digest."""
    return {
        guess
        for path, value in flat.items()
        if value.startswith(MASK + _SEAL)
        for guess in guesses
        if concealed(path, guess) == value
    }


def same(path: str, one: str | None, other: str | None) -> bool:
    """The answer must not depend on which release masked the values, or an upgrade could replace a cluster."""
    if one == other or one is None or other is None:
        return one == other
    if identical(path, one, other):
        return True
    # Moving a password into Secrets Manager changes nothing on the cluster.
    moved = bool(SECRET.search(one)) != bool(SECRET.search(other)) and _SEAL in one + other
    return moved and _alike_but_for_secrets(_outline(one), _outline(other))


def _outline(value: str) -> str:
    """With one character for each reference, and one for each mask."""
    return SECRET.sub(_REFERENCE, value.partition(_SEAL)[0]).replace(MASK, _SEAL)


def _alike_but_for_secrets(one: str, other: str) -> bool:
    """A mask stands for a reference, or for one value that the other side's release masked in part or not at all."""
    while one and other:
        # Where both sides have a mask and only one goes on after a space, the other's took in those words too.
        in_part = one[0] == other[0] == _SEAL and (one[1:2] == " ") != (other[1:2] == " ")
        if not in_part and (one[0] == other[0] or {one[0], other[0]} == {_SEAL, _REFERENCE}):
            one, other = one[1:], other[1:]
            continue
        if one[0] != _SEAL or (in_part and one[1:2] == " "):
            one, other = other, one
        value = _first_value(other, following=_PLAIN_START.findall(one[1:])[0])
        if one[0] != _SEAL or not value or _REFERENCE in value:
            return False
        one, other = one[1:], other.removeprefix(value)
    return one == other


def _first_value(text: str, following: str) -> str:
    """`following` is how the text goes on after the value, or empty if it runs to the end."""
    return text.partition(following)[0] if following else text


def within(path: str, pattern: str) -> bool:
    """Whether a `lifecycle.ignore` pattern covers a path. A list without a [key] stands for all its items."""
    pattern = fold(pattern).removeprefix("spec.")
    pattern = next((fold(full) for simple, full in SIMPLE_PATHS.items() if fold(simple) == pattern), pattern)
    pattern = re.sub(r"(subnetid|availabilityzone)$", r"\1s", pattern)
    expression = r"(\[[^\]]*\])?\.".join(map(re.escape, pattern.split(".")))
    return re.match(expression + r"($|[.\[])", fold(path)) is not None


def concealed(path: str, text: str) -> str:
    return f"{MASK}{_SEAL}{digest(path, text)}"
