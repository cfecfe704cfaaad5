"""Steps on a long-running cluster."""

import pytest

from emr_reconciler.simulator import step_calls
from emr_reconciler.state.findings import Reason
from tests.support.manifests import cluster, job, mrjob, step


def test_an_appended_step_is_sent_once_and_an_outsiders_is_left_alone(world):
    world.apply(cluster(steps=[step("a")]))
    world.sim.before("AddJobFlowSteps", lambda: world.add_foreign_steps("b"))
    world.apply(cluster(steps=[step("a"), step("b")]))
    assert world.steps() == [("a", "COMPLETED"), ("b", "COMPLETED"), ("b", "COMPLETED")]
    assert [each.args for each in world.cluster.steps[1:]] == [["theirs"], ["run", "b"]]
    world.assert_quiet()


def test_editing_a_step_that_succeeded_names_run_id_and_each_run_id_runs_once(world):
    world.apply(cluster(steps=[step("a")]))
    world.write(cluster(steps=[step("a", "edited")]))
    world.assert_quiet()
    assert Reason.EDITED_AFTER_RUN in world.codes("warehouse")
    for run_id in ("2", "3", "2", None):
        world.apply(cluster(steps=[step("a", "edited", runId=run_id)]))
    assert world.started() == ["a"] * 3


def test_a_failed_step_holds_the_rest_until_it_is_edited(world):
    world.sim.fail_steps("a", times=1, message="Table not found")
    result = world.apply(cluster(steps=[step("a"), step("b")]))
    assert result.code == 3
    assert "Table not found" in result.out
    world.apply(cluster(steps=[step("a"), step("b"), step("c")]))
    assert world.steps() == [("a", "FAILED"), ("b", "CANCELLED")]
    assert world.apply(cluster(steps=[step("a", "mended"), step("b"), step("c")])).code == 0
    assert world.started() == ["a", "a", "b", "c"]


@pytest.mark.parametrize(("verdict", "started"), [("--retry", ["a", "a", "b"]), ("--skip", ["a", "b"])])
def test_resolve_ends_a_failure(world, verdict, started):
    world.sim.fail_steps("a [", times=1)
    world.apply(cluster(steps=[step("a"), step("b")]))
    assert world.cli("resolve", "warehouse", verdict).code == 0
    assert world.settle().code == 0
    assert world.started() == started
    assert world.cli("resolve", "warehouse", verdict).code == 1


def test_continue_lets_later_steps_go(world):
    world.sim.fail_steps("a [")
    first = step("a", actionOnFailure="continue")
    world.apply(cluster(steps=[first]))
    assert world.apply(cluster(steps=[first, step("b")])).code == 3
    assert world.steps() == [("a", "FAILED"), ("b", "COMPLETED")]


@pytest.mark.parametrize(("failures", "started", "code"), [(2, ["a", "a", "a", "b"], 0), (3, ["a", "a", "a"], 3)])
def test_retries(world, failures, started, code):
    world.sim.fail_steps("a [", times=failures)
    world.write(cluster(steps=[step("a", retries=2), step("b")]))
    assert (world.settle(passes=8).code, world.started()) == (code, started)


def test_a_timeout_cancels_the_step_and_what_waits_behind_it(world):
    world.sim.step_seconds("slow", 86_400)
    world.write(cluster(steps=[step("slow", timeout="10m"), step("next")]))
    result = world.settle(passes=7)
    assert (result.code, world.started(), world.cluster.state) == (3, ["slow"], "WAITING")
    assert "past its timeout" in result.out


def test_a_pending_step_that_leaves_is_cancelled_and_a_running_one_finishes(world):
    world.sim.step_seconds("slow", 1500)
    world.apply(cluster(steps=[step("slow"), step("queued")]))
    assert world.apply(cluster()).code == 0
    world.settle()
    assert world.steps() == [("slow", "COMPLETED"), ("queued", "CANCELLED")]
    world.apply(cluster(steps=[step("slow"), step("queued")]))
    assert world.started() == ["slow", "queued"]


def test_a_pending_step_that_is_edited_runs_as_edited_and_in_order(world):
    world.sim.step_seconds("slow", 2000)
    world.apply(cluster(steps=[step("slow"), step("b"), step("c")]))
    world.apply(cluster(steps=[step("slow"), step("b", "edited"), step("c")]))
    world.settle(passes=6)
    assert [each.args[1] for each in world.cluster.steps if each.started_at] == ["slow", "edited", "c"]


def test_steps_flushed_by_an_outsiders_failure_go_again(world):
    world.apply(cluster())
    world.sim.fail_steps("theirs")
    world.add_foreign_steps("theirs", on_failure="CANCEL_AND_WAIT")
    assert world.apply(cluster(steps=[step("ours")])).code == 0
    assert world.started() == ["theirs", "ours"]


