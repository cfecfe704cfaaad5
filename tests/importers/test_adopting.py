"""A cluster that another tool launched is imported, adopted and released."""

import pytest
import yaml

from emr_reconciler.emr.ownership import ID_TAG, OWNER_TAG, TOKEN_TAG
from tests.importers.launch_requests import SIMPLE, group, request, spec, step
from tests.support import manifests
from tests.support.world import quick_session

ALARM = {"MetricName": "YARNMemory", "ComparisonOperator": "LESS_THAN", "Threshold": 15.0, "Period": 300}
RULE = {
    "Name": "out",
    "Action": {"SimpleScalingPolicyConfiguration": {"ScalingAdjustment": 1}},
    "Trigger": {"CloudWatchAlarmDefinition": ALARM},
}
AUTO_SCALING = {"Constraints": {"MinCapacity": 1, "MaxCapacity": 9}, "Rules": [RULE]}
DISKS = {"VolumeSpecification": {"VolumeType": "gp3", "SizeInGB": 100}, "VolumesPerInstance": 3}
EBS = {"EbsBlockDeviceConfigs": [DISKS], "EbsOptimized": True}
NESTED = [
    {"Classification": "spark-env", "Configurations": [{"Classification": "export", "Properties": {"V": "3.10"}}]},
    {"Classification": "hive-site", "Properties": {"ConnectionPassword": "c0rrect-horse"}},
]
GROUPS = [
    group("MASTER", Name="Primary"),
    group("CORE", 2, EbsConfiguration=EBS, Configurations=NESTED),
    group("TASK", 4, Name="spot", Market="SPOT", BidPrice="0.10"),
    group("TASK", 0),
]
TYPES = [{"InstanceType": "m5.xlarge"}, {"InstanceType": "r5.2xlarge", "WeightedCapacity": 2, "EbsConfiguration": EBS}]
FLEETS = [
    {"InstanceFleetType": "MASTER", "TargetOnDemandCapacity": 1, "InstanceTypeConfigs": TYPES[:1]},
    {"InstanceFleetType": "CORE", "TargetSpotCapacity": 4, "InstanceTypeConfigs": TYPES},
    {"InstanceFleetType": "TASK", "TargetOnDemandCapacity": 2, "InstanceTypeConfigs": TYPES},
]
LIMITS = {"UnitType": "Instances", "MinimumCapacityUnits": 2, "MaximumCapacityUnits": 9}
BOOTSTRAP = [{"Name": "setup", "ScriptBootstrapAction": {"Path": "s3://b/setup.sh", "Args": ["-x"]}}]
LAUNCHES = {
    "groups": request({"InstanceGroups": GROUPS, "Ec2SubnetId": "subnet-1"}, BootstrapActions=BOOTSTRAP),
    "fleets": request({"InstanceFleets": FLEETS, "Ec2SubnetIds": ["subnet-1", "subnet-2"]}),
    "policies": request(ManagedScalingPolicy={"ComputeLimits": LIMITS}, AutoTerminationPolicy={"IdleTimeout": 86400}),
    "auto scaling": request(
        {"InstanceGroups": [group("MASTER"), group("CORE", 2, AutoScalingPolicy=AUTO_SCALING)]}, AutoScalingRole="role"
    ),
    "kerberos": request(SecurityConfiguration="s", KerberosAttributes={"Realm": "R", "KdcAdminPassword": "c0rrect"}),
    "namesakes": request({"InstanceGroups": [*GROUPS[:2], group("TASK", Name="t"), group("TASK", 2, Name="t")]}),
    "ami": {key: value for key, value in request().items() if key not in ("ReleaseLabel", "Applications")}
    | {"AmiVersion": "3.11.0", "NewSupportedProducts": [{"Name": "mapr", "Args": ["--edition", "m3"]}]},
}


def launch(world, sent, wait=1800):
    cluster_id = world.sim.call("RunJobFlow", **sent)["JobFlowId"]
    world.clock.advance(wait)
    return cluster_id


def commit(world, cluster_id, *options, edit=None):
    result = world.cli("import", cluster_id, *options)
    assert result.code == 0, result.text
    manifest = yaml.safe_load(result.out)
    if edit:
        edit(manifest["spec"])
    world.write_file(f"{manifest['metadata']['name']}.yaml", yaml.safe_dump(manifest) if edit else result.out)
    return result


