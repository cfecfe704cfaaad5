"""Looks for clusters of ours that the ledger does not list: lost replies, duplicates, and a lost or stale ledger.

A list has no tags, so each unknown cluster is described once and then remembered as foreign. One with
another ledger's tags also leaves a claim on its job flow's id.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce

import structlog

from emr_reconciler.aws.emr import Emr
from emr_reconciler.aws.errors import AwsError, Denied, Unavailable
from emr_reconciler.aws.scheduler import Task
from emr_reconciler.clock import Clock
from emr_reconciler.controller.ended_search import EndedSearch
from emr_reconciler.controller.settings import Settings
from emr_reconciler.emr.observed import Observed, ObservedCluster, Part
from emr_reconciler.emr.ownership import Ownership
from emr_reconciler.emr.states import ENDED_STATES, LIVE_STATES, ClusterState
from emr_reconciler.ledger.ledger import Ledger
from emr_reconciler.loader.loader import Snapshot
from emr_reconciler.manifest.spec import IDENTIFIER
from emr_reconciler.planning import claims
from emr_reconciler.planning.update.found import forget_duplicate, recognise
from emr_reconciler.state.cluster import Role
from emr_reconciler.state.head import Claim
from emr_reconciler.state.record import Loss, Lost, Record

log = structlog.get_logger()

EMR_MEMORY = 55 * 86_400  # ended clusters are kept for two months
BATCH = 25  # clusters that are described side by side, and then saved
CLOCK_SKEW = 10


@dataclass
class Discovery:
    emr: Emr
    ledger: Ledger
    snapshot: Snapshot
    settings: Settings
    clock: Clock
    to_describe: int = 0
    described: int = 0
    _forgetful: bool = False  # the ledger has never searched, or its last search is older than EMR's memory
    _foreign: set[str] = field(default_factory=set)
    _new_claims: list[Claim] = field(default_factory=list)

    def run(self, on_listing: Callable[[dict[str, ClusterState]], None]) -> Task[float | None]:
        """Returns the time at which it began, or None if EMR could not yet describe a cluster that may be ours."""
        head = self.ledger.head
        began = self.clock.now()
        assert head
        manifests = self.snapshot.manifests
        records = self.ledger.records
        lost = [id for id, record in records.items() if id in manifests and record.awaits_search]
        search = EndedSearch(head, manifests, records, self.settings.settle, began)
        self._forgetful = head.discovered_at is None or head.discovered_at < began - EMR_MEMORY
        # Live ones first: a cluster that ends in between is then in the second list.
        live = yield from self.emr.clusters(LIVE_STATES)
        on_listing({cluster.id: cluster.state for cluster in live})
        ended = yield from self.emr.clusters(ENDED_STATES, search.created_after)
        candidates = {each.id: each for each in (*live, *filter(search.is_worth_a_look, ended))}
        complete = yield from self._look_at(candidates, search.our_names, search.searched_in_full)
        yield from self._drop_former_duplicates()
        if not complete:
            return None
        for id in lost:
            yield from self._mark_searched(id, began)
        self.ledger.note_in_head(discovered_at=began, unread_names=search.unread_names([*live, *ended]))
        self.ledger.update_head(claims=self._claims_that_matter())
        return began

    def _mark_searched(self, id: str, began: float) -> Task[None]:
        yield from self.emr.after_write(id)
        record = self.ledger.records[id]
        # Its last launch may be too new to be listed. One that never shows is given up after the settle window.
        shows = any(
            cluster.emr_state in LIVE_STATES or cluster.sent_at >= record.last_sent - CLOCK_SKEW
            for cluster in record.clusters_in(Role.FOUND, Role.DUPLICATE)
        )
        if record.loss and (shows or began >= record.last_sent + self.settings.settle):
            self.ledger.save(replace(record, loss=replace(record.loss, searched=True)).due_for_a_plan())

    def _claims_that_matter(self) -> list[Claim]:
        head = self.ledger.head
        assert head
        new = bool(head.claims) and claims.is_new(head, self.ledger.records)
        return [claim for claim in head.claims if claims.owner_matters(claim.owner, head, new)]

    def _look_at(self, candidates: dict[str, ObservedCluster], names: set[str], searched: set[str]) -> Task[bool]:
        assert self.ledger.head
        self._foreign = {id for id in self.ledger.head.foreign_clusters if id in candidates}
        if not self._forgetful:
            # It may have been adopted since. Or it is ours, and had nothing to add to a record that is now lost.
            self._foreign = {id for id in self._foreign if candidates[id].name not in searched}
        known = self._foreign | self._recorded_ids()
        unknown = [cluster for cluster in candidates.values() if cluster.id not in known]
        self.to_describe = len(unknown)
        complete = True
        unknown.sort(key=lambda cluster: cluster.name not in names)
        for start in range(0, len(unknown), BATCH):
            batch = unknown[start : start + BATCH]
            replies = yield from self.emr.scheduler.side_by_side(
                self._describe(cluster, cluster.name in names) for cluster in batch
            )
            for cluster, described in zip(batch, replies, strict=True):
                if described is None:
                    complete &= cluster.name not in names
                elif not (yield from self._take(described, self._forgetful or cluster.name in searched)):
                    self._foreign.add(cluster.id)
            self._save_foreign_clusters()
        self._save_foreign_clusters()  # those that have left the listing are dropped
        return complete

    def _save_foreign_clusters(self) -> None:
        """Together with their claims, since a foreign cluster is never looked at again."""
        assert self.ledger.head
        all_claims = reduce(claims.with_claim, self._new_claims, self.ledger.head.claims)
        self.ledger.update_head(foreign_clusters=sorted(self._foreign), claims=all_claims)
        self._new_claims.clear()

    def _recorded_ids(self) -> set[str | None]:
        return {cluster.id for record in self.ledger.records.values() for cluster in record.clusters}

    def _describe(self, cluster: ObservedCluster, could_be_ours: bool) -> Task[ObservedCluster | None]:
        seen = Observed(cluster.id)
        try:
            yield from self.emr.observe(seen, Part.CLUSTER)
        except Denied:  # an IAM policy may keep us from other teams' clusters
            if could_be_ours:
                raise
            return cluster
        except AwsError as error:  # somebody else's cluster must not stop us; it is tried again next time
            if could_be_ours or self._forgetful or isinstance(error, Unavailable):
                raise
        finally:
            self.described += 1
        return seen.cluster

    def _take(self, cluster: ObservedCluster, forgetful: bool) -> Task[bool]:
        """Hand the cluster to its record. False if it is not ours, or has nothing to add."""
        tags = Ownership.read(cluster.tags)
        if not tags or not IDENTIFIER.fullmatch(tags.id):
            return False
        yield from self.emr.after_write(tags.id)
        head = self.ledger.head
        before = self.ledger.records.get(tags.id)
        now = self.clock.now()
        assert head
        created_at = cluster.created_at or now
        declared = tags.id in self.snapshot.manifests
        if tags.owner != head.owner or claims.is_another_ledgers(head, before, tags, created_at):
            if tags.token:
                self._new_claims.append(Claim(tags.owner, tags.origin, tags.id, cluster.id, created_at))
            return False
        if not (tags.token or before or declared):
            return False
        before = before or Record(tags.id, tags.id, loss=Loss(Lost.LEDGER))
        if before.cluster and before.cluster.id == cluster.id:
            return True
        record, news = recognise(before, cluster, tags, now, self.snapshot.revision)
        if record is before:
            return False
        if news and declared and not record.awaits_search:
            if not forgetful:
                if not before.declared:  # it is newer than the backup, so all that it ever did is in this listing
                    record = replace(record, loss=None)
                log.warning(
                    "the ledger is stale: it never wrote this cluster's token", job_flow=tags.id, cluster=cluster.id
                )
            elif not head.rebuilding:
                log.warning("the ledger was lost; rebuilding it from EMR, and holding work that left no trace")
                self.ledger.update_head(rebuilding=True)
        self.ledger.save(record)
        return True

    def _drop_former_duplicates(self) -> Task[None]:
        """Those that have ended, or whose tags were removed."""
        for id, record in list(self.ledger.records.items()):
            for duplicate in record.clusters_in(Role.DUPLICATE):
                assert duplicate.id
                seen = Observed(duplicate.id)
                yield from self.emr.observe(seen, Part.CLUSTER)
                is_live = seen.cluster and seen.cluster.state in LIVE_STATES
                tags = Ownership.read(seen.cluster.tags) if seen.cluster and is_live else None
                if not (tags and (tags.owner, tags.id) == (self.settings.owner, id)):
                    yield from self.emr.after_write(id)
                    self.ledger.save(forget_duplicate(self.ledger.records[id], duplicate.id))
