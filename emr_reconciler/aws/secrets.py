"""Secrets Manager. Values are read at send time, and remembered only to keep them out of what we show."""

import json
import threading
from collections.abc import Iterable, Iterator

from emr_reconciler.aliases import Json
from emr_reconciler.aws.errors import AwsError, Denied, Invalid
from emr_reconciler.aws.session import Aws
from emr_reconciler.redaction.values import Redactor

MAX_VERSIONS = 100  # beyond this many, Secrets Manager deletes a secret's oldest


class Secrets:
    """Its calls block, and several threads may make them at once."""

    def __init__(self, aws: Aws) -> None:
        self._aws = aws
        self._values: set[str] = set()
        self._lock = threading.Lock()
        self._versions: dict[tuple[str, ...], Json] = {}  # for `since`, which `describe` asks for each cluster
        self.redactor = Redactor()

    def value(self, reference: str) -> str:
        """`reference` is a secret's name or ARN, then optionally `#key` for one field of a JSON secret."""
        secret_id, _, key = reference.partition("#")
        try:
            text = self._get(secret_id, "VersionStage", "AWSCURRENT").get("SecretString")
        except AwsError as error:
            raise Invalid(f"cannot read the secret {secret_id!r}: {error}") from error
        if text is not None and key:
            text = _field(text, key)
        if text is None:
            cause = f"is not JSON with a field {key!r}" if key else "is not text"
            raise Invalid(f"the secret {secret_id!r} {cause}")
        self._remember(text)
        return str(text)

    def _remember(self, text: str) -> None:
        with self._lock:
            if text not in self._values:
                self._values.add(text)
                self.redactor = Redactor(self._values)

    def learn(self, references: Iterable[str], start: float) -> bool:
        """Whether `redactor` now knows every value that they have had since `start`."""
        try:
            values = Secrets(self._aws).since(references, start)  # afresh, since a daemon outlives a rotation
        except AwsError:
            return False
        for value in values:
            self._remember(value)
        return True

    def since(self, references: Iterable[str], start: float) -> dict[str, str]:
        """Every value that the references have had since `start`, each with its reference. Raises if one is missing."""
        found: dict[str, str] = {}
        for reference in references:
            secret_id, _, key = reference.partition("#")
            try:
                texts = [version.get("SecretString") for version in self._versions_since(secret_id, start)]
            except AwsError as error:
                raise Invalid(f"cannot read the secret {secret_id!r}: {error}") from error
            for text in texts:
                if value := _field(text, key) if text and key else text:
                    self._remember(value)
                    found.setdefault(value, reference)
        return found

    def _versions_since(self, secret_id: str, start: float) -> Iterator[Json]:
        current = self._version(secret_id, "VersionStage", "AWSCURRENT")
        yield current
        try:
            previous = self._version(secret_id, "VersionStage", "AWSPREVIOUS")
        except AwsError as error:
            never_rotated = error.code == "ResourceNotFoundException"
            if never_rotated or (isinstance(error, Denied) and current["CreatedDate"].timestamp() <= start):
                return
            raise
        yield previous
        if previous["CreatedDate"].timestamp() <= start:
            return
        # Only now is a further permission needed: the secret may have been rotated twice since `start`.
        listed = self._listed(secret_id)
        if len(listed) >= MAX_VERSIONS and listed[-1]["CreatedDate"].timestamp() > start:
            raise Invalid("Secrets Manager no longer keeps the value that it had when the cluster was launched")
        for entry in listed:
            yield self._version(secret_id, "VersionId", entry["VersionId"])
            # Go back as far as the version that was in use at `start`. A pending version was never in use.
            if entry["CreatedDate"].timestamp() <= start and "AWSPENDING" not in entry.get("VersionStages", ()):
                return

    def _version(self, secret_id: str, by: str, which: str) -> Json:
        if (key := (secret_id, by, which)) not in self._versions:
            self._versions[key] = self._get(secret_id, by, which)
        return self._versions[key]

    def _get(self, secret_id: str, by: str, which: str) -> Json:
        aws = self._aws
        params = {"SecretId": secret_id, by: which}
        return dict(aws.call("secretsmanager:GetSecretValue", lambda: aws.secrets_manager.get_secret_value(**params)))

    def _listed(self, secret_id: str) -> list[Json]:
        """Newest first."""
        entries: list[Json] = []
        params = {"SecretId": secret_id, "IncludeDeprecated": True}
        while True:
            reply = self._aws.call(
                "secretsmanager:ListSecretVersionIds",
                lambda: self._aws.secrets_manager.list_secret_version_ids(**params),
            )
            entries += reply.get("Versions", ())
            if not reply.get("NextToken"):
                return sorted(entries, key=lambda entry: entry["CreatedDate"], reverse=True)
            params["NextToken"] = reply["NextToken"]


def _field(text: str, key: str) -> str | None:
    try:
        value = json.loads(text)[key]
    except (ValueError, KeyError, TypeError):
        return None
    return value if isinstance(value, str) else json.dumps(value)
