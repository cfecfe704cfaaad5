"""What can be judged only across all job flows: mass terminations, renames, and whether to trust an absence."""

from collections.abc import Mapping
from dataclasses import replace

from emr_reconciler.model.base import digest
from emr_reconciler.model.manifest import Manifest
from emr_reconciler.model.record import Record
from emr_reconciler.planning.baseline import fixed_changes
from emr_reconciler.planning.draft import Guard

MAX_UNAPPROVED = 3
JUST_LEFT = 86_400


def judge(
    manifests: Mapping[str, Manifest], records: Mapping[str, Record], usual: Guard, now: float
) -> dict[str, Guard]:
    """The guards of the job flows that differ from `usual`."""
    guards: dict[str, Guard] = {}
    for new, old in _renames(manifests, records, now):
        guards[new] = replace(usual, renamed_from=old)
        guards[old] = replace(usual, renamed_to=new)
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
        return cluster.mode == "cluster"
    return manifest.lifecycle.replace == "recreate" and bool(fixed_changes(manifest, record))


def _doubt(manifest: Manifest | None, record: Record, count: int) -> str | None:
    if count > MAX_UNAPPROVED:
        return f"is one of {count} clusters that would end at once, which is more than {MAX_UNAPPROVED}"
    if manifest is None and not record.declared:
        return "would be pruned, but this ledger never saw its manifest"
    if manifest and not manifest.transient and record.baseline.from_echo:
        return "would be replaced, but the ledger that knew how it was launched is lost"
    return None


def _renames(manifests: Mapping[str, Manifest], records: Mapping[str, Record], now: float) -> list[tuple[str, str]]:
    """New manifests that equal, names aside, one that has just left."""
    gone = {id: record for id, record in records.items() if id not in manifests and record.cluster}
    recent = {
        record.work_digest: id
        for id, record in gone.items()
        if record.open_cluster or (record.left_at or now) > now - JUST_LEFT
    }
    pairs = []
    for id, manifest in manifests.items() if gone else ():
        record = records.get(id)
        if record and record.renamed_from in gone:
            old = record.renamed_from if gone[record.renamed_from].work_digest == manifest.work_digest else None
        else:
            old = None if record and (record.declared or record.cluster) else recent.get(manifest.work_digest)
        if old and not manifest.lifecycle.adopt:
            pairs.append((id, old))
    return pairs
