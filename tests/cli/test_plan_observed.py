import json
import os
import subprocess
import sys
from datetime import datetime
from xml.sax.saxutils import escape

import pytest

from tests.support.manifests import cluster, fleet, fleets, group, groups, job, step
from tests.support.world import run_cli

SCRIPT = [{"name": "b", "scriptBootstrapAction": {"path": "s3://b/s.sh", "args": ["--password", "hunter2"]}}]


def warehouse(core=2, steps=("a",), **spec):
    task = group("TASK", 1, "spot", market="SPOT", configurations=[{"classification": "c", "properties": {"k": "v"}}])
    usual = {"tags": {"team": "data"}, "bootstrapActions": SCRIPT, "autoTerminationPolicy": {"idleTimeout": 90_000}}
    instances = groups(group("CORE", core), task)
    return cluster(instances=instances, steps=[step(name) for name in steps], **usual | spec)


@pytest.fixture
def saved(world, tmp_path):
    def save(*manifests, ledger=False):
        world.apply(*manifests)
        world.settle()
        (file := tmp_path / "emr.json").write_text(world.cli("describe").out)
        if not ledger:
            world.lose_ledger()
        return file

    return save


def planned(world, file):
    calls = len(world.sim.calls)
    result = world.plan("--observed", file, "--output", "json", "--exit-code")
    assert len(world.sim.calls) == calls
    document = json.loads(result.out)
    flow = document["jobFlows"][0]
    changes = {change["path"]: (change["old"], change["new"]) for change in flow["changes"]}
    return result.code, changes, "\n".join([*document["notes"], *(each["text"] for each in flow["findings"])])


@pytest.mark.parametrize("ledger", [False, True])
def test_what_describe_printed_agrees_with_the_manifests(world, saved, ledger):
    spot = cluster("spot", instances=fleets(fleet("CORE", spot=4)) | {"ec2SubnetIds": ["subnet-a", "subnet-b"]})
    file = saved(warehouse(protected=True, stepConcurrencyLevel=2), spot, job(), ledger=ledger)
    result = world.plan("--observed", file, "--exit-code")
    assert (result.code, result.out.splitlines()[-1]) == (0, "No changes: 3 in sync."), result.text
    for field in ("tags", "stepConcurrencyLevel", "instances.instanceFleets", "autoTerminationPolicy"):
        assert field in result.out
    assert ("releaseLabel" in result.out) is not ledger


@pytest.mark.parametrize("ledger", [False, True])
def test_edits_show_as_they_would_against_emr(world, saved, ledger):
    file = saved(warehouse(), ledger=ledger)
    world.write(warehouse(core=4, steps=("a", "b"), protected=True, serviceRole="other"))
    assert planned(world, file)[:2] == (
        3,
        {
            "serviceRole": ("EMR_DefaultRole", "other"),
            "instances.terminationProtected": ("false", "true"),
            "instances.instanceGroups[core].instanceCount": ("2", "4"),
            "steps[b]": (None, "command-runner.jar run b"),
        },
    )


def test_a_recorded_cluster_that_the_file_lacks_is_not_launched_again(world, saved):
    file = saved(cluster(), ledger=True)
    file.write_text('{"JobFlows": []}')
    code, changes, text = planned(world, file)
    assert (code, changes, f"describe --id {world.cluster.id}" in text) == (1, {}, True)
    world.lose_ledger()
    assert "Plan: 1 to launch." in world.plan("--observed", file).out


def test_a_step_sent_since_the_file_was_saved_is_neither_lost_nor_due(world, saved):
    file = saved(cluster(), ledger=True)
    world.write(cluster(steps=[step("late")]))
    world.once()
    world.clock.advance(7200)
    assert planned(world, file)[:2] == (0, {})


