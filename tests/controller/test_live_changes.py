"""What EMR can change in place is changed in place, and drift is put back."""

import pytest

from tests.support.manifests import cluster, fleet, fleets, group, groups, site, step


def managed(maximum, unit="Instances", **more):
    return {"computeLimits": {"unitType": unit, "minimumCapacityUnits": 2, "maximumCapacityUnits": maximum, **more}}


def automatic(maximum):
    alarm = {
        "metricName": "YARNMemoryAvailablePercentage",
        "comparisonOperator": "LESS_THAN",
        "threshold": 15,
        "period": 300,
    }
    rule = {
        "name": "grow",
        "action": {"simpleScalingPolicyConfiguration": {"scalingAdjustment": 1}},
        "trigger": {"cloudWatchAlarmDefinition": alarm},
    }
    return {"constraints": {"minCapacity": 2, "maxCapacity": maximum}, "rules": [rule]}


def edit(world, manifest):
    """The writes that the edit causes. Once they are done, nothing more is."""
    with world.writes() as operations:
        world.apply(manifest)
    world.assert_quiet()
    return operations


def test_console_changes_are_reported_and_put_back_and_their_own_tag_stays(world):
    world.apply(cluster(protected=True, tags={"team": "data"}))
    id = world.cluster.id
    world.sim.call("SetTerminationProtection", JobFlowIds=[id], TerminationProtected=False)
    world.sim.call("AddTags", ResourceId=id, Tags=[{"Key": "team", "Value": "x"}, {"Key": "theirs", "Value": "y"}])
    world.sim.scale(id, "CORE", 9)
    shown = world.plan().out
    assert all(line in shown for line in ("terminationProtected: false -> true", "tags.team: x -> data", "9 -> 2"))
    assert world.once().out.count("update:") == 3
    assert (world.cluster.protected, world.cluster.tags["team"], world.cluster.tags["theirs"]) == (True, "data", "y")
    assert world.counts()["CORE"] == 2


@pytest.mark.parametrize(
    ("before", "after", "operations"),
    [
        ({}, {"protected": True}, ["SetTerminationProtection"]),
        ({"protected": True}, {"protected": False}, ["SetTerminationProtection"]),
        ({"protected": True}, {}, []),
        ({"tags": {"a": "1", "b": "2"}}, {"tags": {"b": "3", "c": ""}}, ["RemoveTags", "AddTags"]),
        ({}, {"stepConcurrencyLevel": 5, "extendedSupport": True}, ["ModifyCluster"] * 2),
        (
            {"instances": {"unhealthyNodeReplacement": True}},
            {"instances": {"unhealthyNodeReplacement": False}},
            ["SetUnhealthyNodeReplacement"],
        ),
        ({}, {"instances": {"instanceCount": 6}}, ["ModifyInstanceGroups"]),
        ({}, {"autoTerminationPolicy": {"idleTimeout": 86_400}}, ["PutAutoTerminationPolicy"]),
        ({"autoTerminationPolicy": {"idleTimeout": 86_400}}, {}, []),
        (
            {"autoTerminationPolicy": {"idleTimeout": 86_400}},
            {"autoTerminationPolicy": "off"},
            ["RemoveAutoTerminationPolicy"],
        ),
        ({"managedScalingPolicy": managed(9)}, {"managedScalingPolicy": "OFF"}, ["RemoveManagedScalingPolicy"]),
        (
            {"managedScalingPolicy": managed(9, maximumOnDemandCapacityUnits=4)},
            {"managedScalingPolicy": managed(9)},
            ["PutManagedScalingPolicy"],
        ),
    ],
)
def test_an_edit_costs_exactly_these_writes(world, before, after, operations):
    world.apply(cluster(**before))
    assert edit(world, cluster(**after)) == operations


def test_keep_alive_is_put_back(world):
    world.sim.step_seconds("slow", 2000)
    world.apply(cluster(steps=[step("slow")]))
    world.sim.call("SetKeepJobFlowAliveWhenNoSteps", JobFlowIds=[world.cluster.id], KeepJobFlowAliveWhenNoSteps=False)
    world.settle(passes=8)
    assert [each.state for each in world.clusters] == ["WAITING"]


def test_a_fleet_target_is_sent_with_both_targets(world):
    world.apply(cluster(instances=fleets(fleet("CORE", 1))))
    assert edit(world, cluster(instances=fleets(fleet("CORE", 2)))) == ["ModifyInstanceFleet"]
    sent = world.sent("ModifyInstanceFleet")[0]["InstanceFleet"]
    assert (sent["TargetOnDemandCapacity"], sent["TargetSpotCapacity"]) == (2, 0)


def test_a_task_fleet_is_added_retyped_and_emptied(world):
    def with_task(*task):
        return cluster(instances=fleets(fleet("CORE", 1), *task))

    world.apply(with_task())
    assert edit(world, with_task(fleet("TASK", spot=4))) == ["AddInstanceFleet"]
    assert edit(world, with_task(fleet("TASK", spot=4, types=["m5.xlarge", "r5.xlarge"]))) == ["ModifyInstanceFleet"]
    assert edit(world, with_task(fleet("TASK", spot=4, types=["r5.xlarge"]))) == ["ModifyInstanceFleet"]
    assert edit(world, with_task()) == ["ModifyInstanceFleet"]
    assert world.sent("ModifyInstanceFleet")[-1]["InstanceFleet"]["TargetSpotCapacity"] == 0


