"""Nothing ends by accident, and each way of ending a cluster on purpose works."""

import re

import pytest

from tests.support.manifests import cluster, job, step

ABSENT = {"state": "absent"}


def many(count, **spec):
    """Each differs from the others, so that none looks like a rename."""
    return [cluster(f"c{number}", logUri=f"s3://logs/{number}", **spec) for number in range(count)]


def test_absent_waits_for_anyones_steps(world):
    world.apply(cluster())
    world.sim.step_seconds("theirs", 5000)
    world.add_foreign_steps("theirs")
    assert world.apply(cluster(lifecycle=ABSENT)).code == 0
    result = world.settle(every=1000)
    assert (result.code, world.live()) == (3, ["warehouse"])
    assert "overdue" in result.out
    assert (world.settle(every=1000).code, world.live(), world.steps()) == (0, [], [("theirs", "COMPLETED")])
    world.assert_quiet()


def test_drain_timeout_bounds_the_wait(world):
    world.sim.step_seconds("slow", 86_400)
    world.apply(cluster(steps=[step("slow")]))
    world.apply(cluster(steps=[step("slow")], lifecycle=ABSENT | {"drainTimeout": "20m"}))
    assert world.live() == ["warehouse"]
    world.settle()
    assert world.live() == []


def test_a_step_that_arrives_just_before_the_call_is_seen(world):
    world.apply(cluster())
    world.write(cluster(lifecycle=ABSENT))
    world.sim.before("ListSteps", lambda: world.sim.before("DescribeCluster", lambda: world.add_foreign_steps("late")))
    world.once()
    assert (world.live(), world.sim.count("TerminateJobFlows")) == (["warehouse"], 0)


@pytest.mark.parametrize("declared", [True, None])
def test_protection_is_lifted_only_by_a_manifest_that_says_so(world, declared):
    world.apply(cluster(protected=True))
    with world.writes() as operations:
        result = world.apply(cluster(protected=declared, lifecycle=ABSENT))
    assert (operations, result.code) == ([], 3)
    assert "terminationProtected: false" in result.out
    world.write(cluster(protected=False, lifecycle=ABSENT))
    with world.writes() as operations:
        world.once()
    assert operations == ["SetTerminationProtection", "TerminateJobFlows"]


def test_present_again_launches_again(world):
    world.apply(cluster(steps=[step("a")]))
    world.apply(cluster(steps=[step("a")], lifecycle=ABSENT))
    world.apply(cluster(steps=[step("a")]))
    assert (len(world.clusters), world.live(), world.started()) == (2, ["warehouse"], ["a"])


def test_a_removed_manifest_is_an_orphan_until_pruned_after_the_grace(world):
    world.apply(*many(2))
    world.remove("c0")
    result = world.settle()
    assert (result.code, world.live()) == (3, ["c0", "c1"])
    world.once("--prune")
    world.clock.advance(100)
    world.once("--prune")
    assert world.live() == ["c0", "c1"]
    world.clock.advance(30)
    assert (world.once("--prune").code, world.live()) == (0, ["c1"])


def test_the_grace_starts_again_each_time_a_file_comes_back(world):
    world.apply(*many(2))
    for _ in range(3):
        world.remove("c0")
        world.once("--prune")
        world.clock.advance(100)
        world.write(many(1)[0])
        world.once("--prune")
        world.clock.advance(100)
    assert world.live() == ["c0", "c1"]


def test_of_three_pruned_the_protected_one_stays_protected(world):
    world.apply(*many(3), cluster("safe", protected=True))
    world.remove("c0", "c1", "safe")
    result = world.settle("--prune")
    assert (result.code, world.live(), world.sim.count("SetTerminationProtection")) == (3, ["c2", "safe"], 0)


def test_one_broken_file_stops_pruning_and_spares_the_rest(world):
    world.apply(*many(20))
    world.write(*many(20, tags={"edit": "yes"}))
    world.write_file("c7.yaml", "apiVersion: emr-reconciler/v1\nkind: JobFlow\nmetadata:\n  name: c7\n spec: {}\n")
    result = world.settle("--prune")
    assert (result.code, len(world.live())) == (1, 20)
    assert "c7.yaml:5:2:" in result.err
    assert sum("edit" in each.tags for each in world.clusters) == 19


def test_an_empty_or_missing_source_ends_nothing_and_the_named_way_works(world):
    world.apply(cluster())
    world.remove("warehouse")
    result = world.settle("--prune")
    assert (result.code, world.live()) == (3, ["warehouse"])
    assert "`lifecycle.state: absent`" in result.out
    world.source.rmdir()
    assert (world.settle("--prune").code, world.live()) == (1, ["warehouse"])
    assert (world.apply(cluster(lifecycle=ABSENT)).code, world.live()) == (0, [])


