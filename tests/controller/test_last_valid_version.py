"""While the source is slow, unreachable, rewound or in error, each job flow runs its last valid version."""

import math
import shutil
import subprocess
from pathlib import Path

import pytest

from emr_reconciler.controller.daemon import Daemon
from emr_reconciler.ledger.sqlite import SqliteStore
from emr_reconciler.sources.location import open_source
from emr_reconciler.state.findings import Reason
from emr_reconciler.workers import Lane
from tests.support.git import Repo
from tests.support.manifests import as_text, cluster, job, step
from tests.support.monitored import monitored, run_for

HOURLY = {"schedule": "0 * * * *"}
HEADER = {"apiVersion": "emr-reconciler/v1", "kind": "Template", "metadata": {"name": "base"}}
TEMPLATE, TYPO = HEADER | {"spec": {"tags": {"team": "data"}}}, HEADER | {"spec": {"tagz": {"team": "data"}}}
PASSWORD = ("--password", "hunter2-literal")


def hourly(name="nightly", *args, **spec):
    return job(name, steps=[step("work", name, "${{ slot.hour }}", *args)], lifecycle=HOURLY, **spec)


def ran(world):
    return [" ".join(step.args[1:3]) for each in world.clusters for step in each.steps if step.started_at]


def an_hour_of_cron(world, *options):
    return world.settle(*options, passes=8, every=600)


@pytest.fixture
def repo(world, tmp_path):
    repo = Repo(tmp_path / "repo")
    world.source = repo.url
    return repo


def lose_the_git_cache():
    shutil.rmtree(Path.home() / ".cache" / "emr-reconciler")


@pytest.mark.parametrize("cache", ["kept", "lost"])
@pytest.mark.parametrize("trouble", ["absent", "rewound", "default branch changed"])
def test_cron_runs_the_last_good_commit_and_status_shows_the_error(world, repo, tmp_path, trouble, cache):
    first = repo.commit({"a.yaml": as_text(cluster())})
    good = repo.commit({"b.yaml": as_text(hourly())})
    world.once()
    if trouble == "absent":
        repo.path.rename(tmp_path / "away")
    elif trouble == "rewound":
        repo.git("branch", "kept")
        repo.git("reset", "--hard", first)
    else:
        repo.git("checkout", "-b", "trunk", first)
    if cache == "lost":
        lose_the_git_cache()
    result, status = an_hour_of_cron(world, "--prune"), world.cli("status")
    assert (ran(world), world.records()["nightly"].cluster.revision) == (["nightly 09"], good)
    assert (result.code, status.code, status.err.startswith("error: ")) == (1, 1, True)
    assert world.sim.count("TerminateJobFlows") == 0


@pytest.mark.parametrize("kind", ["folder", "file", "bare repository"])
def test_so_does_a_path_that_is_no_longer_mounted(world, tmp_path, kind):
    world.write(hourly())
    if kind == "file":
        world.source /= "nightly.yaml"
    elif kind == "bare repository":
        repo, world.source = Repo(tmp_path / "repo"), tmp_path / "bare.git"
        repo.commit({"a.yaml": as_text(hourly())})
        repo.git("clone", "--quiet", "--bare", ".", world.source)
    world.once()
    world.source.rename(tmp_path / "away")
    assert (an_hour_of_cron(world).code, ran(world)) == (1, ["nightly 09"])


@pytest.mark.parametrize("typo", ["{}-typo", "file://{}-typo"])
def test_a_mistyped_source_runs_nothing_and_leaves_the_ledger_alone(world, typo):
    world.apply(hourly())
    world.clock.advance(3600)
    before = world.documents()
    assert world.cli("reconcile", typo.format(world.source), "--once").code == 1
    assert (world.clusters, world.documents()) == ([], before)


def test_an_outage_costs_no_extra_calls_or_writes(world, repo, tmp_path):
    repo.commit({f"{number}.yaml": as_text(cluster(f"c{number}")) for number in range(30)})
    world.settle("--quota-scale", "100")
    repo.path.rename(tmp_path / "away")
    world.sim.calls.clear()
    assert (world.once().code, world.sim.count() <= 22) == (1, True)


