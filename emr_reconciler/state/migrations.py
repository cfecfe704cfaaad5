"""Reads the documents of format 1, which release 0.1.0 wrote. That format leaves out every field at its default.

A document is converted as it is read, and stored in the new format when it next changes. So a ledger may hold both
formats for good, and no crash can leave it half migrated. The head is stored first, which stops older controllers.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from emr_reconciler.aliases import Json
from emr_reconciler.emr.ownership import Purpose, format_1_origin
from emr_reconciler.emr.states import ClusterState, EndCode
from emr_reconciler.state.cluster import (
    Approval,
    Cluster,
    Ending,
    LaunchedSpec,
    Phase,
    Role,
    StepCursor,
    Wait,
    WaitKind,
    phase_on_first_sight,
)
from emr_reconciler.state.events import Event, EventKind
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.state.head import FORMAT, Head
from emr_reconciler.state.history import HistoryBatch
from emr_reconciler.state.record import (
    Declared,
    LastValid,
    LaunchFailures,
    Loss,
    Lost,
    PendingWrite,
    Record,
    Rename,
    RenameState,
    StepEdit,
)
from emr_reconciler.state.run import Cause, Resolution, Run, RunState, Work
from emr_reconciler.state.status import Change, Status
from emr_reconciler.state.trigger import Trigger

_CREATION_MARGIN = 1200  # EMR's time for a cluster's creation is a little after ours for its launch
_JOB = ""  # the name of a whole job's trigger
_STEP_STATES = {
    "SENDING": RunState.SENDING,
    "PENDING": RunState.PENDING,
    "RUNNING": RunState.RUNNING,
    "CANCEL_PENDING": RunState.CANCELLING,
    "COMPLETED": RunState.SUCCEEDED,
    "FAILED": RunState.FAILED,
    "CANCELLED": RunState.STOPPED,
    "NOT_RUN": RunState.NOT_STARTED,
    "UNKNOWN": RunState.UNKNOWN,
}
_RENAME_STATES = {None: RenameState.SUSPECTED, "retry": RenameState.RUN_AS_NEW, "skip": RenameState.TAKE_AS_DONE}
_WAITS = {
    "removed": WaitKind.REMOVAL_GRACE,
    "edited": WaitKind.EDIT_GRACE,
    "draining": WaitKind.DRAIN,
    "unknown": WaitKind.UNKNOWN_TO_EMR,
}
_CAPACITY_PATH = re.compile(r"instances\.instance(?:Groups|Fleets)\[.*?\](?=[. ])")
# Format 1 stored a failed job's reason in place of its cluster's, with EMR's own in brackets at the end.
_JOB_FAILURE = "step "
_EMR_REASON = re.compile(r"\(([A-Z_]+: .*)\)$| never ran: (.*)$", re.DOTALL)


def head_from_format_1(old: Json, records: Mapping[str, Record | None], new_id: str) -> Head:
    """Format 1 tags name no ledger, and are never rewritten. So the head notes how far each job flow's are ours."""
    discovered_at = old.get("surveyed_at")
    inherited = {}
    for id, record in records.items():
        if record is None:  # it is damaged, which stopped the old controller after its last pass
            inherited[format_1_origin(id)] = (discovered_at or 0) + _CREATION_MARGIN
        elif record.cluster:
            inherited[format_1_origin(id)] = record.cluster.sent_at + _CREATION_MARGIN
    return Head(
        account=old["account"],
        region=old["region"],
        owner=old["owner"],
        source=old["source"],
        id=new_id,
        revision=old.get("revision", ""),
        inherited=inherited,
        discovered_at=discovered_at,
        foreign_clusters=old.get("strangers", []),
        unread_names=dict.fromkeys(old.get("unread_names", ()), float(old.get("unread_until", 0))),
        last_sent={id: record.last_sent if record else 0 for id, record in records.items()},
        rebuilding=old.get("lost", False),
        audit_interval=old.get("audit_interval", 0),
        looked_at=discovered_at or 0,
        problems=old.get("problems", []),
        alerted=old.get("alerted", {}),
    )


