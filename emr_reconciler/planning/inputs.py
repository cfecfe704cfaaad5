"""A digest of what a plan is made from. While it and the cluster stay the same, there is no need to plan again."""

from functools import lru_cache

from emr_reconciler.digest import digest
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.planning.context import Guard
from emr_reconciler.state.record import Record


def inputs_digest(manifest: Manifest | None, record: Record | None, guard: Guard) -> str:
    if manifest:  # a broken file elsewhere, or --prune, is no cause to look at it
        dispute = guard.dispute.finding.text if guard.dispute else None
        fallback = guard.fallback.name if guard.fallback else None
        judged = _short_digest(guard.counted_as_ending, guard.approval, guard.renamed_from, fallback, dispute)
        return f"{manifest.digest}.{judged}"
    if record and record.removed_at and not record.open_cluster:  # nothing in the source can matter to it any more
        return ".removed"
    return f".{_short_digest(repr(guard))}"


@lru_cache(maxsize=256)
def _short_digest(*values: object) -> str:
    return digest(*values, length=8)
