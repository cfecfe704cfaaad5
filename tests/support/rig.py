"""Controllers that can be crashed or overtaken at any write, against the simulator, quickly.

The real boto3 client is used, retry handlers and all; only the socket is cut out.
"""

import hashlib
import itertools
from types import SimpleNamespace

from botocore.awsrequest import AWSResponse
from botocore.exceptions import ConnectionClosedError

from emr_reconciler.aws.session import Aws
from emr_reconciler.controller.reconciler import Reconciler
from emr_reconciler.controller.settings import Settings
from emr_reconciler.errors import UserError
from emr_reconciler.ledger.ledger import Ledger
from emr_reconciler.ledger.store import Conflict, Stored, StoreError
from emr_reconciler.reports.status import report
from emr_reconciler.simulator import ManualClock, Simulator
from emr_reconciler.sources.source import SourceError, Tree
from tests.support.manifests import as_text
from tests.support.workers import in_step
from tests.support.world import quick_session


class Crash(BaseException):
    """The process dies here."""


class Wire:
    """Hands boto3's requests to the current rig's simulator."""

    rig = None

    def __init__(self, url, aws_class=Aws):
        self.aws = aws_class(quick_session(), url)
        self.aws.account = "123456789012"
        self.aws.emr.meta.events.register("before-send", self._send)

    def _send(self, request, **_):
        headers = {key: value.decode() if isinstance(value, bytes) else value for key, value in request.headers.items()}
        operation = headers["X-Amz-Target"].partition(".")[2]
        writes = not operation.startswith(("Describe", "List", "Get"))
        if writes:
            self.rig.boundary(f"before {operation}")
        reply = self.rig.sim.respond(headers, request.body)
        if writes:
            self.rig.boundary(f"after {operation}")
        if reply is None:
            raise ConnectionClosedError(endpoint_url=request.url)
        return AWSResponse(request.url, reply.status, reply.headers, SimpleNamespace(stream=lambda: [reply.body]))


class MemoryStore:
    """Its lock is always granted: safety has to rest on the swap alone."""

    location = "memory"

    def __init__(self, rig):
        self.rig, self.documents, self.versions = rig, {}, itertools.count()
        self.history, self.full = {}, False

    def read_all(self):
        return dict(self.documents)

    def swap(self, key, body, expected):
        self.rig.boundary(f"before storing {key}")
        if self.full:
            raise StoreError("the disk is full")
        if (self.documents[key].version if key in self.documents else None) != expected:
            raise Conflict(key)
        stored = self.documents[key] = Stored(body, str(next(self.versions)))
        self.rig.boundary(f"after storing {key}")
        return stored.version

    def append_history(self, job_flow, name, body):
        self.rig.boundary(f"before storing history of {job_flow}")
        if self.full:
            raise StoreError("the disk is full")
        self.history[job_flow, name] = body
        self.rig.boundary(f"after storing history of {job_flow}")

    def read_history(self, job_flow, newest=None):
        batches = sorted((name, body) for (id, name), body in self.history.items() if id == job_flow)
        return dict(batches[-(newest or 0) :])

    def acquire(self, holder, is_working=None):
        pass

    def holds_lock(self):
        return True

    def close(self):
        pass


class MemorySource:
    label, prune_after, signed = "memory", 0, False

    def __init__(self):
        self.files, self.reachable = {}, True

    def fetch(self):
        if not self.reachable:
            raise SourceError("the source is unreachable")
        files = {name: as_text(content).encode() for name, content in self.files.items()}
        return Tree("memory", hashlib.sha256(repr(files).encode()).hexdigest(), files, (), None)

    def fetch_revision(self, revision):
        raise SourceError("it keeps no history")

    def may_be(self, identity):
        return identity == "memory"

    def precedes(self, revision, other):
        return False


class Rig:
    def __init__(self, wire, **settings):
        self.sim, self.source, self.store = Simulator(clock=ManualClock()), MemorySource(), MemoryStore(self)
        self.clock, self.wire, self.settings = self.sim.clock, wire, Settings(narrate=False, **settings)
        self.boundaries, self._trap, self._dead = [], None, False
        wire.rig = self

    def write(self, *manifests):
        self.source.files |= {f"{manifest['metadata']['name']}.yaml": manifest for manifest in manifests}

    def remove(self, name):
        self.source.files.pop(f"{name}.yaml", None)

    def boundary(self, label):
        if self._dead:
            raise Crash
        self.boundaries.append(label)
        if self._trap and len(self.boundaries) > self._trap[0]:
            (_, spring), self._trap = self._trap, None
            spring()

    def at_boundary(self, index, spring):
        """Call `spring` at the index-th write boundary from now."""
        self._trap = len(self.boundaries) + index, spring

    def disarm(self):
        self._trap = None

    def crash(self):
        self._dead = True  # so it stores no answer on its way out
        raise Crash

    def reconciler(self, source=None, store=None):
        with in_step(self.clock):
            return Reconciler(
                source or self.source, Ledger(store or self.store), self.wire.aws, self.settings, self.clock
            )

    def once(self, source=None, store=None):
        """One run of a new process, by default on the rig's own source and ledger."""
        try:
            self.reconciler(source, store).once()
        except (Crash, Conflict, UserError):
            return False
        finally:
            self._dead = False
        return True

    def settle(self, passes=8, every=300):
        for _ in range(passes):
            self.once()
            self.clock.advance(every)

    def ledger(self):
        ledger = Ledger(self.store)
        ledger.refresh()
        return ledger

    def reports(self):
        return {id: report(record) for id, record in self.ledger().records.items()}

    def clusters(self, name=None):
        return [each for each in self.sim.clusters.values() if name in (None, each.name)]

    def started(self):
        return [tuple(step.args[1:]) for each in self.clusters() for step in each.steps if step.started_at]
