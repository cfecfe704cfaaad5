"""What AWS's refusals look like to the user, and that the daemon outlives them."""

import json
import socket
from unittest import mock

import pytest
import structlog

from emr_reconciler.aws import session
from emr_reconciler.controller import visit
from emr_reconciler.controller.daemon import Daemon
from emr_reconciler.sources.location import open_source
from tests.support.git import Repo
from tests.support.manifests import as_text, cluster, job, step


def one_line(result):
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1), result.text
    return result.err


def test_missing_credentials(world, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    world.write(cluster())
    assert "set AWS_PROFILE" in one_line(world.once())
    assert "set AWS_PROFILE" in one_line(world.cli("reconcile", world.source))


def test_missing_region_or_profile(world, monkeypatch):
    world.write(cluster())
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    assert "set AWS_DEFAULT_REGION" in one_line(world.once())
    monkeypatch.setenv("AWS_PROFILE", "typo")
    assert "typo" in one_line(world.once())


@pytest.mark.parametrize("operation", ["ListClusters", "RunJobFlow"])
def test_a_denied_call_is_one_line_and_works_at_once_when_allowed(world, operation):
    world.write(*(cluster(f"c{number}") for number in range(5)))
    world.sim.inject(operation, "deny", times=None)
    assert f"denied elasticmapreduce:{operation}; allow it" in one_line(world.once())
    world.sim.clear_faults()
    assert (world.once().code, len(world.clusters)) == (0, 5)


def test_one_clusters_error_spares_the_others(world):
    world.apply(cluster("a"), cluster("b"))
    world.write(cluster("a", protected=True), cluster("b", tags={"edit": "yes"}))
    world.sim.inject("SetTerminationProtection", "error", times=None)
    result = world.once()
    assert (result.code, "error: a: " in result.err, len(world.sent("AddTags"))) == (1, True, 1)


def test_a_refused_change_is_reported_and_not_hammered(world):
    world.apply(cluster())
    world.sim.inject("ModifyInstanceGroups", "invalid", times=None)
    world.write(cluster(instances={"instanceCount": 5}, steps=[step("a")]))
    result = world.settle(passes=10, every=20)
    assert (result.code, world.sim.count("ModifyInstanceGroups"), world.started()) == (3, 3, ["a"])
    assert "EMR refused ModifyInstanceGroups" in result.out
    assert world.apply(cluster(steps=[step("a")])).code == 0


def test_a_hung_call_times_out(world, monkeypatch):
    monkeypatch.setattr(session, "READ_TIMEOUT", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("AWS_ENDPOINT_URL_EMR", f"http://127.0.0.1:{silent.getsockname()[1]}")
        world.write(cluster())
        assert "ListClusters got no reply (ReadTimeoutError)" in one_line(world.once())


def run(daemon, seconds):
    until = daemon.reconciler.clock.now() + seconds
    while daemon.reconciler.clock.now() < until:
        daemon.tick()


@pytest.mark.parametrize("fault", ["error", "drop", "throttle", "deny"])
def test_the_daemon_backs_off_in_an_outage_and_then_converges(world, fault):
    world.apply(*(cluster(f"c{number}") for number in range(20)))
    daemon = Daemon(world.reconciler())
    run(daemon, 60)
    world.sim.calls.clear()
    world.sim.inject("*", fault, times=None)
    world.write(cluster("c0", protected=True), job())
    run(daemon, 3 * 3600)
    assert daemon.error
    assert world.sim.count() < 3 * 3600 / 6
    world.sim.clear_faults()
    run(daemon, 2400)
    daemon.reconciler.ledger.store.close()
    assert (daemon.error, sum(each.protected for each in world.clusters)) == (None, 1)
    assert len(world.clusters) == 20 + (world.status("nightly").health == "succeeded")


def test_schedules_go_on_and_nothing_is_pruned_while_git_is_down(world, tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit({"a.yaml": as_text(cluster(steps=[step("tick", schedule="*/10 * * * *")]))})
    daemon = Daemon(world.reconciler(source=open_source(repo.url), prune=True, interval=120))
    run(daemon, 100)
    repo.path.rename(tmp_path / "away")
    run(daemon, 1900)
    assert (world.started(), world.cluster.state, world.cli("status").code) == (["tick"] * 3, "WAITING", 1)
    (tmp_path / "away").rename(repo.path)
    run(daemon, 200)
    daemon.reconciler.ledger.store.close()
    assert world.cli("status").code == 0


def test_resolve_works_while_a_daemon_runs(world):
    world.sim.fail_steps("a [", times=1)
    world.write(cluster(steps=[step("a")]))
    daemon = Daemon(world.reconciler())
    run(daemon, 600)
    assert "the lock is held by a daemon" in world.once().out
    assert world.cli("resolve", "warehouse", "--retry").code == 0
    run(daemon, 200)
    daemon.reconciler.ledger.store.close()
    assert world.steps() == [("a", "FAILED"), ("a", "COMPLETED")]


def test_a_ledger_deleted_under_a_daemon_is_rebuilt(world):
    world.write(cluster(steps=[step("a")]), job())
    daemon = Daemon(world.reconciler())
    run(daemon, 900)
    world.lose_ledger()
    with world.writes() as operations:
        run(daemon, 300)
        assert world.cli("approve", world.records()["nightly"].status.approval).code == 0
        run(daemon, 300)
    daemon.reconciler.ledger.store.close()
    assert (operations, world.status("nightly").health) == ([], "succeeded")


def test_logs_are_json_off_a_terminal(world):
    world.write(cluster())
    [line] = map(json.loads, world.once().err.splitlines())
    assert line.items() >= {"event": "launch", "job_flow": "warehouse", "cluster": world.cluster.id}.items()


def test_the_daemons_log_follows_a_cluster_and_its_steps(world):
    world.write(cluster(steps=[step("a"), step("b", schedule="@yearly")]))
    daemon = Daemon(world.reconciler())
    structlog.reset_defaults()
    with structlog.testing.capture_logs() as lines:
        run(daemon, 600)
    daemon.reconciler.ledger.store.close()
    assert [line["event"] for line in lines] == ["launch", "submit", "scheduled", "ready", "succeeded"]


def test_a_strangers_cluster_that_cannot_be_described_stops_nothing(world):
    world.apply(cluster(lifecycle={"state": "absent"}))
    instances = {"MasterInstanceType": "m5.xlarge", "InstanceCount": 1, "KeepJobFlowAliveWhenNoSteps": True}
    world.sim.call(
        "RunJobFlow", Name="theirs", ReleaseLabel="emr-7.13.0", Instances=instances, ServiceRole="a", JobFlowRole="b"
    )
    world.sim.inject("DescribeCluster", "error", times=3)
    world.write(cluster())
    assert (world.once().code, world.cluster.name) == (0, "warehouse")


def test_an_unforeseen_error_in_one_job_flow_spares_the_others(world):
    def plan(manifest, *rest, real=visit.plan):
        if manifest.id == "a":
            raise KeyError("RequestedInstanceCount")
        return real(manifest, *rest)

    world.write(cluster("a"), cluster("b"))
    daemon = Daemon(world.reconciler())
    with mock.patch.object(visit, "plan", plan):
        for _ in range(6):
            daemon.tick()
    daemon.reconciler.ledger.store.close()
    assert world.live() == ["b"]


def test_a_replica_at_an_older_commit_gives_the_lock_to_one_that_can_work(world, tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit({"warehouse.yaml": as_text(cluster())})
    older = repo.git("rev-parse", "HEAD")
    newer = repo.commit({"warehouse.yaml": as_text(cluster(tags={"a": "1"}))})
    world.cli("reconcile", repo.url, "--ref", newer, "--once")
    behind, ahead = (Daemon(world.reconciler(source=open_source(repo.url, ref=ref))) for ref in (older, newer))
    for _ in range(6):
        behind.tick()
        ahead.tick()
    for daemon in (behind, ahead):
        daemon.reconciler.ledger.store.close()
    assert (ahead.standby, ahead.passes > 0) == (None, True), behind.error
