"""Why a job flow failed: what the record says, and what the logs in S3 add. All that comes out is scrubbed."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from emr_reconciler.aws.emr import Emr
from emr_reconciler.aws.errors import AwsError
from emr_reconciler.aws.secrets import Secrets
from emr_reconciler.aws.session import Aws
from emr_reconciler.clock import Clock
from emr_reconciler.diagnosis import s3_logs, sent_passwords
from emr_reconciler.diagnosis.known_causes import KnownCause, explain
from emr_reconciler.diagnosis.last_failure import Incident
from emr_reconciler.diagnosis.log_parser import NOTHING_KNOWN
from emr_reconciler.diagnosis.sent_passwords import SentPasswords
from emr_reconciler.emr.observed import Observed, Part
from emr_reconciler.errors import UserError
from emr_reconciler.redaction.log_stream import Scrubber
from emr_reconciler.state.head import Head
from emr_reconciler.state.record import Record


@dataclass(frozen=True)
class Diagnosis:
    cause: KnownCause | None
    obstacle: str = ""  # why no log was read
    error: bool = False  # the obstacle is one that someone has to remove
    passwords: SentPasswords | None = None  # what the excerpt was masked by


@dataclass(frozen=True)
class Investigator:
    connect: Callable[[], Aws]  # called only once there is a log to read
    head: Head
    record: Record
    clock: Clock

    def diagnose(self, incident: Incident, progress: Callable[[int], None] = lambda _: None) -> Diagnosis:
        stated = explain(Scrubber().text(f"{incident.reason}\n{incident.cluster_reason}"))
        stated = stated and replace(stated, excerpt=())
        if not (incident.failed and incident.ran):
            return Diagnosis(stated)
        try:
            aws = self.connect()
            place = self._place(incident)
            # Asked for only once there is a log, since the page looks for one twice a minute.
            masks = cache(lambda: self._masks(aws, place))
            logged = s3_logs.diagnose(aws.s3, place, progress, lambda blocks: masks()[0].stream(blocks))
        except UserError as error:
            return Diagnosis(stated, str(error), error=not isinstance(error, s3_logs.NoLog))
        if logged is None:
            return Diagnosis(
                stated, "the logs are empty" if incident.step else "no bootstrap action's log shows a failure"
            )
        # What brought a cluster down also explains whatever its step logged on the way.
        if stated and (logged.title == NOTHING_KNOWN or explain(incident.cluster_reason)):
            logged = replace(logged, title=stated.title, advice=stated.advice)
        excerpt = sent_passwords.without_sealed(logged.excerpt, self.record)
        return Diagnosis(replace(logged, excerpt=excerpt), passwords=masks()[1])

    def raw(self, incident: Incident) -> Iterator[str]:
        if not incident.ran:
            what = f"step {incident.step!r} never started" if incident.step else "no step or bootstrap action failed"
            raise s3_logs.NoLog(f"{what}, so there is no log; leave out --raw to see what EMR said")
        aws = self.connect()
        place = self._place(incident)
        scrubber, _ = self._masks(aws, place)
        return s3_logs.raw_lines(aws.s3, place, scrubber.stream)

    def _masks(self, aws: Aws, place: s3_logs.LogPlace) -> tuple[Scrubber, SentPasswords]:
        """The manifest may have changed since, so what was sent is read back from EMR."""
        head = self.head
        try:
            # Elsewhere the cluster is unknown, and a secret of the same name has another value.
            if (aws.account, aws.region) != (head.account, head.region):
                raise AwsError(f"they are in account {head.account}, {head.region}; switch to that profile and region")
            seen = self._as_sent(aws, place)
            assert seen.cluster
            secrets = Secrets(aws).since(self.record.secret_ids, seen.cluster.created_at or 0)
        except AwsError as error:
            raise UserError(
                f"no log text is shown, since this job flow's secrets could not be masked: {error}"
            ) from None
        passwords = SentPasswords.of(seen)
        return Scrubber(secrets, passwords.values), passwords

    def _as_sent(self, aws: Aws, place: s3_logs.LogPlace) -> Observed:
        emr = Emr(aws, self.clock)
        seen = Observed(place.cluster_id)
        emr.scheduler.gather([emr.observe(seen, Part.CLUSTER)])
        if seen.cluster:
            parts = (Part.CAPACITY, Part.BOOTSTRAP, Part.STEPS)
            emr.scheduler.gather(emr.observe(seen, part, place.step_id) for part in parts)
        if not seen.cluster or (place.step_id and all(step.id != place.step_id for step in seen.steps)):
            folder = re.sub(r"^s3[an]:", "s3:", place.step_log_uri or place.log_uri or "")
            raise s3_logs.NoLog(
                f"no log text is shown, since EMR has forgotten {place.step_id or place.cluster_id} and so the "
                f"passwords that it was given; read the logs under {folder or 'its logUri'} yourself"
            )
        return seen

    def _place(self, incident: Incident) -> s3_logs.LogPlace:
        cluster = incident.cluster
        if not (cluster and cluster.id):
            raise s3_logs.NoLog("the ledger no longer holds the cluster that this step ran on")
        return s3_logs.LogPlace(cluster.log_uri, cluster.id, incident.step_id, incident.step_log_uri)
