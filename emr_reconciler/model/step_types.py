"""The kinds of step, each with the HadoopJarStep that it becomes.

To add one: subclass StepType here, and give DeclaredStep a field for it.
"""

import re
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, TypeAlias

from pydantic import Field

from emr_reconciler.model.base import AnyCase, Count, Json, Location, Model, OneOrMany, Text, digest
from emr_reconciler.model.instances import Instances
from emr_reconciler.model.placeholders import REGION, STAGED
from emr_reconciler.model.sizing import pig_parallelism

COMMAND_RUNNER = "command-runner.jar"
LIBS = f"s3://{REGION}.elasticmapreduce/libs"
SCRIPT_RUNNER = f"{LIBS}/script-runner/script-runner.jar"
LEGACY_STREAMING = "/home/hadoop/contrib/streaming/hadoop-streaming.jar"

_REMOTE = ("s3://", "s3n://", "s3a://", STAGED)
# The program in a mapper or reducer command: its first word, or the one after an interpreter.
PROGRAM = re.compile(
    r"\s*(?:(?:\S*/)?(?:python[\d.]*|bash|sh|ruby|perl|node|php|Rscript)\s+(?:-\S+\s+)*)?"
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
    commands: ClassVar[tuple[str, ...]] = ()  # fields whose PROGRAM may be a file in the source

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
        run, tail = f"--run-{tool}-script", ["--args", "-f", self.script, *variables, *self.args]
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

    def tasks(self) -> tuple[dict[str, str], list[str]]:
        """Each phase's command as the task runs it, and the files that must be beside it."""
        commands, files = {}, list(self.files)
        for phase in self.commands:
            if command := getattr(self, phase):
                program = PROGRAM.match(command)
                if program and program[1].startswith(_REMOTE):
                    files.append(program[1])
                    command = command.replace(program[1], shipped_name(program[1]), 1)
                commands[phase] = command
        return commands, list(dict.fromkeys(files))

    def jar_steps(self, platform: Platform) -> list[Json]:
        commands, files = self.tasks()
        # Hadoop reads its generic options (-D, -files) only ahead of the streaming ones.
        args = [*_options("-D", self.properties), *_option("-files", ",".join(files))]
        args += [word for path in self.input for word in ("-input", path)]
        args += ["-output", self.output]
        args += [word for phase, command in commands.items() for word in (f"-{phase}", command)]
        if platform.legacy:
            return [jar_step(LEGACY_STREAMING, *args)]
        return [jar_step(COMMAND_RUNNER, "hadoop-streaming", *args)]


Phase: TypeAlias = Annotated[Literal["mapper", "combiner", "reducer"], AnyCase]


class MrJob(StepType):
    """`stages` mirrors the script's `steps()`, since we never run the script to ask it."""

    needs = "Hadoop"
    job_files = ("script", "files")

    script: Location
    input: OneOrMany
    output: Location
    stages: tuple[Annotated[tuple[Phase, ...], Field(min_length=1)], ...]
    python: Location | None = None
    args: Args = ()
    files: OneOrMany = ()
    properties: dict[str, Text] | None = None

    def chain(self) -> list[Streaming]:
        scratch = f"hdfs:///tmp/emr-reconciler/{digest(self.output)}"
        between = [f"{scratch}/{number}" for number in range(1, len(self.stages))]
        inputs = [self.input, *((folder,) for folder in between)]
        outputs = [*between, self.output]
        return [self._stage(number, *ends) for number, ends in enumerate(zip(inputs, outputs, strict=True))]

    def _stage(self, number: int, inputs: tuple[str, ...], output: str) -> Streaming:
        phases = set(self.stages[number])
        # mrjob decodes raw input, and feeds a combiner, through a mapper of its own if the job has none.
        if number == 0 or "combiner" in phases:
            phases.add("mapper")
        script = [shipped_name(self.script), f"--step-num={number}"]
        commands = {
            phase: " ".join([self.python or "python3", *map(_quote, [*script, f"--{phase}", *self.args])])
            for phase in phases
        }
        map_only = {} if "reducer" in phases else {"mapreduce.job.reduces": "0"}
        return Streaming.model_construct(
            input=inputs,
            output=output,
            mapper=commands.get("mapper", "cat"),
            combiner=commands.get("combiner"),
            reducer=commands.get("reducer"),
            files=(self.script, *self.files),
            properties={**(self.properties or {}), **map_only},
        )

    def jar_steps(self, platform: Platform) -> list[Json]:
        *earlier, last = self.chain()
        steps = []
        for stage in earlier:
            # Hadoop refuses an output folder that exists, as it would after a failed attempt or an earlier slot.
            [step] = stage.jar_steps(platform)
            run = ["hadoop", "jar", step["Jar"]] if platform.legacy else []
            clear = ["bash", "-c", 'hadoop fs -rm -r -f "$0" && exec "$@"', stage.output]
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