def assert_adopts(world, *options):
    with world.writes() as operations:
        result = world.settle(*options)
    assert (operations, result.code) == (["AddTags"], 0), result.text
    assert [tag["Key"] for tag in world.sent("AddTags")[-1]["Tags"]] == [OWNER_TAG, ID_TAG, TOKEN_TAG]


def release(world):
    world.sim.call("RemoveTags", ResourceId=world.cluster.id, TagKeys=[OWNER_TAG, ID_TAG, TOKEN_TAG])


@pytest.mark.parametrize("kind", LAUNCHES)
def test_launch_import_adopt_and_plan_give_no_diff(world, kind):
    commit(world, launch(world, LAUNCHES[kind]))
    assert_adopts(world)
    assert world.plan("--exit-code").code == 0
    world.assert_quiet()


def test_groups_on_moto_adopt_with_their_policies_unmanaged(world, moto_url, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto_url)
    emr = quick_session().client("emr")
    groups = [group("MASTER"), group("CORE", 2), group("TASK", 4, Name="spot", Market="SPOT", BidPrice="0.10")]
    cluster_id = emr.run_job_flow(**request({"InstanceGroups": groups}, Steps=[step("old")]))["JobFlowId"]
    result = commit(world, cluster_id)
    assert "managedScalingPolicy is left unmanaged" in result.err
    assert "autoTerminationPolicy is left unmanaged" in result.err
    assert world.once().code == 0
    assert OWNER_TAG in [tag["Key"] for tag in emr.describe_cluster(ClusterId=cluster_id)["Cluster"]["Tags"]]
    assert len(emr.list_steps(ClusterId=cluster_id)["Steps"]) == 1
    assert world.plan("--exit-code").code == 0


def test_what_emr_filled_in_is_left_out(world):
    cluster_id = launch(world, request())
    result = world.cli("import", cluster_id)
    assert spec(result) == manifests.cluster(
        applications=["Hadoop", "Hive", "Pig", "Spark"], logUri="s3://logs/emr/", lifecycle={"adopt": cluster_id}
    )["spec"] | {"instances": manifests.SIMPLE | {"keepJobFlowAliveWhenNoSteps": True}}
    assert "emrManagedMasterSecurityGroup: sg-" in result.err


def test_what_was_asked_for_is_kept(world):
    core = spec(world.cli("import", launch(world, LAUNCHES["fleets"])))["instances"]["instanceFleets"][1]
    disks = {"volumeSpecification": {"volumeType": "gp3", "sizeInGB": 100}, "volumesPerInstance": 3}
    ebs = {"ebsBlockDeviceConfigs": [disks], "ebsOptimized": True}
    assert sorted(core.pop("instanceTypeConfigs"), key=len) == [
        {"instanceType": "m5.xlarge"},
        {"instanceType": "r5.2xlarge", "weightedCapacity": 2, "ebsConfiguration": ebs},
    ]
    assert core == {"instanceFleetType": "CORE", "targetSpotCapacity": 4}
    policies = spec(world.cli("import", launch(world, LAUNCHES["policies"])))
    assert policies["autoTerminationPolicy"] == {"idleTimeout": 86400}
    assert policies["managedScalingPolicy"]["computeLimits"]["maximumCapacityUnits"] == 9


def test_old_steps_of_a_hand_made_cluster_do_not_run_again(world):
    world.sim.fail_steps("broken")
    steps = [step("load"), step("load"), step("broken", on_failure="CANCEL_AND_WAIT"), step("flushed")]
    cluster_id = launch(world, request(Configurations=NESTED, Steps=steps), wait=3600)
    world.add_foreign_steps("running", "pending")
    assert "c0rrect-horse" not in commit(world, cluster_id).text
    assert_adopts(world)
    assert world.started() == ["load", "load", "broken", "running", "pending"]
    commit(world, cluster_id, edit=lambda spec: spec["steps"].append(manifests.step("new")))
    assert world.settle().code == 0
    assert world.started()[5:] == ["new"]


def test_a_renamed_step_is_known_by_what_it_does(world):
    commit(world, launch(world, request(Steps=[step("old")])), edit=lambda spec: spec["steps"][0].update(name="new"))
    assert_adopts(world)


def test_a_running_transient_job_is_seen_through_and_not_run_again(world):
    commit(world, launch(world, request(keep_alive=False, Steps=[step("a"), step("b")]), wait=1))
    assert_adopts(world)
    assert world.settle(every=3600).code == 0
    assert (len(world.clusters), world.steps()) == (1, [("a", "COMPLETED"), ("b", "COMPLETED")])


