"""`resize` steps, which the controller carries out itself."""

import pytest

from emr_reconciler.state.findings import Reason
from tests.support.manifests import cluster, group, groups, job, resize, step


@pytest.mark.parametrize("cause", ["below replication", "ignored count"])
def test_a_resize_step_that_cannot_finish_calls_for_a_person(world, cause):
    lifecycle = {"ignore": ["instances.instanceCount"]} if cause == "ignored count" else None
    steps = [resize(1 if cause == "below replication" else 8), step("after")]
    world.write(cluster(instances={"instanceCount": 6}, steps=steps, lifecycle=lifecycle))
    result = world.settle(passes=12, every=7200)
    assert (result.code, "overdue" in result.out) == (3, True)


def test_skipping_a_resize_step_after_a_lost_ledger_keeps_its_count(world):
    world.write(cluster(steps=[resize(6)]))
    world.settle(passes=6)
    world.lose_ledger()
    world.approve()
    world.settle()
    assert (world.counts()["CORE"], Reason.RUN_MAY_HAVE_HAPPENED in world.codes("warehouse")) == (6, True)
    world.cli("resolve", "warehouse", "--skip")
    world.settle("--full")
    assert world.counts()["CORE"] == 6


def around_a_resize(**resize):
    return [step("before"), {"name": "grow", "resize": {"group": "core", "instanceCount": 6, **resize}}, step("after")]


@pytest.mark.parametrize("kind", [cluster, job])
def test_a_resize_step_runs_between_its_neighbours(world, kind):
    world.write(kind("etl", steps=around_a_resize()))
    assert world.settle(passes=20, every=50).code == 0
    before, after = world.cluster.steps
    [resize] = [call for call in world.sim.calls if call.operation == "ModifyInstanceGroups"]
    assert before.started_at + 60 <= resize.at <= after.started_at - 120
    assert world.status("etl").health == ("healthy" if kind is cluster else "succeeded")


def test_a_resize_step_stands_until_the_declared_count_is_edited(world):
    world.write(cluster(steps=around_a_resize()))
    world.settle(passes=6)
    world.assert_quiet()
    assert world.counts()["CORE"] == 6
    world.apply(cluster(steps=around_a_resize(), instances={"instanceCount": 4}))
    assert world.counts()["CORE"] == 3


@pytest.mark.parametrize(
    ("choice", "started", "code"),
    [
        ("fail", ["before"], Reason.RUN_FAILED),
        ("wait", ["before"], Reason.RESIZING),
        ("continue", ["before", "after"], Reason.CAPACITY_SUSPENDED),
    ],
)
def test_on_arrested(world, choice, started, code):
    world.sim.arrest_resizes()
    world.write(cluster(steps=around_a_resize(onArrested=choice)))
    world.settle(passes=8)
    assert (world.started(), world.sim.count("ModifyInstanceGroups")) == (started, 1)
    assert code in world.codes("warehouse")
    world.cli("resolve", "warehouse", "--retry")
    assert (world.settle(passes=6).code, world.started()) == (0, ["before", "after"])


def test_the_retry_of_a_resize_step_goes_to_its_own_group_and_to_no_other_that_is_suspended(world):
    def declared(count_of_b, *steps):
        return cluster(
            instances=groups(group("CORE", 2), group("TASK", count_of_b, "b"), group("TASK", 1, "a")), steps=list(steps)
        )

    world.apply(declared(1))
    world.sim.arrest_resizes(times=2)
    world.apply(declared(4))
    world.write(declared(4, {"name": "grow", "resize": {"group": "a", "instanceCount": 6}, "retries": 1}))
    world.settle(passes=8)
    listed = world.sim.call("ListInstanceGroups", ClusterId=world.cluster.id)["InstanceGroups"]
    names = {each["Id"]: each.get("Name") for each in listed}
    resized = [names[sent["InstanceGroups"][0]["InstanceGroupId"]] for sent in world.sent("ModifyInstanceGroups")]
    assert resized == ["b", "a", "a"]
    [finding] = world.status("warehouse").findings
    assert (finding.code, finding.subject) == (Reason.CAPACITY_SUSPENDED, "instances.instanceGroups[task:b]")
