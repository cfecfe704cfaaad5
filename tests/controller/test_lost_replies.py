"""EMR accepted a request and we never heard, or we sent one that EMR never got."""

from unittest import mock

import pytest

from emr_reconciler.aws.emr import Emr
from emr_reconciler.emr.operations import Operation
from emr_reconciler.state.findings import Reason
from tests.support.manifests import cluster, job, step

UNANSWERED = ["lose_reply", "error_after"]


@pytest.mark.parametrize("kind", [cluster, job])
@pytest.mark.parametrize("fault", UNANSWERED)
@pytest.mark.parametrize("lag", [0, 900])
def test_a_launch_without_a_reply_is_found(world, kind, fault, lag):
    world.sim.list_lag = lag
    world.sim.inject("RunJobFlow", fault)
    world.write(kind("etl", steps=[step("a")]))
    assert world.settle(passes=10).code == 0
    assert (world.sim.count("RunJobFlow"), world.started()) == (1, ["a"])
    world.assert_quiet()


def test_without_lag_it_is_found_in_the_same_run(world):
    world.sim.inject("RunJobFlow", "lose_reply")
    world.write(cluster(steps=[step("a")]))
    assert (world.once().code, world.steps()) == (0, [("a", "PENDING")])


@pytest.mark.parametrize("fault", UNANSWERED)
def test_steps_without_a_reply_are_found_and_later_ones_keep_their_order(world, fault):
    world.apply(cluster())
    world.sim.list_lag = 700
    world.sim.inject("AddJobFlowSteps", fault)
    world.write(cluster(steps=[step("a")]))
    world.once()
    world.write(cluster(steps=[step("a"), step("b")], protected=True))
    world.once()
    assert (world.cluster.protected, len(world.cluster.steps)) == (True, 1)
    assert (world.settle(passes=8).code, world.started()) == (0, ["a", "b"])


def test_a_cluster_that_never_appears_is_launched_again_after_the_settle_window(world):
    world.sim.inject("RunJobFlow", "drop")
    world.write(cluster())
    world.settle("--settle", "30m", passes=6)
    assert world.clusters == []
    assert (world.settle("--settle", "30m").code, len(world.clusters)) == (0, 1)


def test_a_late_twin_is_reported_and_gets_no_steps(world):
    world.sim.list_lag = 2000
    world.sim.inject("RunJobFlow", "lose_reply")
    world.write(cluster(steps=[step("a")]))
    result = world.settle(passes=14)
    twin, _ = world.clusters
    assert (result.code, world.started(), twin.steps, twin.state) == (3, ["a"], [], "WAITING")
    assert f"twin: {twin.id}" in result.out
    world.sim.call("TerminateJobFlows", JobFlowIds=[twin.id])
    assert world.settle().code == 0


def test_a_console_clone_with_our_tags_is_never_taken_over(world):
    world.apply(cluster())
    world.sim.call("RunJobFlow", **world.cluster.request)
    assert world.apply(cluster(lifecycle={"state": "absent"})).code == 3
    assert [each.state for each in world.clusters] == ["TERMINATED", "WAITING"]


@pytest.mark.parametrize(("kind", "operation"), [(job, "RunJobFlow"), (cluster, "AddJobFlowSteps")])
@pytest.mark.parametrize(("verdict", "started"), [("--retry", ["a"]), ("--skip", [])])
def test_work_that_cannot_be_established_is_held_for_resolve(world, kind, operation, verdict, started):
    world.sim.inject(operation, "drop")
    world.write(kind("etl", steps=[step("a")]))
    result = world.settle(passes=8)
    assert (result.code, world.sim.count(operation)) == (3, 1)
    assert Reason.RUN_MAY_HAVE_HAPPENED in world.codes("etl")
    world.apply(kind("etl", steps=[step("a", "an edit is no verdict")]))
    assert world.sim.count(operation) == 1
    world.cli("resolve", "etl", verdict)
    assert (world.settle().code, world.started()) == (0, started)


@pytest.mark.parametrize(("kind", "operation"), [(job, "RunJobFlow"), (cluster, "AddJobFlowSteps")])
def test_on_unknown_retry_needs_nobody(world, kind, operation):
    world.sim.inject(operation, "drop")
    world.write(kind("etl", steps=[step("a", onUnknown="retry")]))
    assert (world.settle(passes=10).code, world.started()) == (0, ["a"])


def test_a_job_that_was_held_is_recovered_if_it_appears_after_all(world):
    world.sim.list_lag = 1700
    world.sim.inject("RunJobFlow", "lose_reply")
    world.write(job())
    assert world.settle(passes=6).code == 3
    assert (world.settle(passes=6).code, len(world.clusters), world.status("nightly").health) == (0, 1, "succeeded")


@pytest.mark.parametrize("operation", ["RunJobFlow", "AddJobFlowSteps", "ListClusters", "DescribeCluster", "ListSteps"])
def test_throttling_is_waited_out_in_the_same_run(world, operation):
    world.sim.inject(operation, "throttle", times=4)
    world.write(cluster(steps=[step("a")]))
    assert (world.once().code, len(world.clusters), world.steps()) == (0, 1, [("a", "PENDING")])


def test_a_job_that_emr_forgot_before_we_looked_is_held(world):
    world.write(job())
    world.once()
    world.clock.advance(90 * 86_400)
    assert (world.settle(passes=6).code, world.sim.count("RunJobFlow")) == (3, 1)


def test_one_answer_that_a_cluster_is_unknown_launches_no_second(world):
    world.apply(cluster())
    world.clock.advance(7200)
    with mock.patch.object(Emr, "observe", says_it_is_unknown):
        world.once()
    assert (world.settle(passes=8).code, len(world.clusters)) == (0, 1)


def says_it_is_unknown(emr, seen, part, settled_step=None):
    yield Operation.DESCRIBE_CLUSTER
    seen.read[part] = 0


def test_a_twin_whose_tags_are_removed_is_no_longer_reported(world):
    world.apply(cluster())
    twin = world.sim.call("RunJobFlow", **world.sent("RunJobFlow")[0])["JobFlowId"]
    assert "or remove its emr-reconciler tags" in world.settle().out
    world.sim.call("RemoveTags", ResourceId=twin, TagKeys=list(world.cluster.tags))
    world.clock.advance(3600)
    world.assert_quiet()


def test_a_late_twin_is_not_terminated_with_the_job_flows_cluster(world):
    world.sim.inject("RunJobFlow", "lose_reply")
    world.sim.list_lag = 3000
    world.write(cluster())
    result = world.settle(passes=20)
    world.sim.clear_faults()
    assert (result.code, Reason.DUPLICATE_CLUSTER in world.codes("warehouse")) == (3, True)
    world.apply(cluster(lifecycle={"state": "absent"}))
    world.settle()
    assert [each.state for each in world.clusters] == ["WAITING", "TERMINATED"]
