import tracemalloc

import pytest

from emr_reconciler.diagnosis import log_parser
from emr_reconciler.diagnosis.known_causes import EXCERPT_LINES, EXCERPT_WIDTH, explain
from emr_reconciler.diagnosis.log_parser import read_log

AT = "27/01/04 03:00:07"
FRAMES = "".join(f"\tat com.acme.Load.run{n}(Load.java:{n})\n" for n in range(30))
CHATTER = f"{AT} INFO TaskSetManager: Finished task 7.0 in stage 3.0 in 81 ms\n"
HARMLESS = f"{AT} WARN Plugins: Skipping metrics\njava.lang.ClassNotFoundException: acme.Metrics\n{FRAMES}"
MAIN = 'Exception in thread "main" '
TRACEBACK = 'Traceback (most recent call last):\n  File "load.py", line 9, in <module>\n    run()\n'
KNOCK_ON = f"{MAIN}org.apache.spark.SparkException: Application finished with failed status\n{FRAMES}"

# The log, words of the title, and words of the excerpt.
FAILURES = [
    (
        f"{MAIN}org.apache.hadoop.mapred.FileAlreadyExistsException: s3://o\n{FRAMES}",
        "output folder",
        "s3://o",
    ),
    (
        f"{TRACEBACK}pyspark.errors.AnalysisException: [PATH_NOT_FOUND] s3://in\n",
        "input is missing",
        "s3://in",
    ),
    (
        f"{MAIN}java.io.IOException: no\n{FRAMES}Caused by: a.S3Exception: Access Denied\n",
        "denied",
        "Caused by",
    ),
    (
        f"2027-01-04 03:00:07,120 FATAL [main] Child: java.lang.OutOfMemoryError\n{FRAMES}",
        "out of memory",
        "FATAL",
    ),
    (f"{AT} WARN Yarn: Container killed by YARN for exceeding memory limits. 6 GB\n{KNOCK_ON}", "YARN", "6 GB"),
    (f"{MAIN}java.lang.NoClassDefFoundError: scala/Serializable\n{FRAMES}", "class is missing", "scala/"),
    (f"{TRACEBACK}KeyError: 'day'\n", "Python", "KeyError: 'day'"),
    (f"{AT} WARN NativeCodeLoader: no native library\n{TRACEBACK}KeyError: 1\n", "Python", "KeyError"),
    (f"{TRACEBACK}    except (NoSuchKey, AccessDenied):\nNameError: x\n", "Python", "NameError"),
    ("java.lang.OutOfMemoryError: Metaspace\n", "out of memory", "Metaspace"),
    (f"{CHATTER}java.lang.OutOfMemoryError: Metaspace\n", "out of memory", "Metaspace"),
    (f"{TRACEBACK}MemoryError\n", "out of memory", "MemoryError"),
    (
        f"{TRACEBACK}py4j.protocol.Py4JJavaError: o1\n: java.sql.SQLException: x\n{FRAMES}",
        "SQLException",
        "sql",
    ),
    ("FAILED: SemanticException [Error 10001]: Table not found 'sales'\n", "Hive", "sales"),
    (
        "FAILED: Execution Error, return code 2 from org.apache.hadoop.hive.ql.exec.tez.TezTask\n",
        "Hive",
        "code 2",
    ),
    (
        "2027-01-04 03:00:07,120 [main] ERROR org.apache.pig.Main - ERROR 1200: near 'FORACH'\n",
        "Pig",
        "FORACH",
    ),
    (
        f"{AT} ERROR Writer: spill\njava.io.IOException: No space left on device\n{FRAMES}{KNOCK_ON}",
        "disk",
        "spill",
    ),
    (f"{AT} WARN Set: Lost task 1.0: Container released on a *lost* node\n{KNOCK_ON}", "node was lost", "*lost*"),
    (f"{AT} WARN Set: Lost task 1.0: Java heap space\n{MAIN}a.b.OddException: 7\n", "OddException", ": 7"),
    (f"{AT} ERROR Probe: Access Denied\n{MAIN}a.b.OddException: 7\n", "OddException", ": 7"),
    (f"{MAIN}a.OuterException\n{FRAMES}Caused by: a.InnerException: 7\n{FRAMES}", "InnerException", ": 7"),
    (f"{AT} ERROR Load: the manifest is empty\n", "last error", "manifest is empty"),
]


