import gzip
import json
import os
import subprocess
import sys

import pytest

from tests.support.manifests import cluster, job, step

TRACEBACK = 'Traceback (most recent call last):\n  File "load.py", line 3, in <module>\nKeyError: 7\n'
SECRET = "c0rrect h&rse/battery"


@pytest.fixture
def upload(moto_services):
    s3 = moto_services[0]
    s3.create_bucket(Bucket="logs")

    def put(cluster, path, text):
        s3.put_object(Bucket="logs", Key=f"emr/{cluster.id}/{path}.gz", Body=gzip.compress(text.encode(), 1))
        return f"s3://logs/emr/{cluster.id}/{path}.gz"

    return put


def stderr_of(cluster, index=0):
    return f"steps/{cluster.steps[index].id}/stderr"


def failed_load(world, *args, message="Exit code 1"):
    world.sim.fail_steps("load", message=message)
    world.apply(cluster(steps=[step("load", *args), step("report")]))


def diagnosis(world, name, *options):
    return json.loads(world.cli("logs", name, "--output", "json", *options).out)


def test_emrs_reason_comes_first_then_the_cause_and_its_address(world, upload):
    failed_load(world)
    address = upload(world.cluster, stderr_of(world.cluster), "INFO fine\n" * 500 + TRACEBACK)
    result = world.cli("logs", "warehouse")
    parts = ["step 'load': failed", "Exit code 1", "Python raised an exception", "KeyError: 7", address]
    assert sorted(parts, key=result.out.index) == parts
    assert (result.code, len(result.out.splitlines()) < 24) == (0, True)


def test_without_logs_emrs_reason_is_still_explained(world, upload):
    failed_load(world, message="FileAlreadyExistsException: s3://out")
    result = world.cli("logs", "warehouse")
    assert result.code == 0
    assert "The output folder already exists" in result.out
    assert "EMR uploads them about every 5 minutes" in result.out
    assert world.cli("logs", "warehouse", "--raw").code == 1


@pytest.mark.parametrize(("unset", "obstacle"), [("", "NoSuchBucket"), ("AWS_DEFAULT_REGION", "no AWS region")])
def test_when_s3_cannot_be_read_the_rest_is_printed(world, moto_services, monkeypatch, unset, obstacle):
    failed_load(world)
    monkeypatch.delenv(unset, raising=False)
    result = world.cli("logs", "warehouse")
    assert (result.code, "Exit code 1" in result.out, obstacle in result.out) == (1, True, True)


def test_a_failed_launch_is_explained_while_the_next_is_under_way(world, upload):
    world.sim.fail_launches(times=1)
    world.write(cluster(bootstrapActions=[{"name": "setup", "scriptBootstrapAction": {"path": "s3://b/setup.sh"}}]))
    while len(world.clusters) < 2:
        world.settle(passes=2)
    action = "node/i-1/bootstrap-actions/1"
    upload(world.clusters[0], f"{action}/controller", "Execution failed with exit code 1\n")
    upload(world.clusters[0], f"{action}/stderr", "tar: No space left on device\n")
    found = diagnosis(world, "warehouse")
    assert (found["subject"]["clusterId"], found["cause"]["title"]) == (world.clusters[0].id, "A disk is full")
    assert found["subject"]["since"]


@pytest.mark.parametrize("transient", [True, False])
def test_a_failed_step_is_explained_while_its_retry_is_under_way(world, upload, transient):
    world.sim.fail_steps("work", times=1, message="Exit code 1")
    world.write(job("it", lifecycle={"retries": 1}) if transient else cluster("it", steps=[step("work", retries=1)]))
    while sum(len(each.steps) for each in world.clusters) < 2:
        world.clock.advance(200)
        world.once()
    upload(world.clusters[0], stderr_of(world.clusters[0]), TRACEBACK)
    found = diagnosis(world, "it")
    assert (found["subject"]["since"], found["cause"]["excerpt"][-1]) == ("another attempt is under way", "KeyError: 7")
    world.settle()
    assert diagnosis(world, "it")["subject"]["since"] == "a later attempt succeeded"
    assert diagnosis(world, "it", "--step", "work")["failed"] is False


