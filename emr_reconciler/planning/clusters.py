"""A long-running cluster: there should be one, as declared, and its steps should have run."""

from emr_reconciler.planning import baseline, drift, ending, launching, outcomes, steps
from emr_reconciler.planning.draft import Draft
from emr_reconciler.state.record import Change


def converge(draft: Draft) -> None:
    if not draft.record.open_cluster:
        _launch(draft)
    elif ending.still_active(draft) and baseline.established(draft):
        if not (drift.keep_alive(draft) or drift.shed_idle_guard(draft, "the job is now a long-running cluster")):
            draft.cluster.mode = "cluster"
        changes = baseline.fixed_changes(draft.manifest, draft.record)
        if not (changes and _replacing(draft, changes)):
            drift.converge(draft)
            steps.converge(draft)


def _launch(draft: Draft) -> None:
    record = draft.record
    due = steps.due(draft)
    work = [step for step in due if not step.per_cluster]
    if record.cluster is None:
        launching.launch(draft, "there is no cluster yet", then=due)
    elif not outcomes.idled_out(draft) or record.verdict == "retry":
        cause = record.cluster.ended_for or record.cluster.reason
        launching.launch(draft, f"{record.cluster.id or 'the last launch'} has ended ({cause})", then=due)
    elif work:
        launching.launch(draft, f"step {work[0].name!r} is due, and the cluster had ended while idle", then=due)
    else:
        wake = f"it comes back when a step is due, or with {draft.command('retry')}"
        draft.report("note", f"{record.cluster.id} ended while idle; {wake}", "launch")


def _replacing(draft: Draft, changes: list[Change]) -> bool:
    """Whether the cluster is on its way out. If it is only blocked, live changes and steps go on."""
    fields = baseline.field_list(changes)
    if draft.manifest.lifecycle.replace == "recreate":
        if ending.replace(draft, f"{fields} changed", changes):
            return True
    else:
        advice = "undo the edit, or set `lifecycle.replace: recreate`"
        if any(change.path.startswith("configurations") for change in changes):
            advice += " (configurations on an instance group do change live)"
        draft.report("blocked", f"{fields} cannot change on a running cluster; {advice}")
    draft.held_changes += changes
    return False
