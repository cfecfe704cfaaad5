from datetime import UTC, datetime

import pytest

from emr_reconciler.simulator import ServiceError
from tests.simulator.emr_requests import fleet, group, step


def bootstrap_actions(count):
    return [{"Name": str(number), "ScriptBootstrapAction": {"Path": "s3://b/x"}} for number in range(count)]


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"Name": None}, "'name' .* not be null"),
        ({"Name": "x" * 257}, "less than or equal to 256"),
        ({"Name": "a\x07"}, "regular expression"),
        ({"Name": "a|b"}, "cluster name"),
        ({"ServiceRole": None}, "ServiceRole is required"),
        ({"JobFlowRole": None}, "InstanceProfile is required"),
        ({"Nmae": "x"}, "be part of the API"),
        ({"StepConcurrencyLevel": True}, "of type integer"),
        ({"Steps": [step(action="RETRY")]}, "'steps.1.member.actionOnFailure' .* enum"),
        ({"ReleaseLabel": "emr-0.0.0"}, "The supplied release label is invalid: emr-0.0.0."),
        ({"AmiVersion": "3.7.0"}, "Exactly one"),
        ({"AmiVersion": "3.7.0", "ReleaseLabel": None, "Applications": [{"Name": "Hive"}]}, "Applications"),
        ({"ReleaseLabel": "emr-spark-8.0.0", "Applications": [{"Name": "Hive"}]}, "Hive is invalid"),
        ({"ReleaseLabel": "emr-6.0.0", "AutoTerminationPolicy": {"IdleTimeout": 60}}, "not available"),
        ({"AutoTerminationPolicy": {"IdleTimeout": 59}}, "IdleTimeout"),
        ({"Steps": [step()] * 257}, "Maximum number of active steps"),
        ({"Steps": [step(args=["x" * 6000] * 2)]}, "Size of step"),
        ({"Steps": [step(action="CANCEL_AND_WAIT")], "StepConcurrencyLevel": 2}, "ActionOnFailure"),
        ({"BootstrapActions": bootstrap_actions(17)}, "16 bootstrap actions"),
        ({"Tags": [{"Key": "a,b"}]}, "tag key"),
        ({"Tags": [{"Key": "a", "Value": "aws:x"}]}, "tag value"),
        ({"Tags": [{"Key": str(number)} for number in range(51)]}, "50 tags"),
        ({"Instances": {}}, "exactly one way"),
        ({"groups": [group("MASTER", 2)]}, "1 or 3"),
        ({"groups": [group("MASTER"), group("TASK")]}, "requires a core"),
        ({"groups": [group("MASTER", BidPrice="1")]}, "bid price"),
        ({"ReleaseLabel": "emr-5.22.0", "groups": [group("MASTER", 3)]}, "Multiple master nodes are not"),
        ({"ReleaseLabel": "emr-6.11.0", "fleets": [fleet("MASTER", 3)]}, "Multiple master nodes are not"),
        ({"groups": [group("MASTER", 3, Market="SPOT")]}, "On-Demand"),
        ({"ReleaseLabel": "emr-5.0.3", "fleets": [fleet("MASTER")]}, "InstanceFleets is not supported"),
        ({"ReleaseLabel": "emr-6.14.0", "EbsRootVolumeIops": 3000}, "EbsRootVolumeIops is not supported"),
        ({"Instances": {"EmrManagedMasterSecurityGroup": "sg-1"}}, "Both EMR managed"),
        ({"fleets": [fleet("CORE")]}, "master instance fleet is required"),
    ],
)
def test_refused_launches_leave_nothing(emr, sim, options, text):
    with pytest.raises(ServiceError, match=f"ValidationException: .*{text}"):
        emr.launch(**options)
    assert sim.clusters == {}


@pytest.mark.parametrize(
    ("operation", "params", "text"),
    [
        ("DescribeJobFlows", {}, "ValidationException: DescribeJobFlows API is deprecated"),
        ("ListSteps", {"ClusterId": "j-X"}, "InvalidRequestException: Cluster id 'j-X' is not valid."),
        (
            "TerminateJobFlows",
            {"JobFlowIds": ["j-X"]},
            "ValidationException: Specified job flow ID not valid",
        ),
        ("TerminateJobFlows", {"JobFlowIds": list("abcdefghijk")}, "Between 1 and 10"),
        ("ListClusters", {"Marker": "nonsense"}, "InvalidRequestException: Marker"),
        ("ListStudios", {}, "UnknownOperationException"),
    ],
)
def test_refusals(emr, operation, params, text):
    with pytest.raises(ServiceError, match=text):
        emr(operation, **params)


def test_an_ended_cluster_is_frozen(emr, clock):
    cluster_id = emr.launch_and_wait(keep_alive=False)
    with pytest.raises(ServiceError, match="shutting down, terminated, or finished may not be modified"):
        emr.add_steps(cluster_id, step())
    clock.advance(90)
    with pytest.raises(ServiceError, match="Tags cannot be modified on terminated clusters"):
        emr("RemoveTags", ResourceId=cluster_id, TagKeys=["a"])


