"""Renames, guards, ignored paths, secrets and the daemon, where two rules meet."""

import threading
from contextlib import closing
from unittest import mock

import pytest

from emr_reconciler.controller import visit
from emr_reconciler.controller.daemon import Daemon
from emr_reconciler.ledger.ledger import Ledger
from emr_reconciler.ledger.sqlite import SqliteStore
from emr_reconciler.planning import intents, verdicts
from emr_reconciler.simulator import step_calls
from emr_reconciler.sources.location import open_source
from tests.support.git import Repo
from tests.support.manifests import as_text, cluster, fleet, fleets, group, groups, job, step

RECREATE = {"replace": "recreate"}
STORED = "stored-s3cr3t"


def live(world):
    return sorted(each.name for each in world.clusters if not each.state.startswith("TERMINAT"))


def ledger_text(world):
    return "".join(record.encode() for record in world.records().values())


def site(**properties):
    return [{"classification": "hive-site", "properties": properties}]


def configured(lifecycle=None, **properties):
    return cluster(instances=groups(group("CORE", 2, configurations=site(**properties))), lifecycle=lifecycle)


def test_renaming_a_manifest_that_adopted_its_cluster_does_not_prune_it(world):
    elsewhere = ["--owner", "before", "--state", world.state.with_name("before.db")]
    world.apply(cluster("old"), options=elsewhere)
    ours = [key for key in world.cluster.tags if key.startswith("emr-reconciler")]
    world.sim.call("RemoveTags", ResourceId=world.cluster.id, TagKeys=ours)
    adopt = {"adopt": world.cluster.id}
    assert world.apply(cluster("old", lifecycle=adopt)).code == 0
    world.remove("old")
    result = world.apply(cluster("new", lifecycle=adopt), options=["--prune"])
    assert (result.code, live(world)) == (3, ["old"])


def test_two_clusters_that_are_alike_and_are_renamed_together_both_stay(world):
    world.apply(cluster("red"), cluster("blue"))
    world.remove("red", "blue")
    result = world.apply(cluster("team-red"), cluster("team-blue"), options=["--prune"])
    assert (result.code, live(world)) == (3, ["blue", "red"])


def test_clusters_that_await_approval_stay_when_one_of_the_set_ends_by_itself(world):
    world.sim.step_seconds("work", 3000)
    world.apply(cluster("kept"), job(), *(cluster(f"c{n}", logUri=f"s3://logs/{n}") for n in range(3)))
    world.remove("nightly", "c0", "c1", "c2")
    assert world.settle("--prune").out.count("`approve ") == 4
    world.settle("--prune", passes=10)
    assert live(world) == ["c0", "c1", "c2", "kept"]


def joining(*args):
    return {"bootstrapActions": [{"scriptBootstrapAction": {"path": "s3://code/join.sh", "args": list(args)}}]}


@pytest.mark.parametrize(
    ("whole", "cut"),
    [({"applications": ["Spark", "Hive"]}, {"applications": ["Spark"]}), (joining("a", "b"), joining("a"))],
)
def test_a_list_that_is_cut_short_waits_before_it_replaces_the_cluster(world, whole, cut):
    world.apply(cluster(lifecycle=RECREATE, **whole))
    world.write(cluster(lifecycle=RECREATE, **cut))
    with world.writes() as operations:
        world.once()
    assert operations == []


@pytest.mark.parametrize("after", [{"a": "1"}, {"a": "1", "dsn": "none"}])
def test_a_secret_that_leaves_a_groups_configuration_is_not_shown(world, moto_services, after):
    moto_services[1].create_secret(Name="prod/dsn", SecretString=STORED)
    world.apply(configured(a="1", dsn="${{ secrets.prod/dsn }}"))
    world.write(configured(**after))
    shown = world.plan().text
    world.once()
    assert (STORED in shown, STORED in ledger_text(world)) == (False, False)


def test_a_typed_password_that_was_edited_since_is_not_shown_in_its_steps_failure(world):
    world.sim.fail_steps("load", times=1, message="bad login typed-hunter2")
    world.write(cluster(steps=[step("load", "--password", "typed-hunter2")]))
    world.once()
    world.clock.advance(1800)
    world.write(cluster(steps=[step("load", "--password", "the-right-one")]))
    world.once()
    assert "typed-hunter2" not in ledger_text(world)


def managed(least, most, **more):
    return {
        "computeLimits": {"unitType": "Instances", "minimumCapacityUnits": least, "maximumCapacityUnits": most, **more}
    }


def with_ignored_maximum(world, before, after):
    """The limits that EMR ends up with, where somebody else has raised the ignored maximum to 40."""
    lifecycle = {"ignore": ["managedScalingPolicy.computeLimits.maximumCapacityUnits"]}
    world.apply(cluster(managedScalingPolicy=before, lifecycle=lifecycle))
    target = {"ClusterId": world.cluster.id}
    policy = world.sim.call("GetManagedScalingPolicy", **target)["ManagedScalingPolicy"]
    policy["ComputeLimits"]["MaximumCapacityUnits"] = 40
    world.sim.call("PutManagedScalingPolicy", **target, ManagedScalingPolicy=policy)
    world.assert_quiet()
    world.apply(cluster(managedScalingPolicy=after, lifecycle=lifecycle))
    return world.sim.call("GetManagedScalingPolicy", **target)["ManagedScalingPolicy"]["ComputeLimits"]


