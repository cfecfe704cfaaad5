"""The legal transitions of runs and clusters, written out a second time so that a change to either table shows."""

from itertools import product

import pytest

from emr_reconciler.emr.ownership import Purpose
from emr_reconciler.state.cluster import Cluster, Ending, Phase, Role
from emr_reconciler.state.run import Run, RunState, Work

# One row for each state, with an x for each state that it may become, in the same order as the rows.
RUNS = """
sending      x x x x x x x x x
pending      . x x x x x x x x
running      . . x x x x . x x
cancelling   . x x x x x x x x
succeeded    . . . . x . . . .
failed       . . . . . x . . .
stopped      . . . . . . x x .
not_started  . . . . . . . x .
unknown      . x x x x x x x x
"""
CLUSTERS = """
sending      x x . . x
active       . x x x x
draining     . x x x x
terminating  . . . x x
ended        . . . . .
"""


def cells(table):
    rows = [line.split() for line in table.strip().splitlines()]
    return {(old[0], new[0]): old[index + 1] == "x" for old, (index, new) in product(rows, enumerate(rows))}


def is_allowed(advance, *arguments):
    try:
        advance(*arguments)
    except ValueError:
        return False
    return True


def a_cluster(phase, ending=None):
    return Cluster("token", "name", Purpose.LONG_RUNNING, 0, Role.CURRENT, phase, ending=ending)


def ending_for(phase):
    return Ending.TERMINATED if phase is Phase.ENDED else None


def test_runs():
    allowed = {
        (old, new): is_allowed(Run(Work.STEP, "load", "key", "digest", old, 0).advance, new)
        for old, new in product(RunState, repeat=2)
    }
    assert allowed == cells(RUNS)


def test_clusters():
    allowed = {
        (old, new): is_allowed(a_cluster(old, ending_for(old)).advance, new, ending_for(new))
        for old, new in product(Phase, repeat=2)
    }
    assert allowed == cells(CLUSTERS)


@pytest.mark.parametrize("ending", Ending)
def test_only_a_launch_that_never_appeared_can_come_back(ending):
    assert is_allowed(a_cluster(Phase.ENDED, ending).advance, Phase.ACTIVE) == (ending is Ending.NEVER_APPEARED)


def test_an_end_needs_an_ending_and_nothing_else_has_one():
    active = a_cluster(Phase.ACTIVE)
    assert not is_allowed(active.advance, Phase.ENDED)
    assert not is_allowed(active.advance, Phase.DRAINING, Ending.FAILED)