def test_the_echo_differs_from_the_request(emr):
    cluster_id = emr.launch(
        Name="nightly 🌙",
        LogUri="s3://logs/emr",
        Applications=[{"Name": "spark"}, {"Name": "HIVE"}],
        Configurations=[
            {"Classification": "hive-site", "Properties": {"ConnectionPassword": "hunter2"}},
            {"Classification": "spark", "Configurations": []},
        ],
        KerberosAttributes={"Realm": "EC2.INTERNAL", "KdcAdminPassword": "hunter2"},
        AdditionalInfo="hunter2",
        VisibleToAllUsers=False,
    )
    cluster = emr.describe(cluster_id)
    assert "hunter2" not in str(cluster)
    assert cluster["LogUri"] == "s3n://logs/emr/"
    assert [application["Name"] for application in cluster["Applications"]] == ["Hive", "Spark"]
    assert cluster["Configurations"][1] == {"Classification": "spark", "Properties": {}}
    assert cluster["VisibleToAllUsers"] is True
    core = emr.group(cluster_id, "CORE")
    assert core["RequestedInstanceCount"] == 2
    assert [device["VolumeSpecification"]["SizeInGB"] for device in core["EbsBlockDevices"]] == [32, 32]


def test_an_ami_version_and_step_properties_come_back_in_another_form(emr):
    jar = {"Jar": "a.jar", "MainClass": "Main", "Properties": [{"Key": "k", "Value": "v"}]}
    cluster_id = emr.launch(ReleaseLabel=None, AmiVersion="3.7", Steps=[{"Name": "s", "HadoopJarStep": jar}])
    assert emr.describe(cluster_id)["RunningAmiVersion"] == "3.7.0"
    assert emr.steps(cluster_id)[0]["Config"] == jar | {"Properties": {"k": "v"}, "Args": []}


def test_settings_and_tags_change_in_place(emr):
    cluster_id = emr.launch(Tags=[{"Key": "a", "Value": "1"}, {"Key": "b", "Value": "1"}])
    emr("AddTags", ResourceId=cluster_id, Tags=[{"Key": "a", "Value": "2"}])
    emr("RemoveTags", ResourceId=cluster_id, TagKeys=["b"])
    emr("SetUnhealthyNodeReplacement", JobFlowIds=[cluster_id], UnhealthyNodeReplacement=False)
    emr("SetVisibleToAllUsers", JobFlowIds=[cluster_id], VisibleToAllUsers=False)
    emr("ModifyCluster", ClusterId=cluster_id, ExtendedSupport=True)
    expected = {
        "Tags": [{"Key": "a", "Value": "2"}],
        "UnhealthyNodeReplacement": False,
        "VisibleToAllUsers": True,
        "ExtendedSupport": True,
    }
    assert expected.items() <= emr.describe(cluster_id).items()


def test_clusters_are_listed_unsorted_fifty_a_page(emr, sim, clock):
    ids = [emr.launch() for _ in range(120)]
    pages = list(emr.pages("ListClusters"))
    listed = [cluster["Id"] for page in pages for cluster in page]
    assert [len(page) for page in pages] == [50, 50, 20]
    assert sorted(listed) == sorted(ids)
    assert listed not in (ids, ids[::-1])
    clock.advance(1000)
    late = emr.launch()
    since = datetime.fromtimestamp(clock.now() - 1, UTC)
    for filters in ({"CreatedAfter": since}, {"ClusterStates": ["STARTING"]}):
        assert [cluster["Id"] for cluster in sim.call("ListClusters", **filters)["Clusters"]] == [late]


def test_step_pages_hold_still_while_steps_arrive(emr, sim):
    sim.page_size = 2
    cluster_id = emr.launch()
    ids = emr.add_steps(cluster_id, *[step()] * 5)
    listed = []
    for page in emr.pages("ListSteps", ClusterId=cluster_id):
        listed += [item["Id"] for item in page]
        emr.add_steps(cluster_id, step())
    assert listed == ids[::-1]
    assert [item["Id"] for item in emr.all("ListSteps", ClusterId=cluster_id, StepIds=ids[:3])] == ids[:3]
    assert len(emr.all("ListSteps", ClusterId=cluster_id, StepStates=["PENDING"])) == 8
    for filters in ({"StepIds": ["s-X"]}, {"StepIds": ids, "StepStates": ["PENDING"]}, {"StepIds": ids * 3}):
        with pytest.raises(ServiceError, match="InvalidRequestException"):
            emr("ListSteps", ClusterId=cluster_id, **filters)


@pytest.mark.parametrize(
    ("operation", "options"),
    [
        ("ListInstanceGroups", {"groups": [group("MASTER"), group("CORE"), group("TASK")]}),
        ("ListInstanceFleets", {"fleets": [fleet("MASTER"), fleet("CORE"), fleet("TASK")]}),
        ("ListBootstrapActions", {"BootstrapActions": bootstrap_actions(3)}),
    ],
)
def test_short_lists_are_paged_too(emr, sim, operation, options):
    cluster_id = emr.launch(**options)
    whole = emr.all(operation, ClusterId=cluster_id)
    sim.page_size = 2
    assert list(emr.pages(operation, ClusterId=cluster_id)) == [whole[:2], whole[2:]]
