import json

from tests.support.manifests import cluster, job, step


def history(world, name):
    result = world.cli("history", name, "--output", "json")
    assert result.code == 0, result.text
    return json.loads(result.out)


def test_each_run_of_a_job_has_its_revision_duration_and_outcome(world):
    world.sim.fail_steps("work", times=1, message="Table not found")
    world.apply(job())
    first_revision = world.status("nightly").revision
    world.apply(job(steps=[step("work", "simulator:seconds=45")], lifecycle={"runId": "again"}))
    world.settle()
    calls = len(world.sim.calls)
    past = history(world, "nightly")
    assert len(world.sim.calls) == calls
    assert [(run["clusterId"], run["outcome"], run["revision"], run["runId"]) for run in past["runs"]] == [
        (world.clusters[0].id, "failed", first_revision, None),
        (world.clusters[1].id, "succeeded", world.status("nightly").revision, "again"),
    ]
    assert "Table not found" in past["runs"][0]["reason"]
    ran, last = world.cluster.steps[0], past["steps"][-1]
    assert (last["stepId"], last["outcome"], last["seconds"]) == (ran.id, "succeeded", 45)
    assert [each["action"] for each in past["actions"]] == ["launch", "failed", "ended", "launch", "ended"]


def test_what_is_still_going_has_its_duration_so_far(world):
    world.apply(cluster(steps=[step("slow", "simulator:seconds=90000"), step("next")]))
    before = history(world, "warehouse")
    world.clock.advance(100)
    after = history(world, "warehouse")
    assert [each["outcome"] for each in after["steps"]] == ["running", "pending"]
    assert after["steps"][0]["seconds"] - before["steps"][0]["seconds"] == 100
    assert after["runs"][0]["seconds"] - before["runs"][0]["seconds"] == 100
    assert after["steps"][1]["seconds"] is None


def test_the_text_has_a_line_for_each_entry_and_no_terminal_codes(world):
    world.sim.fail_steps("load", message="bad\x1b[2J\nrow")
    world.apply(cluster(steps=[step("load")]))
    runs, steps, actions = (part.splitlines() for part in world.cli("history", "warehouse").out.split("\n\n"))
    assert runs[1].split() == ["SENT", "CLUSTER", "OUTCOME", "DURATION", "REVISION"]
    assert steps[2].split()[1:4] == ["load", world.cluster.id, "failed"]
    assert steps[2].endswith(r"bad\x1b[2J\nrow")
    assert [line.split()[1] for line in actions[2:]] == ["launch", "submit", "failed"]


def test_no_ledger_no_such_name_and_no_past_are_each_explained(world):
    assert "there is no ledger" in world.cli("history", "warehouse").err
    world.apply(cluster(lifecycle={"suspend": True}))
    mistyped = world.cli("history", "warehose")
    assert (mistyped.code, "warehouse" in mistyped.err) == (1, True)
    assert world.cli("history", "warehouse").out == "Nothing has happened to warehouse yet.\n"
