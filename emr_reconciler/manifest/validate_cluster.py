"""Checks that span several of a cluster's fields, so that `validate` refuses what EMR would refuse later."""

import re
from collections.abc import Collection, Iterator

from emr_reconciler.aliases import FieldPath
from emr_reconciler.emr.ownership import TAG_PREFIX
from emr_reconciler.emr.releases import Release
from emr_reconciler.manifest import bootstrap
from emr_reconciler.manifest.base import Model
from emr_reconciler.manifest.instances import Configuration, Instances
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.manifest.normalize import excerpt, fields_of
from emr_reconciler.manifest.problems import Fault
from emr_reconciler.manifest.scaling import AutoScalingPolicy, ManagedScalingPolicy
from emr_reconciler.manifest.sizes import master_count, peak_instances
from emr_reconciler.manifest.spec import DEFAULT_ROLES, IDENTIFIER, Spec
from emr_reconciler.manifest.step_types import Resize
from emr_reconciler.manifest.validate_steps import CONTROL_CHARACTER, NO_CONTROL_CHARACTERS, step_faults
from emr_reconciler.text import did_you_mean, fold

MAX_TAGS = 47  # EC2 allows 50, and three are ours
_NOT_IN_TAGS = re.compile(r"[^\w\s.:/=+@-]|[\x00-\x1f]")
_INDEXES = (1, 25, 50, 75, 100)  # of advanced scaling
_INSTANCES = ("spec", "instances")
_SIZES = ("instances", "instancecount", "masterinstancetype", "slaveinstancetype", "instancegroups", "instancefleets")


def faults(manifest: Manifest, max_instances: int | None, unread: Collection[FieldPath] = ()) -> Iterator[Fault]:
    """`unread` are the paths whose values were lost to earlier faults. Rules that would miss them are skipped."""
    spec = manifest.spec
    lost = {fold(str(part)).removesuffix(".$") for path in unread for part in (*path[1:2], path[-1])}
    yield from _names(manifest)
    yield from _applications(spec)
    yield from _tags(spec.tags or {})
    yield from _configurations(spec)
    yield from step_faults(manifest, lost, {path[2] for path in unread if path[1:2] == ("steps",) and path[2:]})
    yield from _roles(spec, lost)
    if lost.isdisjoint(("instances", "emrmanagedmastersecuritygroup", "emrmanagedslavesecuritygroup")):
        yield from _security_groups(spec.instances)
    if "loguri" not in lost:
        yield from _logs(spec)
    if lost.isdisjoint(("releaselabel", "amiversion")):
        yield from _release(manifest)
        if "bootstrapactions" not in lost:
            yield from _bootstrap(spec)
    if lost.isdisjoint(_SIZES):
        yield from _instances(spec.instances)
        yield from _scaling(spec)
        yield from _lifecycle(manifest)
        if max_instances is not None:
            yield from _size(manifest, max_instances)


def is_too_large(manifest: Manifest, max_instances: int | None) -> bool:
    return max_instances is not None and any(_size(manifest, max_instances))


def _names(manifest: Manifest) -> Iterator[Fault]:
    if not IDENTIFIER.fullmatch(manifest.id):
        rule = "may hold only ASCII letters, digits, `.`, `_` and `-`, at most 128"
        if manifest.id == manifest.name:
            yield Fault(("metadata", "name"), f"as the id, the name {rule}; change it, or add a metadata.id")
        else:
            yield Fault(("metadata", "id"), f"the id {rule}")
    if CONTROL_CHARACTER.search(manifest.name):
        yield Fault(("metadata", "name"), "a name cannot hold control characters")
    elif bad := re.search(r"[<>$|`]", manifest.cluster_name) or CONTROL_CHARACTER.search(manifest.cluster_name):
        where = ("spec" if manifest.spec.name else "metadata", "name")
        yield Fault(where, f"EMR refuses {bad[0]!r} in a cluster's name; leave it out")


