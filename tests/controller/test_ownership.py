"""Whose cluster it is: other teams, a forgotten --owner, throwaway ledgers and lost records."""

import json
import re

import pytest

from tests.support.manifests import as_text, cluster, job, step

HOURLY = {"schedule": "0 * * * *"}
SLOT = step("work", "${{ slot.hour }}")


@pytest.fixture
def theirs(world, tmp_path):
    """A second team, with a source and a ledger of its own, in the same account."""
    (tmp_path / "theirs").mkdir()
    return type(world)(tmp_path / "theirs", world.sim, world.url)


def slots_run(world):
    return [step.args[1] for each in world.clusters for step in each.steps if step.started_at]


@pytest.mark.parametrize("lifecycle", [{}, {"state": "absent"}, {"adopt": "the first team's"}])
def test_a_second_team_with_the_same_names_is_blocked_and_writes_nothing(world, theirs, lifecycle):
    world.apply(cluster(instances={"instanceCount": 20}), cluster("other"))
    lifecycle = lifecycle | ({"adopt": world.cluster.id} if "adopt" in lifecycle else {})
    with world.writes() as operations:
        result = theirs.apply(cluster(lifecycle=lifecycle), job("unrelated"), options=["--prune", "--prune-after=0s"])
    assert (operations, result.code) == ([], 3)
    assert {id: theirs.status(id).sync for id in theirs.records()} == {"warehouse": "blocked", "unrelated": "blocked"}
    assert all(part in result.out for part in (world.cluster.id, "another --owner", "`approve "))
    world.assert_quiet()


def test_the_second_team_can_follow_the_advice_and_take_another_owner(world, theirs):
    world.apply(cluster(steps=[step("a")]))
    theirs.apply(cluster(steps=[step("b")]))
    assert theirs.settle("--owner", "theirs").code == 0
    assert [world.steps(each) for each in world.clusters] == [[("a", "COMPLETED")], [("b", "COMPLETED")]]
    world.assert_quiet()


def test_or_another_name(world, theirs):
    world.apply(cluster(steps=[step("a")]))
    theirs.apply(cluster(steps=[step("b")]))
    theirs.remove("warehouse")
    assert theirs.apply(cluster("depot", steps=[step("b")])).code == 0
    assert world.started() == ["a", "b"]


def test_teams_with_different_names_share_an_owner_and_have_no_orphans(world, theirs):
    prune = ["--prune", "--prune-after", "0s"]
    assert world.apply(cluster("ours"), options=prune).code == 0
    assert theirs.apply(cluster("theirs"), options=prune).code == 0
    world.assert_quiet(*prune)
    assert (list(world.records()), list(theirs.records())) == (["ours"], ["theirs"])


@pytest.mark.parametrize("taken", [cluster("shared"), job("shared")], ids=["running", "ended"])
def test_an_id_that_another_ledger_has_used_blocks_that_job_flow_alone(world, theirs, taken):
    world.apply(cluster("ours"))
    theirs.write(taken)
    theirs.once()
    world.settle(passes=12)
    result = world.apply(taken, job("fresh"))
    assert [line.split(":")[:2] for line in result.out.splitlines()] == [["shared", " blocked"]]
    assert [each.name for each in world.clusters] == ["ours", "shared", "fresh"]

    assert world.cli("resolve", "shared", "--retry").code == 0
    assert (world.settle().code, world.cluster.name) == (0, "shared")
    assert theirs.once().code == 3  # they had not moved away after all, and are told


def test_a_ledger_that_was_taken_over_and_then_comes_back_is_blocked(world, theirs):
    world.write(job(steps=[SLOT], lifecycle=HOURLY))
    world.settle(passes=15)
    theirs.write(job(steps=[SLOT], lifecycle=HOURLY))
    theirs.approve()
    theirs.settle(passes=15)
    assert (world.settle().code, slots_run(world)) == (3, ["09", "10"])


def test_so_does_one_that_began_and_ended_between_two_of_our_passes(world, theirs):
    world.apply(cluster("ours"))
    theirs.apply(job())
    world.settle(passes=3, every=3600)
    assert (world.apply(job()).code, world.started(), theirs.once().code) == (3, ["work"], 0)


def test_a_new_ledger_goes_on_once_the_other_team_has_moved_away(world, theirs):
    theirs.apply(job(), cluster("theirs"))
    assert world.apply(job(), cluster("ours")).code == 3
    assert world.cli("resolve", "nightly", "--retry").code == 0
    assert (world.settle("--prune").code, sorted(world.records())) == (0, ["nightly", "ours"])


def test_an_approval_covers_one_ledger_and_its_finding_names_all_its_job_flows(world, theirs):
    theirs.apply(cluster(instances={"instanceCount": 20}), cluster("their-other"))
    world.apply(cluster("depot"))
    world.apply(cluster())
    world.lose_ledger()
    world.once()
    assert world.findings("depot").endswith("takes over its clusters of depot")
    assert world.findings("warehouse").endswith("takes over its clusters of their-other, warehouse")
    assert world.cli("approve", world.records()["depot"].status.approval).code == 0
    with world.writes() as operations:
        world.settle("--prune")
    assert operations == []
    assert {id: world.status(id).sync for id in world.records()} == {"depot": "in sync", "warehouse": "blocked"}


