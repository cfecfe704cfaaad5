"""Builds the inputs of `plan()` directly, with no simulator, ledger or clock."""

from emr_reconciler.emr.observed import Observed, Part, WriteReply
from emr_reconciler.emr.replies import read_cluster, read_group, read_step
from emr_reconciler.planning.context import Context, Guard, Situation
from emr_reconciler.planning.planner import plan
from emr_reconciler.planning.update.intents import accepted, intend
from emr_reconciler.state.head import Head
from emr_reconciler.state.record import Record
from tests.support.loading import load

NOW = 1_800_000_000.0
HEAD = Head("123456789012", "us-east-1", "default", "source", "ledger1")


def compiled(data):
    snapshot = load(data)
    assert snapshot.problems == ()
    [manifest] = snapshot.manifests.values()
    return manifest


class Scene:
    """One job flow. Writes are accepted at once, and EMR shows whatever the test says."""

    def __init__(self, data):
        self.manifest = compiled(data)
        self.record = Record(self.manifest.id, self.manifest.name)
        self.now, self.guard = NOW, Guard()
        self.tags, self.steps, self.observed = [], [], {}

    def edit(self, data):
        self.manifest = data and compiled(data)
        return self

    @property
    def situation(self):
        return Situation(self.now, "revision", HEAD, self.guard, settle=1200, discovered_at=self.now)

    def plan(self):
        planned = plan(self.manifest, self.record, self.observed, self.situation)
        self.record = planned.record
        return planned

    def send(self):
        """Plans, and sends the first action."""
        action = self.plan().actions[0]
        ctx = Context(self.manifest, self.record, self.observed, self.situation)
        intended, params = intend(ctx, action, f"token{len(self.record.events)}")
        self.tags = params.get("Tags", self.tags)
        new = [
            {"Id": f"s-{len(self.steps) + index}", "Name": step["Name"], "ActionOnFailure": step["ActionOnFailure"]}
            for index, step in enumerate(params.get("Steps", ()))
        ]
        self.steps += new
        reply = WriteReply("j-1", tuple(step["Id"] for step in new))
        self.record = accepted(intended, action, reply, self.now)
        return self

    def shows(self, state="WAITING", steps=(), core=2, **fields):
        """`steps` are the states of the steps that were sent, oldest first."""
        timeline = {"CreationDateTime": NOW, "ReadyDateTime": NOW}
        described = {"Id": "j-1", "Tags": self.tags, "Status": {"State": state, "Timeline": timeline}}
        described["AutoTerminate"] = bool(self.record.cluster and not self.record.cluster.is_long_running)
        listed = [step | {"Status": {"State": each}} for step, each in zip(self.steps, steps, strict=True)]
        groups = [
            {
                "Id": f"ig-{role}",
                "InstanceGroupType": role,
                "RequestedInstanceCount": count,
                "Status": {"State": "RUNNING"},
            }
            for role, count in (("MASTER", 1), ("CORE", core))
        ]
        seen = Observed("j-1", dict.fromkeys(Part, self.now), cluster=read_cluster(described | fields))
        seen.steps, seen.groups = list(map(read_step, listed)), list(map(read_group, groups))
        self.observed = {"j-1": seen}
        return self


def summary(planned):
    """The types of its actions, and the reason codes of its findings."""
    return [type(action) for action in planned.actions], [finding.code for finding in planned.record.status.findings]