def test_nine_of_ten_gone_needs_approval_of_exactly_that_set(world):
    world.apply(*many(10))
    world.remove(*(f"c{number}" for number in range(8)))
    stale = re.search(r"`approve (\w+)`", world.settle("--prune").out)[1]
    world.remove("c8")
    result = world.settle("--prune")
    assert (result.code, len(world.live()), world.cli("approve", stale).code) == (3, 10, 1)
    assert world.cli("approve", re.search(r"`approve (\w+)`", result.out)[1]).code == 0
    assert (world.settle("--prune").code, world.live()) == (0, ["c9"])


def test_an_approval_does_not_outlive_its_cause(world):
    world.apply(*many(5))
    for approving in (True, False):
        world.remove("c0", "c1", "c2", "c3")
        digest = re.search(r"`approve (\w+)`", world.settle("--prune").out)[1]
        if approving:
            world.cli("approve", digest)
            world.apply(*many(5), options=["--prune"])
    assert len(world.live()) == 5


def test_replacements_and_prunes_count_together(world):
    recreate = {"lifecycle": {"replace": "recreate"}}
    world.apply(*many(4, **recreate))
    world.write(*many(2, releaseLabel="emr-7.14.0", **recreate))
    world.remove("c2", "c3")
    assert (world.settle("--prune").code, world.sim.count("TerminateJobFlows")) == (3, 0)


def test_a_renamed_cluster_is_neither_pruned_nor_launched_again(world):
    world.apply(cluster("old"))
    world.remove("old")
    with world.writes() as operations:
        assert world.apply(cluster("new"), options=["--prune"]).code == 3
        world.clock.advance(3 * 86_400)
        assert world.settle("--prune").code == 3
        assert world.apply(cluster("new", id="old"), options=["--prune"]).code == 0
    assert operations == []


def test_a_cluster_whose_manifest_this_ledger_never_saw_needs_approval(world):
    world.apply(*many(2))
    world.lose_ledger()
    world.remove("c0")
    world.approve("--prune")
    result = world.settle("--prune")
    assert world.live() == ["c0", "c1"]
    world.cli("approve", re.search(r"`approve (\w+)`", result.out)[1])
    assert (world.settle("--prune").code, world.live()) == (0, ["c1"])


def test_another_owners_cluster_of_the_same_name_is_never_touched(world):
    world.apply(cluster(), options=["--owner", "staging", "--state", world.state.with_name("staging.db")])
    world.approve()
    world.apply(cluster())
    world.apply(cluster(lifecycle=ABSENT), options=["--prune"])
    assert [each.state for each in world.clusters] == ["WAITING", "TERMINATED"]


@pytest.mark.parametrize(
    "edit", [{"lifecycle": {"state": "absent"}}, {"lifecycle": {"replace": "recreate"}, "releaseLabel": "emr-7.12.0"}]
)
def test_a_timeout_still_holds_while_a_cluster_drains(world, edit):
    world.sim.step_seconds("hangs", 30 * 86_400)
    steps = [step("hangs", timeout="30m")]
    world.apply(cluster(steps=steps))
    world.write(cluster(steps=steps, **edit))
    world.settle(passes=12, every=900)
    assert world.clusters[0].state == "TERMINATED"


def test_clusters_that_await_approval_stay_when_one_of_the_set_ends_by_itself(world):
    world.sim.step_seconds("work", 3000)
    world.apply(cluster("kept"), job(), *(cluster(f"c{n}", logUri=f"s3://logs/{n}") for n in range(3)))
    world.remove("nightly", "c0", "c1", "c2")
    assert world.settle("--prune").out.count("`approve ") == 4
    world.settle("--prune", passes=10)
    assert world.live() == ["c0", "c1", "c2", "kept"]


def test_plan_counts_a_termination_that_waits_for_a_step_as_a_change(world):
    world.sim.step_seconds("slow", 3000)
    world.apply(cluster(steps=[step("slow")]))
    world.write(cluster(steps=[step("slow")], lifecycle={"state": "absent"}))
    result = world.plan("--exit-code")
    assert (result.code, "No changes" in result.out) == (4, False), result.out


def test_plan_counts_a_prune_that_waits_for_its_grace_as_a_change(world):
    world.apply(cluster(), cluster("kept", logUri="s3://logs/kept"))
    world.remove("warehouse")
    result = world.plan("--prune", "--exit-code")
    assert (result.code, "No changes" in result.out) == (4, False), result.out


def test_protection_that_is_ignored_and_was_lifted_by_hand_does_not_block(world):
    ignore = {"ignore": ["instances.terminationProtected"]}
    world.apply(cluster(protected=True, lifecycle=ignore))
    world.sim.call("SetTerminationProtection", JobFlowIds=[world.cluster.id], TerminationProtected=False)
    result = world.apply(cluster(protected=False, lifecycle=ignore | {"state": "absent"}))
    assert (result.code, world.live()) == (0, []), result.out
