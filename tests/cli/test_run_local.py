import bz2
import gzip
import importlib.util
import json
import random
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from emr_reconciler.cli.app import main
from emr_reconciler.local_run import line_format
from tests.support.git import write_files
from tests.support.rendering import write_source
from tests.support.world import Result

EXAMPLES = Path(__file__).parents[2] / "manifests"
ENDS = {"input": "s3://b/in", "output": "s3://b/out"}
THIS_PYTHON = ("--python", sys.executable)
INSTALLED = Path(sys.executable).with_name("emr-reconciler")
WORD_COUNT = (INSTALLED, "run-local", EXAMPLES, "--name", "word-count", *THIS_PYTHON)
needs_mrjob = pytest.mark.skipif(not importlib.util.find_spec("mrjob"), reason="needs mrjob, and so Python 3.11")


@pytest.fixture
def run_local(monkeypatch, capfdbinary):
    """The result is bytes, which `run_cli` cannot capture."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["emr-reconciler", "run-local", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        out, err = capfdbinary.readouterr()
        return Result(exit.value.code or 0, out, err.decode())

    return run


@pytest.fixture
def run(run_local, tmp_path):
    """One step on `data`: the bytes of a file, or a folder's files by name."""

    def run_step(data, *options, files=None, kind="streaming", schedule=None, **body):
        write_files(tmp_path / "in", data if isinstance(data, dict) else {"data": data})
        step = {"name": "s", "schedule": schedule, kind: ENDS | body}
        return run_local(write_source(tmp_path / "source", files, steps=[step]), "--input", tmp_path / "in", *options)

    return run_step


def test_records_are_sorted_by_the_bytes_of_their_key_alone(run):
    data = b"b\t2\n\xff\t\xfe\na b\t0\nb\t1\nB\n\xc3\xa9\tx\ty\na\tz\na\x01\t0\n"
    assert run(data, mapper="cat", reducer="cat").out == (
        b"B\t\na\tz\na\x01\t0\na b\t0\nb\t2\nb\t1\n\xc3\xa9\tx\ty\n\xff\t\xfe\n"
    )


def test_a_sort_that_spills_gives_the_same_order(run, monkeypatch):
    monkeypatch.setattr(line_format, "SORT_MEMORY", 100_000)
    chance = random.Random(1)
    lines = [b"%d\t%d\n" % (chance.randrange(300), number) for number in range(5000)]
    assert run(b"".join(lines), mapper="cat").out == b"".join(sorted(lines, key=lambda line: line.split(b"\t")[0]))


def test_inputs_are_read_as_hadoop_reads_them(run):
    folder = {
        "1": b"\xef\xbb\xbfa\r\nb\rc",
        "2.gz": gzip.compress(b"d\n") + gzip.compress(b"\n"),
        "3.bz2": bz2.compress(b"e\n"),
        "4": b"",
        "_SUCCESS": b"hidden\n",
        ".crc": b"hidden\n",
    }
    assert run(folder, mapper="sed s/$/!/", reducer="NONE").out == b"a!\t\nb!\t\nc!\t\nd!\t\n!\t\ne!\t\n"


@pytest.mark.parametrize(
    "setting",
    [{"reducer": "NONE"}, {"properties": {"mapreduce.job.reduces": 0}}, {"args": ["-numReduceTasks", 0]}],
)
def test_without_reducers_nothing_is_sorted_or_combined(run, setting):
    assert (
        run(b"b\t1\na\t2\n", **{"mapper": "cat", "combiner": "false", "reducer": "false"} | setting).out
        == b"b\t1\na\t2\n"
    )


def test_the_combiner_gets_each_map_tasks_records_sorted(run):
    count = """bash -c "cut -f1 | uniq -c | awk -v OFS='\\t' '{print $2, $1}'" """
    assert run({"1": b"a\nb\na\n", "2": b"a\n"}, mapper="cat", combiner=count).out == b"a\t2\na\t1\nb\t1\n"


def test_properties_choose_the_key(run):
    properties = {"stream.map.output.field.separator": ".", "stream.num.map.output.key.fields": 2}
    assert run(b"1.2.z.z\n1.1.y\n1\n", mapper="cat", properties=properties).out == b"1\t\n1.1\ty\n1.2\tz.z\n"


@pytest.mark.parametrize(
    ("function", "values", "expected"),
    [
        ("LongValueSum", "2 -5 +10", "7"),
        ("LongValueMax", "9 10", "10"),
        ("LongValueMin", "9 10", "9"),
        ("StringValueMax", "9 10", "9"),
        ("StringValueMin", "9 10", "10"),
        ("UniqValueCount", "a b a", "2"),
        ("DoubleValueSum", "1 2", "3.0"),
        ("DoubleValueSum", "1e7", "1.0E7"),
        ("DoubleValueSum", "-0.00025", "-2.5E-4"),
        ("ValueHistogram", "a b a a\t1", "2\t1\t3\t3\t2.0\t1.0"),
    ],
)
def test_aggregate(run, function, values, expected):
    data = "".join(f"{function}:x:y\t{value}\n" for value in values.split(" "))
    assert run(data, mapper="cat", reducer="aggregate").out.decode() == f"x:y\t{expected}\n"