def _applications(spec: Spec) -> Iterator[Fault]:
    for index, application in enumerate(spec.applications):
        if not re.fullmatch(r"[^\s,]+", application.name):
            yield Fault(("spec", "applications", index), "give each application as an item of its own: [Spark, Hive]")


def _roles(spec: Spec, lost: set[str]) -> Iterator[Fault]:
    """The API's model has these as optional, but EMR refuses a launch without them."""
    for (field, usual), role in zip(DEFAULT_ROLES.items(), (spec.service_role, spec.job_flow_role), strict=True):
        if not role and fold(field) not in lost:
            cause = f"{field} is required, as in {usual}, which `aws emr create-default-roles` makes"
            yield Fault(("spec",), cause, at_key=True)
    groups = spec.instances.instance_groups if lost.isdisjoint(_SIZES) else ()
    scales = any(isinstance(group.auto_scaling_policy, AutoScalingPolicy) for group in groups)
    if scales and not spec.auto_scaling_role and "autoscalingrole" not in lost:
        cause = "an autoScalingPolicy needs an autoScalingRole, as in EMR_AutoScaling_DefaultRole"
        yield Fault(("spec",), cause, at_key=True)


def _security_groups(instances: Instances) -> Iterator[Fault]:
    if bool(instances.emr_managed_master_security_group) != bool(instances.emr_managed_slave_security_group):
        cause = "give both emrManagedMasterSecurityGroup and emrManagedSlaveSecurityGroup, or neither"
        yield Fault(_INSTANCES, cause, at_key=True)


def _logs(spec: Spec) -> Iterator[Fault]:
    if spec.debugging and not spec.log_uri:
        yield Fault(("spec", "debugging"), "debugging needs a logUri")
    if spec.log_uri and not re.match(r"s3[na]?://[^/]", spec.log_uri):
        yield Fault(("spec", "logUri"), "logUri must be in S3, as in s3://bucket/folder")


def _release(manifest: Manifest) -> Iterator[Fault]:
    spec = manifest.spec
    if spec.ami_version:
        modern = {
            ("releaseLabel",): spec.release_label,
            ("applications",): spec.applications,
            ("configurations",): spec.configurations,
            ("instances", "instanceFleets"): spec.instances.instance_fleets,
        }
        for path in (path for path, value in modern.items() if value):
            yield Fault(("spec", *path), f"{path[-1]} cannot be mixed with amiVersion; remove one of them")
    elif not spec.release_label:
        yield Fault(("spec",), "releaseLabel is required, as in emr-7.13.0", at_key=True)
        return
    elif Release.parse(spec.release_label) is None:
        yield Fault(
            ("spec", "releaseLabel"), f"{excerpt(spec.release_label)} is not a release label; write it as in emr-7.13.0"
        )
        return
    elif spec.supported_products or spec.new_supported_products:
        field = "supportedProducts" if spec.supported_products else "newSupportedProducts"
        yield Fault(("spec", field), f"{field} needs an amiVersion; on a release label use applications")
    yield from _features(spec, manifest.release)


