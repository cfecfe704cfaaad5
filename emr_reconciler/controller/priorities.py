"""Which job flows are worth EMR's quota now, and in what order."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from enum import IntEnum

from emr_reconciler.emr.mutable_fields import POLICIES
from emr_reconciler.emr.operations import Operation
from emr_reconciler.emr.states import ClusterState
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.state.record import Record
from emr_reconciler.state.run import RunState

OPPORTUNISTIC_AUDITS = 10
OPPORTUNISTIC_CALLS = 20


class Priority(IntEnum):
    INTENT = 0
    EDIT = 1
    LAUNCH = 2  # after edits, since launches come in hundreds and take minutes anyway
    STATE = 3
    STEPS = 4
    AUDIT = 5


def priority(
    record: Record | None, inputs: str, listed: Mapping[str, ClusterState] | None, now: float
) -> Priority | None:
    """Why to look at a job flow, apart from an audit.

    `listed` has the live clusters' states, if they were just listed.
    """
    if record is None:
        return Priority.LAUNCH
    cluster = record.open_cluster
    status = record.status
    if (
        listed is not None
        and cluster
        and (cluster.id is None or any(run.state is RunState.SENDING for run in record.runs))
    ):
        return Priority.INTENT
    if status.inputs != inputs or (status.recheck_at or math.inf) <= now:
        return Priority.EDIT if cluster else Priority.LAUNCH
    if listed is None:
        return None
    if cluster and listed.get(cluster.id or "") != cluster.emr_state:
        return Priority.STATE
    return Priority.STEPS if status.poll else None


def audit_calls(manifest: Manifest | None) -> list[Operation]:
    calls = [Operation.DESCRIBE_CLUSTER]
    if manifest and not manifest.lifecycle.suspend:
        has_fleets = manifest.spec.instances.instance_fleets
        calls.append(Operation.LIST_INSTANCE_FLEETS if has_fleets else Operation.LIST_INSTANCE_GROUPS)
        calls += [policy.get for policy in POLICIES if getattr(manifest.spec, policy.attribute)]
    return calls


def oldest_first(records: Iterable[Record]) -> list[Record]:
    return sorted((record for record in records if record.active_cluster), key=_audited_at)


def _audited_at(record: Record) -> float:
    return (record.cluster and record.cluster.audited_at) or 0


def audits_for_one_run(
    records: Iterable[Record],
    manifests: Mapping[str, Manifest],
    overdue_before: float,
    burst: Callable[[Operation], float],
) -> set[str]:
    """The clusters whose audit is overdue, plus up to ten of the oldest if that costs no wait for quota."""
    chosen: set[str] = set()
    spent: Counter[Operation] = Counter()
    for record in oldest_first(records):
        spent.update(audit_calls(manifests.get(record.id)))
        affordable = spent.total() <= OPPORTUNISTIC_CALLS and all(count <= burst(call) for call, count in spent.items())
        if _audited_at(record) > overdue_before and not (affordable and len(chosen) < OPPORTUNISTIC_AUDITS):
            break
        chosen.add(record.id)
    return chosen


def audits_for_a_daemon(
    records: Iterable[Record],
    manifests: Mapping[str, Manifest],
    overdue_before: float,
    rate: Callable[[Operation], float],
    horizon: float,
) -> set[str]:
    """The clusters to audit now.

    Each is left as late as these rates allow, and one call to this picks no more than can be read in `horizon` seconds.
    """
    seconds: dict[Operation, float] = {}
    fitting = list[str]()
    pressed = 0
    for count, record in enumerate(oldest_first(records), 1):
        for call in audit_calls(manifests.get(record.id)):
            seconds[call] = seconds.get(call, 0) + 1 / rate(call)
        finished_in = max(seconds.values())
        if finished_in <= horizon or not fitting:
            fitting.append(record.id)
        if _audited_at(record) - overdue_before <= finished_in + horizon:
            pressed = count
    return set(fitting[:pressed])