def test_a_task_has_its_files_variables_and_arguments(run, tmp_path):
    script = (
        '#!/bin/sh\necho "$(cat words) $(cat remote) $my_size $A ${mapreduce_map_input_file##*/}"\nprintf "<%s>" "$@"\n'
    )
    write_files(tmp_path, {"remote": "far"})
    result = run(
        b"",
        *("--file", tmp_path / "remote"),
        files={"jobs/map.sh": script, "list.txt": "near"},
        mapper="""./jobs/map.sh 'a "b' "" c\\ d $HOME x'y'""",
        reducer="NONE",
        properties={"my.size": "3.10"},
        args=["-cmdenv", "A=1"],
        Files=["./list.txt#words", "s3://b/remote"],
    )
    assert result.out == b'near far 3.10 1 data\t\n<a "b><c\\><d><$HOME><x><y>\t\n'


@pytest.mark.parametrize("mapper", ["./m.py", "python2.7 ./m.py"])
def test_python_picks_the_interpreter(run, mapper):
    script = "#!/usr/bin/env python3\nimport sys; print(sys.prefix)"
    assert run(b"", *THIS_PYTHON, files={"m.py": script}, mapper=mapper).out.decode() == f"{sys.prefix}\t\n"


def test_counters_are_summed_and_other_messages_pass(run):
    script = "echo reporter:counter:g,n,2; echo reporter:status:busy; echo careful"
    result = run({"1": b"", "2": b""}, mapper=f"sh -c '({script}) >&2'")
    assert (result.code, result.out, result.err) == (0, b"", "careful\ncareful\ncounter: g: n: 4\n")


def test_slots_and_secrets_are_given_by_hand_and_secrets_stay_hidden(run):
    step = {
        "mapper": "sh -c 'echo $0 $1 >&2; exit 1' ${{ slot.date }} ${{ secrets.db }}",
        "input": "s3://b/${{ slot.hour }}",
        "schedule": "0 3 * * *",
    }
    assert "pass --set secrets.db=VALUE" in run(b"", **step).err
    result = run(b"", "--set", "slot.date=2027-01-04", "--set", "secrets.db=swordfish", **step)
    assert result.err.startswith("2027-01-04 ********\nerror: the mapper")
    assert "swordfish" not in result.err


BIG = b"line\n" * 200_000