def _features(spec: Spec, release: Release) -> Iterator[Fault]:
    since_5_30 = "emr-5.30.0, or emr-6.1.0"
    for field, value, offered, first in (
        ("managedScalingPolicy", spec.managed_scaling_policy, release.has_policies, since_5_30),
        ("autoTerminationPolicy", spec.auto_termination_policy, release.has_policies, since_5_30),
        ("logEncryptionKmsKeyId", spec.log_encryption_kms_key_id, release.encrypts_logs, since_5_30),
        ("customAmiId", spec.custom_ami_id, release.takes_custom_amis, "emr-5.7.0"),
        ("ebsRootVolumeIops", spec.ebs_root_volume_iops, release.tunes_root_volumes, "emr-6.15.0"),
        ("ebsRootVolumeThroughput", spec.ebs_root_volume_throughput, release.tunes_root_volumes, "emr-6.15.0"),
    ):
        if value not in (None, "off") and not offered:
            yield Fault(("spec", field), f"{field} needs {first} or later", at_key=True)
    if (spec.step_concurrency_level or 1) > 1 and not release.runs_steps_concurrently:
        yield Fault(("spec", "stepConcurrencyLevel"), "concurrent steps need emr-5.28.0 or later")
    if spec.instances.instance_fleets and not spec.ami_version and not release.has_fleets:
        yield Fault((*_INSTANCES, "instanceFleets"), "fleets need emr-4.8.0 or later, and not emr-5.0.x", at_key=True)
    if master_count(spec.instances) == 3:
        if spec.instances.instance_fleets and not release.has_three_masters_in_a_fleet:
            releases = "emr-6.12.0 or later, or a patch release of 5.36 or of 6.8 to 6.11"
            yield Fault(_INSTANCES, f"three masters in a fleet need {releases}", at_key=True)
        elif not release.has_three_masters:
            yield Fault(_INSTANCES, "three masters need emr-5.23.0 or later", at_key=True)


def _configurations(spec: Spec) -> Iterator[Fault]:
    yield from _hidden_properties(spec.configurations, ("spec",), {})
    for index, group in enumerate(spec.instances.instance_groups):
        yield from _hidden_properties(group.configurations, (*_INSTANCES, "instanceGroups", index), {})
    for index, fleet in enumerate(spec.instances.instance_fleets):
        for number, config in enumerate(fleet.instance_type_configs):
            where = (*_INSTANCES, "instanceFleets", index, "instanceTypeConfigs", number)
            yield from _hidden_properties(config.configurations, where, {})


def _hidden_properties(
    entries: tuple[Configuration, ...], holder: FieldPath, seen: dict[tuple[str, ...], str], above: tuple[str, ...] = ()
) -> Iterator[Fault]:
    """Diffs know a property by its classification and key, so of two values one would go unseen."""
    for index, entry in enumerate(entries):
        where = (*holder, "configurations", index)
        scope = (*above, entry.classification)
        for key, value in (entry.properties or {}).items():
            if seen.setdefault((*scope, key), value) != value:
                cause = f"an earlier {excerpt(entry.classification)} gives {excerpt(key)} another value; keep one"
                yield Fault((*where, "properties", key), cause, at_key=True)
        yield from _hidden_properties(entry.configurations, where, seen, scope)


def _repeats(names: list[str]) -> Iterator[int]:
    first: dict[str, int] = {}
    return (index for index, name in enumerate(names) if first.setdefault(name, index) != index)


def _tags(tags: dict[str, str]) -> Iterator[Fault]:
    if len(tags) > MAX_TAGS:
        yield Fault(("spec", "tags"), f"{len(tags)} tags are too many; the limit is {MAX_TAGS}", at_key=True)
    for key, value in tags.items():
        path = ("spec", "tags", key)
        if bad := _NOT_IN_TAGS.search(key + value):
            yield Fault(path, f"EMR refuses {bad[0]!r} in a tag; use letters, digits, spaces and _ . : / = + - @")
        if not 1 <= len(key) <= 128 or len(value) > 256:
            yield Fault(path, "a tag's key has 1 to 128 characters, and its value at most 256")
        if key.lower().startswith(("aws:", TAG_PREFIX)) or value.lower().startswith("aws:"):
            yield Fault(path, f"tags that begin with aws: or {TAG_PREFIX} are reserved", at_key=True)


