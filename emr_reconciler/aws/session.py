"""The clients, from boto3's own chain of credentials, region and endpoint. Any thread may make calls."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any, TypeVar

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError

from emr_reconciler import __version__
from emr_reconciler.aliases import Json
from emr_reconciler.aws import transport
from emr_reconciler.aws.errors import SDK_ERRORS, NoCredentials, translate
from emr_reconciler.clock import SystemClock
from emr_reconciler.deadlines import current_scope
from emr_reconciler.errors import UserError
from emr_reconciler.workers import THREADS, Lane

T = TypeVar("T")

CONNECT_TIMEOUT = 5
READ_TIMEOUT = 15  # seconds of silence, after which boto3 may try again within the deadline
CALL_SECONDS = 20  # the deadline for a whole call


@dataclass
class _Clients:
    """The clients of one set of credentials. Threads can share them, but not the session that makes them."""

    session: Any
    by_service: dict[str, Any] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)  # a credential helper that hangs never releases this


class Aws:
    def __init__(self, session: Any = None, endpoint_url: str | None = None) -> None:
        try:
            session = session or boto3.Session()
            self.region = _region(session.region_name)
        except BotoCoreError as error:
            raise UserError(f"cannot read the AWS configuration: {error}; check AWS_PROFILE") from None
        self.clock = SystemClock()  # kept right by AWS's replies
        self._endpoint_url = endpoint_url
        self._clients = _Clients(session)
        self._reload_lock = threading.Lock()
        self._reloads = 0

    @cached_property
    def account(self) -> str:
        identity = self.call_and_set_clock("sts:GetCallerIdentity", lambda: self._shared("sts").get_caller_identity())
        return str(identity["Account"])

    @property
    def emr(self) -> Any:
        # Left to itself, boto3 sends a launch again when the reply is lost. Even max_attempts=1 means twice.
        return self._shared("emr", attempts=1)

    @property
    def s3(self) -> Any:
        return self._shared("s3")

    @property
    def secrets_manager(self) -> Any:
        return self._shared("secretsmanager")

    def call(self, action: str, request: Callable[[], T], seconds: float | None = None) -> T:
        """As `raw_call`, with errors sorted by their meaning. `action` is the call as IAM names it."""
        try:
            return self.raw_call(request, seconds)
        except SDK_ERRORS as error:
            raise translate(error, action) from None

    def call_and_set_clock(self, action: str, request: Callable[[], Json]) -> Json:
        """As `call`, and the reply's date sets our clock. Not for S3, whose endpoint may be another maker's."""
        asked_at = self.clock.monotonic()
        reply = self.call(action, request)
        if date := reply.pop("ResponseMetadata", {}).get("HTTPHeaders", {}).get("date"):
            with suppress(ValueError):
                self.clock.check_against(parsedate_to_datetime(date).timestamp(), asked_at)
        return reply

    def raw_call(self, request: Callable[[], T], seconds: float | None = None) -> T:
        """One API call, with a deadline. `request` takes its client from this object each time, as it may change."""
        reloads = self._reloads
        clients = self._clients
        try:
            return transport.call_within(seconds or CALL_SECONDS, request)
        except SDK_ERRORS as error:
            if not isinstance(translate(error, ""), NoCredentials) or current_scope().abandoned:
                raise
            with self._reload_lock:
                if reloads == self._reloads:  # calls that were rejected together share one reload
                    self._reload_credentials()
            if self._clients is clients:
                raise
        # A request with rejected credentials was not carried out, so even a launch may go again.
        return transport.call_within(seconds or CALL_SECONDS, request)

    def _reload_credentials(self) -> None:
        """boto3 reads a credentials file only once. Take what it holds now, if AWS accepts that."""

        def identify() -> tuple[Any, str]:
            session = boto3.Session()
            return session, self._client(session, "sts", attempts=3).get_caller_identity()["Account"]

        try:
            session, account = transport.call_within(CALL_SECONDS, identify)
        except (*SDK_ERRORS, UserError):
            return
        finally:
            self._reloads += 1
        if account != vars(self).get("account", account):
            raise NoCredentials(
                f"the AWS credentials are now for account {account}, not {self.account}; put the right ones back"
            )
        self._clients = _Clients(session)

    def _shared(self, service: str, attempts: int = 3) -> Any:
        clients = self._clients
        with clients.lock:
            if service not in clients.by_service:
                clients.by_service[service] = self._client(clients.session, service, attempts)
            return clients.by_service[service]

    def _client(self, session: Any, service: str, attempts: int) -> Any:
        config = Config(
            retries={"mode": "standard", "total_max_attempts": attempts},
            connect_timeout=CONNECT_TIMEOUT,
            read_timeout=READ_TIMEOUT,
            max_pool_connections=2 * THREADS[Lane.EMR_READS],
            user_agent_extra=f"emr-reconciler/{__version__}",
        )
        try:
            client = session.client(service, region_name=self.region, config=config, endpoint_url=self._endpoint_url)
        except (BotoCoreError, ValueError) as error:
            if isinstance(refusal := translate(error, ""), NoCredentials):
                raise refusal from None
            raise UserError(f"cannot set up the AWS client: {error}; check the AWS_ variables and profile") from None
        transport.watch(client)
        return client


def _region(configured: str | None) -> str:
    """boto3 ignores AWS_REGION, though version 2 of the AWS CLI and the other SDKs obey it."""
    variable = os.environ.get("AWS_REGION")
    if configured and variable and configured != variable:
        origin = "AWS_DEFAULT_REGION" if os.environ.get("AWS_DEFAULT_REGION") else "the AWS profile's region"
        raise UserError(
            f"AWS_REGION is {variable}, but {origin} is {configured}; "
            "set AWS_REGION and AWS_DEFAULT_REGION both to the one that you mean"
        )
    if region := configured or variable:
        return region
    raise UserError("no AWS region is set; set AWS_DEFAULT_REGION, or `region` in the AWS profile")