def test_an_edit_to_a_policy_leaves_its_ignored_field_alone(world):
    limits = with_ignored_maximum(world, managed(2, 10), managed(3, 10))
    assert (limits["MinimumCapacityUnits"], limits["MaximumCapacityUnits"]) == (3, 40)


def test_a_field_is_removed_from_a_policy_whose_ignored_field_has_drifted(world):
    with_ignored_maximum(world, managed(2, 10, maximumOnDemandCapacityUnits=4), managed(2, 10))
    sent = [each["ManagedScalingPolicy"]["ComputeLimits"] for each in world.sent("PutManagedScalingPolicy")]
    assert sent == [{"UnitType": "Instances", "MinimumCapacityUnits": 2, "MaximumCapacityUnits": 40}]


def test_a_twin_whose_tags_are_removed_is_no_longer_reported(world):
    world.apply(cluster())
    twin = world.sim.call("RunJobFlow", **world.sent("RunJobFlow")[0])["JobFlowId"]
    assert "or remove its emr-reconciler tags" in world.settle().out
    world.sim.call("RemoveTags", ResourceId=twin, TagKeys=list(world.cluster.tags))
    world.clock.advance(3600)
    world.assert_quiet()


def test_a_late_twin_is_not_terminated_with_the_job_flows_cluster(world):
    world.sim.inject("RunJobFlow", "lose_reply")
    world.sim.list_lag = 3000
    world.write(cluster())
    result = world.settle(passes=20)
    world.sim.clear_faults()
    assert "we never touch it" in result.out
    world.apply(cluster(lifecycle={"state": "absent"}))
    world.settle()
    assert [each.state for each in world.clusters] == ["WAITING", "TERMINATED"]


def test_plan_counts_a_termination_that_waits_for_a_step_as_a_change(world):
    world.sim.step_seconds("slow", 3000)
    world.apply(cluster(steps=[step("slow")]))
    world.write(cluster(steps=[step("slow")], lifecycle={"state": "absent"}))
    result = world.plan("--exit-code")
    assert (result.code, "No changes" in result.out) == (4, False), result.out


def test_plan_counts_a_prune_that_waits_for_its_grace_as_a_change(world):
    world.apply(cluster(), cluster("kept", logUri="s3://logs/kept"))
    world.remove("warehouse")
    result = world.plan("--prune", "--exit-code")
    assert (result.code, "No changes" in result.out) == (4, False), result.out


def test_an_unforeseen_error_in_one_job_flow_spares_the_others(world):
    def plan(manifest, *rest, real=visit.plan):
        if manifest.id == "a":
            raise KeyError("RequestedInstanceCount")
        return real(manifest, *rest)

    world.write(cluster("a"), cluster("b"))
    daemon = Daemon(world.reconciler())
    with mock.patch.object(visit, "plan", plan):
        for _ in range(6):
            daemon.tick()
    daemon.reconciler.ledger.store.close()
    assert live(world) == ["b"]


