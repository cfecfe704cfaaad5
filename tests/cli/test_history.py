import json
from contextlib import closing, suppress

import pytest

from emr_reconciler.ledger.sqlite import SqliteStore
from tests.support.manifests import cluster, job, step
from tests.support.rig import Crash


def history(world, name):
    result = world.cli("history", name, "--output", "json")
    assert result.code == 0, result.text
    return json.loads(result.out)


def test_each_run_of_a_job_has_its_revision_duration_and_outcome(world):
    world.sim.fail_steps("work", times=1, message="Table not found")
    world.apply(job())
    first_revision = world.status("nightly").revision
    world.apply(job(steps=[step("work", "simulator:seconds=45")], lifecycle={"runId": "again"}))
    world.settle()
    calls = len(world.sim.calls)
    past = history(world, "nightly")
    assert len(world.sim.calls) == calls
    assert [(run["clusterId"], run["outcome"], run["revision"], run["runId"]) for run in past["runs"]] == [
        (world.clusters[0].id, "failed", first_revision, None),
        (world.clusters[1].id, "succeeded", world.status("nightly").revision, "again"),
    ]
    assert "Table not found" in past["runs"][0]["reason"]
    ran, last = world.cluster.steps[0], past["steps"][-1]
    assert (last["stepId"], last["outcome"], last["seconds"]) == (ran.id, "succeeded", 45)
    assert [each["action"] for each in past["actions"]] == ["launch", "failed", "ended", "launch", "ended"]


def test_what_is_still_going_has_its_duration_so_far(world):
    world.apply(cluster(steps=[step("slow", "simulator:seconds=90000"), step("next")]))
    before = history(world, "warehouse")
    world.clock.advance(100)
    after = history(world, "warehouse")
    assert [each["outcome"] for each in after["steps"]] == ["running", "pending"]
    assert after["steps"][0]["seconds"] - before["steps"][0]["seconds"] == 100
    assert after["runs"][0]["seconds"] - before["runs"][0]["seconds"] == 100
    assert after["steps"][1]["seconds"] is None


def test_the_text_has_a_line_for_each_entry_and_no_terminal_codes(world):
    world.sim.fail_steps("load", message="bad\x1b[2J\nrow")
    world.apply(cluster(steps=[step("load")]))
    runs, steps, actions = (part.splitlines() for part in world.cli("history", "warehouse").out.split("\n\n"))
    assert runs[1].split() == ["SENT", "CLUSTER", "OUTCOME", "DURATION", "REVISION"]
    assert steps[2].split()[1:4] == ["load", world.cluster.id, "failed"]
    assert steps[2].endswith(r"bad\x1b[2J\nrow")
    assert [line.split()[1] for line in actions[2:]] == ["launch", "submit", "failed"]


def test_no_ledger_no_such_name_and_no_past_are_each_explained(world):
    assert "there is no ledger" in world.cli("history", "warehouse").err
    world.apply(cluster(lifecycle={"suspend": True}))
    mistyped = world.cli("history", "warehose")
    assert (mistyped.code, "warehouse" in mistyped.err) == (1, True)
    assert world.cli("history", "warehouse").out == "Nothing has happened to warehouse yet.\n"


def test_every_attempt_is_listed(world):
    world.sim.fail_steps("load", times=2)
    world.write(cluster(steps=[step("create"), step("load", retries=2)]))
    world.settle(passes=8)
    listed = [(each["attempt"], each["outcome"], each["stepId"]) for each in history(world, "warehouse")["steps"]]
    ids = [each.id for each in world.cluster.steps]
    assert listed == [(1, "succeeded", ids[0]), (1, "failed", ids[1]), (2, "failed", ids[2]), (3, "succeeded", ids[3])]


def run_hourly(world, hours):
    world.write(job(lifecycle={"schedule": "0 * * * *"}))
    for _ in range(hours):
        with suppress(Crash):
            world.once()
        world.clock.advance(3600)


def assert_every_run_is_listed_once(world):
    past = history(world, "nightly")
    assert [run["clusterId"] for run in past["runs"]] == [each.id for each in world.clusters]
    assert [each["clusterId"] for each in past["steps"]] == [each.id for each in world.clusters]
    assert {run["outcome"] for run in past["runs"][:-1]} == {"succeeded"}
    assert [each["action"] for each in past["actions"]].count("launch") == len(world.clusters)


@pytest.mark.parametrize("store", ["sqlite", "s3"])
def test_what_the_record_no_longer_holds_is_in_the_history_log(world, request, store):
    if store == "s3":
        request.getfixturevalue("moto_services")[0].create_bucket(Bucket="state")
        world.state = "s3://state/emr"
    run_hourly(world, 45)
    assert len(world.records()["nightly"].history().clusters) < len(world.clusters) == 44
    assert_every_run_is_listed_once(world)


@pytest.mark.parametrize("crashes", ["before", "after"])
def test_a_crash_beside_an_append_neither_loses_nor_repeats_history(world, monkeypatch, crashes):
    append, calls = SqliteStore.append_history, []

    def append_or_die(store, *arguments):
        calls.append(arguments)
        if len(calls) % 2 == 0 or crashes == "after":
            append(store, *arguments)
        if len(calls) % 2:
            raise Crash

    monkeypatch.setattr(SqliteStore, "append_history", append_or_die)
    run_hourly(world, 45)
    assert len(calls) > 3
    assert_every_run_is_listed_once(world)


def test_a_damaged_history_log_is_named_and_stops_no_work(world):
    run_hourly(world, 25)
    with closing(world.store()) as store:
        store.append_history("nightly", "torn", "{")
    result = world.cli("history", "nightly")
    assert (result.code, "history entry torn is damaged" in result.err, world.once().code) == (1, True, 0)


def test_the_same_action_twice_at_one_instant_is_listed_twice(world):
    world.sim.fail_steps("work")
    world.apply(job())
    assert [world.cli("resolve", "nightly", "--skip").code for _ in range(2)] == [0, 0]
    assert [each["action"] for each in history(world, "nightly")["actions"]][-2:] == ["resolved", "resolved"]
