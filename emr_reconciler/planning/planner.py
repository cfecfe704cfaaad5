"""The plan for one job flow: a pure function of its manifest, its record and what was read from EMR."""

from collections.abc import Mapping
from dataclasses import dataclass

from emr_reconciler.emr.observed import Observed
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.planning import long_running, outages, policy, transient
from emr_reconciler.planning.actions import Action
from emr_reconciler.planning.cluster import adopt, terminate
from emr_reconciler.planning.cluster.progress import report_duplicates
from emr_reconciler.planning.context import Context, Situation
from emr_reconciler.planning.decision import Conclusions, Decision, FollowUp, Need
from emr_reconciler.planning.runs import schedules, step_list
from emr_reconciler.planning.stance import Stance, stance
from emr_reconciler.planning.update.conclusion import conclude
from emr_reconciler.planning.update.sequence import update_record
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.state.record import Record


@dataclass(frozen=True)
class Plan:
    """While there are `needs`, it covers only the parts of the cluster that were read."""

    record: Record  # with what was learned, and with the findings in its status
    actions: tuple[Action, ...] = ()
    needs: tuple[Need, ...] = ()


def plan(manifest: Manifest | None, record: Record, observed: Mapping[str, Observed], situation: Situation) -> Plan:
    ctx = Context(manifest, record, observed, situation)
    record, waiting_for = update_record(ctx)
    ctx = ctx.with_record(record)
    decision = Decision.of(waiting_for or decide(ctx))
    decision += Decision.of(outages.report(ctx, decision))
    decision = policy.apply(ctx, decision)
    return Plan(conclude(ctx, decision, decided=not waiting_for), decision.actions, decision.needs)


def decide(ctx: Context) -> Conclusions:
    """Everything that follows from a record that is up to date."""
    yield from report_duplicates(ctx)
    if step_list.is_under_way(ctx):
        yield FollowUp.POLL
    match stance(ctx):
        case Stance.ORPHANED:
            yield from terminate.orphaned(ctx)
        case Stance.DISPUTED:
            assert ctx.guard.dispute
            yield ctx.guard.dispute.finding
        case Stance.SUSPENDED:
            message = "suspended: nothing is changed until lifecycle.suspend is removed"
            yield Finding(Kind.NOTE, Reason.SUSPENDED, ctx.record.id, message)
        case Stance.ADOPTING:
            yield from adopt.converge(ctx)
        case Stance.ABSENT:
            yield from adopt.report_conflict(ctx)
            yield from terminate.absent(ctx)
        case Stance.LOOKS_RENAMED:
            yield from schedules.report(ctx)
            yield _rename_hold(ctx)
        case Stance.MANAGED:
            yield from adopt.report_conflict(ctx)
            yield from schedules.report(ctx)
            yield from transient.converge(ctx) if ctx.manifest.transient else long_running.converge(ctx)


def _rename_hold(ctx: Context) -> Finding:
    assert ctx.record.likely_rename
    old_id = ctx.record.likely_rename.old_id
    remedy = (
        f"to keep its cluster and history, set `metadata.id: {old_id}`. Otherwise {ctx.retry_command} runs it as new, "
        f"and {ctx.skip_command} takes its work as done"
    )
    return Finding(Kind.HELD, Reason.LOOKS_RENAMED, old_id, f"this looks like {old_id!r}, renamed", remedy)
