import gc
import random
import weakref

import pytest

from emr_reconciler.simulator import ManualClock, ServiceError, Simulator, Timings
from tests.simulator.emr_requests import READY, Wire, group, step

DAY = 24 * 3600


def test_a_transient_cluster_passes_through_every_state_even_if_protected(emr, sim, clock):
    cluster_id = emr.launch(keep_alive=False, protected=True, Steps=[step()])
    cluster = sim.clusters[cluster_id]
    [only] = cluster.steps
    seen = []
    for seconds in (239, 1, 60, 60, 90):
        clock.advance(seconds)
        seen.append((only.state, cluster.state))
    assert seen == [
        ("PENDING", "STARTING"),
        ("PENDING", "BOOTSTRAPPING"),
        ("RUNNING", "RUNNING"),
        ("COMPLETED", "TERMINATING"),
        ("COMPLETED", "TERMINATED"),
    ]
    assert only.started_at == clock.now() - 150
    assert emr.ending(cluster_id) == ("TERMINATED", "ALL_STEPS_COMPLETED")


@pytest.mark.parametrize(
    ("action", "keep_alive", "protected", "follower", "ending"),
    [
        ("CONTINUE", True, False, "COMPLETED", ("WAITING", None)),
        ("CONTINUE", False, False, "COMPLETED", ("TERMINATED", "ALL_STEPS_COMPLETED")),
        ("CANCEL_AND_WAIT", True, False, "CANCELLED", ("WAITING", None)),
        ("CANCEL_AND_WAIT", False, True, "CANCELLED", ("TERMINATED", "ALL_STEPS_COMPLETED")),
        ("TERMINATE_CLUSTER", True, True, "CANCELLED", ("WAITING", None)),
        ("TERMINATE_CLUSTER", False, True, "CANCELLED", ("TERMINATED_WITH_ERRORS", "STEP_FAILURE")),
        ("TERMINATE_JOB_FLOW", True, False, "CANCELLED", ("TERMINATED_WITH_ERRORS", "STEP_FAILURE")),
        (None, True, False, "CANCELLED", ("TERMINATED_WITH_ERRORS", "STEP_FAILURE")),
    ],
)
def test_action_on_failure(emr, clock, action, keep_alive, protected, follower, ending):
    failing = {name: value for name, value in step("bad", action, ["simulator:fail"]).items() if value}
    cluster_id = emr.launch(keep_alive=keep_alive, protected=protected, Steps=[failing, step()])
    clock.advance(DAY)
    assert emr.step_states(cluster_id) == ["FAILED", follower]
    assert ("StartDateTime" in emr.steps(cluster_id)[1]["Status"]["Timeline"]) == (follower == "COMPLETED")
    assert emr.ending(cluster_id) == ending


def test_concurrent_steps_start_in_order_and_earlier_actions_stop_firing(emr, sim, clock):
    sim.step_seconds("slow", 500)
    steps = [
        step("slow"),
        step("bad", "TERMINATE_CLUSTER", ["simulator:fail", "simulator:seconds=5"]),
        step(),
    ]
    cluster_id = emr.launch_and_wait(Steps=steps)
    emr("ModifyCluster", ClusterId=cluster_id, StepConcurrencyLevel=2)
    assert emr.step_states(cluster_id) == ["RUNNING", "RUNNING", "PENDING"]
    clock.advance(65)
    assert emr.step_states(cluster_id) == ["RUNNING", "FAILED", "COMPLETED"]


def test_step_failures_are_counted_and_say_where_the_log_is(emr, sim, clock):
    sim.fail_steps("load", times=1, reason="Out of memory", message="Killed")
    sim.fail_steps("report")
    sim.fail_steps("report", times=0)
    cluster_id = emr.launch(LogUri="s3://logs/emr", Steps=[step("load a"), step("load b"), step("report")])
    clock.advance(DAY)
    sim.fail_steps("load")
    assert emr.step_states(cluster_id) == ["FAILED", "COMPLETED", "COMPLETED"]
    step_id = emr.steps(cluster_id)[0]["Id"]
    assert emr("DescribeStep", ClusterId=cluster_id, StepId=step_id)["Step"]["Status"]["FailureDetails"] == {
        "Reason": "Out of memory",
        "Message": "Killed",
        "LogFile": f"s3://logs/emr/{cluster_id}/steps/{step_id}/stderr.gz",
    }


def test_cancelling_is_asynchronous_and_fires_no_action(emr, clock):
    cluster_id = emr.launch_and_wait()
    ids = emr.add_steps(cluster_id, *[step(action="TERMINATE_CLUSTER")] * 4)
    clock.advance(60)
    results = emr("CancelSteps", ClusterId=cluster_id, StepIds=ids[:3])["CancelStepsInfoList"]
    assert [result["Status"] for result in results] == ["FAILED", "SUBMITTED", "SUBMITTED"]
    assert emr.step_states(cluster_id) == ["COMPLETED", "CANCEL_PENDING", "CANCEL_PENDING", "PENDING"]
    clock.advance(DAY)
    assert emr.step_states(cluster_id) == ["COMPLETED", "CANCELLED", "CANCELLED", "COMPLETED"]
    assert emr.ending(cluster_id) == ("WAITING", None)


def test_a_step_can_finish_before_its_cancellation(emr, clock):
    cluster_id = emr.launch_and_wait()
    ids = emr.add_steps(cluster_id, step())
    clock.advance(59)
    emr("CancelSteps", ClusterId=cluster_id, StepIds=ids)
    clock.advance(60)
    assert emr.step_states(cluster_id) == ["COMPLETED"]


