"""What the command tells a person about where things stand and what to type next."""

import os
import re
import shlex
import signal
import subprocess
import sys

import pytest
import structlog

from emr_reconciler.logging_setup import configure_logs
from emr_reconciler.reports.tables import print_status
from tests.support.manifests import cluster, job, step
from tests.support.processes import COMMAND
from tests.support.world import run_cli


def test_the_overview_cuts_no_summary_short():
    listed = run_cli("-h").out.partition("Commands:")[2]
    assert "simulator" in listed
    assert "..." not in listed


def test_a_bad_value_is_blamed_on_where_it_came_from(monkeypatch):
    monkeypatch.setenv("EMR_RECONCILER_INTERVAL", "often")
    assert "for EMR_RECONCILER_INTERVAL: 'often'" in run_cli("reconcile", "manifests").err
    assert "for '--interval': 'soon'" in run_cli("reconcile", "manifests", "--interval=soon").err


def test_the_hint_after_a_failure_runs_as_it_is_printed(world, tmp_path):
    ledger = ["--state", tmp_path / "another ledger.db"]
    last = world.apply(cluster(steps=[step("load", "simulator:fail")]), options=ledger)
    for result in (last, world.cli("status", *ledger)):
        [command] = re.findall(r"run `emr-reconciler (logs .*)`", result.err)
        assert "step 'load': failed" in world.cli(*shlex.split(command)).out
        [flags] = re.findall(r"the same ledger, with `(.*)`", result.err)
    assert world.cli("resolve", "warehouse", "--retry", *shlex.split(flags)).code == 0


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 0)])
def test_a_wait_that_is_stopped_says_so_and_ctrl_c_is_no_success(world, number, code):
    world.write(job())
    world.sim.before("RunJobFlow", lambda: os.kill(os.getpid(), number))
    result = world.cli("reconcile", world.source, "--wait")
    assert (result.code, "Stopped early" in result.err) == (code, True)
    assert world.status("nightly").cluster_id == world.cluster.id


def test_a_reader_that_has_left_causes_no_noise(world):
    world.apply(cluster())
    reader, writer = os.pipe()
    os.close(reader)
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    command = [COMMAND, "status", "--state", world.state]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env=buffered, check=False)
    os.close(writer)
    assert result.stderr == b""


@pytest.mark.parametrize(("terminal", "width", "whole"), [(True, 80, False), (True, 200, True), (False, 80, True)])
def test_the_table_fits_a_terminal_and_is_whole_in_a_pipe(world, capsys, monkeypatch, terminal, width, whole):
    world.apply(cluster(steps=[step("load", schedule="@daily")]))
    capsys.readouterr()
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    print_status([world.status("warehouse")], world.clock.now())
    header, row = re.sub(r"\x1b\[[0-9;]*m", "", capsys.readouterr().out).splitlines()
    assert ("REVISION" in header, "NEXT SLOT" in header, "healthy" in row) == (whole, True, True)
    assert whole or max(len(header), len(row)) <= width


def test_logs_on_a_terminal_are_sentences_without_terminal_codes(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    configure_logs()
    log = structlog.get_logger()
    log.info("launch", cluster="j-1", job_flow="etl", operation="RunJobFlow", reason="it is due", revision="abc")
    log.warning("failed", job_flow="etl", detail="EMR says \x1b[2J")
    structlog.reset_defaults()
    assert [line.partition(" ")[2] for line in capsys.readouterr().err.splitlines()] == [
        "etl: launch: it is due (cluster j-1)",
        r"warning: etl: failed: EMR says \x1b[2J",
    ]