def test_a_step_that_a_person_cancels_is_not_sent_again(world):
    world.sim.step_seconds("slow", 1500)
    world.apply(cluster(steps=[step("slow"), step("b")]))
    world.sim.call("CancelSteps", ClusterId=world.cluster.id, StepIds=[world.cluster.steps[1].id])
    assert "someone cancelled it" in world.settle(passes=6).out
    assert world.started() == ["slow"]


def test_a_clone_of_our_step_is_not_ours(world):
    world.apply(cluster(steps=[step("a")]))
    world.sim.fail_steps("a [")
    world.add_foreign_steps(world.cluster.steps[0].name)
    world.clock.advance(300)
    assert world.apply(cluster(steps=[step("a"), step("b")])).code == 0


def test_more_than_256_steps_are_fed_in_order_around_other_peoples(world):
    world.apply(cluster())
    world.add_foreign_steps(*["theirs"] * 10)
    names = [f"s{number}" for number in range(300)]
    world.write(cluster(steps=[step(name) for name in names]))
    world.once()
    assert len(world.cluster.steps) == 256
    assert world.settle(passes=8, every=3000).code == 0
    assert world.started() == ["theirs"] * 10 + names
    assert not [call for call in world.sim.calls if call.error]


def test_forty_active_steps_cost_one_page_a_pass(world):
    old = [step(f"old{number}") for number in range(120)]
    world.write(cluster(steps=old))
    world.settle(every=4000)
    world.write(cluster(steps=old + [step(f"new{number}") for number in range(40)]))
    world.once()
    for _ in range(3):
        world.sim.calls.clear()
        world.clock.advance(60)
        world.once()
        assert (world.sim.count("ListSteps"), world.sim.count("DescribeStep")) == (1, 0)


def test_finished_steps_stay_finished_after_emr_forgets_them(world):
    world.apply(cluster(steps=[step("a")]))
    for _ in range(5):
        world.add_foreign_steps(*["theirs"] * 250)
        world.clock.advance(20_000)
    world.apply(cluster(steps=[step("a"), step("b")]))
    assert [len(params["Steps"]) for params in world.sent("AddJobFlowSteps")] == [1, 1]


@pytest.mark.parametrize(("verdict", "started"), [("--retry", ["old", "new"]), ("--skip", ["old"])])
def test_a_renamed_step_is_held(world, verdict, started):
    world.apply(cluster(steps=[step("old", "load")]))
    result = world.apply(cluster(steps=[step("new", "load")]))
    assert (result.code, world.started()) == (3, ["old"])
    assert "looks like step 'old', renamed" in result.out
    world.cli("resolve", "warehouse", verdict)
    assert (world.settle().code, world.started()) == (0, started)


def test_concurrency_is_lowered_before_a_step_that_needs_it_is_sent(world):
    world.apply(cluster(stepConcurrencyLevel=4))
    with world.writes() as operations:
        world.apply(cluster(stepConcurrencyLevel=1, steps=[step("a")]))
    assert operations == ["ModifyCluster", "AddJobFlowSteps"]


def test_a_failed_mrjob_starts_again_from_its_first_stage_once_edited(world):
    def mrjob(*args):
        body = {"script": "s3://code/j.py", "input": "s3://in", "output": "s3://out", "args": list(args)}
        return {"name": "count", "mrjob": body | {"stages": [["mapper", "reducer"], ["reducer"]]}}

    world.sim.fail_steps("(2/2)", times=1)
    world.apply(cluster(steps=[mrjob()]))
    assert world.apply(cluster(steps=[mrjob("--mended")])).code == 0
    world.apply(cluster(steps=[mrjob("--edited-after-success")]))
    assert world.started() == ["count (1/2)", "count (2/2)"] * 2


def test_adding_a_stage_to_an_mrjob_that_succeeded_does_not_run_it_again(world):
    assert world.apply(cluster(steps=[mrjob([["mapper", "reducer"], ["mapper", "reducer"]])])).code == 0
    world.apply(cluster(steps=[mrjob([["mapper", "reducer"], ["mapper", "reducer"], ["mapper", "reducer"]])]))
    assert world.started() == ["count (1/2)", "count (2/2)"]


@pytest.mark.parametrize("kind", [job, cluster])
def test_raising_the_timeout_of_a_step_that_timed_out_is_an_edit(world, kind):
    world.sim.step_seconds("work", 900)
    world.write(kind("etl", steps=[step("work", timeout="2m")]))
    assert "edit it or run" in world.settle(passes=6).out
    world.write(kind("etl", steps=[step("work", timeout="2h")]))
    assert world.settle(passes=8).code == 0


def test_a_step_that_cannot_be_cancelled_is_reported(world, monkeypatch):
    monkeypatch.setattr(step_calls, "_cancel", lambda cluster, step_id: "No such luck.")
    world.sim.step_seconds("slow", 86_400)
    world.write(cluster(steps=[step("slow", timeout="10m")]))
    result = world.settle(passes=12)
    assert (result.code, "No such luck" in result.out) == (3, True)
