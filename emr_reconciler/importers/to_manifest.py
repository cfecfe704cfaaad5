"""Turns the request that any importer has found into a validated manifest."""

import re
from dataclasses import dataclass, field

from emr_reconciler.aliases import Json
from emr_reconciler.importers import passwords, to_yaml, typed_steps
from emr_reconciler.importers.foreign_placeholders import Blanks
from emr_reconciler.importers.to_spec import spec_of
from emr_reconciler.importers.validation import load
from emr_reconciler.manifest.problems import Problem
from emr_reconciler.manifest.spec import API_VERSION, DEFAULT_ROLES
from emr_reconciler.manifest.step_names import unique_step_names
from emr_reconciler.redaction.values import Redactor


@dataclass
class Original:
    """A RunJobFlow request in any spelling, with every scalar as text."""

    request: Json
    fallback_name: str
    notes: list[str] = field(default_factory=list)
    lifecycle: Json = field(default_factory=dict)
    templated: bool = True  # false for EMR's own answers, where nothing is a placeholder
    credentials: list[str] = field(default_factory=list)  # found beside the request


@dataclass(frozen=True)
class Imported:
    name: str
    text: str
    notes: list[str]
    to_do: list[str]  # until these are done, the manifest does not validate


def convert(original: Original, region: str | None, name: str | None = None) -> Imported:
    """`region` decides whether a step uses the regional jar that a typed step would."""
    notes = list(original.notes)
    blanks = Blanks()
    spec = spec_of(original.request, notes)
    spec = blanks.marked(spec, notes) if original.templated else blanks.for_withheld(spec)
    if not spec.keys() & {"releaseLabel", "amiVersion"}:
        spec["releaseLabel"] = blanks.add("release_label", "no release is given; write one such as emr-7.13.0")
    found = passwords.find(spec, original.credentials)
    name = name or manifest_name(spec.get("name"), found) or identifier(original.fallback_name) or "imported"
    spec = passwords.replaced(spec, found, name, blanks, notes)
    if spec.get("name") == name:
        del spec["name"]
    _write_defaults(spec, notes)
    if isinstance(spec.get("steps"), list):
        spec["steps"] = typed_steps.typed(spec, region)
    spec |= {"lifecycle": original.lifecycle} if original.lifecycle else {}
    header = {"apiVersion": API_VERSION, "kind": "JobFlow", "metadata": {"name": name}}
    # Notes and comments quote the input, also the parts of it that were left out.
    redact = Redactor(found).text
    origins = {key: redact(origin) for key, origin in blanks.origins.items()}
    text = to_yaml.manifest_text(header, origins, spec)
    to_do = [f"fill in vars.{key} ({origin})" for key, origin in origins.items()]
    problems = (problem for problem in load(text).problems if not _is_of_a_blank(problem, spec))
    to_do += [f"mend line {problem.line} of the manifest: {problem.message}" for problem in problems]
    return Imported(name, text, list(dict.fromkeys(map(redact, notes))), to_do)


def identifier(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._]+", "-", text).strip("-._")[:100]


def manifest_name(cluster_name: object, found: dict[str, str]) -> str:
    if not isinstance(cluster_name, str) or passwords.gives_away(cluster_name, found):
        return ""
    return identifier(re.sub(r"\$\{\{.*?\}\}", "", cluster_name))


def _write_defaults(spec: Json, notes: list[str]) -> None:
    """Where the API's default is not a manifest's."""
    instances = spec.setdefault("instances", {})
    if isinstance(instances, dict) and "keepJobFlowAliveWhenNoSteps" not in instances:
        instances["keepJobFlowAliveWhenNoSteps"] = "false"
        notes.append("wrote out the default keepJobFlowAliveWhenNoSteps: false, which makes this a transient job")
    for role, default in DEFAULT_ROLES.items():
        if role not in spec:
            spec[role] = default
            notes.append(f"wrote out {role}: {default}, EMR's default role, since none was given")
    listed = spec.get("steps")
    steps = [step for step in listed if isinstance(step, dict)] if isinstance(listed, list) else []
    for step, name in zip(steps, unique_step_names([str(step.get("name", "")) for step in steps]), strict=True):
        if step.get("name") != name:
            notes.append(f"step {step.get('name', '')!r} is now called {name!r}, since a name identifies a step")
        step["name"] = name
        if "actionOnFailure" not in step and spec.get("stepConcurrencyLevel", "1") == "1":
            step["actionOnFailure"] = "TERMINATE_CLUSTER"
            notes.append("wrote out the API's default actionOnFailure: TERMINATE_CLUSTER")


def _is_of_a_blank(problem: Problem, spec: Json) -> bool:
    no_release = "${{ vars." in str(spec.get("releaseLabel", "")) + str(spec.get("amiVersion", ""))
    return problem.message.startswith("${{ vars.") or (no_release and problem.message.startswith("releaseLabel"))
