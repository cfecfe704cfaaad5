import pytest

from emr_reconciler.simulator import ServiceError
from tests.simulator.emr_requests import READY, fleet, group, step


def size(item):
    return item["Status"]["State"], item["RequestedInstanceCount"], item["RunningInstanceCount"]


def site(**properties):
    return [{"Classification": "yarn-site", "Properties": properties}]


def test_a_resize_shows_late_and_a_new_one_supersedes_it(emr, clock):
    cluster_id = emr.launch_and_wait()
    emr.modify_group(cluster_id, "CORE", InstanceCount=5)
    assert size(emr.group(cluster_id, "CORE")) == ("RUNNING", 5, 2)
    clock.advance(60)
    emr.modify_group(cluster_id, "CORE", InstanceCount=7)
    clock.advance(119)
    assert size(emr.group(cluster_id, "CORE")) == ("RESIZING", 7, 2)
    clock.advance(1)
    assert size(emr.group(cluster_id, "CORE")) == ("RUNNING", 7, 7)


def test_an_arrested_resize_is_retried_by_sending_the_count_again(emr, sim, clock):
    cluster_id = emr.launch_and_wait()
    sim.arrest_resizes()
    for expected in (("SUSPENDED", 5, 2), ("RUNNING", 5, 5)):
        emr.modify_group(cluster_id, "CORE", InstanceCount=5)
        clock.advance(120)
        assert size(emr.group(cluster_id, "CORE")) == expected


def test_core_shrinks_after_running_work_and_not_below_replication(emr, clock):
    steps = [step(args=["simulator:seconds=500"])]
    cluster_id = emr.launch_and_wait(groups=[group("MASTER"), group("CORE", 10)], Steps=steps)
    emr.modify_group(cluster_id, "CORE", InstanceCount=1)
    clock.advance(499)
    assert size(emr.group(cluster_id, "CORE")) == ("RESIZING", 1, 10)
    clock.advance(1)
    assert size(emr.group(cluster_id, "CORE")) == ("RUNNING", 1, 3)


def test_groups_change_only_on_a_ready_cluster_and_atomically(emr, clock):
    cluster_id = emr.launch()
    with pytest.raises(ServiceError, match="only be modified when the cluster is running or waiting"):
        emr.modify_group(cluster_id, "CORE", InstanceCount=5)
    clock.advance(READY)
    changes = [
        {"InstanceGroupId": emr.group(cluster_id, role)["Id"], "InstanceCount": 3} for role in ("CORE", "MASTER")
    ]
    with pytest.raises(ServiceError, match="cannot be resized"):
        emr("ModifyInstanceGroups", InstanceGroups=changes)
    assert size(emr.group(cluster_id, "CORE")) == ("RUNNING", 2, 2)


def test_an_added_group_provisions_and_scaling_moves_it(emr, sim, clock):
    cluster_id = emr.launch_and_wait()
    reply = emr("AddInstanceGroups", JobFlowId=cluster_id, InstanceGroups=[group("TASK", 4)])
    assert reply["InstanceGroupIds"] == [emr.group(cluster_id, "TASK")["Id"]]
    clock.advance(119)
    assert size(emr.group(cluster_id, "TASK")) == ("PROVISIONING", 4, 0)
    clock.advance(1)
    sim.scale(cluster_id, "TASK", 9)
    assert size(emr.group(cluster_id, "TASK")) == ("RUNNING", 9, 4)


def test_reconfiguration_waits_for_a_resize_merges_and_rolls_back(emr, sim, clock):
    def configured():
        core = emr.group(cluster_id, "CORE")
        return (
            core["Status"]["State"],
            core["ConfigurationsVersion"],
            core["LastSuccessfullyAppliedConfigurationsVersion"],
            core["LastSuccessfullyAppliedConfigurations"],
        )

    cluster_id = emr.launch_and_wait(groups=[group("MASTER"), group("CORE", Configurations=site(a="1"))])
    emr.modify_group(cluster_id, "CORE", InstanceCount=3, Configurations=site(b="2"), ReconfigurationType="MERGE")
    clock.advance(120)
    assert configured() == ("RECONFIGURING", 1, 0, site(a="1"))
    clock.advance(60)
    assert configured() == ("RUNNING", 1, 1, site(a="1", b="2"))
    sim.fail_reconfigurations()
    for expected in (("RUNNING", 2, 1, site(a="1", b="2")), ("RUNNING", 3, 3, site(c="3"))):
        emr.modify_group(cluster_id, "CORE", Configurations=site(c="3"))
        clock.advance(60)
        assert configured() == expected


