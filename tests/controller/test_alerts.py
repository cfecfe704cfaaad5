import json
import sys

import pytest

from emr_reconciler.ledger.store import StoreError
from emr_reconciler.reports import notify
from tests.support.git import Repo
from tests.support.http import receiving
from tests.support.manifests import as_text, cluster, job, step
from tests.support.monitored import monitored, run_for
from tests.support.processes import eventually

BROKEN = "kind: JobFlow\nspec:\n  tags: {}\n name: b\n"


@pytest.fixture
def receiver(monkeypatch):
    with receiving() as receiver:
        monkeypatch.setenv("EMR_RECONCILER_NOTIFY", receiver.url)
        yield receiver


def finish(daemon):
    for listener in daemon.before_release:
        listener()


def test_a_failure_and_its_recovery_are_each_told_once_across_cron_runs(world, receiver):
    world.sim.fail_steps("work", times=1, message="java.lang.OutOfMemoryError")
    world.apply(job(), cluster())
    world.settle()
    [alert] = receiver.messages
    assert (alert["title"], alert["type"]) == ("EMR (default, us-east-1): nightly needs attention", "failure")
    assert "ran out of memory" in alert["message"] and "resolve nightly --retry" in alert["message"]
    world.cli("resolve", "nightly", "--retry")
    world.once()
    assert len(receiver.messages) == 1  # a new attempt is no recovery
    world.settle(passes=6)
    assert (receiver.titles[1:], receiver.messages[1]["type"]) == (["nightly recovered"], "success")
    world.assert_quiet()


@pytest.mark.parametrize("manifest", [job("a"), cluster("a", steps=[step("work")])], ids=["job", "step"])
def test_an_attempt_that_fails_again_is_news(world, receiver, manifest):
    world.sim.fail_steps("work")
    world.apply(manifest)
    world.cli("resolve", "a", "--retry")
    world.settle(passes=6)
    assert receiver.titles == ["a needs attention"] * 2


def test_each_failed_slot_is_one_alert(world, receiver):
    world.sim.fail_steps("work")
    world.write(job(lifecycle={"schedule": "10,40 * * * *"}))
    world.settle(passes=7, every=600)
    assert (len(world.clusters), receiver.titles) == (2, ["nightly needs attention"] * 2)


def test_a_refusal_that_is_retried_is_one_alert(world, receiver):
    world.apply(cluster())
    world.sim.inject("SetTerminationProtection", "invalid", times=None)
    world.write(cluster(protected=True))
    world.settle(passes=8)
    assert world.sim.count("SetTerminationProtection") > 2
    assert receiver.titles == ["warehouse needs attention"]


def test_one_bad_file_of_twenty_is_one_alert_and_hides_no_failure(world, receiver):
    world.sim.fail_steps("work")
    world.write(job("b"), *(cluster(f"c{number}") for number in range(19)))
    world.settle(passes=2, every=600)
    receiver.messages.clear()
    world.write_file("b.yaml", BROKEN)
    assert world.settle("--prune", passes=2).code == 1
    [alert] = receiver.messages
    assert "b.yaml:4:" in alert["message"]
    world.write(job("b"))
    world.once()
    assert receiver.titles == ["the source needs attention", "the source recovered"]


