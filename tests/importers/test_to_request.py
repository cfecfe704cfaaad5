"""Replies that EMR gives and the simulator does not."""

import pytest

from emr_reconciler.emr import to_request
from emr_reconciler.emr.observed import Observed
from emr_reconciler.emr.replies import read_cluster, read_fleet, read_group

WAITING = {"Id": "j-1", "Status": {"State": "WAITING"}}


def test_a_fleet_without_targets_is_as_large_as_it_was_provisioned():
    fleet = to_request.fleet_of(
        read_fleet({"Id": "if-1", "ProvisionedOnDemandCapacity": 2, "ProvisionedSpotCapacity": 6})
    )
    assert (fleet["TargetOnDemandCapacity"], fleet["TargetSpotCapacity"]) == (2, 6)


@pytest.mark.parametrize(("behaviour", "kept"), [("INSTANCE_HOUR", False), ("TASK_COMPLETION", True)])
def test_early_5_x_releases_scale_down_hourly_by_default(behaviour, kept):
    cluster = read_cluster(WAITING | {"ReleaseLabel": "emr-5.3.0", "ScaleDownBehavior": f"TERMINATE_AT_{behaviour}"})
    assert ("ScaleDownBehavior" in to_request.as_requested(Observed("j-1", cluster=cluster))) == kept


@pytest.mark.parametrize(
    ("instance_type", "volumes", "kept"),
    [("m5.xlarge", [32] * 2, False), ("r5.12xlarge", [192] * 4, False), ("m5d.xlarge", [32] * 2, True)],
)
def test_only_a_type_without_disks_has_default_volumes(instance_type, volumes, kept):
    devices = [{"VolumeSpecification": {"VolumeType": "gp2", "SizeInGB": size}} for size in volumes]
    group = read_group({"Id": "ig-1", "InstanceType": instance_type, "EbsBlockDevices": devices})
    [requested] = to_request.as_requested(Observed("j-1", cluster=read_cluster(WAITING), groups=[group]))["Instances"][
        "InstanceGroups"
    ]
    assert ("EbsConfiguration" in requested) == kept
