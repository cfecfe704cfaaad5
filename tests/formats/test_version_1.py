"""What format 1 left in users' ledgers, tags and step names must open whole, and run nothing again."""

import json
import sqlite3
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import pytest

from emr_reconciler.state.findings import Reason
from emr_reconciler.state.run import RunState

STORED = Path(__file__).with_name("v1")
RESPELLED = {"COMPLETED", "FAILED"}  # states of steps, which format 2 has its own words for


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


def values_in(data):
    if isinstance(data, dict | list | tuple):
        return {value for each in (data.values() if isinstance(data, dict) else data) for value in values_in(each)}
    return {data}


def test_its_ledger_opens_whole(upgraded):
    with closing(sqlite3.connect(upgraded.state)) as database:
        database.executescript((STORED / "ledger.sql").read_text())
    stored = upgraded.documents()
    for id, record in upgraded.records().items():
        assert values_in(json.loads(stored[f"jobflows/{id}"])) - RESPELLED <= values_in(asdict(record))
    with upgraded.writes() as operations:
        upgraded.once("--full", "--rebind")
    assert operations == []
    assert summary(upgraded) == {
        "warehouse": ("failed", "in sync"),
        "backfill": ("succeeded", "in sync"),
        "hourly": ("succeeded", "in sync"),
    }
    assert Reason.EDITED_AFTER_RUN not in upgraded.codes("warehouse") + upgraded.codes("backfill")


def test_its_tags_and_markers_rebuild_a_ledger(upgraded):
    upgraded.approve()
    with upgraded.writes() as operations:
        upgraded.once()
    assert operations == []
    assert summary(upgraded)["backfill"] == ("succeeded", "in sync")
    states = {run.name: run.state for run in upgraded.records()["warehouse"].runs}
    done = dict.fromkeys(["setup", "load", "report", "count"], RunState.SUCCEEDED)
    assert states == done | {"flaky": RunState.FAILED, "grow": RunState.UNKNOWN}
    assert Reason.EDITED_AFTER_RUN not in upgraded.codes("warehouse") + upgraded.codes("backfill")