def test_a_source_that_cannot_be_read_is_one_alert(world, receiver, tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit({"a.yaml": as_text(cluster())})
    world.source = repo.url
    world.once()
    repo.path.rename(tmp_path / "away")
    assert world.settle().code == 1
    (tmp_path / "away").rename(repo.path)
    world.settle(passes=2)
    assert receiver.titles == ["the source needs attention", "the source recovered"]


def test_an_empty_source_is_no_recovery(world, receiver):
    world.sim.fail_steps("work")
    world.apply(job())
    world.remove("nightly")
    assert world.settle().code == 3
    world.apply(job())
    assert receiver.titles == ["nightly needs attention"]


def test_a_source_that_is_always_slow_is_one_alert(world, receiver):
    world.apply(cluster())
    world.delays["fetch"] = 100
    with monitored(world, notify=[receiver.url]) as (daemon, _):
        daemon.after_pass.append(lambda: finish(daemon))
        run_for(daemon, 1200)
        world.delays.clear()
        run_for(daemon, 200)
    assert receiver.titles == ["the source needs attention", "the source recovered"]


@pytest.mark.parametrize(("operation", "subject"), [("ListClusters", "the controller"), ("RunJobFlow", "b")])
def test_an_aws_error_is_told_only_if_it_lasts(world, receiver, operation, subject):
    world.apply(cluster())
    world.write(cluster("a"))
    world.sim.inject(operation, "deny")
    world.settle()
    assert receiver.messages == []
    world.write(cluster("b"))
    world.sim.inject(operation, "deny", times=None)
    world.settle()
    world.sim.clear_faults()
    world.settle()
    assert receiver.titles == [f"{subject} needs attention", f"{subject} recovered"]
    assert f"elasticmapreduce:{operation}" in receiver.messages[0]["message"]


def test_an_undelivered_alert_waits_even_past_the_recovery_and_other_services_get_no_repeat(world, receiver):
    with receiving() as other:
        both = ("--notify", receiver.url, "--notify", other.url)
        receiver.status = 503
        world.sim.fail_steps("work", times=1)
        result = world.apply(job(), options=both)
        assert "not delivered" in result.err and "hook-token" not in result.text
        assert b"hook-token" not in world.state.read_bytes()
        world.cli("resolve", "nightly", "--retry")
        world.settle(*both)
        receiver.status = 200
        world.settle(*both)
    assert other.titles == ["nightly needs attention", "nightly recovered"]
    [late] = receiver.messages
    assert [line.split()[1] for line in late["message"].splitlines()] == ["failed:", "recovered"]


def test_a_mistaken_run_leaves_the_ledger_alone(world, receiver):
    world.apply(cluster())
    before = world.state.read_bytes()
    assert world.settle("--owner", "other").code == 1
    assert (world.state.read_bytes() == before, receiver.messages) == (True, [])


def test_a_wave_of_failures_is_bundled(world, receiver):
    world.sim.fail_steps("work")
    world.write(*(job(f"j{number:02}") for number in range(25)))
    world.settle("--quota-scale", "1000", passes=2, every=900)
    [alert] = receiver.messages
    assert receiver.titles == ["j00 and 24 more need attention"]
    assert alert["message"].splitlines()[10:] == ["and 15 more; `emr-reconciler status` lists all that need attention"]


def test_a_daemon_bundles_what_comes_within_a_minute_and_sends_it_on_the_way_out(world, receiver):
    world.write(cluster())
    with monitored(world, notify=[receiver.url], interval=5) as (daemon, _):
        for number in range(8):
            world.write_file(f"bad{number}.yaml", BROKEN)
            daemon.tick()
            eventually(lambda: receiver.messages)
        assert len(receiver.messages) == 1
        finish(daemon)
    assert len(receiver.messages) == 2
    world.once()
    assert len(receiver.messages) == 2


def test_passes_go_on_while_a_service_hangs(world, receiver):
    receiver.answering.clear()
    world.write(cluster("a"))
    world.write_file("b.yaml", BROKEN)
    with monitored(world, notify=[receiver.url]) as (daemon, _):
        daemon.tick()
        eventually(lambda: receiver.attempts)
        world.write(cluster("c"))
        run_for(daemon, 120)
        assert (len(world.clusters), receiver.attempts, receiver.messages) == (2, 1, [])
        receiver.answering.set()
        finish(daemon)
    assert receiver.titles == ["the source needs attention"]


def test_a_daemon_tells_of_a_ledger_that_it_cannot_reach_and_a_standby_tells_nothing(world, receiver, monkeypatch):
    def unreachable():
        raise StoreError("cannot use the ledger")

    world.write(cluster())
    with monitored(world, notify=[receiver.url]) as (daemon, _):
        daemon.tick()
        with monkeypatch.context() as outage:
            outage.setattr(daemon.reconciler.ledger.store, "read_all", unreachable)
            run_for(daemon, 900)
            finish(daemon)
        daemon.tick()
        finish(daemon)
        assert receiver.titles == ["the controller needs attention", "the controller recovered"]
        receiver.status = 503
        world.write_file("b.yaml", BROKEN)
        run_for(daemon, 60)
        finish(daemon)
        attempts = receiver.attempts
        with monitored(world, notify=[receiver.url]) as (standby, _):
            run_for(standby, 120)
            finish(standby)
    assert receiver.attempts == attempts > len(receiver.messages)


def test_an_alert_holds_no_secret_and_mentions_nobody(world, receiver, moto_services):
    moto_services[1].create_secret(Name="db", SecretString="managed-value")
    world.sim.fail_steps("load", message="managed-value and spelled-out failed <!channel> @everyone git@host")
    world.apply(job(steps=[step("load", "${{ secrets.db }}", "--password", "spelled-out")]))
    text = json.dumps(receiver.messages)
    assert "******** and ******** failed" in text and "git@host" in text
    assert not any(each in text for each in ("managed-value", "spelled-out", "<!channel", "@everyone"))


def test_a_bad_url_is_refused_without_being_shown(world, monkeypatch):
    world.write(cluster())
    result = world.once("--notify", "nosuch://hook-token")
    assert (result.code, "URL number 1" in result.err, "hook-token" in result.text) == (1, True, False)
    monkeypatch.setitem(sys.modules, "apprise", None)
    assert "emr-reconciler[notify]" in world.once("--notify", "nosuch://hook-token").err
    assert world.clusters == []


def test_a_very_long_reason_keeps_its_beginning():
    notice = notify.Notice("1", "source", "the source", "x" * 5000, trouble=True)
    assert "x" * 400 in (body := notify.compose([notice], "default")[1]) and len(body) <= notify.LINE_WIDTH
