"""RunJobFlow requests as other tools send them, and readers for what the import made of them."""

import json

import yaml

from tests.support.world import run_cli

SCRIPT_RUNNER = "s3://us-east-1.elasticmapreduce/libs/script-runner/script-runner.jar"
SIMPLE = {"MasterInstanceType": "m5.xlarge", "SlaveInstanceType": "m5.xlarge", "InstanceCount": 3}


def request(instances=SIMPLE, keep_alive=True, **fields):
    return {
        "Name": "handmade",
        "ReleaseLabel": "emr-7.13.0",
        "Applications": [{"Name": name} for name in ("Hadoop", "Hive", "Pig", "Spark")],
        "LogUri": "s3://logs/emr/",
        "ServiceRole": "EMR_DefaultRole",
        "JobFlowRole": "EMR_EC2_DefaultRole",
        "Instances": instances | {"KeepJobFlowAliveWhenNoSteps": keep_alive},
    } | fields


def step(name, *args, jar="command-runner.jar", on_failure="CONTINUE"):
    return {"Name": name, "ActionOnFailure": on_failure, "HadoopJarStep": {"Jar": jar, "Args": list(args or ["run"])}}


def group(role, count=1, **fields):
    return {"InstanceRole": role, "InstanceType": "m5.xlarge", "InstanceCount": count, **fields}


def spec(result):
    return yaml.safe_load(result.out)["spec"]


def rendered(result):
    rendering = run_cli("render", result.file)
    assert rendering.code == 0, result.err + rendering.text
    return json.loads(rendering.out)
