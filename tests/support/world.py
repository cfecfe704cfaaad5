"""A directory of manifests, a ledger and a simulated EMR on loopback, all on one clock that tests move."""

import contextlib
import functools
import io
import os
import re
import sqlite3
import sys
from dataclasses import dataclass
from datetime import datetime
from unittest import mock

import boto3
import botocore.loaders
import botocore.session

from emr_reconciler.aws.s3 import bucket_and_key
from emr_reconciler.aws.session import Aws
from emr_reconciler.cli.app import main
from emr_reconciler.clock import SystemClock
from emr_reconciler.controller.reconciler import Reconciler
from emr_reconciler.controller.settings import Settings
from emr_reconciler.ledger.ledger import Ledger
from emr_reconciler.ledger.s3 import S3Store
from emr_reconciler.ledger.sqlite import SqliteStore
from emr_reconciler.reports.status import report
from emr_reconciler.sources.location import open_source
from tests.support.manifests import as_text
from tests.support.workers import in_step

shared_loader = functools.cache(botocore.loaders.create_loader)
make_client = boto3.Session.client


def quick_session(_real=boto3.Session, **settings):
    """A new session that does not read botocore's models from disk again."""
    core = botocore.session.get_session()
    core.register_component("data_loader", shared_loader())
    return _real(botocore_session=core, **settings)


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err


def run_cli(*args):
    """The command, in this process."""
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["emr-reconciler", *map(str, args)]),
        mock.patch.object(boto3, "Session", quick_session),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as exit:
            return Result(exit.code or 0, out.getvalue(), err.getvalue())
    raise AssertionError("the command did not exit")


