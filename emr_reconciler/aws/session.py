"""The clients, from boto3's own chain of credentials, region and endpoint."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError

from emr_reconciler import __version__
from emr_reconciler.aws.errors import SDK_ERRORS, translate
from emr_reconciler.model.problems import UserError

CONNECT_TIMEOUT = 5
READ_TIMEOUT = 30


class Aws:
    def __init__(self, session: Any = None, endpoint_url: str | None = None) -> None:
        try:
            self._session = session or boto3.Session()
            region = self._session.region_name
        except BotoCoreError as error:
            raise UserError(f"cannot read the AWS configuration: {error}; check AWS_PROFILE") from None
        if not region:
            raise UserError("no AWS region is set; set AWS_DEFAULT_REGION, or `region` in the AWS profile")
        self.region: str = region
        self._endpoint_url = endpoint_url

    @cached_property
    def account(self) -> str:
        with translated("sts:GetCallerIdentity"):
            return str(self._client("sts", attempts=3).get_caller_identity()["Account"])

    @cached_property
    def emr(self) -> Any:
        # Left to itself, boto3 sends a launch again when the reply is lost. Even max_attempts=1 means twice.
        return self._client("emr", attempts=1)

    @cached_property
    def s3(self) -> Any:
        return self._client("s3", attempts=3)

    @cached_property
    def secrets_manager(self) -> Any:
        return self._client("secretsmanager", attempts=3)

    def _client(self, service: str, attempts: int) -> Any:
        config = Config(
            retries={"mode": "standard", "total_max_attempts": attempts},
            connect_timeout=CONNECT_TIMEOUT,
            read_timeout=READ_TIMEOUT,
            user_agent_extra=f"emr-reconciler/{__version__}",
        )
        try:
            return self._session.client(service, config=config, endpoint_url=self._endpoint_url)
        except (BotoCoreError, ValueError) as error:
            raise UserError(f"cannot set up the AWS client: {error}; check the AWS_ variables and profile") from None


@contextmanager
def translated(action: str) -> Iterator[None]:
    try:
        yield
    except SDK_ERRORS as error:
        raise translate(error, action) from None
