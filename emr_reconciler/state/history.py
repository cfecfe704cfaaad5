"""What a record no longer needs for planning. The ledger appends it to a log beside the records."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from emr_reconciler.state.cluster import Cluster
from emr_reconciler.state.events import Event
from emr_reconciler.state.run import Run


@dataclass(frozen=True, slots=True)
class HistoryBatch:
    runs: tuple[Run, ...] = ()
    clusters: tuple[Cluster, ...] = ()
    events: tuple[Event, ...] = ()

    def __len__(self) -> int:
        return len(self.runs) + len(self.clusters) + len(self.events)

    @property
    def newest_at(self) -> float:
        sent = [run.sent_at for run in self.runs] + [cluster.sent_at for cluster in self.clusters]
        return max([*sent, *(event.at for event in self.events)], default=0)


def merged(batches: Iterable[HistoryBatch]) -> HistoryBatch:
    """Everything once, oldest first. A crash can leave an entry in two batches, and then the later batch counts."""
    runs: dict[Hashable, Run] = {}
    clusters: dict[Hashable, Cluster] = {}
    events: Counter[Event] = Counter()  # the same thing can happen twice at one instant
    for batch in batches:
        runs |= {run.identity: run for run in batch.runs}
        clusters |= {(cluster.token, cluster.sent_at): cluster for cluster in batch.clusters}
        events |= Counter(batch.events)
    return HistoryBatch(
        # Steps that were sent together can be in different batches, so they go by when they started.
        tuple(sorted(runs.values(), key=lambda run: (run.sent_at, run.started_at or math.inf))),
        tuple(sorted(clusters.values(), key=lambda cluster: cluster.sent_at)),
        tuple(sorted(events.elements(), key=lambda event: event.at)),
    )


def job_runs_by_cluster(runs: Iterable[Run]) -> dict[str | None, Run]:
    """By the cluster's token."""
    return {run.cluster_token: run for run in runs if run.is_job and not run.is_hold}