def record_from_format_1(old: Json) -> Record:
    current = old.get("cluster")
    clusters = [_cluster(launch, Role.PAST) for launch in old.get("past", ())]
    if current:
        clusters.append(_current_cluster(old))
    triggers = {name: Trigger(**trigger) for name, trigger in old.get("triggers", {}).items()}
    job_runs, earlier_job_runs = _job_runs(old)
    failures = old.get("failed_launches")
    return Record(
        id=old["id"],
        name=old["name"],
        format=FORMAT,
        declared=_declared(old) if old.get("declared") else None,
        removed_at=old.get("left_at"),
        clusters=(*clusters, *map(_found_cluster, old.get("found", ()))),
        adopted=old.get("adopted"),
        pending_writes={fingerprint: PendingWrite(**each) for fingerprint, each in old.get("attempts", {}).items()},
        launch_failures=LaunchFailures(**failures) if failures else None,
        runs=(*job_runs, *map(_step_run, old.get("steps", ()))),
        job_trigger=triggers.get(_JOB, Trigger()),
        step_triggers={name: trigger for name, trigger in triggers.items() if name != _JOB},
        step_edits={
            step["name"]: StepEdit(step.get("edited_to"), step.get("left_at"))
            for step in old.get("steps", ())
            if "edited_to" in step or "left_at" in step
        },
        loss=Loss(Lost.LEDGER) if old.get("amnesia") else None,
        rename=_rename(old),
        last_sent=current["sent_at"] if current and "id" in current else 0,
        sending_until=old.get("sending_until"),
        checked_at=old.get("checked_at"),
        status=_status(old.get("status", {})),
        events=tuple(
            Event(event["at"], EventKind(event["kind"]), event["text"], event["revision"])
            for event in old.get("events", ())
        ),
        outbox=HistoryBatch(runs=tuple(earlier_job_runs)),
    )


def _declared(old: Json) -> Declared:
    manifest_digest = old.get("status", {}).get("inputs", "").partition(".")[0]
    return Declared(
        revision=old.get("revision", ""),
        work_digest=old.get("work_digest", ""),
        transient=old.get("transient", False),
        suspended=old.get("suspended", False),
        absent=old.get("absent", False),
        drain_timeout=old.get("drain_timeout"),
        secret_ids=tuple(old.get("secret_ids", ())),
        last_valid=None if "left_at" in old else LastValid(manifest_digest, file=""),
    )


def _resolution(old: Json) -> Resolution | None:
    return Resolution(old["verdict"]) if "verdict" in old else None


def _rename(old: Json) -> Rename | None:
    old_id = old.get("renamed_from")
    if old_id is None:
        return None
    return Rename(old_id, _RENAME_STATES[old.get("verdict")] if old_id else RenameState.SETTLED)


def _status(old: Json) -> Status:
    return Status(
        findings=tuple(map(_finding, old.get("findings", ()))),
        changes=tuple(Change(**change) for change in old.get("changes", ())),
        inputs=old.get("inputs", ""),
        recheck_at=old.get("wake_at"),
        poll=old.get("poll", False),
        steps_done=old.get("steps_done", 0),
        steps_total=old.get("steps_total", 0),
        approval=old.get("approval"),
    )


def _finding(old: Json) -> Finding:
    """Those that `resolve --retry` applies to need their code at once. The next plan replaces all the others."""
    kind = Kind(old["kind"])
    text = old["text"]
    retry = old.get("retry")
    if not retry:
        return Finding(kind, Reason.UNSPECIFIED, "", text, occurrence=old.get("about", ""))
    message, _, remedy = text.partition("; ")
    if retry == "launch":
        code = Reason.TAGS_REMOVED if kind is Kind.BLOCKED else Reason.ENDED_WHILE_IDLE
        return Finding(kind, code, "", message, remedy)
    if retry == "resize":
        return Finding(kind, Reason.CAPACITY_SUSPENDED, text.partition(" is suspended")[0], message, remedy)
    return Finding(kind, Reason.WRITE_REFUSED, "", message, remedy, occurrence=retry)