def test_a_slow_fetch_after_a_takeover_drops_no_hold(world):
    world.apply(cluster(), job())
    world.clock.advance(90 * 86_400)
    world.lose_ledger()
    world.approve()
    world.delays["fetch"] = 50
    with world.writes() as operations:
        result = world.settle()
    assert (operations, "nightly: held" in result.out) == ([], True)


def test_a_restored_backup_finds_a_job_whose_manifest_it_could_not_read_at_first(world):
    world.apply(cluster())
    backup = world.state.read_bytes()
    world.write(job())
    world.settle(passes=12)
    world.lose_ledger()
    world.state.write_bytes(backup)
    world.write_file("nightly.yaml", "kind: [")
    world.once()
    assert (world.apply(job()).code, world.started()) == (0, ["work"])


def adopt(team, cluster_id):
    team.write_file("shared.yaml", team.cli("import", cluster_id).out)
    assert team.settle().code == 0


def test_a_cluster_that_another_ledger_adopted_after_we_had_seen_it_blocks_its_id(world, theirs):
    by_hand = world.launch_by_hand("shared")["JobFlowId"]
    world.apply(cluster("ours"))
    adopt(theirs, by_hand)
    assert (world.apply(cluster("shared")).code, len(world.clusters)) == (3, 2)


def test_a_restored_backup_finds_a_cluster_that_was_adopted_since(world):
    by_hand = world.launch_by_hand("shared")["JobFlowId"]
    world.apply(cluster("ours"))
    backup = world.state.read_bytes()
    adopt(world, by_hand)
    world.write_file("shared.yaml", (world.source / "shared.yaml").read_text().replace(f"adopt: {by_hand}", "{}"))
    world.lose_ledger()
    world.state.write_bytes(backup)
    assert (world.settle().code, world.status("shared").cluster_id, len(world.clusters)) == (0, by_hand, 2)


def test_a_name_with_the_same_digest_as_somebody_elses_cluster_launches(world):
    world.launch_by_hand("etl-5767")
    world.apply(cluster())
    assert (world.apply(job("etl-868")).code, world.started()) == (0, ["work"])


def test_a_job_flow_that_stays_blocked_after_a_takeover_gets_no_new_job_held(world, theirs):
    theirs.apply(cluster("shared"))
    world.apply(cluster("depot"))
    world.apply(cluster("shared"))
    world.lose_ledger()
    world.once()
    world.cli("approve", world.records()["depot"].status.approval)
    world.settle()
    world.apply(job())
    assert world.started() == ["work"]


def test_approving_twice_is_refused(world):
    world.apply(cluster())
    world.lose_ledger()
    digest = re.search(r"`approve (\w+)`", world.once().out)[1]
    assert [world.cli("approve", digest).code for _ in range(2)] == [0, 1]


def test_a_forgotten_owner_is_asked_about_before_anything_runs_again(world, tmp_path):
    prod = ["--owner", "prod", "--state", tmp_path / "prod.db"]
    world.apply(cluster(), job(), options=prod)
    with world.writes() as operations:
        result = world.settle()
    assert (operations, result.code, "pass `--owner prod`" in result.out) == ([], 3, True)

    world.approve()
    assert (world.settle().code, len(world.clusters), world.started()) == (0, 4, ["work", "work"])
    world.assert_quiet(*prod)


def test_an_owner_that_was_given_needs_no_asking(world, tmp_path):
    world.apply(cluster())
    assert world.settle("--owner", "staging", "--state", tmp_path / "staging.db").code == 0
    assert len(world.clusters) == 2
    world.assert_quiet()


def test_a_throwaway_ledger_is_red_on_every_run(world):
    world.write(job(lifecycle=HOURLY))
    for _ in range(3):
        result = world.once()
        assert (result.code, "schedules start from now" in result.err) == (3, True)
        world.lose_ledger()
    assert [world.once().code for _ in range(2)] == [3, 0]


def test_a_throwaway_ledger_launches_a_broken_cluster_once(world):
    world.sim.fail_launches()
    world.write(cluster())
    codes = []
    for _ in range(20):
        codes.append(world.once().code)
        world.lose_ledger()
        world.clock.advance(600)
    assert (len(world.clusters), codes) == (1, [0] + [3] * 19)


def test_a_new_ledger_in_s3_is_no_throwaway(world, s3_ledger):
    world.write(job(lifecycle=HOURLY))
    assert world.once().code == 0


@pytest.fixture
def s3_ledger(world, moto_services):
    moto_services[0].create_bucket(Bucket="state")
    world.state = "s3://state/emr"
    return moto_services[0]


@pytest.fixture(params=["sqlite", "s3"])
def either_ledger(request):
    if request.param == "s3":
        request.getfixturevalue("s3_ledger")


