"""EMR's quota is the scarce resource. These hold call counts and simulated time, never real time."""

import pytest

from emr_reconciler.controller.daemon import Daemon
from emr_reconciler.workers import Lane
from tests.support.manifests import cluster, fleet, fleets, step
from tests.support.quota import longest_unaudited, throttled, use_half_the_quota

IDLE = {"autoTerminationPolicy": {"idleTimeout": 604_800}}


def launch(world, count, **spec):
    world.write(*(cluster(f"c{number}", **spec) for number in range(count)))
    world.settle("--quota-scale", "1000", passes=2, every=400)
    world.sim.quotas = True
    world.clock.advance(60)
    world.sim.calls.clear()


@pytest.mark.parametrize(
    ("count", "spec", "most"),
    [(100, {}, 24), (500, {}, 32), (100, IDLE, 24), (100, {"instances": fleets(fleet("CORE", 1))}, 24)],
)
def test_a_quiet_run_makes_few_calls_and_waits_for_none(world, count, spec, most):
    launch(world, count, **spec)
    began = world.clock.now()
    result = world.once()
    assert (result.code, result.text, throttled(world)) == (0, "", 0)
    assert world.sim.count() <= most
    assert world.sim.count("DescribeCluster") >= 5
    assert world.clock.now() - began < 1.5


@pytest.mark.parametrize(("spec", "each"), [({}, 2), (IDLE, 3)])
def test_a_full_audit_costs_two_calls_a_cluster_and_one_for_each_policy(world, spec, each):
    launch(world, 40, **spec)
    began = world.clock.now()
    assert world.plan().code == 0
    assert (world.sim.count() - world.sim.count("ListClusters"), throttled(world)) == (40 * each, 0)
    assert world.clock.now() - began < 1.1 * (70 if spec else 30)


def test_calls_that_arrive_late_and_together_are_not_throttled(world):
    launch(world, 60)
    world.delays[Lane.EMR_READS] = 3
    world.sim.before("*", world.delays.clear)
    assert (world.plan().code, throttled(world)) == (0, 0)


def test_cron_audits_every_cluster_within_the_interval(world):
    launch(world, 90)
    for _ in range(16):
        world.once()
        world.clock.advance(300 - world.clock.now() % 300)
    assert longest_unaudited(world, 90) <= 1800


def test_launches_keep_to_the_quota_and_do_not_hold_up_an_edit(world):
    launch(world, 1)
    world.write(*(cluster(f"new{number}") for number in range(60)), cluster("c0", protected=True))
    began = world.clock.now()
    world.once()
    [protect] = [call for call in world.sim.calls if call.operation == "SetTerminationProtection"]
    assert (len(world.clusters), throttled(world)) == (61, 0)
    assert protect.at - began < 2
    assert world.clock.now() - began < 1.1 * 100


def test_it_converges_beside_a_rival_and_a_throttled_read_never_means_gone(world):
    use_half_the_quota(world)
    world.write(*(cluster(f"c{number}", steps=[step("a")]) for number in range(200)))
    assert world.settle(passes=2).code == 0
    assert (len(world.clusters), len(world.sent("AddJobFlowSteps"))) == (200, 200)
    assert 0 < throttled(world) < 0.05 * world.sim.count()


def test_a_daemon_keeps_the_audit_interval_on_a_third_of_the_quota(world):
    launch(world, 150)
    daemon, began = Daemon(world.reconciler(audit_interval=600, narrate=False)), world.clock.now()
    while world.clock.now() < began + 1800:
        daemon.tick()
    daemon.reconciler.ledger.store.close()
    assert longest_unaudited(world, 150) <= 600
    assert world.sim.count("DescribeCluster") <= 1800 / 3 + 5
    assert (daemon.error, throttled(world)) == (None, 0)


def test_status_says_when_the_audit_interval_is_not_kept(world):
    launch(world, 1)
    world.clock.advance(3600)
    assert "not audited within 30m" in world.cli("status").err