@pytest.mark.parametrize(
    ("state", "ledger", "code"), [("WAITING", False, 1), ("WAITING", True, 0), ("FAILED", False, 0)]
)
def test_a_name_must_be_unique_among_the_live_unless_the_id_is_recorded(world, saved, state, ledger, code):
    file = saved(cluster(), ledger=ledger)
    [flow] = json.loads(file.read_text())["JobFlows"]
    twin = flow | {"JobFlowId": "j-TWIN", "ExecutionStatusDetail": flow["ExecutionStatusDetail"] | {"State": state}}
    file.write_text(json.dumps({"JobFlows": [twin, flow]}))
    found, _, text = planned(world, file)
    assert (found, "j-TWIN" in text) == (code, bool(code))


def as_xml(value):
    if isinstance(value, dict):
        return "".join(f"\n<{key}>{as_xml(item)}</{key}>" for key, item in value.items())
    if isinstance(value, list):
        return "".join(f"<member>{as_xml(item)}</member>" for item in value) + "\n"
    return json.dumps(value) if isinstance(value, bool) else escape(str(value))


def with_epoch_times(fields):
    return {key: datetime.fromisoformat(at).timestamp() if "DateTime" in key else at for key, at in fields.items()}


NAMESPACE = 'xmlns="http://elasticmapreduce.amazonaws.com/doc/2009-03-31"'
SPELLINGS = {
    "xml": lambda text: f"<R {NAMESPACE}>{as_xml({'DescribeJobFlowsResult': json.loads(text)})}</R>".encode(),
    "epoch times": lambda text: json.dumps(json.loads(text, object_hook=with_epoch_times)).encode(),
    "a bare list": lambda text: json.dumps(json.loads(text)["JobFlows"]).encode(),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_an_ended_job_of_somebody_elses_is_compared_in_any_spelling(world, saved, spelling):
    file = saved(job(steps=[step("a", "x & y"), step("b")]))
    text = file.read_text()
    for each in world.cluster.steps:
        text = text.replace(each.name, each.name[0])
    file.write_bytes(SPELLINGS[spelling](text))
    assert planned(world, file)[:2] == (0, {})
    world.write(job(steps=[step("a", "x & y"), step("b", "edited")], instances={"masterInstanceType": "r5.xlarge"}))
    code, changes, _ = planned(world, file)
    assert (code, list(changes)) == (4, ["steps[b]", "instances.masterInstanceType"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read"),
        (b"", "emr.json:1:1: not JSON or XML"),
        (b'{"JobFlows": [\n{,', "emr.json:2:2: not JSON or XML"),
        (b'{\n"\xe9": 1}', "emr.json:2: not UTF-8"),
        (b"<a>\n<b></a>", "emr.json:2:6: broken XML (mismatched tag)"),
        (b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "DOCTYPE"),
        (b'{"Cluster": {}}', "no JobFlows list"),
        (b'{"JobFlows": [{"JobFlowId": "j-1"}]}', "JobFlows[0].Name: Field required"),
        (b'{"JobFlows": [7]}', "JobFlows[0]: should be an object"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_file_is_explained(world, tmp_path, content, message):
    world.write(cluster())
    if content is not None:
        (tmp_path / "emr.json").write_bytes(content)
    result = world.plan("--observed", tmp_path / "emr.json")
    assert (result.code, result.out, message in result.err) == (1, "", True), result.err


def test_it_needs_neither_boto3_nor_any_aws_setting(world, saved):
    file = saved(cluster(), ledger=True)
    program = "import sys; sys.modules['botocore'] = None; from emr_reconciler.cli.app import main; main()"
    command = [sys.executable, "-c", program, "plan", world.source, "--observed", file, "--state", world.state]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (0, "No changes: 1 in sync.\n"), result.stderr


def test_steps_that_look_due_without_a_ledger_come_with_a_caution(world, saved):
    file = saved(warehouse())
    assert "no ledger was read" not in run_cli("plan", world.source, "--observed", file).out
    world.write(warehouse(steps=("a", "b")))
    assert "no ledger was read" in run_cli("plan", world.source, "--observed", file).out
