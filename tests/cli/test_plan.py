import json

import pytest
from markdown_it import MarkdownIt

from tests.support.manifests import as_text, cluster, job, step

FORMATS = ("text", "json", "markdown")


def ledger_bytes(world):
    return {file.name: file.read_bytes() for file in world.state.parent.glob("ledger.db*")}


def test_a_first_plan_creates_nothing(world):
    world.write(cluster(steps=[step("load")]), job())
    result = world.plan()
    assert (result.code, result.err, world.sim.writes(), ledger_bytes(world)) == (0, "", [], {})
    assert ["+", "steps[load]:", "command-runner.jar", "run", "load"] in map(str.split, result.out.splitlines())
    assert result.out.endswith("\nPlan: 2 to launch.\n")


def test_the_plan_is_what_reconcile_then_does_and_it_writes_nothing(world):
    world.apply(cluster(tags={"team": "a"}), cluster("old"), cluster("same"))
    world.write(
        cluster(tags={"team": "b"}, instances={"instanceCount": 5}, steps=[step("load")]),
        cluster("old", lifecycle={"state": "absent"}),
    )
    before = ledger_bytes(world)
    with world.writes() as written:
        document = json.loads(world.plan("--output", "json").out)
    assert (written, ledger_bytes(world)) == ([], before)
    assert document["summary"] == "Plan: 1 to update, 1 with steps to send, 1 to terminate, 1 in sync."
    assert document["jobFlows"][0]["name"] == "old"
    with world.writes() as written:
        world.once()
    assert sorted(written) == sorted(each["operation"] for flow in document["jobFlows"] for each in flow["actions"])


def test_any_source_can_be_planned(world, tmp_path):
    world.apply(cluster())
    (branch := tmp_path / "branch").mkdir()
    (branch / "warehouse.yaml").write_text(as_text(cluster(protected=True)))
    assert "instances.terminationProtected: false -> true" in world.cli("plan", branch).out
    world.assert_quiet()


@pytest.mark.parametrize(
    ("edit", "codes", "summary"),
    [
        (cluster(), (0, 0), "No changes: 1 in sync."),
        (cluster(tags={"a": "b"}), (0, 4), "Plan: 1 to update."),
        (cluster(lifecycle={"suspend": True}), (0, 0), "No changes: 1 suspended."),
        (cluster(releaseLabel="emr-7.12.0"), (3, 3), "No action: 1 needing a person."),
        (cluster(relaseLabel="x"), (1, 1), "No action: 1 not compared, 1 error in the source."),
    ],
)
def test_exit_codes_and_summaries(world, edit, codes, summary):
    world.apply(cluster())
    world.write(edit)
    result = world.plan()
    assert (result.code, world.plan("--exit-code").code) == codes
    assert result.out.splitlines()[-1] == summary


def with_passwords(password):
    return cluster(
        tags={"db": f"mysql://hive:{password}@db/hive"},
        securityConfiguration="kerberos",
        kerberosAttributes={"realm": "EC2.INTERNAL", "kdcAdminPassword": password},
        configurations=[{"classification": "hive-site", "properties": {"jdo.ConnectionPassword": password}}],
        bootstrapActions=[{"name": "b", "scriptBootstrapAction": {"path": "s3://b/s", "args": ["--token", password]}}],
        steps=[step(f"load {len(password)}", "--password", password)],
    )


def test_no_password_shows_in_a_launch_or_a_diff(world):
    world.write(with_passwords("hunter2"))
    launches = [world.plan("--output", output).text for output in FORMATS]
    world.settle()
    world.write(with_passwords("hunter-three"))
    for text in (*launches, *(world.plan("--output", output).text for output in FORMATS)):
        assert "kdcAdminPassword" in text
        assert "hunter" not in text


def test_a_source_with_no_valid_manifest_still_gets_its_comment(world):
    world.write(cluster(relaseLabel="x"))
    result = world.plan("--output", "markdown")
    assert (result.code, "\n- warehouse.yaml:" in result.out) == (1, True)


def test_hostile_text_stays_text(world):
    hostile = "\n```\n````\n@all <img src=x> [a](b) [red]\r~~~"
    world.write(cluster(steps=[step("load", hostile)]))
    world.write_file("```<b>.yaml", as_text(cluster("bad", **{hostile + "\x1b[2J": 1})))
    assert "\x1b" not in world.plan().text
    assert "[red]" in world.plan().out
    tokens = MarkdownIt().parse(world.plan("--output", "markdown").out)
    assert [token.info for token in tokens if token.type == "fence"] == ["diff", "diff"]
    assert {token.type for token in tokens if "@all" in token.content or "<b>" in token.content} == {"fence"}


def test_markdown_fits_a_comment_and_never_loses_a_termination(world):
    world.apply(cluster("zoo"))
    steps = [step(f"step {number}", "x" * 450) for number in range(70)]
    world.write(cluster("zoo", lifecycle={"state": "absent"}), *(job(f"job-{n}", steps=steps) for n in range(5)))
    text = world.plan("--output", "markdown").out
    assert len(text) < 65_536
    for part in ("This ends 1 cluster,", "\n- terminate: ", "@@ job-0 @@", "more lines", "more do not fit"):
        assert part in text


def test_a_new_or_edited_schedule_is_a_change_though_nothing_is_sent_yet(world):
    world.go_to("2027-02-01T12:00:00Z")
    world.write(job(lifecycle={"schedule": "30 2 * * *"}))
    result = world.plan("--exit-code")
    assert (result.code, result.out.splitlines()[-1]) == (4, "Plan: 1 to schedule.")
    assert "+ schedule: the next slot is 2027-02-02T02:30:00Z" in result.out
    world.apply(cluster(steps=[step("load", schedule="30 2 * * *")]))
    assert world.plan().out == "No changes: 2 in sync.\n"
    world.write(cluster(steps=[step("load", schedule="0 4 * * *")]))
    assert "steps[load].schedule: 30 2 * * * (UTC) -> 0 4 * * * (UTC)" in world.plan().out
    nightly, warehouse = json.loads(world.plan("--output", "json").out)["jobFlows"]
    assert (nightly["newSchedules"], len(warehouse["newSchedules"])) == ([], 1)