def test_protection_stops_termination_until_lifted(emr, clock):
    cluster_id = emr.launch_and_wait(groups=[group("MASTER", 3)], keep_alive=False, Steps=[step(), step()])
    assert emr.describe(cluster_id)["AutoTerminate"] is False
    with pytest.raises(ServiceError, match="since they are termination protected"):
        emr("TerminateJobFlows", JobFlowIds=[cluster_id])
    emr("SetTerminationProtection", JobFlowIds=[cluster_id], TerminationProtected=False)
    emr("TerminateJobFlows", JobFlowIds=[cluster_id])
    clock.advance(90)
    emr("TerminateJobFlows", JobFlowIds=[cluster_id])
    assert emr.ending(cluster_id) == ("TERMINATED", "USER_REQUEST")
    assert emr.step_states(cluster_id) == ["INTERRUPTED", "CANCELLED"]


def test_clearing_keep_alive_ends_a_protected_idle_cluster(emr):
    cluster_id = emr.launch_and_wait(protected=True)
    emr("SetKeepJobFlowAliveWhenNoSteps", JobFlowIds=[cluster_id], KeepJobFlowAliveWhenNoSteps=False)
    assert emr.ending(cluster_id) == ("TERMINATING", "ALL_STEPS_COMPLETED")


def test_failed_launches_and_lost_masters(emr, sim, clock):
    sim.fail_launches(times=1, code="VALIDATION_ERROR", message="No such subnet")
    action = {"Name": "b", "ScriptBootstrapAction": {"Path": "s3://b/x", "Args": ["simulator:fail"]}}
    ids = [emr.launch(Steps=[step()], BootstrapActions=actions) for actions in ([], [action], [])]
    clock.advance(READY)
    sim.kill(ids[2])
    clock.advance(DAY)
    assert [emr.ending(cluster_id) for cluster_id in ids] == [
        ("TERMINATED_WITH_ERRORS", code) for code in ("VALIDATION_ERROR", "BOOTSTRAP_FAILURE", "INSTANCE_FAILURE")
    ]
    assert [emr.step_states(cluster_id) for cluster_id in ids] == [["CANCELLED"]] * 3
    assert [sim.clusters[cluster_id].steps[0].started_at is None for cluster_id in ids] == [True, True, False]


def test_the_idle_timeout_counts_from_the_last_step(emr, clock):
    idle, spared = (emr.launch(AutoTerminationPolicy={"IdleTimeout": 600}) for _ in range(2))
    clock.advance(READY + 599)
    emr.add_steps(idle, step())
    emr("RemoveAutoTerminationPolicy", ClusterId=spared)
    clock.advance(60 + 599)
    assert emr.ending(idle)[0] == "WAITING"
    clock.advance(1)
    assert [emr.ending(idle)[0], emr.ending(spared)[0]] == ["TERMINATING", "WAITING"]
    assert emr("GetAutoTerminationPolicy", ClusterId=spared) == {}
    emr("PutAutoTerminationPolicy", ClusterId=spared, AutoTerminationPolicy={"IdleTimeout": 60})
    assert emr("GetAutoTerminationPolicy", ClusterId=spared) == {"AutoTerminationPolicy": {"IdleTimeout": 60}}
    clock.advance(60)
    assert emr.ending(spared)[0] == "TERMINATING"


def test_ended_clusters_are_forgotten_and_freed_after_two_months(emr, sim, clock):
    ended, live = emr.launch(keep_alive=False), emr.launch()
    reference = weakref.ref(sim.clusters[ended])
    clock.advance(60 * DAY)
    assert len(emr.all("ListClusters")) == 2
    clock.advance(DAY)
    assert [cluster["Id"] for cluster in emr.all("ListClusters")] == [live]
    with pytest.raises(ServiceError, match=f"InvalidRequestException: Cluster id '{ended}' is not valid"):
        emr.describe(ended)
    gc.collect()
    assert reference() is None


def test_only_the_last_thousand_steps_are_kept(emr, sim, clock):
    cluster_id = emr.launch_and_wait()
    ids = emr.add_steps(cluster_id, step())
    reference = weakref.ref(sim.clusters[cluster_id].steps[0])
    for _ in range(5):
        ids += emr.add_steps(cluster_id, *[step()] * 210)
        clock.advance(DAY)
    assert [item["Id"] for item in emr.steps(cluster_id)] == ids[-1000:]
    assert reference() is None


@pytest.mark.parametrize("seed", range(10))
def test_history_does_not_depend_on_how_often_anyone_looks(seed):
    def history(looks):
        choose = random.Random(seed)
        sim = Simulator(ManualClock(), Timings().scaled(2))
        emr = Wire(sim)
        sim.fail_steps("flaky", times=3)
        for _ in range(6):
            steps = [
                step(
                    choose.choice(["flaky", "sound"]),
                    choose.choice(["CONTINUE", "CANCEL_AND_WAIT", "TERMINATE_CLUSTER"]),
                    [f"simulator:seconds={choose.randrange(900)}"],
                )
                for _ in range(4)
            ]
            emr.launch(keep_alive=choose.random() < 0.5, Steps=steps, AutoTerminationPolicy={"IdleTimeout": 900})
        for _ in range(looks):
            sim.clock.advance(8192 / looks)
            sim.call("ListClusters", ClusterStates=["STARTING"])
        return [(emr.describe(cluster_id), emr.steps(cluster_id)) for cluster_id in sim.clusters]

    assert history(looks=1) == history(looks=256)
