import json
import os
import subprocess
import sys

import pytest
import yaml

from tests.importers.launch_requests import SCRIPT_RUNNER, SIMPLE, rendered, request, spec, step
from tests.support.world import run_cli

HIVE = ("hive-script", "--run-hive-script", "--args", "-f", "s3://b/q")
PIG = ("pig-script", "--run-pig-script", "--args", "-f", "s3://b/q")


@pytest.mark.parametrize(
    ("args", "body"),
    [
        ((*HIVE, "-d", "A=b=c"), {"hive": {"script": "s3://b/q", "variables": {"A": "b=c"}}}),
        ((*PIG, "-p", "E_PARALLELS=4"), {"pig": {"script": "s3://b/q", "variables": {"E_PARALLELS": 4}}}),
        (
            ("spark-submit", "--conf", "a=b", "--jars", "s3://b/1,s3://b/2", "s3://b/app.py", "--conf", "mine"),
            {
                "spark": {
                    "conf": {"a": "b"},
                    "jars": ["s3://b/1", "s3://b/2"],
                    "application": "s3://b/app.py",
                    "args": ["--conf", "mine"],
                }
            },
        ),
        (
            ("s3-dist-cp", "--src=/a", "--dest=/b", "--deleteOnSuccess"),
            {"s3DistCp": {"src": "/a", "dest": "/b", "deleteOnSuccess": True}},
        ),
        (
            ("hadoop-streaming", "-input", "a", "-input", "b", "-output", "c", "-mapper", "cat"),
            {"streaming": {"input": ["a", "b"], "output": "c", "mapper": "cat"}},
        ),
        (PIG, None),  # a pig step would add E_PARALLELS
        ((*HIVE, "-d", "A=1", "-d", "A=2"), None),
        (("spark-submit", "--master", "yarn", "app.py"), None),
        (("spark-submit", "--class", "A", "--deploy-mode", "cluster", "app.jar"), None),
        (("spark-submit", "./app.py"), None),  # a spark step would look for it in the source
    ],
)
def test_a_step_is_typed_only_if_it_sends_the_same(imported, args, body):
    result = imported(request(Steps=[step("s", *args)]))
    assert spec(result)["steps"] == [{"name": "s", "actionOnFailure": "CONTINUE"} | (body or {"command": list(args)})]


def test_a_type_that_would_not_validate_or_would_move_region_is_not_used(imported):
    steps = [
        step("no hive here", *HIVE),
        step("empty argument", "echo", ""),
        step("here", "s3://b/x.sh", jar=SCRIPT_RUNNER),
        step("elsewhere", "s3://b/x.sh", jar=SCRIPT_RUNNER.replace("us-east-1", "eu-west-1")),
    ]
    result = imported(request(Applications=[{"Name": "Spark"}], Steps=steps))
    assert [list(each)[1] for each in spec(result)["steps"]] == ["command", "hadoopJarStep", "script", "hadoopJarStep"]
    assert rendered(result)["Steps"] == steps


@pytest.mark.parametrize("installs", [True, False])
def test_an_ami_version_gains_no_installation_step(imported, installs):
    launcher = "s3://us-east-1.elasticmapreduce/libs/hive/hive-script"
    run = step("q", launcher, "--run-hive-script", "--hive-versions", "latest", *HIVE[2:], jar=SCRIPT_RUNNER)
    steps = [step("install", launcher, "--install-hive", jar=SCRIPT_RUNNER)] * installs + [run]
    result = imported(request(ReleaseLabel=None, Applications=[], AmiVersion="3.11.0", Steps=steps))
    assert ("hive" in spec(result)["steps"][-1]) == installs
    assert rendered(result)["Steps"] == steps


def test_defaults_are_written_out_and_step_names_made_unique(imported):
    steps = [step("load", on_failure=None), step("load")]
    result = imported(request(Steps=steps) | {"Instances": SIMPLE})
    again = rendered(result)
    assert again["Instances"]["KeepJobFlowAliveWhenNoSteps"] is False
    assert [(each["Name"], each["ActionOnFailure"]) for each in again["Steps"]] == [
        ("load", "TERMINATE_CLUSTER"),
        ("load (2)", "CONTINUE"),
    ]
    assert "'load (2)'" in result.err


def test_unknown_fields_are_named_and_never_guessed(imported):
    result = imported(request(SIMPLE | {"Ec2KeyNam": "k"}, Region="us-east-1"))
    assert "left out Instances.Ec2KeyNam" in result.err and "left out Region" in result.err
    assert rendered(result) == request()


@pytest.mark.parametrize(
    "field",
    [
        {"LogUri": "s3://{{ var.value.place }}"},
        {"LogUri": "s3://<place>"},
        {"LogUri": "s3://${var.place}"},
        {"LogUri": None, "LogUri.$": "$.place"},
        {"ReleaseLabel": "emr-{{ params.place }}"},
        {"Steps": [step("s", "spark-submit", "s3://{{ place }}/app.py")]},
    ],
)
def test_a_placeholder_fails_validation_until_it_is_filled_in(imported, field):
    result = imported(request(**field))
    assert result.code == 3
    assert [line.partition(" (")[0] for line in result.err.splitlines()] == ["to do: fill in vars.place"]
    assert run_cli("validate", result.file).code == 1
    result.file.write_text(
        result.out.replace("  place:", "  place: " + ("s3://7.1.0" if "LogUri.$" in field else "7.1.0"))
    )
    assert "7.1.0" in json.dumps(rendered(result))


