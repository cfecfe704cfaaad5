"""Combinations of edits, outsiders' actions and faults."""

import pytest

from tests.support.manifests import cluster, job, step

IDLE = {"idleTimeout": 600}


def mrjob(stages):
    body = {"script": "s3://code/job.py", "input": "s3://in", "output": "s3://out", "stages": stages}
    return {"name": "count", "mrjob": body}


STAGE = ["mapper", "reducer"]


def resize(count, name="grow"):
    return {"name": name, "resize": {"group": "core", "instanceCount": count}}


def core(world):
    listed = world.sim.call("ListInstanceGroups", ClusterId=world.cluster.id)["InstanceGroups"]
    return next(each["RequestedInstanceCount"] for each in listed if each["InstanceGroupType"] == "CORE")


def test_a_failed_set_up_step_does_not_relaunch_an_idle_cluster_for_ever(world):
    world.sim.fail_steps("setup")
    world.write(cluster(autoTerminationPolicy=IDLE, steps=[step("setup", run="perCluster"), step("work")]))
    world.settle(passes=40)
    assert (len(world.clusters), "stalled" in world.findings("warehouse")) == (3, True)


def test_a_failed_mrjob_does_not_relaunch_an_idle_cluster_for_ever(world):
    world.sim.fail_steps("(2/2)")
    world.write(cluster(autoTerminationPolicy=IDLE, steps=[mrjob([STAGE, STAGE])]))
    world.settle(passes=40)
    assert world.started() == ["count (1/2)", "count (2/2)"]


def test_a_step_that_emr_refuses_does_not_relaunch_an_idle_cluster_for_ever(world):
    world.sim.inject("AddJobFlowSteps", "invalid", times=None)
    world.write(cluster(autoTerminationPolicy=IDLE, steps=[step("work")]))
    world.settle(passes=40)
    assert (len(world.clusters), "stalled" in world.findings("warehouse")) == (3, True)


@pytest.mark.parametrize("end", ["idle", "killed"])
def test_a_stale_ledger_reads_the_steps_of_a_cluster_that_has_ended_since(world, end):
    policy = {"idleTimeout": 3600} if end == "idle" else None
    world.apply(cluster(autoTerminationPolicy=policy, steps=[step("a")]))
    backup = world.state.read_bytes()
    world.apply(cluster(autoTerminationPolicy=policy, steps=[step("a"), step("b")]))
    if end == "killed":
        world.sim.kill(world.cluster.id)
    world.settle(every=1500)
    assert world.started() == ["a", "b"]
    world.lose_ledger()
    world.state.write_bytes(backup)
    world.settle()
    assert world.started() == ["a", "b"]


def test_adding_a_stage_to_an_mrjob_that_succeeded_does_not_run_it_again(world):
    assert world.apply(cluster(steps=[mrjob([STAGE, STAGE])])).code == 0
    world.apply(cluster(steps=[mrjob([STAGE, STAGE, STAGE])]))
    assert world.started() == ["count (1/2)", "count (2/2)"]


def test_a_step_that_was_edited_after_it_ran_and_is_then_renamed_is_held(world):
    world.apply(cluster(steps=[step("load", "v1")]))
    world.apply(cluster(steps=[step("load", "v2")]))
    world.apply(cluster(steps=[step("load-orders", "v2")]))
    assert world.started() == ["load"]


def test_a_fed_job_that_becomes_a_cluster_loses_our_idle_timeout(world):
    steps = [step("before"), resize(4), step("after")]
    world.write(job("etl", steps=steps))
    world.once()
    world.apply(cluster("etl", steps=steps))
    world.settle(passes=8, every=4 * 3600)
    assert [each.state for each in world.clusters] == ["WAITING"]


def test_a_fed_job_never_sends_an_unfilled_slot(world):
    world.go_to("2027-03-01T12:59Z")
    steps = [step("before"), resize(4), step("after", "${{ slot.date }}")]
    world.write(job(steps=steps, lifecycle={"schedule": "0 13 * * *"}))
    world.settle(passes=2, every=120)
    world.lose_ledger()
    world.approve()
    world.settle(passes=8)
    assert [each.args for each in world.cluster.steps[1:]] == [["run", "2027-03-01"]]


@pytest.mark.parametrize(
    "edit", [{"lifecycle": {"state": "absent"}}, {"lifecycle": {"replace": "recreate"}, "releaseLabel": "emr-7.12.0"}]
)
def test_a_timeout_still_holds_while_a_cluster_drains(world, edit):
    world.sim.step_seconds("hangs", 30 * 86_400)
    steps = [step("hangs", timeout="30m")]
    world.apply(cluster(steps=steps))
    world.write(cluster(steps=steps, **edit))
    world.settle(passes=12, every=900)
    assert world.clusters[0].state == "TERMINATED"


def test_a_job_whose_step_a_person_cancelled_before_it_started_is_not_launched_again(world):
    world.write(job())
    world.once()
    world.clock.advance(120)
    world.sim.call("CancelSteps", ClusterId=world.cluster.id, StepIds=[world.cluster.steps[0].id])
    result = world.settle(passes=8)
    assert (world.started(), len(world.clusters), result.code) == ([], 1, 3)


