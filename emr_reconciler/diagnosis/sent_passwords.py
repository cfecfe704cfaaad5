"""The passwords that were written out for a cluster and its steps, which the manifest may no longer hold.

EMR returns most of them. It hides Kerberos passwords and some properties, and forgets a group's configurations
once they are replaced.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from emr_reconciler.emr import sealed_values
from emr_reconciler.emr.observed import Observed
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.redaction.secret_forms import MASK
from emr_reconciler.redaction.values import Redactor, literal_secrets
from emr_reconciler.state.cluster import Cluster
from emr_reconciler.state.record import Record

_EDGE = re.compile(r"\b|(?=\W)|(?<=\W)|(?<=-p)")
_MOST_EDGES = 24  # within one password


@dataclass(frozen=True)
class SentPasswords:
    values: frozenset[str] = field(repr=False)
    hidden_in_cluster: bool  # in an immutable field
    hidden_in_groups: bool  # in the configurations of a group or fleet, which can change while the cluster runs

    @classmethod
    def of(cls, seen: Observed) -> "SentPasswords":
        assert seen.cluster
        capacity = [item.raw for item in seen.capacity]
        reported = [seen.cluster.raw, capacity, seen.bootstrap_actions, [step.raw for step in seen.steps]]
        reconfigured = any(group.requested_version for group in seen.groups)
        return cls(
            values=frozenset(secret for _, secret in literal_secrets(reported)),
            hidden_in_cluster=MASK in json.dumps(seen.cluster.raw),
            hidden_in_groups=reconfigured or MASK in json.dumps(capacity),
        )

    def rest_are_in(self, manifest: Manifest, cluster: Cluster) -> bool:
        """Whether the manifest still holds every password that EMR does not return."""
        if cluster.work_digest == manifest.work_digest:
            return True
        if self.hidden_in_groups:
            return False
        if cluster.spec.immutable is None or cluster.spec.partly_reported:  # the ledger cannot tell what was sent
            return not self.hidden_in_cluster
        return all(
            sealed_values.identical(path, launched, manifest.immutable.get(path, ""))
            for path, launched in cluster.spec.immutable.items()
            if sealed_values.is_sealed(launched)
        )


def without_sealed(lines: Sequence[str], record: Record) -> tuple[str, ...]:
    """The ledger holds a digest of each password in an immutable field. In a few lines, every word can be tried."""
    launched = (record.cluster and record.cluster.spec.immutable) or {}
    if not any(map(sealed_values.is_sealed, launched.values())):
        return tuple(lines)
    guesses: set[str] = set()
    for line in lines:
        edges = [match.start() for match in _EDGE.finditer(line)]
        guesses |= {line[begin:end] for at, begin in enumerate(edges) for end in edges[at + 1 : at + _MOST_EDGES]}
    return tuple(map(Redactor(sealed_values.unsealed(launched, guesses)).text, lines))