def test_text_that_only_resembles_a_placeholder_stays(imported):
    properties = {"ldap_username_pattern": "uid=<username>", "xml": "<a>1</a>", "json": '{"a":{"b":1}}'}
    sent = request(
        Configurations=[{"Classification": "hue-ini", "Properties": properties}],
        Steps=[step("s", "bash", "-c", "sort <in >out; echo ${HOME} ${hivevar:x}")],
    )
    assert rendered(imported(sent)) == sent


def test_a_password_becomes_one_reference_wherever_it_occurs(imported):
    password = "c0rrect-horse"
    result = imported(
        request(
            KerberosAttributes={"Realm": "R", "KdcAdminPassword": password},
            Tags=[{"Key": "db-password", "Value": password}],
            Steps=[step("s", "mysql", f"-p{password}", password)],
        )
    )
    reference = "${{ secrets.handmade/kdcAdminPassword }}"
    assert password not in result.text and "left out the tag 'db-password'" in result.err
    assert rendered(result)["Steps"][0]["HadoopJarStep"]["Args"] == ["mysql", f"-p{reference}", reference]
    assert "create the secret handmade/kdcAdminPassword" in result.err


def test_a_password_in_a_name_must_be_replaced_by_hand(imported):
    result = imported(request(Name="db c0rrect-horse", Steps=[step("s", "x", "--password", "c0rrect-horse")]))
    assert result.code == 3 and "c0rrect" not in result.text


def test_a_password_that_is_an_ordinary_word_leaves_other_words_alone(imported):
    site = {"Classification": "hive-site", "Properties": {"ConnectionPassword": "hive"}}
    result = spec(imported(request(Configurations=[site], Steps=[step("s", *HIVE)])))
    assert result["configurations"][0] == {
        "classification": "hive-site",
        "properties": {"ConnectionPassword": "${{ secrets.handmade/ConnectionPassword }}"},
    }
    assert "hive" in result["steps"][0]


def test_access_keys_are_never_copied(imported):
    key_id, secret = "AKIA" + "Q" * 16, "Zz/9+" * 8
    result = imported(request(Steps=[step("s", "copy", key_id, secret, f"s3n://{key_id}:{secret}@bucket/x")]))
    assert result.code == 0 and key_id not in result.text and secret not in result.text


def test_several_requests_are_listed_and_one_is_selected(imported):
    text = yaml.safe_dump({"emr": {"us-east-1": request(), "eu-west-1": request(Name="europe")}})
    refused = imported(text)
    assert (refused.code, refused.out) == (1, "") and "  emr.eu-west-1\n  emr.us-east-1" in refused.err
    assert rendered(imported(text, "--select", "eu-west-1")) == request(Name="europe")
    assert "matches 0" in imported(text, "--select", "mars").err


def test_a_request_is_found_in_a_state_machine_and_in_an_airflow_connection(imported):
    task = "arn:aws:states:::elasticmapreduce:"
    states = {"Up": {"Resource": f"{task}createCluster", "Parameters": request()}, "Go": {"Resource": f"{task}addStep"}}
    result = imported({"States": states})
    assert rendered(result) == request() and "left out the state States.Go (addStep)" in result.err
    assert rendered(imported({"emr_default": {"extra": json.dumps(request())}})) == request()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no RunJobFlow request"),
        ('{"Name": "x",\n "Instances": [}', "input.yaml:2:"),
        ("apiVersion: emr-reconciler/v1", "is a manifest already"),
        ("#" * (2**20 + 1), "past the limit"),
    ],
    ids=["empty", "broken", "manifest", "large"],
)
def test_bad_input_is_refused(imported, text, cause):
    result = imported(text)
    assert (result.code, result.out) == (1, "") and cause in result.err


def test_what_does_not_validate_is_located_in_the_manifest(imported):
    result = imported(request(EbsRootVolumeSize="big"))
    line = result.out.splitlines().index("  ebsRootVolumeSize: big") + 1
    assert result.code == 3 and f"line {line} of the manifest: ebsRootVolumeSize must be a whole number" in result.err


def test_the_order_of_fields_in_the_input_does_not_matter(imported):
    sent = request(Steps=[step("s", *HIVE)])
    assert imported(sent).out == imported(json.dumps(sent, sort_keys=True)).out


def test_the_manifest_is_utf_8_in_any_locale(tmp_path):
    file = tmp_path / "request.json"
    file.write_text(json.dumps(request(Name="caf\u00e9")))
    command = [sys.executable, "-c", "from emr_reconciler.cli.app import main; main()", "import", file]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "caf\u00e9".encode() in output
