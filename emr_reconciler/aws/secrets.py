"""Secrets Manager. Values are read at send time, and remembered only to keep them out of what we show."""

import json
from collections.abc import Iterable

from emr_reconciler.aws.errors import AwsError, Denied, Invalid
from emr_reconciler.aws.session import Aws, translated
from emr_reconciler.model.redaction import Redactor


class Secrets:
    def __init__(self, aws: Aws) -> None:
        self._aws = aws
        self.values: set[str] = set()
        self._read: set[str] = set()
        self.redactor = Redactor()

    def value(self, reference: str, stage: str = "AWSCURRENT") -> str:
        """`reference` is a secret's name or ARN, then optionally `#key` for one field of a JSON secret."""
        secret_id, _, key = reference.partition("#")
        try:
            with translated("secretsmanager:GetSecretValue"):
                reply = self._aws.secrets_manager.get_secret_value(SecretId=secret_id, VersionStage=stage)
        except AwsError as error:
            raise Invalid(f"cannot read the secret {secret_id!r}: {error}") from error
        text = reply.get("SecretString")
        if text is not None and key:
            text = _field(text, key)
        if text is None:
            cause = f"is not JSON with a field {key!r}" if key else "is not text"
            raise Invalid(f"the secret {secret_id!r} {cause}")
        if text not in self.values:
            self.values.add(text)
            self.redactor = Redactor(self.values)
        return str(text)

    def learn(self, references: Iterable[str]) -> bool:
        """Whether `redactor` now knows them all."""
        try:
            for reference in set(references) - self._read:
                self.value(reference)
                self._learn_previous(reference)
                self._read.add(reference)
        except AwsError:
            return False
        return True

    def _learn_previous(self, reference: str) -> None:
        """A step may have been sent before the last rotation. Raises if asking again could still give that value."""
        try:
            self.value(reference, "AWSPREVIOUS")
        except Invalid as error:
            if error.__cause__ and not isinstance(error.__cause__, Invalid | Denied):
                raise


def _field(text: str, key: str) -> str | None:
    try:
        value = json.loads(text)[key]
    except (ValueError, KeyError, TypeError):
        return None
    return value if isinstance(value, str) else json.dumps(value)
