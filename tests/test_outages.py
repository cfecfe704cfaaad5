"""The installed command, with real threads and sockets, through one trouble after another.

An hourly job and a cluster's hourly step must run in every slot, once. The simulator's clock is put forward from slot
to slot, and the command follows it. FULL_LENGTH=1 runs this with the real deadlines, which takes about eight minutes.
"""

import json
import os
import re
import socket
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from emr_reconciler.simulator import Simulator
from tests.support.git import Repo
from tests.support.http import fetch
from tests.support.manifests import as_text, cluster, job, step
from tests.support.processes import COMMAND, eventually, run, started
from tests.support.world import World

FULL_LENGTH = bool(os.environ.get("FULL_LENGTH"))
SLOW_SECONDS = 25 if FULL_LENGTH else 3
PATIENCE = 240 if FULL_LENGTH else 60
HOURLY = "0 * * * *"
TEMPLATE = "apiVersion: emr-reconciler/v1\nkind: Template\nmetadata: {name: base}\nspec: {%s: {team: data}}\n"
MANIFESTS = {
    "warehouse.yaml": as_text(
        cluster(extends="base", steps=[step("tick", "step", "${{ slot.utc }}", schedule=HOURLY)])
    ),
    "hourly.yaml": as_text(
        job("hourly", extends="base", steps=[step("work", "job", "${{ slot.utc }}")], lifecycle={"schedule": HOURLY})
    ),
}
# Stands in for ssh: it does what the file beside it says, and then serves the repository from this disk.
FAKE_SSH = '#!/bin/sh\n. "$0.trouble"\nexec sh -c "$2"\n'


class Clocks:
    """AWS's, and the wall clock of the controller's machine."""

    def __init__(self, file):
        self._file, self._offset = file, 1_800_000_600 - time.time()
        self.set_wall_error(0)

    def now(self):
        return time.time() + self._offset

    def go_to(self, instant):
        self._offset = instant - time.time()
        self.set_wall_error(self._wall_error)

    def set_wall_error(self, seconds):
        self._wall_error = seconds
        (draft := self._file.with_suffix(".new")).write_text(str(self._offset + seconds))
        draft.replace(self._file)


