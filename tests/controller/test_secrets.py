"""Secrets reach EMR, and nothing else."""

import json

import pytest

from tests.support.manifests import cluster, group, groups, site, step

TYPED, STORED = "typed-hunter2", "stored-s3cr3t"


@pytest.fixture
def vault(moto_services):
    _, secrets = moto_services
    secrets.create_secret(Name="prod/hive", SecretString=json.dumps({"password": STORED}))
    return secrets


def guarded(typed=TYPED, **spec):
    reference = "${{ secrets.prod/hive#password }}"
    site = [{"classification": "hive-site", "properties": {"ConnectionPassword": reference, "ldap.password": typed}}]
    return cluster(
        securityConfiguration="kerberised",
        kerberosAttributes={"realm": "EC2.INTERNAL", "kdcAdminPassword": typed},
        configurations=site,
        instances=groups(group("CORE", 2, configurations=site)),
        bootstrapActions=[{"scriptBootstrapAction": {"path": "s3://code/join.sh", "args": [typed, reference]}}],
        steps=[step("load", "connect", typed, reference)],
        **spec,
    )


def everything_shown(world, *results):
    results += (world.plan(), world.plan("--output", "json"), world.cli("status", "--output", "json"))
    ledger = b"".join(file.read_bytes() for file in world.state.parent.glob("ledger.db*")).decode("latin-1")
    names = [(each.tags, [step.name for step in each.steps]) for each in world.clusters]
    return "".join(result.text for result in results) + ledger + str(names)


def test_secrets_are_sent_come_back_masked_and_are_shown_nowhere(world, vault):
    world.sim.fail_steps("load", message=f"bad login {TYPED} and {STORED}")
    world.write(guarded())
    results = [world.plan(), world.cli("render", world.source), world.once()]
    assert world.cluster.steps[0].args[2:] == [TYPED, STORED]
    assert world.cluster.request["Configurations"][0]["Properties"]["ConnectionPassword"] == STORED
    results.append(world.settle())
    assert "bad login ******** and ********" in results[-1].out
    world.write(guarded("another-one"))
    shown = everything_shown(world, *results, world.plan(), world.once())
    assert "kerberosAttributes.kdcAdminPassword" in shown
    assert not [secret for secret in (TYPED, STORED, "another-one") if secret in shown]


def test_a_rotated_secret_is_no_diff(world, vault):
    world.apply(guarded(lifecycle={"replace": "recreate"}))
    vault.put_secret_value(SecretId="prod/hive", SecretString=json.dumps({"password": "rotated"}))
    world.assert_quiet()


def test_a_failure_does_not_show_the_secret_from_before_a_rotation(world, vault):
    world.sim.fail_steps("load", message=f"bad login {STORED}")
    world.write(guarded())
    world.once()
    vault.put_secret_value(SecretId="prod/hive", SecretString=json.dumps({"password": "rotated"}))
    assert "bad login ********" in world.settle().out


def test_failure_text_is_withheld_if_the_secret_in_it_cannot_be_read(world, vault):
    world.sim.fail_steps("load", message=f"bad login {STORED}")
    world.write(guarded())
    world.once()
    vault.delete_secret(SecretId="prod/hive", ForceDeleteWithoutRecovery=True)
    result = world.settle()
    assert result.code == 3
    assert STORED not in everything_shown(world, result)


def test_a_missing_secret_launches_nothing_and_is_named(world, moto_services):
    world.write(guarded())
    result = world.once()
    assert (result.code, world.clusters) == (1, [])
    assert "cannot read the secret 'prod/hive'" in result.err


STORED = "stored-s3cr3t"


def ledger_text(world):
    return "".join(world.documents().values())


def configured(lifecycle=None, **properties):
    return cluster(instances=groups(group("CORE", 2, configurations=site(**properties))), lifecycle=lifecycle)


@pytest.mark.parametrize("after", [{"a": "1"}, {"a": "1", "dsn": "none"}])
def test_a_secret_that_leaves_a_groups_configuration_is_not_shown(world, moto_services, after):
    moto_services[1].create_secret(Name="prod/dsn", SecretString=STORED)
    world.apply(configured(a="1", dsn="${{ secrets.prod/dsn }}"))
    world.write(configured(**after))
    shown = world.plan().text
    world.once()
    assert (STORED in shown, STORED in ledger_text(world)) == (False, False)


def test_a_typed_password_that_was_edited_since_is_not_shown_in_its_steps_failure(world):
    world.sim.fail_steps("load", times=1, message="bad login typed-hunter2")
    world.write(cluster(steps=[step("load", "--password", "typed-hunter2")]))
    world.once()
    world.clock.advance(1800)
    world.write(cluster(steps=[step("load", "--password", "the-right-one")]))
    world.once()
    assert "typed-hunter2" not in ledger_text(world)


def test_a_new_password_whose_reply_is_lost_is_not_said_to_have_had_no_effect(world):
    world.apply(configured(password="the-first-one"))
    world.sim.inject("ModifyInstanceGroups", "lose_reply")
    result = world.apply(configured(password="the-second-one"))
    assert (result.code, world.sim.count("ModifyInstanceGroups")) == (0, 1), result.text