def _instances(instances: Instances) -> Iterator[Fault]:
    simple = instances.master_instance_type or instances.slave_instance_type or instances.instance_count
    if sum(map(bool, (simple, instances.instance_groups, instances.instance_fleets))) != 1:
        choice = "masterInstanceType (with slaveInstanceType and instanceCount), instanceGroups or instanceFleets"
        yield Fault(_INSTANCES, f"give exactly one of {choice}", at_key=True)
    elif not simple:
        yield from _collections(instances)
    elif not instances.master_instance_type or not instances.instance_count:
        yield Fault(_INSTANCES, "masterInstanceType and instanceCount are both required", at_key=True)
    elif instances.instance_count > 1 and not instances.slave_instance_type:
        yield Fault((*_INSTANCES, "instanceCount"), "more than one instance needs a slaveInstanceType")
    if instances.ec2_subnet_id and instances.ec2_subnet_ids:
        yield Fault((*_INSTANCES, "ec2SubnetIds"), "give ec2SubnetId or ec2SubnetIds, not both", at_key=True)
    if len(instances.ec2_subnet_ids) > 1 and not instances.instance_fleets:
        yield Fault((*_INSTANCES, "ec2SubnetIds"), "only instanceFleets can choose among several subnets")


def _collections(instances: Instances) -> Iterator[Fault]:
    where = (*_INSTANCES, "instanceGroups" if instances.instance_groups else "instanceFleets")
    keys = [group.key for group in instances.instance_groups] + [fleet.key for fleet in instances.instance_fleets]
    for index in _repeats(keys):
        key = keys[index]
        cause = "give each task group a name of its own" if ":" in key else f"there can be only one {key.upper()}"
        yield Fault((*where, index), cause)
    if "master" not in keys:
        yield Fault(where, "a MASTER is required", at_key=True)
    elif keys.count("master") == 1 and master_count(instances) not in (1, 3):
        yield Fault(
            (*where, keys.index("master")), "EMR runs 1 or 3 master instances; set its count or target to one of those"
        )
    elif master_count(instances) == 3 and not instances.keep_job_flow_alive_when_no_steps:
        yield Fault((*where, keys.index("master")), "EMR keeps three masters alive, so this job would never end")
    if "core" not in keys and any(key.startswith("task") for key in keys):
        yield Fault(where, "a TASK needs a CORE", at_key=True)
    for index, group in enumerate(instances.instance_groups):
        if group.key == "master" and group.instance_count == 3 and group.market == "SPOT":
            yield Fault((*where, index, "market"), "three masters must be On-Demand")
    for index, fleet in enumerate(instances.instance_fleets):
        if not fleet.instance_type_configs:
            yield Fault((*where, index), "instanceTypeConfigs is required")
        if fleet.key == "master" and fleet.target_on_demand_capacity and fleet.target_spot_capacity:
            yield Fault((*where, index), "a MASTER fleet has an On-Demand target or a Spot target, not both")
        elif fleet.key == "master" and fleet.target_spot_capacity == 3:
            yield Fault((*where, index, "targetSpotCapacity"), "three masters must be On-Demand")
        for number in _repeats([config.instance_type for config in fleet.instance_type_configs]):
            yield Fault((*where, index, "instanceTypeConfigs", number), "the fleet already has this type; keep one")


def _scaling(spec: Spec) -> Iterator[Fault]:
    managed = spec.managed_scaling_policy
    if isinstance(managed, ManagedScalingPolicy) and (limits := managed.compute_limits):
        where: FieldPath = ("spec", "managedScalingPolicy", "computeLimits")
        if limits.minimum_capacity_units > limits.maximum_capacity_units:
            yield Fault((*where, "minimumCapacityUnits"), "the minimum is above maximumCapacityUnits")
        if (limits.unit_type == "InstanceFleetUnits") != bool(spec.instances.instance_fleets):
            yield Fault((*where, "unitType"), "fleets scale by InstanceFleetUnits; groups by Instances or VCPU")
    if isinstance(managed, ManagedScalingPolicy) and managed.utilization_performance_index not in (None, *_INDEXES):
        yield Fault(("spec", "managedScalingPolicy", "utilizationPerformanceIndex"), "write 1, 25, 50, 75 or 100")
    for index, group in enumerate(spec.instances.instance_groups):
        if isinstance(policy := group.auto_scaling_policy, AutoScalingPolicy):
            where = (*_INSTANCES, "instanceGroups", index, "autoScalingPolicy")
            if group.key == "master":
                yield Fault(where, "the master group cannot be resized", at_key=True)
            if isinstance(managed, ManagedScalingPolicy):
                yield Fault(where, "use managedScalingPolicy or autoScalingPolicy, not both", at_key=True)
            if policy.constraints.min_capacity > policy.constraints.max_capacity:
                yield Fault((*where, "constraints", "minCapacity"), "the minimum is above maxCapacity")
            for number in _repeats([rule.name for rule in policy.rules]):
                yield Fault((*where, "rules", number, "name"), "another rule has this name; names must be unique")


