import gzip

import boto3
import pytest
from botocore.stub import Stubber
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends

from emr_reconciler.diagnosis import s3_logs
from emr_reconciler.diagnosis.s3_logs import LogPlace, LogsMissing, diagnose, raw_lines
from emr_reconciler.errors import UserError

STEP = LogPlace("s3://logs/emr", "j-1", "s-1")
BOOTSTRAP = LogPlace("s3://logs/emr", "j-1")
JOB = "1799000000000_0002"
AT = "2027-01-04 03:00:07,120"
TRACEBACK = 'Traceback (most recent call last):\n  File "map.py", line 3, in <module>\nKeyError: 7\n'
SPARK_FAILED = (
    f"{AT} INFO Client: Submitted application application_{JOB}\n"
    'Exception in thread "main" org.apache.spark.SparkException: Application finished with failed status\n'
)
STREAMING_FAILED = (
    f"{AT} INFO Job (main): Running job: job_{JOB}\n"
    f"{AT} INFO Job (main): Task Id : attempt_{JOB}_m_000040_0, Status : FAILED\n"
    "Error: java.lang.RuntimeException: PipeMapRed.waitOutputThreads(): subprocess failed with code 1\n"
    f"{AT} ERROR StreamJob (main): Job not successful!\n"
)


@pytest.fixture
def s3(moto_url):
    client = boto3.client("s3", endpoint_url=moto_url)
    client.create_bucket(Bucket="logs")
    return client


def upload(name, content, root="emr/j-1/"):
    packed = gzip.compress(content.encode(), 1) if isinstance(content, str) else content
    s3_backends[DEFAULT_ACCOUNT_ID]["aws"].put_object("logs", root + name, packed)


def container(number):
    return f"containers/application_{JOB}/container_{JOB}_01_{number:06}"


def record_gets(s3):
    keys = []
    s3.meta.events.register("provide-client-params.s3.GetObject", lambda params, **_: keys.append(params["Key"]))
    return keys


@pytest.mark.parametrize("uri", ["s3://logs/emr", "s3n://logs/emr/", "s3a://logs/emr//"])
def test_a_cause_in_the_steps_own_log_needs_no_container(s3, uri):
    upload("steps/s-1/stderr.gz", SPARK_FAILED)
    upload("steps/s-1/stdout.gz", TRACEBACK)
    upload("steps/s-10/stdout.gz", "No space left on device\n")
    upload(f"{container(1)}/stderr.gz", "No space left on device\n")
    gets, progress = record_gets(s3), []
    cause = diagnose(s3, LogPlace(uri, "j-1", "s-1"), progress.append)
    assert (cause.excerpt[-1], cause.address) == ("KeyError: 7", "s3://logs/emr/j-1/steps/s-1/stdout.gz")
    assert len(gets) == 2
    assert progress[-1] == len(SPARK_FAILED + TRACEBACK)


def test_a_spark_step_is_followed_to_its_driver_once_that_is_uploaded(s3):
    upload("steps/s-1/stderr.gz", SPARK_FAILED)
    assert f"application_{JOB}/ yet" in diagnose(s3, STEP).advice
    upload(f"{container(1)}/stderr.gz", f"{AT} ERROR Master: User application exited with status 1\n")
    upload(f"{container(1)}/stdout.gz", TRACEBACK)
    assert diagnose(s3, STEP).address.endswith("_000001/stdout.gz")


def test_a_failed_attempt_is_followed_to_its_container_beyond_the_listing(s3, monkeypatch):
    monkeypatch.setattr(s3_logs, "MAX_LISTED", 20)
    upload("steps/s-1/syslog.2027-01-04-02.gz", STREAMING_FAILED)
    upload("steps/s-1/syslog.gz", f"{AT} INFO Job (main): Counters: 9\n")
    assigned = (
        f"{AT} INFO RM: Assigned container container_{JOB}_01_{n + 2:06} to attempt_{JOB}_m_{n:06}_0\n"
        for n in range(90)
    )
    upload(f"{container(1)}/syslog.gz", "".join(assigned))
    for number in range(2, 92):
        upload(f"{container(number)}/stderr.gz", TRACEBACK if number == 42 else "fine\n")
    gets = record_gets(s3)
    assert diagnose(s3, STEP).address.endswith("_000042/stderr.gz")
    assert len(gets) == 4


def test_with_no_lead_a_bounded_number_of_containers_is_read_the_wordiest_first(s3):
    upload("steps/s-1/syslog.gz", STREAMING_FAILED)
    for number in range(2, 200):
        upload(f"{container(number)}/stderr.gz", "fine\n")
    gets = record_gets(s3)
    assert "subprocess failed" in "".join(diagnose(s3, STEP).excerpt)
    assert len(gets) == 1 + s3_logs.MAX_CONTAINERS
    upload(f"{container(77)}/stderr.gz", TRACEBACK)
    assert diagnose(s3, STEP).address.endswith("_000077/stderr.gz")


