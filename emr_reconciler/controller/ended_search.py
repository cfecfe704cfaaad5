"""Which ended clusters a discovery looks at.

An account can have thousands, and a list has no tags. So they are listed only since the last discovery, and described
only if they have one of our names. A name is searched for as far back as EMR remembers when the ledger is new, when
its record was lost, and when clusters of that name were passed over before it was declared.
"""

import math
from collections.abc import Mapping
from functools import lru_cache

from emr_reconciler.digest import digest
from emr_reconciler.emr.observed import ObservedCluster
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.manifest.schedule import slot_before
from emr_reconciler.planning.update.retention import KEPT_SLOTS
from emr_reconciler.state.head import Head
from emr_reconciler.state.record import Record

LEAST_OVERLAP = 1200  # between discoveries, for list lag and clock skew
KEEP_LOOKING = 86_400  # for a launch that was given up as lost
SURELY_FORGOTTEN = 65 * 86_400  # ended clusters are kept for two months


@lru_cache(maxsize=4096)
def _name_digest(cluster_name: str) -> str:
    return digest(cluster_name, length=6)


def needs_full_search(head: Head, manifest: Manifest, record: Record | None) -> bool:
    was_passed_over = _name_digest(manifest.cluster_name) in head.unread_names
    return head.discovered_at is None or was_passed_over or bool(record and record.awaits_search)


class EndedSearch:
    def __init__(
        self, head: Head, manifests: Mapping[str, Manifest], records: Mapping[str, Record], settle: float, now: float
    ) -> None:
        self._unread_names = head.unread_names
        self._now = now
        window_start = _window_start(head.discovered_at, records, settle) if head.discovered_at else None
        self.our_names = {manifest.cluster_name for manifest in manifests.values()}
        self.our_names |= {record.cluster.name for record in records.values() if record.cluster}
        searched = (each for id, each in manifests.items() if needs_full_search(head, each, records.get(id)))
        self.searched_in_full = {manifest.cluster_name for manifest in searched}
        self.created_after = None if self.searched_in_full else window_start
        self._oldest = dict.fromkeys(self.our_names, window_start or now - LEAST_OVERLAP)
        for manifest in manifests.values():
            if (name := manifest.cluster_name) in self.searched_in_full:
                self._oldest[name] = min(self._oldest[name], _oldest_that_matters(manifest, now))

    def is_worth_a_look(self, cluster: ObservedCluster) -> bool:
        return (cluster.created_at or self._now) >= self._oldest.get(cluster.name, math.inf)

    def unread_names(self, listed: list[ObservedCluster]) -> dict[str, float]:
        """For the head, afterwards. A manifest that is broken or not yet written today gets its search later.

        Live clusters count too. Each is described only once, and an adoption can have changed its tags since.
        """
        read = set(map(_name_digest, self.searched_in_full))
        unread = {name: until for name, until in self._unread_names.items() if until > self._now and name not in read}
        passed_over = {_name_digest(cluster.name) for cluster in listed} - set(map(_name_digest, self.our_names))
        return unread | dict.fromkeys(sorted(passed_over), round(self._now) + SURELY_FORGOTTEN)


def _window_start(since: float, records: Mapping[str, Record], settle: float) -> float:
    launches = (record.cluster for record in records.values() if record.cluster)
    unseen = [each.sent_at for each in launches if each.id is None and each.sent_at > since - KEEP_LOOKING]
    return min([since, *unseen]) - max(settle, LEAST_OVERLAP)


def _oldest_that_matters(manifest: Manifest, now: float) -> float:
    """A record keeps only a few slots, and two months of an hourly job would take an hour to read."""
    lifecycle = manifest.lifecycle
    oldest = now
    if not lifecycle.schedule:
        return 0
    for _ in range(KEPT_SLOTS):
        if oldest > now - SURELY_FORGOTTEN:
            oldest = slot_before(lifecycle.schedule, lifecycle.time_zone, oldest)
    return oldest
