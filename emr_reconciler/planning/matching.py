"""Pairs EMR's instance groups with ours, which have no ids."""

from emr_reconciler.emr.flatten import GROUPS
from emr_reconciler.emr.observed import Item
from emr_reconciler.planning.draft import Draft

_GONE = ("TERMINATING", "TERMINATED", "SHUTTING_DOWN", "ENDED")


def launched_task_keys(fixed: dict[str, str], collection: str) -> list[str]:
    """The task groups or fleets that we gave the cluster, at launch or since."""
    start, end = f"{collection}[", "].market" if collection == GROUPS else "].instanceFleetType"
    return [path[len(start) : -len(end)] for path in fixed if path.startswith(f"{start}task") and path.endswith(end)]


def match_groups(draft: Draft) -> dict[str, Item]:
    """By key: the declared groups, and the task groups of ours that have left the manifest."""
    fixed = draft.record.baseline.fixed or {}
    named = {key: f"{GROUPS}[{key}].name" in fixed for key in launched_task_keys(fixed, GROUPS)}
    named |= {group.key: bool(group.name) for group in draft.manifest.spec.instances.groups()}
    free = sorted(
        (group for group in draft.seen.capacity if group.state not in _GONE), key=lambda group: bool(group.name)
    )
    matched = {}
    for key in sorted(named, key=lambda key: not named[key]):  # a name is the stronger claim
        role, _, label = key.partition(":")
        for group in free:
            labels = ("", group.name if named[key] else group.raw.get("InstanceType"))
            if group.raw.get("InstanceGroupType") == role.upper() and label in labels:
                matched[key] = group
                free.remove(group)
                break
    return matched
