"""Tools that run here, from their own packages, against the same simulator. They inspect less than we do."""

import subprocess
import sys
import time
from pathlib import Path

from tests.benchmarks.bench import account, converged, fleet_of_clusters, show, timed
from tests.benchmarks.commands import s3_beside_emr
from tests.benchmarks.quota import cost

ENVIRONMENT = Path(".venv-peers").absolute()
PACKAGES = ("mrjob==0.7.4", "c7n==0.9.53", "setuptools")  # this mrjob does not import on Python 3.13


def compare():
    if not (ENVIRONMENT / "bin/custodian").exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
        subprocess.run([ENVIRONMENT / "bin/pip", "install", "--quiet", *PACKAGES], check=True)
    with account(real_time=True) as world, s3_beside_emr():  # mrjob lists buckets first
        converged(world, fleet_of_clusters(100))
        policy = world.state.with_name("policy.yml")
        policy.write_text("policies: [{name: clusters, resource: aws.emr}]")
        scratch = world.state.with_name("custodian")
        for what, run in {
            "emr-reconciler reconcile --once": lambda: timed("reconcile", world.source, "--once"),
            "emr-reconciler plan": lambda: timed("plan", world.source),
            "mrjob terminate-idle-clusters --dry-run": lambda: timed(
                *("terminate-idle-clusters", "--dry-run", "--no-conf", "--region", "us-east-1"),
                *("--emr-endpoint", world.url),
                program=ENVIRONMENT / "bin/mrjob",
            ),
            "custodian run, aws.emr": lambda: timed(
                "run", "--dryrun", "--cache-period", "0", "-s", scratch, policy, program=ENVIRONMENT / "bin/custodian"
            ),
        }.items():
            world.sim.calls.clear()
            try:
                figure = cost(world, run())
            except AssertionError as failure:
                figure = f"failed after {world.sim.count()} requests: {str(failure).strip().splitlines()[-1][:120]}"
            show(f"{what}, 100 clusters, real time", figure)
            time.sleep(40)  # until every bucket is full again
