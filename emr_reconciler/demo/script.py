"""One cluster's life. Each `expect` asks the simulated EMR, not the controller, what happened."""

from emr_reconciler.aliases import Json
from emr_reconciler.demo.environment import Stage

DECLARED = """\
apiVersion: emr-reconciler/v1
kind: JobFlow
metadata: {name: warehouse}
spec:
  releaseLabel: emr-7.13.0
  applications: [Hive]
  serviceRole: EMR_DefaultRole
  jobFlowRole: EMR_EC2_DefaultRole
  instances:
    masterInstanceType: m5.xlarge
    slaveInstanceType: m5.xlarge
    instanceCount: 3
    keepJobFlowAliveWhenNoSteps: true
    terminationProtected: true
  steps:
    - {name: load, hive: {script: "s3://demo/load.hql"}}
"""
WITH_A_REPORT = DECLARED + '    - {name: report, hive: {script: "s3://demo/report.hql"}}\n'
RETIRED = WITH_A_REPORT + "  lifecycle: {state: absent}\n"
UNPROTECTED = RETIRED.replace("terminationProtected: true", "terminationProtected: false")


def tell(stage: Stage) -> None:
    narrator = stage.narrator
    narrator.title("emr-reconciler keeps Amazon EMR as a Git repository declares it.")
    narrator.say("This is the real controller, calling a simulated EMR whose clock runs fast.")
    narrator.say(f"Its status page, while the demo lasts: {stage.page}")
    for part in (_declare, _plan, _launch, _add_a_step, _undo_drift, _refuse_to_end, _end):
        part(stage)
    narrator.rest()
    emr = stage.emr
    calls = emr.count() - emr.count("GetCallerIdentity")
    writes = len(emr.writes())
    throttled = sum(call.error == "ThrottlingException" for call in emr.calls)
    print()
    narrator.title(f"{calls} EMR calls in {stage.minutes} simulated minutes: {writes} writes, {throttled} throttled.")
    narrator.say("Next, try manifests of your own against `emr-reconciler simulator`.")


def _declare(stage: Stage) -> None:
    stage.narrator.part("Declare a cluster")
    stage.commit("Add the warehouse", DECLARED)


def _plan(stage: Stage) -> None:
    stage.narrator.part("See what would happen")
    preview = stage.plan()
    verbs = [action.verb for entry in preview.entries for action in entry.actions]
    stage.expect("a launch is planned, and EMR is untouched", "launch" in verbs and not stage.emr.writes())


def _launch(stage: Stage) -> None:
    stage.narrator.part("Start the controller")
    stage.narrator.command("emr-reconciler reconcile")
    stage.narrator.say(f"Follow it at {stage.page}")
    stage.run_until(lambda: _settled(stage))
    states = [(cluster.state, cluster.protected) for cluster in stage.emr.clusters.values()]
    stage.expect("EMR has one cluster, up and protected", states == [("WAITING", True)])
    stage.expect("load has run", _steps(stage) == [("load", "COMPLETED")])


def _add_a_step(stage: Stage) -> None:
    stage.narrator.part("Add a step to the running cluster")
    stage.commit("Add a report", WITH_A_REPORT)
    stage.run_until(lambda: _settled(stage))
    both = _steps(stage) == [("load", "COMPLETED"), ("report", "COMPLETED")]
    stage.expect("report ran on the same cluster, and load did not run again", both and len(stage.emr.clusters) == 1)


def _undo_drift(stage: Stage) -> None:
    stage.narrator.part("Someone changes the cluster behind Git's back")
    stage.narrator.say("In the AWS console, they lift its protection and go from 2 workers to 10.")
    [cluster] = stage.emr.clusters.values()

    def core() -> Json:
        groups: list[Json] = stage.emr.call("ListInstanceGroups", ClusterId=cluster.id)["InstanceGroups"]
        return next(group for group in groups if group["InstanceGroupType"] == "CORE")

    def restored() -> bool:
        return cluster.protected and core()["RequestedInstanceCount"] == core()["RunningInstanceCount"] == 2

    stage.emr.call("SetTerminationProtection", JobFlowIds=[cluster.id], TerminationProtected=False)
    grown = [{"InstanceGroupId": core()["Id"], "InstanceCount": 10}]
    stage.emr.call("ModifyInstanceGroups", ClusterId=cluster.id, InstanceGroups=grown)
    stage.run_until(lambda: restored() and _settled(stage))
    stage.expect("the cluster is protected again, with 2 workers", restored())


def _refuse_to_end(stage: Stage) -> None:
    stage.narrator.part("Ask for a protected cluster to end")
    stage.commit("Retire the warehouse", RETIRED)
    stage.run_for(minutes=5)
    [cluster] = stage.emr.clusters.values()
    blocked = bool(stage.status and stage.status.sync == "blocked")
    untouched = cluster.state == "WAITING" and cluster.protected and not stage.emr.count("TerminateJobFlows")
    stage.expect("five minutes on, the cluster is still up and protected", blocked and untouched)


def _end(stage: Stage) -> None:
    stage.narrator.part("Lift the protection, on purpose")
    stage.commit("Let the warehouse go", UNPROTECTED)
    stage.run_until(lambda: bool(stage.status and stage.status.state == "TERMINATED"))
    states = [cluster.state for cluster in stage.emr.clusters.values()]
    stage.expect("the cluster is terminated, and no other was ever launched", states == ["TERMINATED"])


def _settled(stage: Stage) -> bool:
    return bool(stage.status and stage.status.health == "healthy" and stage.status.sync == "in sync")


def _steps(stage: Stage) -> list[tuple[str, str]]:
    """In EMR a step's name is followed by the controller's marker."""
    return [(step.name.split()[0], step.state) for cluster in stage.emr.clusters.values() for step in cluster.steps]