def _cluster(launch: Json, role: Role) -> Cluster:
    state = launch.get("state", "SENDING")
    emr_state = ClusterState.__members__.get(state)
    if launch.get("closed"):
        phase = Phase.ENDED
    else:
        phase = phase_on_first_sight(emr_state) if emr_state else Phase.SENDING
    reason = launch.get("reason", "")
    code = reason.partition(":")[0]
    if reason.startswith(_JOB_FAILURE):
        quoted = _EMR_REASON.search(reason)
        reason = (quoted[1] or quoted[2]) if quoted else ""
        code = reason.partition(":")[0] or EndCode.STEP_FAILURE
    return Cluster(
        token=launch["token"],
        name=launch["name"],
        purpose=Purpose(launch["mode"]),
        sent_at=launch["sent_at"],
        role=role,
        phase=phase,
        id=launch.get("id"),
        emr_state=emr_state,
        run_key=launch.get("run_key", ""),
        work_digest=launch.get("work_digest", ""),
        revision=launch.get("revision", ""),
        log_uri=launch.get("log_uri"),
        ready_at=launch.get("ready_at"),
        terminated_for=launch.get("ended_for"),
        ending=Ending(state) if phase is Phase.ENDED else None,
        ended_at=launch.get("ended_at"),
        end_code=EndCode.__members__.get(code),
        reason=reason,
        launch_failure=reason if _was_a_failed_launch(launch) else None,
    )


def _was_a_failed_launch(launch: Json) -> bool:
    return launch.get("outcome") == "failed" and not launch.get("reason", "").startswith(_JOB_FAILURE)


def _current_cluster(old: Json) -> Cluster:
    cluster = _cluster(old["cluster"], Role.CURRENT)
    baseline = old.get("baseline", {})
    waits = tuple(
        Wait(_WAITS[name.partition(":")[0]], since, name.partition(":")[2])
        for name, since in old.get("timers", {}).items()
    )
    if cluster.is_active and any(wait.kind is WaitKind.DRAIN for wait in waits):
        cluster = cluster.advance(Phase.DRAINING)
    if cluster.id and old.get("approved") == cluster.id:
        approval = Approval.GIVEN
    else:
        approval = Approval.AWAITED if old.get("awaits_approval") else Approval.NOT_NEEDED
    if _resolution(old) is Resolution.RETRY and not old.get("renamed_from"):  # it was one flag for all of these
        if cluster.phase is Phase.ENDED:
            cluster = replace(cluster, resolution=Resolution.RETRY)
        else:
            paths = {path[0] for leaf in baseline.get("fixed", ()) if (path := _CAPACITY_PATH.match(leaf))}
            cluster = replace(cluster, capacity_retries=tuple(sorted(paths)))
    spec = LaunchedSpec(
        immutable=baseline.get("fixed"),
        partly_reported=baseline.get("from_echo", False),
        manifest_digest=baseline.get("manifest_digest", ""),
        applied=baseline.get("applied", {}),
        tag_keys=tuple(baseline.get("tag_keys", ())),
        resized={group: (declared, count) for group, (declared, count) in baseline.get("resized", {}).items()},
        protected=baseline.get("protected", False),
        has_idle_timeout=baseline.get("idle_policy", False),
        idle_guard_removed=baseline.get("idle_guard_gone", False),
    )
    return replace(
        cluster,
        spec=spec,
        cursor=StepCursor(baseline.get("settled_step"), baseline.get("unread", False)),
        awaited_by=baseline.get("launched_for"),
        size=baseline.get("size"),
        audited_at=old.get("audited_at"),
        audited_digest=old.get("audited_digest", ""),
        waits=waits,
        approval=approval,
    )


def _found_cluster(found: Json) -> Cluster:
    state = ClusterState.STARTING if found["live"] else ClusterState.TERMINATED
    return Cluster(
        token=found["token"],
        name=found["name"],
        purpose=Purpose(found["mode"]),
        sent_at=found["created_at"],
        role=Role.DUPLICATE if found["copy"] else Role.FOUND,
        phase=phase_on_first_sight(state),
        id=found["id"],
        emr_state=state,
        run_key=found["run_key"],
        work_digest=found["work_digest"],
    )


