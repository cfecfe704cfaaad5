import hashlib
import shlex
import subprocess

import pytest

from tests.support.git import write_files
from tests.support.manifests import fleet, fleets, group, groups
from tests.support.rendering import AMI, refusal, render, write_source
from tests.support.world import run_cli

SCRIPT_RUNNER = "s3://eu-west-1.elasticmapreduce/libs/script-runner/script-runner.jar"
ENDS = {"input": "s3://b/in", "output": "s3://b/out"}
MRJOB = {"script": "s3://b/job.py", **ENDS}


@pytest.fixture
def sent(tmp_path):
    """Each EMR step that one declared step becomes, as its jar and arguments."""

    def jars_and_arguments(body, files=None, **spec):
        steps = render(tmp_path, files, steps=[{"name": "s", **body}], **spec)["Steps"]
        return [[step["HadoopJarStep"]["Jar"], *step["HadoopJarStep"].get("Args", ())] for step in steps]

    return jars_and_arguments


def value_of(option, words):
    return words[words.index(option) + 1] if option in words else None


def staged(name, content):
    return f"s3://code/{hashlib.sha256(content.encode()).hexdigest()}/{name}"


# The types that the AWS CLI also has are held against it in tests/test_aws_cli_parity.py.
@pytest.mark.parametrize(
    ("body", "on_a_release", "on_an_ami"),
    [
        ({"command": ["ls", "a b"]}, "command-runner.jar ls 'a b'", f"{SCRIPT_RUNNER} /usr/bin/env ls 'a b'"),
        ({"script": {"path": "s3n://b/x.sh", "args": [1]}}, *[f"{SCRIPT_RUNNER} s3n://b/x.sh 1"] * 2),
        (
            {
                "s3DistCp": {
                    "src": "s3://a",
                    "dest": "/z",
                    "srcPattern": ".*gz",
                    "deleteOnSuccess": True,
                    "args": ["-x"],
                }
            },
            "command-runner.jar s3-dist-cp --src=s3://a --dest=/z --srcPattern=.*gz --deleteOnSuccess -x",
            "/home/hadoop/lib/emr-s3distcp-1.0.jar --src=s3://a --dest=/z --srcPattern=.*gz --deleteOnSuccess -x",
        ),
    ],
)
def test_arguments(sent, body, on_a_release, on_an_ami):
    assert sent(body) == [shlex.split(on_a_release)]
    assert sent(body, **AMI) == [shlex.split(on_an_ami)]


def workers(type, count):
    return {"slaveInstanceType": type, "instanceCount": count + 1}


@pytest.mark.parametrize(
    ("instances", "expected"),
    [
        (workers("m1.xlarge", 7), 26),
        (workers("c1.xlarge", 7), 26),
        (workers("m1.large", 7), 13),
        (workers("c1.medium", 7), 13),
        (workers("m1.small", 7), 7),
        (workers("m2.4xlarge", 7), 7),
        (workers("m1.small", 10), 9),
        (workers("m1.xlarge", 0), 1),
        (workers("r7g.4xlarge", 5), 72),
        (workers("m7i.metal-24xl", 1), 87),
        (groups(group("CORE", 2), group("TASK", 1, type="c5.9xlarge")), 40),
        (fleets(fleet("CORE", 2, 3)), 18),
    ],
)
def test_pig_parallelism(sent, instances, expected):
    [words] = sent({"pig": {"script": "s3://b/r.pig"}}, instances=instances)
    assert words[-2:] == ["-p", f"E_PARALLELS={expected}"]


@pytest.mark.parametrize("own", [{"variables": {"E_PARALLELS": 3}}, {"args": ["-p", "E_PARALLELS=3"]}])
def test_the_users_parallelism_stands(sent, own):
    [words] = sent({"pig": {"script": "s3://b/r.pig", **own}})
    assert [word for word in words if "E_PARALLELS" in word] == ["E_PARALLELS=3"]


def test_max_instances_counts_a_fleets_two_targets_apart(tmp_path):
    core = fleet("CORE", 1, 1) | {"instanceTypeConfigs": [{"instanceType": "m5.xlarge", "weightedCapacity": 4}]}
    source = write_source(tmp_path, instances=fleets(core))
    assert "could grow to 3 instances" in run_cli("validate", source, "--max-instances", 2).out


@pytest.mark.parametrize(
    ("mapper", "command", "files"),
    [
        ("s3n://b/m.py", "m.py", "s3n://b/m.py"),
        ("s3://b/m.py s3://b/m.py.conf", "m.py s3://b/m.py.conf", "s3://b/m.py"),
        ("/usr/bin/python3 -u s3://b/m.py -v", "/usr/bin/python3 -u m.py -v", "s3://b/m.py"),
        ("env A=1 ruby s3://b/m.rb", "env A=1 ruby m.rb", "s3://b/m.rb"),
        ("awk -f s3://b/m.awk", "awk -f m.awk", "s3://b/m.awk"),
        ("s3://b/sh -x", "sh -x", "s3://b/sh"),
        ("s3://b/m-2.py#m.py", "m.py", "s3://b/m-2.py#m.py"),
        ("grep s3://b/key", "grep s3://b/key", None),
        ("bash -c 'sort | ./x'", "bash -c 'sort | ./x'", None),
    ],
)
def test_streaming_ships_its_program(sent, mapper, command, files):
    [words] = sent({"streaming": {**ENDS, "mapper": mapper, "reducer": "aggregate"}})
    assert [value_of(option, words) for option in ("-mapper", "-files", "-reducer")] == [command, files, "aggregate"]


