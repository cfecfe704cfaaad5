"""One streaming job: a map task for each input file, and a single reduce task."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from emr_reconciler.errors import UserError
from emr_reconciler.local_run.aggregate import aggregate
from emr_reconciler.local_run.line_format import BYTES, KeyValue, as_data, read_lines, sort_records, split_records
from emr_reconciler.local_run.tasks import Workplace, split_command
from emr_reconciler.manifest.step_types import NO_REDUCER, Streaming

_IDENTITY_REDUCER = "org.apache.hadoop.mapred.lib.IdentityReducer"
_JAVA_CLASS = re.compile(r"(?:[a-z]\w*\.){2,}[A-Z][\w$]*")
# These would change the result, and only Hadoop has the code for them.
_NEEDS_HADOOP = re.compile(r".*\.comparator\.class|stream\.(?:map|reduce)\.(?:in|out)put|stream\.map\.input\.ignoreKey")


class Job:
    def __init__(self, step: Streaming, workplace: Workplace, stage: str, announce: Callable[[str], None]) -> None:
        """`stage` follows a task's name in messages. `announce` hears of each task as it begins."""
        self._workplace = workplace
        self._stage = stage
        self._announce = announce
        self._commands = step.tasks()[0]
        self._properties = dict(step.properties or {})
        self._variables = dict[str, str]()
        self._take_options(step.args)
        if self._commands.get("reducer") == _IDENTITY_REDUCER:
            del self._commands["reducer"]
        classes = filter(_JAVA_CLASS.fullmatch, self._commands.values())
        for name in (*classes, *filter(_NEEDS_HADOOP.fullmatch, self._properties)):
            raise UserError(f"{name} needs Hadoop itself; try this step on a cluster")

    def _take_options(self, args: Sequence[str]) -> None:
        for option, value in itertools.zip_longest(args[::2], args[1::2], fillvalue=""):
            name, _, setting = value.partition("=")
            if option == "-D":
                self._properties[name] = setting
            elif option == "-cmdenv" and name:
                self._variables[name] = setting.partition(" ")[0]  # Hadoop keeps these in one list, split at spaces
            elif option == "-numReduceTasks":
                self._properties["mapreduce.job.reduces"] = value
            elif option != "-partitioner":  # a partitioner changes nothing when there is one reducer
                raise UserError(f"the option {option} needs Hadoop itself; try this step on a cluster")

    def run(self, inputs: Sequence[Path], output: Path) -> None:
        reduces = self._property("mapreduce.job.reduces", "mapred.reduce.tasks", default="1")
        reducer = self._commands.get("reducer", "")
        map_only = reducer == NO_REDUCER or reduces == "0"
        # Hadoop combines only on the way to a reducer, and aggregate brings its own combiner.
        combine = "combiner" in self._commands and not map_only and reducer.lower() != "aggregate"
        records: Iterable[KeyValue] = itertools.chain.from_iterable(
            self._map(number, inputs, combine) for number in range(len(inputs))
        )
        if not map_only:
            records = sort_records(records)
            if reducer.lower() == "aggregate":
                records = aggregate(records)
            elif reducer:
                records = self._reduce("reducer", records, {"mapreduce.task.partition": "0"})
        between = self._property("mapreduce.output.textoutputformat.separator", "mapred.textoutputformat.separator")
        with output.open("w", encoding=BYTES, newline="") as file:
            file.writelines(f"{key}{between}{value}\n" for key, value in records)

    def _map(self, number: int, inputs: Sequence[Path], combine: bool) -> Iterator[KeyValue]:
        file = inputs[number]
        self._announce(f"Mapping{self._stage}: file {number + 1} of {len(inputs)}")
        context = dict.fromkeys(("mapreduce.map.input.file", "map.input.file"), f"file:{file.absolute()}")
        context["mapreduce.task.partition"] = str(number)
        on_file = "" if file.is_relative_to(self._workplace.root) else f", reading {file},"
        records = self._split(self._task("mapper", read_lines(file), context, on_file), "map")
        yield from self._reduce("combiner", sort_records(records), context) if combine else records
        self._announce(f"Sorting and reducing{self._stage}")

    def _reduce(self, phase: str, records: Iterable[KeyValue], context: dict[str, str]) -> Iterator[KeyValue]:
        between = self._property("stream.reduce.input.field.separator")
        lines = (f"{key}{between}{value}\n" for key, value in records)
        if first := next(lines, None):  # Hadoop keeps nothing from a reducer that got no input
            yield from self._split(self._task(phase, itertools.chain([first], lines), context), "reduce")

    def _task(self, phase: str, lines: Iterable[str], context: dict[str, str], on_file: str = "") -> Iterator[str]:
        properties = self._properties | context | {"mapreduce.task.ismap": str(phase != "reducer").lower()}
        variables = {re.sub(r"[^0-9A-Za-z]", "_", name): value for name, value in properties.items()}
        lenient = self._property("stream.non.zero.exit.is.failure", default="true").lower() == "false"
        argv = split_command(self._commands[phase])
        return self._workplace.run(
            f"the {phase}{self._stage}{on_file}", argv, variables | self._variables, lines, lenient
        )

    def _split(self, lines: Iterable[str], side: str) -> Iterator[KeyValue]:
        name = f"stream.num.{side}.output.key.fields"
        if not re.fullmatch(r"[1-9][0-9]{0,8}", fields := self._property(name, default="1")):
            raise UserError(f"{name} is {fields!r}; make it a whole number from 1")
        return split_records(lines, self._property(f"stream.{side}.output.field.separator") or "\t", int(fields))

    def _property(self, *names: str, default: str = "\t") -> str:
        return next((as_data(self._properties[name]) for name in names if name in self._properties), default)
