"""The kinds of step, each with the HadoopJarStep that it becomes.

To add one: subclass StepType here, and give DeclaredStep a field for it.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Self, TypeAlias

from pydantic import Field, field_validator, model_validator
from pydantic_core import PydanticCustomError

from emr_reconciler.aliases import Json
from emr_reconciler.digest import digest
from emr_reconciler.manifest.base import AnyCase, Count, Location, Model, OneOrMany, Text
from emr_reconciler.manifest.instances import Instances
from emr_reconciler.manifest.sizes import pig_parallelism
from emr_reconciler.placeholders import REGION, STAGED

COMMAND_RUNNER = "command-runner.jar"
LIBS = f"s3://{REGION}.elasticmapreduce/libs"
SCRIPT_RUNNER = f"{LIBS}/script-runner/script-runner.jar"
LEGACY_STREAMING = "/home/hadoop/contrib/streaming/hadoop-streaming.jar"
NO_REDUCER = "NONE"  # Hadoop's word for a job that ends with its mappers

_REMOTE = ("s3://", "s3n://", "s3a://", "hdfs://", STAGED)
_STAGED_WORD = re.compile(re.escape(STAGED) + r"\S+")
# The program in a mapper or reducer command: its first word, or the one after an interpreter.
PROGRAM = re.compile(
    r"\s*(?:(?:/usr/bin/)?env\s+(?:\w+=\S*\s+)*)?"
    r"(?:(?:/\S*/)?(?:python[\d.]*|pypy\d?|bash|sh|ruby|perl|node|php|Rscript|g?awk|java)\s+(?:-\S+\s+)*)?"
    r"((?:\$\{\{.*?\}\}|\S)*)"
)

Args: TypeAlias = tuple[Text, ...]


@dataclass(frozen=True)
class Platform:
    """The cluster, as far as it shapes a step's arguments."""

    legacy: bool
    instances: Instances


def jar_step(jar: str, *args: str) -> Json:
    return {"Jar": jar, "Args": list(args)}


def _options(flag: str, values: dict[str, str] | None) -> list[str]:
    return [word for key, value in (values or {}).items() for word in (flag, f"{key}={value}")]


def _option(flag: str, value: str | None) -> list[str]:
    return [flag, value] if value else []


class StepType(Model):
    needs: ClassVar[str | None] = None  # the application that must be on the cluster
    job_files: ClassVar[tuple[str, ...]] = ()  # fields that may name a file in the source
    commands: ClassVar[tuple[str, ...]] = ()  # fields whose words may name a file in the source

    def jar_steps(self, platform: Platform) -> list[Json]:
        raise NotImplementedError


class HadoopJarStep(StepType):
    job_files = ("jar",)

    jar: Location
    main_class: Text | None = None
    args: Args = ()
    properties: dict[str, Text] | None = None

    def jar_steps(self, platform: Platform) -> list[Json]:
        step = self.to_api()
        if self.properties:
            step["Properties"] = [{"Key": key, "Value": value} for key, value in self.properties.items()]
        return [step]


class Command(StepType):
    argv: Args

    def jar_steps(self, platform: Platform) -> list[Json]:
        if platform.legacy:  # AMI versions have no command-runner.jar
            return [jar_step(SCRIPT_RUNNER, "/usr/bin/env", *self.argv)]
        return [jar_step(COMMAND_RUNNER, *self.argv)]


class Script(StepType):
    job_files = ("path",)

    path: Location
    args: Args = ()

    def jar_steps(self, platform: Platform) -> list[Json]:
        return [jar_step(SCRIPT_RUNNER, self.path, *self.args)]


class _Query(StepType):
    job_files = ("script",)

    script: Location
    variables: dict[str, Text] | None = None
    args: Args = ()

    def _run(self, tool: str, platform: Platform, variables: list[str]) -> list[Json]:
        run = f"--run-{tool}-script"
        tail = ["--args", "-f", self.script, *variables, *self.args]
        if platform.legacy:
            launcher = f"{LIBS}/{tool}/{tool}-script"
            return [jar_step(SCRIPT_RUNNER, launcher, run, f"--{tool}-versions", "latest", *tail)]
        return [jar_step(COMMAND_RUNNER, f"{tool}-script", run, *tail)]


class Hive(_Query):
    needs = "Hive"

    def jar_steps(self, platform: Platform) -> list[Json]:
        return self._run("hive", platform, _options("-d", self.variables))


