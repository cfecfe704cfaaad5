"""Calls to EMR. This is the one place that decides on retries: reads are retried, writes never."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar

from botocore import xform_name

from emr_reconciler.aliases import Json
from emr_reconciler.aws.errors import AwsError, Invalid, Refusal, Throttled, Unavailable
from emr_reconciler.aws.rate_limit import RateLimiter
from emr_reconciler.aws.scheduler import AwaitWrite, Scheduler, Task
from emr_reconciler.aws.session import Aws
from emr_reconciler.backoff import pause_after
from emr_reconciler.clock import Clock
from emr_reconciler.emr.mutable_fields import POLICIES
from emr_reconciler.emr.observed import Observed, ObservedCluster, Part, WriteReply
from emr_reconciler.emr.operations import Operation
from emr_reconciler.emr.replies import read_cluster, read_fleet, read_group, read_step, read_write_reply
from emr_reconciler.emr.states import ClusterState
from emr_reconciler.workers import Lane

T = TypeVar("T")

READ_ATTEMPTS = 3
THROTTLED_ATTEMPTS = 8
OUTAGE_AFTER = 12  # server errors in a row, whichever clusters they were for


class Emr:
    def __init__(self, aws: Aws, clock: Clock, quota_scale: float = 1.0) -> None:
        self._aws = aws
        self._clock = clock
        self._failures_in_a_row = 0
        self.rate_limiter = RateLimiter(quota_scale)
        self.scheduler = Scheduler(self.rate_limiter, clock)
        self.calls: Counter[Operation] = Counter()
        self.throttles: Counter[Operation] = Counter()
        self.unanswered: Counter[Operation] = Counter()  # a server error, or no whole reply in time
        self.answers = 0
        # How long the last reply waited for the loop to pick it up; valid until the next yield.
        self.last_reply_age = 0.0
        self._writes_under_way: dict[str, Future[Json]] = {}

    def send(self, operation: Operation, params: Json, job_flow: str) -> Task[WriteReply]:
        """Sends a write exactly once, before any other task runs. The caller must already hold its rate-limit token."""
        future = self._writes_under_way[job_flow] = self._start(Lane.EMR_WRITES, operation, params)
        try:
            return read_write_reply((yield from self._reply(operation, future, AwaitWrite(future))))
        finally:
            del self._writes_under_way[job_flow]

    def after_write(self, job_flow: str) -> Task[None]:
        """Waits until the job flow has no write on the wire. Changing its record before then would lose the answer."""
        while future := self._writes_under_way.get(job_flow):
            yield future

    def _start(self, lane: Lane, operation: Operation, params: Json) -> Future[Json]:
        def request() -> Json:
            reply: Json = getattr(self._aws.emr, xform_name(operation))(**params)
            return reply

        self.calls[operation] += 1
        call = partial(self._aws.call_and_set_clock, f"elasticmapreduce:{operation}", request)
        return self.scheduler.workers.submit(lane, call)

    def _reply(self, operation: Operation, future: Future[Json], wait: Future[Json] | AwaitWrite) -> Task[Json]:
        self.rate_limiter.sent(operation)
        came_at: list[float] = []
        future.add_done_callback(lambda _: came_at.append(self._clock.monotonic()))
        try:
            yield wait
            self.last_reply_age = self._clock.monotonic() - came_at[0] if came_at else 0
        finally:
            self.rate_limiter.ended(operation, self._clock.monotonic())
        try:
            reply = future.result()
        except Throttled:
            self.throttles[operation] += 1
            self.rate_limiter.throttled(operation)
            raise
        except AwsError as error:
            if not isinstance(error, Refusal):
                self.unanswered[operation] += 1
                self._failures_in_a_row += 1
            raise
        self._failures_in_a_row = 0
        self.answers += 1
        self.rate_limiter.succeeded(operation)
        return dict(_with_plain_times(reply))

    def read(self, operation: Operation, **params: Any) -> Task[Json]:
        throttled = failed = 0
        while True:
            yield operation
            future = self._start(Lane.EMR_READS, operation, params)
            try:
                return (yield from self._reply(operation, future, future))
            except Throttled:
                if (throttled := throttled + 1) == THROTTLED_ATTEMPTS:
                    raise
            except AwsError as error:
                if isinstance(error, Refusal) and not isinstance(error, Unavailable):
                    raise
                if self._failures_in_a_row >= OUTAGE_AFTER:
                    self._failures_in_a_row = 0
                    raise Unavailable(f"EMR is failing ({error}); try again later") from None
                if (failed := failed + 1) == READ_ATTEMPTS:
                    raise
                yield pause_after(failed, first=0.5, longest=2)

    def pages(
        self, operation: Operation, key: str, enough: Callable[[Json], bool] | None = None, **params: Any
    ) -> Task[list[Json]]:
        """The items of all pages, stopping early at a page with an item that is `enough`.

        An empty page need not be the last.
        """
        items: list[Json] = []
        while True:
            reply = yield from self.read(operation, **params)
            items += (page := reply.get(key, []))
            if not reply.get("Marker") or (enough and any(map(enough, page))):
                return items
            params["Marker"] = reply["Marker"]

    def clusters(
        self,
        states: Sequence[ClusterState] = (),
        created_after: float | None = None,
        created_before: float | None = None,
    ) -> Task[list[ObservedCluster]]:
        window = {"CreatedAfter": created_after, "CreatedBefore": created_before}
        params: Json = {key: datetime.fromtimestamp(at, UTC) for key, at in window.items() if at is not None}
        if states:
            params["ClusterStates"] = list(states)
        return _each_once(read_cluster, (yield from self.pages(Operation.LIST_CLUSTERS, "Clusters", **params)))

    def observe(self, seen: Observed, part: Part, settled_step: str | None = None) -> Task[None]:
        """Read one part. CLUSTER must come before CAPACITY, since it says whether there are groups or fleets."""
        target: Json = {"ClusterId": seen.cluster_id}
        if part is Part.CLUSTER:
            seen.cluster = yield from self._describe(seen.cluster_id)
        elif part is Part.STEPS:  # unfiltered, since only then is the order promised: newest first
            steps = yield from self.pages(
                Operation.LIST_STEPS, "Steps", lambda step: step["Id"] == settled_step, **target
            )
            seen.steps = _each_once(read_step, steps)[::-1]
        elif part is Part.CAPACITY and seen.has_fleets:
            fleets = yield from self.pages(Operation.LIST_INSTANCE_FLEETS, "InstanceFleets", **target)
            seen.fleets = _each_once(read_fleet, fleets)
        elif part is Part.CAPACITY:
            groups = yield from self.pages(Operation.LIST_INSTANCE_GROUPS, "InstanceGroups", **target)
            seen.groups = _each_once(read_group, groups)
        elif part is Part.BOOTSTRAP:
            seen.bootstrap_actions = yield from self.pages(
                Operation.LIST_BOOTSTRAP_ACTIONS, "BootstrapActions", **target
            )
        else:
            policy = next(policy for policy in POLICIES if policy.part is part)
            try:
                seen.policies[part] = (yield from self.read(policy.get, **target)).get(policy.field, {})
            except Invalid as error:  # old releases, and regions where the call is not offered
                seen.refused[part] = str(error) or error.code
        seen.read[part] = self._clock.now()

    def _describe(self, cluster_id: str) -> Task[ObservedCluster | None]:
        try:
            reply = yield from self.read(Operation.DESCRIBE_CLUSTER, ClusterId=cluster_id)
        except Invalid as error:
            # The code stands for any bad request. Only the text says that the id is unknown.
            if error.code == "InvalidRequestException" and "is not valid" in str(error):
                return None
            raise
        return read_cluster(reply["Cluster"])


def _each_once(read: Callable[[Json], T], items: list[Json]) -> list[T]:
    """A list that grows while it is paged can repeat an item."""
    return [read(item) for item in {item["Id"]: item for item in items}.values()]


def _with_plain_times(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_plain_times(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_plain_times(item) for item in value]
    return value.timestamp() if isinstance(value, datetime) else value
