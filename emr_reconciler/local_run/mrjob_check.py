"""Checks that an `mrjob` step agrees with its script. The controller never runs the script, so only `run-local` can."""

import json
from collections.abc import Iterator

from emr_reconciler.aliases import Json
from emr_reconciler.errors import UserError
from emr_reconciler.local_run.tasks import Workplace, split_command
from emr_reconciler.manifest.step_types import MrJob, Streaming, shipped_name

# Runs under the job's interpreter. The script starts as usual, and describes itself where it would have run.
_DESCRIBE = """
import json, runpy, sys
try:
    from mrjob.job import MRJob
except ImportError as error:
    print(json.dumps({"missing": "%s cannot import mrjob (%s)" % (sys.executable, error)}))
    sys.exit()

def describe(job):
    steps = [step.description(number) for number, step in enumerate(job.steps())]
    formats = [job.hadoop_input_format(), job.hadoop_output_format(), job.partitioner()]
    print("\\n" + json.dumps({"steps": steps, "sorts": job.sort_values(), "jobconf": job.jobconf(), "java": formats}))

MRJob.execute = describe
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def check_script(step: MrJob, workplace: Workplace) -> list[str]:
    """Raises if the cluster would run something other than the script means. Returns lesser warnings."""
    name = shipped_name(step.script)
    (workplace.folder / ".describe.py").write_text(_DESCRIBE)
    argv = [*split_command(step.python or "python3"), ".describe.py", name, *step.args]
    lines = list(workplace.run(name, argv, {}, ()))
    try:
        script = json.loads(lines[-1])
    except (IndexError, ValueError):
        raise UserError(f"{name} starts no job; end it with `if __name__ == '__main__': YourJob.run()`") from None
    if "missing" in script:
        raise UserError(f"{script['missing']}; install it there, or pass --python (mrjob 0.7.4 needs 3.11 or older)")
    for feature in _unsupported(script):
        raise UserError(f"{name} uses {feature}, which an mrjob step cannot run; write that part as a step of its own")
    stages = [[phase for phase in Streaming.commands if phase in stage] for stage in script["steps"]]
    if list(map(set, stages)) != [step.phases(number) for number in range(len(step.stages))]:
        written = json.dumps(stages).replace('"', "")
        raise UserError(f"stages does not match the steps() of {name}; write `stages: {written}`")
    if bool(script["sorts"]) != step.sort_values:
        raise UserError(f"{name} has another SORT_VALUES; write `sortValues: {json.dumps(bool(script['sorts']))}`")
    wanted = [*script["jobconf"], *(key for stage in script["steps"] for key in stage.get("jobconf", ()))]
    return [
        f"{name} sets {key} in its jobconf, which has no effect; put it under properties"
        for key in dict.fromkeys(wanted)
        if key not in (step.properties or {})
    ]


def _unsupported(script: Json) -> Iterator[str]:
    yield from filter(None, script["java"])
    for stage in script["steps"]:
        if stage["type"] != "streaming":
            yield f"a {stage['type']} step"
        if stage.get("input_manifest"):
            yield "mapper_raw"
        for phase in (phase for phase in Streaming.commands if phase in stage):
            if stage[phase] != {"type": "script"}:
                yield f"{phase}_pre_filter" if "pre_filter" in stage[phase] else f"{phase}_cmd"