def read(text, block=1 << 20):
    data = text.encode()
    return read_log((data[start : start + block] for start in range(0, len(data), block)), "s3://logs/stderr.gz")


@pytest.mark.parametrize(("log", "title", "words"), FAILURES, ids=[title for _, title, _ in FAILURES])
def test_the_cause_is_found_among_harmless_traces(log, title, words):
    cause = read(CHATTER + HARMLESS + log + CHATTER + HARMLESS).clue.cause
    assert title in cause.title
    assert words in "\n".join(cause.excerpt)
    assert "acme.Metrics" not in "\n".join(cause.excerpt)
    assert cause.address == "s3://logs/stderr.gz"


@pytest.mark.parametrize(
    "log",
    [
        HARMLESS,
        f"WARNING:root:trying again\n{TRACEBACK}TimeoutError\n",
        f"2027-01-04T03:00:07.120Z INFO retrying\njava.io.FileNotFoundException: x\n{FRAMES}",
        "exec java -XX:OnOutOfMemoryError='kill %p' Executor\n",
    ],
)
def test_harmless_text_is_no_clue(log):
    reading = read(log + "the last line\n")
    assert reading.clue is None
    assert reading.tail.excerpt[-1] == "the last line"


def test_a_long_log_of_harmless_traces_is_harmless_wherever_it_is_cut(monkeypatch):
    monkeypatch.setattr(log_parser, "_END_BYTES", 500)
    noise = (
        f"{AT} WARN Io: retrying\njava.io.IOException: ERROR page\n\tat a.B.c(B.java:1)\n"
        "Caused by: a.DiskError: No space left on device\n\tat a.B.d(B.java:2)\n"
    )
    for block in range(1001, 1001 + len(noise)):
        assert read(noise * 12, block).clue is None


@pytest.mark.parametrize("shift", [-60, -10, 0, 10])
def test_an_early_cause_is_found_across_a_cut(shift):
    before = "x" * ((2 << 20) + shift - 1) + "\n"
    cause = read(f"{before}{TRACEBACK}KeyError: 'day'\n{HARMLESS * 3000}").clue.cause
    assert cause.excerpt[-1] == "KeyError: 'day'"


def test_memory_does_not_grow_with_the_log_or_its_lines():
    tracemalloc.start()
    reading = read_log([b"\xff\x00a." * (1 << 18)] * 200 + [b"\nNo space left on device\n"], "")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert reading.clue.cause.title == "A disk is full"
    assert peak < 50 << 20


def test_an_excerpt_is_a_screenful_of_whole_printable_words_around_the_sign():
    wrappers = f"Caused by: a.WrapperException: \x1b[31mred\x07\n{FRAMES}" * 20
    telling = f"Caused by: {'password123 ' * 900}Access Denied {'password123 ' * 900}\n"
    excerpt = read(f"{MAIN}a.OuterException\n{wrappers}{telling}{wrappers}").clue.cause.excerpt
    assert len(excerpt) <= EXCERPT_LINES
    assert all(len(line) <= EXCERPT_WIDTH and line.lstrip("\t").isprintable() for line in excerpt)
    (shown,) = (line for line in excerpt if "Access Denied" in line)
    assert set(shown.split()) == {"...", "password123", "Access", "Denied"}


@pytest.mark.parametrize(
    ("reason", "title"),
    [
        ("INTERNAL_ERROR_SPOT_NO_CAPACITY_PRIMARY", "Spot capacity ran out"),
        ("INTERNAL_ERROR_SPOT_PRICE_INCREASE_PRIMARY", "Spot capacity ran out"),
        ("INTERNAL_ERROR_EC2_INSUFFICIENT_CAPACITY_AZ", "EC2 has too few instances of this type"),
        ("BOOTSTRAP_FAILURE_INSUFFICIENT_DISK_SPACE_WORKER", "A disk is full"),
        ("Output directory already exists.", "The output folder already exists"),
    ],
)
def test_emrs_own_reason_is_explained(reason, title):
    cause = explain(reason)
    assert (cause.title, cause.excerpt, cause.address) == (title, (reason,), "")


@pytest.mark.parametrize("reason", ["", "Unknown Error.", "Terminated by user request"])
def test_a_reason_that_says_nothing_is_not_explained(reason):
    assert explain(reason) is None
