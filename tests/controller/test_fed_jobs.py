"""Jobs with more steps than a launch can carry, which are kept alive while the rest is sent."""

from tests.support.manifests import cluster, job, resize, step


def test_a_fed_job_that_becomes_a_cluster_loses_our_idle_timeout(world):
    steps = [step("before"), resize(4), step("after")]
    world.write(job("etl", steps=steps))
    world.once()
    world.apply(cluster("etl", steps=steps))
    world.settle(passes=8, every=4 * 3600)
    assert [each.state for each in world.clusters] == ["WAITING"]


def test_a_fed_job_never_sends_an_unfilled_slot(world):
    world.go_to("2027-03-01T12:59Z")
    steps = [step("before"), resize(4), step("after", "${{ slot.date }}")]
    world.write(job(steps=steps, lifecycle={"schedule": "0 13 * * *"}))
    world.settle(passes=2, every=120)
    world.lose_ledger()
    world.approve()
    world.settle(passes=8)
    assert [each.args for each in world.cluster.steps[1:]] == [["run", "2027-03-01"]]


def test_a_fed_job_loses_our_idle_timeout_once_its_last_step_is_sent(world):
    world.sim.step_seconds("after", 5000)
    resize = {"name": "grow", "resize": {"group": "core", "instanceCount": 4}}
    world.write(job(steps=[resize, step("after")]))
    world.settle(passes=6)
    assert (world.cluster.state, world.sim.count("RemoveAutoTerminationPolicy")) == ("RUNNING", 1)
