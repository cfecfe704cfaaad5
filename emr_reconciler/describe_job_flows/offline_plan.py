"""`plan --observed`: the planner, with a saved DescribeJobFlows reply in place of EMR. Nothing here needs AWS."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from emr_reconciler.controller.desired_state import InForce
from emr_reconciler.controller.settings import Settings
from emr_reconciler.describe_job_flows.shape import JobFlow, observed_of
from emr_reconciler.emr import to_request
from emr_reconciler.emr.flatten import FLEETS, GROUPS, flatten
from emr_reconciler.emr.mutable_fields import POLICIES, SWITCHES
from emr_reconciler.emr.observed import Observed, Part
from emr_reconciler.emr.ownership import Marker, Ownership
from emr_reconciler.emr.replies import read_cluster
from emr_reconciler.emr.states import LIVE_STATES
from emr_reconciler.errors import UserError
from emr_reconciler.loader.loader import Snapshot
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.planning import guards, planner
from emr_reconciler.planning.context import Context, Situation
from emr_reconciler.planning.diff import immutable
from emr_reconciler.planning.planner import Plan
from emr_reconciler.planning.update import adoption
from emr_reconciler.redaction.secret_forms import MASK
from emr_reconciler.sources.source import Source
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.state.head import Head
from emr_reconciler.state.record import Declared, Record
from emr_reconciler.state.status import Change, Status

# The immutable fields that the old shape has a place for.
_SHOWN = re.compile(
    r"name|logUri|logEncryptionKmsKeyId|amiVersion|(service|jobFlow|autoScaling)Role|scaleDownBehavior"
    r"|bootstrapActions.*|instances\.(ec2KeyName|ec2SubnetIds|placement\..*|instanceFleets.*)"
    r"|instances\.instanceGroups\[.*\]\.(name|market|bidPrice|instanceType|instanceCount|customAmiId)"
)
_GROUP_MAPS = ("configurations", "autoScalingPolicy")
_NO_PLACE = "the saved file has no place for it"


class SavedPlan:
    def __init__(
        self,
        source: Source,
        snapshot: Snapshot,
        settings: Settings,
        flows: Sequence[JobFlow],
        ledger: Mapping[str, Record] | None,
        now: float,
    ) -> None:
        self._manifests = snapshot.manifests
        guard = InForce.of(snapshot).usual_guard(source, settings)
        head = Head(account="", region="", owner=settings.owner, source=snapshot.identity, id="saved")
        self._at = Situation(now, snapshot.revision, head, guard, settings.settle, now, audit=True)
        self._ledger = ledger
        self._by_id = {flow.job_flow_id: flow for flow in flows}
        self._by_name: dict[str, list[JobFlow]] = defaultdict(list)
        for flow in flows:
            self._by_name[flow.name].append(flow)
        self._observed: dict[str, dict[str, Observed]] = defaultdict(dict)
        self._notes: dict[str, list[Finding]] = defaultdict(list)
        self._changes: dict[str, list[Change]] = defaultdict(list)  # that the planner cannot see
        self.not_compared: set[str] = set()  # fields that are declared, and that the file cannot show

    def plans(self) -> dict[str, Plan]:
        records = {}
        plans = {}
        for id in dict.fromkeys([*self._manifests, *(self._ledger or ())]):
            record = (self._ledger or {}).get(id) or Record(id, id)
            try:
                records[id] = self._matched(self._manifests.get(id), record)
            except UserError as error:
                plans[id] = Plan(replace(record, status=Status((_error(id, str(error)),))))
        judged = guards.judge(self._manifests, {**(self._ledger or {}), **records}, self._at.guard, self._at.now)
        for id, record in records.items():
            # The file shows no tags, so it cannot settle a launch that got no reply.
            unanswered = record.open_cluster and not record.open_cluster.id
            at = replace(
                self._at, guard=judged.get(id, self._at.guard), discovered_at=None if unanswered else self._at.now
            )
            plans[id] = self._with_remarks(planner.plan(self._manifests.get(id), record, self._observed[id], at))
        return plans

    def _with_remarks(self, plan: Plan) -> Plan:
        id = plan.record.id
        status = plan.record.status
        findings = [*self._notes[id], *status.findings]
        if plan.needs:
            findings.append(_error(id, _not_in_the_file(plan.needs[0].cluster_id)))
        status = replace(status, findings=tuple(findings), changes=(*status.changes, *self._changes[id]))
        return replace(plan, record=replace(plan.record, status=status))

    def _matched(self, manifest: Manifest | None, record: Record) -> Record:
        """By the recorded id, or else lifecycle.adopt, or else the name."""
        recorded = record.open_cluster and record.open_cluster.id
        wanted = manifest and manifest.lifecycle.adopt
        if recorded:
            self._observe(manifest, record, self._flow(recorded))
        if manifest is None:
            return record
        if wanted and self._ledger is not None:
            if wanted not in (recorded, record.adopted):
                self._observe(manifest, record, self._flow(wanted), ours=False)
            return record
        if wanted:
            flow: JobFlow | None = self._flow(wanted)
        else:
            flow = None if record.cluster else self._named(manifest.cluster_name)
        if flow and not wanted:
            ended = (
                "" if flow.state in LIVE_STATES else ", and has ended, so only immutable fields and steps are compared"
            )
            message = f"{flow.job_flow_id} is matched by name{ended}"
            self._notes[record.id].append(Finding(Kind.NOTE, Reason.MATCHED_BY_NAME, flow.job_flow_id, message))
        return self._as_if_ours(manifest, record, flow) if flow else record

    def _flow(self, id: str) -> JobFlow:
        if id not in self._by_id:
            raise UserError(_not_in_the_file(id))
        return self._by_id[id]

    def _named(self, name: str) -> JobFlow | None:
        flows = self._by_name.get(name, [])
        flows = [flow for flow in flows if flow.state in LIVE_STATES] or flows
        if flows[1:]:
            ids = ", ".join(flow.job_flow_id for flow in flows[:3]) + (", ..." if flows[3:] else "")
            advice = "pass the ledger's file as --state, or save only one of them with `describe --id`"
            raise UserError(f"{len(flows)} job flows in the file are called {name!r} ({ids}); {advice}")
        return flows[0] if flows else None

    def _as_if_ours(self, manifest: Manifest, record: Record, flow: JobFlow) -> Record:
        seen = self._observe(manifest, record, flow)
        record = adoption.take_over(Context(manifest, record, self._observed[record.id], self._at), seen)
        record = replace(record, declared=record.declared or Declared(), loss=None)
        assert record.cluster
        changes = self._changes[record.id]
        changes += _edited_steps(manifest, record, seen)
        if flow.state not in LIVE_STATES and manifest.transient:
            changes += immutable.changes(manifest, record.cluster.spec.immutable)
        if not changes:
            return record
        # What ran there is not this manifest's work, so the planner is to take the manifest as edited since.
        job = record.job_run_on(record.cluster)
        record = record.with_cluster(replace(record.cluster, work_digest=""))
        return record.with_runs([replace(job, work_digest="")] if job else [])

    def _observe(self, manifest: Manifest | None, record: Record, flow: JobFlow, ours: bool = True) -> Observed:
        seen = self._observed[record.id][flow.job_flow_id] = observed_of(flow)
        assert seen.cluster
        # The file is at least this new. A step that the ledger sent later is not lost, only not listed yet.
        replies = [seen.cluster.raw, *(step.raw for step in seen.steps)]
        saved_at = max(at for raw in replies for at in raw["Status"]["Timeline"].values())
        seen.read = dict.fromkeys(Part, saved_at)
        seen.refused = {policy.part: _NO_PLACE for policy in POLICIES}
        if not seen.capacity:
            seen.refused[Part.CAPACITY] = _NO_PLACE
        if manifest:
            unknown = _unshown_fixed(manifest, seen)
            switches = [s for s in SWITCHES if s.field not in seen.cluster.raw]
            seen.unshown = (*unknown, *(switch.path for switch in switches), "tags", *_GROUP_MAPS)
            self.not_compared |= {switch.path for switch in switches if switch.declared(manifest.request) is not None}
            self.not_compared |= _unshown_maps(manifest, seen)
            if not (record.open_cluster and record.open_cluster.spec.immutable):  # or else the ledger knows them
                self.not_compared |= set(map(_field, unknown))
        if ours:
            tags = Ownership(self._at.head.owner, record.id, "").tags()
            seen.cluster = read_cluster(seen.cluster.raw | {"Tags": tags})
        return seen


def _error(id: str, message: str) -> Finding:
    return Finding(Kind.ERROR, Reason.NOT_IN_SAVED_FILE, id, message)


def _not_in_the_file(cluster_id: str) -> str:
    return f"{cluster_id} is not in the file, so nothing can be said of it; `describe --id {cluster_id}` prints it"


def _unshown_fixed(manifest: Manifest, seen: Observed) -> list[str]:
    assert seen.cluster
    reported = flatten(to_request.request_of(seen))

    def is_shown(path: str, declared: str) -> bool:
        actual = reported.get(path, "")
        if path.startswith((GROUPS, FLEETS)) and not seen.capacity:
            return False
        # The file has the subnet, zone and version that EMR chose, not the ones it could choose from.
        chosen = path.startswith(("instances.ec2SubnetIds", "instances.placement")) and actual in declared.split(", ")
        resolved = path == "amiVersion" and (declared == "latest" or actual.startswith(f"{declared}."))
        return bool(_SHOWN.fullmatch(path)) and MASK not in actual and not (resolved or (chosen and actual != declared))

    return [path for path, text in flatten(manifest.request).items() if not is_shown(path, text)]


def _unshown_maps(manifest: Manifest, seen: Observed) -> set[str]:
    instances = manifest.spec.instances
    declared = {
        "tags": manifest.spec.tags,
        f"{GROUPS}.configurations": any(group.configurations for group in instances.instance_groups),
        f"{GROUPS}.autoScalingPolicy": any(group.auto_scaling_policy for group in instances.instance_groups),
        FLEETS if instances.instance_fleets else GROUPS: not seen.capacity,
    }
    return {path for path, value in declared.items() if value}


def _field(path: str) -> str:
    """A path, shortened to what a person would name."""
    parts = re.sub(r"\[.*?\]", "", path).split(".")
    if parts[0] == "bootstrapActions":
        return "masked arguments of bootstrapActions"
    if parts[0] != "instances":
        return parts[0]
    return ".".join(parts[: 3 if path.startswith(GROUPS) else 2])


def _edited_steps(manifest: Manifest, record: Record, seen: Observed) -> list[Change]:
    """A step of ours carries its digest in its name. Anyone else's is claimed by name, whatever it does."""
    declared = {step.name: step for step in manifest.steps}
    listed = {item.id: item for item in seen.steps}
    changes = []
    for run in record.runs:
        step = declared.get(run.name)
        item = listed.get(run.step_id or "")
        if not (step and item) or Marker.read(item.name) or MASK in str(item.raw["Config"]):
            continue
        if not adoption.does_the_same(step, item):
            changes.append(Change(f"steps[{step.name}]", "as it was sent", "another jar or other arguments"))
    return changes