def test_a_replica_at_an_older_commit_gives_the_lock_to_one_that_can_work(world, tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit({"warehouse.yaml": as_text(cluster())})
    older = repo.git("rev-parse", "HEAD")
    newer = repo.commit({"warehouse.yaml": as_text(cluster(tags={"a": "1"}))})
    world.cli("reconcile", repo.url, "--ref", newer, "--once")
    behind, ahead = (Daemon(world.reconciler(source=open_source(repo.url, ref=ref))) for ref in (older, newer))
    for _ in range(6):
        behind.tick()
        ahead.tick()
    for daemon in (behind, ahead):
        daemon.reconciler.ledger.store.close()
    assert (ahead.standby, ahead.passes > 0) == (None, True), behind.error


def test_steps_go_on_where_keep_alive_is_ignored(world):
    lifecycle = {"ignore": ["instances.keepJobFlowAliveWhenNoSteps"]}
    world.apply(cluster(lifecycle=lifecycle))
    result = world.apply(job("warehouse", lifecycle=lifecycle))
    assert (result.code, world.started(), live(world)) == (0, ["work"], ["warehouse"])


def waiting(world, *options):
    """`reconcile --wait`, and whether it was still waiting after six hours."""
    deadline, real = world.clock.now() + 6 * 3600, threading.Event.wait

    def wait(event, timeout=None):
        if timeout != 600:
            return real(event, timeout)
        world.clock.advance(timeout)
        return world.clock.now() > deadline

    with mock.patch.object(threading.Event, "wait", wait):
        result = world.cli("reconcile", world.source, "--wait", "--interval", "10m", *options)
    return result, world.clock.now() > deadline


def test_wait_returns_when_only_a_person_can_end_a_job(world):
    world.write(job(protected=True))
    world.once()
    world.sim.call("SetKeepJobFlowAliveWhenNoSteps", JobFlowIds=[world.cluster.id], KeepJobFlowAliveWhenNoSteps=True)
    result, timed_out = waiting(world)
    assert (result.code, timed_out) == (3, False), world.findings("nightly")


def test_protection_that_is_ignored_and_was_lifted_by_hand_does_not_block(world):
    ignore = {"ignore": ["instances.terminationProtected"]}
    world.apply(cluster(protected=True, lifecycle=ignore))
    world.sim.call("SetTerminationProtection", JobFlowIds=[world.cluster.id], TerminationProtected=False)
    result = world.apply(cluster(protected=False, lifecycle=ignore | {"state": "absent"}))
    assert (result.code, live(world)) == (0, []), result.out


def test_a_step_that_is_new_runs_when_a_skipped_job_becomes_a_cluster(world):
    world.apply(cluster())
    world.lose_ledger()
    world.approve()
    assert "nightly: held" in world.apply(job()).out
    assert world.cli("resolve", "nightly", "--skip").code == 0
    world.once()
    result = world.apply(cluster("nightly", steps=[step("work"), step("brand-new")]))
    assert (result.code, world.started()) == (0, ["brand-new"])


def test_a_new_password_whose_reply_is_lost_is_not_said_to_have_had_no_effect(world):
    world.apply(configured(password="the-first-one"))
    world.sim.inject("ModifyInstanceGroups", "lose_reply")
    result = world.apply(configured(password="the-second-one"))
    assert (result.code, world.sim.count("ModifyInstanceGroups")) == (0, 1), result.text


def test_a_timeout_still_holds_while_a_wind_down_is_blocked(world):
    world.sim.step_seconds("slow", 86_400)
    steps = [step("slow", timeout="1h")]
    world.apply(cluster(protected=True, steps=steps))
    world.write(job("warehouse", protected=True, steps=steps))
    world.settle(every=1800)
    assert world.sim.count("CancelSteps") == 1


def skip(world):
    """What `resolve warehouse --skip` writes."""
    with closing(SqliteStore(world.state)) as store:
        ledger = Ledger(store)
        ledger.refresh()
        ledger.save(verdicts.resolve(ledger.records["warehouse"], "skip", None, world.clock.now())[0])


def test_resolve_waits_for_a_call_that_is_on_the_wire(world):
    first, turned_away = step("first", actionOnFailure="CONTINUE"), []

    def try_to_skip():
        try:
            skip(world)
        except verdicts.Busy:
            turned_away.append(True)

    world.sim.fail_steps("first")
    world.apply(cluster(steps=[first]))
    world.sim.inject("AddJobFlowSteps", "throttle")
    world.sim.before("AddJobFlowSteps", try_to_skip)
    world.apply(cluster(steps=[first, step("second")]))
    assert (turned_away, world.started()) == ([True], ["first", "second"])


def test_resolve_outlasts_a_controller_that_died_in_mid_call(world):
    first = step("first", actionOnFailure="CONTINUE")
    world.sim.fail_steps("first")
    world.apply(cluster(steps=[first]))
    world.write(cluster(steps=[first], protected=True))
    with mock.patch.object(intents, "accepted", side_effect=SystemExit(137)):
        world.once()
    assert (world.cli("resolve", "warehouse", "--skip").code, world.settle().code) == (0, 0)


def test_resolve_during_a_failing_read_does_not_turn_the_error_into_exit_0(world):
    world.sim.fail_steps("first")
    world.apply(cluster(steps=[step("first")]))
    world.sim.inject("ListInstanceGroups", "deny", times=None)
    world.sim.before("ListInstanceGroups", lambda: skip(world))
    assert world.once().code == 1


def test_a_fleet_reconfiguration_is_sent_once_whether_or_not_it_is_rolled_back(world):
    def with_site(value):
        types = [{"instanceType": "m5.xlarge", "configurations": site(a=value)}]
        return cluster(instances=fleets(fleet("CORE", 1, instanceTypeConfigs=types)))

    world.apply(with_site("1"))
    assert (world.apply(with_site("2")).code, world.sim.count("ModifyInstanceFleet")) == (0, 1)
    world.sim.fail_reconfigurations(None)
    world.write(with_site("3"))
    world.settle(every=20)
    assert (world.settle(passes=12).code, world.sim.count("ModifyInstanceFleet")) == (3, 2)


def test_a_step_that_cannot_be_cancelled_is_reported(world, monkeypatch):
    monkeypatch.setattr(step_calls, "_cancel", lambda cluster, step_id: "No such luck.")
    world.sim.step_seconds("slow", 86_400)
    world.write(cluster(steps=[step("slow", timeout="10m")]))
    result = world.settle(passes=12)
    assert (result.code, "No such luck" in result.out) == (3, True)


def test_a_fed_job_loses_our_idle_timeout_once_its_last_step_is_sent(world):
    world.sim.step_seconds("after", 5000)
    resize = {"name": "grow", "resize": {"group": "core", "instanceCount": 4}}
    world.write(job(steps=[resize, step("after")]))
    world.settle(passes=6)
    assert (world.cluster.state, world.sim.count("RemoveAutoTerminationPolicy")) == ("RUNNING", 1)
