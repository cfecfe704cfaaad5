"""The promises under random faults, and proof that this test would notice if they were broken."""

import os
from collections import Counter

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from emr_reconciler.aws.session import Aws
from emr_reconciler.controller.sender import Sender
from tests.faults.histories import History
from tests.support.rig import Wire

HISTORIES = int(os.environ.get("HISTORIES", "60"))
SEED = int(os.environ.get("HISTORY_SEED", "0"))
SHARDS = 2


def explore(wire, count, shard=0, shrink=True):
    phases = [Phase.generate, Phase.shrink] if shrink else [Phase.generate]
    limits = settings(
        max_examples=count,
        stateful_step_count=25,
        phases=phases,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    totals = Counter()
    run_state_machine_as_test(seed(SEED + shard)(lambda: History(wire, totals)), settings=limits)
    return totals


@pytest.mark.parametrize("shard", range(SHARDS))
def test_the_promises_hold(wire, shard):
    totals = explore(wire, HISTORIES // SHARDS, shard)
    print(dict(totals))
    assert totals["histories"] >= HISTORIES // SHARDS
    assert totals["RunJobFlow"] and totals["AddJobFlowSteps"] and totals["TerminateJobFlows"]


def test_it_fails_with_the_sdks_retries_on(endpoint, monkeypatch):
    class Retrying(Aws):
        def _client(self, session, service, attempts):
            return super()._client(session, service, attempts=3)

    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda seconds: None)
    with pytest.raises(AssertionError, match="twice"):
        explore(Wire(endpoint, Retrying), 500, shrink=False)


def test_it_fails_without_the_intent_write(wire, monkeypatch):
    monkeypatch.setattr(Sender, "_store_intent", lambda self, intended: None)
    with pytest.raises(AssertionError, match="twice"):
        explore(wire, 500, shrink=False)
