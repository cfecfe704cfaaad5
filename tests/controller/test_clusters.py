"""Long-running clusters: launch, fixed fields, replacement, and coming back after an end."""

import pytest

from emr_reconciler.simulator import Timings
from emr_reconciler.state.findings import Reason
from tests.support.manifests import cluster, group, groups, step


def test_a_cluster_launches_without_steps_and_gets_them_in_the_same_run(world):
    world.write(cluster(steps=[step("a"), step("b")], tags={"team": "data"}))
    with world.writes() as operations:
        result = world.once()
    assert (operations, result.code) == (["RunJobFlow", "AddJobFlowSteps"], 0)
    assert "Steps" not in world.cluster.request
    assert world.cluster.tags.items() >= {"team": "data", "emr-reconciler/id": "warehouse"}.items()
    world.settle()
    assert world.steps() == [("a", "COMPLETED"), ("b", "COMPLETED")]
    assert (world.status("warehouse").health, world.status("warehouse").sync) == ("healthy", "in sync")
    world.assert_quiet()


@pytest.mark.parametrize("world", [Timings(starting=45 * 60)], indirect=True)
def test_a_slow_start_is_one_launch(world):
    world.write(cluster(steps=[step("a")]))
    for _ in range(9):
        assert world.once().code == 0
        assert world.cluster.state == "STARTING"
        world.clock.advance(290)
    assert world.sim.count("RunJobFlow") == world.sim.count("AddJobFlowSteps") == 1


@pytest.mark.parametrize(
    "respelled",
    [
        {"logUri": "s3n://logs/emr/"},
        {"applications": ["hive", {"Name": "SPARK", "Version": "3.5"}]},
        {"visibleToAllUsers": False},
        {"instances": groups(group("core", 2, market="on-demand"))},
    ],
)
def test_another_spelling_is_no_diff(world, respelled):
    world.apply(cluster())
    world.write(cluster(**respelled))
    world.assert_quiet()


def test_a_rename_with_a_pinned_id_is_no_diff(world):
    world.apply(cluster())
    world.remove("warehouse")
    world.write(cluster("lake", id="warehouse"))
    world.assert_quiet("--prune", "--prune-after", "0s")
    assert world.status("warehouse").name == "lake"


@pytest.mark.parametrize(
    ("edit", "field"),
    [
        ({"logUri": "s3://other/emr"}, "logUri"),
        ({"instances": {"serviceAccessSecurityGroup": "sg-2"}}, "instances.serviceAccessSecurityGroup"),
        ({"instances": {"slaveInstanceType": "r5.xlarge"}}, "instances.slaveInstanceType"),
        ({"name": "renamed"}, "name"),
    ],
)
def test_a_fixed_field_blocks_while_live_changes_go_on(world, edit, field):
    world.apply(cluster())
    world.write(cluster(tags={"team": "data"}, steps=[step("a")], **edit))
    with world.writes() as operations:
        result = world.settle()
    assert sorted(operations) == ["AddJobFlowSteps", "AddTags"]
    assert result.code == 3
    assert f"blocked: {field} cannot change" in result.out
    assert world.status("warehouse").sync == "blocked"


def test_an_ignored_field_is_not_compared(world):
    world.apply(cluster(protected=True))
    world.write(cluster(logUri="s3://other", protected=False, lifecycle={"ignore": ["logUri", "instances"]}))
    world.assert_quiet()


def test_a_step_is_not_sent_to_a_cluster_that_lacks_its_application(world):
    world.apply(cluster())
    pig = {"name": "report", "pig": {"script": "s3://code/r.pig"}}
    result = world.apply(cluster(applications=["Spark", "Hive", "Pig"], steps=[pig]))
    assert world.steps() == []
    assert "needs Pig" in result.out


def test_recreate_drains_terminates_and_relaunches(world):
    steps = [step("setup", run="perCluster"), step("done"), step("running"), step("queued")]
    world.sim.step_seconds("running", 3000)
    world.apply(cluster(steps=steps))
    world.write(cluster(steps=steps, releaseLabel="emr-7.14.0", lifecycle={"replace": "recreate"}))
    world.settle()
    assert world.cluster.state == "RUNNING"
    world.settle(passes=12)
    old, new = world.clusters
    assert (old.state, new.state, new.request["ReleaseLabel"]) == ("TERMINATED", "WAITING", "emr-7.14.0")
    assert world.started() == ["setup", "done", "running", "setup", "queued"]
    world.assert_quiet()


def test_a_file_cut_short_does_not_replace_a_cluster(world):
    whole = cluster(lifecycle={"replace": "recreate"})
    world.apply(whole)
    world.write(cluster(lifecycle={"replace": "recreate"}, logUri=None))
    world.once()
    world.clock.advance(60)
    world.apply(whole)
    assert [each.state for each in world.clusters] == ["WAITING"]