@pytest.mark.parametrize("harm", ["deleted", "cut short", "emptied"])
def test_a_lost_or_damaged_record_is_recovered_and_the_others_go_on(world, either_ledger, harm):
    world.apply(job(), cluster(steps=[step("a")]), cluster("other"))
    world.clock.advance(10 * 86_400)
    world.once()
    for id in ("nightly", "warehouse"):
        if harm == "deleted":
            world.lose_record(id)
        else:
            world.rewrite(f"jobflows/{id}", lambda body: body[:40] if harm == "cut short" else "{}")
    before = world.cli("status")
    assert (before.code, before.out.count("the next pass rebuilds it from EMR")) == (1, 2)

    world.write(cluster("other", protected=True))
    with world.writes() as operations:
        result = world.once()
    assert (operations, result.code) == (["SetTerminationProtection"], 0)
    assert [world.status(id).health for id in ("nightly", "warehouse")] == ["succeeded", "healthy"]
    assert sum(key.startswith("damaged/") for key in world.documents()) == (0 if harm == "deleted" else 2)
    world.assert_quiet()


def test_an_object_that_is_not_even_text_is_a_damaged_record(world, s3_ledger):
    world.apply(job())
    s3_ledger.put_object(Bucket="state", Key="emr/documents/jobflows/nightly.json", Body=b"\xff\x00")
    assert (world.once().code, world.started()) == (0, ["work"])


def test_a_lost_record_of_work_that_emr_has_forgotten_is_held(world):
    world.apply(job(), cluster())
    for _ in range(3):
        world.clock.advance(30 * 86_400)
        world.once()
    world.lose_record("nightly")
    with world.writes() as operations:
        result = world.settle()
    assert (operations, "nightly: held" in result.out, "the record was lost" in result.out) == ([], True, True)


@pytest.mark.parametrize("kind", ["job", "cluster"])
@pytest.mark.parametrize("lost_after", ["10:57", "11:02", "11:42"])
def test_a_lost_record_neither_loses_nor_repeats_a_slot(world, kind, lost_after):
    world.write(job(steps=[SLOT], lifecycle=HOURLY) if kind == "job" else cluster("nightly", steps=[SLOT | HOURLY]))
    for minute in range(8 * 60 + 2, 12 * 60 + 30, 5):
        world.go_to(f"2027-01-15T{(time := f'{minute // 60:02}:{minute % 60:02}')}Z")
        assert world.once().code == 0 or time == "08:02"
        if time == lost_after:
            world.lose_record("nightly")
    assert slots_run(world) == ["09", "10", "11", "12"]


def test_a_slot_that_emr_does_not_list_yet_is_waited_for(world):
    world.write(job(steps=[SLOT], lifecycle=HOURLY))
    world.once()
    world.go_to("2027-01-15T09:00:30Z")
    world.sim.list_lag = 120
    world.once()
    world.lose_record("nightly")
    assert (world.once().code, len(world.clusters)) == (1, 1)
    assert (world.settle().code, slots_run(world)) == (0, ["09"])


def test_so_is_a_cluster(world):
    world.write(cluster())
    world.sim.list_lag = 400
    world.once()
    world.lose_record("warehouse")
    assert (world.settle().code, len(world.clusters)) == (0, 1)


def test_one_record_that_is_restored_from_an_old_version_catches_up(world):
    world.write(job(steps=[SLOT], lifecycle=HOURLY))
    world.settle(passes=16)
    old = world.documents()["jobflows/nightly"]
    world.settle(passes=21)
    world.rewrite("jobflows/nightly", lambda _: old)
    assert (world.once().code, slots_run(world), len(world.clusters)) == (0, ["09", "10"], 2)


def test_so_does_that_of_a_running_cluster(world):
    world.apply(cluster(steps=[step("a")]))
    old = world.documents()["jobflows/warehouse"]
    world.apply(cluster(steps=[step("a"), step("b")]))
    world.rewrite("jobflows/warehouse", lambda _: old)
    assert (world.settle(passes=8).code, world.findings("warehouse"), world.started()) == (0, "", ["a", "b"])


def test_a_rename_stays_held_when_the_old_names_record_is_lost(world):
    world.apply(job("old"))
    world.remove("old")
    world.apply(job("new"))
    world.lose_record("old")
    assert ("new: held" in world.settle().out, world.started()) == (True, ["work"])


def test_recovering_an_hourly_job_reads_only_its_last_few_clusters(world):
    world.write(job(lifecycle=HOURLY), job("other", steps=[step("other")], lifecycle=HOURLY))
    world.settle(passes=40, every=3600)
    world.lose_record("nightly")
    world.sim.calls.clear()
    assert world.once().code == 0
    assert world.sim.count("ListSteps") <= 11


def test_the_token_tag_names_the_ledger_and_there_is_no_fourth_tag(world):
    world.write_file("a.yaml", as_text(cluster()))
    world.once()
    ledger_id = json.loads(world.documents()["head"])["id"]
    assert sorted(key.partition("/")[2] for key in world.cluster.tags) == ["id", "owner", "token"]
    assert world.cluster.tags["emr-reconciler/token"].startswith(f"v2:{ledger_id}:")
