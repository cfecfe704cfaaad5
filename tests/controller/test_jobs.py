"""Transient jobs."""

import pytest

from emr_reconciler.state.findings import Reason
from tests.support.manifests import cluster, job, step

TWO = [step("first"), step("second")]


def test_a_job_runs_once_for_each_run_id(world):
    world.apply(job())
    assert world.status("nightly").health == "succeeded"
    world.write(cluster("other"))
    world.remove("nightly")
    world.settle("--prune")
    world.clock.advance(90 * 86_400)
    world.apply(job())
    assert world.sim.count("RunJobFlow") == 2
    for run_id in ("2", "3", "2", None):
        assert world.apply(job(lifecycle={"runId": run_id})).code == 0
    assert world.sim.count("RunJobFlow") == 4


def test_editing_a_job_that_succeeded_only_names_run_id(world):
    world.apply(job())
    world.write(job(steps=TWO))
    world.assert_quiet()
    assert Reason.EDITED_AFTER_RUN in world.codes("nightly")


@pytest.mark.parametrize("fate", ["failed", "cancelled", "interrupted"])
def test_all_steps_completed_is_not_success(world, fate):
    world.sim.step_seconds("second", 600)
    world.write(job(steps=[step("first"), step("second", actionOnFailure="CONTINUE")]))
    world.once()
    world.clock.advance(400)
    if fate == "failed":
        world.sim.fail_steps("second", message="exit 2")
    elif fate == "cancelled":
        world.sim.call("CancelSteps", ClusterId=world.cluster.id, StepIds=[world.cluster.steps[1].id])
    else:
        world.sim.call("TerminateJobFlows", JobFlowIds=[world.cluster.id])
    result = world.settle()
    assert (world.cluster.state, result.code, len(world.clusters)) == ("TERMINATED", 3, 1)
    assert "step 'second' failed" in result.out
    assert {"failed": "exit 2"}.get(fate, fate) in result.out


def test_an_edit_allows_one_more_attempt_if_nothing_had_succeeded(world):
    world.sim.fail_steps("work")
    world.apply(job())
    world.apply(job(tags={"unrelated": "edit"}))
    assert len(world.clusters) == 1
    world.apply(job(steps=[step("work", "mended")]))
    world.settle()
    assert len(world.clusters) == 2


def test_a_partly_done_job_waits_for_resolve_and_then_runs_whole(world):
    world.sim.fail_steps("second", times=1)
    world.apply(job(steps=TWO))
    assert world.apply(job(steps=[step("first"), step("second", "mended")])).code == 3
    assert len(world.clusters) == 1
    world.cli("resolve", "nightly", "--retry")
    assert world.settle().code == 0
    assert world.started() == ["first", "second"] * 2


def test_retries_repeat_the_whole_job(world):
    world.sim.fail_steps("second")
    world.write(job(steps=TWO, lifecycle={"retries": 2}))
    assert world.settle(passes=12).code == 3
    assert world.started() == ["first", "second"] * 3


def test_a_job_in_which_no_step_started_is_launched_again(world):
    world.sim.fail_launches(times=1)
    world.write(job())
    assert world.settle(passes=7).code == 0
    assert (len(world.clusters), world.started()) == (2, ["work"])


def test_a_job_without_steps_ends_and_stays_ended(world):
    world.apply(job(steps=[]))
    assert (world.settle().code, len(world.clusters), world.status("nightly").health) == (0, 1, "succeeded")


def test_a_job_of_300_steps_is_fed_and_does_not_end_early(world):
    names = [f"s{number}" for number in range(300)]
    world.write(job(steps=[step(name) for name in names], protected=True))
    assert world.settle(passes=9, every=3000).code == 0
    assert world.started() == names
    assert world.cluster.request["AutoTerminationPolicy"]["IdleTimeout"]
    assert (world.cluster.state, world.status("nightly").health) == ("TERMINATED", "succeeded")


def test_a_fed_job_whose_controller_went_away_ends_and_is_not_a_success(world):
    world.write(job(steps=[step(f"s{number}") for number in range(300)]))
    world.once()
    world.clock.advance(86_400)
    result = world.once()
    assert (world.cluster.state, result.code, len(world.clusters)) == ("TERMINATED", 3, 1)
    assert "step 's256' never ran" in result.out


def test_a_new_run_id_waits_for_the_run_under_way(world):
    world.sim.step_seconds("work", 1500)
    world.apply(job())
    world.write(job(lifecycle={"runId": "2"}))
    world.once()
    assert len(world.clusters) == 1
    world.settle(passes=8)
    assert len(world.clusters) == 2


def test_turning_keep_alive_off_finishes_the_steps_and_is_the_run(world):
    world.apply(cluster("etl", steps=[step("first")]))
    world.apply(job("etl", steps=TWO))
    assert world.settle().code == 0
    assert (world.started(), [each.state for each in world.clusters]) == (["first", "second"], ["TERMINATED"])


def test_turning_keep_alive_off_is_blocked_by_protection(world):
    world.apply(cluster("etl", protected=True))
    result = world.apply(job("etl", steps=[], protected=True))
    assert (result.code, world.cluster.state, world.cluster.keep_alive) == (3, "WAITING", True)


def test_steps_that_ran_on_a_cluster_are_held_when_it_becomes_a_job_after_ending(world):
    world.apply(cluster("etl", steps=TWO))
    world.apply(cluster("etl", steps=TWO, lifecycle={"state": "absent"}))
    assert world.apply(job("etl", steps=TWO)).code == 3
    assert world.started() == ["first", "second"]


def test_a_finished_job_that_becomes_a_cluster_does_not_repeat_its_steps(world):
    world.apply(job("etl", steps=TWO))
    world.apply(cluster("etl", steps=TWO))
    assert (world.started(), world.cluster.state) == (["first", "second"], "WAITING")


@pytest.mark.parametrize(("verdict", "launches"), [("--retry", 2), ("--skip", 1)])
def test_a_renamed_job_is_held(world, verdict, launches):
    world.apply(job("old"))
    world.remove("old")
    result = world.apply(job("new"))
    assert (result.code, len(world.clusters)) == (3, 1)
    assert "metadata.id: old" in result.out
    world.cli("resolve", "new", verdict)
    assert (world.settle().code, len(world.clusters)) == (0, launches)


def test_a_job_whose_cluster_died_gives_emrs_reason(world):
    world.sim.step_seconds("work", 5000)
    world.apply(job())
    world.sim.kill(world.cluster.id)
    assert "INSTANCE_FAILURE" in world.settle().out


def test_a_job_whose_step_a_person_cancelled_before_it_started_is_not_launched_again(world):
    world.write(job())
    world.once()
    world.clock.advance(120)
    world.sim.call("CancelSteps", ClusterId=world.cluster.id, StepIds=[world.cluster.steps[0].id])
    result = world.settle(passes=8)
    assert (world.started(), len(world.clusters), result.code) == ([], 1, 3)
