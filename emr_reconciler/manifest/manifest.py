"""A valid job flow, and what follows from it: its steps, its request and its digests."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from emr_reconciler.aliases import Json
from emr_reconciler.digest import digest
from emr_reconciler.emr import sealed_values
from emr_reconciler.emr.flatten import flatten, matches_ignore_pattern
from emr_reconciler.emr.releases import Release
from emr_reconciler.emr.states import OnFailure
from emr_reconciler.manifest import bootstrap
from emr_reconciler.manifest.job_code import JobFile
from emr_reconciler.manifest.spec import DeclaredStep, Lifecycle, Spec
from emr_reconciler.manifest.step_names import stage_names
from emr_reconciler.manifest.step_types import COMMAND_RUNNER, LIBS, SCRIPT_RUNNER, Platform, Resize, jar_step
from emr_reconciler.placeholders import SECRET, find, map_text
from emr_reconciler.redaction.secret_forms import MASK
from emr_reconciler.redaction.values import Redactor, literal_secrets
from emr_reconciler.text import camel, fold

MAX_ACTIVE_STEPS = 256
DEBUGGING_STEP = "Setup Hadoop Debugging"
_NOT_IN_REQUEST = {"extends", "lifecycle", "debugging", "steps", "bootstrap_actions", "configurations", "tags"}


@dataclass(frozen=True)
class Step:
    """One unit of work: an EMR step, or a resize. A declared `mrjob` step makes several."""

    name: str
    declared: DeclaredStep
    work: Json | Resize  # a HadoopJarStep, with placeholders
    action_on_failure: OnFailure
    stage: int = 0
    feeds: str | None = None  # the last stage of its chain, if this one only writes scratch data
    setup: bool = False  # added by us

    @cached_property
    def digest(self) -> str:
        """Covers only the declared work, so a new name, retry policy or default of ours is not an edit."""
        bodies = {kind: body.to_api() for kind, body in self.declared.bodies().items()}
        return digest(bodies or self.name, self.stage, length=8)

    @property
    def per_cluster(self) -> bool:
        return self.setup or self.declared.run == "perCluster"

    def outlasts(self, limit: float | None) -> bool:
        """Whether its timeout has been raised since an attempt was stopped after `limit` seconds."""
        return limit is not None and (self.declared.timeout or math.inf) > limit

    def to_api(self) -> Json:
        step = {"Name": self.name, "ActionOnFailure": self.action_on_failure.value, "HadoopJarStep": self.work}
        if monitoring := self.declared.step_monitoring_configuration:
            step["StepMonitoringConfiguration"] = monitoring.to_api()
        return step


@dataclass(frozen=True)
class Manifest:
    id: str
    name: str
    spec: Spec
    file: str
    job_files: Mapping[str, JobFile] = field(default_factory=dict, compare=False)  # by hash/name
    document: Json = field(default_factory=dict, compare=False, repr=False)  # with templates and vars filled in

    @property
    def lifecycle(self) -> Lifecycle:
        return self.spec.lifecycle

    @property
    def transient(self) -> bool:
        return not self.spec.instances.keep_job_flow_alive_when_no_steps

    @property
    def cluster_name(self) -> str:
        return self.spec.name or self.name

    @cached_property
    def release(self) -> Release:
        return Release.of(self.spec.release_label)

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        declared = [step for each in self.spec.steps for step in self.expand(each)]
        return (*self._setup_steps(declared), *declared)

    @property
    def fed(self) -> bool:
        """Whether a transient job has more than RunJobFlow can carry."""
        return len(self.steps) > MAX_ACTIVE_STEPS or any(isinstance(step.work, Resize) for step in self.steps)

    @cached_property
    def request(self) -> Json:
        """RunJobFlow's parameters, without steps or ownership tags. Shared: copy before changing."""
        request = {"Name": self.cluster_name, **self.spec.to_api(exclude=_NOT_IN_REQUEST)}
        request["Tags"] = [{"Key": key, "Value": value} for key, value in (self.spec.tags or {}).items()]
        request["Configurations"] = bootstrap.configurations(self.spec)
        request["BootstrapActions"] = bootstrap.bootstrap_actions(self.spec)
        if groups := self.spec.instances.instance_groups:
            request["Instances"]["InstanceGroups"] = [group.to_request() for group in groups]
        return {key: value for key, value in request.items() if value != [] and not _is_off(key, value)}

    def whole_request(self) -> Json:
        """The request with its steps, as `render` shows it."""
        steps = [step.to_api() for step in self.steps if not isinstance(step.work, Resize)]
        return self.request | ({"Steps": steps} if steps else {})

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor().knowing([self.whole_request(), self.document.get("vars")])

    @cached_property
    def secret_ids(self) -> list[str]:
        return find(SECRET, self.whole_request())

    @cached_property
    def immutable(self) -> dict[str, str]:
        return sealed_values.sealed(flatten(self.request), self.redactor)

    @cached_property
    def digest(self) -> str:
        """Changes with any edit. Only tells the controller where to look first."""
        return digest(self.name, self.spec.model_dump_json(exclude_defaults=True))

    @cached_property
    def work_digest(self) -> str:
        """Covers what a run does, and the cluster that it runs on. Names, tags and protection are left out."""
        cluster = self.spec.to_api(exclude={"extends", "lifecycle", "name", "tags", "steps"})
        cluster["Instances"].pop("TerminationProtected", None)
        return digest(cluster, [step.digest for step in self.steps if not step.setup])

    def masked_document(self) -> Json:
        """For the ledger. Nobody reads it there, so any text with a password in it is masked whole."""
        passwords = {password for _, password in literal_secrets([self.document, self.whole_request()])}
        document = {key: value for key, value in self.document.items() if key != "vars"}
        if not passwords:
            return document
        document = map_text(document, lambda text: MASK if any(each in text for each in passwords) else text)
        return self.redactor.data(document)

    def ignores(self, path: str) -> bool:
        return any(matches_ignore_pattern(path, pattern) for pattern in self.lifecycle.ignore)

    def resized_group(self, resize: Resize) -> str | None:
        """The key of the one group that a resize step names."""
        keys = [
            group.key
            for group in self.spec.instances.groups()
            if group.name == resize.group or fold(group.instance_role) == fold(resize.group)
        ]
        return keys[0] if len(keys) == 1 and keys[0] != "master" else None

    def expand(self, declared: DeclaredStep) -> Iterator[Step]:
        action = OnFailure(declared.action_on_failure or self._default_action)
        body = declared.body
        if isinstance(body, Resize):
            yield Step(declared.name, declared, body, action)
            return
        stages = body.jar_steps(Platform(bool(self.spec.ami_version), self.spec.instances))
        names = stage_names(declared.name, len(stages))
        for stage, work in enumerate(stages):
            feeds = names[-1] if names[stage] != names[-1] else None
            # A later stage must never read what a failed one left behind.
            on_failure = OnFailure.CANCEL_AND_WAIT if feeds and action is OnFailure.CONTINUE else action
            yield Step(names[stage], declared, work, on_failure, stage, feeds)

    @property
    def _default_action(self) -> OnFailure:
        if (self.spec.step_concurrency_level or 1) > 1:
            return OnFailure.CONTINUE
        return OnFailure.TERMINATE_CLUSTER if self.transient else OnFailure.CANCEL_AND_WAIT

    def _setup_steps(self, declared: list[Step]) -> Iterator[Step]:
        legacy = bool(self.spec.ami_version)
        wanted = {}
        if self.spec.debugging:
            pusher = (
                (SCRIPT_RUNNER, f"{LIBS}/state-pusher/0.1/fetch") if legacy else (COMMAND_RUNNER, "state-pusher-script")
            )
            wanted[DEBUGGING_STEP] = jar_step(*pusher)
        for tool in ("hive", "pig") if legacy else ():
            install = f"--install-{tool}"
            home = f"{LIBS}/{tool}"
            by_user = any(isinstance(step.work, dict) and install in step.work.get("Args", ()) for step in declared)
            if not by_user and any(getattr(step.declared, tool) for step in declared):
                arguments = (install, "--base-path", home, f"--{tool}-versions", "latest")
                wanted[f"Install {tool.title()}"] = jar_step(SCRIPT_RUNNER, f"{home}/{tool}-script", *arguments)
        for name, work in wanted.items():
            yield Step(name, DeclaredStep.model_construct(name=name), work, self._default_action, setup=True)


def _is_off(key: str, value: object) -> bool:
    return value == "off" and camel(key).endswith("Policy")