def test_task_groups_are_added_and_emptied_and_other_peoples_are_left(world):
    def with_tasks(*tasks):
        return cluster(instances=groups(group("CORE", 2), *tasks))

    world.apply(with_tasks(group("TASK", 1, "old")))
    theirs = {"Name": "theirs", "InstanceRole": "TASK", "InstanceType": "m5.xlarge", "InstanceCount": 7}
    world.sim.call("AddInstanceGroups", JobFlowId=world.cluster.id, InstanceGroups=[theirs])
    assert edit(world, with_tasks(group("TASK", 3, "new"))) == ["AddInstanceGroups", "ModifyInstanceGroups"]
    assert world.counts() == {"MASTER": 1, "CORE": 2, "old": 0, "new": 3, "theirs": 7}
    assert "instanceGroups[task:new].instanceType" in world.apply(with_tasks(group("TASK", 3, "new", "r5.xlarge"))).out


def test_an_added_group_whose_reply_is_lost_is_added_once(world):
    world.apply(cluster(instances=groups(group("CORE", 2))))
    world.sim.list_lag = 700
    world.sim.inject("AddInstanceGroups", "lose_reply")
    world.apply(cluster(instances=groups(group("CORE", 2), group("TASK", 1, "burst"))))
    assert (world.settle().code, len(world.sent("AddInstanceGroups"))) == (0, 1)


def test_managed_scaling_owns_the_counts(world):
    world.apply(cluster(managedScalingPolicy=managed(14)))
    world.sim.scale(world.cluster.id, "CORE", 14)
    world.assert_quiet()
    assert edit(world, cluster(managedScalingPolicy=managed(20))) == ["PutManagedScalingPolicy"]
    assert edit(world, cluster()) == []


def test_a_groups_automatic_scaling_owns_its_count(world):
    def scaled(policy):
        return cluster(autoScalingRole="scaler", instances=groups(group("CORE", 2, autoScalingPolicy=policy)))

    world.apply(scaled(automatic(14)))
    world.sim.scale(world.cluster.id, "CORE", 14)
    world.assert_quiet()
    assert edit(world, scaled(automatic(20))) == ["PutAutoScalingPolicy"]
    assert edit(world, scaled("off")) == ["RemoveAutoScalingPolicy", "ModifyInstanceGroups"]


def test_a_resize_waits_for_the_cluster_to_be_ready(world):
    world.write(cluster())
    world.once()
    world.write(cluster(instances={"instanceCount": 5}))
    assert (world.once().code, world.sim.count("ModifyInstanceGroups")) == (0, 0)
    world.settle()
    assert world.counts()["CORE"] == 4


def test_a_cluster_that_ends_between_plan_and_call_is_no_failure(world):
    world.apply(cluster())
    world.sim.before("ModifyInstanceGroups", lambda: world.sim.call("TerminateJobFlows", JobFlowIds=[world.cluster.id]))
    world.write(cluster(instances={"instanceCount": 5}))
    assert world.once().code == 0
    assert world.status("warehouse").health == "progressing"


def test_a_resize_that_emr_shows_late_is_sent_once(world):
    world.apply(cluster())
    world.sim.list_lag = 40
    world.write(cluster(instances={"instanceCount": 5}))
    world.settle(every=15)
    assert world.sim.count("ModifyInstanceGroups") == 1


def test_a_suspended_group_is_reported_and_tried_again_only_when_asked(world):
    world.apply(cluster())
    world.sim.arrest_resizes()
    result = world.apply(cluster(instances={"instanceCount": 5}))
    assert (result.code, world.sim.count("ModifyInstanceGroups")) == (3, 1)
    assert "instanceGroups[core] is suspended" in result.out
    world.cli("resolve", "warehouse", "--retry")
    assert (world.settle().code, world.sim.count("ModifyInstanceGroups")) == (0, 2)


def configured(**properties):
    configurations = [{"classification": "hive-site", "properties": properties}]
    return cluster(instances=groups(group("CORE", 2, configurations=configurations)))


def test_a_groups_configuration_changes_live(world):
    world.apply(configured(a="1", b="2", password="first-one"))
    world.assert_quiet()
    for properties in (
        {"a": "9", "b": "2", "password": "first-one"},
        {"a": "9", "password": "first-one"},
        {"a": "9", "password": "second-one"},
    ):
        assert edit(world, configured(**properties)) == ["ModifyInstanceGroups"]
        [sent] = world.sent("ModifyInstanceGroups")[-1]["InstanceGroups"]
        assert (sent["ReconfigurationType"], sent["Configurations"][0]["Properties"]) == ("OVERWRITE", properties)


def test_a_reconfiguration_that_rolls_back_does_not_restart_daemons_for_ever(world):
    world.apply(configured(a="1"))
    world.sim.fail_reconfigurations()
    world.write(configured(a="2"))
    world.settle(every=20)
    result = world.settle(passes=8)
    assert (result.code, world.sim.count("ModifyInstanceGroups")) == (3, 1)
    world.cli("resolve", "warehouse", "--retry")
    assert (world.settle().code, world.sim.count("ModifyInstanceGroups")) == (0, 2)


def test_a_fleet_reconfiguration_is_sent_once_whether_or_not_it_is_rolled_back(world):
    def with_site(value):
        types = [{"instanceType": "m5.xlarge", "configurations": site(a=value)}]
        return cluster(instances=fleets(fleet("CORE", 1, instanceTypeConfigs=types)))

    world.apply(with_site("1"))
    assert (world.apply(with_site("2")).code, world.sim.count("ModifyInstanceFleet")) == (0, 1)
    world.sim.fail_reconfigurations(None)
    world.write(with_site("3"))
    world.settle(every=20)
    assert (world.settle(passes=12).code, world.sim.count("ModifyInstanceFleet")) == (3, 2)