def test_with_no_known_error_the_end_of_stderr_is_shown(s3):
    upload("steps/s-1/stderr.gz", "")
    assert diagnose(s3, STEP) is None
    upload("steps/s-1/controller.gz", "2027-01-04T03:00:07.120Z WARN Step failed with exitCode 127\n")
    upload("steps/s-1/stderr.2027-01-04-02.gz", "starting\n")
    upload("steps/s-1/stderr.gz", "copying\n" * 50 + "load.sh: jq: command not found\n")
    assert diagnose(s3, STEP).excerpt[-1] == "load.sh: jq: command not found"


@pytest.mark.parametrize("below", ["j-1/steps/s-1/", "steps/s-1/", "s-1/"])
def test_a_steps_own_location_comes_first(s3, below):
    upload("steps/s-1/stderr.gz", "elsewhere\n")
    upload("stderr.gz", TRACEBACK, root=f"own/{below}")
    cause = diagnose(s3, LogPlace("s3://logs/emr", "j-1", "s-1", "s3://logs/own"))
    assert cause.address == f"s3://logs/own/{below}stderr.gz"


def test_the_bootstrap_action_that_failed_is_found(s3):
    def action(node, number, code, stderr):
        upload(
            f"node/{node}/bootstrap-actions/{number}/controller.gz",
            f"{AT} INFO ended with exit code {code}\n",
        )
        upload(f"node/{node}/bootstrap-actions/{number}/stderr.gz", stderr)

    action("i-a", 10, 0, TRACEBACK)
    action("i-b", 9, 0, TRACEBACK)
    assert diagnose(s3, BOOTSTRAP) is None
    action("i-b", 10, 1, "No package gdal available.\n")
    assert diagnose(s3, BOOTSTRAP).address.endswith("i-b/bootstrap-actions/10/stderr.gz")
    assert "".join(raw_lines(s3, BOOTSTRAP)).endswith("No package gdal available.\n")


@pytest.mark.parametrize("place", [STEP, BOOTSTRAP])
def test_logs_that_are_not_uploaded_yet(s3, place):
    with pytest.raises(LogsMissing, match=r"s3://logs/emr/j-1/.*5 minutes"):
        diagnose(s3, place)
    with pytest.raises(LogsMissing):
        next(raw_lines(s3, place))


@pytest.mark.parametrize(
    ("uri", "advice"), [(None, "set logUri"), ("hdfs:///logs", "not in S3"), ("s3://absent", "NoSuchBucket")]
)
def test_waiting_is_not_advised_where_it_cannot_help(s3, uri, advice):
    with pytest.raises(UserError, match=advice) as raised:
        diagnose(s3, LogPlace(uri, "j-1", "s-1"))
    assert not isinstance(raised.value, LogsMissing)


def test_a_denied_read_names_the_log_and_the_permissions(s3):
    with Stubber(s3) as stub, pytest.raises(UserError, match=r"s3://logs/stderr\.gz.*s3:GetObject"):
        stub.add_response("list_objects_v2", {"Contents": [{"Key": "stderr.gz", "Size": 9}]})
        stub.add_client_error("get_object", "AccessDenied", http_status_code=403)
        diagnose(s3, STEP)


def test_damaged_files_give_what_they_hold(s3):
    whole = gzip.compress(b"\xff\xfe\n" + TRACEBACK.encode() + b"".join(b"%d\n" % n for n in range(9000)))
    upload("steps/s-1/stderr.gz", whole[: len(whole) // 2])
    upload("steps/s-1/stdout.gz", b"not gzip")
    assert diagnose(s3, STEP).excerpt[-1] == "KeyError: 7"
    raw = "".join(raw_lines(s3, STEP))
    assert f"\ufffd\ufffd\n{TRACEBACK}0\n" in raw
    assert raw.count("missing or damaged") == 2


def test_raw_gives_every_file_in_order_in_blocks_of_whole_lines(s3):
    long = "naïve line\n" * 300_000
    upload("steps/s-1/syslog.gz", gzip.compress(b"two ") + gzip.compress(b"members"))
    upload("steps/s-1/syslog.2027-01-04-02.gz", long)
    upload("steps/s-1/stdout", b"plain\n")
    blocks = list(raw_lines(s3, STEP))
    title = "==> s3://logs/emr/j-1/steps/s-1/{} <==\n".format
    assert "".join(blocks) == (
        f"{title('syslog.2027-01-04-02.gz')}{long}{title('syslog.gz')}two members\n{title('stdout')}plain\n"
    )
    assert [block[-6:] for block in blocks if len(block) > 100] == [" line\n"] * 4
