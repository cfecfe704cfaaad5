"""An upgrade from 0.1.0 in the middle of its work. record_mid_run.py says how the recordings were made."""

import base64
import json
import sqlite3
from collections import Counter
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import pytest

from emr_reconciler.state.findings import Reason
from tests.support.rig import Crash
from tests.support.world import quick_session

RECORDINGS = Path(__file__).with_name("v1-mid-run")


@pytest.fixture(params=["sqlite", "s3"])
def recording(request, world):
    """Puts EMR, the manifests and the ledger as 0.1.0 left them. The same requests give the simulator the same ids."""
    recorded = json.loads((RECORDINGS / f"{request.param}.json").read_text())
    for call in recorded["requests"]:
        world.clock.advance(call["at"] - world.clock.now())
        world.sim.call(call["operation"], **call["params"])
    world.clock.advance(recorded["now"] + 30 - world.clock.now())
    for name, text in recorded["manifests"].items():
        world.write_file(name, text)
    if request.param == "s3":
        request.getfixturevalue("moto_services")[0].create_bucket(Bucket="state")
        world.state = "s3://state/emr"
    put_back_the_ledger(world, recorded)
    return recorded


def put_back_the_ledger(world, recording):
    if isinstance(world.state, Path):
        world.lose_ledger()
        with closing(sqlite3.connect(world.state)) as database:
            database.executescript("\n".join(recording["ledger"]).replace("/srv/manifests", str(world.source)))
    else:
        s3 = quick_session().client("s3")
        for key, content in recording["ledger"].items():
            body = base64.b64decode(content).replace(b"/srv/manifests", bytes(world.source))
            s3.put_object(Bucket="state", Key=key, Body=body)


def history(world, id):
    return json.loads(world.cli("history", id, "--output", "json").out)


def assert_no_history_is_lost(world, recording):
    for id, before in recording["histories"].items():
        after = history(world, id)
        assert after["actions"][: len(before["actions"])] == before["actions"]
        for kind in ("runs", "steps"):
            assert all(run in after[kind] for run in before[kind] if run["endedAt"])
            assert {(run["name"], run["sentAt"]) for run in before[kind]} <= {
                (run["name"], run["sentAt"]) for run in after[kind]
            }


def assert_the_work_goes_on(world):
    world.settle(passes=15)
    started = Counter(tuple(step.args[1:3]) for each in world.clusters for step in each.steps if step.started_at)
    assert set(started.values()) == {1}
    assert {("behind",), ("lonely",), ("tick", "20270115T110000Z"), ("count", "20270115T110000Z")} <= set(started)
    assert [id for id in world.records() if world.status(id).needs_a_person] == ["failed"]


def test_it_writes_nothing_to_emr_and_loses_no_history(world, recording):
    with world.writes() as operations:
        result = world.once("--full")
    assert (operations, result.code, result.out.split(":")[:2]) == ([], 3, ["failed", " failed"])
    assert_no_history_is_lost(world, recording)
    assert_the_work_goes_on(world)
    assert world.sim.count("AddTags") == 0
    assert Counter(each.tags["emr-reconciler/token"][:2] for each in world.clusters) == {"v1": 9, "v2": 1}


def test_commands_that_only_read_leave_it_to_the_old_controller(world, recording):
    before = world.documents()
    assert_no_history_is_lost(world, recording)
    assert (world.cli("status").code, world.plan().code, "another ledger" in world.plan().out) == (3, 3, False)
    assert world.documents() == before


def test_it_survives_a_crash_at_every_write(world, recording, monkeypatch):
    """A write is whole or absent, so dying just before one is the same as dying just after the one before."""
    store_class = type(world.store())
    swap, writes = store_class.swap, []

    def swap_or_die(store, key, *arguments):
        if len(writes) == dies_at:
            raise Crash
        writes.append(key)
        return swap(store, key, *arguments)

    for dies_at in count():  # noqa: B007
        put_back_the_ledger(world, recording)
        writes.clear()
        with world.writes() as operations:
            with monkeypatch.context() as patch, suppress(Crash):
                patch.setattr(store_class, "swap", swap_or_die)
                world.once()
                break
            assert world.once().out.count("\n") == 1  # the job that had failed before
        assert operations == []
        assert all(
            len(record.events) >= len(recording["histories"][id]["actions"]) for id, record in world.records().items()
        )
    assert (writes[0], len(set(writes))) == ("head", 1 + len(recording["histories"]))
    assert_no_history_is_lost(world, recording)
    assert_the_work_goes_on(world)


def test_a_record_that_is_lost_afterwards_gets_its_old_clusters_back(world, recording):
    world.once()
    for id in ("warehouse", "finished", "hourly", "adopted"):
        world.lose_record(id)
    with world.writes() as operations:
        world.once()
    assert operations == []
    assert_the_work_goes_on(world)


DAMAGE = {
    "cut short": lambda body: body[:40],
    "text for a map": lambda body: json.dumps(json.loads(body) | {"baseline": "gone"}),
    "text for a number": lambda body: json.dumps(json.loads(body) | {"checked_at": "never"}),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_so_does_one_that_was_damaged_before(world, recording, damage):
    world.rewrite("jobflows/warehouse", damage)
    assert world.codes("warehouse") == [Reason.RECORD_LOST]
    assert_the_work_goes_on(world)


def test_resolve_waits_for_the_old_controller_to_stop(world, recording):
    with closing(world.store()) as old_daemon:
        old_daemon.acquire("a daemon")
        before, refused = world.documents(), world.cli("resolve", "failed", "--skip")
        assert (refused.code, "upgrade that one first" in refused.err, world.documents()) == (1, True, before)
    assert world.cli("resolve", "failed", "--skip").code == 0
    assert world.once().code == 0
