import json
import shutil
from pathlib import Path

import jsonschema
import pytest
import yaml

from emr_reconciler.state.findings import Reason
from tests.support.world import run_cli

EXAMPLES = Path(__file__).parent.parent / "manifests"
RETIRED = EXAMPLES / "retired-ami"
FILES = sorted(EXAMPLES.rglob("*.yaml"))
STAGING = ("--staging", "s3://code/emr")


class AsAnEditorReads(yaml.SafeLoader):
    """YAML 1.2 has no dates."""


AsAnEditorReads.add_constructor("tag:yaml.org,2002:timestamp", yaml.SafeLoader.construct_scalar)


def document(file):
    return yaml.load(file.read_text(), AsAnEditorReads)


@pytest.fixture(scope="module")
def editor():
    return jsonschema.Draft202012Validator(json.loads((EXAMPLES / ".schema.json").read_text()))


def test_the_schema_is_current(editor):
    advice = "run: emr-reconciler schema > manifests/.schema.json"
    assert json.loads(run_cli("schema").out) == editor.schema, advice
    editor.check_schema(editor.schema)


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_an_editor_finds_the_schema_and_no_fault(editor, file):
    link = file.read_text().partition("\n")[0].removeprefix("# yaml-language-server: $schema=")
    assert (file.parent / link).samefile(EXAMPLES / ".schema.json")
    editor.validate(document(file))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("releaseLabel", "releaseLable"), ("instanceCount: 1", "instanceCount: one"), ("application:", "mainClass:")],
)
def test_an_editor_sees_a_mistake(editor, right, wrong):
    assert not editor.is_valid(yaml.safe_load((EXAMPLES / "first.yaml").read_text().replace(right, wrong)))


@pytest.mark.parametrize("folder", [EXAMPLES, RETIRED], ids=["current", "retired"])
def test_each_example_launches_and_stays_in_sync(world, moto_services, folder):
    s3, secrets = moto_services
    s3.create_bucket(Bucket="code")
    secrets.create_secret(Name="emr/metastore", SecretString='{"password": "correct horse"}')
    shutil.copytree(folder, world.source, dirs_exist_ok=True)
    names = sorted(document(file)["metadata"]["name"] for file in folder.glob("*.yaml"))
    assert run_cli("validate", folder).out == f"{len(names)} job flows are valid\n"

    first = world.once(*STAGING)
    assert first.code == (3 if "schedules start from now" in first.err else 0), first.text
    world.assert_quiet(*STAGING)
    assert {name: world.status(name).sync for name in names} == dict.fromkeys(names, "in sync")

    shutil.rmtree(world.source)  # the ledger alone must be able to give every one of them back
    assert world.once(*STAGING).code == 1
    assert not any({Reason.MANIFEST_UNAVAILABLE, Reason.SCHEDULE_STOPPED} & set(world.codes(name)) for name in names)
    shutil.copytree(folder, world.source)

    world.clock.advance(24 * 3600)  # to the nightly job's slot
    last = world.settle(*STAGING, passes=8)
    assert last.code == 0, last.text
    assert sorted(cluster.name for cluster in world.clusters) == names
    for name in names:
        status = world.status(name)
        assert status.steps_done == status.steps_total > 0, world.findings(name)
    assert "${{" not in json.dumps([call.params for call in world.sim.writes()])
    world.assert_quiet(*STAGING)


@pytest.mark.parametrize(("folder", "name", "count"), [(EXAMPLES, "pig-report", 15), (RETIRED, "mapr-reports", 26)])
def test_the_comments_give_the_right_parallelism(folder, name, count):
    assert f'"E_PARALLELS={count}"' in run_cli("render", folder, "--name", name).out