@pytest.mark.parametrize("broken", [as_text(TYPO), "kind: [", ""], ids=["typo", "syntax", "empty"])
def test_a_broken_template_stops_no_schedule_and_hides_no_failure(world, broken):
    world.write(TEMPLATE, hourly(extends="base"), cluster(extends="base", steps=[step("bad", "simulator:fail")]))
    world.settle()
    world.write_file("base.yaml", broken)
    world.write(job("unaffected", steps=[step("new", "new", "job")]))
    assert an_hour_of_cron(world).code == 1
    assert ran(world) == ["simulator:fail", "new job", "nightly 09"]
    assert (world.status("warehouse").health, world.status("nightly").sync) == ("failed", "unknown")
    assert Reason.LAST_VALID_VERSION in world.codes("nightly")
    assert world.cluster.tags["team"] == "data"

    world.write(TEMPLATE)
    with world.writes() as operations:
        world.once()
    assert (operations, world.findings("nightly"), world.status("nightly").sync) == ([], "", "in sync")


def test_a_job_flow_that_was_removed_stops_whatever_else_is_broken(world, repo, tmp_path):
    repo.commit({"a.yaml": as_text(hourly("removed")), "b.yaml": as_text(hourly("moved"))})
    world.once()
    repo.commit({"a.yaml": None, "b.yaml": None, "c.yaml": as_text(hourly("moved"))[:-5]})
    an_hour_of_cron(world)
    repo.path.rename(tmp_path / "away")
    an_hour_of_cron(world)
    assert ran(world) == ["moved 09", "moved 10"]


def test_a_rename_beside_an_error_does_not_run_under_both_names(world):
    def file(name, other):
        return f"{as_text(job(name, steps=[step('work', 'x', '${{ slot.hour }}')], lifecycle=HOURLY))}\n---\n{other}"

    world.write_file("all.yaml", file("old", as_text(TEMPLATE)))
    world.settle(passes=15)
    world.write_file("all.yaml", as_text(TYPO))
    world.write_file("new.yaml", file("new", ""))
    an_hour_of_cron(world)
    assert (ran(world), world.status("new").health) == (["x 09", "x 10"], "held")


@pytest.mark.parametrize(
    "edit",
    [{"lifecycle": {"state": "absent"}}, {"logUri": "s3://new", "lifecycle": {"replace": "recreate"}}],
    ids=["absent", "recreate"],
)
@pytest.mark.parametrize("trouble", ["broken", "absent"])
def test_nothing_is_terminated_on_a_version_that_may_have_been_reverted(world, tmp_path, edit, trouble):
    steps = [step("long", "simulator:seconds=2000")]
    world.apply(cluster(steps=steps))
    world.apply(cluster(steps=steps, **edit))
    world.write_file("warehouse.yaml", "kind: [") if trouble == "broken" else world.source.rename(tmp_path / "away")
    an_hour_of_cron(world)
    assert (world.cluster.state, Reason.AWAITS_SOURCE in world.codes("warehouse")) == ("WAITING", True)
    world.write(cluster(steps=steps, **edit)) if trouble == "broken" else (tmp_path / "away").rename(world.source)
    world.settle()
    assert world.clusters[0].state == "TERMINATED"


def test_a_failed_fetch_sends_no_step_of_the_replacement_to_the_old_cluster(world, tmp_path):
    steps = [step("long", "simulator:seconds=3000")]
    world.apply(cluster(steps=steps))
    world.apply(cluster(steps=[*steps, step("migrate")], jobFlowRole="other", lifecycle={"replace": "recreate"}))
    world.source.rename(tmp_path / "away")
    an_hour_of_cron(world)
    (tmp_path / "away").rename(world.source)
    world.settle(passes=6)
    assert [world.steps(each) for each in world.clusters] == [[("long", "COMPLETED")], [("migrate", "COMPLETED")]]


@pytest.mark.parametrize("waits_for", ["drainTimeout", "--prune-after"])
def test_a_slow_source_starts_no_wait_again(world, waits_for):
    steps = [step("hung", "simulator:seconds=900000")] if waits_for == "drainTimeout" else []
    world.apply(cluster("other"), cluster(steps=steps))
    if steps:
        world.write(cluster(steps=steps, lifecycle={"state": "absent", "drainTimeout": "30m"}))
    else:
        world.remove("warehouse")
    world.delays["fetch"] = 20
    an_hour_of_cron(world, "--prune", "--prune-after", "30m")
    assert world.sim.count("TerminateJobFlows") == 1


