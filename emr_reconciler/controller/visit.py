"""Converges one job flow: plan, then read what the plan lacks or do what it says, until it says no more."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from emr_reconciler.aws.emr import THROTTLED_ATTEMPTS
from emr_reconciler.aws.errors import AwsError, Invalid, Throttled
from emr_reconciler.aws.scheduler import Task
from emr_reconciler.controller.sender import Sender
from emr_reconciler.emr.observed import Observed, Part
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.planning.actions import Action, Plan
from emr_reconciler.planning.draft import Situation
from emr_reconciler.planning.planner import plan
from emr_reconciler.state.record import Record

FRESH_SECONDS = 2
STALE_SECONDS = 60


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
        has_turn: Action | None = None  # the action whose quota token we hold
        values: dict[str, str] = {}
        awaited_fetch_for: set[bool] = set()  # actions that end the cluster, and those that do not
        while True:
            manifest, record, situation = self.inputs()
            planned = plan(manifest, record, self.observed, situation)
            action = None if dry else self._next_action(planned)
            if action and has_turn and action.fingerprint == has_turn.fingerprint:
                has_turn = None
                yield from self._send(planned.record, manifest, action, values, situation)
            elif action and action.ends_cluster not in awaited_fetch_for:
                awaited_fetch_for.add(action.ends_cluster)
                yield from self.await_fetch(action.ends_cluster)
            elif action:
                values = yield from self.sender.prepare(manifest, action)
                yield action.operation
                has_turn = action
                self._forget_stale(action)
            elif planned.needs:
                is_last_look = bool(has_turn and has_turn.needs_fresh_look)
                yield from self._read(planned.record, *planned.needs[0], is_last_look)
            elif manifest and not dry and self._needs_job_code_later(manifest, planned.record):
                yield from self._stage_for_later_slots(manifest, planned.record)
            else:
                self.sender.ledger.save(planned.record)
                self._raise_if_unanswered(planned)
                return planned

    def _needs_job_code_later(self, manifest: Manifest, record: Record) -> bool:
        scheduled = any(trigger.next_slot for trigger in record.triggers.values())
        return self.may_lack_job_code and scheduled and bool(manifest.job_files)

    def _stage_for_later_slots(self, manifest: Manifest, record: Record) -> Task[None]:
        """By the next slot, the source may be unable to give this version's job code."""
        record.status.inputs = ""  # so that the job flow is visited again if the upload is cut off
        self.sender.ledger.save(record)
        self.may_lack_job_code = False
        yield from self.sender.stage(manifest, manifest.job_files)

    def _next_action(self, planned: Plan) -> Action | None:
        for index, action in enumerate(planned.actions):
            if action.fingerprint not in self.sent:
                # A cluster ends only after everything before that has shown in EMR.
                return None if action.ends_cluster and index else action
        return None

    def _forget_stale(self, action: Action) -> None:
        """With its turn in hand, the write follows the second look without a wait."""
        now = self.inputs()[2].now
        limits = dict.fromkeys(Part, STALE_SECONDS)
        if action.ends_cluster:
            limits |= {Part.CLUSTER: -1, Part.STEPS: -1}
        elif action.needs_fresh_look:
            limits[Part.CLUSTER if action.verb == "adopt" else Part.STEPS] = FRESH_SECONDS
        for seen in self.observed.values():
            seen.read = {part: at for part, at in seen.read.items() if now - at <= limits[part]}

    def _send(
        self, record: Record, manifest: Manifest | None, action: Action, values: dict[str, str], at: Situation
    ) -> Task[None]:
        try:
            error = self.sent[action.fingerprint] = yield from self.sender.send(record, manifest, action, values, at)
        except Throttled:
            self.throttles += 1
            if self.throttles == THROTTLED_ATTEMPTS:
                raise
            return
        # After a refusal, the cluster has most likely moved on since it was read.
        changed = set(Part) if isinstance(error, Invalid) else {action.alters or (Part.STEPS if error else None)}
        for seen in self.observed.values():
            seen.read = {part: at for part, at in seen.read.items() if part not in changed}

    def _read(self, record: Record, cluster_id: str, part: Part, is_last_look: bool) -> Task[None]:
        seen = self.observed.setdefault(cluster_id, Observed(cluster_id))
        own = record.cluster and record.cluster.id == cluster_id and record.baseline.fixed is not None
        yield from self.sender.emr.observe(seen, part, record.baseline.settled_step if own else None)
        if is_last_look and self.sender.emr.last_reply_age > FRESH_SECONDS:
            del seen.read[part]  # the loop was held up by the ledger, so it is asked for again
        items = seen.steps if part is Part.STEPS else [seen.cluster] if part is Part.CLUSTER and seen.cluster else []
        failed = [item for item in items if item.state in ("FAILED", "TERMINATING", "TERMINATED_WITH_ERRORS")]
        created_at = (seen.cluster and seen.cluster.time("Creation")) or 0
        learn = partial(self.sender.secrets.learn, record.secret_ids, created_at)
        if failed and record.secret_ids and not (yield from self.sender.ask_secrets(learn)):
            for item in failed:  # EMR's text can quote an argument, and we cannot tell which part is the secret
                item.raw["Status"] = {key: item.status.get(key, {}) for key in ("State", "Timeline")}

    def _raise_if_unanswered(self, planned: Plan) -> None:
        for action in planned.actions:
            if (error := self.sent.get(action.fingerprint)) and not isinstance(error, Invalid):
                raise error
