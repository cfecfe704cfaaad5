"""`resolve` applies to what `status` names, and loses nothing to a controller that is at work."""

from contextlib import closing
from unittest import mock

import pytest

from emr_reconciler.ledger.ledger import Ledger
from emr_reconciler.ledger.sqlite import SqliteStore
from emr_reconciler.planning.update import intents, operator
from emr_reconciler.state.findings import Reason
from emr_reconciler.state.run import Resolution
from tests.support.manifests import cluster, job, step


@pytest.mark.parametrize("verdict", ["--retry", "--skip"])
def test_resolve_applies_to_the_failure_that_status_names_after_a_run_id_is_reverted(world, verdict):
    world.sim.fail_steps("load", times=1)
    for run_id in ("1", "2", "1"):
        world.apply(cluster(steps=[step("load", runId=run_id)]))
    assert Reason.RUN_FAILED in world.codes("warehouse")
    assert world.cli("resolve", "warehouse", verdict).code == 0
    assert world.settle().code == 0


def skip(world):
    """What `resolve warehouse --skip` writes."""
    with closing(SqliteStore(world.state)) as store:
        ledger = Ledger(store)
        ledger.refresh()
        ledger.save(operator.resolve(ledger.records["warehouse"], Resolution.SKIP, None, world.clock.now())[0])


def test_resolve_waits_for_a_call_that_is_on_the_wire(world):
    first, turned_away = step("first", actionOnFailure="CONTINUE"), []

    def try_to_skip():
        try:
            skip(world)
        except operator.Busy:
            turned_away.append(True)

    world.sim.fail_steps("first")
    world.apply(cluster(steps=[first]))
    world.sim.inject("AddJobFlowSteps", "throttle")
    world.sim.before("AddJobFlowSteps", try_to_skip)
    world.apply(cluster(steps=[first, step("second")]))
    assert (turned_away, world.started()) == ([True], ["first", "second"])


def test_resolve_outlasts_a_controller_that_died_in_mid_call(world):
    first = step("first", actionOnFailure="CONTINUE")
    world.sim.fail_steps("first")
    world.apply(cluster(steps=[first]))
    world.write(cluster(steps=[first], protected=True))
    with mock.patch.object(intents, "accepted", side_effect=SystemExit(137)):
        world.once()
    assert (world.cli("resolve", "warehouse", "--skip").code, world.settle().code) == (0, 0)


def test_resolve_during_a_failing_read_does_not_turn_the_error_into_exit_0(world):
    world.sim.fail_steps("first")
    world.apply(cluster(steps=[step("first")]))
    world.sim.inject("ListInstanceGroups", "deny", times=None)
    world.sim.before("ListInstanceGroups", lambda: skip(world))
    assert world.once().code == 1


def test_skip_leaves_a_mended_step_that_has_not_had_its_turn_to_run(world):
    world.apply(cluster(steps=[step("first"), step("second", "simulator:fail")]))
    world.apply(cluster(steps=[step("first", "simulator:fail", runId="2"), step("second", "mended")]))
    assert world.started() == ["first", "second", "first"]
    assert world.cli("resolve", "warehouse", "--skip").out.endswith("skip: step 'first'\n")
    assert (world.settle().code, world.started()[3:]) == (0, ["second"])


def test_a_step_that_was_once_removed_can_be_resolved_during_a_wind_down(world):
    world.apply(cluster(steps=[step("first"), step("second", "simulator:fail")]))
    world.apply(cluster(steps=[step("first")]))
    world.sim.fail_steps("second")
    world.write(job("warehouse", steps=[step("first"), step("second", "edited"), step("third")]))
    world.sim.call("SetTerminationProtection", JobFlowIds=[world.cluster.id], TerminationProtected=True)
    world.settle()
    assert (world.cli("resolve", "warehouse", "--skip").code, world.started()) == (0, ["first", "second", "second"])
    world.settle()
    assert world.started()[3:] == ["third"]


def test_a_retry_that_no_plan_used_does_not_wake_an_idle_cluster_later(world):
    idle = {"autoTerminationPolicy": {"idleTimeout": 600}, "steps": [step("work")]}
    world.write(cluster(**idle))
    world.settle(passes=10)
    world.cli("resolve", "warehouse", "--retry")
    world.apply(cluster(**idle, lifecycle={"state": "absent"}))
    world.apply(cluster(**idle))
    assert (len(world.clusters), world.codes("warehouse")) == (1, [Reason.ENDED_WHILE_IDLE])
