"""No output holds a secret, whatever form gave it and whatever has become of the manifest since."""

import gzip
import json

import botocore.client
import pytest
import yaml
from botocore.exceptions import ClientError

from emr_reconciler.emr.ownership import ID_TAG, OWNER_TAG, TOKEN_TAG
from tests.redaction.secret_samples import ARGUMENTS, NAMES, texts
from tests.support.http import fetch, receiving
from tests.support.manifests import cluster, group, groups, job, step
from tests.support.monitored import monitored, run_for
from tests.support.processes import eventually
from tests.support.world import run_cli

REFERENCE = "${{ secrets.prod/db#password }}"


@pytest.fixture
def fail_with_log(world, moto_services):
    s3 = moto_services[0]
    s3.create_bucket(Bucket="logs")

    def fail(manifest, log, message="Exit code 1"):
        world.sim.fail_steps("load", message=message)
        world.apply(manifest)
        key = f"emr/{world.cluster.id}/steps/{world.cluster.steps[0].id}/stderr.gz"
        text = f"Traceback (most recent call last):\nValueError: {log}\n"
        s3.put_object(Bucket="logs", Key=key, Body=gzip.compress(text.encode()))

    return fail


@pytest.fixture
def rotate(world, moto_services):
    """Secrets Manager is on the real clock, so each version is dated by the simulated one."""
    from moto.secretsmanager.models import secretsmanager_backends

    vault = moto_services[1]

    def put(value):
        text = json.dumps({"password": value})
        if vault.list_secrets()["SecretList"]:
            made = vault.put_secret_value(SecretId="prod/db", SecretString=text)
        else:
            made = vault.create_secret(Name="prod/db", SecretString=text)
        secret = secretsmanager_backends[made["ARN"].split(":")[4]]["us-east-1"].secrets["prod/db"]
        secret.versions[made["VersionId"]]["createdate"] = int(world.clock.now())
        world.clock.advance(60)

    put("s3cr3t-first")
    return put


def deny(monkeypatch, operation):
    call = botocore.client.BaseClient._make_api_call

    def refusing(client, name, params):
        if name == operation:
            raise ClientError({"Error": {"Code": "AccessDeniedException", "Message": "no"}}, name)
        return call(client, name, params)

    monkeypatch.setattr(botocore.client.BaseClient, "_make_api_call", refusing)


def pages(world, name="warehouse"):
    """From a daemon that has read no log before."""
    with monitored(world) as (daemon, url):
        run_for(daemon, 60)
        eventually(lambda: "reading the logs" not in fetch(url, f"/jobflows/{name}").text)
        return fetch(url, "/").text + fetch(url, f"/jobflows/{name}").text


def ledger_bytes(world):
    return b"".join(file.read_bytes() for file in world.state.parent.glob("ledger.db*")).decode("latin-1")


def test_every_name_and_form_is_masked_in_every_output(world, fail_with_log, monkeypatch):
    def numbered(forms, kind):
        return [form.replace("§", f"hunt3r-{kind}{number}") for number, form in enumerate(forms)]

    forms = texts(["db_pass", "private-key"]) + [f"{name}=§" for name in NAMES]
    arguments = numbered([*forms, *(word for each in ARGUMENTS for word in each)], "m")
    manifest = cluster(
        bootstrapActions=[{"scriptBootstrapAction": {"path": "s3://b/setup.sh", "args": arguments}}],
        steps=[step("load", *arguments)],
    )
    with receiving() as receiver:
        monkeypatch.setenv("EMR_RECONCILER_NOTIFY", receiver.url)
        world.write(manifest)
        outputs = {"first plan": world.plan().text, "first JSON plan": world.plan("--output", "json").text}
        said = "\n".join(numbered(["--db_pass §", "Authorization: Bearer §", "kadmin -w §"], "r"))
        fail_with_log(manifest, "\n".join(numbered(["--private-key §", *texts()], "l")), said)
        outputs["alert"] = json.dumps(receiver.messages)
        manifest["spec"]["bootstrapActions"][0]["scriptBootstrapAction"]["args"] = [*arguments, "more"]
        world.write(manifest)
        outputs["reconcile"] = world.once().text
    for command in (
        ("render", world.source),
        ("plan", world.source),
        ("status", "warehouse", "--output", "json"),
        ("history", "warehouse"),
        ("logs", "warehouse"),
        ("logs", "warehouse", "--raw"),
        ("describe",),
    ):
        outputs[str(command)] = world.cli(*command).text
    outputs |= {"page": pages(world), "ledger": ledger_bytes(world)}
    assert [name for name, text in outputs.items() if "hunt3r" in text] == []
    assert [name for name, text in outputs.items() if "********" not in text and name != "reconcile"] == []
    imported = world.cli("import", world.cluster.id)
    assert ("hunt3r" in imported.text, "${{ secrets.warehouse/" in imported.out) == (False, True)


