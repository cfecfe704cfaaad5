"""Nothing holds up the loop, the wall clock moves no slot, and the signals follow real progress."""

import math
import threading
from contextlib import closing
from unittest import mock

import pytest
from pydantic import TypeAdapter

from emr_reconciler.aws.emr import Emr
from emr_reconciler.aws.session import Aws
from emr_reconciler.aws.staging import Staging
from emr_reconciler.clock import SystemClock
from emr_reconciler.controller.daemon import Daemon
from emr_reconciler.ledger.sqlite import SqliteStore
from emr_reconciler.ledger.store import StoreError
from emr_reconciler.manifest.job_code import JobFile
from emr_reconciler.state.head import Head
from emr_reconciler.workers import Lane
from tests.support.http import fetch
from tests.support.manifests import cluster, job, step
from tests.support.monitored import monitored, run_for


def metric(url, name):
    return float(fetch(url, "/metrics").text.partition(f"\nemr_reconciler_{name} ")[2].split()[0])


def test_work_goes_on_when_reading_the_ledger_outlasts_the_interval(world, monkeypatch):
    read_all = SqliteStore.read_all
    monkeypatch.setattr(SqliteStore, "read_all", lambda store: world.clock.advance(45) or read_all(store))
    world.write(job(lifecycle={"schedule": "0 * * * *"}))
    with monitored(world) as (daemon, _):
        run_for(daemon, 2 * 3600 + 600)
    assert world.started() == ["work"] * 2


@pytest.mark.parametrize("lane", [Lane.UPLOADS, Lane.LOOK_UPS])
def test_a_slow_upload_or_secret_holds_up_no_other_job_flow(world, moto_services, lane):
    moto_services[0].create_bucket(Bucket="code")
    moto_services[1].create_secret(Name="db", SecretString="a-value")
    world.apply(cluster())
    world.write_file("big.jar", "code")
    world.write(job(steps=[{"name": "big", "hadoopJarStep": {"jar": "./big.jar", "args": ["${{ secrets.db }}"]}}]))
    world.delays[lane] = 300
    with monitored(world, staging="s3://code") as (daemon, _):
        run_for(daemon, 60)
        world.write(cluster(protected=True))
        edited_at = world.clock.now()
        daemon.wake()
        run_for(daemon, 600)
    protect, launch = world.sim.writes()[1:]
    assert (protect.at - edited_at < 1, launch.at - edited_at > 200) == (True, True)


def test_code_that_is_staged_already_does_not_queue_behind_uploads(world, moto_services, monkeypatch):
    moto_services[0].create_bucket(Bucket="code")
    moto_services[0].put_object(Bucket="code", Key="hash/staged.py", Body=b"code")
    aws, released = Aws(), threading.Event()
    monkeypatch.setattr(Staging, "_upload", lambda *_: released.wait(30) or pytest.fail("it was held up"))
    scheduler = Emr(aws, world.clock).scheduler
    staging, file = Staging(aws, "s3://code", scheduler.workers), JobFile("any", "hash", id)

    def look_for_the_staged_one():
        yield from staging.ensure("hash/staged.py", file)
        released.set()

    scheduler.gather([*(staging.ensure(f"hash/{n}.jar", file) for n in range(40)), look_for_the_staged_one()])
    assert released.is_set()


def test_other_teams_clusters_are_looked_at_side_by_side(world):
    for number in range(8):
        world.launch_by_hand(f"theirs-{number}")
    world.write(job())
    world.delays[Lane.EMR_READS], began = 10, world.clock.now()
    world.once()
    assert round(world.sim.writes()[0].at - began) == 30  # two lists, and one round of descriptions


def test_the_last_look_before_a_termination_is_taken_again_if_the_ledger_held_up_its_reply(world, monkeypatch):
    world.apply(cluster())
    world.write(cluster(lifecycle={"state": "absent"}))
    read_all, slow = SqliteStore.read_all, []

    def read_slowly(store):
        if slow and slow.pop():
            world.add_foreign_steps("late")
            world.clock.advance(15)
        return read_all(store)

    monkeypatch.setattr(SqliteStore, "read_all", read_slowly)
    with monitored(world) as (daemon, _):
        # The pass ends while the second look is on the wire, so the next one reads the ledger before that reply.
        world.sim.before("ListSteps", lambda: world.sim.before("ListSteps", lambda: (slow.append(1), daemon.wake())))
        run_for(daemon, 200)
    assert (world.steps(), world.sim.count("TerminateJobFlows")) == ([("late", "COMPLETED")], 1)


