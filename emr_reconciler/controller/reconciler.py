"""The pass that `--once`, `plan` and the daemon share.

source -> snapshot --+
ledger -> records ---+-> guards -> plan (pure) -> apply -> report
EMR    -> clusters --+
"""

import threading

import structlog

from emr_reconciler.aws.emr import Emr
from emr_reconciler.aws.errors import Unavailable
from emr_reconciler.aws.scheduler import Job, Task
from emr_reconciler.aws.secrets import Secrets
from emr_reconciler.aws.session import Aws
from emr_reconciler.aws.staging import Staging
from emr_reconciler.clock import Clock
from emr_reconciler.controller.agenda import Agenda
from emr_reconciler.controller.desired import Desired
from emr_reconciler.controller.flow import Flow
from emr_reconciler.controller.narration import narrate
from emr_reconciler.controller.sending import Sender
from emr_reconciler.controller.settings import Settings
from emr_reconciler.controller.survey import Survey, name_digest
from emr_reconciler.ledger.book import Ledger
from emr_reconciler.ledger.store import Conflict, LockTaken, StoreError
from emr_reconciler.model.actions import Plan
from emr_reconciler.model.manifest import Manifest
from emr_reconciler.model.problems import UserError
from emr_reconciler.model.record import Finding, Head, Record
from emr_reconciler.planning import guards
from emr_reconciler.planning.attention import Priority
from emr_reconciler.planning.draft import Guard, Situation
from emr_reconciler.sources.loading import Snapshot
from emr_reconciler.sources.tree import Source, SourceError

log = structlog.get_logger()

CONFLICT_ATTEMPTS = 3