def test_a_lost_ledger_repeats_nothing_after_an_adoption(world):
    commit(world, launch(world, request(Steps=[step("old")])))
    assert_adopts(world)
    world.lose_ledger()
    world.approve()
    with world.writes() as operations:
        result = world.settle()
    assert (operations, result.code) == ([], 0), result.text


@pytest.mark.parametrize(
    ("edit", "field"),
    [
        (lambda spec: spec.update(releaseLabel="emr-7.1.0"), "releaseLabel"),
        (lambda spec: spec["instances"].update(ec2KeyName="k"), "instances.ec2KeyName"),
        (lambda spec: spec.pop("bootstrapActions"), "bootstrapActions[0]"),
        (lambda spec: spec["instances"].pop("ec2SubnetId"), "instances.ec2SubnetId"),
        (lambda spec: spec["instances"]["instanceGroups"][1].pop("ebsConfiguration"), "[core].ebsConfiguration"),
    ],
)
def test_adoption_is_refused_if_a_fixed_field_disagrees(world, edit, field):
    commit(world, launch(world, LAUNCHES["groups"]), edit=edit)
    with world.writes() as operations:
        result = world.once()
    assert (operations, result.code) == ([], 3)
    assert "cannot adopt" in result.text and field in result.text


def test_adoption_is_refused_if_another_owner_holds_the_cluster(world):
    tags = [{"Key": OWNER_TAG, "Value": "other-team"}, {"Key": ID_TAG, "Value": "theirs"}]
    assert "owner 'other-team'" in commit(world, launch(world, request(Tags=tags))).err
    with world.writes() as operations:
        result = world.once()
    assert (operations, result.code) == ([], 3) and "owner 'other-team'" in result.text


def test_an_ended_cluster_imports_suspended(world):
    result = commit(world, launch(world, request(keep_alive=False, Steps=[step("a")]), wait=7200))
    assert spec(result)["lifecycle"] == {"suspend": True}
    world.settle()
    assert len(world.clusters) == 1


def test_an_unknown_id_is_an_error(world):
    result = world.cli("import", "j-NOSUCHCLUSTER")
    assert (result.code, result.out) == (1, "") and "does not know j-NOSUCHCLUSTER" in result.err


def test_a_released_cluster_survives_pruning_and_can_be_adopted_again(world):
    world.write(manifests.cluster("other"))
    world.settle()
    cluster_id = launch(world, request(Steps=[step("old")]))
    commit(world, cluster_id)
    assert_adopts(world)
    commit(world, cluster_id, edit=lambda spec: spec["lifecycle"].update(suspend=True))
    world.once()
    release(world)
    world.remove("handmade")
    with world.writes() as operations:
        result = world.settle("--prune", every=3600)
    assert (operations, result.code, world.cluster.state) == ([], 0, "WAITING")
    commit(world, cluster_id)
    assert_adopts(world)


@pytest.mark.parametrize("name", ["warehouse", "another"])
def test_steps_that_we_sent_do_not_run_again_after_a_release(world, name):
    for run_id in ("one", "two"):
        world.apply(manifests.cluster(steps=[manifests.step("load", runId=run_id)]))
    release(world)
    world.remove("warehouse")
    world.once()
    commit(world, world.cluster.id, "--name", name)
    assert_adopts(world)


def test_every_live_cluster_is_imported_and_nothing_is_overwritten(world):
    launch(world, request(keep_alive=False, Name="ended"))
    twins = [launch(world, request(SIMPLE, Name=name), wait=0) for name in ("ETL", "etl")]
    launch(world, request(Name="taken"))
    world.write_file("taken.yaml", "# mine\n")
    result = world.cli("import", "--all", "--out", world.source)
    assert result.code == 3 and "taken.yaml exists" in result.err
    files = {file.name: file.read_text() for file in world.source.iterdir()}
    assert files.keys() == {f"ETL-{twins[0]}.yaml", f"etl-{twins[1]}.yaml", "taken.yaml"}
    assert files["taken.yaml"] == "# mine\n"
    world.remove("taken")
    again = world.cli("import", "--all", "--out", world.source)
    assert (again.code, again.out) == (0, f"{world.source / 'taken.yaml'}\n")
    with world.writes() as operations:
        world.settle()
    assert operations == ["AddTags"] * 3


def test_all_skips_a_cluster_that_a_job_flow_holds(world):
    world.write_file("another-name.yaml", manifests.as_text(manifests.cluster()))
    world.settle()
    assert world.cli("import", "--all", "--out", world.source).code == 0
    world.assert_quiet()