def test_reads_overlap(world):
    world.apply(*(cluster(f"c{number}") for number in range(8)))
    world.delays[Lane.EMR_READS], began = 1, world.clock.now()
    world.sim.calls.clear()
    world.assert_quiet()
    assert (world.sim.count(), round(world.clock.now() - began)) == (18, 2)


def test_an_edit_while_a_launch_is_on_the_wire_loses_neither(world):
    world.write(cluster())
    world.delays[Lane.EMR_WRITES] = 15
    with monitored(world, interval=2) as (daemon, _):
        run_for(daemon, 5)
        world.write(cluster(protected=True))
        run_for(daemon, 60)
    assert [call.operation for call in world.sim.writes()] == ["RunJobFlow", "SetTerminationProtection"]
    assert [event.kind for event in world.records()["warehouse"].events] == ["launch", "update"]


def test_a_pass_that_fails_still_stores_the_answer_to_a_write_on_the_wire(world):
    world.write(job())
    world.delays[Lane.EMR_WRITES] = 15
    with monitored(world, interval=2) as (daemon, _):
        daemon.tick()
        world.sim.inject("ListClusters", "deny")
        daemon.tick()
        assert (daemon.outcome, world.status("nightly").cluster_id) == ("failed", world.cluster.id)


@pytest.mark.parametrize("error", [86_400, -600])
def test_from_cron_a_wrong_wall_clock_runs_no_future_slot_and_loses_no_present_one(world, error):
    world.apply(job(steps=[step("work", "${{ slot.utc }}")], lifecycle={"schedule": "0 * * * *"}))
    world.wall_error = error
    world.once()
    assert world.clusters == []
    world.go_to("2027-01-15T09:00:05Z")
    world.once()
    world.wall_error = 0
    assert ("ahead of" if error > 0 else "behind") in world.cli("status").err
    world.settle(passes=14)
    assert [each.steps[0].args[1] for each in world.clusters] == ["20270115T090000Z", "20270115T100000Z"]
    assert world.cli("status").err == ""


def test_the_clock_ignores_a_jump_and_follows_aws(monkeypatch):
    machine = {"wall": 1000.0, "monotonic": 5.0}
    for name in machine:
        monkeypatch.setattr(SystemClock, name, lambda _, name=name: machine[name])
    clock = SystemClock()
    machine.update(wall=87_410.0, monotonic=15.0)
    assert clock.now() == 1010
    clock.check_against(1009, asked_at=14.9)
    assert clock.now() == 1010
    clock.check_against(995, asked_at=0)  # a slow reply was dated long ago
    assert clock.now() == 1010
    clock.check_against(87_409, asked_at=14.9)  # the jump was a correction
    assert clock.now() == 87_410
    clock.check_against(500, asked_at=14.9)
    assert clock.now() == 500


def test_a_launch_that_aws_refuses_for_our_clock_goes_again_and_is_not_held(world):
    world.write(job())
    world.sim.inject("RunJobFlow", "wrong_clock")
    assert "set this machine's clock" in world.once().err
    assert (world.settle().code, world.started()) == (0, ["work"])


def test_healthz_and_the_last_good_pass_follow_answers_from_emr(world):
    world.write(cluster())
    with monitored(world) as (daemon, url):
        run_for(daemon, 60)
        looked_at, passes = metric(url, "last_good_pass_timestamp_seconds"), metric(url, "pass_duration_seconds_count")
        world.delays[Lane.EMR_READS] = math.inf
        run_for(daemon, 600)
        assert fetch(url, "/healthz").status == 200
        run_for(daemon, 400)
        assert (fetch(url, "/healthz").status, "No pass has looked at EMR" in fetch(url).text) == (503, True)
        assert metric(url, "last_good_pass_timestamp_seconds") == looked_at
        assert metric(url, "pass_duration_seconds_count") == passes
        assert "no pass has looked at EMR" in world.cli("status").err
        world.delays.clear()
        run_for(daemon, 60)
        assert fetch(url, "/healthz").text == "ok\n"


