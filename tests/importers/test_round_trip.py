"""Rendering an imported request gives the request back."""

import json
import random

import pytest
import yaml

from tests.importers.launch_requests import SCRIPT_RUNNER, SIMPLE, group, rendered, request, step

# fmt: off
TEXTS = [
    "3.10", "010", "1e3", "no", "null", "~", "true", "True", "0.5", "-0", "2027-01-04", "1:30", "a: b",
    "# c", "*", "[x]",
    " padded ", "two\nlines\n", "tab\there", "it's", '"quoted"', "\\n", "\u00e9t\u00e9", "\u2013dash", "\U0001f600",
    "a\u2028b", "<<", "=", "a=b", "a,b", "$HOME", "${hivevar:x}", "--", "-x", "s3://b/x.py", "./local", "cluster",
]
COMMANDS = [
    (["spark-submit"], ["--deploy-mode", "--class", "--conf", "--jars", "--files", "--master"]),
    (["hive-script", "--run-hive-script", "--args", "-f", "s3://b/q"], ["-d", "-d", "-hiveconf"]),
    (["pig-script", "--run-pig-script", "--args", "-f", "s3://b/q", "-p", "E_PARALLELS=2"], ["-p"]),
    (["hadoop-streaming", "-input", "a", "-output", "b", "-mapper", "cat"], ["-combiner", "-reducer", "-input"]),
    (["s3-dist-cp", "--src=a", "--dest=b"], ["--deleteOnSuccess", "--groupBy"]),
    (["bash"], ["-c"]),
]
# fmt: on


def some(rng, **fields):
    return {key: value for key, value in fields.items() if rng.random() < 0.5}


def any_step(rng, number):
    lead, flags = rng.choice(COMMANDS)
    options = [word for flag in flags if rng.random() < 0.3 for word in (flag, rng.choice([*TEXTS, *["k=v"] * 20]))]
    jar = rng.choice(["command-runner.jar"] * 4 + [SCRIPT_RUNNER, "s3://b/own.jar"])
    made = step(f"{rng.choice(TEXTS).strip()} {number}", *lead, *options, *rng.sample(TEXTS, rng.randrange(3)), jar=jar)
    if jar.endswith("own.jar"):
        made["HadoopJarStep"] |= some(rng, MainClass="a.B", Properties=[{"Key": "k", "Value": "010"}])
    return made | {"ActionOnFailure": rng.choice(["CONTINUE", "CANCEL_AND_WAIT", "TERMINATE_JOB_FLOW"])}


def any_configurations(rng, depth=2):
    properties = {rng.choice(TEXTS): rng.choice([*TEXTS, ""]) for _ in range(4)}
    nested = some(rng, Configurations=any_configurations(rng, depth - 1)) if depth else {}
    return [{"Classification": "site", "Properties": properties, **nested}]


def any_instances(rng):
    volume = {"VolumeSpecification": {"VolumeType": "gp3", "SizeInGB": rng.randint(10, 99)}, "VolumesPerInstance": 2}
    machines = some(
        rng,
        BidPrice=rng.choice(["0.10", "1", ".5"]),
        EbsConfiguration={"EbsBlockDeviceConfigs": [volume], "EbsOptimized": False},
        Configurations=any_configurations(rng),
    )
    types = [{"InstanceType": "m5.xlarge", **machines, **some(rng, WeightedCapacity=2, Priority=0.5)}]
    fleets = [
        {"InstanceFleetType": role, "TargetOnDemandCapacity": 1, "TargetSpotCapacity": 0, "InstanceTypeConfigs": types}
        for role in ("MASTER", "CORE")
    ]
    groups = [group("MASTER"), group("CORE", 2, **machines), group("TASK", 0, Name=rng.choice(TEXTS), Market="SPOT")]
    sizes = rng.choice([SIMPLE, {"InstanceGroups": groups}, {"InstanceFleets": fleets}])
    return sizes | some(rng, TerminationProtected=False, Ec2KeyName=rng.choice(TEXTS), Ec2SubnetIds=["subnet-1"])


@pytest.mark.parametrize("seed", range(30))
def test_render_gives_the_request_back(imported, seed):
    rng = random.Random(seed)
    optional = some(
        rng,
        Name=rng.choice(["Nightly ETL (v2)", "010", "\u65e5\u672c"]),
        Tags=[{"Key": "a b", "Value": ""}, {"Key": "null", "Value": "3.10"}],
        Configurations=any_configurations(rng),
        BootstrapActions=[{"Name": "b", "ScriptBootstrapAction": {"Path": "s3://b/b", "Args": rng.sample(TEXTS, 3)}}],
        AdditionalInfo=json.dumps({"a": rng.choice(TEXTS)}),
        AutoTerminationPolicy={"IdleTimeout": 3600},
        VisibleToAllUsers=False,
        OSReleaseLabel="2.0",
    )
    sent = request(any_instances(rng), rng.random() < 0.5, Steps=[any_step(rng, n) for n in range(6)], **optional)
    assert rendered(imported(yaml.safe_dump(sent, sort_keys=False))) == sent
