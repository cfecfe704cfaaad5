"""What the benchmarks share: an account on the simulator, and a stopwatch."""

import os
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from emr_reconciler.simulator import ManualClock, Simulator, Timings
from tests.support.manifests import cluster, group, groups
from tests.support.processes import COMMAND
from tests.support.sandbox import sandbox_environment
from tests.support.world import World


def show(what, figure):
    print(f"{what:<66} {figure}", flush=True)


@contextmanager
def account(real_time=False, clock=None):
    """In real time, clusters start at once. Otherwise the clock is simulated, and they take as long as in EMR."""
    sim = Simulator(timings=Timings().scaled(1e-4)) if real_time else Simulator(clock=clock or ManualClock())
    sim.max_active_clusters = 100_000
    with tempfile.TemporaryDirectory() as folder, sim.serve() as url:
        world = World(Path(folder), sim, url)
        environment = sandbox_environment(folder) | {"AWS_ENDPOINT_URL": url, "EMR_RECONCILER_STATE": str(world.state)}
        with mock.patch.dict(os.environ, environment, clear=True):
            yield world


def fleet_of_clusters(count, prefix="c", **spec):
    sized = (groups(group("CORE", 2 + number % 7), group("TASK", number % 3, "burst")) for number in range(count))
    return [cluster(f"{prefix}{number}", instances=each, **spec) for number, each in enumerate(sized)]


def converged(world, manifests):
    """Launched without quotas, which are on from here."""
    world.write(*manifests)
    if isinstance(world.clock, ManualClock):
        world.settle("--quota-scale", "1e6", passes=3, every=400)
    else:
        timed("reconcile", world.source, "--wait", "--interval", "0.2s", "--quota-scale", "1e6")
    world.sim.quotas = True
    world.sim.calls.clear()


def timed(*args, runs=1, program=COMMAND, codes=(0,)):
    """The median wall time of a whole process."""
    seconds = []
    for _ in range(runs):
        began = time.perf_counter()
        result = subprocess.run([program, *map(str, args)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        seconds.append(time.perf_counter() - began)
        assert result.returncode in codes, result.stderr.decode()[-2000:]
    return statistics.median(seconds)
