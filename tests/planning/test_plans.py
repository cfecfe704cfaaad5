"""Tables straight on `plan()`: what was launched, what is declared now, what EMR shows, and what follows."""

from dataclasses import replace

import pytest

from emr_reconciler.emr.observed import Part
from emr_reconciler.errors import UserError
from emr_reconciler.planning.actions import CancelSteps, Launch, Modify, SubmitSteps, Terminate
from emr_reconciler.planning.context import Guard, SourceTrouble
from emr_reconciler.planning.planner import plan
from emr_reconciler.state.cluster import Phase
from emr_reconciler.state.findings import Reason
from emr_reconciler.state.run import RunState
from tests.planning.scenes import NOW, Scene, summary
from tests.support.manifests import cluster, job, step

A, B = step("a"), step("b")
ABSENT, RECREATE = {"state": "absent"}, {"replace": "recreate"}
COUNTED = Guard(counted_as_ending=True)
PRUNING = Guard(prune=True, counted_as_ending=True)
UNREACHABLE = Guard(source_trouble=SourceTrouble.UNREACHABLE)


def with_step_a():
    """A long-running cluster that has been sent step `a`."""
    return Scene(cluster(steps=[A])).send().shows().send()


@pytest.mark.parametrize(
    ("manifest", "actions", "codes"),
    [
        (cluster(), [Launch], []),
        (job(), [Launch], []),
        (job(lifecycle={"schedule": "@daily"}), [], []),
        (cluster(lifecycle=ABSENT), [], []),
        (cluster(lifecycle={"suspend": True}), [], [Reason.SUSPENDED]),
    ],
)
def test_a_new_job_flow(manifest, actions, codes):
    assert summary(Scene(manifest).plan()) == (actions, codes)


EDITS = {
    "none": (cluster(), Guard(), [], []),
    "a step": (cluster(steps=[A]), Guard(), [SubmitSteps], []),
    "a tag": (cluster(tags={"team": "data"}), Guard(), [Modify], []),
    "a count": (cluster(instances={"instanceCount": 5}), Guard(), [Modify], []),
    "an immutable field": (cluster(logUri="s3://new"), Guard(), [], [Reason.IMMUTABLE_FIELD_CHANGED]),
    "recreate": (cluster(logUri="s3://new", lifecycle=RECREATE), COUNTED, [Terminate], []),
    "recreate, not yet counted": (cluster(logUri="s3://new", lifecycle=RECREATE), Guard(), [], [Reason.AWAITS_GUARD]),
    "recreate, in its grace period": (
        cluster(logUri="s3://new", lifecycle=RECREATE),
        replace(COUNTED, grace=120),
        [],
        [Reason.GRACE_PERIOD],
    ),
    "absent": (cluster(lifecycle=ABSENT), Guard(), [Terminate], []),
    "absent, protected": (cluster(lifecycle=ABSENT, protected=True), Guard(), [Modify], [Reason.PROTECTED]),
    "absent, source down": (cluster(lifecycle=ABSENT), UNREACHABLE, [], [Reason.AWAITS_SOURCE]),
    "keep-alive off": (job("warehouse", steps=[A]), COUNTED, [SubmitSteps], []),
    "removed": (None, Guard(), [], [Reason.NO_MANIFEST]),
    "removed, pruning": (None, PRUNING, [Terminate], []),
    "removed with many others": (None, replace(PRUNING, approval="3fa1"), [], [Reason.AWAITS_APPROVAL]),
    "removed, source empty": (None, Guard(prune=True, source_trouble=SourceTrouble.EMPTY), [], [Reason.NO_MANIFEST]),
    "missing, source down": (None, replace(UNREACHABLE, prune=True), [], [Reason.MANIFEST_UNAVAILABLE]),
}


@pytest.mark.parametrize(("edited", "guard", "actions", "codes"), EDITS.values(), ids=EDITS)
def test_an_edit_to_a_running_cluster(edited, guard, actions, codes):
    scene = Scene(cluster()).send().shows().edit(edited)
    scene.guard = guard
    assert summary(scene.plan()) == (actions, codes)


