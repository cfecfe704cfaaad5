"""Operations on steps."""

from collections.abc import Iterable

from emr_reconciler.simulator import limits
from emr_reconciler.simulator.account import Account, Operation, live, marked
from emr_reconciler.simulator.cluster import Cluster
from emr_reconciler.simulator.errors import invalid_request
from emr_reconciler.simulator.limits import require
from emr_reconciler.simulator.shapes import Json, present
from emr_reconciler.simulator.steps import Step


def add_job_flow_steps(account: Account, request: Json) -> Json:
    cluster = live(account.job_flow(request["JobFlowId"]))
    require(request["Steps"], "At least one step must be specified.")
    limits.check_steps(request["Steps"], len(cluster.queue.active), cluster.concurrency)
    step_ids = cluster.queue.add(request["Steps"], request.get("ExecutionRoleArn"))
    cluster.carry_on()
    return {"StepIds": step_ids}


def cancel_steps(account: Account, request: Json) -> Json:
    cluster = account.cluster(request["ClusterId"])
    require(1 <= len(request["StepIds"]) <= 256, "Between 1 and 256 step IDs must be specified.")
    if cluster.version < (4, 8) or cluster.version == (5, 0, 0):
        raise invalid_request("Cancelling steps is not supported on this release.")
    results = []
    for step_id in request["StepIds"]:
        refusal = _cancel(cluster, step_id)
        results.append(present(StepId=step_id, Status="FAILED" if refusal else "SUBMITTED", Reason=refusal))
    return {"CancelStepsInfoList": results}


def _cancel(cluster: Cluster, step_id: str) -> str | None:
    """Returns the reason for a refusal."""
    step = cluster.queue.history.get(step_id)
    if step is None:
        return "The step was not found."
    if step.phase == "PENDING" or (step.phase == "RUNNING" and cluster.version >= (5, 28)):
        cluster.queue.cancel(step)
    return None if step.phase.startswith("CANCEL") else f"A step in state {step.phase} cannot be cancelled."


def describe_step(account: Account, request: Json) -> Json:
    cluster = account.cluster(request["ClusterId"])
    step = _step(cluster, request["StepId"])
    return {"Step": _summary(cluster, step) | present(ExecutionRoleArn=step.role)}


def list_steps(account: Account, request: Json) -> Json:
    cluster = account.cluster(request["ClusterId"])
    ids = request.get("StepIds", [])
    states = request.get("StepStates")
    if ids and states:
        raise invalid_request("Cannot specify both StepIds and StepStates.")
    if len(ids) > 10:
        raise invalid_request("At most 10 step ids may be specified.")
    first = marked(request, "Steps", int)
    steps: Iterable[Step]
    if ids or states:
        # Newest first is promised only without a filter, so a filtered list comes the other way round.
        wanted = {_step(cluster, step_id) for step_id in ids}
        steps = (
            step
            for step in cluster.queue.history.values()
            if (step.phase in states if states else step in wanted) and step.number >= (first or 0)
        )
    else:
        steps = (step for step in reversed(cluster.queue.history.values()) if first is None or step.number <= first)
    listed = (step for step in steps if account.world.is_listed(step.created))
    return account.page("Steps", listed, lambda step: step.number, lambda step: _summary(cluster, step))


def _step(cluster: Cluster, step_id: str) -> Step:
    if step_id not in cluster.queue.history:
        raise invalid_request(f"Step id '{step_id}' is not valid.")
    return cluster.queue.history[step_id]


def _summary(cluster: Cluster, step: Step) -> Json:
    return step.summary(cluster.id, cluster.request.get("LogUri"))


OPERATIONS: dict[str, Operation] = {
    "AddJobFlowSteps": add_job_flow_steps,
    "CancelSteps": cancel_steps,
    "DescribeStep": describe_step,
    "ListSteps": list_steps,
}
