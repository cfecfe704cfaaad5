"""The AWS CLI and `render` give EMR the same steps. docs/steps.md lists the differences that are meant."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from emr_reconciler.safe_crt import WITHOUT_RNDR
from tests.support.rendering import AMI, render

AWS = shutil.which("aws", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
pytestmark = pytest.mark.skipif(not AWS, reason="needs the AWS CLI")

# Ours, and the same step in the CLI's words.
PAIRS = [
    (
        {"hadoopJarStep": {"jar": "s3n://b/j.jar", "mainClass": "a.Main", "args": ["x y"], "properties": {"k": "v"}}},
        {"Type": "CUSTOM_JAR", "Jar": "s3n://b/j.jar", "MainClass": "a.Main", "Args": "'x y'", "Properties": "k=v"},
    ),
    (
        {"hive": {"script": "s3://b/q.hql", "variables": {"DAY": "2027-01-04"}, "args": ["-v"]}},
        {"Type": "HIVE", "Args": "-f s3://b/q.hql -d DAY=2027-01-04 -v"},
    ),
    (
        {"pig": {"script": "s3://b/r.pig", "variables": {"IN": "s3://b/in"}}},
        {"Type": "PIG", "Args": "-f s3://b/r.pig -p IN=s3://b/in -p E_PARALLELS=8"},
    ),
    (
        {
            "streaming": {
                "input": ["s3://b/1", "s3://b/2"],
                "output": "s3://b/out",
                "mapper": "s3://b/m.py -v",
                "combiner": "uniq",
                "reducer": "aggregate",
                "properties": {"k": "v"},
                "args": ["-cmdenv", "A=1"],
            }
        },
        {
            "Type": "STREAMING",
            "Args": "-D k=v -files s3://b/m.py -cmdenv A=1 -input s3://b/1 -input s3://b/2 -output s3://b/out"
            " -mapper 'm.py -v' -combiner uniq -reducer aggregate",
        },
    ),
    (
        {
            "spark": {
                "application": "s3://b/app.jar",
                "mainClass": "a.Main",
                "deployMode": "cluster",
                "conf": {"k": "v"},
                "jars": ["s3://b/1.jar", "s3://b/2.jar"],
                "pyFiles": "s3://b/p.zip",
                "files": "s3://b/f",
                "args": ["10"],
            }
        },
        {
            "Type": "SPARK",
            "Args": "--deploy-mode cluster --class a.Main --conf k=v --jars s3://b/1.jar,s3://b/2.jar"
            " --py-files s3://b/p.zip --files s3://b/f s3://b/app.jar 10",
        },
    ),
]


def aws_emr(url, *arguments):
    # In most regions version 1 of the CLI overrides AWS_ENDPOINT_URL with EMR's real address. The option prevails.
    settings = ("--endpoint-url", url, "--region", "eu-west-1", "--output", "json")
    return json.loads(subprocess.check_output([AWS, *settings, "emr", *arguments], env=os.environ | WITHOUT_RNDR))


def work(steps):
    return [step["HadoopJarStep"] for step in steps]


@pytest.mark.parametrize(
    ("spec", "options"),
    [
        ({}, "--release-label emr-7.13.0 --applications Name=Hadoop Name=Hive Name=Pig Name=Spark"),
        (AMI, "--ami-version 3.11.0 --applications Name=Hive Name=Pig"),
    ],
    ids=["release", "ami"],
)
def test_the_same_steps_reach_emr(world, tmp_path, spec, options):
    script = {"path": "s3://b/setup.sh", "args": ["a", "b"]}
    ours = render(
        tmp_path / "source",
        steps=[{"name": f"step {number}", **body} for number, (body, _) in enumerate(PAIRS)],
        bootstrapActions=[{"name": "setup", "scriptBootstrapAction": script}],
        debugging=True,
        **spec,
    )
    steps = json.dumps([step | {"Args": shlex.split(step["Args"])} for _, step in PAIRS])
    common = (
        "--instance-type m5.xlarge --instance-count 3 --service-role r --ec2-attributes InstanceProfile=p"
        " --log-uri s3://logs/emr --enable-debugging --bootstrap-actions Name=setup,Path=s3://b/setup.sh,Args=[a,b]"
    )
    cluster_id = aws_emr(world.url, "create-cluster", *options.split(), *common.split(), "--steps", steps)["ClusterId"]
    aws_emr(world.url, "add-steps", "--cluster-id", cluster_id, "--steps", steps)

    [launch], [added] = world.sent("RunJobFlow"), world.sent("AddJobFlowSteps")
    assert work(ours["Steps"]) == work(launch["Steps"])
    assert work(ours["Steps"][-len(PAIRS) :]) == work(added["Steps"])
    assert ours["BootstrapActions"] == launch["BootstrapActions"]
    setup = slice(-len(PAIRS))
    assert [step["Name"] for step in ours["Steps"][setup]] == [step["Name"] for step in launch["Steps"][setup]]