def test_an_id_that_is_mistyped_is_no_removal(world):
    world.apply(hourly(id="etl"))
    world.write(hourly(id="e t l"))
    an_hour_of_cron(world)
    assert ran(world) == ["nightly 09"]


def test_nor_is_protection_lifted_though_other_drift_is_put_back(world):
    world.apply(cluster(protected=False, tags={"a": "1"}))
    world.write_file("warehouse.yaml", "kind: [")
    world.sim.call("SetTerminationProtection", JobFlowIds=[world.cluster.id], TerminationProtected=True)
    world.sim.call("RemoveTags", ResourceId=world.cluster.id, TagKeys=["a"])
    world.settle()
    assert (world.cluster.protected, world.cluster.tags["a"]) == (True, "1")


def test_a_literal_password_comes_from_the_git_cache_and_never_from_the_ledger(world, repo, tmp_path):
    repo.commit({"a.yaml": as_text(hourly("nightly", *PASSWORD))})
    world.once()
    repo.commit({"a.yaml": "kind: ["})
    an_hour_of_cron(world)
    repo.path.rename(tmp_path / "away")
    an_hour_of_cron(world)
    assert [tuple(each.steps[0].args[3:]) for each in world.clusters] == [PASSWORD] * 2
    assert PASSWORD[1].encode() not in world.state.read_bytes()


@pytest.mark.parametrize(
    "secretive",
    [hourly("nightly", *PASSWORD), hourly("nightly", "${{ vars.dbPassword }}", vars={"dbPassword": PASSWORD[1]})],
    ids=["flag", "var"],
)
def test_if_that_version_cannot_be_had_the_finding_says_that_the_schedule_has_stopped(world, secretive):
    world.write(secretive, hourly("plain"))
    world.sim.fail_steps("work", times=1)
    world.once()
    assert PASSWORD[1] not in str(world.documents())
    an_hour_of_cron(world)
    for name in ("nightly", "plain"):
        world.write_file(f"{name}.yaml", "kind: [")
    result = an_hour_of_cron(world)
    assert (result.code, "nightly: its schedule has stopped" in result.err) == (1, True)
    assert (world.status("nightly").next_slot, world.status("nightly").health) == (None, "failed")
    assert ran(world) == ["nightly 09", "plain 09", "plain 10"]

    world.write(secretive, hourly("plain"))
    assert (world.settle().code, ran(world)[3:]) == (0, ["nightly 10"])


@pytest.mark.parametrize("password", ["Tr0ub4d", "sunshine", "83920174"])
def test_a_short_password_in_a_longer_word_stays_out_of_the_ledger(world, password):
    world.apply(hourly("nightly", "scott/${{ vars.dbPassword }}@db", vars={"dbPassword": password}))
    an_hour_of_cron(world)
    assert (world.cluster.steps[0].args[-1], password in str(world.documents())) == (f"scott/{password}@db", False)


def test_a_run_that_fails_while_its_version_cannot_be_had_is_reported(world):
    world.write(job(steps=[step("work", "simulator:fail", *PASSWORD)]))
    world.once()
    world.write_file("nightly.yaml", "kind: [")
    an_hour_of_cron(world)
    assert world.codes("nightly").count(Reason.RUN_FAILED) == 1


def test_an_empty_mount_point_is_reported_to_have_stopped_the_schedules(world):
    world.apply(hourly())
    world.remove("nightly")
    result = an_hour_of_cron(world)
    assert (result.code, "its schedule has stopped" in result.out, world.status("nightly").next_slot) == (3, True, None)


def test_a_deletion_that_was_fetched_and_not_yet_acted_on_is_not_undone_by_an_outage(world, repo, tmp_path):
    repo.commit({"a.yaml": as_text(hourly()), "b.yaml": as_text(cluster())})
    world.settle()
    repo.commit({"a.yaml": None})
    world.sim.inject("ListClusters", "deny")
    world.once()
    repo.path.rename(tmp_path / "away")
    an_hour_of_cron(world)
    assert ran(world) == []


def test_a_record_that_is_lost_in_a_git_outage_loses_no_slot(world, repo, tmp_path):
    repo.commit({"a.yaml": as_text(hourly())})
    an_hour_of_cron(world)
    world.lose_record("nightly")
    repo.path.rename(tmp_path / "away")
    an_hour_of_cron(world)
    assert ran(world) == ["nightly 09", "nightly 10"]


