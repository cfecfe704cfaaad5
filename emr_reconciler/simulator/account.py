"""The clusters of the one simulated account: finding them, and paging what is listed."""

import base64
import bisect
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from emr_reconciler.simulator.cluster import Cluster
from emr_reconciler.simulator.errors import invalid, invalid_request
from emr_reconciler.simulator.shapes import Json
from emr_reconciler.simulator.world import World

T = TypeVar("T")


class Account:
    def __init__(self, world: World) -> None:
        self.world = world
        self.clusters: dict[str, Cluster] = {}
        # Ids are random, so their order says nothing about age, and it stays the same between pages.
        self._sorted_ids: list[str] = []
        self.page_size = 50

    def add(self, cluster: Cluster) -> None:
        self.clusters[cluster.id] = cluster
        bisect.insort(self._sorted_ids, cluster.id)

    def forget(self, cluster_id: str) -> None:
        del self.clusters[cluster_id]
        del self._sorted_ids[bisect.bisect_left(self._sorted_ids, cluster_id)]

    def clusters_from(self, first_id: str) -> Iterator[Cluster]:
        start = bisect.bisect_left(self._sorted_ids, first_id)
        return map(self.clusters.__getitem__, self._sorted_ids[start:])

    def cluster(self, cluster_id: str) -> Cluster:
        """Looks up as the calls that speak of clusters do."""
        cluster = self.clusters.get(cluster_id)
        if cluster is None or not self.world.is_described(cluster.created):
            raise invalid_request(f"Cluster id '{cluster_id}' is not valid.")
        return cluster

    def job_flow(self, cluster_id: str) -> Cluster:
        """Looks up as the older calls, which speak of job flows, do."""
        if cluster_id not in self.clusters:
            raise invalid("Specified job flow ID not valid.")
        return self.clusters[cluster_id]

    def page(self, member: str, items: Iterable[T], key: Callable[[T], object], view: Callable[[T], Json]) -> Json:
        """A marker names the next item rather than an offset, so pages hold still as items come and go."""
        found = list(itertools.islice(items, self.page_size + 1))
        page: Json = {member: [view(item) for item in found[: self.page_size]]}
        if len(found) > self.page_size:
            page["Marker"] = base64.b64encode(f"{member}:{key(found[-1])}".encode()).decode()
        return page

    def numbered_page(self, member: str, views: list[Json], request: Json) -> Json:
        """For short lists that only grow at the end."""
        rest = list(enumerate(views))[marked(request, member, int) or 0 :]
        return self.page(member, rest, lambda pair: pair[0], lambda pair: pair[1])


def marked(request: Json, member: str, parse: Callable[[str], T]) -> T | None:
    """The key at which the request's page begins."""
    if "Marker" not in request:
        return None
    refusal = invalid_request(f"Marker '{request['Marker']}' is not valid.")
    try:
        listed, key = base64.b64decode(request["Marker"]).decode().split(":")
        position = parse(key)
    except ValueError:
        raise refusal from None
    if listed != member:
        raise refusal
    return position


def live(cluster: Cluster) -> Cluster:
    if not cluster.is_live:
        raise invalid("A job flow that is shutting down, terminated, or finished may not be modified.")
    return cluster


Operation = Callable[[Account, Json], Json]