class Pig(_Query):
    needs = "Pig"

    def jar_steps(self, platform: Platform) -> list[Json]:
        variables = dict(self.variables or {})
        if not any(arg.startswith("E_PARALLELS=") for arg in self.args):
            variables.setdefault("E_PARALLELS", str(pig_parallelism(platform.instances)))
        return self._run("pig", platform, _options("-p", variables))


class Spark(StepType):
    needs = "Spark"
    job_files = ("application", "jars", "pyFiles", "files")

    application: Location
    main_class: Text | None = None
    deploy_mode: Annotated[Literal["client", "cluster"], AnyCase] | None = None
    conf: dict[str, Text] | None = None
    jars: OneOrMany = ()
    py_files: OneOrMany = ()
    files: OneOrMany = ()
    args: Args = ()

    def jar_steps(self, platform: Platform) -> list[Json]:
        args = [
            *_option("--deploy-mode", self.deploy_mode),
            *_option("--class", self.main_class),
            *_options("--conf", self.conf),
            *_option("--jars", ",".join(self.jars)),
            *_option("--py-files", ",".join(self.py_files)),
            *_option("--files", ",".join(self.files)),
            self.application,
            *self.args,
        ]
        if platform.legacy:
            return [jar_step(SCRIPT_RUNNER, "/home/hadoop/spark/bin/spark-submit", *args)]
        return [jar_step(COMMAND_RUNNER, "spark-submit", *args)]


class S3DistCp(StepType):
    needs = "Hadoop"

    src: Location
    dest: Location
    src_pattern: Text | None = None
    delete_on_success: bool = False
    args: Args = ()

    def jar_steps(self, platform: Platform) -> list[Json]:
        args = [f"--src={self.src}", f"--dest={self.dest}"]
        args += [f"--srcPattern={self.src_pattern}"] if self.src_pattern else []
        args += ["--deleteOnSuccess"] if self.delete_on_success else []
        if platform.legacy:
            return [jar_step("/home/hadoop/lib/emr-s3distcp-1.0.jar", *args, *self.args)]
        return [jar_step(COMMAND_RUNNER, "s3-dist-cp", *args, *self.args)]


def shipped_name(uri: str) -> str:
    """What a file given to `-files` is called in the task's folder."""
    return uri.rpartition("#")[2].rpartition("/")[2]


def _refuse_namesakes(files: Iterable[str]) -> None:
    names: dict[str, str] = {}
    for file in files:
        if names.setdefault(name := shipped_name(file), file) != file:
            rule = "Step should not ship two files called {name}; end one with #another-name"
            raise PydanticCustomError("namesakes", rule, {"name": repr(name)})


class Streaming(StepType):
    needs = "Hadoop"
    job_files = ("files",)
    commands = ("mapper", "combiner", "reducer")

    input: OneOrMany
    output: Location
    mapper: Location
    combiner: Location | None = None
    reducer: Location | None = None
    files: OneOrMany = ()
    properties: dict[str, Text] | None = None
    args: Args = Field((), description="Further options for Hadoop streaming, such as -cmdenv or -partitioner.")

    @model_validator(mode="after")
    def _can_be_shipped(self) -> Self:
        _refuse_namesakes(self.tasks()[1])
        return self

    def tasks(self) -> tuple[dict[str, str], list[str]]:
        """Each phase's command as the task runs it, and the files that must be beside it."""
        commands = {}
        files = list(self.files)
        for phase in self.commands:
            if command := getattr(self, phase):
                program = PROGRAM.match(command)
                remote = [program[1]] if program and program[1].startswith(_REMOTE) else []
                for file in dict.fromkeys([*remote, *_STAGED_WORD.findall(command)]):
                    files.append(file)
                    command = re.sub(rf"(?<!\S){re.escape(file)}(?!\S)", lambda uri: shipped_name(uri[0]), command)
                commands[phase] = command
        return commands, list(dict.fromkeys(files))

    def jar_steps(self, platform: Platform) -> list[Json]:
        commands, files = self.tasks()
        # Hadoop reads its generic options (-D, -files, -libjars) only ahead of the streaming ones.
        args = [*_options("-D", self.properties), *_option("-files", ",".join(files)), *self.args]
        args += [word for path in self.input for word in ("-input", path)]
        args += ["-output", self.output]
        args += [word for phase, command in commands.items() for word in (f"-{phase}", command)]
        if platform.legacy:
            return [jar_step(LEGACY_STREAMING, *args)]
        return [jar_step(COMMAND_RUNNER, "hadoop-streaming", *args)]


