"""A cluster, live or ended, as the request that would make it again."""

import json
from collections import Counter
from typing import Any

from emr_reconciler.aliases import Json
from emr_reconciler.aws.emr import Emr
from emr_reconciler.aws.errors import AwsError
from emr_reconciler.aws.scheduler import Task
from emr_reconciler.emr import to_request
from emr_reconciler.emr.flatten import requested_group_key
from emr_reconciler.emr.mutable_fields import POLICIES
from emr_reconciler.emr.observed import Observed, ObservedCluster, ObservedStep, Part
from emr_reconciler.emr.ownership import Ownership, unmarked
from emr_reconciler.emr.states import ACTIVE_STATES
from emr_reconciler.errors import UserError
from emr_reconciler.importers.secret_references import References
from emr_reconciler.importers.to_manifest import Original
from emr_reconciler.text import camel


def observe(emr: Emr, cluster_id: str) -> Task[Observed]:
    seen = Observed(cluster_id)
    yield from emr.observe(seen, Part.CLUSTER)
    if seen.cluster is None:
        raise UserError(
            f"EMR does not know {cluster_id}; check the id, the account and the region. "
            "An ended cluster is forgotten after two months"
        )
    for part in (Part.CAPACITY, Part.BOOTSTRAP, Part.STEPS):
        yield from emr.observe(seen, part)
    for policy in POLICIES:
        try:
            yield from emr.observe(seen, policy.part)
        except AwsError as error:
            seen.refused[policy.part] = " ".join(str(error).split())
    return seen


def original_of(seen: Observed, references: References) -> Original:
    cluster = seen.cluster
    assert cluster
    request = to_request.as_requested(seen)
    notes = _caveats(seen, cluster)
    _leave_out_namesakes(request["Instances"], notes)
    _shorten(request["Instances"])
    request["Steps"] = [_step(step, request.get("StepConcurrencyLevel", 1) > 1) for step in seen.steps]
    request = references.restored(seen, request, notes)
    if cluster.state in ACTIVE_STATES:
        lifecycle = {"adopt": cluster.id}
    else:
        lifecycle = {"suspend": "true"}
        notes.append(f"{cluster.id} has ended; removing lifecycle.suspend launches it again and runs every step")
    return Original(_as_text(request), cluster.id, notes, lifecycle, templated=False)


def _caveats(seen: Observed, cluster: ObservedCluster) -> list[str]:
    notes = [
        f"{policy.path} is left unmanaged, since it cannot be read: {seen.refused[policy.part]}"
        for policy in POLICIES
        if policy.part in seen.refused
    ]
    network = cluster.raw.get("Ec2InstanceAttributes", {})
    if groups := [f"{camel(key)}: {network[key]}" for key in to_request.MANAGED_SECURITY_GROUPS if network.get(key)]:
        notes.append(
            "left out the security groups that EMR fills in. If these are your own, add them under instances "
            f"before you commit, or a later launch gets EMR's: {', '.join(groups)}"
        )
    if reserved := [key for key in cluster.tags if key.startswith("aws:")]:
        notes.append(f"left out tags that only AWS may set: {', '.join(reserved)}")
    if holder := Ownership.read(cluster.tags):
        notes.append(f"job flow {holder.id!r} of owner {holder.owner!r} holds {cluster.id}; no other can adopt it")
    if roles := sorted({step.raw["ExecutionRoleArn"] for step in seen.steps if step.raw.get("ExecutionRoleArn")}):
        notes.append(f"left out the steps' runtime roles; stepExecutionRoleArn takes one of {', '.join(roles)}")
    return notes


def _leave_out_namesakes(instances: Json, notes: list[str]) -> None:
    """A manifest tells task groups apart by name, and EMR lets them share one."""
    groups = instances.get("InstanceGroups", [])
    keys = [requested_group_key(group) for group in groups]
    counts = Counter(keys)
    groups[:] = [group for group, key in zip(groups, keys, strict=True) if counts[key] == 1]
    for key in (key for key, count in counts.items() if count > 1):
        notes.append(f"left {counts[key]} task groups unmanaged, since all are called {key.partition(':')[2]!r}")


def _shorten(instances: Json) -> None:
    """A master and core group with nothing but a type and a count are simple instances."""
    for collection, role in (("InstanceGroups", "InstanceRole"), ("InstanceFleets", "InstanceFleetType")):
        instances.get(collection, []).sort(key=lambda each: ("MASTER", "CORE", "TASK").index(each[role]))
    groups = instances.get("InstanceGroups", [])
    plain = all(group.keys() == {"InstanceRole", "InstanceType", "InstanceCount"} for group in groups)
    if plain and [group["InstanceRole"] for group in groups] == ["MASTER", "CORE"]:
        master, core = groups
        if master["InstanceCount"] == 1 and core["InstanceCount"]:
            del instances["InstanceGroups"]
            instances["MasterInstanceType"], instances["SlaveInstanceType"] = (each["InstanceType"] for each in groups)
            instances["InstanceCount"] = 1 + core["InstanceCount"]


def _step(step: ObservedStep, concurrent: bool) -> Json:
    return {
        "Name": unmarked(step.name),
        # A step may date from before concurrency was raised, after which EMR accepts only CONTINUE.
        "ActionOnFailure": "CONTINUE" if concurrent else step.raw.get("ActionOnFailure"),
        "HadoopJarStep": to_request.jar_step_of(step),
        "StepMonitoringConfiguration": {
            "S3MonitoringConfiguration": {key: step.raw.get(key) for key in ("LogUri", "EncryptionKeyArn")}
        },
    }


def _as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    return json.dumps(value).removesuffix(".0") if isinstance(value, int | float) else value