def _bootstrap(spec: Spec) -> Iterator[Fault]:
    for index, action in enumerate(spec.bootstrap_actions):
        where = ("spec", "bootstrapActions", index)
        if sum(map(bool, (action.script_bootstrap_action, action.commands, action.configure_hadoop))) != 1:
            yield Fault(where, "give exactly one of scriptBootstrapAction, commands or configureHadoop")
        if len(bootstrap.shell_script(action)) > 10280:
            yield Fault((*where, "commands"), "EMR takes at most 10,280 characters; move these to a script")
        script = action.script_bootstrap_action
        texts = (*action.commands, *action.configure_hadoop, *((script.path, *script.args) if script else ()))
        if CONTROL_CHARACTER.search("".join(texts)):
            yield Fault(where, NO_CONTROL_CHARACTERS)
        words = bootstrap.hadoop_options(action)
        if len(words) % 2 or any(option[0] != "-" for option in words[::2]):
            yield Fault((*where, "configureHadoop"), "write an option and a value, as in -m mapred.map.tasks=101")
        elif not spec.ami_version:
            for option, setting in zip(words[::2], words[1::2], strict=True):
                if option not in bootstrap.CLASSIFICATIONS or "=" not in setting:
                    rule = "on a release label only -c, -h, -m and -y work, each with key=value"
                    yield Fault((*where, "configureHadoop"), f"{rule}; use configurations for the rest")


def _lifecycle(manifest: Manifest) -> Iterator[Fault]:
    lifecycle = manifest.lifecycle
    where = ("spec", "lifecycle")
    of_jobs = {"runId": lifecycle.run_id, "schedule": lifecycle.schedule, "retries": lifecycle.retries}
    for field in (field for field, value in of_jobs.items() if value and not manifest.transient):
        yield Fault((*where, field), f"on a long-running cluster, put {field} on a step", at_key=True)
    for index, path in enumerate(lifecycle.ignore):
        model: type[Model] | None = Spec
        for word in re.sub(r"\[[^\[\]]*\]", "", path.removeprefix("spec.")).split("."):
            if model is None:
                break
            field_info = fields_of(model).get(fold(word))
            if field_info is None or field_info.name in ("steps", "lifecycle", "extends"):
                names = {field.name for field in fields_of(model).values()} - {word}
                advice = did_you_mean(word, names, "; write a path as in instances.instanceCount")
                yield Fault((*where, "ignore", index), f"{excerpt(word)} is not a compared field{advice}")
                break
            model = field_info.model


def _size(manifest: Manifest, limit: int) -> Iterator[Fault]:
    resized: dict[str, int] = {}
    for step in manifest.spec.steps:
        if isinstance(step.resize, Resize) and (key := manifest.resized_group(step.resize)):
            resized[key] = max(resized.get(key, 0), step.resize.instance_count)
    peak = peak_instances(manifest.spec.instances, manifest.spec.managed_scaling_policy, resized)
    if peak > limit:
        yield Fault(_INSTANCES, f"this could grow to {peak} instances, past --max-instances {limit}", at_key=True)
