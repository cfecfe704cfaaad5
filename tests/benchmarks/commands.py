"""Whole commands, at a usual size and at ten times that. Quotas are off, so these are our own costs."""

import gzip
import logging
import os
import random
import re
import subprocess
import sys
from contextlib import contextmanager

import yaml

from tests.benchmarks.bench import account, converged, fleet_of_clusters, show, timed
from tests.support.git import Repo
from tests.support.manifests import as_text, cluster, step
from tests.support.processes import run
from tests.support.world import quick_session

BARE_LOAD = """import pathlib, sys, yaml
for file in pathlib.Path(sys.argv[1]).iterdir():
    yaml.load(file.read_bytes(), yaml.CSafeLoader)"""
UNPACED = ("--quota-scale", "1e6")


def write_yaml(world, count):
    def without_nulls(value):
        if isinstance(value, dict):
            return {key: without_nulls(item) for key, item in value.items() if item is not None}
        return [without_nulls(item) for item in value] if isinstance(value, list) else value

    for number, manifest in enumerate(fleet_of_clusters(count, tags={"team": "data", "cost-centre": "4100"})):
        hive = {"name": "load", "hive": {"script": f"s3://code/{number}.hql", "variables": {"DAY": "2027-01-04"}}}
        spark = {"name": "model", "spark": {"application": "s3://code/job.py", "args": ["--part", str(number)]}}
        manifest["spec"]["steps"] = [hive, spark, step("tidy")][: 1 + number % 3]
        world.write_file(f"c{number}.yaml", yaml.dump(without_nulls(manifest), Dumper=yaml.CSafeDumper))


def validate():
    for count in (500, 5000):
        with account() as world:
            write_yaml(world, count)
            ours, bare = (
                timed("validate", world.source, runs=5),
                timed("-c", BARE_LOAD, world.source, runs=5, program=sys.executable),
            )
            show(f"validate, {count} manifests", f"{ours:.2f} s; {ours / bare:.1f}x a bare libyaml load ({bare:.2f} s)")


def startup():
    with account() as world:
        write_yaml(world, 1)
        boto3 = timed("-c", "import boto3", runs=21, program=sys.executable)
        for args in (["--help"], ["validate", world.source], ["render", world.source]):
            ours = timed(*args, runs=21)
            show(f"{args[0]}, one file", f"{ours:.2f} s; {ours / boto3:.2f}x `import boto3` ({boto3:.2f} s)")


@contextmanager
def s3_beside_emr():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    os.environ["AWS_ENDPOINT_URL_S3"] = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    try:
        yield quick_session().client("s3")
    finally:
        server.stop()


def wide():
    for scale in (1, 10):
        _ledger_and_account(100 * scale)
        _crowded_account(40 * scale, 200 * scale)
        _git(1000 * scale)
        _logs(50 * scale)


def _ledger_and_account(count):
    with account(real_time=True) as world, s3_beside_emr() as s3:
        converged(world, fleet_of_clusters(count, steps=[step(f"s{number}") for number in range(5)]))
        world.sim.quotas = False
        s3.create_bucket(Bucket=f"state{count}")
        in_s3 = ("--state", f"s3://state{count}/emr")
        blocked = run("reconcile", world.source, "--once", *UNPACED, *in_s3)  # a second ledger for the same clusters
        timed("approve", re.search(r"`approve (\w+)`", blocked.stdout)[1], *in_s3)
        timed("reconcile", world.source, "--once", *UNPACED, *in_s3)
        for what, args in {
            "status": ["status"],
            "history": ["history", "c7"],
            "quiet --once": ["reconcile", world.source, "--once", *UNPACED],
            "quiet --once, S3 ledger": ["reconcile", world.source, "--once", *UNPACED, *in_s3],
            "status, S3 ledger": ["status", *in_s3],
            "plan": ["plan", world.source, *UNPACED],
            "describe": ["describe", *UNPACED],
            "import --all": ["import", "--all", "--out", world.source.with_name("imported"), *UNPACED],
        }.items():
            world.sim.calls.clear()
            show(f"{what}, {count} clusters", f"{timed(*args):.2f} s, {world.sim.count()} EMR calls")


def _crowded_account(foreign, ended):
    with account(real_time=True) as world:
        request = {"ReleaseLabel": "emr-7.13.0", "ServiceRole": "role", "JobFlowRole": "profile"}
        for number in range(foreign + ended):
            instances = {
                "MasterInstanceType": "m5.xlarge",
                "InstanceCount": 1,
                "KeepJobFlowAliveWhenNoSteps": number < foreign,
            }
            world.sim.call("RunJobFlow", Name=f"theirs-{number}", Instances=instances, **request)
        world.write(*fleet_of_clusters(10))
        for what in ("first", "next"):
            world.sim.calls.clear()
            seconds = timed("reconcile", world.source, "--once", *UNPACED)
            show(
                f"{what} --once beside {foreign} foreign and {ended} ended clusters",
                f"{seconds:.2f} s, {world.sim.count()} EMR calls",
            )


def _git(commits):
    with account() as world:
        repo, stream = Repo(world.source.with_name("repo")), []
        for number in range(commits):
            text = as_text(cluster(f"c{number % 100}", tags={"edit": str(number)}))
            stream.append(f"commit refs/heads/main\ncommitter t <t@example.com> {number} +0000\ndata 1\nx\n")
            stream.append(f"M 644 inline c{number % 100}.yaml\ndata {len(text)}\n{text}\n")
        subprocess.run(["git", "-C", repo.path, "fast-import", "--quiet"], input="".join(stream), text=True, check=True)
        cold, warm = (timed("validate", repo.url, "--ref", "main") for _ in range(2))
        show(f"validate from Git, {commits} commits", f"{cold:.2f} s cold, {warm:.2f} s cached")


def _logs(megabytes):
    with account(real_time=True) as world, s3_beside_emr() as s3:
        world.write(cluster(steps=[step("load", "simulator:fail")]))
        timed("reconcile", world.source, "--wait", "--interval", "0.2s", codes=(3,))
        numbers = random.Random(2)
        lines = (
            f"27/01/04 10:00:{n % 60:02} INFO Executor: Finished task {numbers.getrandbits(40)} in stage 3\n"
            for n in range(14_000)
        )
        block = "".join(lines).encode()
        log = gzip.compress(block, 6) * (megabytes * 10**6 // len(block)) + gzip.compress(
            b"java.lang.OutOfMemoryError\n"
        )
        (file := world.state.with_name("stderr.gz")).write_bytes(log)
        s3.create_bucket(Bucket="logs")
        s3.put_object(
            Bucket="logs", Key=f"emr/{world.cluster.id}/steps/{world.cluster.steps[0].id}/stderr.gz", Body=log
        )
        bare = timed("-dc", file, program="gzip")
        for args in (["logs", "warehouse"], ["logs", "warehouse", "--raw"]):
            ours = timed(*args)
            show(f"{' '.join(args)}, {megabytes} MB", f"{ours:.2f} s; {ours / bare:.1f}x gzip -dc ({bare:.2f} s)")