@pytest.mark.parametrize("kind", [cluster, job])
def test_a_password_that_was_edited_since_is_masked_by_emrs_echo(world, fail_with_log, kind):
    def manifest(password, **spec):
        return kind(
            "warehouse",
            bootstrapActions=[{"scriptBootstrapAction": {"path": "s3://b/s.sh", "args": ["--token", "old-t0ken"]}}],
            configurations=[{"classification": "core-site", "properties": {"fs.s3a.secret.key": "old-k3y-value"}}],
            steps=[step("load", "--password", password)],
            **spec,
        )

    fail_with_log(manifest("old-passw0rd"), "tried old-passw0rd old-t0ken old-k3y-value")
    world.write(manifest("new-passw0rd", lifecycle={"suspend": True}))
    for text in (pages(world), *(world.cli("logs", "warehouse", *raw).text for raw in ((), ("--raw",)))):
        assert "tried ******** ******** ********" in text


def hive_site(password):
    return [{"classification": "hive-site", "properties": {"ConnectionPassword": password}}]


@pytest.mark.parametrize("in_a_group", [False, True])
def test_the_page_quotes_no_log_once_a_password_that_emr_hides_has_been_edited(world, fail_with_log, in_a_group):
    def manifest(password):
        site = hive_site(password)
        where = {"instances": groups(group("CORE", 2, configurations=site))} if in_a_group else {"configurations": site}
        return cluster(steps=[step("load")], **where)

    fail_with_log(manifest("old passw0rd"), "tried old passw0rd")
    assert "tried ********" in pages(world)
    world.write(manifest("new passw0rd"))
    page = pages(world)
    assert ("Python raised an exception" in page, "tried" in page, "passw0rd" in page) == (True, False, False)


def test_the_page_still_quotes_the_log_after_an_edit_that_leaves_the_passwords_alone(world, fail_with_log):
    fail_with_log(cluster(configurations=hive_site("old-passw0rd"), steps=[step("load")]), "tried old-passw0rd")
    world.write(cluster(configurations=hive_site("old-passw0rd"), steps=[step("load"), step("report")]))
    assert "tried ********" in pages(world)


def test_logs_knows_a_password_that_emr_hides_by_its_digest(world, fail_with_log):
    fail_with_log(cluster(configurations=hive_site("!old-passw0rd"), steps=[step("load")]), "tried ('!old-passw0rd')")
    assert "tried ('********')" in world.cli("logs", "warehouse").out


@pytest.mark.parametrize("options", [(), ("--raw",)])
def test_no_log_is_printed_if_emr_does_not_say_what_was_sent(world, fail_with_log, options):
    fail_with_log(job("it", steps=[step("load", "--password", "old-passw0rd")]), "tried old-passw0rd")
    world.sim.inject("ListSteps", "deny")
    denied = world.cli("logs", "it", *options)
    assert (denied.code, "tried" in denied.text, "elasticmapreduce:ListSteps" in denied.text) == (1, False, True)
    world.clock.advance(90 * 86_400)
    forgotten = world.cli("logs", "it", *options).text
    assert ("tried" in forgotten, "s3://logs/emr" in forgotten) == (False, True), forgotten


def test_a_secret_from_several_rotations_ago_is_masked(world, fail_with_log, rotate):
    fail_with_log(cluster(steps=[step("load", REFERENCE)]), "tried s3cr3t-first")
    rotate("s3cr3t-second"), rotate("s3cr3t-third")
    assert "tried ********" in world.cli("logs", "warehouse", "--raw").out
    described = world.cli("describe")
    assert ("s3cr3t" in described.text, described.err) == (False, "")


@pytest.mark.parametrize(
    "written",
    [
        "  --password hunt3r-Two: x",
        "  kdcAdminPassword hunt3r-Two: x",
        "  tags: {--password hunt3r-Two: [a]}",
        "  lifecycle: {schedule: run --db_pass hunt3r-Two}",
        "  steps: [{name: a, command: [ls], timeout: 'kadmin -w hunt3r-Two'}]",
        "  steps: [{name: a --token hunt3r-Two, command: [ls]}, {name: a --token hunt3r-Two, command: [ls]}]",
    ],
)
def test_a_source_problem_quotes_no_password(world, monkeypatch, written):
    world.apply(cluster())
    world.write_file("bad.yaml", yaml.safe_dump(cluster("bad")).replace("vars: null\n", written))
    with receiving() as receiver:
        monkeypatch.setenv("EMR_RECONCILER_NOTIFY", receiver.url)
        outputs = [world.cli("validate", world.source).text, world.once().text, world.cli("status").text]
        outputs += [json.dumps(receiver.messages), ledger_bytes(world), pages(world)]
    assert [("bad.yaml:" in text, "hunt3r" in text) for text in outputs] == [(True, False)] * 6


