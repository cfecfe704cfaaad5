import json
import subprocess
import sys

import jsonschema
import pytest
import yaml

from tests.support.loading import WAREHOUSE, edited
from tests.support.manifests import as_text, cluster
from tests.support.world import run_cli


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "my manifests"
    folder.mkdir()
    (folder / "Warehouse.YAML").write_text(WAREHOUSE)
    return folder


def test_validate_counts_the_job_flows(source):
    result = run_cli("validate", source)
    assert (result.code, result.text) == (0, "1 job flow is valid\n")


def test_validate_prints_errors_with_paths_that_an_editor_can_open(source):
    file = source / "b.yml"
    file.write_text(edited("name: warehouse", "name: b").replace("logUri", "logUrl"))
    for given in (source, file):
        result = run_cli("validate", given)
        assert (result.code, result.out) == (1, f"{file}:8:3: unknown field 'logUrl'; did you mean logUri?\n")


def test_validate_takes_max_instances(source):
    assert run_cli("validate", source, "--max-instances", 3).code == 0
    assert "past --max-instances 2" in run_cli("validate", source, "--max-instances", 2).out


@pytest.mark.parametrize("command", ["validate", "render"])
def test_an_empty_source_is_an_error(tmp_path, command):
    result = run_cli(command, tmp_path)
    assert (result.code, "holds no JobFlow manifests" in result.err) == (1, True)


def test_render_masks_passwords_and_fills_in_the_region(source):
    kerberos = {"realm": "A", "kdcAdminPassword": "hadoop"}
    script = {"name": "s", "script": {"path": "/home/hadoop/run.sh", "args": ["${{ secrets.db }}"]}}
    (source / "b.json").write_text(as_text(cluster("b", kerberosAttributes=kerberos, steps=[script])))
    sent = json.loads(run_cli("render", source, "--name", "b", "--region", "eu-west-1").out)
    assert sent["KerberosAttributes"] == {"Realm": "A", "KdcAdminPassword": "********"}
    assert sent["Steps"][0]["HadoopJarStep"] == {
        "Jar": "s3://eu-west-1.elasticmapreduce/libs/script-runner/script-runner.jar",
        "Args": ["/home/hadoop/run.sh", "${{ secrets.db }}"],
    }


def test_render_says_which_names_there_are(source):
    (source / "b.json").write_text(as_text(cluster("b")))
    assert "pass --name; the valid job flows are: warehouse, b" in run_cli("render", source).err
    assert "did you mean warehouse?" in run_cli("render", source, "--name", "warhouse").err


def test_render_of_a_broken_file_shows_its_errors_and_asks_for_no_name(source):
    (source / "Warehouse.YAML").write_text(edited("logUri", "logUrl"))
    result = run_cli("render", source)
    assert (result.code, result.out, "logUrl" in result.err, "--name" in result.err) == (1, "", True, False)


def test_the_schema_accepts_a_manifest_and_refuses_a_typo():
    validator = jsonschema.Draft202012Validator(json.loads(run_cli("schema").out))
    assert validator.is_valid(yaml.load(WAREHOUSE, yaml.BaseLoader) | {"spec": {"applications": ["Spark"]}})
    assert not validator.is_valid(yaml.safe_load(WAREHOUSE) | {"spec": {"logUrl": "s3://a"}})


@pytest.mark.parametrize("command", ["--help", "validate", "render"])
def test_nothing_heavy_is_imported(source, command):
    program = (
        "import atexit, sys; from emr_reconciler.cli.app import main; "
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    )
    run = subprocess.run([sys.executable, "-c", program, command, source], capture_output=True, text=True, check=True)
    imported = set(run.stderr.split())
    assert "typer" in imported
    assert imported.isdisjoint({"boto3", "botocore", "flask", "rich", "structlog", "watchdog"})
