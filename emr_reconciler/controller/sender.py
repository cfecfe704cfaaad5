"""Carries out one action: store the intent, send once, store the answer."""

import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import structlog

from emr_reconciler.aws.emr import Emr
from emr_reconciler.aws.errors import AwsError, Invalid, Refusal
from emr_reconciler.aws.scheduler import Task, result_of
from emr_reconciler.aws.secrets import Secrets
from emr_reconciler.aws.staging import Staging
from emr_reconciler.emr.operations import Operation
from emr_reconciler.ledger.ledger import Ledger
from emr_reconciler.ledger.store import LockTaken
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.placeholders import SECRET, STAGED_FILE, fill, find
from emr_reconciler.planning.actions import Action
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.update import intents
from emr_reconciler.state.events import EventKind
from emr_reconciler.state.record import Record
from emr_reconciler.workers import Lane

T = TypeVar("T")

log = structlog.get_logger()


@dataclass(frozen=True)
class Write:
    """A write that reached EMR, or may have."""

    job_flow: str
    verb: EventKind
    operation: Operation
    reason: str


@dataclass
class Sender:
    emr: Emr
    ledger: Ledger
    secrets: Secrets
    staging: Staging | None
    region: str
    writes: list[Write] = field(default_factory=list)

    def prepare(self, manifest: Manifest | None, action: Action) -> Task[dict[str, str]]:
        """Upload job code and read secrets, ahead of the last look at the cluster. Returns the placeholders' values."""
        payload = [action.params, *(due.step.work for due in action.due_steps)]
        values = {"region": self.region}
        for reference in find(SECRET, payload):
            values[f"secrets.{reference}"] = yield from self.ask_secrets(partial(self.secrets.value, reference))
        if self.staging and manifest:
            values["staging"] = self.staging.url
            yield from self.stage(manifest, find(STAGED_FILE, payload))
        return values

    def stage(self, manifest: Manifest, names: Iterable[str]) -> Task[None]:
        if self.staging:
            uploads = [self.staging.ensure(name, manifest.job_files[name]) for name in names]
            yield from self.emr.scheduler.side_by_side(uploads)

    def ask_secrets(self, call: Callable[[], T]) -> Task[T]:
        return result_of(self.emr.scheduler.workers.submit(Lane.LOOK_UPS, call))

    def send(self, ctx: Context, action: Action, values: dict[str, str]) -> Task[AwsError | None]:
        """Returns the error, if EMR found the request invalid or its answer is unknown. Other refusals are raised."""
        record = ctx.record
        at = ctx.situation
        intended, params = intents.intend(ctx, action, secrets.token_hex(8))
        # Nothing is yielded between the intent and the request, so no other task runs in between.
        self._store_intent(intended)
        stored = self.ledger.records.get(record.id)
        write = Write(record.id, action.verb, action.operation, action.reason)
        told = log.bind(
            job_flow=record.id, operation=action.operation.value, reason=action.reason, revision=at.revision
        )
        try:
            reply = yield from self.emr.send(action.operation, fill(params, values.get), record.id)
        except Invalid as error:
            message = ctx.redact(str(error))
            self.ledger.save(intents.refused(ctx, action, message), over=stored)
            told.warning("EMR refused the request", error=message)
            return error
        except Refusal:
            self.ledger.save(record, over=stored)
            raise
        except AwsError as error:
            self.writes.append(write)
            told.warning("no answer from EMR; the request is not sent again blindly", error=ctx.redact(str(error)))
            return error
        self.writes.append(write)
        record = intents.accepted(intended, action, reply, at.now)
        told.info(action.verb.value, cluster=record.cluster.id if record.cluster else action.params.get("ResourceId"))
        self.ledger.save(record, over=stored)
        return None

    def _store_intent(self, intended: Record) -> None:
        """If a rival has touched the record, the swap fails and nothing is sent."""
        if not self.ledger.store.holds_lock():
            raise LockTaken("another controller, which took it over during this pass")
        self.ledger.save(intended)