class World:
    def __init__(self, folder, sim, url):
        self.sim, self.clock, self.url = sim, sim.clock, url
        self.source, self.state = folder / "manifests", folder / "ledger.db"
        self.source.mkdir()
        self._clients = {}
        self.delays = {}  # simulated seconds that the controller's calls take, by lane
        self.wall_error = 0  # of the controller's machine

    def _client(self, service, **settings):
        """Making a client takes longer than a whole pass, so the runs of one test share theirs."""
        key = service, tuple(sorted(item for item in os.environ.items() if item[0].startswith("AWS_")))
        if key not in self._clients:
            self._clients[key] = make_client(quick_session(), service, **settings)
        return self._clients[key]

    def write(self, *manifests):
        for manifest in manifests:
            self.write_file(f"{manifest['metadata']['name']}.yaml", as_text(manifest))

    def write_file(self, name, text):
        (self.source / name).parent.mkdir(parents=True, exist_ok=True)
        (self.source / name).write_text(text)

    def remove(self, *names):
        for name in names:
            (self.source / f"{name}.yaml").unlink()

    def go_to(self, iso_time):
        self.clock.advance(datetime.fromisoformat(iso_time).timestamp() - self.clock.now())

    def cli(self, *args):
        with (
            mock.patch.object(SystemClock, "monotonic", lambda _: self.clock.now()),
            mock.patch.object(SystemClock, "wall", lambda _: self.clock.now() + self.wall_error),
            mock.patch.object(SystemClock, "sleep", lambda _, seconds, wake=None: self.clock.sleep(seconds)),
            in_step(self.clock, self.delays),
            mock.patch.object(boto3.Session, "client", self._client),
            mock.patch.dict("os.environ", {"EMR_RECONCILER_STATE": str(self.state)}),
        ):
            return run_cli(*args)

    def once(self, *options):
        return self.cli("reconcile", self.source, "--once", *options)

    def plan(self, *options):
        return self.cli("plan", self.source, *options)

    def settle(self, *options, passes=4, every=300):
        """Cron for a while. Returns the last run."""
        for _ in range(passes - 1):
            self.once(*options)
            self.clock.advance(every)
        return self.once(*options)

    def apply(self, *manifests, options=()):
        self.write(*manifests)
        return self.settle(*options)

    def reconciler(self, store=None, source=None, **settings):
        """For tests that drive the pass or the daemon themselves. The caller takes the lock."""
        ledger = Ledger(store or self.store())
        aws = Aws(quick_session())
        with in_step(self.clock, self.delays):
            return Reconciler(source or open_source(str(self.source)), ledger, aws, Settings(**settings), self.clock)

    def store(self):
        if isinstance(self.state, str):
            return S3Store(Aws(quick_session()), self.state, self.clock)
        return SqliteStore(self.state)

    def documents(self):
        with contextlib.closing(self.store()) as store:
            return {key: stored.body for key, stored in store.read_all().items()}

    def rewrite(self, key, change):
        with contextlib.closing(self.store()) as store:
            stored = store.read_all()[key]
            store.swap(key, change(stored.body), stored.version)

    def lose_record(self, id):
        if isinstance(self.state, str):
            bucket, prefix = bucket_and_key(self.state)
            quick_session().client("s3").delete_object(Bucket=bucket, Key=f"{prefix}/documents/jobflows/{id}.json")
        else:
            with contextlib.closing(sqlite3.connect(self.state)) as database, database:
                database.execute("DELETE FROM documents WHERE key = ?", [f"jobflows/{id}"])

    def records(self):
        with contextlib.closing(self.store()) as store:
            ledger = Ledger(store)
            ledger.refresh()
            return ledger.records

    def status(self, id):
        return report(self.records()[id])

    def findings(self, id):
        return "\n".join(f"{finding.kind}: {finding.text}" for finding in self.status(id).findings)

    def codes(self, id):
        return [finding.code for finding in self.status(id).findings]

    def counts(self):
        listed = self.sim.call("ListInstanceGroups", ClusterId=self.cluster.id)["InstanceGroups"]
        return {
            each.get("Name") if each["InstanceGroupType"] == "TASK" else each["InstanceGroupType"]: each[
                "RequestedInstanceCount"
            ]
            for each in listed
        }

    def live(self):
        """The names of the clusters that are not ending."""
        return sorted(each.name for each in self.clusters if not each.state.startswith("TERMINAT"))

    def lose_ledger(self):
        for file in self.state.parent.glob(f"{self.state.name}*"):
            file.unlink()

    def approve(self, *options):
        """Runs a pass, and gives the approval that it asks for."""
        with self.writes() as operations:
            result = self.once(*options)
        assert (operations, result.code in (1, 3)) == ([], True)
        assert self.cli("approve", re.search(r"`approve (\w+)`", result.out)[1]).code == 0

    @property
    def clusters(self):
        return list(self.sim.clusters.values())

    @property
    def cluster(self):
        """The newest."""
        return self.clusters[-1]

    def steps(self, cluster=None):
        """Name, less our marker, and state."""
        return [(step.name.partition(" [er1.")[0], step.state) for step in (cluster or self.cluster).steps]

    def started(self):
        """The names of the steps that began to run, on any cluster."""
        steps = (step for cluster in self.clusters for step in cluster.steps if step.started_at)
        return [step.name.partition(" [er1.")[0] for step in steps]

    @contextlib.contextmanager
    def writes(self):
        """Fills the list with the operations of the writes that EMR carried out within the block."""
        before, operations = len(self.sim.writes()), []
        yield operations
        operations += [call.operation for call in self.sim.writes()[before:]]

    def sent(self, operation):
        return [call.params for call in self.sim.writes() if call.operation == operation]

    def launch_by_hand(self, name, keep_alive=True):
        instances = {"MasterInstanceType": "m5.xlarge", "InstanceCount": 1, "KeepJobFlowAliveWhenNoSteps": keep_alive}
        roles = {"ServiceRole": "EMR_DefaultRole", "JobFlowRole": "EMR_EC2_DefaultRole"}
        return self.sim.call("RunJobFlow", Name=name, ReleaseLabel="emr-7.13.0", Instances=instances, **roles)

    def add_foreign_steps(self, *names, on_failure="CONTINUE"):
        jar = {"Jar": "command-runner.jar", "Args": ["theirs"]}
        steps = [{"Name": name, "ActionOnFailure": on_failure, "HadoopJarStep": jar} for name in names]
        return self.sim.call("AddJobFlowSteps", JobFlowId=self.cluster.id, Steps=steps)["StepIds"]

    def assert_quiet(self, *options):
        """A full audit writes nothing, prints nothing and needs nobody."""
        with self.writes() as operations:
            result = self.once("--full", *options)
        assert (operations, result.code, result.text) == ([], 0, "")
