"""Calls, throttles and time with EMR's quotas on."""

import heapq
import random
import time

from botocore import xform_name
from botocore.config import Config
from botocore.exceptions import ClientError

from emr_reconciler.controller.daemon import Daemon
from tests.benchmarks.bench import account, converged, fleet_of_clusters, show, timed
from tests.support.manifests import step
from tests.support.quota import longest_unaudited, throttled, use_half_the_quota
from tests.support.world import quick_session

TERRAFORM_READS = (
    *("DescribeCluster", "ListInstanceGroups", "ListInstanceFleets"),
    *("ListBootstrapActions", "ListSteps", "GetAutoTerminationPolicy"),
)


def cost(world, seconds):
    return f"{world.sim.count() - throttled(world)} calls, {throttled(world)} throttled, {seconds:.1f} s"


def quiet():
    for count in (100, 500):
        with account(real_time=True) as world:
            converged(world, fleet_of_clusters(count))
            seconds = timed("reconcile", world.source, "--once")
            fewer = count * len(TERRAFORM_READS) / world.sim.count()
            show(
                f"quiet --once, {count} clusters, real time",
                f"{cost(world, seconds)}; {fewer:.0f}x fewer than Terraform",
            )


def audit():
    with account() as world:
        converged(world, fleet_of_clusters(100))
        for what, run in {
            "plan": world.plan,
            "reconcile --once --full": lambda: world.once("--full"),
            "replay of a Terraform refresh": lambda: replay_terraform(world),
        }.items():
            world.clock.advance(120)
            world.sim.calls.clear()
            began = world.clock.now()
            run()
            show(f"{what}, 100 clusters, simulated time", cost(world, world.clock.now() - began))


def replay_terraform(world):
    """The provider's reads, ten clusters at a time, backing off as AWS's SDKs do: full jitter, 20 s at most."""
    emr = quick_session().client("emr", config=Config(retries={"total_max_attempts": 1}))
    waiting, jitter = list(world.sim.clusters), random.Random(0)

    def worker():
        while waiting:
            cluster_id = waiting.pop()
            for operation in TERRAFORM_READS:
                attempt = 0
                while _is_throttled(getattr(emr, xform_name(operation)), cluster_id):
                    attempt += 1
                    yield min(20, jitter.random() * 2**attempt)

    workers = [(world.clock.now(), number, worker()) for number in range(10)]
    while workers:
        at, number, each = heapq.heappop(workers)
        world.clock.sleep(at - world.clock.now())
        if (pause := next(each, None)) is not None:
            heapq.heappush(workers, (at + pause, number, each))


def _is_throttled(call, cluster_id):
    try:
        call(ClusterId=cluster_id)
    except ClientError as error:  # the fleet list of a cluster with groups is refused, and Terraform ignores that
        return error.response["Error"]["Code"] == "ThrottlingException"
    return False


def launches():
    with account() as world:
        world.sim.quotas = True
        world.write(*fleet_of_clusters(100, steps=[step("load")]))
        began = world.clock.now()
        assert world.once().code == 0
        show(
            "100 launches with a step each, simulated time; the floor is 180 s", cost(world, world.clock.now() - began)
        )


def rival():
    with account() as world:
        use_half_the_quota(world)
        world.write(*fleet_of_clusters(200, steps=[step("load")]))
        began = world.clock.now()
        assert world.settle(passes=3).code == 0
        assert world.started() == ["load"] * 200
        share = throttled(world) / world.sim.count()
        show(
            "200 clusters beside a rival, three runs, simulated time",
            f"{cost(world, world.clock.now() - began)}; {share:.1%}",
        )


def hour():
    for count in (100, 500):
        for mode in ("daemon", "cron every 5 minutes"):
            with account() as world:
                converged(world, fleet_of_clusters(count))
                daemon = Daemon(world.reconciler(narrate=False)) if mode == "daemon" else None
                _run_for(world, daemon, 3600)  # until the audits, all due at once after the launch, have spread out
                world.sim.calls.clear()
                cpu = time.thread_time()
                _run_for(world, daemon, 3 * 3600)
                cpu, bound = time.thread_time() - cpu, longest_unaudited(world, count)
                figure = f"{world.sim.count() / 3:.0f} calls an hour, {throttled(world)} throttled"
                figure += f"; drift bound {bound / 60:.1f} min"
                show(
                    f"{mode}, {count} clusters, nothing due",
                    figure + (f"; {cpu / 3 / 3600:.2%} of a core" if daemon else ""),
                )


def _run_for(world, daemon, seconds):
    until = world.clock.now() + seconds
    while (began := world.clock.now()) < until:
        if daemon:
            daemon.tick()
        else:
            world.once()
            world.clock.advance(300 - (world.clock.now() - began) % 300)
