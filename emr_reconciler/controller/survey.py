"""Looks for clusters of ours that the ledger does not list: lost replies, twins, and a lost or stale ledger.

A list has no tags, so each unknown cluster is described once and then remembered as a stranger.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import structlog

from emr_reconciler.aws.emr import Emr
from emr_reconciler.aws.errors import AwsError, Denied, Unavailable
from emr_reconciler.aws.scheduler import Task
from emr_reconciler.clock import Clock
from emr_reconciler.controller.settings import Settings
from emr_reconciler.ledger.book import Ledger
from emr_reconciler.model.base import digest
from emr_reconciler.model.marks import Ownership
from emr_reconciler.model.observed import ENDED_STATES, LIVE_STATES, Item, Observed, Part
from emr_reconciler.model.record import Record
from emr_reconciler.model.spec import IDENTIFIER
from emr_reconciler.planning.recognising import recognise
from emr_reconciler.sources.loading import Snapshot

log = structlog.get_logger()

LEAST_OVERLAP = 1200  # between surveys, for list lag and clock skew
EMR_MEMORY = 55 * 86_400  # ended clusters are kept for two months
KEEP_LOOKING = 86_400  # for a launch that was given up as lost
SAVE_EVERY = 25


@lru_cache(maxsize=4096)
def name_digest(cluster_name: str) -> str:
    return digest(cluster_name, length=6)


@dataclass
class Survey:
    emr: Emr
    ledger: Ledger
    snapshot: Snapshot
    settings: Settings
    clock: Clock
    to_describe: int = 0
    described: int = 0

    def run(self, on_listing: Callable[[dict[str, str]], None]) -> Task[float | None]:
        """Returns when it began, or None if a cluster that it had to look at could not be seen yet."""
        head, began = self.ledger.head, self.clock.now()
        assert head
        names = {manifest.cluster_name for manifest in self.snapshot.manifests.values()}
        unread = set(head.unread_names) if began < head.unread_until else set()
        since = head.surveyed_at if unread.isdisjoint(map(name_digest, names)) else None
        forgetful = since is None or since < began - EMR_MEMORY
        # Live ones first: a cluster that ends in between is then in the second list.
        live = yield from self.emr.clusters(LIVE_STATES)
        on_listing({cluster.id: cluster.state for cluster in live})
        ended = yield from self.emr.clusters(ENDED_STATES, since and self._window_start(since))
        names |= {record.cluster.name for record in self.ledger.records.values() if record.cluster}
        candidates = {each.id: each for each in live} | {each.id: each for each in ended if each.name in names}
        complete = yield from self._look_at(candidates, names, forgetful)
        yield from self._drop_former_twins()
        if not complete:
            return None
        # Ended clusters are found by name, so a manifest that is broken or missing today must get its turn later.
        first = head.surveyed_at is None
        unread = {name_digest(cluster.name) for cluster in ended} if first else unread
        self.ledger.update_head(
            surveyed_at=began,
            unread_names=sorted(unread and unread - set(map(name_digest, names))),
            unread_until=began + EMR_MEMORY + 10 * 86_400 if first else head.unread_until,
        )
        return began

    def _window_start(self, since: float) -> float:
        launches = (record.cluster for record in self.ledger.records.values() if record.cluster)
        unseen = [each.sent_at for each in launches if each.id is None and each.sent_at > since - KEEP_LOOKING]
        return min([since, *unseen]) - max(self.settings.settle, LEAST_OVERLAP)

    def _look_at(self, candidates: dict[str, Item], names: set[str], forgetful: bool) -> Task[bool]:
        assert self.ledger.head
        strangers = set(self.ledger.head.strangers) & candidates.keys()
        known = strangers | self._recorded_ids()
        unknown = [cluster for cluster in candidates.values() if cluster.id not in known]
        self.to_describe, complete = len(unknown), True
        for cluster in sorted(unknown, key=lambda cluster: cluster.name not in names):
            if (described := (yield from self._describe(cluster, cluster.name in names, forgetful))) is None:
                complete &= cluster.name not in names
            elif not self._claim(described, forgetful):
                strangers.add(cluster.id)
            self.described += 1
            if self.described % SAVE_EVERY == 0:
                self.ledger.update_head(strangers=sorted(strangers))
        if strangers != set(self.ledger.head.strangers):
            self.ledger.update_head(strangers=sorted(strangers))
        return complete

    def _recorded_ids(self) -> set[str | None]:
        records = self.ledger.records.values()
        return {each.id for record in records for each in (*record.past, record.cluster, *record.found) if each}

    def _describe(self, cluster: Item, could_be_ours: bool, forgetful: bool) -> Task[Item | None]:
        seen = Observed(cluster.id)
        try:
            yield from self.emr.observe(seen, Part.CLUSTER)
        except Denied:  # an IAM policy may keep us from other teams' clusters
            if could_be_ours:
                raise
            return cluster
        except AwsError as error:  # somebody else's cluster must not stop us; it is tried again next time
            if could_be_ours or forgetful or isinstance(error, Unavailable):
                raise
        return seen.cluster

    def _claim(self, cluster: Item, forgetful: bool) -> bool:
        """Hand the cluster to its record. False if it is not ours, or has nothing to add."""
        assert self.ledger.head
        tags = Ownership.read(cluster.tags)
        if not tags or tags.owner != self.settings.owner or not IDENTIFIER.fullmatch(tags.id):
            return False
        before = self.ledger.records.get(tags.id) or Record(tags.id, tags.id, amnesia=True)
        if before.cluster and before.cluster.id == cluster.id:
            return True
        record, news = recognise(before, cluster, tags, self.clock.now(), self.snapshot.revision)
        if record is before:
            return False
        if news and tags.id in self.snapshot.manifests:
            if not forgetful:
                record.amnesia &= before.declared
                log.warning(
                    "the ledger is stale: it never wrote this cluster's token", job_flow=tags.id, cluster=cluster.id
                )
            elif not self.ledger.head.lost:
                log.warning("the ledger was lost; rebuilding it from EMR, and holding work that left no trace")
                self.ledger.update_head(lost=True)
        self.ledger.save(record)
        return True

    def _drop_former_twins(self) -> Task[None]:
        """Those that have ended, or whose tags were removed."""
        twins = [(each.id, found) for each in self.ledger.records.values() for found in each.found if found.copy]
        for id, twin in twins:
            seen = Observed(twin.id)
            yield from self.emr.observe(seen, Part.CLUSTER)
            tags = seen.cluster and seen.cluster.state in LIVE_STATES and Ownership.read(seen.cluster.tags)
            if not (tags and (tags.owner, tags.id) == (self.settings.owner, id)):
                record = self.ledger.records[id].copy()
                record.found, record.status.inputs = [found for found in record.found if found.id != twin.id], ""
                self.ledger.save(record)
