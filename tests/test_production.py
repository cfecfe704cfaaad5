"""The daemon as it is deployed: a process of its own, on signed commits, with its ledger and logs in S3."""

import gzip
import json
import re
import shutil
import subprocess
import sys
import time

import pytest

from emr_reconciler.simulator import Simulator
from tests.support import processes
from tests.support.git import Repo
from tests.support.http import fetch, receiving, signed
from tests.support.manifests import as_text, cluster, job, step
from tests.support.processes import eventually

SECRET = "a-webhook-secret"
PUSH = b'{"ref": "refs/heads/main"}'
STDERR = b"org.apache.hadoop.mapred.FileAlreadyExistsException: Output directory s3://acme/out already exists\n"
# The real command, but for a clock that the test can put forward.
LAUNCHER = """
import pathlib, sys, time
from emr_reconciler import clock
from emr_reconciler.cli.app import main
offset = pathlib.Path(sys.argv.pop(1))
clock.SystemClock.wall = clock.SystemClock.monotonic = lambda _: time.time() + float(offset.read_text())
main()
"""


class SharedClock:
    def __init__(self, file):
        self.file = file
        self.set(1_800_000_000)  # 2027-01-15 08:00 UTC

    def now(self):
        return time.time() + self._offset

    def set(self, instant):
        self._offset = instant - time.time()
        (draft := self.file.with_suffix(".new")).write_text(str(self._offset))
        draft.replace(self.file)


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_a_signed_push_schedules_a_job_whose_failure_is_alerted_and_explained(tmp_path, monkeypatch, moto_services):
    s3, clock, repo = moto_services[0], SharedClock(tmp_path / "offset"), Repo(tmp_path / "repo")
    for bucket in ("ledger", "logs"):
        s3.create_bucket(Bucket=bucket)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    (tmp_path / "signers").write_text(f"test@example.com {(tmp_path / 'key.pub').read_text()}")
    (tmp_path / "secret").write_text(f"{SECRET}\n")
    repo.git("config", "gpg.format", "ssh")
    sign = f"--gpg-sign={tmp_path / 'key'}"
    repo.commit({"warehouse.yaml": as_text(cluster())}, sign)
    sim, log = Simulator(clock), tmp_path / "daemon.log"
    sim.fail_steps("report")

    with sim.serve() as endpoint, receiving() as receiver, log.open("w") as stderr:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        monkeypatch.setenv("EMR_RECONCILER_STATE", "s3://ledger/prod")
        monkeypatch.setenv("EMR_RECONCILER_NOTIFY", receiver.url)
        options = ["--verify-signatures", tmp_path / "signers", "--webhook-secret-file", tmp_path / "secret"]
        arguments = ["reconcile", repo.url, "--listen", "0", "--interval", "3h", *options]
        daemon = subprocess.Popen([sys.executable, "-c", LAUNCHER, clock.file, *arguments], stderr=stderr)
        try:
            url = eventually(lambda: re.search(r"http://127\.0\.0\.1:\d+", log.read_text()))[0]
            eventually(lambda: fetch(url, "/readyz").status == 200)

            def wake():
                assert fetch(url, "/webhook", PUSH, signed(SECRET, PUSH)).status == 202

            nightly = job(steps=[step("report", "${{ slot.date }}")], lifecycle={"schedule": "0 9 * * *"})
            revision = repo.commit({"nightly.yaml": as_text(nightly)}, sign)
            assert fetch(url, "/webhook", PUSH, signed("a guess", PUSH)).status == 403
            assert "nightly" not in fetch(url).text
            wake()
            eventually(lambda: ">scheduled<" in fetch(url).text)
            assert len(sim.clusters) == 1

            clock.set(1_800_003_601)
            wake()
            eventually(lambda: len(sim.clusters) == 2)
            clock.set(1_800_020_000)
            failed = list(sim.clusters.values())[-1]
            key = f"emr/{failed.id}/steps/{failed.steps[0].id}/stderr.gz"
            s3.put_object(Bucket="logs", Key=key, Body=gzip.compress(STDERR))
            wake()
            eventually(lambda: receiver.messages)

            eventually(lambda: "The output folder already exists" in fetch(url, "/jobflows/nightly").text)
            page, explained = fetch(url, "/jobflows/nightly").text, processes.run("logs", "nightly").stdout
            for text in (page, explained):
                assert all(part in text for part in ("output folder already exists", "s3://acme/out", f"logs/{key}"))
            assert revision in page
            assert 'job_flows{health="failed"} 1.0' in fetch(url, "/metrics").text
            daemon.terminate()
            assert daemon.wait(60) == 0
        finally:
            daemon.kill()
            daemon.wait()

        # The lease was given back, and whoever comes next knows what was announced.
        assert processes.run("reconcile", repo.url, "--once").returncode == 3

    assert (receiver.titles, len(sim.clusters)) == (["nightly needs attention"], 2)
    assert [call.params for call in sim.writes()][1]["Steps"][0]["HadoopJarStep"]["Args"] == ["run", "2027-01-15"]
    assert [json.loads(line)["event"] for line in log.read_text().splitlines()][-1] == "stopped"
    assert SECRET not in log.read_text() and "hook-token" not in log.read_text()