@pytest.mark.parametrize("kind", [job, cluster])
def test_a_slot_that_fails_after_the_next_is_due_is_reported(world, kind):
    world.go_to("2027-03-01T12:55Z")
    world.sim.step_seconds("work", 4000)
    world.sim.fail_steps("work")
    hourly = {"schedule": "0 * * * *"}
    world.write(job("etl", lifecycle=hourly) if kind is job else cluster("etl", steps=[step("work", **hourly)]))
    results = []
    for _ in range(30):
        results.append(world.once())
        world.clock.advance(600)
    assert sum(state == "FAILED" for each in world.clusters for _, state in world.steps(each)) >= 3
    assert (results[-1].code, world.cli("resolve", "etl", "--skip").code, world.once().code) == (3, 0, 0)


@pytest.mark.parametrize("verdict", ["--retry", "--skip"])
def test_resolve_applies_to_the_failure_that_status_names_after_a_run_id_is_reverted(world, verdict):
    world.sim.fail_steps("load", times=1)
    for run_id in ("1", "2", "1"):
        world.apply(cluster(steps=[step("load", runId=run_id)]))
    assert "resolve warehouse --retry" in world.findings("warehouse")
    assert world.cli("resolve", "warehouse", verdict).code == 0
    assert world.settle().code == 0


@pytest.mark.parametrize("cause", ["below replication", "ignored count"])
def test_a_resize_step_that_cannot_finish_calls_for_a_person(world, cause):
    lifecycle = {"ignore": ["instances.instanceCount"]} if cause == "ignored count" else None
    steps = [resize(1 if cause == "below replication" else 8), step("after")]
    world.write(cluster(instances={"instanceCount": 6}, steps=steps, lifecycle=lifecycle))
    result = world.settle(passes=12, every=7200)
    assert (result.code, "overdue" in result.out) == (3, True)


def test_skipping_a_resize_step_after_a_lost_ledger_keeps_its_count(world):
    world.write(cluster(steps=[resize(6)]))
    world.settle(passes=6)
    world.lose_ledger()
    world.approve()
    world.settle()
    assert (core(world), "takes it as done" in world.findings("warehouse")) == (6, True)
    world.cli("resolve", "warehouse", "--skip")
    world.settle("--full")
    assert core(world) == 6


def test_turning_the_idle_policy_off_brings_an_idle_cluster_back(world):
    world.write(cluster(autoTerminationPolicy=IDLE))
    world.settle(passes=6)
    assert world.cluster.state == "TERMINATED"
    world.apply(cluster(autoTerminationPolicy="off"))
    assert world.cluster.state == "WAITING", world.status("warehouse")


def test_an_idle_cluster_stays_down_after_a_lost_ledger(world):
    world.write(cluster(autoTerminationPolicy=IDLE, steps=[step("a")]))
    world.settle(passes=7)
    assert world.cluster.state == "TERMINATED"
    world.lose_ledger()
    world.approve()
    world.settle()
    assert len(world.clusters) == 1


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


def test_a_slot_that_waits_is_not_lost_silently_when_the_schedule_is_edited(world):
    world.go_to("2027-03-01T12:55Z")
    world.sim.fail_launches(times=1)
    world.write(job(steps=[step("work", "${{ slot.date }}")], lifecycle={"schedule": "0 13 * * *"}))
    world.settle(passes=3)
    world.apply(job(steps=[step("work", "${{ slot.date }}")], lifecycle={"schedule": "0 12 * * *"}))
    kinds = [event.kind for event in world.records()["nightly"].events]
    assert "skipped" in kinds


@pytest.mark.parametrize("kind", [job, cluster])
def test_hourly_cron_reports_an_hourly_slot_that_failed(world, kind):
    world.go_to("2027-03-01T12:01Z")
    world.sim.fail_steps("work")
    hourly = {"schedule": "0 * * * *"}
    world.write(job("etl", lifecycle=hourly) if kind is job else cluster("etl", steps=[step("work", **hourly)]))
    results = []
    for _ in range(5):
        world.clock.advance(3600)
        results.append(world.once())
    assert sum(state == "FAILED" for each in world.clusters for _, state in world.steps(each)) == 3
    assert (results[-1].code, world.cli("resolve", "etl", "--skip").code, world.once().code) == (3, 0, 0)


def test_a_slow_set_up_step_that_ends_its_cluster_stalls(world):
    world.sim.step_seconds("setup", 4000)
    world.sim.fail_steps("setup")
    world.write(cluster(steps=[step("setup", run="perCluster", actionOnFailure="TERMINATE_CLUSTER")]))
    world.settle(passes=8, every=5000)
    assert (len(world.clusters), "stalled" in world.findings("warehouse")) == (3, True)


def test_a_resize_step_that_cron_always_misses_does_not_relaunch_for_ever(world):
    world.write(cluster(autoTerminationPolicy=IDLE, steps=[resize(6), step("work")]))
    result = world.settle(passes=8, every=1800)
    assert (len(world.clusters), result.code) == (3, 3)


@pytest.mark.parametrize("kind", [job, cluster])
def test_raising_the_timeout_of_a_step_that_timed_out_is_an_edit(world, kind):
    world.sim.step_seconds("work", 900)
    world.write(kind("etl", steps=[step("work", timeout="2m")]))
    assert "Edit it" in world.settle(passes=6).out
    world.write(kind("etl", steps=[step("work", timeout="2h")]))
    assert world.settle(passes=8).code == 0


def test_a_job_that_is_held_stays_held_when_it_becomes_a_cluster(world):
    world.apply(cluster("other"), job())
    world.clock.advance(90 * 86_400)
    world.lose_ledger()
    world.approve()
    world.settle()
    assert "held" in world.findings("nightly")
    world.apply(cluster("nightly", steps=[step("work")]))
    assert world.started() == []  # the first run is on a cluster that EMR has forgotten