def test_streaming_ships_every_file_of_the_source_that_a_command_names(sent):
    body = {**ENDS, "mapper": "python3 -W ignore ./m.py --stop ./lib/stop.txt", "reducer": "./m.py reduce"}
    [words] = sent({"streaming": body}, {"m.py": "code", "lib/stop.txt": "the"})
    assert value_of("-files", words).split(",") == [staged("m.py", "code"), staged("stop.txt", "the")]
    assert value_of("-mapper", words) == "python3 -W ignore m.py --stop stop.txt"
    assert value_of("-reducer", words) == "m.py reduce"


@pytest.mark.parametrize("mapper", ["./m.py", "m.py"])
@pytest.mark.parametrize("file", ["s3://b/m.py", "./m.py"])
def test_a_command_may_name_what_files_ships(sent, mapper, file):
    [words] = sent({"streaming": {**ENDS, "mapper": mapper, "files": file}}, {"m.py": "code"})
    assert value_of("-mapper", words) == mapper
    assert value_of("-files", words) == (staged("m.py", "code") if file == "./m.py" else file)


def test_mrjob_becomes_a_chain(sent):
    stages = [["reducer"], ["combiner", "reducer"], ["reducer"], ["mapper"]]
    steps = sent({"mrjob": {**MRJOB, "stages": stages, "python": "py", "args": ["it's", "a b"]}})

    def task(number, phase):
        return f"""py job.py --step-num={number} --{phase} "it's" 'a b'"""

    assert [[value_of(f"-{phase}", words) for phase in ("mapper", "combiner", "reducer")] for words in steps] == [
        [task(0, "mapper"), None, task(0, "reducer")],
        [task(1, "mapper"), task(1, "combiner"), task(1, "reducer")],
        ["cat", None, task(2, "reducer")],
        [task(3, "mapper"), None, "NONE"],
    ]
    inputs, outputs = ([value_of(option, words) for words in steps] for option in ("-input", "-output"))
    assert [*inputs, "s3://b/out"] == ["s3://b/in", *outputs]
    assert len(set(outputs)) == 4


def test_mrjob_sorts_values_within_one_reducer(sent):
    [words] = sent({"mrjob": {**MRJOB, "stages": [["reducer"]], "sortValues": True}})
    assert {"stream.num.map.output.key.fields=2", "mapreduce.partition.keypartitioner.options=-k1,1"} < set(words)
    assert value_of("-partitioner", words) == "org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner"
    assert words.index("-files") < words.index("-partitioner")


@pytest.mark.parametrize(
    ("spec", "removal", "start"),
    [({}, "-rm -r -f", "hadoop-streaming"), (AMI, "-rmr", "hadoop jar /home/hadoop/contrib/streaming/")],
)
def test_mrjob_clears_its_scratch_folder_and_never_the_output(sent, tmp_path, spec, removal, start):
    first, last = sent({"mrjob": {**MRJOB, "stages": [["mapper"], ["reducer"]]}}, **spec)
    for name in ("hadoop", "hadoop-streaming"):
        write_files(tmp_path / "bin", {name: f'#!/bin/sh\necho {name} "$@"\n'})
        (tmp_path / "bin" / name).chmod(0o755)
    ran = subprocess.check_output(first[1:], env={"PATH": f"{tmp_path}/bin:/usr/bin:/bin"}, text=True).splitlines()
    assert ran[0] == f"hadoop fs {removal} {value_of('-input', last)}"
    assert ran[1].startswith(start)
    assert "bash" not in last


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (
            {"streaming": {**ENDS, "mapper": "s3://a/run.py", "reducer": "s3://b/run.py"}},
            "streaming must not ship two files called 'run.py'",
        ),
        ({"mrjob": {**MRJOB, "stages": [["mapper"]], "files": "s3://c/job.py"}}, "two files called 'job.py'"),
        ({"mrjob": {**MRJOB, "stages": [["mapper"]], "args": ["--x", ""]}}, "args must hold no empty argument"),
        ({"mrjob": MRJOB}, "stages is required"),
        ({"streaming": {**ENDS, "mapper": "python3 m.py"}}, "write ./m.py to upload it"),
        ({"hive": {"script": "m.py"}}, "write ./m.py to upload it"),
        ({"hive": {"script": "./missing.hql"}}, "missing.hql"),
        ({"hive": {"script": "../outside.hql"}}, "../outside.hql"),
        ({"hive": {"script": "./a,b"}}, "cannot ship 'a,b'"),
        ({"streaming": {**ENDS, "mapper": "cat", "files": "./m.py#a/b"}}, "cannot ship 'a/b'"),
    ],
)
def test_refusals(tmp_path, body, cause):
    write_files(tmp_path, {"outside.hql": "x"})
    [line] = refusal(tmp_path / "source", {"m.py": "code", "a,b": "x"}, steps=[{"name": "s", **body}]).splitlines()
    assert cause in line
    assert "flow.yaml:" in line