def with_secrets():
    jar = {"jar": f"s3://b/{REFERENCE}.jar", "properties": [{"key": "login", "value": REFERENCE}]}
    return cluster(
        securityConfiguration="kerberised",
        kerberosAttributes={"realm": "A", "kdcAdminPassword": REFERENCE},
        configurations=[{"classification": "hive-site", "properties": {"login": f"me/{REFERENCE}", "size": "7"}}],
        instances=groups(group("CORE", 2, configurations=[{"classification": "x", "properties": {"y": REFERENCE}}])),
        bootstrapActions=[{"name": "b", "scriptBootstrapAction": {"path": "s3://b/s.sh", "args": ["-x", REFERENCE]}}],
        steps=[step("load", f"-u{REFERENCE}"), {"name": "jar", "hadoopJarStep": jar}],
    )


def assert_has_fixed_references(result):
    spec, declared = yaml.safe_load(result.out)["spec"], with_secrets()["spec"]
    assert "s3cr3t" not in result.text
    for field in ("kerberosAttributes", "bootstrapActions"):
        assert spec[field] == declared[field]
    assert spec["configurations"][0]["properties"] == {"login": f"me/{REFERENCE}", "size": 7}
    return spec


def assert_has_references(result):
    spec = assert_has_fixed_references(result)
    assert (result.code, spec["steps"][0]["command"]) == (0, ["run", f"-u{REFERENCE}"])
    assert result.out.count(REFERENCE) == json.dumps(with_secrets()).count(REFERENCE)


@pytest.mark.parametrize("rotations", [0, 1, 3])
def test_import_prints_the_references(world, rotate, rotations):
    world.apply(with_secrets())
    for number in range(rotations):
        rotate(f"s3cr3t-{number}")
    assert_has_references(world.cli("import", world.cluster.id))


def test_import_finds_the_ledger_by_the_owner_tag_or_by_state(world, rotate, tmp_path):
    import platformdirs

    account = world.reconciler().aws.account
    world.state = platformdirs.user_state_path("emr-reconciler") / f"{account}-us-east-1-prod.db"
    world.apply(with_secrets(), options=("--owner", "prod"))
    assert_has_references(run_cli("import", world.cluster.id, "--quota-scale", "1000"))
    ledger, world.state = world.state, tmp_path / "another.db"
    assert world.cli("import", world.cluster.id).code == 3
    assert_has_references(world.cli("import", world.cluster.id, "--state", ledger))


def test_a_released_cluster_keeps_its_secrets(world, rotate, tmp_path):
    world.apply(with_secrets())
    world.sim.call("RemoveTags", ResourceId=world.cluster.id, TagKeys=[OWNER_TAG, ID_TAG, TOKEN_TAG])
    assert_has_references(world.cli("import", world.cluster.id))
    assert "s3cr3t" not in world.cli("describe").text
    world.lose_ledger()
    assert world.cli("import", "--all", "--out", tmp_path / "out").code == 3
    assert "s3cr3t" not in (tmp_path / "out" / "warehouse.yaml").read_text() + world.cli("describe").text


def test_without_a_ledger_import_withholds_whatever_could_be_a_secret(world, rotate):
    world.apply(with_secrets())
    world.lose_ledger()
    result = world.cli("import", world.cluster.id)
    assert (result.code, "s3cr3t" in result.text, "pass the --state" in result.err) == (3, False, True)
    assert "withheld: steps[0].hadoopJarStep.args" in result.out
    assert "mend line" not in result.err


@pytest.mark.parametrize("operation", ["GetSecretValue", "ListSecretVersionIds"])
def test_if_the_secrets_cannot_be_read_import_prints_only_what_the_ledger_holds(world, rotate, monkeypatch, operation):
    world.apply(with_secrets())
    rotate("s3cr3t-second"), rotate("s3cr3t-third")
    deny(monkeypatch, operation)
    result = world.cli("import", world.cluster.id)
    assert_has_fixed_references(result)
    assert (result.code, f"denied secretsmanager:{operation}; allow it" in result.err) == (3, True)


def test_one_rotation_needs_no_list_of_versions(world, rotate, monkeypatch):
    world.apply(with_secrets())
    rotate("s3cr3t-second")
    deny(monkeypatch, "ListSecretVersionIds")
    assert_has_references(world.cli("import", world.cluster.id))


def test_imports_notes_quote_no_password(tmp_path):
    steps = [{"Name": "a --token hunt3r-Two", "HadoopJarStep": {"Jar": "a.jar"}}] * 2
    request = {"ReleaseLabel": "emr-7.13.0", "Name": "a", "Steps": steps, "--password hunt3r-Three": "x"}
    (tmp_path / "request.json").write_text(json.dumps(request))
    result = run_cli("import", tmp_path / "request.json")
    assert ("left out" in result.err, "hunt3r" in result.text) == (True, False)
