"""Puts `${{ secrets.ID }}` back into a cluster that a job flow launched, since EMR returns the values.

A manifest is meant for Git. So where a secret could be and we cannot tell whether one is, the value is withheld.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from emr_reconciler.aliases import Json
from emr_reconciler.aws.errors import AwsError
from emr_reconciler.aws.secrets import Secrets
from emr_reconciler.emr import sealed_values
from emr_reconciler.emr.flatten import USER_MAPS
from emr_reconciler.emr.observed import Observed
from emr_reconciler.emr.ownership import Marker, Ownership
from emr_reconciler.importers.foreign_placeholders import WITHHELD
from emr_reconciler.manifest.step_types import COMMAND_RUNNER
from emr_reconciler.placeholders import PLACEHOLDER, SECRET, map_text
from emr_reconciler.redaction.secret_forms import MASK, SHORTEST
from emr_reconciler.state.record import Record, records_that_ran
from emr_reconciler.text import camel

# The fields of a request in which a manifest can use a secret.
_TAKE_SECRETS = {"Args", "Properties", "KerberosAttributes", "AdditionalInfo", "Jar", "MainClass"}


@dataclass(frozen=True)
class References:
    secrets: Secrets
    records: Callable[[str | None], Mapping[str, Record]]  # of the ledger for an owner tag, or for a cluster with none

    def restored(self, seen: Observed, request: Json, notes: list[str]) -> Json:
        assert seen.cluster
        ownership = Ownership.read(seen.cluster.tags)
        records = self.records(ownership.owner if ownership else None).values()
        holders = records_that_ran(seen.cluster_id, records)
        if not (holders or ownership or any(Marker.read(step.name) for step in seen.steps)):
            return request
        values = None
        advice = f"no ledger here knows {seen.cluster_id}; pass the --state of the controller that launched it"
        if holders:
            references = sorted({reference for record in holders for reference in record.secret_ids})
            try:
                values = self.secrets.since(references, seen.cluster.created_at or 0)
            except AwsError as error:
                advice = str(error)
        foreign = {f"steps[{index}]" for index, step in enumerate(seen.steps) if not Marker.read(step.name)}
        restorer = _Restorer(values, _as_launched(holders, seen.cluster_id), foreign)
        restored: Json = restorer.walk(request, "", "")
        if restorer.withheld:
            notes.append(f"withheld every value that could be a secret, since {advice}")
        return restored


def _as_launched(records: list[Record], cluster_id: str) -> dict[str, str]:
    """The immutable fields that the ledger holds just as the manifest wrote them, references included."""
    for record in records:
        if record.cluster and record.cluster.id == cluster_id:
            return {
                path: text
                for path, text in (record.cluster.spec.immutable or {}).items()
                if not (sealed_values.is_sealed(text) or PLACEHOLDER.search(SECRET.sub("", text)))
                and (SECRET.search(text) or not record.cluster.spec.partly_reported)
            }
    return {}


class _Restorer:
    def __init__(self, values: dict[str, str] | None, launched: dict[str, str], foreign_steps: set[str]) -> None:
        """`values` gives the reference for each value that a secret has had. It is None if they are not known."""
        self._values = values
        self._launched = launched
        self._foreign_steps = foreign_steps  # somebody else sent these, so they never held a reference
        self.withheld = False
        spellings = (
            re.escape(value) if len(value) >= SHORTEST else rf"(?<![^\W_]){re.escape(value)}(?![^\W_])"
            for value in sorted(filter(None, values or ()), key=len, reverse=True)
        )
        self._pattern = re.compile("|".join([PLACEHOLDER.pattern, *spellings]))

    def walk(self, value: Any, path: str, key: str) -> Any:
        """`path` is spelled as in emr/flatten.py, and `key` is the field that holds the value."""
        if key in _TAKE_SECRETS:
            return self._field(value, path, key)
        if isinstance(value, dict):
            return {name: self.walk(item, f"{path}.{camel(name)}".lstrip("."), name) for name, item in value.items()}
        if isinstance(value, list) and all(isinstance(item, dict) for item in value):
            return [
                self.walk(item, f"{path}[{item.get('Classification', index)}]", "") for index, item in enumerate(value)
            ]
        return value

    def _field(self, value: Any, path: str, key: str) -> Any:
        if isinstance(value, dict):
            paths = {name: f"{path}.{name if key in USER_MAPS else camel(name)}" for name in value}
            return {name: self._value(item, paths[name]) for name, item in value.items()}
        if key == "Properties":  # a step's
            return [pair | {"Value": self._value(pair["Value"], path)} for pair in value]
        return self._value(value, path)

    def _value(self, value: str | list[str], path: str) -> Any:
        if (launched := self._launched.get(path)) is not None:
            value = json.loads(launched) if isinstance(value, list) else launched
        if self._values is not None:
            return map_text(value, lambda text: self._pattern.sub(self._reference, text))
        if launched is not None or value in (MASK, COMMAND_RUNNER) or path.partition(".")[0] in self._foreign_steps:
            return value
        self.withheld = True
        return [WITHHELD] if isinstance(value, list) else WITHHELD

    def _reference(self, match: re.Match[str]) -> str:
        reference = (self._values or {}).get(match[0])
        return f"${{{{ secrets.{reference} }}}}" if reference else match[0]
