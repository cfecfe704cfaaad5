"""What format 1 left in users' ledgers, tags and step names must open whole, and run nothing again."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from emr_reconciler.ledger.sqlite import SqliteStore

STORED = Path(__file__).with_name("v1")


@pytest.fixture
def upgraded(world):
    """EMR as format 1 left it. The simulator gives the same ids when it gets the same requests."""
    world.sim.fail_steps("flaky", message="exit 2")
    for call in map(json.loads, (STORED / "requests.jsonl").read_text().splitlines()):
        world.clock.advance(call["at"] - world.clock.now())
        world.sim.call(call["operation"], **call["params"])
    world.clock.advance(1500)
    world.write_file("all.yaml", (STORED / "manifests.yaml").read_text())
    return world


def summary(world):
    return {id: (world.status(id).health, world.status(id).sync) for id in world.records()}


def test_its_ledger_opens_whole(upgraded):
    with closing(sqlite3.connect(upgraded.state)) as database:
        database.executescript((STORED / "ledger.sql").read_text())
    with closing(SqliteStore(upgraded.state)) as store:
        stored = store.read_all()
    for id, record in upgraded.records().items():
        kept = json.loads(stored[f"jobflows/{id}"].body) | {"format": 2}
        assert json.loads(record.encode()).items() >= kept.items()
    with upgraded.writes() as operations:
        upgraded.once("--full", "--rebind")
    assert operations == []
    assert summary(upgraded) == {
        "warehouse": ("failed", "in sync"),
        "backfill": ("succeeded", "in sync"),
        "hourly": ("succeeded", "in sync"),
    }
    assert "edited" not in upgraded.findings("warehouse") + upgraded.findings("backfill")


def test_its_tags_and_markers_rebuild_a_ledger(upgraded):
    upgraded.approve()
    with upgraded.writes() as operations:
        upgraded.once()
    assert operations == []
    assert summary(upgraded)["backfill"] == ("succeeded", "in sync")
    states = {run.name: run.state for run in upgraded.records()["warehouse"].steps}
    done = dict.fromkeys(["setup", "load", "report", "count"], "COMPLETED")
    assert states == done | {"flaky": "FAILED", "grow": "UNKNOWN"}
    assert "edited" not in upgraded.findings("warehouse") + upgraded.findings("backfill")
