import pytest
import yaml

from tests.importers.launch_requests import rendered, spec


@pytest.fixture
def conf(imported):
    return lambda **options: imported(yaml.safe_dump({"runners": {"emr": options}}), name="mrjob.conf")


def sizes(result):
    return [(each["InstanceType"], each["InstanceCount"]) for each in rendered(result)["Instances"]["InstanceGroups"]]


def test_old_and_new_names_give_the_same_manifest(conf):
    shared = {"ec2_key_pair": "key", "enable_emr_debugging": True, "bootstrap": ["sudo pip install x", "ls # all"]}
    old = conf(ec2_instance_type="c5.xlarge", num_ec2_instances=4, s3_log_uri="s3://l", ami_version="5.30.0", **shared)
    new = conf(
        instance_type="c5.xlarge", num_core_instances=3, cloud_log_dir="s3://l", image_version="5.30.0", **shared
    )
    assert old.out == new.out
    request = rendered(new)
    assert sizes(new) == [("m5.xlarge", 1), ("c5.xlarge", 3)]
    assert (request["ReleaseLabel"], request["LogUri"]) == ("emr-5.30.0", "s3://l")
    assert request["Instances"]["Ec2KeyName"] == "key"
    assert [step["Name"] for step in request["Steps"]] == ["Setup Hadoop Debugging"]
    assert request["BootstrapActions"][0]["ScriptBootstrapAction"]["Args"][-1].endswith("sudo pip install x\nls # all")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"instance_type": "c5.xlarge"}, [("c5.xlarge", 1)]),
        ({"image_version": "3.11.0", "num_core_instances": 2}, [("m4.large", 1), ("m4.large", 2)]),
        (
            {"core_instance_type": "r5.xlarge", "num_core_instances": 1, "num_task_instances": 5},
            [("m5.xlarge", 1), ("r5.xlarge", 1), ("r5.xlarge", 5)],
        ),
    ],
)
def test_types_default_as_in_mrjob(conf, options, expected):
    assert sizes(conf(**options)) == expected


def test_a_bid_means_spot(imported):
    result = imported("runners:\n  emr:\n    master_instance_bid_price: .15\n    ec2_key_pair:\n")
    [master] = rendered(result)["Instances"]["InstanceGroups"]
    assert (master["Market"], master["BidPrice"]) == ("SPOT", "0.15")
    assert "ec2_key_pair" not in result.text


def test_keys_are_never_copied_and_the_rest_is_named(conf):
    result = conf(
        aws_secret_access_key="do-not-copy", bootstrap=["login do-not-copy"], ssh_tunnel=True, jobconf={"a": 1}
    )
    assert "do-not-copy" not in result.text
    assert all(f"left out {name}" in result.err for name in ("aws_secret_access_key", "ssh_tunnel", "jobconf"))


def test_a_pool_is_a_cluster_with_an_idle_timeout(conf):
    result = spec(conf(pool_clusters=True, max_mins_idle=30, image_version="6.15.0"))
    assert result["instances"]["keepJobFlowAliveWhenNoSteps"] is True
    assert result["autoTerminationPolicy"] == {"idleTimeout": 1800}


def test_extra_parameters_patch_the_request(conf):
    extra = {"Instances.TerminationProtected": True, "Instances": {"Ec2KeyName": "k"}, "SecurityConfiguration": "s"}
    request = rendered(conf(extra_cluster_params=extra))
    assert request["SecurityConfiguration"] == "s"
    assert (request["Instances"]["TerminationProtected"], request["Instances"]["Ec2KeyName"]) == (True, "k")


def test_a_file_that_mrjob_would_upload_must_be_filled_in(conf):
    result = conf(bootstrap=["pip install -r needs.txt#"], bootstrap_actions=["local.sh -x"])
    assert result.code == 3 and result.err.count("to do: fill in") == 2


def test_includes_are_read_first_and_once(imported, tmp_path):
    (tmp_path / "base.conf").write_text("include: mrjob.conf\nrunners: {emr: {bootstrap: [one], instance_type: a.b}}")
    result = imported("include: base.conf\nrunners: {emr: {bootstrap: [two], instance_type: c.d}}", name="mrjob.conf")
    assert spec(result)["bootstrapActions"] == [{"commands": ["one", "two"]}]
    assert sizes(result) == [("c.d", 1)]


@pytest.mark.parametrize(
    "options", [{"num_ec2_instances": "many"}, {"num_core_instances": 1.5}, {"tags": ["a"]}, {"pool_clusters": "maybe"}]
)
def test_a_bad_value_is_refused_by_its_name(conf, options):
    result = conf(**options)
    assert result.code == 1 and f"mrjob.conf: runners.emr.{next(iter(options))} must be" in result.err
