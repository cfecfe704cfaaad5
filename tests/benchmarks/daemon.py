"""The daemon as a process: how soon an edit reaches EMR, and what a week does to it."""

import hashlib
import hmac
import multiprocessing
import os
import random
import socket
import statistics
import subprocess
import time
import urllib.request
from contextlib import contextmanager

from tests.benchmarks.bench import account, converged, fleet_of_clusters, show
from tests.benchmarks.week import SharedClock, run_daemon
from tests.support.git import Repo
from tests.support.manifests import as_text, step
from tests.support.processes import COMMAND, eventually
from tests.support.quota import throttled

EDITS = 40


@contextmanager
def running(world, *args):
    listed = world.sim.count("ListClusters")
    with subprocess.Popen([COMMAND, "reconcile", *map(str, args)], stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: world.sim.count("ListClusters") > listed)
            time.sleep(5)
            yield
        finally:
            process.terminate()


def latencies(world, manifests, save, count, pause=2.2):
    """From the start of a save until EMR has the write. The pause keeps the edits within EMR's quota."""
    chooser, seconds = random.Random(1), []
    for number in range(count):
        manifest, before = chooser.choice(manifests), len(world.sim.writes())
        edit = {"tags": {"edit": f"{time.time()}"}} if number % 2 else {"steps": [step(f"s{time.time()}")]}
        manifest["spec"] |= edit
        began = save(manifest)
        seconds.append(eventually(lambda before=before: world.sim.writes()[before:])[0].at - began)
        time.sleep(pause)
    return f"median {statistics.median(seconds):.2f} s, 95th percentile {statistics.quantiles(seconds, n=20)[-1]:.2f} s"


def edits():
    with account(real_time=True) as world:
        converged(world, manifests := fleet_of_clusters(500))

        def save(manifest):
            began = time.time()
            world.write(manifest)
            return began

        with running(world, world.source):
            show(f"file saved to EMR call, 500 manifests, {EDITS} edits", latencies(world, manifests, save, EDITS))
        _webhook(world, manifests)
    with account(real_time=True) as world:
        converged(world, manifests := fleet_of_clusters(5))
        world.write(*fleet_of_clusters(400, "new"))
        with running(world, world.source):
            slowest = 0
            for manifest in manifests:
                manifest["spec"]["instances"]["terminationProtected"] = True
                before, began = len(world.sent("SetTerminationProtection")), save(manifest)
                eventually(lambda before=before: world.sent("SetTerminationProtection")[before:])
                slowest = max(slowest, time.time() - began)
                time.sleep(2)
            show(
                "protection edit while 400 launches queue, slowest of 5",
                f"{slowest:.2f} s ({len(world.clusters) - 5} launched)",
            )


def _webhook(world, manifests):
    repo = Repo(world.source.with_name("repo"))
    repo.commit({f"{each['metadata']['name']}.yaml": as_text(each) for each in manifests})
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    secret, body = b"a-benchmark-secret", b"{}"
    signature = {"X-Hub-Signature-256": "sha256=" + hmac.new(secret, body, hashlib.sha256).hexdigest()}

    def push(manifest):
        repo.commit({f"{manifest['metadata']['name']}.yaml": as_text(manifest)})
        began = time.time()
        urllib.request.urlopen(urllib.request.Request(f"http://127.0.0.1:{port}/webhook", body, signature)).close()
        return began

    with running(world, repo.url, "--rebind", "--listen", port, "--webhook-secret", secret.decode()):
        show(f"webhook to EMR call, 500 manifests, {EDITS // 2} commits", latencies(world, manifests, push, EDITS // 2))
        for path in ("/", "/jobflows/c7", "/metrics"):
            began = time.perf_counter()
            for _ in range(10):
                urllib.request.urlopen(f"http://127.0.0.1:{port}{path}").read()
            show(f"GET {path}, 500 clusters", f"{(time.perf_counter() - began) * 100:.0f} ms")


def week():
    """The daemon has a process of its own, so that the memory is its alone. HOURS shortens the run."""
    hours, spawn = int(os.environ.get("HOURS", "168")), multiprocessing.get_context("spawn")
    with account(clock=SharedClock(spawn.RawValue("d", 1_800_000_000.0))) as world:
        manifests = fleet_of_clusters(500)
        for number, manifest in enumerate(manifests):
            manifest["spec"]["steps"] = [step("hourly", "${{ slot.utc }}", schedule=f"{number % 60} * * * *")]
        converged(world, manifests)
        ours, theirs = spawn.Pipe()
        process = spawn.Process(target=run_daemon, args=(world.source, world.state, world.clock.instant, theirs))
        process.start()
        steps = calls = throttles = 0
        for hour in range(1, hours + 1):
            ours.send(3600)
            megabytes, skipped = ours.recv()
            steps, calls = steps + len(world.sent("AddJobFlowSteps")), calls + world.sim.count()
            throttles += throttled(world)
            world.sim.calls.clear()
            if hour % 24 == 0 or hour in (1, hours):
                ledger = world.state.stat().st_size / 1e6
                figure = f"peak {megabytes:.0f} MB, ledger {ledger:.1f} MB; {steps} steps sent, {skipped} slots skipped"
                show(
                    f"500 clusters with an hourly step, hour {hour}", f"{figure}, {calls} calls, {throttles} throttled"
                )
        ours.send(None)
        process.join()
