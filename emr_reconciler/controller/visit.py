"""One visit to a job flow: plan, then read what the plan needs or send what it asks for, until it asks for no more."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from emr_reconciler.aws.emr import THROTTLED_ATTEMPTS
from emr_reconciler.aws.errors import AwsError, Invalid, Throttled
from emr_reconciler.aws.scheduler import Task
from emr_reconciler.controller.sender import Sender
from emr_reconciler.emr.observed import Observed, Part
from emr_reconciler.emr.states import ClusterState, StepState
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.planning.actions import Action, Adopt
from emr_reconciler.planning.context import Context, Situation
from emr_reconciler.planning.decision import Need
from emr_reconciler.planning.planner import Plan, plan
from emr_reconciler.state.record import Record

FRESH_SECONDS = 2  # how old a read may be when a write could do harm if it is out of date
STALE_SECONDS = 60  # how old any read may be


@dataclass
class Visit:
    sender: Sender
    inputs: Callable[[], tuple[Manifest | None, Record, Situation]]  # as they are now: they change while we wait
    await_fetch: Callable[[bool], Task[None]]
    may_lack_job_code: bool  # in the staging bucket: the manifest was edited, or the last visit was left unfinished
    observed: dict[str, Observed] = field(default_factory=dict)
    sent: dict[str, AwsError | None] = field(default_factory=dict)  # no write is repeated within one visit
    throttles: int = 0

    def converge(self, dry: bool) -> Task[Plan]:
        """Every wait is followed by a new plan, so an action is sent only if it is still wanted."""
        has_turn: Action | None = None  # the action whose rate-limit token we hold
        values: dict[str, str] = {}
        awaited_fetch_for: set[bool] = set()  # actions that end the cluster, and those that do not
        while True:
            manifest, record, situation = self.inputs()
            planned = plan(manifest, record, self.observed, situation)
            action = None if dry else self._next_action(planned)
            if action and has_turn and action.fingerprint == has_turn.fingerprint:
                has_turn = None
                yield from self._send(Context(manifest, planned.record, self.observed, situation), action, values)
            elif action and action.ends_cluster not in awaited_fetch_for:
                awaited_fetch_for.add(action.ends_cluster)
                yield from self.await_fetch(action.ends_cluster)
            elif action:
                values = yield from self.sender.prepare(manifest, action)
                yield action.operation
                has_turn = action
                self._forget_stale_reads(action)
            elif planned.needs:
                is_last_look = bool(has_turn and has_turn.needs_fresh_look)
                yield from self._read(planned.record, planned.needs[0], is_last_look)
            elif manifest and not dry and self._needs_job_code_later(manifest, planned.record):
                yield from self._stage_for_later_slots(manifest, planned.record)
            else:
                self.sender.ledger.save(planned.record)
                self._raise_if_unanswered(planned)
                return planned

    def _needs_job_code_later(self, manifest: Manifest, record: Record) -> bool:
        is_scheduled = any(trigger.next_slot for trigger in record.triggers)
        return self.may_lack_job_code and is_scheduled and bool(manifest.job_files)

    def _stage_for_later_slots(self, manifest: Manifest, record: Record) -> Task[None]:
        """By the next slot, the source may be unable to give this version's job code."""
        self.sender.ledger.save(record.due_for_a_plan())  # so that it is visited again if the upload is cut off
        self.may_lack_job_code = False
        yield from self.sender.stage(manifest, manifest.job_files)

    def _next_action(self, planned: Plan) -> Action | None:
        for index, action in enumerate(planned.actions):
            if action.fingerprint not in self.sent:
                # A cluster ends only after every write before that has shown in EMR.
                return None if action.ends_cluster and index else action
        return None

    def _forget_stale_reads(self, action: Action) -> None:
        """Re-read the cluster after taking the rate-limit token, so that nothing delays the write."""
        _, _, situation = self.inputs()
        limits = dict.fromkeys(Part, STALE_SECONDS)
        if action.ends_cluster:
            limits |= {Part.CLUSTER: -1, Part.STEPS: -1}
        elif action.needs_fresh_look:
            limits[Part.CLUSTER if isinstance(action, Adopt) else Part.STEPS] = FRESH_SECONDS
        for seen in self.observed.values():
            seen.read = {part: at for part, at in seen.read.items() if situation.now - at <= limits[part]}

    def _send(self, ctx: Context, action: Action, values: dict[str, str]) -> Task[None]:
        try:
            error = self.sent[action.fingerprint] = yield from self.sender.send(ctx, action, values)
        except Throttled:
            self.throttles += 1
            if self.throttles == THROTTLED_ATTEMPTS:
                raise
            return
        if isinstance(error, Invalid):  # the cluster has most likely moved on since it was read
            outdated = set(Part)
        elif action.alters:
            outdated = {action.alters}
        else:  # steps that got no reply have to be looked for
            outdated = {Part.STEPS} if error else set()
        for seen in self.observed.values():
            seen.read = {part: at for part, at in seen.read.items() if part not in outdated}

    def _read(self, record: Record, need: Need, is_last_look: bool) -> Task[None]:
        seen = self.observed.setdefault(need.cluster_id, Observed(need.cluster_id))
        cluster = record.cluster
        settled_step = None
        if cluster and cluster.id == need.cluster_id and cluster.spec.immutable is not None:
            settled_step = cluster.cursor.settled_step
        yield from self.sender.emr.observe(seen, need.part, settled_step)
        if is_last_look and self.sender.emr.last_reply_age > FRESH_SECONDS:
            del seen.read[need.part]  # the loop was held up by the ledger, so it is asked for again
        if record.secret_ids:
            yield from self._keep_secrets_out_of_reasons(record, seen, need.part)

    def _keep_secrets_out_of_reasons(self, record: Record, seen: Observed, part: Part) -> Task[None]:
        """EMR's reason for a failure can quote an argument. If the secrets cannot be read, the reason is dropped."""
        cluster = seen.cluster
        failing = (ClusterState.TERMINATING, ClusterState.TERMINATED_WITH_ERRORS)
        cluster_failed = part is Part.CLUSTER and cluster is not None and cluster.state in failing
        step_failed = part is Part.STEPS and any(step.state is StepState.FAILED for step in seen.steps)
        if not (cluster_failed or step_failed):
            return
        learn = partial(self.sender.secrets.learn, record.secret_ids, (cluster and cluster.created_at) or 0)
        if (yield from self.sender.ask_secrets(learn)):
            return
        if cluster and cluster_failed:
            seen.cluster = replace(cluster, reason="")
        else:
            seen.steps = [replace(step, reason="") if step.state is StepState.FAILED else step for step in seen.steps]

    def _raise_if_unanswered(self, planned: Plan) -> None:
        for action in planned.actions:
            if (error := self.sent.get(action.fingerprint)) and not isinstance(error, Invalid):
                raise error
