import json

import botocore.session
import pytest
from botocore.validate import validate_parameters

from emr_reconciler.times import iso
from tests.support.manifests import cluster, fleet, fleets, job, step

DAY = 86_400


def launch(world, name, *args, alive=True, **request):
    """Somebody else's cluster."""
    instances = {"MasterInstanceType": "m5.xlarge", "InstanceCount": 1, "KeepJobFlowAliveWhenNoSteps": alive}
    steps = [{"Name": "s", "ActionOnFailure": "TERMINATE_CLUSTER", "HadoopJarStep": {"Jar": "a.jar", "Args": [*args]}}]
    request = {"Name": name, "ReleaseLabel": "emr-7.13.0", "Instances": instances, "Steps": steps} | request
    return world.sim.call("RunJobFlow", **{"ServiceRole": "role", "JobFlowRole": "profile"} | request)["JobFlowId"]


def described(world, *options):
    result = world.cli("describe", *options)
    assert result.code == 0, result.text
    return {flow["Name"]: flow for flow in json.loads(result.out)["JobFlows"]}


def states(world, *options):
    return {name: flow["ExecutionStatusDetail"]["State"] for name, flow in described(world, *options).items()}


def test_every_kind_of_cluster_fits_the_old_calls_shape(world):
    script = [{"name": "setup", "scriptBootstrapAction": {"path": "s3://b/setup.sh", "args": ["x"]}}]
    jar = {"name": "j", "hadoopJarStep": {"jar": "s3://b/a.jar", "properties": [{"key": "k", "value": "v"}]}}
    world.sim.page_size = 1
    world.apply(
        cluster(protected=True, bootstrapActions=script, steps=[step("a"), jar]),
        cluster("spot", instances=fleets(fleet("CORE", spot=4, types=("r5.xlarge",)))),
        job(),
    )
    launch(world, "single")
    flows = described(world)
    shape = botocore.session.get_session().get_service_model("emr").operation_model("DescribeJobFlows").output_shape
    validate_parameters({"JobFlows": list(flows.values())}, shape)
    assert (len(flows), next(iter(flows))) == (4, "single")
    instances = flows["warehouse"]["Instances"]
    assert (instances["InstanceCount"], instances["TerminationProtected"]) == (3, True)
    assert [each["StepConfig"]["HadoopJarStep"] for each in flows["warehouse"]["Steps"]] == [
        {"Properties": [], "Jar": "command-runner.jar", "Args": ["run", "a"]},
        {"Properties": [{"Key": "k", "Value": "v"}], "Jar": "s3://b/a.jar", "Args": []},
    ]
    assert flows["warehouse"]["BootstrapActions"][0]["BootstrapActionConfig"] == {
        "Name": "setup",
        "ScriptBootstrapAction": {"Path": "s3://b/setup.sh", "Args": ["x"]},
    }
    assert (flows["spot"]["Instances"]["SlaveInstanceType"], flows["spot"]["Instances"]["InstanceCount"]) == (
        "r5.xlarge",
        5,
    )


def test_states_have_their_old_names_and_filters_combine(world):
    done = launch(world, "done", alive=False)
    launch(world, "failed", "simulator:fail", alive=False)
    stopped, stopping = launch(world, "stopped"), launch(world, "stopping")
    world.clock.advance(3600)
    world.sim.call("TerminateJobFlows", JobFlowIds=[stopped])
    world.clock.advance(3600)
    world.sim.call("TerminateJobFlows", JobFlowIds=[stopping])
    launch(world, "new")
    ended = {"done": "COMPLETED", "failed": "FAILED", "stopped": "TERMINATED", "stopping": "SHUTTING_DOWN"}
    assert states(world) == ended | {"new": "STARTING"}
    between = iso(world.clock.now() - 600)
    for options, names in {
        ("--state", "completed"): {"done"},
        ("--state", "TERMINATED,FAILED", "--state", "shutting-down"): {"stopped", "failed", "stopping"},
        ("--id", done, "--id", stopped, "--state", "TERMINATED"): {"stopped"},
        ("--id", done, "--created-after", between): set(),
        ("--created-after", between): {"new"},
        ("--created-before", between): set(ended),
    }.items():
        assert set(states(world, *options)) == names


def test_the_default_window_says_which_live_clusters_it_leaves_out(world):
    ancient = launch(world, "ancient")
    world.clock.advance(50 * DAY)
    launch(world, "old and live"), launch(world, "old and ended", alive=False)
    world.clock.advance(15 * DAY)
    launch(world, "recent", alive=False)
    world.clock.advance(DAY)
    assert set(states(world)) == {"old and live", "recent"}
    assert ancient in world.cli("describe").err
    assert set(states(world, "--state", "WAITING")) == {"ancient", "old and live"}


def test_one_cluster_that_cannot_be_read_spares_the_rest(world):
    first, second = launch(world, "first"), launch(world, "second")
    world.sim.inject("DescribeCluster", "deny")
    result = world.cli("describe", "--id", f"{first},{second},j-NOSUCH")
    assert (result.code, [flow["Name"] for flow in json.loads(result.out)["JobFlows"]]) == (1, ["second"])
    assert f"{first}: AWS denied" in result.err
    assert "j-NOSUCH: EMR does not know it" in result.err


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (("--state", "ledger.db"), "--ledger"),
        (("--created-after", "01/02/2027"), "write 2027-01-04"),
        (("--created-after", "2027-02-01", "--created-before", "2027-01-01"), "later than"),
    ],
)
def test_a_bad_filter_is_a_usage_error(world, options, advice):
    result = world.cli("describe", *options)
    assert (result.code, advice in result.err, world.sim.calls) == (2, True, [])


def test_a_written_out_password_is_masked_in_anyones_cluster(world):
    launch(world, "theirs", "--password", "hunter2", "--copy=hunter2", "kept")
    args = described(world)["theirs"]["Steps"][0]["StepConfig"]["HadoopJarStep"]["Args"]
    assert args == ["--password", "********", "--copy=********", "kept"]


@pytest.mark.parametrize("mishap", [None, "rotated", "secret deleted", "ledger lost"])
def test_our_secrets_are_masked_or_else_every_argument(world, moto_services, mishap):
    moto_services[1].create_secret(Name="db", SecretString="hunter2")
    script = [{"name": "b", "scriptBootstrapAction": {"path": "s3://b/s.sh", "args": ["${{ secrets.db }}"]}}]
    world.sim.fail_steps("load", message="bad login hunter2")
    world.apply(cluster(bootstrapActions=script, steps=[step("load", "-u=${{ secrets.db }}")]))
    blanked = mishap in ("secret deleted", "ledger lost")
    if mishap == "rotated":
        moto_services[1].put_secret_value(SecretId="db", SecretString="another")
    elif mishap == "secret deleted":
        moto_services[1].delete_secret(SecretId="db", ForceDeleteWithoutRecovery=True)
    elif mishap:
        world.lose_ledger()
    result = world.cli("describe")
    args = json.loads(result.out)["JobFlows"][0]["Steps"][0]["StepConfig"]["HadoopJarStep"]["Args"]
    assert args == (["********"] * 2 if blanked else ["run", "-u=********"])
    assert ("hunter2" in result.text, "all arguments are masked" in result.err) == (False, blanked)
