"""Looks for clusters of ours that the ledger does not list: lost replies, twins, and a lost or stale ledger.

A list has no tags, so each unknown cluster is described once and then remembered as a stranger.
"""

from collections.abc import Callable
from dataclasses import dataclass

import structlog

from emr_reconciler.aws.emr import Emr
from emr_reconciler.aws.errors import Denied
from emr_reconciler.aws.scheduler import Task
from emr_reconciler.clock import Clock
from emr_reconciler.controller.settings import Settings
from emr_reconciler.ledger.book import Ledger
from emr_reconciler.model.marks import Ownership
from emr_reconciler.model.observed import ENDED_STATES, LIVE_STATES, Item, Observed, Part
from emr_reconciler.model.record import Record
from emr_reconciler.model.spec import IDENTIFIER
from emr_reconciler.planning.recognising import recognise
from emr_reconciler.sources.loading import Snapshot

log = structlog.get_logger()

LEAST_OVERLAP = 1200  # between surveys, for list lag and clock skew
EMR_MEMORY = 55 * 86_400  # ended clusters are kept for two months
SAVE_EVERY = 25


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
        assert self.ledger.head
        began, since = self.clock.now(), self.ledger.head.surveyed_at
        # Live ones first: a cluster that ends in between is then in the second list.
        live = yield from self.emr.clusters(LIVE_STATES)
        on_listing({cluster.id: cluster.state for cluster in live})
        ended = yield from self.emr.clusters(ENDED_STATES, since and since - max(self.settings.settle, LEAST_OVERLAP))
        names = {manifest.cluster_name for manifest in self.snapshot.manifests.values()}
        names |= {record.cluster.name for record in self.ledger.records.values() if record.cluster}
        candidates = {cluster.id: cluster for cluster in live} | {each.id: each for each in ended if each.name in names}
        strangers = set(self.ledger.head.strangers) & candidates.keys()
        known = strangers | self._recorded_ids()
        unknown = sorted(
            (each for each in candidates.values() if each.id not in known), key=lambda each: each.name not in names
        )
        self.to_describe, complete = len(unknown), True
        forgetful = since is None or since < began - EMR_MEMORY
        for cluster in unknown:
            if (described := (yield from self._describe(cluster, cluster.name in names))) is None:
                complete &= cluster.name not in names
            elif not self._claim(described, forgetful):
                strangers.add(cluster.id)
            self.described += 1
            if self.described % SAVE_EVERY == 0:
                self.ledger.update_head(strangers=sorted(strangers))
        self._drop_ended_twins({cluster.id for cluster in live})
        # Ended clusters are found by name, so the first survey counts only once every name could be read.
        whole = complete and (since is not None or not self.snapshot.problems)
        self.ledger.update_head(strangers=sorted(strangers), surveyed_at=began if whole else since)
        return began if complete else None

    def _recorded_ids(self) -> set[str | None]:
        records = self.ledger.records.values()
        return {each.id for record in records for each in (*record.past, record.cluster, *record.found) if each}

    def _describe(self, cluster: Item, could_be_ours: bool) -> Task[Item | None]:
        seen = Observed(cluster.id)
        try:
            yield from self.emr.observe(seen, Part.CLUSTER)
        except Denied:  # an IAM policy may keep us from other teams' clusters
            if could_be_ours:
                raise
            return cluster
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

    def _drop_ended_twins(self, live_ids: set[str]) -> None:
        """If the list merely missed one, the next survey finds it again."""
        for before in list(self.ledger.records.values()):
            twins = [found for found in before.found if found.live and (found.copy or before.open_cluster)]
            if gone := [twin for twin in twins if twin.id not in live_ids]:
                record = before.copy()
                record.found, record.status.inputs = ([found for found in record.found if found not in gone], "")
                self.ledger.save(record)
