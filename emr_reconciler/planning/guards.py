"""What can be judged only across all job flows: mass terminations, renames, and whether to trust an absence."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from emr_reconciler.aliases import Json
from emr_reconciler.digest import digest
from emr_reconciler.emr.mutable_fields import KEEP_ALIVE
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.planning.baseline import fixed_changes
from emr_reconciler.planning.draft import Guard
from emr_reconciler.state.record import Record

MAX_UNAPPROVED = 3
JUST_LEFT = 86_400


def judge(
    manifests: Mapping[str, Manifest],
    records: Mapping[str, Record],
    usual: Guard,
    now: float,
    invalid: Collection[str] = (),
) -> dict[str, Guard]:
    """The guards of the job flows that differ from `usual`. The `invalid` ones may have been renamed."""
    valid = {id: manifest for id, manifest in manifests.items() if id not in invalid}
    guards = {id: replace(usual, **roles) for id, roles in _renames(valid, records, now).items()}
    ending = {
        id: record.cluster.id
        for id, record in records.items()
        if record.cluster and _would_end(manifests.get(id), record, guards.get(id, usual))
    }
    unapproved = {id: cluster_id for id, cluster_id in ending.items() if records[id].approved != cluster_id}
    doubts = {id: doubt for id in unapproved if (doubt := _doubt(manifests.get(id), records[id], len(unapproved)))}
    approval = digest(sorted((id, unapproved[id], id in manifests) for id in doubts), length=8)
    for id in ending:
        guards[id] = replace(
            usual, may_end=True, approval=approval if id in doubts else None, approval_for=doubts.get(id, "")
        )
    return guards


def unjudged(manifest: Manifest | None, record: Record, guard: Guard) -> bool:
    return _would_end(manifest, record, guard) and not guard.may_end


def _would_end(manifest: Manifest | None, record: Record, guard: Guard) -> bool:
    """Other than by `state: absent`, which is an explicit order for one cluster."""
    cluster = record.open_cluster
    if not (cluster and cluster.active):
        return False
    if manifest is None:
        return guard.prune and not (guard.distrust or guard.renamed_to or record.suspended)
    if manifest.lifecycle.suspend or manifest.lifecycle.state == "absent":
        return False
    if manifest.transient:
        return cluster.mode == "cluster" and not manifest.ignores(KEEP_ALIVE)
    return manifest.lifecycle.replace == "recreate" and bool(fixed_changes(manifest, record))


def _doubt(manifest: Manifest | None, record: Record, count: int) -> str | None:
    if count > MAX_UNAPPROVED:
        return f"is one of {count} clusters that would end at once, which is more than {MAX_UNAPPROVED}"
    if manifest is None and not record.declared:
        return "would be pruned, but this ledger never saw its manifest"
    if manifest and not manifest.transient and record.baseline.from_echo:
        return "would be replaced, but the ledger that knew how it was launched is lost"
    return f"was one of more than {MAX_UNAPPROVED} clusters that would end at once" if record.awaits_approval else None


def _renames(manifests: Mapping[str, Manifest], records: Mapping[str, Record], now: float) -> dict[str, Json]:
    """New manifests that equal, names aside, one that has just left, and all those that they could have been."""
    gone = {id: record for id, record in records.items() if id not in manifests and (record.cluster or record.loss)}
    holders = {record.open_cluster.id: id for id, record in gone.items() if record.open_cluster}
    alike: dict[str, list[str]] = defaultdict(list)
    for id, record in gone.items():
        if record.open_cluster or (record.left_at or now) > now - JUST_LEFT:
            alike[record.work_digest].append(id)
    roles: dict[str, Json] = {}
    for id, manifest in manifests.items() if gone else ():
        earlier = records.get(id)
        suspected = earlier.renamed_from if earlier else None
        if adopt := manifest.lifecycle.adopt:
            olds = [holders[adopt]] if adopt in holders else []
        elif suspected in gone and (gone[suspected].loss or gone[suspected].work_digest == manifest.work_digest):
            olds = [suspected, *alike[manifest.work_digest]]
        else:
            is_new = not (earlier and (earlier.declared or earlier.cluster))
            olds = sorted(alike[manifest.work_digest], key=lambda old: old not in id) if is_new else []
        roles |= {old: {"renamed_to": id} for old in olds} | ({id: {"renamed_from": olds[0]}} if olds else {})
    return roles