@pytest.mark.parametrize(
    ("data", "step", "cause"),
    [
        (b"a\n", {"mapper": "sh -c 'cat; exit 3'", "reducer": "cat"}, "in/data, failed with exit code 3"),
        (b"a\n", {"reducer": "sh -c 'cat; kill -9 $$'"}, "the reducer was killed by signal 9"),
        (b"a\n", {"combiner": "false"}, "the combiner failed with exit code 1"),
        (BIG, {"mapper": "false"}, "failed with exit code 1"),
        (BIG, {"mapper": "head -1"}, "ended before its input did"),
        (b"a\n", {"mapper": "no-such-program"}, "cannot start no-such-program"),
        (b"a\n", {"mapper": "./m.py", "files": {"m.py": "print(1)"}}, "#! line"),
        (b"a\n", {"mapper": " "}, "is blank"),
        (b"a\n", {"mapper": "s3://b/m.py"}, "pass --file with a local copy called m.py"),
        (b"a\t1\n", {"reducer": "aggregate"}, "a key begins with one of"),
        (b"LongValueSum:a\t1 \n", {"reducer": "aggregate"}, "'1 ' is not a whole number"),
        (b"a\n", {"mapper": "org.apache.hadoop.mapred.lib.RegexMapper"}, "needs Hadoop itself"),
        (b"a\n", {"args": ["-inputformat", "X"]}, "-inputformat needs Hadoop itself"),
        (b"a\n", {"properties": {"mapreduce.job.output.key.comparator.class": "X"}}, "needs Hadoop itself"),
        (b"a\n", {"properties": {"stream.num.map.output.key.fields": "two"}}, "a whole number"),
        ({"cut.gz": gzip.compress(b"a\n" * 99)[:-9]}, {}, "cannot read"),
        ({"plain.gz": b"a\n"}, {}, "Not a gzipped file"),
        ({"x.lzo": b""}, {}, "decompress it first"),
        ({"2027/x": b""}, {}, "a folder within an input"),
        ({"_SUCCESS": b""}, {}, "holds no input files"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failure_is_named_and_leaves_no_output(run, data, step, cause):
    result = run(data, **{"mapper": "cat"} | step)
    assert (result.code, result.out) == (1, b"")
    assert cause in result.err.splitlines()[-1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--name warehouse", "has no streaming or mrjob step"),
        ("--name word-count --step cuont", "did you mean count?"),
        ("--name word-count --input nowhere", "cannot read nowhere"),
        ("--name word-count --python nowhere", "is not a program"),
        (f"--name word-count --file {shlex.quote(__file__)}", "stands in for: split_words.py"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_options(run_local, options, cause):
    result = run_local(EXAMPLES, "--input", __file__, *shlex.split(options))
    assert result.code == 1
    assert cause in result.err


def test_the_word_count_example_reads_standard_input():
    text = "The cat; a café.\nthe END".encode()
    counted = subprocess.check_output([*WORD_COUNT, "--input", "-"], input=text)
    assert counted.decode() == "café\t1\ncat\t1\nend\t1\nthe\t2\n"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_one_line():
    with Path("/dev/full").open("wb") as full:
        ran = subprocess.run([*WORD_COUNT, "--input", __file__], stdout=full, stderr=subprocess.PIPE, text=True)
    assert ran.returncode == 1
    assert ran.stderr == "error: cannot write the result (No space left on device); send it elsewhere\n"


def real_mrjob(script, *arguments):
    """On one core, since the order of its output is otherwise that of its reducers."""
    command = [sys.executable, script, "--runner", "local", "--no-conf", "--num-cores", "1", "--no-bootstrap-mrjob"]
    return subprocess.run([*command, *arguments], check=True, capture_output=True)


@needs_mrjob
def test_the_log_parser_agrees_with_mrjobs_own_runner(run_local, tmp_path):
    sample = EXAMPLES / "samples/access.log"
    write_files(tmp_path, {"more.gz": gzip.compress(sample.read_bytes() + b"\xff\xfe\n\n")})
    inputs = ("--input", sample, "--input", tmp_path / "more.gz")
    ours = run_local(EXAMPLES, "--name", "access-logs", *inputs, *THIS_PYTHON)
    theirs = real_mrjob(EXAMPLES / "jobs/access_logs.py", sample, tmp_path / "more.gz")

    assert sorted(ours.out.splitlines()) == sorted(theirs.stdout.splitlines())
    assert ours.err == "counter: access logs: malformed lines: 8\n"
    assert b"malformed lines=8" in theirs.stderr
    counts = {
        tuple(json.loads(key)): int(count) for key, count in (line.split(b"\t") for line in ours.out.splitlines())
    }
    totals = Counter()
    for (kind, _), count in counts.items():
        totals[kind] += count
    assert totals == {"day": 20, "requester": 20, "user agent": 20, "operation": 20, "lines": 28}
    assert counts["day", "2027-01-04"] == 12
    assert counts["user agent", 'crawler "Späher" 0.9'] == 2


def mrjob_script(body):
    head = "from mrjob.job import MRJob\nfrom mrjob.step import MRStep\nclass Job(MRJob):\n"
    return {"job.py": f"{head}    {body}\n    def reducer(self, _, lines): yield 1, list(lines)\nJob.run()\n"}


@needs_mrjob
def test_mrjob_gets_its_values_sorted(run):
    files = mrjob_script("SORT_VALUES, JOBCONF = True, {'a.b': 1}")
    result = run(
        b"b\nc\na\n", *THIS_PYTHON, kind="mrjob", files=files, script="./job.py", stages=[["reducer"]], sortValues=True
    )
    assert result.out == b'1\t["a", "b", "c"]\n'
    assert "sets a.b in its jobconf" in result.err


@needs_mrjob
@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (mrjob_script("steps = lambda s: [MRStep(reducer=s.reducer)] * 2"), "`stages: [[mapper, reducer], [reducer]]`"),
        (mrjob_script("SORT_VALUES = True"), "`sortValues: true`"),
        (mrjob_script("mapper_cmd = lambda self: 'cat'"), "uses mapper_cmd"),
        ({"job.py": ""}, "starts no job"),
    ],
)
def test_a_step_that_misdescribes_its_script_is_refused(run, files, cause):
    result = run(b"a\n", *THIS_PYTHON, kind="mrjob", files=files, script="./job.py", stages=[["reducer"]])
    assert (result.code, result.out) == (1, b"")
    assert cause in result.err


def test_an_interpreter_without_mrjob_is_named(run):
    step = {"script": "./job.py", "stages": [["mapper"]], "python": "python3 -S"}
    assert "cannot import mrjob" in run(b"", *THIS_PYTHON, kind="mrjob", files={"job.py": ""}, **step).err
