"""The one retry rule, for steps and jobs alike."""

from dataclasses import replace

import pytest

from emr_reconciler.planning.runs.retry import Done, InProgress, NeedsOperator, RetryPolicy, Start, Why, next_move
from emr_reconciler.state.run import Cause, Resolution, Run, RunState, Work
from tests.planning.scenes import compiled
from tests.support.manifests import job, step

NO_RETRIES, TWO_RETRIES, REPEATABLE = RetryPolicy(), RetryPolicy(retries=2), RetryPolicy(retry_unknown=True)


def run(state, **fields):
    return Run(
        **{"work": Work.STEP, "name": "load", "key": "k", "work_digest": "same", "sent_at": 0} | fields, state=state
    )


FAILED, NOT_STARTED = run(RunState.FAILED), run(RunState.NOT_STARTED, attempt=2)
CASES = {
    "never sent": ([], NO_RETRIES, Start()),
    "under way": ([FAILED, run(RunState.PENDING, attempt=2)], TWO_RETRIES, InProgress),
    "succeeded": ([run(RunState.SUCCEEDED)], TWO_RETRIES, Done),
    "succeeded, then edited": ([run(RunState.SUCCEEDED, work_digest="old")], NO_RETRIES, Done),
    "failed": ([FAILED], NO_RETRIES, NeedsOperator),
    "failed, with retries": ([FAILED], TWO_RETRIES, Start(Why.RETRIES_LEFT, 2)),
    "failed, retries used up": ([run(RunState.FAILED, attempt=3)], TWO_RETRIES, NeedsOperator),
    "failed, then edited": ([run(RunState.FAILED, work_digest="old", attempt=3)], NO_RETRIES, Start(Why.EDITED, 1)),
    "partly done, then edited": (
        [run(RunState.FAILED, work_digest="old", partly_done=True)],
        NO_RETRIES,
        NeedsOperator,
    ),
    "timeout raised": ([run(RunState.FAILED, timeouts={"load": 60})], NO_RETRIES, Start(Why.EDITED, 1)),
    "timeout as it was": ([run(RunState.FAILED, timeouts={"load": 3600})], NO_RETRIES, NeedsOperator),
    "resolved with retry": ([run(RunState.FAILED, resolution=Resolution.RETRY)], NO_RETRIES, Start(Why.ASKED, 2)),
    "resolved with skip": ([run(RunState.UNKNOWN, resolution=Resolution.SKIP)], REPEATABLE, Done),
    "stopped by a person": ([run(RunState.STOPPED)], TWO_RETRIES, NeedsOperator),
    "never started": ([NOT_STARTED], NO_RETRIES, Start(Why.NOT_RUN_YET, 2)),
    "unknown": ([run(RunState.UNKNOWN, work_digest="old")], TWO_RETRIES, NeedsOperator),
    "unknown, and repeatable": ([run(RunState.UNKNOWN)], REPEATABLE, Start(Why.ASKED, 2)),
    "held, and repeatable": ([run(RunState.UNKNOWN, cause=Cause.NO_TRACE)], REPEATABLE, Start(Why.ASKED, 1)),
    "looks renamed": ([run(RunState.UNKNOWN, cause=Cause.LOOKS_RENAMED)], REPEATABLE, NeedsOperator),
}


@pytest.mark.parametrize("work", [Work.STEP, Work.JOB])
@pytest.mark.parametrize(("attempts", "policy", "expected"), CASES.values(), ids=CASES)
def test_the_next_move(attempts, policy, expected, work):
    steps = compiled(job(steps=[step("load", timeout="1h")])).steps
    move = next_move([replace(each, work=work) for each in attempts], "same", steps, policy)
    assert (move if isinstance(expected, Start) else type(move)) == expected


@pytest.mark.parametrize(
    ("work", "before", "expected"),
    [
        (Work.JOB, RunState.SUCCEEDED, Done),
        (Work.JOB, RunState.FAILED, NeedsOperator),
        (Work.STEP, RunState.SUCCEEDED, Start),
        (Work.STEP, RunState.FAILED, Start),
    ],
)
def test_the_outcome_before_an_attempt_that_never_started_stands_only_for_a_job(work, before, expected):
    attempts = [run(before, work=work), run(RunState.NOT_STARTED, work=work, attempt=2)]
    assert isinstance(next_move(attempts, "same", [], NO_RETRIES), expected)
