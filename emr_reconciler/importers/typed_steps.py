"""Gives a step the most specific type that validates and sends exactly what the original sent."""

import json
from collections.abc import Iterator
from typing import Any

from emr_reconciler.aliases import Json
from emr_reconciler.emr.releases import Release
from emr_reconciler.importers.step_grammar import readings
from emr_reconciler.importers.validation import load
from emr_reconciler.manifest.spec import API_VERSION, DEFAULT_ROLES
from emr_reconciler.manifest.step_types import COMMAND_RUNNER
from emr_reconciler.placeholders import PLACEHOLDER, REGION, fill, find

_ANY_RELEASE = "emr-7.0.0"
_ANY_INSTANCES = {"masterInstanceType": "m5.xlarge", "instanceCount": 1, "keepJobFlowAliveWhenNoSteps": True}


def typed(spec: Json, region: str | None) -> list[Any]:
    typist = _Typist(spec, region)
    return [typist.retyped(step) for step in spec["steps"]]


def _words(step: Any) -> list[str]:
    """The jar and its arguments, if the step has nothing else."""
    work = step.get("hadoopJarStep") if isinstance(step, dict) else None
    if not isinstance(work, dict) or work.keys() != {"jar", "args"} or not isinstance(work["args"], list):
        return []
    words = [work["jar"], *work["args"]]
    return words if all(isinstance(word, str) for word in words) else []


class _Typist:
    """Tries each step by itself on a minimal cluster, since the rest of the manifest may not be valid yet."""

    def __init__(self, spec: Json, region: str | None) -> None:
        self._region = region
        self._legacy = "amiVersion" in spec
        self._all_words = {word for step in spec["steps"] for word in _words(step)}
        label = str(spec.get("releaseLabel"))
        applications = spec.get("applications")
        self._cluster: Json = {"instances": _ANY_INSTANCES, **DEFAULT_ROLES}
        if self._legacy:
            self._cluster["amiVersion"] = "3.11.0"
        else:
            self._cluster["releaseLabel"] = label if Release.parse(label) else _ANY_RELEASE
            self._cluster["applications"] = applications[:50] if isinstance(applications, list) else None

    def retyped(self, step: Any) -> Any:
        words = _words(step)
        body = next((body for body in self._candidates(words) if self._sends(body, words)), None) if words else None
        return {key: value for key, value in step.items() if key != "hadoopJarStep"} | body if body else step

    def _candidates(self, words: list[str]) -> Iterator[Json]:
        regional = [word.replace(f"s3://{self._region}.elastic", f"s3://{REGION}.elastic") for word in words[:2]]
        yield from readings(regional + words[2:], self._legacy)
        if words[0] == COMMAND_RUNNER:
            yield {"command": words[1:]}

    def _sends(self, body: Json, words: list[str]) -> bool:
        blanks = {name: name for name in find(PLACEHOLDER, [words, self._cluster]) if name.startswith("vars.")}
        document = {
            "apiVersion": API_VERSION,
            "kind": "JobFlow",
            "metadata": {"name": "trial"},
            "vars": {name.removeprefix("vars."): name for name in blanks},
            "spec": self._cluster | {"steps": [{"name": "trial", **body}]},
        }
        manifest = load(json.dumps(document, ensure_ascii=False)).manifests.get("trial")
        if manifest is None:
            return False
        *setup, sent = fill([step.work for step in manifest.steps], {"region": self._region}.get)
        # On an AMI version, a Hive or Pig step brings an installation with it unless the request has its own.
        installed = all(isinstance(work, dict) and work["Args"][1] in self._all_words for work in setup)
        return installed and sent == fill({"Jar": words[0], "Args": words[1:]}, blanks.get)
