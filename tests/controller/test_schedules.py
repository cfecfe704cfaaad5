"""Each slot runs once, from cron as from the daemon."""

import json

import pytest

from emr_reconciler.state.findings import Reason
from tests.support.manifests import cluster, job, step


def scheduled(kind, cron, *args, zone="UTC"):
    args = args or ("${{ slot.utc }}",)
    if kind is job:
        return job("etl", steps=[step("work", *args)], lifecycle={"schedule": cron, "timeZone": zone})
    return cluster("etl", steps=[step("work", *args, schedule=cron, timeZone=zone)])


def ran(world):
    return [" ".join(each.args[1:]) for launched in world.clusters for each in launched.steps if each.started_at]


both = pytest.mark.parametrize("kind", [job, cluster])


@both
def test_a_new_schedule_starts_from_now_and_fills_in_its_slot(world, kind):
    world.go_to("2027-03-01T12:00Z")
    names = ("slot.date", "slot.time", "slot.utc", "slot.previous.date")
    world.apply(scheduled(kind, "30 0 * * *", *(f"${{{{ {name} }}}}" for name in names), zone="Europe/Paris"))
    assert ran(world) == []
    assert json.loads(world.cli("status", "--output", "json").out)["jobFlows"][0]["nextSlot"] == "2027-03-01T23:30:00Z"
    world.go_to("2027-03-01T23:31Z")
    assert world.settle(passes=6).code == 0
    assert ran(world) == ["2027-03-02 0030 20270301T233000Z 2027-03-01"]


@both
def test_after_downtime_only_the_latest_slot_runs_and_the_rest_are_recorded(world, kind):
    world.go_to("2027-03-01T12:10Z")
    world.apply(scheduled(kind, "@hourly"))
    world.go_to("2027-03-01T15:10Z")
    world.settle()
    assert ran(world) == ["20270301T150000Z"]
    [skipped] = [event.text for event in world.records()["etl"].events if event.kind == "skipped"]
    assert "2 slots: 2027-03-01T13:00:00Z to 2027-03-01T14:00:00Z" in skipped


@pytest.mark.parametrize(
    ("start", "cron", "expected"),
    [
        ("2027-03-14T04:00Z", "30 2 * * *", ["20270314T070000Z"]),  # 02:30 does not exist that night
        ("2027-11-07T04:00Z", "30 1 * * *", ["20271107T053000Z"]),  # 01:30 comes twice
        ("2027-11-07T06:10Z", "30 1 * * *", []),  # committed between the two
        ("2027-11-07T04:10Z", "0 * * * *", [f"20271107T0{hour}0000Z" for hour in (5, 6, 7, 8)]),
    ],
)
def test_a_clock_change_runs_no_slot_twice(world, start, cron, expected):
    world.go_to(start)
    world.write(scheduled(cluster, cron, zone="America/New_York"))
    world.settle(passes=18, every=900)
    assert ran(world) == expected


@both
def test_runs_never_overlap(world, kind):
    world.go_to("2027-03-01T12:50Z")
    world.sim.step_seconds("work", 2.5 * 3600)
    world.write(scheduled(kind, "0 * * * *"))
    world.settle(passes=22, every=600)
    assert ran(world) == ["20270301T130000Z", "20270301T150000Z"]
    assert sum(len(each.steps) for each in world.clusters) == 2


@both
def test_a_failed_slot_does_not_block_the_next(world, kind):
    world.go_to("2027-03-01T12:55Z")
    world.sim.fail_steps("work", times=1)
    world.write(scheduled(kind, "0 * * * *"))
    assert world.settle(passes=6).code == 3
    world.go_to("2027-03-01T14:00Z")
    assert (world.settle().code, len(ran(world))) == (0, 2)


@both
def test_editing_or_losing_the_schedule_runs_nothing(world, kind):
    world.go_to("2027-03-01T12:55Z")
    world.write(scheduled(kind, "0 * * * *", "x"))
    world.settle(passes=5)
    world.apply(scheduled(kind, "5 * * * *", "x"))
    world.apply(scheduled(kind, None, "x", zone=None))
    assert ran(world) == ["x"]
    assert Reason.SCHEDULE_REMOVED in world.codes("etl")


@both
def test_a_lost_ledger_runs_no_slot_again_and_holds_nothing(world, kind):
    world.go_to("2027-03-01T12:55Z")
    world.write(scheduled(kind, "0 * * * *"))
    world.settle(passes=5)
    world.lose_ledger()
    world.approve()
    assert world.settle(passes=14).code == 0
    assert ran(world) == ["20270301T130000Z", "20270301T140000Z"]


@both
def test_the_record_stays_bounded(world, kind):
    world.write(scheduled(kind, "0 * * * *"))
    reconciler, peaks = world.reconciler(narrate=False), []
    reconciler.ledger.store.acquire("test")
    for _ in range(3):
        sizes = []
        for _ in range(55):
            reconciler.once()
            world.clock.advance(3600)
            sizes.append(len(world.documents()["jobflows/etl"]))
        peaks.append(max(sizes))
    reconciler.ledger.store.close()
    assert world.sim.count("RunJobFlow" if kind is job else "AddJobFlowSteps") == 164
    assert peaks[2] <= peaks[1] + 50 < 30_000


@pytest.mark.parametrize("kind", [job, cluster])
def test_a_slot_that_fails_after_the_next_is_due_is_reported(world, kind):
    world.go_to("2027-03-01T12:55Z")
    world.sim.step_seconds("work", 4000)
    world.sim.fail_steps("work")
    hourly = {"schedule": "0 * * * *"}
    world.write(job("etl", lifecycle=hourly) if kind is job else cluster("etl", steps=[step("work", **hourly)]))
    results = []
    for _ in range(30):
        results.append(world.once())
        world.clock.advance(600)
    assert sum(state == "FAILED" for each in world.clusters for _, state in world.steps(each)) >= 3
    assert (results[-1].code, world.cli("resolve", "etl", "--skip").code, world.once().code) == (3, 0, 0)


def test_a_slot_that_waits_is_not_lost_silently_when_the_schedule_is_edited(world):
    world.go_to("2027-03-01T12:55Z")
    world.sim.fail_launches(times=1)
    world.write(job(steps=[step("work", "${{ slot.date }}")], lifecycle={"schedule": "0 13 * * *"}))
    world.settle(passes=3)
    world.apply(job(steps=[step("work", "${{ slot.date }}")], lifecycle={"schedule": "0 12 * * *"}))
    kinds = [event.kind for event in world.records()["nightly"].events]
    assert "skipped" in kinds


@pytest.mark.parametrize("kind", [job, cluster])
def test_hourly_cron_reports_an_hourly_slot_that_failed(world, kind):
    world.go_to("2027-03-01T12:01Z")
    world.sim.fail_steps("work")
    hourly = {"schedule": "0 * * * *"}
    world.write(job("etl", lifecycle=hourly) if kind is job else cluster("etl", steps=[step("work", **hourly)]))
    results = []
    for _ in range(5):
        world.clock.advance(3600)
        results.append(world.once())
    assert sum(state == "FAILED" for each in world.clusters for _, state in world.steps(each)) == 3
    assert (results[-1].code, world.cli("resolve", "etl", "--skip").code, world.once().code) == (3, 0, 0)