class Site:
    """One team's repository, credentials and controller."""

    def __init__(self, folder, sim, url, monkeypatch):
        self.folder, self.sim, self.clocks, self.page = folder, sim, sim.clock, None
        self.world, self.repo = World(folder, sim, url), Repo(folder / "repo")
        self.first_commit = self.repo.commit({"base.yaml": TEMPLATE % "tags"})
        self.repo.commit(MANIFESTS)
        (folder / "ssh").write_text(FAKE_SSH)
        (folder / "ssh").chmod(0o700)
        self.set_remote("")
        self.set_key("first")
        self.arguments = ["reconcile", f"ssh://git-host{self.repo.path}", "--quota-scale", "100", "--prune"]
        self.arguments += ["--metrics-file", folder / "metrics.prom"]
        self.slots = []
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": url,
            "AWS_SHARED_CREDENTIALS_FILE": folder / "credentials",
            "GIT_SSH": folder / "ssh",
            "GIT_SSH_VARIANT": "simple",
            "PYTHONPATH": Path(__file__).with_name("support") / "shortened",
            "WALL_CLOCK_OFFSET": folder / "offset",
            "EMR_RECONCILER_STATE": self.world.state,
        }.items():
            monkeypatch.setenv(name, str(value))

    def set_remote(self, shell_line):
        (self.folder / "ssh.trouble").write_text(shell_line)

    def set_key(self, key):
        (self.folder / "keys").write_text(f"[default]\naws_access_key_id = {key}\naws_secret_access_key = made-up\n")
        (self.folder / "keys").replace(self.folder / "credentials")

    def until(self, condition):
        """Under cron, there is a run before each look."""

        def look():
            if not self.page:
                self.last_run = run(*self.arguments, "--once")
            return condition()

        eventually(look, PATIENCE)

    def sent(self):
        steps = (step for each in self.sim.clusters.values() for step in each.steps)
        return Counter(tuple(step.args[1:]) for step in steps)

    def run_a_slot(self):
        slot = (self.clocks.now() // 3600 + 1) * 3600
        self.slots.append(name := time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(slot)))
        self.clocks.go_to(slot + 5)
        self.until(lambda: {("job", name), ("step", name)} <= self.sent().keys())

    def says(self, text, code, **least_metrics):
        """In `status` and the metrics, and from a daemon in the probes too."""

        def said():
            status = run("status")
            probes = [fetch(self.page, path) for path in ("/healthz", "/readyz") if self.page]
            assert all(probe.status == 200 for probe in probes)
            return (
                (status.returncode, text in status.stderr) == (code, True)
                and all(text in probe.text for probe in probes)
                and all(abs(self.metric(name)) >= least for name, least in least_metrics.items())
            )

        if not said():
            self.until(said)

    def metric(self, name):
        text = fetch(self.page, "/metrics").text if self.page else (self.folder / "metrics.prom").read_text()
        return sum(map(float, re.findall(rf"^emr_reconciler_{name}(?:{{.*}})? (\S+)", text, re.M)))

    def comes_right(self):
        def is_well():
            status = json.loads(run("status", "--output", "json").stdout)
            flows = [(flow["health"], flow["sync"]) for flow in status["jobFlows"]]
            well = [("succeeded", "in sync"), ("healthy", "in sync")]
            return (flows, status["problems"], status["warning"]) == (well, [], None)

        self.clocks.go_to(self.clocks.now() // 3600 * 3600 + 900)
        self.until(is_well)
        assert self.metric("source_errors") == 0
        assert self.sent() == Counter((kind, slot) for slot in self.slots for kind in ("job", "step"))
        assert (self.sim.count("RunJobFlow"), self.sim.count("TerminateJobFlows")) == (1 + len(self.slots), 0)

    @contextmanager
    def daemon(self):
        log = self.folder / "daemon.log"
        arguments = [COMMAND, *map(str, self.arguments), "--interval", "0.5s", "--listen", "0"]
        with log.open("w") as stderr, subprocess.Popen(arguments, stderr=stderr) as process:
            try:
                self.page = eventually(lambda: re.search(r"http://127\.0\.0\.1:\d+", log.read_text()))[0]
                yield process
            finally:
                process.terminate()
        assert (process.returncode, "Traceback" in log.read_text()) == (0, False)


def slow_remote(site):
    site.set_remote(f"sleep {SLOW_SECONDS}")
    site.run_a_slot()
    site.says("to fetch", 0, fetch_duration_seconds=2)
    site.set_remote("")


def hung_remote(site):
    site.set_remote("sleep 1000")
    site.run_a_slot()
    site.says("did not finish", 1, source_errors=1)
    site.set_remote("")


def absent_remote(site):
    site.set_remote("echo 'Connection refused' >&2; exit 255")
    site.run_a_slot()
    site.says("Connection refused", 1, source_errors=1)
    site.set_remote("")


def rewound_remote(site):
    newest = site.repo.git("rev-parse", "HEAD")
    site.repo.git("update-ref", "refs/heads/main", site.first_commit)
    site.run_a_slot()
    site.says("is older than", 1, source_errors=1)
    site.repo.git("update-ref", "refs/heads/main", newest)


def broken_template(site):
    site.repo.commit({"base.yaml": TEMPLATE % "tagz"})
    site.says("base.yaml:4:", 1, source_errors=1)
    site.run_a_slot()
    site.repo.commit({"base.yaml": TEMPLATE % "tags"})


def trickling_replies(site):
    for operation in ("RunJobFlow", "AddJobFlowSteps", "ListClusters"):
        site.sim.inject(operation, "trickle")
    site.run_a_slot()
    site.until(lambda: site.metric("emr_unanswered_total") >= 3)


def rotated_credentials(site):
    site.sim.revoked_keys.add("first")
    site.says("AWS rejected the credentials", 1, passes_total=1)
    site.set_key("second")
    site.run_a_slot()


def clock_jumps(site):
    for error, word in ((86_400, "1d ahead of"), (-600, "10m behind")):
        site.clocks.set_wall_error(error)
        site.run_a_slot()
        site.says(word, 0, clock_error_seconds=500)
        site.clocks.set_wall_error(0)
        site.comes_right()


def lost_records(site):
    for id in ("hourly", "warehouse"):
        site.world.lose_record(id)
    site.comes_right()
    site.run_a_slot()


def second_team(site):
    theirs = Repo(site.folder / "theirs")
    theirs.commit(MANIFESTS | {"base.yaml": TEMPLATE % "tags"})
    site.run_a_slot()
    result = run("reconcile", theirs.url, "--once", "--prune", "--quota-scale=100", "--state", site.folder / "their.db")
    assert (result.returncode, result.stdout.count("blocked: this ledger is new")) == (3, 2)


@pytest.fixture
def site(tmp_path, monkeypatch):
    sim = Simulator(Clocks(tmp_path / "offset"))
    with sim.serve() as url:
        yield Site(tmp_path, sim, url, monkeypatch)


@pytest.mark.parametrize(
    "troubles",
    [
        (slow_remote, hung_remote, absent_remote, rewound_remote, broken_template),
        (trickling_replies, rotated_credentials, clock_jumps, lost_records, second_team),
    ],
    ids=["source", "aws"],
)
@pytest.mark.parametrize("mode", ["daemon", "cron"])
def test_no_slot_is_lost_and_nothing_is_doubled(site, moto_services, monkeypatch, mode, troubles):
    with ExitStack() as stack:
        if mode == "daemon":
            moto_services[0].create_bucket(Bucket="state")
            monkeypatch.setenv("EMR_RECONCILER_STATE", "s3://state/emr")
            site.world.state = "s3://state/emr"
            stack.enter_context(site.daemon())
        site.until(lambda: run("status").stdout.count(" in ") >= 4)
        for trouble in troubles:
            trouble(site)
            site.comes_right()


@pytest.mark.parametrize("options", [[], ["--once"]], ids=["daemon", "cron"])
@pytest.mark.parametrize("hanging", ["ListClusters", "RunJobFlow", "the remote", "S3"])
def test_sigterm_stops_it_whatever_hangs_and_leaves_no_git_behind(site, monkeypatch, hanging, options):
    if hanging == "the remote":
        site.set_remote(f"exec 9>{site.folder / 'alive'}; sleep 1000")
        os.mkfifo(site.folder / "alive")
    elif hanging == "S3":
        monkeypatch.setenv("EMR_RECONCILER_STATE", "s3://state/emr")
    else:
        site.sim.inject(hanging, "hang")
    with ExitStack() as stack:
        silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{silent.getsockname()[1]}")
        process = stack.enter_context(started(*site.arguments, *options))
        if hanging == "the remote":
            alive = stack.enter_context((site.folder / "alive").open())
        elif hanging == "S3":
            stack.enter_context(silent.accept()[0])
        else:
            eventually(lambda: site.sim.count(hanging))
        process.terminate()
        assert process.wait(30) in ((0, 1) if hanging == "S3" else (0,))
        if hanging == "the remote":
            assert alive.read() == ""  # it ends when the last process that holds it open does
