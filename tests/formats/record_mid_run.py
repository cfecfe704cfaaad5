"""Records what release 0.1.0 stores in the middle of its work, for test_upgrading.py.

Run it in a checkout of that release (commit f1ae658), whose code and test harness it uses:

    PYTHONPATH=. python PATH/TO/record_mid_run.py PATH/TO/v1-mid-run
"""

import base64
import json
import os
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from unittest import mock

from moto.server import ThreadedMotoServer

from emr_reconciler import __version__
from emr_reconciler.simulator import ManualClock, Simulator
from tests.support.manifests import as_text, cluster, job, step
from tests.support.sandbox import sandbox_environment
from tests.support.world import World, quick_session

SOURCE = Path("/srv/manifests")  # a ledger names its source, so it gets a neutral one
HOURLY = "0 * * * *"


def work(world):
    """Ends just after 10:00, with work running, pending, failed, finished and unanswered. Returns EMR's requests."""
    instances = {"MasterInstanceType": "m5.xlarge", "InstanceCount": 1, "KeepJobFlowAliveWhenNoSteps": True}
    by_hand = {"Name": "adopted", "ReleaseLabel": "emr-7.13.0", "Instances": instances}
    by_hand |= {"ServiceRole": "EMR_DefaultRole", "JobFlowRole": "EMR_EC2_DefaultRole"}
    requests = [{"at": world.clock.now(), "operation": "RunJobFlow", "params": by_hand}]
    world.write_file("adopted.yaml", world.cli("import", world.sim.call("RunJobFlow", **by_hand)["JobFlowId"]).out)
    steps = [step("create"), step("tick", "tick", "${{ slot.utc }}", schedule=HOURLY)]
    world.write(
        cluster(steps=steps),
        job("hourly", steps=[step("count", "count", "${{ slot.utc }}")], lifecycle={"schedule": HOURLY}),
        job("finished", steps=[step("once")]),
        job("failed", steps=[step("doomed", "doomed", "simulator:fail")]),
        job("retired", steps=[step("retire")]),
        cluster("guarded", steps=[step("login", "login", "--password", "made-up-password")], protected=True),
    )
    world.settle(passes=6, every=600)
    world.remove("retired")
    world.go_to("2027-01-15T09:00:10Z")
    world.settle(passes=5, every=600)
    world.go_to("2027-01-15T10:00:10Z")
    steps += [step("long", "long", "simulator:seconds=900"), step("behind")]
    world.write(cluster(steps=steps))
    world.once()
    world.clock.advance(90)
    world.write(job("unanswered", steps=[step("lonely")]))
    world.sim.inject("RunJobFlow", "lose_reply")
    world.sim.list_lag = 600
    world.once()
    return requests + [
        {"at": each.at, "operation": each.operation, "params": each.params} for each in world.sim.writes()
    ]


def record(store, into, s3_url):
    sim = Simulator(ManualClock())
    with tempfile.TemporaryDirectory() as folder, sim.serve() as url:
        endpoints = {"AWS_ENDPOINT_URL": url, "AWS_ENDPOINT_URL_S3": s3_url}
        with mock.patch.dict(os.environ, sandbox_environment(folder) | endpoints, clear=True):
            world, s3 = World(Path(folder), sim, url), quick_session().client("s3")
            SOURCE.symlink_to(world.source)
            try:
                world.source = SOURCE
                if store == "s3":
                    s3.create_bucket(Bucket="state")
                    world.state = "s3://state/emr"
                requests = work(world)
                manifests = {file.name: file.read_text() for file in sorted(SOURCE.iterdir())}
            finally:
                SOURCE.unlink()
            ids = [name.removesuffix(".yaml") for name in (*manifests, "retired")]
            histories = {id: json.loads(world.cli("history", id, "--output", "json").out) for id in ids}
            stored = _objects(s3) if store == "s3" else _statements(world.state)
    recording = {"now": sim.clock.now(), "manifests": manifests, "requests": requests, "histories": histories}
    (into / f"{store}.json").write_text(as_text(recording | {"ledger": stored}) + "\n")


def _objects(s3):
    keys = [entry["Key"] for entry in s3.list_objects_v2(Bucket="state")["Contents"]]
    return {key: base64.b64encode(s3.get_object(Bucket="state", Key=key)["Body"].read()).decode() for key in keys}


def _statements(file):
    with closing(sqlite3.connect(file)) as database:
        pragmas = {
            name: database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
        }
        return [*(f"PRAGMA {name} = {value};" for name, value in pragmas.items()), *database.iterdump()]


if __name__ == "__main__":
    assert __version__ == "0.1.0" and not Path("emr_reconciler/ledger/migrations.py").exists(), "not the release"
    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    for kind in ("sqlite", "s3"):
        record(kind, Path(sys.argv[1]), f"http://127.0.0.1:{moto.get_host_and_port()[1]}")
    moto.stop()
