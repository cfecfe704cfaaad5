"""Keeps our calls inside EMR's token buckets, which the whole account shares."""

from dataclasses import dataclass

from emr_reconciler.emr.operations import Operation

# Burst and refill per second. AWS publishes none for the other operations, so they get the commonest small one.
_ALL_CALLS = (25, 5.0)
_QUOTAS = {
    Operation.DESCRIBE_CLUSTER: (10, 1.0),
    Operation.LIST_INSTANCE_GROUPS: (10, 1.0),
    Operation.LIST_BOOTSTRAP_ACTIONS: (10, 1.0),
    Operation.LIST_CLUSTERS: (20, 0.5),
    Operation.LIST_STEPS: (10, 0.5),
    Operation.RUN_JOB_FLOW: (10, 0.5),
    Operation.ADD_JOB_FLOW_STEPS: (10, 0.5),
    Operation.TERMINATE_JOB_FLOWS: (10, 0.5),
    Operation.CANCEL_STEPS: (10, 0.5),
    Operation.MODIFY_CLUSTER: (10, 0.5),
    Operation.ADD_INSTANCE_GROUPS: (5, 0.2),
    Operation.SET_TERMINATION_PROTECTION: (5, 0.2),
}
_OTHERWISE = (5, 0.5)
BACKGROUND_SHARE = 1 / 3
_MARGIN = 0.99  # calls do not arrive exactly as far apart as they left


@dataclass
class _Bucket:
    burst: float
    full_rate: float
    share: float = 1.0  # the part of the rate that we use; it falls when we are throttled
    tokens: float = float("inf")
    at: float = 0.0
    on_the_wire: int = 0

    def delay(self, now: float) -> float:
        rate = self.full_rate * self.share
        # EMR's bucket starts to refill only when a call arrives, which can be much later than it left. So calls that
        # are still on the wire lower our ceiling.
        ceiling = self.burst - self.on_the_wire
        self.tokens = min(ceiling, self.tokens + max(0, now - self.at) * rate)
        self.at = now
        return 0.0 if self.tokens >= 1 - 1e-4 else (1 - self.tokens) / rate


class RateLimiter:
    def __init__(self, scale: float = 1.0) -> None:
        self._scale = scale
        self._buckets: dict[tuple[Operation | None, bool], _Bucket] = {}

    def quota(self, operation: Operation | None) -> tuple[float, float]:
        """Burst and refill per second. None stands for the bucket that all calls share."""
        burst, rate = _QUOTAS.get(operation, _OTHERWISE) if operation else _ALL_CALLS
        return max(1, burst * self._scale), rate * self._scale * _MARGIN

    def delay(self, operation: Operation, background: bool, now: float) -> float:
        return max(bucket.delay(now) for bucket in self._charged(operation, background))

    def take(self, operation: Operation, background: bool) -> None:
        for bucket in self._charged(operation, background):
            bucket.tokens -= 1

    def sent(self, operation: Operation) -> None:
        for bucket in self._charged(operation, False):
            bucket.on_the_wire += 1

    def ended(self, operation: Operation, now: float) -> None:
        for bucket in self._charged(operation, False):
            bucket.delay(now)
            bucket.on_the_wire -= 1

    def succeeded(self, operation: Operation) -> None:
        bucket = self._bucket(operation, False)
        bucket.share = min(1.0, bucket.share + 0.005)

    def throttled(self, operation: Operation) -> None:
        bucket = self._bucket(operation, False)
        if bucket.tokens > -0.5:  # slow down once, even if several calls were throttled together
            bucket.share = max(0.1, bucket.share * 0.7)
        bucket.tokens = -1.0

    def _charged(self, operation: Operation, background: bool) -> list[_Bucket]:
        kinds = (False, True) if background else (False,)
        return [self._bucket(name, kind) for name in (operation, None) for kind in kinds]

    def _bucket(self, operation: Operation | None, background: bool) -> _Bucket:
        if (operation, background) not in self._buckets:
            burst, rate = self.quota(operation)
            bucket = _Bucket(max(1, burst / 2), rate * BACKGROUND_SHARE) if background else _Bucket(burst, rate)
            self._buckets[operation, background] = bucket
        return self._buckets[operation, background]
