"""Gives the status page the cause of a failure, as `logs` would find it."""

from collections.abc import Callable
from dataclasses import replace

from emr_reconciler.aws.session import Aws
from emr_reconciler.controller.reconciler import Reconciler
from emr_reconciler.diagnosis.diagnose import Investigator
from emr_reconciler.diagnosis.last_failure import Incident
from emr_reconciler.state.record import Record
from emr_reconciler.web.diagnosis_cache import Explanation, Explanations


def explanations(reconciler: Reconciler, connect: Callable[[], Aws]) -> Explanations:
    """What `logs` would say. `connect` is used from another thread, so it must not share the loop's session."""

    def read(record: Record, failure: Incident) -> Explanation:
        head = reconciler.ledger.head
        snapshot = reconciler.desired.snapshot
        assert head
        found = Investigator(connect, head, record, reconciler.clock).diagnose(failure)
        if not (found.cause and found.cause.excerpt):
            return Explanation(found.cause, found.obstacle)
        # EMR hides some passwords. Only the manifest that gave them can tell those from any other word in a log.
        manifest = snapshot.manifests.get(record.id) if snapshot and snapshot.revision == head.revision else None
        cluster = failure.cluster
        passwords = found.passwords
        if not (manifest and cluster and passwords and passwords.rest_are_in(manifest, cluster)):
            return Explanation(replace(found.cause, excerpt=()), f"`logs {record.id}` prints the log's own words")
        excerpt = manifest.redactor.text("\n".join(found.cause.excerpt))
        return Explanation(replace(found.cause, excerpt=tuple(excerpt.split("\n"))), found.obstacle)

    return Explanations(read, reconciler.clock)
