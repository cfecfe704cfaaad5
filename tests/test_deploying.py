"""The deployment examples, held against the code."""

import ast
import functools
import json
import re
import shlex
from pathlib import Path

import botocore.session
import pytest
import yaml
from botocore import xform_name
from botocore.client import BaseClient

import emr_reconciler
from emr_reconciler.cli.app import load_command
from emr_reconciler.emr.ownership import OWNER_TAG
from emr_reconciler.ledger.s3_lease import RENEW_SECONDS
from tests.support.manifests import cluster, fleet, fleets, group, groups, step

PACKAGE = Path(emr_reconciler.__file__).parent
DOCS = Path(__file__).parents[1] / "docs"
EXAMPLES = DOCS / "deploy"
PREFIXES = {"emr": "elasticmapreduce", "s3": "s3", "secretsmanager": "secretsmanager", "sts": "sts"}
IAM_NAMES = {"s3:HeadObject": "s3:GetObject", "s3:ListObjectsV2": "s3:ListBucket"}
# The first needs no permission. The second is boto3's own, to get credentials; the code only recognises its errors.
NOT_OURS_TO_ALLOW = {"sts:GetCallerIdentity", "sts:AssumeRole"}


def statements(command):
    return json.loads((EXAMPLES / f"iam-{command}.json").read_text())["Statement"]


def allowed(command):
    return {action for statement in statements(command) for action in statement["Action"]}


def action(service, operation):
    name = f"{PREFIXES[service]}:{operation}"
    return IAM_NAMES.get(name, name)


@functools.cache
def operations(service):
    return botocore.session.get_session().get_service_model(service).operation_names


def named_in(sources):
    """Every operation that the sources spell: as a string, or as a client's method."""
    words = set()
    for node in (node for source in sources for node in ast.walk(ast.parse(source))):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            words.add(node.value)
        elif isinstance(node, ast.Attribute) and not ast.unparse(node).startswith("botocore."):
            words.add(node.attr)
    spelled = ((service, each) for service in PREFIXES for each in operations(service))
    return {action(service, each) for service, each in spelled if words & {each, xform_name(each)}} - NOT_OURS_TO_ALLOW


def controller_sources():
    """Without the simulator, which answers calls and makes none."""
    files = (file for file in PACKAGE.rglob("*.py") if "simulator" not in file.parts)
    return [file.read_text() for file in files]


def test_reconcile_is_allowed_exactly_the_operations_that_the_code_names():
    assert allowed("reconcile") - {"iam:PassRole"} == named_in(controller_sources())


@pytest.mark.parametrize("line", ['emr.read("ListInstances")', "s3.delete_object()", 's3.get_paginator("list_parts")'])
def test_a_new_call_would_be_noticed(line):
    assert len(named_in([line]) - allowed("reconcile")) == 1


def test_the_code_makes_no_client_for_a_service_that_is_not_searched():
    assert set(re.findall(r'(?:client|_shared)\((?:session,)?\s*"([\w-]+)"', "".join(controller_sources()))) == set(
        PREFIXES
    )


def test_plan_is_allowed_exactly_what_it_calls_and_launches_carry_the_tag_that_the_policy_asks_for(
    world, moto_services, monkeypatch
):
    s3, secrets = moto_services
    s3.create_bucket(Bucket="acme-emr")
    secrets.create_secret(Name="db", SecretString="a-value")
    world.state = "s3://acme-emr/ledger"
    limits = {"unitType": "Instances", "minimumCapacityUnits": 1, "maximumCapacityUnits": 4}
    policies = {"managedScalingPolicy": {"computeLimits": limits}, "autoTerminationPolicy": {"idleTimeout": 86400}}
    world.apply(
        cluster("groups", instances=groups(group("CORE", 2)), steps=[step("a", "${{ secrets.db }}")], **policies),
        cluster("fleets", instances=fleets(fleet("CORE", 2))),
    )
    launch = world.sent("RunJobFlow")[0]
    [rule] = [each["Condition"] for each in statements("reconcile") if "elasticmapreduce:RunJobFlow" in each["Action"]]
    owner = next(tag["Value"] for tag in launch["Tags"] if tag["Key"] == OWNER_TAG)
    assert rule == {"StringEquals": {f"aws:RequestTag/{OWNER_TAG}": owner}}

    by_hand = world.sim.call("RunJobFlow", **launch | {"Name": "by-hand", "Tags": []})["JobFlowId"]
    world.write(
        cluster("by-hand", lifecycle={"adopt": by_hand}),
        cluster("fleets", instances=fleets(fleet("CORE", 3)), steps=[step("b", "${{ secrets.db }}")]),
        cluster("new"),
    )
    called, make_call = set(), BaseClient._make_api_call

    def recording(client, operation, params):
        called.add(action(client.meta.service_model.service_name, operation))
        return make_call(client, operation, params)

    monkeypatch.setattr(BaseClient, "_make_api_call", recording)
    assert "launch" in world.plan().out
    assert called - NOT_OURS_TO_ALLOW == allowed("plan")


def test_the_lifecycle_rule_keeps_the_lease_under_s3s_advised_number_of_versions(moto_services):
    s3, configuration = moto_services[0], json.loads((EXAMPLES / "s3-lifecycle.json").read_text())
    s3.create_bucket(Bucket="acme-emr")
    s3.put_bucket_lifecycle_configuration(Bucket="acme-emr", LifecycleConfiguration=configuration)
    [rule], a_day = configuration["Rules"], round(86_400 / RENEW_SECONDS)
    assert f"s3://acme-emr/{rule['Filter']['Prefix'].rstrip('/')}" in (EXAMPLES / "kubernetes.yml").read_text()
    assert "Expiration" not in rule  # that would delete the ledger itself
    assert (rule["NoncurrentVersionExpiration"]["NoncurrentDays"] + 2) * a_day < 100_000
    assert f"{a_day:,} times a day" in (DOCS / "deploying.md").read_text()


def example_commands():
    documents = list(yaml.safe_load_all((EXAMPLES / "kubernetes.yml").read_text()))
    yield documents[1]["spec"]["template"]["spec"]["containers"][0]["args"]
    for file in (EXAMPLES / "emr-reconciler.service", EXAMPLES / "pull-request.yml", DOCS / "deploying.md"):
        lines = re.findall(
            r"emr-reconciler ((?:reconcile|plan|validate) [^>`\n]+)", file.read_text().replace("\\\n", "")
        )
        assert lines
        yield from map(shlex.split, lines)


@pytest.mark.parametrize("arguments", list(example_commands()), ids=" ".join)
def test_the_examples_are_valid_command_lines(arguments):
    command = load_command(arguments[0])
    assert command.make_context(arguments[0], arguments[1:]).params["source"] == arguments[1]
