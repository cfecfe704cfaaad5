"""Which job flows are worth EMR's quota now, and in what order."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from enum import IntEnum

from emr_reconciler.emr.mutable_fields import POLICIES
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.state.record import Record

OPPORTUNISTIC_AUDITS = 10
OPPORTUNISTIC_CALLS = 20


class Priority(IntEnum):
    INTENT = 0
    EDIT = 1
    LAUNCH = 2  # these come in hundreds, and take minutes anyway
    STATE = 3
    STEPS = 4
    AUDIT = 5


def priority(record: Record | None, inputs: str, listed: Mapping[str, str] | None, now: float) -> Priority | None:
    """Why to look, short of an audit. `listed` has the live clusters' states, if they were just listed."""
    if record is None:
        return Priority.LAUNCH
    cluster, status = record.open_cluster, record.status
    if listed is not None and cluster and (cluster.id is None or any(run.state == "SENDING" for run in record.steps)):
        return Priority.INTENT
    if status.inputs != inputs or (status.wake_at or math.inf) <= now:
        return Priority.EDIT if cluster else Priority.LAUNCH
    if listed is None:
        return None
    if cluster and listed.get(cluster.id or "") != cluster.state:
        return Priority.STATE
    return Priority.STEPS if status.poll else None


def audit_calls(manifest: Manifest | None) -> list[str]:
    if manifest is None or manifest.lifecycle.suspend:
        return ["DescribeCluster"]
    policies = [f"Get{policy.field}" for policy in POLICIES if getattr(manifest.spec, policy.attribute)]
    return [
        "DescribeCluster",
        "ListInstanceFleets" if manifest.spec.instances.instance_fleets else "ListInstanceGroups",
        *policies,
    ]


def oldest_first(records: Iterable[Record]) -> list[Record]:
    live = (record for record in records if record.open_cluster and record.open_cluster.active)
    return sorted(live, key=lambda record: record.audited_at or 0)


def audits_for_one_run(
    records: Iterable[Record], manifests: Mapping[str, Manifest], overdue_before: float, burst: Callable[[str], float]
) -> set[str]:
    """Those that are overdue, and of the ten oldest as many as cost no waiting."""
    chosen: set[str] = set()
    spent: Counter[str] = Counter()
    for record in oldest_first(records):
        spent.update(audit_calls(manifests.get(record.id)))
        affordable = spent.total() <= OPPORTUNISTIC_CALLS and all(count <= burst(call) for call, count in spent.items())
        if (record.audited_at or 0) > overdue_before and not (affordable and len(chosen) < OPPORTUNISTIC_AUDITS):
            break
        chosen.add(record.id)
    return chosen


def audits_for_a_daemon(
    records: Iterable[Record],
    manifests: Mapping[str, Manifest],
    overdue_before: float,
    rate: Callable[[str], float],
    horizon: float,
) -> set[str]:
    """As late as lets every cluster be read in time at these rates, and no more than fit in `horizon` seconds."""
    seconds: dict[str, float] = {}
    fitting, pressed = list[str](), 0
    for count, record in enumerate(oldest_first(records), 1):
        for call in audit_calls(manifests.get(record.id)):
            seconds[call] = seconds.get(call, 0) + 1 / rate(call)
        finished_in = max(seconds.values())
        if finished_in <= horizon or not fitting:
            fitting.append(record.id)
        if (record.audited_at or 0) - overdue_before <= finished_in + horizon:
            pressed = count
    return set(fitting[:pressed])