@pytest.mark.parametrize(
    ("state", "steps", "actions", "codes"),
    [
        ("COMPLETED", [A], [], []),
        ("COMPLETED", [A, B], [SubmitSteps], []),
        ("COMPLETED", [step("a", "edited")], [], [Reason.EDITED_AFTER_RUN]),
        ("COMPLETED", [step("a", runId="2")], [SubmitSteps], []),
        ("COMPLETED", [step("renamed", "a")], [], [Reason.RUN_MAY_HAVE_HAPPENED]),
        ("RUNNING", [A, B], [SubmitSteps], [Reason.STEPS_RUNNING]),
        ("RUNNING", [step("a", runId="2")], [], [Reason.PREVIOUS_RUN_OPEN, Reason.STEPS_RUNNING]),
        ("PENDING", [step("a", "edited"), B], [CancelSteps], [Reason.STEPS_RUNNING]),
        ("PENDING", [], [CancelSteps], [Reason.STEPS_RUNNING]),
        ("FAILED", [A, B], [], [Reason.RUN_FAILED]),
        ("FAILED", [step("a", retries=1)], [SubmitSteps], []),
        ("FAILED", [step("a", "mended")], [SubmitSteps], []),
        ("FAILED", [step("a", actionOnFailure="continue"), B], [SubmitSteps], [Reason.RUN_FAILED]),
        ("CANCELLED", [step("a", retries=1)], [], [Reason.RUN_FAILED]),
    ],
)
def test_what_follows_a_step(state, steps, actions, codes):
    scene = with_step_a().shows(steps=[state]).edit(cluster(steps=steps))
    assert summary(scene.plan()) == (actions, codes)


@pytest.mark.parametrize(
    ("states", "lifecycle", "outcome", "actions", "codes"),
    [
        (["COMPLETED", "COMPLETED"], {}, RunState.SUCCEEDED, [], []),
        (["COMPLETED", "COMPLETED"], {"runId": "2"}, RunState.SUCCEEDED, [Launch], []),
        (["COMPLETED", "FAILED"], {}, RunState.FAILED, [], [Reason.RUN_FAILED]),
        (["COMPLETED", "FAILED"], {"retries": 1}, RunState.FAILED, [Launch], []),
        (["CANCELLED", "CANCELLED"], {"retries": 0}, RunState.NOT_STARTED, [], [Reason.LAUNCH_FAILED]),
    ],
)
def test_what_follows_a_jobs_cluster(states, lifecycle, outcome, actions, codes):
    scene = Scene(job(steps=[A, B])).send().shows("TERMINATED", states).edit(job(steps=[A, B], lifecycle=lifecycle))
    assert summary(scene.plan()) == (actions, codes)
    assert [run.state for run in scene.record.runs if run.is_job] == [outcome]


def test_a_part_that_was_not_read_is_asked_for_and_causes_no_action():
    scene = Scene(cluster()).send().edit(cluster(lifecycle=ABSENT))
    for part in (Part.CLUSTER, Part.STEPS):
        del scene.shows().observed["j-1"].read[part]
        planned = scene.plan()
        assert (planned.actions, planned.needs) == ((), (("j-1", part),))


def test_a_cluster_drains_until_the_edit_is_undone():
    scene = with_step_a().shows("RUNNING", ["RUNNING"]).edit(cluster(steps=[A], lifecycle=ABSENT))
    assert (summary(scene.plan()), scene.record.cluster.phase) == (([], [Reason.DRAINING]), Phase.DRAINING)
    scene.edit(cluster(steps=[A])).plan()
    assert (scene.record.cluster.phase, scene.record.cluster.waits) == (Phase.ACTIVE, ())


def test_a_reply_that_is_out_of_date_takes_nothing_back():
    scene = with_step_a()
    scene.shows("TERMINATING", ["RUNNING"]).plan()
    scene.shows("RUNNING", ["PENDING"]).plan()
    assert (scene.record.cluster.phase, scene.record.runs[0].state) == (Phase.TERMINATING, RunState.RUNNING)


def test_a_state_that_we_do_not_know_is_an_error_and_no_guess():
    with pytest.raises(UserError, match="s-0 is PAUSED"):
        with_step_a().shows(steps=["PAUSED"])


def test_planning_changes_none_of_its_inputs():
    scene = with_step_a().shows("TERMINATED", ["FAILED"]).edit(cluster(steps=[step("a", "mended")], tags={"a": "1"}))
    inputs = scene.record, scene.observed, scene.manifest.request
    before = repr(inputs)
    first = plan(scene.manifest, scene.record, scene.observed, scene.situation)
    assert first.record.cluster.ended_at == NOW
    assert (repr(inputs), plan(scene.manifest, scene.record, scene.observed, scene.situation)) == (before, first)
