"""What can be judged only across all job flows: mass terminations and renames."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from emr_reconciler.digest import digest
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.planning.cluster import permission
from emr_reconciler.planning.context import Guard
from emr_reconciler.state.cluster import Approval, Cluster
from emr_reconciler.state.record import Record

MAX_UNAPPROVED = 3
RENAME_WINDOW = 86_400  # work that left the source longer ago than this is not taken to have been renamed


def judge(
    manifests: Mapping[str, Manifest],
    records: Mapping[str, Record],
    usual: Guard,
    now: float,
    invalid: Collection[str] = (),
) -> dict[str, Guard]:
    """The guards of the job flows that differ from `usual`. The `invalid` ones may have been renamed."""
    valid = {id: manifest for id, manifest in manifests.items() if id not in invalid}
    guards = _renames(valid, records, usual, now)
    ending = {
        id: record.cluster
        for id, record in records.items()
        if record.cluster and permission.end_cause(manifests.get(id), record, guards.get(id, usual))
    }
    unapproved = {id: cluster for id, cluster in ending.items() if cluster.approval is not Approval.GIVEN}
    doubts = {}
    for id, cluster in unapproved.items():
        if doubt := _doubt(manifests.get(id), records[id], cluster, len(unapproved)):
            doubts[id] = doubt
    approval = digest(sorted((id, unapproved[id].id, id in manifests) for id in doubts), length=8)
    for id in ending:
        guards[id] = replace(
            usual, counted_as_ending=True, approval=approval if id in doubts else None, approval_for=doubts.get(id, "")
        )
    return guards


def is_unjudged(manifest: Manifest | None, record: Record, guard: Guard) -> bool:
    return permission.end_cause(manifest, record, guard) is not None and not guard.counted_as_ending


def _doubt(manifest: Manifest | None, record: Record, cluster: Cluster, count: int) -> str | None:
    """Why ending this cluster needs `approve`, if it does."""
    if count > MAX_UNAPPROVED:
        return f"is one of {count} clusters that would end at once, which is more than {MAX_UNAPPROVED}"
    if manifest is None and not record.declared:
        return "would be pruned, but this ledger never saw its manifest"
    if manifest and not manifest.transient and cluster.spec.partly_reported:
        return "would be replaced, but the ledger that knew how it was launched is lost"
    if cluster.approval is Approval.AWAITED:
        return f"was one of more than {MAX_UNAPPROVED} clusters that would end at once"
    return None


def _renames(
    manifests: Mapping[str, Manifest], records: Mapping[str, Record], usual: Guard, now: float
) -> dict[str, Guard]:
    """Marks each new manifest that equals one that has just left, and every job flow that it could have been."""
    gone = {id: record for id, record in records.items() if id not in manifests and (record.cluster or record.loss)}
    if not gone:
        return {}
    by_cluster_id = {record.open_cluster.id: id for id, record in gone.items() if record.open_cluster}
    by_work: dict[str, list[str]] = defaultdict(list)
    for id, record in gone.items():
        if record.open_cluster or (record.removed_at or now) > now - RENAME_WINDOW:
            by_work[record.work_digest].append(id)
    guards = {}
    for id, manifest in manifests.items():
        if adopted := manifest.lifecycle.adopt:
            old_ids = [by_cluster_id[adopted]] if adopted in by_cluster_id else []
        else:
            old_ids = _old_ids(manifest, records.get(id), gone, by_work[manifest.work_digest])
        for old_id in old_ids:
            guards[old_id] = replace(usual, renamed_to=id)
        if old_ids:
            guards[id] = replace(usual, renamed_from=old_ids[0])
    return guards


def _old_ids(manifest: Manifest, record: Record | None, gone: Mapping[str, Record], alike: list[str]) -> list[str]:
    """The job flows that this one could have been, likeliest first."""
    rename = record.likely_rename if record else None
    suspected = gone.get(rename.old_id) if rename else None
    if suspected and (suspected.loss or suspected.work_digest == manifest.work_digest):
        return [suspected.id, *alike]
    if record and (record.declared or record.cluster):
        return []
    return sorted(alike, key=lambda old_id: old_id not in manifest.id)