class Reconciler:
    def __init__(self, source: Source, ledger: Ledger, aws: Aws, settings: Settings, clock: Clock) -> None:
        self.ledger, self.aws, self.settings, self.clock = ledger, aws, settings, clock
        self.desired, self.emr = Desired(source, settings), Emr(aws, clock, settings.quota_scale)
        staging = Staging(aws, settings.staging) if settings.staging else None
        self.sender = Sender(self.emr, ledger, Secrets(aws), staging, aws.region)
        self.agenda = Agenda(self.emr, ledger, settings, clock)
        self.survey: Survey | None = None
        self.plans: dict[str, Plan] = {}  # kept by a dry run only
        self.surveyed_at: float | None = None  # by this process, with the lock held ever since
        self._survey_job: Job | None = None
        self._conflicted = self._rejudge = False
        self._usual, self._guards = Guard(), dict[str, Guard]()

    def once(self, stop: threading.Event | None = None, courtesy: bool = True) -> None:
        """All that can be done now. `courtesy` also audits clusters that are not yet overdue."""
        try:
            for _ in range(CONFLICT_ATTEMPTS):
                self.begin()
                self.poll(self.agenda.audits_for_one_run(self.snapshot, courtesy))
                self.emr.scheduler.run(interrupt=stop)
                if self._awaits_own_launch() or self._rejudge:
                    self._judge()
                    self.poll(set())
                    self.emr.scheduler.run(interrupt=stop)
                if not self._conflicted:
                    return
        finally:
            self.emr.scheduler.cancel_all()

    def begin(self, fetch: bool = True) -> None:
        """Take in the ledger and the source. Tasks from the last pass carry on, with what is new."""
        self._conflicted, now = False, self.clock.now()
        if self.ledger.refresh():
            self.reset()
        self.ledger.check_scope(self.aws.account, self.aws.region, self.settings.owner)
        if fetch or self.desired.snapshot is None:
            self.desired.refresh(None if self.ledger.dry else self.ledger.head, now)
        self._bind(self.snapshot)
        self._usual = self.desired.guard
        self._judge()

    def poll(self, audits: set[str], background: bool = False) -> None:
        """Start on all that is due, and list the clusters to find out what else is."""
        self.agenda.open_round(audits, background)
        if self._survey_job is None or self._survey_job.done:
            in_background = background and self.surveyed_at is not None
            self._survey_job = self.emr.scheduler.spawn(self._run_survey(), Priority.INTENT, in_background)
        self.start_due()

    def start_due(self, listed: dict[str, str] | None = None) -> None:
        self.agenda.start_due(self.snapshot, self.guard, self._converge, listed, self._is_surveyed)

    def reset(self) -> None:
        """Drop all that this process assumes, since someone else may have been in charge."""
        self.emr.scheduler.cancel_all()
        self.surveyed_at = None

    @property
    def snapshot(self) -> Snapshot:
        assert self.desired.snapshot
        return self.desired.snapshot

    def guard(self, id: str) -> Guard:
        return self._guards.get(id, self._usual)

    def _is_surveyed(self, id: str) -> bool:
        """Whether EMR has been searched for this job flow's clusters."""
        head, manifest = self.ledger.head, self.snapshot.manifests.get(id)
        if self.surveyed_at is None or head is None:
            return False
        unread = head.unread_names if manifest and id not in self.ledger.records else ()
        return not (manifest and unread and name_digest(manifest.cluster_name) in unread)

    def _judge(self) -> None:
        self._rejudge = False
        self._guards = guards.judge(self.snapshot.manifests, self.ledger.records, self._usual, self.clock.now())

    def _bind(self, snapshot: Snapshot) -> None:
        ledger = self.ledger
        if ledger.head is None:
            if not snapshot.manifests:  # a mistyped path must not become the ledger's one source
                found = "\n".join(self.desired.problems)
                raise SourceError(found or f"{self.desired.source.label} holds no JobFlow manifests; check the path")
            ledger.save_head(Head(self.aws.account, self.aws.region, self.settings.owner, snapshot.identity))
        assert ledger.head
        rebuilt = not snapshot.problems and all(id in ledger.records for id in snapshot.manifests)
        ledger.update_head(
            source=snapshot.identity,
            revision=snapshot.revision,
            audit_interval=self.settings.audit_interval,
            problems=self.desired.problems[:100],
            lost=ledger.head.lost and not (rebuilt and ledger.head.surveyed_at),
        )

    def _run_survey(self) -> Task[None]:
        self.survey = Survey(self.emr, self.ledger, self.snapshot, self.settings, self.clock)
        self.surveyed_at = (yield from self.survey.run(self.start_due)) or self.surveyed_at
        self.agenda.survey_done()
        self._judge()
        self.start_due()

    def _awaits_own_launch(self) -> bool:
        launched = {write.job_flow for write in self.sender.writes if write.verb == "launch"}
        return any((cluster := self.ledger.records[id].open_cluster) and cluster.id is None for id in launched)

    def _inputs(self, id: str) -> tuple[Manifest | None, Record, Situation]:
        head, manifest = self.ledger.head, self.snapshot.manifests.get(id)
        assert head
        situation = Situation(
            self.clock.now(),
            self.snapshot.revision,
            self.settings.owner,
            self.guard(id),
            self.settings.settle,
            self.surveyed_at if self._is_surveyed(id) else None,
            audit=id in self.agenda.audits,
            redactor=self.sender.secrets.redactor,
        )
        return manifest, self.ledger.records.get(id) or Record(id, id, amnesia=head.lost), situation

    def _converge(self, id: str) -> Task[None]:
        """One job flow's failure spares the others, unless no call at all can succeed."""
        before, failed = self._inputs(id)[1], True
        try:
            planned = yield from Flow(self.sender, lambda: self._inputs(id)).converge(self.ledger.dry)
            failed = False
            if self.ledger.dry:
                self.plans[id] = planned
        except Conflict:  # `resolve`, or a rival: read the ledger again before doing more
            self._conflicted = True
        except (Unavailable, StoreError, LockTaken):
            raise
        except UserError as error:
            self._record_error(id, str(error))
        except Exception as error:
            log.error("internal error", job_flow=id, exc_info=True)
            self._record_error(id, f"internal error ({type(error).__name__}); please report it, with the log")
        self.agenda.visited(id, failed and not self._conflicted)
        manifest, after, _ = self._inputs(id)
        if self.settings.narrate:
            narrate(before, after)
        # A cluster that was only just recovered or adopted has not been through the guards.
        self._rejudge |= guards.unjudged(manifest, after, self.guard(id))

    def _record_error(self, id: str, error: str) -> None:
        manifest, record, _ = self._inputs(id)
        record, message = record.copy(), self.sender.redact(manifest, error)
        kept = [finding for finding in record.status.findings if finding.kind != "error"]
        record.status.findings, record.status.inputs = [Finding("error", message), *kept], ""
        try:
            self.ledger.save(record)
        except Conflict:
            self._conflicted = True
