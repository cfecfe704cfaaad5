"""Builders for small valid manifests. Keyword arguments go into `spec`."""

import json

SIMPLE = {"masterInstanceType": "m5.xlarge", "slaveInstanceType": "m5.xlarge", "instanceCount": 3}


def cluster(name="warehouse", /, *, protected=None, instances=None, keep_alive=True, vars=None, id=None, **spec):
    """A long-running cluster. `instances` is merged over simple instances, unless it has groups or fleets."""
    instances = instances or {}
    sized = {} if instances.keys() & {"instanceGroups", "instanceFleets"} else SIMPLE
    settings = {"keepJobFlowAliveWhenNoSteps": keep_alive, "terminationProtected": protected}
    base = {
        "releaseLabel": "emr-7.13.0",
        "applications": ["Spark", "Hive"],
        "logUri": "s3://logs/emr",
        "serviceRole": "EMR_DefaultRole",
        "jobFlowRole": "EMR_EC2_DefaultRole",
        "instances": sized | settings | instances,
    }
    header = {"apiVersion": "emr-reconciler/v1", "kind": "JobFlow", "metadata": {"name": name, "id": id}}
    return header | {"vars": vars, "spec": base | spec}


def job(name="nightly", /, **spec):
    """A transient job."""
    return cluster(name, keep_alive=False, **({"steps": [step("work")]} | spec))


def step(name, *args, **fields):
    return {"name": name, "command": ["run", *(args or [name])], **fields}


def group(role, count, name=None, type="m5.xlarge", **fields):
    return {"instanceRole": role, "instanceCount": count, "instanceType": type, "name": name, **fields}


def groups(*workers):
    return {"instanceGroups": [group("MASTER", 1), *workers]}


def fleet(role, on_demand=None, spot=None, types=("m5.xlarge",), **fields):
    targets = {"targetOnDemandCapacity": on_demand, "targetSpotCapacity": spot}
    configs = [{"instanceType": each} for each in types]
    return {"instanceFleetType": role, **targets, "instanceTypeConfigs": configs, **fields}


def fleets(*workers):
    return {"instanceFleets": [fleet("MASTER", 1), *workers]}


def as_text(manifest):
    return manifest if isinstance(manifest, str) else json.dumps(manifest, indent=1)


def mrjob(stages):
    body = {"script": "s3://code/job.py", "input": "s3://in", "output": "s3://out", "stages": stages}
    return {"name": "count", "mrjob": body}


def resize(count, name="grow"):
    return {"name": name, "resize": {"group": "core", "instanceCount": count}}


def site(**properties):
    return [{"classification": "hive-site", "properties": properties}]