def _step_run(step: Json) -> Run:
    state = _STEP_STATES[step["state"]]
    limit = step.get("timed_out_after")
    if step.get("resize"):
        work = Work.RESIZE_STEP
    else:
        work = Work.SETUP_STEP if step.get("setup") else Work.STEP
    cancelled_for = None
    if limit:
        cancelled_for = Cause.TIMED_OUT
    elif step.get("withdrawn"):
        cancelled_for = Cause.WITHDRAWN
    cause = None  # it was kept only in words, except for holds
    if state is RunState.UNKNOWN and not step.keys() & {"token", "step_id"}:
        cause = Cause.LOOKS_RENAMED if step.get("renamed") else Cause.NO_TRACE
    return Run(
        work=work,
        name=step["name"],
        key=step["key"],
        work_digest=step["digest"],
        state=state,
        sent_at=step["sent_at"],
        attempt=step.get("attempt", 1),
        slot=step.get("slot"),
        revision=step.get("revision", ""),
        token=step.get("token"),
        cluster_token=step.get("launch"),
        started_at=step.get("started_at"),
        ended_at=step.get("ended_at"),
        cause=cause,
        reason=step.get("reason", ""),
        timeouts={step["name"]: limit} if limit else {},
        resolution=_resolution(step),
        step_id=step.get("step_id"),
        log_uri=step.get("log_uri"),
        cancelled_for=cancelled_for,
    )


def _job_runs(old: Json) -> tuple[list[Run], list[Run]]:
    """Those that planning needs, and earlier attempts. Format 1 kept each key's last outcome, and each launch."""
    current = old.get("cluster")
    launches = [*old.get("past", ()), *([current] if current else [])]
    launched = {launch["token"]: _run_of_launch(old, launch) for launch in launches if _ran_a_job(launch)}
    outcomes = sorted(old.get("runs", {}).items(), key=lambda item: item[1].get("slot") or 0)
    open_run = launched.pop(current["token"], None) if current and not current.get("closed") else None
    if open_run:  # a launch that was given up as lost may have turned up since
        outcomes = [(key, outcome) for key, outcome in outcomes if outcome.get("identity") != open_run.token]
    runs = [_job_run(old, key, outcome, launched.pop(outcome.get("identity"), None)) for key, outcome in outcomes]
    return [*runs, *([open_run] if open_run else [])], list(launched.values())


def _ran_a_job(launch: Json) -> bool:
    """A long-running cluster that had already ended was given a key too, if its steps were held as that job."""
    ended_as_a_cluster = launch["mode"] == "cluster" and launch.get("closed")
    has_job_outcome = "outcome" in launch and not _was_a_failed_launch(launch)
    return "run_key" in launch and (has_job_outcome or not ended_as_a_cluster)


def _run_of_launch(old: Json, launch: Json) -> Run:
    if not launch.get("closed"):
        state = RunState.PENDING if "id" in launch else RunState.SENDING
    elif "outcome" not in launch or _was_a_failed_launch(launch):
        state = RunState.NOT_STARTED
    else:
        state = RunState(launch["outcome"])
    steps = old.get("baseline", {}).get("step_names") if launch is old.get("cluster") else None
    return Run(
        work=Work.JOB,
        name=old["id"],
        key=launch["run_key"],
        work_digest=launch.get("work_digest", ""),
        state=state,
        sent_at=launch["sent_at"],
        attempt=launch.get("attempt", 1),
        run_id=launch.get("run_id"),
        slot=launch.get("slot"),
        revision=launch.get("revision", ""),
        token=launch["token"],
        cluster_token=launch["token"],
        started_at=launch.get("ready_at"),
        ended_at=launch.get("ended_at"),
        reason=launch.get("reason", "") if state is not RunState.SUCCEEDED and launch.get("closed") else "",
        steps=None if steps is None else tuple(steps),
    )


def _job_run(old: Json, key: str, outcome: Json, of_launch: Run | None) -> Run:
    token = outcome.get("identity")
    current = old.get("cluster", {})
    run = of_launch or Run(Work.JOB, old["id"], key, "", RunState.UNKNOWN, 0, token=token, cluster_token=token)
    if token is None:
        held_cluster = current["token"] if current.get("run_key") == key else None
        run = replace(run, cause=Cause.NO_TRACE, cluster_token=held_cluster)
    failed_steps = [step for step in old.get("steps", ()) if step.get("launch") == token and step["state"] == "FAILED"]
    return replace(
        run,
        work_digest=outcome["work_digest"],
        state=RunState(outcome["outcome"]),
        attempt=outcome.get("attempt", 1),
        slot=outcome.get("slot"),
        reason=outcome.get("reason", ""),
        timeouts={step["name"]: step["timed_out_after"] for step in failed_steps if "timed_out_after" in step},
        resolution=_resolution(outcome),
        steps=tuple(outcome.get("step_names", ())) or run.steps,
        partly_done=outcome.get("partly_done", False),
    )