def test_a_failure_that_stands_matters_more_than_a_newer_one_that_was_mended(world, upload):
    world.sim.fail_steps("first")
    world.sim.fail_steps("second", times=1)
    world.apply(cluster(steps=[step("first", actionOnFailure="continue"), step("second", retries=1)]))
    world.settle()
    assert world.started() == ["first", "second", "second"]
    assert diagnosis(world, "warehouse")["subject"]["step"] == "first"


def test_a_launch_that_emr_refused_has_a_reason_and_no_log(world):
    world.sim.inject("RunJobFlow", "invalid", times=None)
    world.apply(cluster())
    result = world.cli("logs", "warehouse")
    assert (result.code, "The request is not valid" in result.out) == (0, True)
    assert "there is no log" in world.cli("logs", "warehouse", "--raw").err


@pytest.mark.parametrize("kind", [cluster, job])
def test_a_step_whose_cluster_was_lost_says_so(world, upload, kind):
    world.apply(kind("it", steps=[step("load", "simulator:seconds=90000")]))
    world.sim.kill(world.cluster.id)
    world.settle()
    subject = diagnosis(world, "it")["subject"]
    assert "INSTANCE_FAILURE: The master node was terminated" in (subject["clusterReason"] or subject["reason"])


def test_a_launch_without_spot_capacity_needs_no_log(world):
    world.sim.fail_launches(code="INSTANCE_FAILURE", message="There is no Spot capacity for m5.xlarge")
    world.apply(job())
    found = diagnosis(world, "nightly")
    assert (found["cause"]["title"], found["noLogBecause"]) == ("Spot capacity ran out", None)


def test_any_step_can_be_named(world, upload):
    world.apply(cluster(steps=[step("load"), step("report")]))
    upload(world.cluster, stderr_of(world.cluster), "loaded 7 rows")
    assert "There is no failure" in world.cli("logs", "warehouse").out
    assert world.cli("logs", "warehouse", "--step", "load", "--raw").out.endswith("stderr.gz <==\nloaded 7 rows\n")
    assert "did you mean load?" in world.cli("logs", "warehouse", "--step", "lood").err


@pytest.mark.parametrize("options", [(), ("--raw",), ("--output", "json")])
def test_no_secret_or_terminal_code_is_printed(world, upload, moto_services, options):
    moto_services[1].create_secret(Name="db", SecretString=SECRET)
    failed_load(world, "${{ secrets.db }}", message=f"rejected {SECRET}\x1b[2J")
    moto_services[1].put_secret_value(SecretId="db", SecretString="rotated since")
    log = (
        f"ERROR cannot log in with {SECRET[:4]}\x1b[1m{SECRET[4:]}\x1b]0;title\x07\n"
        "  <name>javax.jdo.option.ConnectionPassword</name>\n  <value>written-out</value>\n"
    )
    upload(world.cluster, stderr_of(world.cluster), log)
    text = world.cli("logs", "warehouse", *options).text
    assert "cannot log in with ********" in text
    assert not [each for each in ("rse/battery", "written-out", "\x1b", "u001b", "0;title") if each in text]


@pytest.mark.parametrize("options", [(), ("--raw",)])
@pytest.mark.parametrize("elsewhere", [False, True])
def test_no_log_is_printed_if_a_secret_cannot_be_read(world, upload, moto_services, monkeypatch, options, elsewhere):
    moto_services[1].create_secret(Name="db", SecretString=SECRET)
    failed_load(world, "${{ secrets.db }}")
    upload(world.cluster, stderr_of(world.cluster), f"ERROR rejected {SECRET}\n")
    if elsewhere:
        monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    else:
        moto_services[1].delete_secret(SecretId="db", ForceDeleteWithoutRecovery=True)
    result = world.cli("logs", "warehouse", *options)
    assert (result.code, "rejected" in result.text) == (1, False)
    assert ("us-east-1" if elsewhere else "cannot read the secret 'db'") in result.text


def test_raw_ends_quietly_when_its_reader_does(world, upload):
    failed_load(world)
    upload(world.cluster, stderr_of(world.cluster), "INFO a line of the log\n" * 500_000)
    command = [sys.executable, "-c", "from emr_reconciler.cli.app import main; main()", "logs", "warehouse", "--raw"]
    environment = os.environ | {"EMR_RECONCILER_STATE": str(world.state)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment) as process:
        assert process.stdout.readline().startswith(b"==> s3://logs/")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
