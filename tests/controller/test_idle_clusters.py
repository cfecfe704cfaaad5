"""A long-running cluster with an idle timeout comes back only when there is work that it can do."""

from emr_reconciler.state.findings import Reason
from tests.support.manifests import cluster, mrjob, resize, step

IDLE_TIMEOUT = {"idleTimeout": 600}


def test_a_failed_set_up_step_does_not_relaunch_an_idle_cluster_for_ever(world):
    world.sim.fail_steps("setup")
    world.write(cluster(autoTerminationPolicy=IDLE_TIMEOUT, steps=[step("setup", run="perCluster"), step("work")]))
    world.settle(passes=40)
    assert (len(world.clusters), Reason.LAUNCHES_STALLED in world.codes("warehouse")) == (3, True)


def test_a_failed_mrjob_does_not_relaunch_an_idle_cluster_for_ever(world):
    world.sim.fail_steps("(2/2)")
    world.write(
        cluster(autoTerminationPolicy=IDLE_TIMEOUT, steps=[mrjob([["mapper", "reducer"], ["mapper", "reducer"]])])
    )
    world.settle(passes=40)
    assert world.started() == ["count (1/2)", "count (2/2)"]


def test_a_step_that_emr_refuses_does_not_relaunch_an_idle_cluster_for_ever(world):
    world.sim.inject("AddJobFlowSteps", "invalid", times=None)
    world.write(cluster(autoTerminationPolicy=IDLE_TIMEOUT, steps=[step("work")]))
    world.settle(passes=40)
    assert (len(world.clusters), Reason.LAUNCHES_STALLED in world.codes("warehouse")) == (3, True)


def test_turning_the_idle_policy_off_brings_an_idle_cluster_back(world):
    world.write(cluster(autoTerminationPolicy=IDLE_TIMEOUT))
    world.settle(passes=6)
    assert world.cluster.state == "TERMINATED"
    world.apply(cluster(autoTerminationPolicy="off"))
    assert world.cluster.state == "WAITING", world.status("warehouse")


def test_an_idle_cluster_stays_down_after_a_lost_ledger(world):
    world.write(cluster(autoTerminationPolicy=IDLE_TIMEOUT, steps=[step("a")]))
    world.settle(passes=7)
    assert world.cluster.state == "TERMINATED"
    world.lose_ledger()
    world.approve()
    world.settle()
    assert len(world.clusters) == 1


def test_a_resize_step_that_cron_always_misses_does_not_relaunch_for_ever(world):
    world.write(cluster(autoTerminationPolicy=IDLE_TIMEOUT, steps=[resize(6), step("work")]))
    result = world.settle(passes=8, every=1800)
    assert (len(world.clusters), result.code) == (3, 3)
