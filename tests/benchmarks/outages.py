"""What a slow network, a large upload and an outage of the source cost, each beside the same work without it."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.benchmarks.bench import account, converged, fleet_of_clusters, show, timed
from tests.support.git import Repo
from tests.support.manifests import as_text, job
from tests.support.processes import COMMAND, eventually
from tests.support.world import quick_session

JAR_BYTES = 200 << 20


def outages():
    _latency()
    for count in (100, 1000):
        _source_outage(count)
    _upload()


def _latency():
    with account(real_time=True) as world:
        converged(world, fleet_of_clusters(100))
        world.sim.quotas = False
        quick = timed("reconcile", world.source, "--once", runs=5)
        world.sim.latency = 0.1
        slow = timed("reconcile", world.source, "--once", runs=5)
        figure = f"{quick:.2f} s; {slow:.2f} s with 100 ms a call: {(slow - quick) / 0.1:.0f} round trips"
        show("quiet --once, 100 clusters", figure)


def _source_outage(count):
    with account(real_time=True) as world:
        converged(world, manifests := fleet_of_clusters(count))
        world.sim.quotas = False
        repo = Repo(world.source.with_name("repo"))
        repo.commit({f"{each['metadata']['name']}.yaml": as_text(each) for each in manifests})
        timed("reconcile", repo.url, "--once", "--rebind")
        usual = timed("reconcile", repo.url, "--once", runs=5)
        repo.path.rename(repo.path.with_name("away"))
        outage = timed("reconcile", repo.url, "--once", runs=5, codes=(1,))
        show(f"quiet --once from Git, {count} clusters", f"{usual:.2f} s; {outage:.2f} s with the remote gone")


@contextmanager
def _s3():
    """moto, in a process of its own."""
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as server:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stderr)
            os.environ["AWS_ENDPOINT_URL_S3"] = next(filter(None, found))[0]
            yield quick_session().client("s3")
        finally:
            server.kill()


def _upload():
    with account(real_time=True) as world, _s3() as s3:
        s3.create_bucket(Bucket="code")
        converged(world, manifests := fleet_of_clusters(20))
        (world.source / "big.jar").write_bytes(os.urandom(JAR_BYTES))
        arguments = [COMMAND, "reconcile", world.source, "--staging", "s3://code"]
        with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as daemon:
            try:
                time.sleep(5)
                alone, before = _seconds_for_an_edit(world, manifests[0]), _peak_megabytes(daemon)
                world.write(job("big", steps=[{"name": "big", "hadoopJarStep": {"jar": "./big.jar"}}]))
                time.sleep(0.8)
                beside = _seconds_for_an_edit(world, manifests[1])
                assert not world.sim.count("RunJobFlow"), "the upload was over before the edit was"
                eventually(lambda: world.sim.count("RunJobFlow"))
                show("an edit reaches EMR", f"{alone:.2f} s; {beside:.2f} s beside a {JAR_BYTES >> 20} MiB upload")
                show("the daemon's peak memory", f"{before:.0f} MB; {_peak_megabytes(daemon):.0f} MB after that upload")
            finally:
                daemon.terminate()


def _seconds_for_an_edit(world, manifest):
    before, began = len(world.sent("AddTags")), time.time()
    manifest["spec"]["tags"] = {"edited": "yes"}
    world.write(manifest)
    eventually(lambda: world.sent("AddTags")[before:])
    return time.time() - began


def _peak_megabytes(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024
