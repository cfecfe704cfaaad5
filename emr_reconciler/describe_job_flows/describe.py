"""DescribeJobFlows, built from the calls that replaced it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from emr_reconciler.aliases import Json
from emr_reconciler.aws.emr import Emr
from emr_reconciler.aws.errors import AwsError, Denied
from emr_reconciler.aws.scheduler import Task
from emr_reconciler.aws.secrets import Secrets
from emr_reconciler.describe_job_flows.shape import STATES, job_flow_of, state_of
from emr_reconciler.emr.observed import Observed, ObservedCluster, Part
from emr_reconciler.emr.ownership import Marker, Ownership
from emr_reconciler.emr.states import LIVE_STATES
from emr_reconciler.manifest.step_types import COMMAND_RUNNER
from emr_reconciler.redaction.secret_forms import MASK
from emr_reconciler.state.record import Record, records_that_ran

ENDED_WINDOW = 14 * 86_400
LIVE_WINDOW = 61 * 86_400


@dataclass(frozen=True)
class Filters:
    ids: Sequence[str] = ()
    states: Sequence[str] = ()  # by their old names
    created_after: float | None = None
    created_before: float | None = None

    def __bool__(self) -> bool:
        return bool(self.ids or self.states) or (self.created_after, self.created_before) != (None, None)

    def admit(self, cluster: ObservedCluster) -> bool:
        created = cluster.created_at or 0
        return (
            (not self.states or state_of(cluster) in self.states)
            and (self.created_after is None or created >= self.created_after)
            and (self.created_before is None or created <= self.created_before)
        )


@dataclass
class Describer:
    emr: Emr
    secrets: Secrets
    records: Mapping[str, Record]
    total: int = 0
    done: int = 0
    errors: list[str] = field(default_factory=list)
    too_old: list[str] = field(default_factory=list)  # live, but outside the default window
    blanked: list[str] = field(default_factory=list)  # ours, with secrets that could not be told from the rest

    def describe(self, filters: Filters, now: float) -> list[Json]:
        """Newest first."""
        gather = self.emr.scheduler.gather
        ids = list(dict.fromkeys(filters.ids)) or gather([self._list(filters, now)])[0]
        self.total = len(ids)
        flows = filter(None, gather(self._describe(id, filters) for id in ids))
        return sorted(flows, key=lambda flow: flow["ExecutionStatusDetail"]["CreationDateTime"], reverse=True)

    def _list(self, filters: Filters, now: float) -> Task[list[str]]:
        if filters:
            states = tuple(dict.fromkeys(STATES[state] for state in filters.states))
            listed = yield from self.emr.clusters(states, filters.created_after, filters.created_before)
            return [cluster.id for cluster in listed]
        live = yield from self.emr.clusters(LIVE_STATES)
        recent = yield from self.emr.clusters(created_after=now - ENDED_WINDOW)
        self.too_old = [cluster.id for cluster in live if (cluster.created_at or now) < now - LIVE_WINDOW]
        return sorted({cluster.id for cluster in (*live, *recent)} - set(self.too_old))

    def _describe(self, id: str, filters: Filters) -> Task[Json | None]:
        seen = Observed(id)
        try:
            yield from self.emr.observe(seen, Part.CLUSTER)
            if seen.cluster is None:
                self.errors.append(f"{id}: EMR does not know it; check the id, the account and the region")
            if not (seen.cluster and filters.admit(seen.cluster)):
                return None
            for part in (Part.CAPACITY, Part.BOOTSTRAP, Part.STEPS):
                yield from self.emr.observe(seen, part)
        except Denied as error:  # an IAM policy may keep us from other teams' clusters
            self.errors.append(f"{id}: {error}")
            return None
        finally:
            self.done += 1
        flow = job_flow_of(seen).to_api()
        if not self._knows_secrets(seen, seen.cluster):
            self.blanked.append(id)
            _blank(flow)
        # The old shape has no configurations, but an argument can repeat a password that one of them names.
        configured = [item.raw for item in (seen.cluster, *seen.capacity)]
        return self.secrets.redactor.knowing(configured).data(flow)

    def _knows_secrets(self, seen: Observed, cluster: ObservedCluster) -> bool:
        holders = records_that_ran(cluster.id, self.records.values())
        if not holders:
            return not (Ownership.read(cluster.tags) or any(Marker.read(step.name) for step in seen.steps))
        try:
            for record in holders:
                self.secrets.since(record.secret_ids, cluster.created_at or 0)
        except AwsError:
            return False
        return True


def _blank(flow: Json) -> None:
    """All that a secret can be put into, and the reasons that can quote it."""
    jars = [step["StepConfig"]["HadoopJarStep"] for step in flow["Steps"]]
    scripts = [action["BootstrapActionConfig"]["ScriptBootstrapAction"] for action in flow["BootstrapActions"]]
    for jar in jars:
        jar |= {field: MASK for field in ("Jar", "MainClass") if jar.get(field) not in (None, COMMAND_RUNNER)}
    for each in (*jars, *scripts):
        each["Args"] = [MASK] * len(each["Args"])
        for pair in each.get("Properties", ()):
            pair["Value"] = MASK
    for progress in (each["ExecutionStatusDetail"] for each in (flow, *flow["Steps"])):
        if "LastStateChangeReason" in progress and progress["State"] in ("FAILED", "SHUTTING_DOWN"):
            progress["LastStateChangeReason"] = MASK