def test_a_protected_cluster_is_not_replaced(world):
    world.apply(cluster(protected=True))
    result = world.apply(cluster(releaseLabel="emr-7.14.0", lifecycle={"replace": "recreate"}))
    assert (result.code, len(world.clusters), world.cluster.protected) == (3, 1, True)


def test_a_cluster_that_died_comes_back_and_once_steps_do_not_repeat(world):
    world.apply(cluster(steps=[step("setup", run="perCluster"), step("load")]))
    world.clock.advance(7200)
    world.sim.kill(world.cluster.id)
    world.settle(passes=5)
    assert world.started() == ["setup", "load", "setup"]


def test_failed_launches_are_spaced_and_then_stall(world):
    world.sim.fail_launches(message="bootstrap action 1 returned 2")
    world.write(cluster(steps=[step("a")]))
    result = world.settle(passes=30, every=90)
    launches = [call.at for call in world.sim.calls if call.operation == "RunJobFlow"]
    assert len(launches) == 3
    assert launches[2] - launches[1] > launches[1] - launches[0]
    assert result.code == 3
    assert "stalled after 3 failed launches (BOOTSTRAP_FAILURE: bootstrap action 1 returned 2" in result.out
    world.sim.fail_launches(times=0)
    assert world.cli("resolve", "warehouse", "--retry").code == 0
    assert world.settle().code == 0
    assert world.started() == ["a"]


def test_a_launch_that_works_the_third_time_runs_its_steps_once(world):
    world.sim.fail_launches(times=2)
    world.write(cluster(steps=[step("a")]))
    assert world.settle(passes=10).code == 0
    assert (len(world.clusters), world.started()) == (3, ["a"])


def test_a_refused_launch_is_reported_and_an_edit_tries_again_at_once(world):
    world.write(cluster(releaseLabel="emr-99.0.0"))
    assert "The supplied release label is invalid" in world.once().text
    world.write(cluster())
    assert (world.once().code, len(world.clusters)) == (0, 1)


def test_an_idle_cluster_stays_down_until_a_step_is_due(world):
    idle = {"autoTerminationPolicy": {"idleTimeout": 600}}
    setup = step("setup", run="perCluster")
    world.apply(cluster(steps=[setup, step("a")], **idle))
    assert world.settle(passes=8).code == 0
    assert [each.state for each in world.clusters] == ["TERMINATED"]
    world.apply(cluster(steps=[setup, step("a"), step("b")], **idle))
    assert world.started() == ["setup", "a", "setup", "b"]


def test_suspend_changes_nothing(world):
    world.apply(cluster())
    world.write(cluster(protected=True, steps=[step("a")], lifecycle={"suspend": True, "state": "absent"}))
    world.assert_quiet()
    assert world.status("warehouse").health == "suspended"


def test_a_cluster_whose_tags_were_removed_is_left_alone(world):
    world.apply(cluster(steps=[step("a")]))
    world.sim.call("RemoveTags", ResourceId=world.cluster.id, TagKeys=["emr-reconciler/owner"])
    with world.writes() as operations:
        result = world.apply(cluster(protected=True, steps=[step("a")]))
    assert (operations, result.code) == ([], 3)
    assert world.apply(cluster(steps=[step("a")], lifecycle={"adopt": world.cluster.id})).code == 0
    assert (len(world.clusters), world.started()) == (1, ["a"])


def test_a_cluster_seen_to_have_ended_before_the_list_arrives_is_launched_in_the_same_run(world):
    world.apply(cluster())
    world.clock.advance(7200)
    world.sim.kill(world.cluster.id)
    world.clock.advance(300)
    world.sim.inject("ListClusters", "error")
    world.once()
    assert len(world.clusters) == 2


def test_a_slow_set_up_step_that_ends_its_cluster_stalls(world):
    world.sim.step_seconds("setup", 4000)
    world.sim.fail_steps("setup")
    world.write(cluster(steps=[step("setup", run="perCluster", actionOnFailure="TERMINATE_CLUSTER")]))
    world.settle(passes=8, every=5000)
    assert (len(world.clusters), Reason.LAUNCHES_STALLED in world.codes("warehouse")) == (3, True)


def joining(*args):
    return {"bootstrapActions": [{"scriptBootstrapAction": {"path": "s3://code/join.sh", "args": list(args)}}]}


@pytest.mark.parametrize(
    ("whole", "cut"),
    [({"applications": ["Spark", "Hive"]}, {"applications": ["Spark"]}), (joining("a", "b"), joining("a"))],
)
def test_a_list_that_is_cut_short_waits_before_it_replaces_the_cluster(world, whole, cut):
    world.apply(cluster(lifecycle={"replace": "recreate"}, **whole))
    world.write(cluster(lifecycle={"replace": "recreate"}, **cut))
    with world.writes() as operations:
        world.once()
    assert operations == []
