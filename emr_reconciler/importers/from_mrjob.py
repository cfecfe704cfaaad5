"""The cluster that mrjob 0.7 would launch for an mrjob.conf, with mrjob's own defaults written out."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

from emr_reconciler.aliases import Json
from emr_reconciler.emr.releases import Release
from emr_reconciler.importers.mrjob_options import Options
from emr_reconciler.importers.to_manifest import Original

_CREDENTIALS = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
_OF_A_STEP = {
    "emr_action_on_failure": "actionOnFailure",
    "interpreter": "mrjob.python",
    "jobconf": "mrjob.properties",
    "python_bin": "mrjob.python",
    "upload_files": "mrjob.files",
}
_UPLOAD = re.compile(r"(?<![^\s='\"])[^\s='\"#]+#[\w./-]*")  # mrjob's `local/file#name`


def original_of(file: Path, conf: Json) -> Original:
    options = Options(file, conf)
    notes = list[str]()
    request = _release(options, notes)
    release = Release.of(request.get("ReleaseLabel"))
    applications = options.texts("applications") + ["Spark"] * (options.is_on("bootstrap_spark"))
    scratch = options.get("cloud_tmp_dir")
    info = options.get("additional_emr_info", str, dict)
    request |= {
        "Applications": list({name.lower(): name for name in ["Hadoop", *applications]}.values()) * bool(applications),
        "LogUri": options.get("cloud_log_dir") or (scratch and f"{scratch.rstrip('/')}/logs/"),
        "Debugging": "true" if options.is_on("enable_emr_debugging") else None,
        "ServiceRole": _role(options, "iam_service_role", "EMR_DefaultRole", notes),
        "JobFlowRole": _role(options, "iam_instance_profile", "EMR_EC2_DefaultRole", notes),
        "CustomAmiId": options.get("image_id"),
        "EbsRootVolumeSize": options.get("ebs_root_volume_gb"),
        "StepConcurrencyLevel": options.get("max_concurrent_steps"),
        "VisibleToAllUsers": options.get("visible_to_all_users"),
        "AdditionalInfo": json.dumps(info) if isinstance(info, dict) else info,
        "Tags": options.get("tags", dict),
        "Configurations": _last_of_each(options.get("emr_configurations", list) or []),
        "BootstrapActions": _bootstrap_actions(options),
        "Instances": _instances(options, release, notes),
    }
    if not request["LogUri"] and request["Debugging"]:
        request["LogUri"] = "<log folder in S3>"
    elif not request["LogUri"]:
        notes.append("there is no logUri: mrjob would have made a bucket of its own; add one to keep logs")
    _pooling(options, request, release, notes)
    for path, value in sorted((options.get("extra_cluster_params", dict) or {}).items()):
        _patch(request, path.split(".", 8), value)
    region = options.get("region") or "us-west-2 (its default)"
    notes.append(f"mrjob ran this in {region}; a manifest has no region, so set AWS_DEFAULT_REGION for the controller")
    notes.append("an mrjob.conf names no job; add it under spec.steps, as an `mrjob` step")
    credentials = {name: value for name in _CREDENTIALS if (value := options.get(name))}
    notes += [f"left out {name}: credentials are never copied" for name in credentials]
    name = options.get("label") or file.stem
    for option, written in options.unused().items():
        cause = f"give it to each step as {_OF_A_STEP[option]}" if option in _OF_A_STEP else "it has no equivalent"
        notes.append(f"left out {written}: {cause}")
    return Original(request, name, notes, credentials=list(credentials.values()))


def _release(options: Options, notes: list[str]) -> Json:
    label = options.get("release_label")
    version = options.get("image_version")
    if not (label or version):
        notes.append("wrote out mrjob's default release, emr-6.0.0")
    if not label and re.match(r"[1-3](\.|$)|latest", version or ""):
        return {"AmiVersion": version}
    return {"ReleaseLabel": label or f"emr-{version or '6.0.0'}"}


def _role(options: Options, name: str, fallback: str, notes: list[str]) -> str:
    if not options.get(name):
        notes.append(f"wrote out {fallback} for {name}: mrjob makes a role of its own, or else falls back on this one")
    return str(options.get(name) or fallback)


def _instances(options: Options, release: Release, notes: list[str]) -> Json:
    subnets = options.get("subnet", str, list)
    subnets = subnets[0] if isinstance(subnets, list) and len(subnets) == 1 else subnets
    instances = {
        "KeepJobFlowAliveWhenNoSteps": "false",
        "Ec2KeyName": options.get("ec2_key_pair"),
        "Ec2SubnetIds" if isinstance(subnets, list) else "Ec2SubnetId": subnets,
        "Placement": {"AvailabilityZone": options.get("zone")},
        "HadoopVersion": None if release.version else options.get("hadoop_version"),
    }
    if fleets := options.get("instance_fleets", list):
        return instances | {"InstanceFleets": fleets}
    return instances | {"InstanceGroups": options.get("instance_groups", list) or _groups(options, release, notes)}


def _groups(options: Options, release: Release, notes: list[str]) -> list[Json]:
    core = options.count("num_core_instances")
    core = max((options.count("num_instances") or 1) - 1, 0) if core is None else core
    counts = {"master": 1, "core": core, "task": options.count("num_task_instances") or 0}
    default = "m5.xlarge" if release.version >= (5, 13) else "m4.large"
    groups = []
    for role in (role for role, count in counts.items() if count):
        # `instance_type` is for whatever runs tasks, which a master does only when it is alone.
        works = role != "master" or sum(counts.values()) == 1
        kind = options.get(f"{role}_instance_type") or (works and options.get("instance_type"))
        kind = kind or (role == "task" and options.get("core_instance_type"))
        if not kind:
            notes.append(f"wrote out mrjob's default type for the {role} group, {default}")
        group = {"InstanceRole": role.upper(), "InstanceType": kind or default, "InstanceCount": str(counts[role])}
        bid = options.number(f"{role}_instance_bid_price")
        groups.append(group | ({"Market": "SPOT", "BidPrice": f"{bid:g}"} if bid else {}))
    return groups


def _pooling(options: Options, request: Json, release: Release, notes: list[str]) -> None:
    if not options.is_on("pool_clusters"):
        return
    request["Instances"]["KeepJobFlowAliveWhenNoSteps"] = "true"
    minutes = options.number("max_mins_idle") or 60 * (options.number("max_hours_idle") or 0) or 10
    if release.has_policies:
        request["AutoTerminationPolicy"] = {"IdleTimeout": str(max(60, round(minutes * 60)))}
    else:
        notes.append(f"left out the pool's idle limit of {minutes:g} minutes: this release has no idle timeout")


def _bootstrap_actions(options: Options) -> list[Json]:
    actions: list[Json] = []
    for line in options.texts("bootstrap_actions"):
        try:
            path, *args = shlex.split(line)
        except ValueError:
            raise options.error("bootstrap_actions", "has an item that is empty or has an open quote") from None
        path = path if "://" in path else f"{{{{ S3 address of {path} }}}}"
        actions.append({"ScriptBootstrapAction": {"Path": path, "Args": args}})
    commands = [_UPLOAD.sub(r"{{ path on the node of \g<0> }}", line) for line in options.texts("bootstrap")]
    return actions + ([{"Commands": commands}] if commands else [])


def _last_of_each(configurations: list[Any]) -> list[Any]:
    """A later configuration replaces an earlier one of its classification."""
    keys = [str(each.get("Classification") if isinstance(each, dict) else each) for each in configurations]
    return list(dict(zip(keys, configurations, strict=True)).values())


def _patch(target: Json, path: list[str], value: Any) -> None:
    key, *rest = path
    if not rest and not isinstance(value, dict):
        target[key] = value
        return
    if not isinstance(target.get(key), dict):
        target[key] = {}
    for inner, item in [(rest, value)] if rest else [([name], item) for name, item in value.items()]:
        _patch(target[key], inner, item)