def test_a_daemon_remembers_even_a_version_with_a_password(world):
    world.write(hourly("nightly", *PASSWORD))
    daemon = Daemon(world.reconciler())
    run_for(daemon, 60)
    world.write_file("nightly.yaml", "kind: [")
    run_for(daemon, 4200)
    daemon.reconciler.ledger.store.close()
    assert ran(world) == ["nightly 09"]


def test_a_version_that_is_over_a_new_limit_is_not_kept_running(world):
    world.apply(hourly())
    assert "schedule has stopped" in an_hour_of_cron(world, "--max-instances", "2").err
    assert world.clusters == []


def test_job_code_is_staged_before_the_first_slot_needs_it(world, moto_services):
    s3, staging = moto_services[0], ("--staging", "s3://code")
    s3.create_bucket(Bucket="code")
    world.write_file("load.hql", "the valid one")
    world.write(job(steps=[{"name": "load", "hive": {"script": "./load.hql"}}], lifecycle=HOURLY))
    world.once(*staging)
    world.write_file("load.hql", "half an edit")
    world.write_file("nightly.yaml", "kind: [")
    an_hour_of_cron(world, *staging)
    key = world.cluster.steps[0].args[-1].removeprefix("s3://code/")
    assert s3.get_object(Bucket="code", Key=key)["Body"].read() == b"the valid one"

    s3.delete_object(Bucket="code", Key=key)
    assert "its schedule has stopped" in an_hour_of_cron(world, *staging).err
    assert len(world.clusters) == 1


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_under_signatures_only_a_signed_commit_runs_and_never_the_ledgers_copy(world, repo, tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    (tmp_path / "signers").write_text(f"test@example.com {(tmp_path / 'key.pub').read_text()}")
    repo.git("config", "gpg.format", "ssh")
    repo.commit({"a.yaml": as_text(hourly())}, f"--gpg-sign={tmp_path / 'key'}")
    options = ("--verify-signatures", tmp_path / "signers")
    world.once(*options)
    repo.path.rename(tmp_path / "away")
    an_hour_of_cron(world, *options)
    lose_the_git_cache()
    assert "its schedule has stopped" in an_hour_of_cron(world, *options).err
    assert ran(world) == ["nightly 09"]


def test_a_daemon_that_starts_while_git_hangs_runs_its_slots_and_takes_the_fetch_when_it_ends(world, repo):
    repo.commit({"a.yaml": as_text(hourly())})
    world.once()
    repo.commit({"b.yaml": as_text(cluster())})
    world.delays["fetch"] = math.inf
    daemon = Daemon(world.reconciler(source=open_source(repo.url)))
    run_for(daemon, 4200)
    status = world.cli("status")
    assert (ran(world), status.code, "a fetch is taking over 1m" in status.err) == (["nightly 09"], 1, True)
    world.delays.clear()
    run_for(daemon, 60)
    daemon.reconciler.ledger.store.close()
    assert (world.cluster.name, world.cli("status").code) == ("warehouse", 0)


def test_a_fetch_that_outlasts_the_interval_delays_a_slot_by_seconds_at_most(world):
    world.write(hourly())
    world.delays["fetch"] = 45
    daemon = Daemon(world.reconciler())
    run_for(daemon, 3 * 3600 + 600)
    daemon.reconciler.ledger.store.close()
    assert [call.at % 3600 <= 15 for call in world.sim.writes()] == [True] * 3
    status = world.cli("status")
    assert (status.code, "takes over 15s to fetch" in status.err) == (0, True)


def test_one_cron_run_goes_on_polling_while_its_fetch_lasts(world):
    world.apply(hourly())
    world.go_to("2027-01-15T08:55Z")
    world.write(cluster())
    world.delays["fetch"] = 600
    assert world.once().code == 0
    assert [(call.params["Name"], call.at % 3600 // 60) for call in world.sim.writes()] == [
        ("nightly", 0),
        ("warehouse", 5),
    ]


@pytest.mark.parametrize("fetch_seconds", [0, 2, 45])
def test_a_revert_that_is_being_fetched_stops_a_termination(world, fetch_seconds):
    steps = [step("long", "simulator:seconds=2500")]
    world.apply(cluster(steps=steps))
    world.write(cluster(steps=steps, lifecycle={"state": "absent"}))
    world.delays["fetch"] = fetch_seconds
    with monitored(world, interval=300) as (daemon, _):
        run_for(daemon, 600)
        world.write(cluster(steps=steps))
        world.clock.advance(2000)
        run_for(daemon, 600)
    assert (world.steps(), world.cluster.state) == ([("long", "COMPLETED")], "WAITING")


@pytest.mark.parametrize("fetch_seconds", [20, 200])
@pytest.mark.parametrize("mode", ["daemon", "cron"])
def test_a_source_that_is_always_slow_still_terminates(world, mode, fetch_seconds):
    world.apply(cluster(steps=[step("long", "simulator:seconds=2000")]))
    world.apply(cluster(lifecycle={"state": "absent"}))
    world.delays["fetch"] = fetch_seconds
    if mode == "cron":
        world.settle()
    else:
        with monitored(world) as (daemon, _):
            run_for(daemon, 1200)
    assert world.sim.count("TerminateJobFlows") == 1


@pytest.mark.parametrize("fetch_seconds", [0, 2])
def test_a_fix_that_is_pushed_before_resolve_is_what_runs(world, fetch_seconds):
    world.apply(job(steps=[step("work", "old", "simulator:fail")]))
    world.delays["fetch"] = 20  # however slow the fetches before it were
    with monitored(world) as (daemon, _):
        run_for(daemon, 100)
        world.delays["fetch"] = fetch_seconds
        world.write(job(steps=[step("work", "fixed")]))
        world.cli("resolve", "nightly", "--retry")
        run_for(daemon, 1200)
    assert [each.steps[0].args[1] for each in world.clusters] == ["old", "fixed"]


def test_a_daemon_that_starts_in_an_outage_finishes_a_discovery_that_takes_several_passes(world, tmp_path):
    world.apply(hourly())
    for number in range(30):
        world.launch_by_hand(f"theirs-{number}")
    world.go_to("2027-01-15T08:58Z")
    with monitored(world, interval=10) as (daemon, _):
        world.source.rename(tmp_path / "away")
        run_for(daemon, 600)
    assert ran(world) == ["nightly 09"]


@pytest.mark.parametrize("fetch_seconds", [16, 18, 25])
def test_one_cron_run_launches_what_a_slow_fetch_brings(world, fetch_seconds):
    world.launch_by_hand("nightly", keep_alive=False)  # an ended namesake, which has to be looked at first
    world.clock.advance(7200)
    world.apply(cluster())
    world.write(job())
    world.delays.update({"fetch": fetch_seconds, Lane.EMR_READS: 2})
    assert "nightly: launch" in world.once().out


def test_an_upload_for_a_later_slot_that_is_cut_off_is_made_again(world, moto_services):
    moto_services[0].create_bucket(Bucket="code")
    world.write_file("job.jar", "code")
    world.write(job(steps=[{"name": "work", "hadoopJarStep": {"jar": "./job.jar"}}], lifecycle=HOURLY))
    world.delays[Lane.UPLOADS] = 300
    with monitored(world, staging="s3://code") as (daemon, _):
        run_for(daemon, 60)
        daemon.reconciler.close()
    assert world.once("--staging", "s3://code").code == 0
    assert moto_services[0].list_objects_v2(Bucket="code")["KeyCount"] == 1


def test_plan_reports_an_unreachable_source_rather_than_planning_an_old_one(world, repo, tmp_path):
    repo.commit({"a.yaml": as_text(cluster())})
    world.once()
    repo.path.rename(tmp_path / "away")
    assert (world.plan().code, world.plan().out) == (1, "")


def test_an_error_in_the_source_causes_no_write_for_job_flows_that_left_long_ago(world, monkeypatch):
    gone = [job(f"j{number}", steps=[step("work", str(number))], lifecycle=HOURLY) for number in range(50)]
    world.apply(cluster(), *gone)
    world.remove(*(f"j{number}" for number in range(50)))
    world.once()
    written, swap = [], SqliteStore.swap
    monkeypatch.setattr(SqliteStore, "swap", lambda store, key, *rest: written.append(key) or swap(store, key, *rest))
    world.write_file("bad.yaml", "kind: [")
    world.once()
    world.remove("bad")
    world.once()
    assert set(written) <= {"head", "jobflows/warehouse"}