def test_cron_exits_1_once_the_locks_holder_has_made_no_progress_for_15_minutes(world):
    world.write(cluster())
    with monitored(world) as (daemon, _):
        run_for(daemon, 3600)
        world.clock.advance(700)
        assert world.once().code == 0
        world.clock.advance(300)
        result = world.once()
    assert (result.code, "has made no progress for over 15m" in result.err) == (1, True)


def test_a_daemon_that_is_only_sleeping_is_not_stalled(world):
    world.write(cluster())
    with monitored(world, interval=7200) as (daemon, url):
        daemon.tick()
        assert (world.once().code, fetch(url, "/healthz").status) == (0, 200)


def test_a_leader_that_keeps_failing_gives_way_to_one_that_can_work(world, monkeypatch):
    world.write(cluster())
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "the-leaders")
    leader = Daemon(world.reconciler())
    leader.tick()
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "the-standbys")
    standby = Daemon(world.reconciler())
    standby.tick()
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "the-leaders")
    world.sim.revoked_keys.add("the-leaders")
    world.write(cluster(protected=True))
    with closing(leader.reconciler.ledger.store), closing(standby.reconciler.ledger.store):
        leader.tick()
        assert "the last pass failed: AWS rejected the credentials" in world.cli("status").err
        for _ in range(12):
            leader.tick()
            standby.tick()
    assert (world.cluster.protected, standby.standby, world.cli("status").code) == (True, None, 0)


def test_nor_is_a_wait_between_two_passes(world, monkeypatch):
    world.write(cluster())
    beside, store = [], world.store()

    def sleep(stop, seconds):
        world.clock.advance(seconds - 1)
        head = TypeAdapter(Head).validate_json(store.read_all()["head"].body)
        beside.append(world.clock.now() <= head.next_look_at)
        return False

    monkeypatch.setattr("emr_reconciler.cli.controller_process.Stop.wait", sleep)
    assert (world.cli("reconcile", world.source, "--wait", "--interval", "20m").code, beside) == (0, [True])


def test_a_pass_that_cannot_write_the_ledger_is_no_progress(world, monkeypatch):
    def disk_is_full(*_):
        raise StoreError("the disk is full")

    world.apply(job(lifecycle={"schedule": "0 2 * * *"}))
    with monitored(world) as (daemon, url):
        run_for(daemon, 60)
        monkeypatch.setattr(SqliteStore, "swap", disk_is_full)
        run_for(daemon, 1500)
        assert fetch(url, "/healthz").status == 503


def test_two_replicas_that_both_fail_do_not_turn_green_by_handing_over(world):
    world.write(cluster())
    with monitored(world) as (first, first_url), monitored(world) as (second, second_url):
        first.tick()
        second.tick()
        world.sim.inject("ListClusters", "deny", times=None)
        statuses = []
        for _ in range(40):
            first.tick()
            second.tick()
            statuses.append({fetch(url, "/healthz").status for url in (first_url, second_url)})
    assert statuses[20:] == [{503}] * 20


def test_a_quiet_daemon_seldom_writes_the_head(world, monkeypatch):
    world.apply(cluster())
    written, swap = [], SqliteStore.swap
    monkeypatch.setattr(SqliteStore, "swap", lambda store, key, *rest: written.append(key) or swap(store, key, *rest))
    with monitored(world) as (daemon, _):
        run_for(daemon, 3600)
    assert written.count("head") <= 32


def waiting(world, *options):
    """`reconcile --wait`, and whether it was still waiting after six hours."""
    deadline, real = world.clock.now() + 6 * 3600, threading.Event.wait

    def wait(event, timeout=None):
        if timeout != 600:
            return real(event, timeout)
        world.clock.advance(timeout)
        return world.clock.now() > deadline

    with mock.patch.object(threading.Event, "wait", wait):
        result = world.cli("reconcile", world.source, "--wait", "--interval", "10m", *options)
    return result, world.clock.now() > deadline


def test_wait_returns_when_only_a_person_can_end_a_job(world):
    world.write(job(protected=True))
    world.once()
    world.sim.call("SetKeepJobFlowAliveWhenNoSteps", JobFlowIds=[world.cluster.id], KeepJobFlowAliveWhenNoSteps=True)
    result, timed_out = waiting(world)
    assert (result.code, timed_out) == (3, False), world.findings("nightly")
