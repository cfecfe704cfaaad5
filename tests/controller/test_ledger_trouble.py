"""A ledger that is lost, stale, corrupt, newer, or somebody else's."""

import pytest

from tests.support.git import Repo
from tests.support.manifests import as_text, cluster, job, step


def test_a_lost_ledger_is_rebuilt_and_nothing_runs_again(world):
    world.apply(cluster(steps=[step("a")], tags={"team": "data"}), job())
    world.lose_ledger()
    world.approve()
    with world.writes() as operations:
        result = world.once()
    assert (operations, result.code) == ([], 0)
    assert world.status("nightly").health == "succeeded"
    assert world.apply(cluster(steps=[step("a"), step("b")], tags={"team": "data"})).code == 0
    assert sorted(world.started()) == ["a", "b", "work"]


def test_work_that_left_no_trace_is_held(world):
    world.apply(cluster(steps=[step("a")]), job())
    world.sim.kill(next(each.id for each in world.clusters if each.name == "warehouse"))
    world.settle()
    world.clock.advance(90 * 86_400)
    world.lose_ledger()
    world.approve()
    with world.writes() as operations:
        result = world.settle()
    assert (operations, result.code, result.out.count("the ledger was lost")) == ([], 3, 2)


@pytest.mark.parametrize("meanwhile", ["broken", "removed"])
def test_a_manifest_that_was_unreadable_when_the_ledger_was_lost_does_not_run_again(world, meanwhile):
    world.apply(job())
    world.lose_ledger()
    world.write_file("nightly.yaml", "spec: [") if meanwhile == "broken" else world.remove("nightly")
    world.apply(cluster())
    world.clock.advance(10 * 86_400)
    world.write(job())
    world.approve()
    assert (world.settle().code, world.started()) == (0, ["work"])


def test_an_edit_while_the_ledger_was_lost_is_named_and_replaces_nothing_unasked(world):
    world.apply(cluster())
    world.lose_ledger()
    world.approve()
    assert "blocked: logUri cannot change" in world.apply(cluster(logUri="s3://other")).out
    result = world.apply(cluster(logUri="s3://other", lifecycle={"replace": "recreate"}))
    assert (len(world.clusters), world.cluster.state) == (1, "WAITING")
    assert "`approve " in result.out


def test_a_stale_ledger_is_noticed_and_catches_up(world):
    world.apply(cluster(steps=[step("a")]), job())
    backup = world.state.read_bytes()
    world.apply(cluster(steps=[step("a"), step("b")]), job(lifecycle={"runId": "2"}), job("new", steps=[step("c")]))
    world.lose_ledger()
    world.state.write_bytes(backup)
    with world.writes() as operations:
        result = world.once()
        assert world.settle().code == 0
    assert operations == []
    assert "the ledger is stale" in result.err


def test_other_peoples_clusters_are_described_once(world):
    world.apply(cluster(), options=["--owner", "theirs", "--state", world.state.with_name("theirs.db")])
    theirs = world.cluster.id
    world.sim.calls.clear()
    world.approve()
    assert world.apply(cluster()).code == 0
    assert [call.operation for call in world.sim.calls if theirs in str(call.params)] == ["DescribeCluster"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda world: world.state.write_bytes(b"not a database" * 500), "ledger"),
        (lambda world: world.rewrite("head", lambda body: body[:50]), "is corrupt"),
        (
            lambda world: world.rewrite("jobflows/warehouse", lambda body: body.replace('"format":2', '"format":3')),
            "newer",
        ),
        (lambda world: world.rewrite("head", lambda body: body.replace('"format":2', '"format":3')), "newer"),
        (lambda world: world.rewrite("head", lambda body: body.replace("123456789012", "999999999999")), "account 9"),
        (lambda world: world.rewrite("head", lambda body: body.replace("us-east-1", "eu-west-1")), "eu-west-1"),
        (lambda world: world.rewrite("head", lambda body: body.replace('"default"', '"staging"')), "owner staging"),
    ],
)
def test_a_ledger_that_cannot_be_trusted_changes_nothing(world, damage, message):
    world.apply(cluster())
    damage(world)
    world.write(cluster(lifecycle={"state": "absent"}), job())
    with world.writes() as operations:
        result = world.once()
    assert (operations, result.code, result.err.count("\n")) == ([], 1, 1)
    assert message in result.err


def test_a_ledger_serves_one_source_until_it_is_rebound(world):
    world.apply(cluster())
    world.source = world.source.rename(world.source.with_name("moved"))
    world.write(cluster(protected=True))
    result = world.once()
    assert (result.code, world.cluster.protected) == (1, False)
    assert "--owner" in result.err and "--rebind" in result.err
    assert (world.once("--rebind").code, world.cluster.protected, world.once().code) == (0, True, 0)


def test_an_empty_folder_does_not_become_the_source(world):
    result = world.cli("reconcile", world.state.parent / "manifests", "--once")
    assert (result.code, "holds no JobFlow manifests" in result.err) == (1, True)
    world.source = world.source.rename(world.source.with_name("right"))
    assert world.apply(cluster()).code == 0


def test_an_older_commit_is_never_applied_by_accident_and_each_action_has_its_revision(world, tmp_path):
    repo = Repo(tmp_path / "repo")
    old = repo.commit({"a.yaml": as_text(cluster(protected=False))})
    new = repo.commit({"a.yaml": as_text(cluster(protected=True))})
    world.cli("reconcile", repo.url, "--once")
    assert [event.revision for event in world.records()["warehouse"].events] == [new]
    repo.git("reset", "--hard", old)
    result = world.cli("reconcile", repo.url, "--once")
    assert (result.code, world.cluster.protected, "is older than" in result.err) == (1, True, True)
    assert (world.cli("reconcile", repo.url, "--once", "--rebind").code, world.cluster.protected) == (0, False)


def test_two_hosts_share_an_s3_ledger(world, moto_services):
    s3, _ = moto_services
    s3.create_bucket(Bucket="state")
    options = ["--state", "s3://state/emr"]
    assert world.apply(cluster(steps=[step("a")]), job(), options=options).code == 0
    world.assert_quiet(*options)
    assert (len(world.clusters), world.state.exists()) == (2, False)
    assert "succeeded" in world.cli("status", *options).out
    world.write(cluster(protected=True))
    with world.writes() as operations:
        assert world.once("--state", "s3://missing/emr").code == 1
    assert operations == []


@pytest.mark.parametrize("end", ["idle", "killed"])
def test_a_stale_ledger_reads_the_steps_of_a_cluster_that_has_ended_since(world, end):
    policy = {"idleTimeout": 3600} if end == "idle" else None
    world.apply(cluster(autoTerminationPolicy=policy, steps=[step("a")]))
    backup = world.state.read_bytes()
    world.apply(cluster(autoTerminationPolicy=policy, steps=[step("a"), step("b")]))
    if end == "killed":
        world.sim.kill(world.cluster.id)
    world.settle(every=1500)
    assert world.started() == ["a", "b"]
    world.lose_ledger()
    world.state.write_bytes(backup)
    world.settle()
    assert world.started() == ["a", "b"]
