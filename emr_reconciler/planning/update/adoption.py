"""Records an adoption, once the cluster bears our tags. Steps that have already run there count as run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from emr_reconciler.digest import digest
from emr_reconciler.emr import to_request
from emr_reconciler.emr.flatten import leaves
from emr_reconciler.emr.observed import Observed, ObservedCluster, ObservedStep, Part
from emr_reconciler.emr.ownership import Ownership, Purpose
from emr_reconciler.emr.states import ACTIVE_STEP_STATES
from emr_reconciler.manifest.manifest import Step
from emr_reconciler.manifest.step_names import unique_step_names
from emr_reconciler.manifest.step_types import Resize
from emr_reconciler.planning.cluster.adopt import PARTS_TO_ADOPT, bears_our_tags, obstacle_to_adopting
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.diff import immutable
from emr_reconciler.planning.update.job_runs import new_job_run
from emr_reconciler.planning.update.step_runs import absorb_steps, as_listed
from emr_reconciler.planning.update.triggers import advance_triggers
from emr_reconciler.state.cluster import Cluster, Ending, Role, StepCursor, phase_on_first_sight
from emr_reconciler.state.events import EventKind
from emr_reconciler.state.record import Record
from emr_reconciler.state.run import Resolution, Run, RunState, Work


def note_adoption(ctx: Context) -> Record:
    wanted = ctx.manifest.lifecycle.adopt
    assert wanted
    for cluster in ctx.record.own_clusters:
        if cluster.id == wanted and cluster.ending not in (None, Ending.UNTAGGED):  # it was ours until it ended
            return replace(ctx.record, adopted=wanted)
    seen = ctx.seen_of(wanted)
    if ctx.unread(Part.CLUSTER, *PARTS_TO_ADOPT, of=wanted) or obstacle_to_adopting(ctx, seen):
        return ctx.record
    assert seen.cluster
    return take_over(ctx, seen) if bears_our_tags(ctx, seen.cluster) else ctx.record


def take_over(ctx: Context, seen: Observed) -> Record:
    assert seen.cluster
    ctx = ctx.with_record(advance_triggers(ctx))
    was_ours = ctx.record.cluster is not None and ctx.record.cluster.id == seen.cluster_id
    if not ctx.record.open_cluster:
        ctx = ctx.with_record(_with_adopted_cluster(ctx, seen.cluster))
    launched = ctx.cluster.spec.immutable or immutable.as_reported(ctx.manifest, seen)
    cluster = replace(ctx.cluster, spec=replace(ctx.cluster.spec, immutable=launched), cursor=StepCursor())
    ctx = ctx.with_record(replace(ctx.record.with_cluster(cluster), adopted=seen.cluster_id, checked_at=ctx.now))
    if was_ours:  # otherwise its markers are another job flow's, and say nothing of this one's runIds or edits
        ctx = ctx.with_record(absorb_steps(ctx))
    ctx = ctx.with_record(ctx.record.with_runs(_claimed_steps(ctx, seen.steps)))
    record = absorb_steps(ctx)
    if job := record.job_run_on(ctx.cluster):
        names = dict.fromkeys(run.name for run in record.step_runs_on(ctx.cluster))
        record = record.with_runs([replace(job, steps=tuple(names))])
    return record


def does_the_same(step: Step, listed: ObservedStep) -> bool:
    if isinstance(step.work, Resize):
        return False
    declared = dict(leaves("", step.work))
    reported = dict(leaves("", to_request.jar_step_of(listed)))
    if declared.keys() != reported.keys():
        return False
    return all(to_request.could_be(text, reported[path]) for path, text in declared.items())


def _with_adopted_cluster(ctx: Context, described: ObservedCluster) -> Record:
    holder = Ownership.read(described.tags)
    is_a_job = ctx.manifest.transient and not described.keep_alive
    cluster = Cluster(
        token=holder.token if holder and holder.token else digest(described.id),
        name=described.name,
        purpose=Purpose.JOB if is_a_job else Purpose.LONG_RUNNING,
        sent_at=described.created_at or ctx.now,
        role=Role.CURRENT,
        phase=phase_on_first_sight(described.state),
        id=described.id,
        emr_state=described.state,
        run_key=ctx.record.job_trigger.key if is_a_job else "",
        work_digest=ctx.manifest.work_digest,
        revision=ctx.situation.revision,
        log_uri=described.log_uri,
    )
    record = ctx.record.with_new_cluster(cluster)
    if is_a_job:
        record = record.with_runs([new_job_run(record, cluster, RunState.PENDING)])
    return record.with_events(ctx.event(EventKind.ADOPTED, f"took over {described.id}"))


def _claimed_steps(ctx: Context, listed: Sequence[ObservedStep]) -> Iterator[Run]:
    """A declared step is matched by the name that `import` gives it, or else by what it does."""
    record = ctx.record
    taken = {run.step_id for run in record.runs}
    by_name = dict(zip(unique_step_names([each.name for each in listed]), listed, strict=True))
    declared_names = {step.name for step in ctx.manifest.steps}
    spare = {name: each for name, each in by_name.items() if each.id not in taken and name not in declared_names}
    for step in ctx.manifest.steps:
        trigger = record.step_trigger(step.declared.name)
        if not trigger.armed or record.step_attempts(step.name, trigger.key):
            continue
        match = by_name.get(step.name)
        if match is None:
            alike = next((name for name, each in spare.items() if does_the_same(step, each)), None)
            match = spare.pop(alike) if alike else None
        if match is None:
            continue
        # A step that the record has under another runId or slot is not this run.
        if match.id in taken and (trigger.run_id or trigger.slot or match.state in ACTIVE_STEP_STATES):
            continue
        work = Work.SETUP_STEP if step.setup else Work.STEP
        run = Run(work, step.name, trigger.key, step.digest, RunState.PENDING, match.created_at or ctx.now)
        run = as_listed(ctx, replace(run, step_id=match.id, cluster_token=ctx.cluster.token), match)
        if not run.is_open and run.state is not RunState.SUCCEEDED:
            run = replace(run, resolution=Resolution.SKIP)  # a failure from before our time needs nobody
        yield run