def test_fleets(emr, clock):
    cluster_id = emr.launch_and_wait(fleets=[fleet("MASTER"), fleet("CORE", 2)])
    with pytest.raises(ServiceError, match=r"InvalidRequestException.*mutually exclusive"):
        emr("ListInstanceGroups", ClusterId=cluster_id)
    fleet_id = emr("AddInstanceFleet", ClusterId=cluster_id, InstanceFleet=fleet("TASK"))["InstanceFleetId"]
    with pytest.raises(ServiceError, match="role TASK"):
        emr("AddInstanceFleet", ClusterId=cluster_id, InstanceFleet=fleet("TASK"))
    change = {"InstanceFleetId": fleet_id, "TargetSpotCapacity": 6}
    with pytest.raises(ServiceError, match="Both"):
        emr("ModifyInstanceFleet", ClusterId=cluster_id, InstanceFleet=change)
    emr("ModifyInstanceFleet", ClusterId=cluster_id, InstanceFleet=change | {"TargetOnDemandCapacity": 0})
    clock.advance(120)
    task = emr.fleet(cluster_id, "TASK")
    assert (task["ProvisionedOnDemandCapacity"], task["ProvisionedSpotCapacity"]) == (0, 6)
    [specification] = task["InstanceTypeSpecifications"]
    assert (specification["WeightedCapacity"], specification["BidPriceAsPercentageOfOnDemandPrice"]) == (
        1,
        100,
    )


def test_a_fleet_takes_time_to_reconfigure_and_rolls_back(emr, sim, clock):
    cluster_id = emr.launch_and_wait(fleets=[fleet("MASTER"), fleet("CORE", 2)])

    def send(**fields):
        change = {"InstanceTypeConfigs": [{"InstanceType": "m5.xlarge", **fields}]}
        change["InstanceFleetId"] = emr.fleet(cluster_id, "CORE")["Id"]
        emr("ModifyInstanceFleet", ClusterId=cluster_id, InstanceFleet=change)

    def after(seconds):
        clock.advance(seconds)
        core = emr.fleet(cluster_id, "CORE")
        return core["Status"]["State"], core["InstanceTypeSpecifications"][0]["Configurations"]

    send(Configurations=site(a="1"))
    assert [after(0), after(600)] == [("RECONFIGURING", site(a="1")), ("RUNNING", site(a="1"))]
    sim.fail_reconfigurations()
    send(Configurations=site(a="2"))
    assert [after(0), after(600)] == [("RECONFIGURING", site(a="2")), ("RUNNING", site(a="1"))]
    send(WeightedCapacity=2)
    assert after(0) == ("RUNNING", site(a="1"))


def test_three_masters_are_reconfigured_only_from_5_27(emr):
    cluster_id = emr.launch_and_wait(ReleaseLabel="emr-5.26.0", groups=[group("MASTER", 3), group("CORE", 4)])
    with pytest.raises(ServiceError, match="Reconfiguration is not supported"):
        emr.modify_group(cluster_id, "CORE", Configurations=site(a="1"))


def test_an_auto_scaling_policy_gains_a_status_and_a_dimension(emr):
    cluster_id = emr.launch_and_wait(AutoScalingRole="scaler")
    alarm = {"ComparisonOperator": "LESS_THAN", "MetricName": "Memory", "Period": 300, "Threshold": 15}
    rule = {
        "Name": "out",
        "Action": {"SimpleScalingPolicyConfiguration": {"ScalingAdjustment": 1}},
        "Trigger": {"CloudWatchAlarmDefinition": alarm},
    }
    target = {"ClusterId": cluster_id, "InstanceGroupId": emr.group(cluster_id, "CORE")["Id"]}
    policy = {"Constraints": {"MinCapacity": 1, "MaxCapacity": 5}, "Rules": [rule]}
    emr("PutAutoScalingPolicy", **target, AutoScalingPolicy=policy)
    echoed = emr.group(cluster_id, "CORE")["AutoScalingPolicy"]
    assert echoed["Status"]["State"] == "ATTACHED"
    assert echoed["Rules"][0]["Trigger"]["CloudWatchAlarmDefinition"]["Dimensions"][0]["Key"] == "JobFlowId"
    emr("RemoveAutoScalingPolicy", **target)
    assert "AutoScalingPolicy" not in emr.group(cluster_id, "CORE")


def test_managed_scaling_is_read_back_with_defaults(emr):
    cluster_id = emr.launch()
    limits = {"UnitType": "Instances", "MinimumCapacityUnits": 1, "MaximumCapacityUnits": 8}
    emr("PutManagedScalingPolicy", ClusterId=cluster_id, ManagedScalingPolicy={"ComputeLimits": limits})
    echoed = emr("GetManagedScalingPolicy", ClusterId=cluster_id)["ManagedScalingPolicy"]["ComputeLimits"]
    assert echoed == limits | {"MaximumOnDemandCapacityUnits": 8, "MaximumCoreCapacityUnits": 8}
    emr("RemoveManagedScalingPolicy", ClusterId=cluster_id)
    assert emr("GetManagedScalingPolicy", ClusterId=cluster_id) == {}
