"""EMR's default rate limits: a token bucket for each operation, and one that all calls share."""

from dataclasses import dataclass

_SHARED = (25, 5.0)
_OPERATIONS_BY_SIZE_AND_REFILL = {
    (10, 1.0): "DescribeCluster ListInstanceGroups ListBootstrapActions",
    (20, 0.5): "ListClusters",
    (10, 0.5): "RunJobFlow AddJobFlowSteps TerminateJobFlows CancelSteps ListSteps DescribeStep ModifyCluster",
    (5, 0.5): "AddTags RemoveTags ModifyInstanceGroups AddInstanceFleet ModifyInstanceFleet"
    " ListInstanceFleets PutAutoScalingPolicy RemoveAutoScalingPolicy",
    (5, 0.2): "AddInstanceGroups SetTerminationProtection SetVisibleToAllUsers",
    (20, 0.2): "DescribeJobFlows",
}
# A float holds today's date to about a microsecond. A caller that waited just long enough must pass.
_ROUNDING = 1e-4


@dataclass
class _Bucket:
    size: int
    refill: float
    used: float = 0
    at: float = 0

    def has_token(self, now: float) -> bool:
        self.used = max(0, self.used - (now - self.at) * self.refill)
        self.at = now
        return self.used + 1 <= self.size + _ROUNDING


class Quotas:
    def __init__(self) -> None:
        self._shared = _Bucket(*_SHARED)
        self._buckets = {
            operation: [self._shared, _Bucket(*limit)]
            for limit, operations in _OPERATIONS_BY_SIZE_AND_REFILL.items()
            for operation in operations.split()
        }

    def take(self, operation: str, now: float) -> bool:
        """A refused call costs nothing."""
        buckets = self._buckets.get(operation, [self._shared])
        if not all(bucket.has_token(now) for bucket in buckets):
            return False
        for bucket in buckets:
            bucket.used += 1
        return True
