"""The plan for one job flow: a pure function of its manifest, its record and what was observed."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

from emr_reconciler.digest import digest
from emr_reconciler.emr.observed import Observed
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.planning import adoption, clusters, ending, holds, jobs, learning, outages, pausing, steps, triggers
from emr_reconciler.planning.actions import Action, Plan
from emr_reconciler.planning.draft import Draft, Guard, Situation
from emr_reconciler.state.record import DISMISS_CLAIMS, Applied, Loss, Record, Status

KEPT_EVENTS = 50
KEPT_LAUNCHES = 20
KEPT_SLOTS = 10
ADOPTION_RETRY = 1800


def plan(manifest: Manifest | None, record: Record, observed: Mapping[str, Observed], situation: Situation) -> Plan:
    draft = Draft(manifest, record, observed, situation)
    _note_presence(draft)
    draft.decided = _is_searched(draft) and learning.catch_up(draft)
    if draft.decided:
        _decide(draft)
    outages.report(draft)
    actions = pausing.actions_to_send(draft)
    _summarise(draft, actions, inputs_digest(manifest, draft.record, situation.guard))
    _forget_the_oldest(draft.record)
    return Plan(draft.record, actions, tuple(draft.needs))


def inputs_digest(manifest: Manifest | None, record: Record | None, guard: Guard) -> str:
    """While this and the cluster stay the same, so does the plan."""
    if manifest:  # a broken file elsewhere, or --prune, is no cause to look at it
        dispute = guard.dispute and guard.dispute.text
        return (
            f"{manifest.digest}.{_digest(guard.may_end, guard.approval, guard.renamed_from, guard.last_valid, dispute)}"
        )
    if record and record.left_at and not record.open_cluster:  # nothing in the source can matter to it any more
        return ".removed"
    return f".{_digest(repr(guard))}"


@lru_cache(maxsize=256)
def _digest(*values: object) -> str:
    return digest(*values, length=8)


def _is_searched(draft: Draft) -> bool:
    """A record that was lost must have all its clusters back before it learns from any, since their order matters."""
    if waits := draft.declared and draft.record.awaits_search:
        draft.report("waiting", "its record was lost, and is being rebuilt from EMR")
        draft.provisional = True
    return not waits


def _decide(draft: Draft) -> None:
    if not draft.declared:
        ending.orphan(draft)
    elif dispute := draft.guard.dispute:
        draft.report("blocked", dispute.text, DISMISS_CLAIMS if dispute.can_be_dismissed else None)
    elif draft.manifest.lifecycle.suspend:
        draft.report("note", "suspended: nothing is changed until lifecycle.suspend is removed")
    elif not draft.record.renamed_from and adoption.pending(draft):
        draft.waits_until(draft.now + ADOPTION_RETRY)  # what stands in its way is on a cluster that we do not watch
    elif draft.manifest.lifecycle.state == "absent":
        ending.absent(draft)
    else:
        triggers.advance(draft)
        if not holds.whole_job_flow(draft):
            (jobs if draft.manifest.transient else clusters).converge(draft)


def _note_presence(draft: Draft) -> None:
    """Keep what is needed once the manifest is gone, and by commands that have no source."""
    record, guard = draft.record, draft.guard
    record.sending_until = None
    if not draft.declared:
        if guard.last_valid != "missing":
            record.applied = None
        if not guard.distrust:
            record.left_at = record.left_at or draft.now
        return
    manifest = draft.manifest
    record.name, record.left_at = manifest.name, None
    if not record.declared and draft.situation.head.rebuilding:
        record.loss = record.loss or Loss("ledger")
    if not record.declared and guard.dispute:  # until that is settled, it may be another ledger's job flow
        return
    record.declared = True
    if not record.applied or (record.applied.digest, record.applied.file) != (manifest.digest, manifest.file):
        record.applied = Applied(
            manifest.digest,
            manifest.file,
            manifest.masked_document(),
            {name: file.path for name, file in manifest.job_files.items()},
        )
    record.revision, record.work_digest = draft.situation.revision, manifest.work_digest
    record.suspended, record.absent = manifest.lifecycle.suspend, manifest.lifecycle.state == "absent"
    record.transient, record.drain_timeout = manifest.transient, manifest.lifecycle.drain_timeout
    record.secret_ids = sorted({*record.secret_ids, *manifest.secret_ids})
    if record.renamed_from != "" and (guard.renamed_from or not guard.may_be_outdated):
        record.renamed_from = guard.renamed_from


def _summarise(draft: Draft, actions: tuple[Action, ...], inputs: str) -> None:
    record = draft.record
    if not draft.needs:
        if record.open_cluster and (draft.audited or draft.situation.audit):
            record.audited_at = draft.now
        if draft.audited:
            record.audited_digest = "" if draft.unsettled else draft.manifest.digest
        if draft.decided and not actions and not record.renamed_from:
            record.verdict = None
        if draft.decided:
            if not outages.hides_the_manifest(draft):  # an outage does not start a wait again
                record.timers = {name: since for name, since in record.timers.items() if name in draft.timers}
            _note_approval(draft)
    done, total = steps.progress(draft) if draft.declared else (record.status.steps_done, record.status.steps_total)
    record.status = Status(
        findings=list(dict.fromkeys(draft.findings)),
        changes=[*draft.held_changes, *(change for action in actions for change in action.changes)][:100],
        inputs="" if actions or draft.needs or draft.provisional else inputs,
        wake_at=draft.wake_at,
        poll=draft.poll,
        steps_done=done,
        steps_total=total,
        approval=draft.guard.dispute.approval if draft.guard.dispute else draft.guard.approval,
    )


def _note_approval(draft: Draft) -> None:
    """Neither the need for an approval nor the approval outlives its cause."""
    record, guard = draft.record, draft.guard
    if guard.may_end:
        record.awaits_approval = bool(guard.approval)
    elif draft.declared or not guard.distrust:
        record.approved, record.awaits_approval = None, False


def _forget_the_oldest(record: Record) -> None:
    """A slot never comes back, so old ones can go. A runId can, so its outcome is kept for good."""
    del record.events[:-KEPT_EVENTS], record.past[:-KEPT_LAUNCHES]
    for _, key in sorted((run.slot, key) for key, run in record.runs.items() if run.slot)[:-KEPT_SLOTS]:
        del record.runs[key]
    newer: Counter[str] = Counter()
    kept = []
    for run in reversed(record.steps):
        newer[run.name] += bool(run.slot)
        if not run.slot or run.open or newer[run.name] <= KEPT_SLOTS:
            kept.append(run)
    record.steps = kept[::-1]
