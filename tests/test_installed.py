"""The installed command, in real time: against our simulator, and against moto, which we did not write."""

import json
import signal
from contextlib import ExitStack
from subprocess import CalledProcessError

import pytest

from emr_reconciler.simulator import Simulator, Timings
from tests.smoke import smoke
from tests.support.git import Repo
from tests.support.manifests import as_text, cluster, job, step
from tests.support.processes import eventually, run, started
from tests.support.world import quick_session


@pytest.fixture
def sim(monkeypatch):
    simulator = Simulator(timings=Timings().scaled(1 / 600))
    with simulator.serve() as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        yield simulator


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my manifests").mkdir()
    return tmp_path / "my manifests"


def save(folder, manifest):
    """As editors do: write beside it, then rename."""
    (folder / ".swap").write_text(as_text(manifest))
    (folder / ".swap").replace(folder / f"{manifest['metadata']['name']}.yaml")


@pytest.mark.parametrize("service", ["simulator", "moto"])
@pytest.mark.parametrize("source", ["directory", "git"])
@pytest.mark.parametrize("mode", ["once", "daemon"])
def test_create_add_steps_protect_and_terminate(request, monkeypatch, tmp_path, folder, service, source, mode):
    if service == "moto":
        monkeypatch.setenv("AWS_ENDPOINT_URL", request.getfixturevalue("moto_url"))
    else:
        request.getfixturevalue("sim")
    emr, repo = quick_session().client("emr"), Repo(tmp_path / "repo")
    arguments = ["reconcile", folder] if source == "directory" else ["reconcile", repo.url, "--path", "prod"]
    # A daemon on a directory has to be woken by the watcher, since its timer is an hour away.
    arguments += ["--quota-scale", "100", "--interval", "1h" if source == "directory" else "0.3s"]

    def seen():
        listed = emr.list_clusters()["Clusters"]
        assert len(listed) <= 1
        if listed:
            described = emr.describe_cluster(ClusterId=listed[0]["Id"])["Cluster"]
            names = [each["Name"][0] for each in emr.list_steps(ClusterId=described["Id"])["Steps"]]
            return names[::-1], described["TerminationProtected"], described["Status"]["State"].startswith("TERMINAT")
        return None

    steps, absent = [step("a"), step("b")], {"state": "absent", "drainTimeout": "0s"}  # moto's steps never end
    with ExitStack() as stack:
        daemon = None
        for manifest, expected in [
            (cluster(steps=steps[:1]), (["a"], False, False)),
            (cluster(steps=steps), (["a", "b"], False, False)),
            (cluster(steps=steps, protected=True), (["a", "b"], True, False)),
            (cluster(steps=steps, protected=False, lifecycle=absent), (["a", "b"], False, True)),
        ]:
            save(folder, manifest) if source == "directory" else repo.commit({"prod/a.yaml": as_text(manifest)})
            if mode == "once":
                result = run(*arguments, "--once")
                assert (result.returncode, seen()) == (0, expected), result.stderr
            else:
                daemon = daemon or stack.enter_context(started(*arguments))
                eventually(lambda expected=expected: seen() == expected)
        if daemon:
            daemon.terminate()
            assert daemon.wait(30) == 0
    [status] = json.loads(run("status", "--output", "json").stdout)["jobFlows"]
    assert status["clusterId"] == emr.list_clusters()["Clusters"][0]["Id"]


def test_wait_stays_until_the_job_has_ended_and_exits_by_its_outcome(sim, folder):
    save(folder, job(steps=[step("work", "simulator:fail")]))
    result = run("reconcile", folder, "--wait", "--interval", "0.2s", "--quota-scale", "100")
    assert (result.returncode, "step 'work' failed" in result.stdout) == (3, True)


def signal_during(sim, operation, process, number):
    """While EMR has the request in hand, and before it answers."""

    sim.before(operation, lambda: process().send_signal(number))


@pytest.mark.parametrize(
    ("kind", "operation"), [(cluster, "RunJobFlow"), (job, "RunJobFlow"), (cluster, "AddJobFlowSteps")]
)
def test_kill_9_in_the_middle_of_a_request_repeats_nothing(sim, folder, kind, operation):
    save(folder, kind("etl", steps=[step("a"), step("b")]))
    signal_during(sim, operation, lambda: process, signal.SIGKILL)
    with started("reconcile", folder, "--once") as process:
        assert process.wait(60) == -signal.SIGKILL
    assert run("reconcile", folder, "--wait", "--interval", "0.2s", "--quota-scale", "100").returncode == 0
    [launched] = sim.clusters.values()
    assert [each.state for each in launched.steps] == ["COMPLETED"] * 2


@pytest.mark.parametrize("options", [[], ["--once"]])
def test_sigterm_finishes_the_call_in_flight_and_records_it(sim, folder, options):
    save(folder, job())
    signal_during(sim, "RunJobFlow", lambda: process, signal.SIGTERM)
    with started("reconcile", folder, *options) as process:
        assert process.wait(60) == 0
    [status] = json.loads(run("status", "--output", "json").stdout)["jobFlows"]
    assert [status["clusterId"]] == list(sim.clusters)


def test_a_daemon_and_two_cron_runs_launch_one_cluster(sim, folder):
    save(folder, cluster())
    with ExitStack() as stack:
        daemon, *crons = (
            stack.enter_context(started("reconcile", folder, "--interval", "0.2s", *more))
            for more in ([], ["--once"], ["--once"])
        )
        assert [cron.wait(60) for cron in crons] == [0, 0]
        save(folder, cluster(protected=True))
        eventually(lambda: sim.count("SetTerminationProtection"))
        late = run("reconcile", folder, "--once")
        assert (late.returncode, f"held by a daemon (pid {daemon.pid} " in late.stdout) == (0, True)
    assert sim.count("RunJobFlow") == 1


def test_the_watch_survives_renames_an_empty_file_and_a_swapped_volume(sim, tmp_path):
    def mount(number):
        (revision := tmp_path / f"revision-{number}").mkdir()
        save(revision, cluster(tags={"edit": str(number)}))
        save(revision, cluster("other", logUri="s3://other"))
        (tmp_path / "next").symlink_to(revision)
        (tmp_path / "next").replace(tmp_path / "volume")

    def applied(number):
        eventually(lambda: any(each.tags.get("edit") == str(number) for each in sim.clusters.values()))

    volume = tmp_path / "volume"
    mount(0)
    with started("reconcile", volume, "--interval", "1h", "--prune", "--prune-after", "0s") as daemon:
        applied(0)
        mount(1)
        applied(1)
        (volume / "warehouse.yaml").write_text("")
        assert any("the file is empty" in line for line in daemon.stderr)
        save(volume, cluster(tags={"edit": "2"}))
        applied(2)
    assert [sim.count(call) for call in ("RunJobFlow", "AddTags", "TerminateJobFlows")] == [2, 2, 0]


def test_the_smoke_test_passes_and_cleans_up_after_a_failure(sim):
    quick = ("--interval", "0.1s", "--quota-scale", "100")
    smoke("subnet-0123abcd", *quick)
    sim.fail_steps("second")
    with pytest.raises(CalledProcessError):
        smoke("subnet-0123abcd", *quick)
    assert [each.state[:8] for each in sim.clusters.values()] == ["TERMINAT"] * 2
