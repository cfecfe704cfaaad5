"""Misspellings that a plain string or a dict would let through."""

import re
import subprocess
import sys
from pathlib import Path

PREAMBLE = """\
from emr_reconciler.emr.observed import ObservedCluster, ObservedStep
from emr_reconciler.emr.operations import Operation
from emr_reconciler.emr.states import ClusterState
from emr_reconciler.planning.actions import Action, Modify
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.state.run import Run, RunState
def check(run: Run, cluster: ObservedCluster, step: ObservedStep, action: Action) -> None:
"""
RIGHT_AND_WRONG = [
    ("run.advance(RunState.RUNNING)", "run.advance(RunState.RUNING)"),
    ("run.advance(RunState.FAILED)", "run.advance('faild')"),
    ("print(cluster.state is ClusterState.WAITING)", "print(cluster.state is ClusterState.WAITNG)"),
    ("print(cluster.state is ClusterState.RUNNING)", "print(step.state is ClusterState.RUNNING)"),
    ("print(cluster.termination_protected)", "print(cluster.termination_protection)"),
    ("Modify(operation=Operation.ADD_TAGS, params={}, reason='')", "Modify(operation='AddTag', params={}, reason='')"),
    ("print(action.params)", "print(action.attempt)"),
    ("Finding(Kind.NOTE, Reason.SUSPENDED, '', '')", "Finding(Kind.NOTE, 'suspend', '', '')"),
]


def test_mypy_refuses_each_misspelling_and_nothing_else(tmp_path):
    lines = [line for pair in RIGHT_AND_WRONG for line in pair]
    (tmp_path / "sample.py").write_text(PREAMBLE + "".join(f"    {line}\n" for line in lines))
    command = [sys.executable, "-m", "mypy", "--cache-dir", tmp_path / "cache", tmp_path / "sample.py"]
    output = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True).stdout
    refused = {int(number) - PREAMBLE.count("\n") - 1 for number in re.findall(r"sample\.py:(\d+): error", output)}
    assert [lines[index] for index in sorted(refused)] == [wrong for _, wrong in RIGHT_AND_WRONG], output
