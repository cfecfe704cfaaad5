"""Edits that turn a long-running cluster into a job, or a job into one."""

from emr_reconciler.state.findings import Reason
from tests.support.manifests import cluster, job, step


def test_a_step_cannot_end_a_cluster_whose_wind_down_awaits_approval(world):
    names = [f"c{number}" for number in range(4)]
    world.apply(*(cluster(name) for name in names))
    world.sim.fail_steps("work")
    world.write(*(job(name) for name in names))
    world.settle()
    assert [each.state for each in world.clusters] == ["WAITING"] * 4


def test_a_wind_down_that_failed_does_not_repeat_what_ran_on_an_earlier_cluster(world):
    world.apply(cluster("etl", steps=[step("first")]))
    world.sim.kill(world.cluster.id)
    world.settle(passes=6)
    world.sim.fail_steps("second", times=1)
    world.apply(job("etl", steps=[step("first"), step("second")]))
    world.apply(job("etl", steps=[step("first"), step("second", "mended")]))
    assert world.started().count("first") == 1


def test_a_job_that_is_held_stays_held_when_it_becomes_a_cluster(world):
    world.apply(cluster("other"), job())
    world.clock.advance(90 * 86_400)
    world.lose_ledger()
    world.approve()
    world.settle()
    assert Reason.RUN_MAY_HAVE_HAPPENED in world.codes("nightly")
    world.apply(cluster("nightly", steps=[step("work")]))
    assert world.started() == []  # the first run is on a cluster that EMR has forgotten


def test_steps_go_on_where_keep_alive_is_ignored(world):
    lifecycle = {"ignore": ["instances.keepJobFlowAliveWhenNoSteps"]}
    world.apply(cluster(lifecycle=lifecycle))
    result = world.apply(job("warehouse", lifecycle=lifecycle))
    assert (result.code, world.started(), world.live()) == (0, ["work"], ["warehouse"])


def test_a_step_that_is_new_runs_when_a_skipped_job_becomes_a_cluster(world):
    world.apply(cluster())
    world.lose_ledger()
    world.approve()
    assert "nightly: held" in world.apply(job()).out
    assert world.cli("resolve", "nightly", "--skip").code == 0
    world.once()
    result = world.apply(cluster("nightly", steps=[step("work"), step("brand-new")]))
    assert (result.code, world.started()) == (0, ["brand-new"])


def test_a_timeout_still_holds_while_a_wind_down_is_blocked(world):
    world.sim.step_seconds("slow", 86_400)
    steps = [step("slow", timeout="1h")]
    world.apply(cluster(protected=True, steps=steps))
    world.write(job("warehouse", protected=True, steps=steps))
    world.settle(every=1800)
    assert world.sim.count("CancelSteps") == 1


def test_a_step_that_its_jobs_last_slot_never_reached_runs_when_the_job_becomes_a_cluster(world):
    steps = [step("first"), step("second")]
    world.write(job(steps=steps, lifecycle={"schedule": "0 * * * *"}))
    world.settle(passes=18)
    world.sim.fail_steps("first", times=1)
    world.settle(passes=13)
    assert world.started() == ["first", "second", "first"]
    world.apply(cluster("nightly", steps=[step("first", "mended"), steps[1]]))
    assert world.started()[3:] == ["first", "second"]
