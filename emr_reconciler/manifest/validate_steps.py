"""Checks on steps, so that `validate` refuses those that EMR would refuse later, or would run wrongly."""

import re
from collections.abc import Iterator, Set

from emr_reconciler.aliases import FieldPath, Json
from emr_reconciler.emr.ownership import MARKER_LENGTH
from emr_reconciler.manifest.manifest import DEBUGGING_STEP, Manifest
from emr_reconciler.manifest.problems import Fault
from emr_reconciler.manifest.scaling import AutoScalingPolicy, ManagedScalingPolicy
from emr_reconciler.manifest.spec import DeclaredStep, step_types
from emr_reconciler.manifest.step_types import COMMAND_RUNNER, MrJob, Resize, StepType

MAX_STEP_CHARACTERS = 10_240
MAX_STEP_NAME = 256 - MARKER_LENGTH
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
NO_CONTROL_CHARACTERS = "EMR refuses control characters here; in double quotes, write a backslash twice"
MAX_STAGES = 100


def step_faults(manifest: Manifest, lost: Set[str], lost_steps: Set[str | int]) -> Iterator[Fault]:
    """`lost` (folded field names) and `lost_steps` (indexes) could not be read, and have their faults already."""
    names = {DEBUGGING_STEP} if manifest.spec.debugging else set()
    names |= {"Install Hive", "Install Pig"} if _installs_tools(manifest) else set()
    for index, declared in enumerate(manifest.spec.steps):
        where = ("spec", "steps", index)
        if index in lost_steps:
            continue
        if fault := _too_large_to_expand(declared, where):
            yield fault
            continue
        bodies = list(declared.bodies().values())
        if len(bodies) != 1:
            yield Fault(where, f"a step has exactly one of {', '.join(step_types())}, command")
            continue
        for step in manifest.expand(declared):
            if step.name in names:
                yield Fault((*where, "name"), f"another step is called {step.name!r}; names must be unique")
            if len(step.name) > MAX_STEP_NAME or CONTROL_CHARACTER.search(step.name):
                rule = f"at most {MAX_STEP_NAME} characters, and no control characters"
                yield Fault((*where, "name"), f"a step's name has {rule}")
            names.add(step.name)
            if isinstance(step.work, dict):
                yield from _jar_step(step.work, declared, where)
        if ("instances" if isinstance(bodies[0], Resize) else "applications") not in lost:
            yield from _body(manifest, bodies[0], where)
        yield from _policies(manifest, declared, where)


def _too_large_to_expand(declared: DeclaredStep, where: FieldPath) -> Fault | None:
    """Every stage of an mrjob repeats its arguments, so these limits are checked before the stages are built."""
    if declared.mrjob is None:
        return None
    if len(declared.mrjob.stages) > MAX_STAGES:
        return Fault((*where, "mrjob", "stages"), f"an mrjob has at most {MAX_STAGES} stages; split the job")
    size = sum(len(argument) + 1 for argument in declared.mrjob.args)
    if size > MAX_STEP_CHARACTERS:
        limit = f"EMR takes {MAX_STEP_CHARACTERS:,} for a whole step"
        return Fault((*where, "mrjob", "args"), f"these have {size:,} characters, and {limit}; put them in a file")
    return None


def _installs_tools(manifest: Manifest) -> bool:
    steps = manifest.spec.steps
    return (
        bool(manifest.spec.ami_version)
        and all(len(step.bodies()) == 1 and not _too_large_to_expand(step, ()) for step in steps)
        and any(step.setup and step.name != DEBUGGING_STEP for step in manifest.steps)
    )


def _jar_step(work: Json, declared: DeclaredStep, where: FieldPath) -> Iterator[Fault]:
    args = work.get("Args", [])
    properties = [text for pair in work.get("Properties", ()) for text in pair.values()]
    text = "".join([work["Jar"], work.get("MainClass", ""), *args, *properties])
    if len(text) > MAX_STEP_CHARACTERS:
        yield Fault(
            where, f"this step has {len(text):,} characters and EMR takes {MAX_STEP_CHARACTERS:,}; use a script"
        )
    if CONTROL_CHARACTER.search(text):
        yield Fault(where, NO_CONTROL_CHARACTERS)
    if work["Jar"] == COMMAND_RUNNER and "" in args and not declared.hadoop_jar_step:
        yield Fault(where, "command-runner.jar drops an empty argument, which shifts the rest; leave it out")
    if re.search(r"[*?()\\]", "".join(properties)):
        cause = "EMR hands properties to a shell unescaped, where any of * ? ( ) \\ breaks the step"
        yield Fault((*where, "hadoopJarStep", "properties"), f"{cause}; pass it in args")


def _body(manifest: Manifest, body: StepType | Resize, where: FieldPath) -> Iterator[Fault]:
    spec = manifest.spec
    if isinstance(body, Resize):
        key = manifest.resized_group(body)
        groups = [group for group in spec.instances.groups() if group.key == key]
        policies = [spec.managed_scaling_policy, *(group.auto_scaling_policy for group in groups)]
        if key is None:
            yield Fault((*where, "resize", "group"), f"{body.group!r} must name one core or task instance group")
        elif any(isinstance(policy, ManagedScalingPolicy | AutoScalingPolicy) for policy in policies):
            yield Fault((*where, "resize"), "a scaling policy owns this group's count", at_key=True)
        return
    if body.needs and (label := spec.release_label):
        installed = {word for each in spec.applications for word in re.findall(r"\w+", each.name.lower())}
        # Hadoop's tools come by default and with what runs on MapReduce, but not with Spark alone.
        if not installed or installed - {"spark", "livy"}:
            installed.add("hadoop")
        if label.startswith("emr-spark-"):
            if body.needs != "Spark":
                yield Fault(where, f"this step needs {body.needs}, which {label} does not have")
        elif body.needs.lower() not in installed:
            yield Fault(where, f"this step needs {body.needs}; add it to spec.applications")
    if isinstance(body, MrJob):
        if len(body.stages) > 1 and (spec.step_concurrency_level or 1) > 1:
            yield Fault(where, "an mrjob's stages must run one after another; set stepConcurrencyLevel to 1")
        if any("'" in arg and '"' in arg for arg in body.args):
            yield Fault((*where, "mrjob", "args"), "Hadoop cannot pass an argument that holds both kinds of quote")


def _policies(manifest: Manifest, step: DeclaredStep, where: FieldPath) -> Iterator[Fault]:
    if (manifest.spec.step_concurrency_level or 1) > 1 and step.action_on_failure not in (None, "CONTINUE"):
        yield Fault((*where, "actionOnFailure"), "with stepConcurrencyLevel above 1, EMR accepts only CONTINUE")
    if step.timeout == 0:
        yield Fault((*where, "timeout"), "a timeout of 0 would cancel the step at once; leave it out for none")
    known_release = manifest.spec.ami_version or manifest.release.version
    if step.timeout and not step.resize and known_release and not manifest.release.cancels_running_steps:
        yield Fault((*where, "timeout"), "only emr-5.28.0 and later can cancel a running step; remove the timeout")
    if step.schedule and step.run == "perCluster":
        yield Fault((*where, "run"), "a scheduled step runs once in each slot, so it cannot be perCluster")
    if manifest.transient:
        of_clusters = {
            "runId": step.run_id,
            "schedule": step.schedule,
            "retries": step.retries,
            "timeZone": step.time_zone,
        }
        for field in (field for field, value in of_clusters.items() if value):
            yield Fault((*where, field), f"a transient job runs whole; put {field} under spec.lifecycle", at_key=True)