Phase: TypeAlias = Annotated[Literal["mapper", "combiner", "reducer"], AnyCase]
# Hadoop sorts by key and value together, and still sends all of a key to one reducer.
_SORT_VALUES = {
    "stream.num.map.output.key.fields": "2",
    "mapreduce.partition.keypartitioner.options": "-k1,1",
    "mapred.text.key.partitioner.options": "-k1,1",  # the same setting under its Hadoop 1 name
}
_BY_KEY_FIELDS = ("-partitioner", "org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner")


class MrJob(StepType):
    """`stages` mirrors the script's `steps()`, since we never run the script to ask it."""

    needs = "Hadoop"
    job_files = ("script", "files")

    script: Location
    input: OneOrMany
    output: Location
    stages: Annotated[tuple[Annotated[tuple[Phase, ...], Field(min_length=1)], ...], Field(min_length=1)]
    sort_values: bool = Field(False, description="The script's SORT_VALUES.")
    python: Location | None = Field(None, description="An interpreter on the cluster that has mrjob: python3 if unset.")
    args: Args = ()
    files: OneOrMany = ()
    properties: dict[str, Text] | None = None

    @field_validator("args")
    @classmethod
    def _none_empty(cls, args: Args) -> Args:
        if "" in args:
            rule = "List should hold no empty argument, since Hadoop drops it; write --option= instead"
            raise PydanticCustomError("empty_argument", rule)
        return args

    @model_validator(mode="after")
    def _can_be_shipped(self) -> Self:
        _refuse_namesakes([self.script, *self.files])
        return self

    def chain(self) -> list[Streaming]:
        scratch = f"hdfs:///tmp/emr-reconciler/{digest(self.output)}"
        between = [f"{scratch}/{number}" for number in range(1, len(self.stages))]
        inputs = [self.input, *((folder,) for folder in between)]
        outputs = [*between, self.output]
        return [self._stage(number, *ends) for number, ends in enumerate(zip(inputs, outputs, strict=True))]

    def phases(self, number: int) -> set[str]:
        """mrjob decodes raw input, and feeds a combiner, through a mapper of its own if the job has none."""
        phases: set[str] = set(self.stages[number])
        return phases | {"mapper"} if number == 0 or "combiner" in phases else phases

    def _stage(self, number: int, inputs: tuple[str, ...], output: str) -> Streaming:
        phases = self.phases(number)
        script = [shipped_name(self.script), f"--step-num={number}"]
        commands = {
            phase: " ".join([self.python or "python3", *map(_quote, [*script, f"--{phase}", *self.args])])
            for phase in phases
        }
        sorts = self.sort_values and "reducer" in phases
        return Streaming.model_construct(
            input=inputs,
            output=output,
            mapper=commands.get("mapper", "cat"),
            combiner=commands.get("combiner"),
            reducer=commands.get("reducer", NO_REDUCER),
            files=(self.script, *self.files),
            properties=(_SORT_VALUES if sorts else {}) | (self.properties or {}),
            args=_BY_KEY_FIELDS if sorts else (),
        )

    def jar_steps(self, platform: Platform) -> list[Json]:
        *earlier, last = self.chain()
        steps = []
        for stage in earlier:
            # Hadoop refuses an output folder that exists, as it would after a failed attempt or an earlier slot.
            [step] = stage.jar_steps(platform)
            run = ["hadoop", "jar", step["Jar"]] if platform.legacy else []
            remove = 'hadoop fs -rmr "$0";' if platform.legacy else 'hadoop fs -rm -r -f "$0" &&'  # Hadoop 1 has no -f
            clear = ["bash", "-c", f'{remove} exec "$@"', stage.output]
            steps += Command.model_construct(argv=(*clear, *run, *step["Args"])).jar_steps(platform)
        return steps + last.jar_steps(platform)


def _quote(word: str) -> str:
    """Hadoop splits a task's command itself: it knows quotes, but no escapes."""
    if re.fullmatch(r"[\w@%+=:,./-]+", word):
        return word
    return f'"{word}"' if "'" in word else f"'{word}'"


class Resize(Model):
    """Done by the controller, once the steps before it have ended and before those after it are sent."""

    group: Location = Field(description="`core`, `task` if there is one task group, or a group's name.")
    instance_count: Count
    on_arrested: Annotated[Literal["fail", "wait", "continue"], AnyCase] = "fail"
