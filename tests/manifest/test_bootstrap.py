import subprocess

import pytest

from tests.support.rendering import AMI, refusal, render

SPELLINGS = [
    ["-m a=1", "-c b=-Xmx1g -server"],
    ["-m", "a=1", "-c", "b=-Xmx1g -server"],
    "-m a=1  -c b=-Xmx1g -server",
]


def test_a_script_keeps_its_arguments(tmp_path):
    action = {"scriptBootstrapAction": {"path": "s3n://b/setup.sh", "args": ["3.10", "a b"]}}
    assert render(tmp_path, bootstrapActions=[action])["BootstrapActions"] == [
        {"Name": "setup.sh", "ScriptBootstrapAction": {"Path": "s3n://b/setup.sh", "Args": ["3.10", "a b"]}}
    ]


def test_commands_share_a_shell_and_stop_at_a_failure(tmp_path):
    commands = ["word='a  b' # a comment", 'echo "$word"', "false", "echo too far"]
    [action] = render(tmp_path, bootstrapActions=[{"commands": commands}])["BootstrapActions"]
    call = action["ScriptBootstrapAction"]
    ran = subprocess.run([call["Path"].removeprefix("file://"), *call["Args"]], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (1, "a  b\n")


@pytest.mark.parametrize("options", SPELLINGS)
def test_configure_hadoop_on_an_ami_is_emrs_script(tmp_path, options):
    request = render(tmp_path, bootstrapActions=[{"configureHadoop": options}], **AMI)
    assert "Configurations" not in request
    assert [action["ScriptBootstrapAction"] for action in request["BootstrapActions"]] == [
        {
            "Path": "s3://eu-west-1.elasticmapreduce/bootstrap-actions/configure-hadoop",
            "Args": ["-m", "a=1", "-c", "b=-Xmx1g -server"],
        }
    ]


@pytest.mark.parametrize("options", SPELLINGS)
def test_configure_hadoop_on_a_release_joins_the_configurations(tmp_path, options):
    declared = [{"classification": "mapred-site", "properties": {"a": "0", "kept": "yes"}}]
    request = render(tmp_path, bootstrapActions=[{"configureHadoop": options}], configurations=declared)
    assert "BootstrapActions" not in request
    assert request["Configurations"] == [
        {"Classification": "mapred-site", "Properties": {"a": "1", "kept": "yes"}},
        {"Classification": "core-site", "Properties": {"b": "-Xmx1g -server"}},
    ]


@pytest.mark.parametrize("options", ["-m", "a=1", "-m a", "--mapred-config-file s3://b/mapred.xml"])
def test_what_a_release_cannot_be_given_is_refused(tmp_path, options):
    assert "flow.yaml:" in refusal(tmp_path, bootstrapActions=[{"configureHadoop": options}])


def test_mapr(tmp_path):
    products = [{"name": "mapr", "args": ["--edition", "m5"]}]
    assert render(tmp_path, newSupportedProducts=products, **AMI)["NewSupportedProducts"] == [
        {"Name": "mapr", "Args": ["--edition", "m5"]}
    ]
    assert render(tmp_path, supportedProducts=["mapr-m3"], **AMI)["SupportedProducts"] == ["mapr-m3"]
    assert "needs an amiVersion" in refusal(tmp_path, supportedProducts=["mapr-m3"])
