"""Gives a boto3 call a deadline for its whole reply, and tells whether a failed one ever left this machine."""

import socket
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeVar

from botocore import awsrequest, handlers
from botocore.exceptions import BotoCoreError, CredentialRetrievalError

from emr_reconciler.aws.errors import NeverSent, TooSlow
from emr_reconciler.deadlines import Abandoned, current_scope, within

T = TypeVar("T")


class _Stage(Enum):
    SIGNING = auto()  # only getting the credentials can block in this stage
    CONNECTING = auto()  # the name look-up, the proxy's tunnel and the TLS handshake
    SENT = auto()  # or it may have been


@dataclass
class _Request:
    stage: _Stage = _Stage.SIGNING


_request: ContextVar[_Request | None] = ContextVar("request", default=None)  # None outside `call_within`


def call_within(seconds: float, call: Callable[[], T]) -> T:
    """`call` makes one API call, on a client that `watch` has seen."""
    request = _Request()

    def run() -> T:
        _request.set(request)
        return call()

    failure: Exception
    try:
        return within(seconds, run)
    except Abandoned:
        failure = TooSlow(seconds=seconds)
    except (BotoCoreError, RuntimeError) as error:  # botocore reports expired credentials as a RuntimeError
        failure = error
    if request.stage is _Stage.SENT:
        raise failure
    if request.stage is _Stage.SIGNING and isinstance(failure, TooSlow | RuntimeError):
        failure = CredentialRetrievalError(provider="their source", error_msg=str(failure))
    raise NeverSent(error=failure)


def watch(client: Any) -> None:
    client.meta.events.register("before-send", _about_to_send, unique_id=__name__)
    # S3's `Expect: 100-continue` costs a round trip, and botocore spins for ever if that reply is cut off.
    client.meta.events.unregister("before-call.s3", handlers.add_expect_header)


def _about_to_send(**_: object) -> None:
    _go_on_to(_Stage.SENT)


def _go_on_to(stage: _Stage) -> None:
    """Raises if the call was abandoned: once the caller has been told "never sent", the request must not go."""
    if request := _request.get():
        request.stage = stage
    if current_scope().abandoned:
        raise Abandoned


class _Watched(awsrequest.AWSConnection):  # type: ignore[misc]
    def connect(self) -> None:
        """botocore connects only after `before-send`, but no byte of the request goes until this has returned."""
        request = _request.get()
        # The same call can also open a connection to fetch credentials.
        is_for_the_request = request is not None and request.stage is not _Stage.SIGNING
        if is_for_the_request:
            _go_on_to(_Stage.CONNECTING)
        super().connect()
        self._cut_off_if_abandoned()
        if is_for_the_request:
            _go_on_to(_Stage.SENT)

    def request(self, *args: Any, **options: Any) -> Any:
        if self.sock:
            self._cut_off_if_abandoned()
        return super().request(*args, **options)

    def _cut_off_if_abandoned(self) -> None:
        connected = self.sock

        def cut_off() -> None:
            # The plain socket's method, since the TLS one is not safe beside a thread that is reading.
            with suppress(OSError, TypeError):
                socket.socket.shutdown(connected, socket.SHUT_RDWR)

        current_scope().add(cut_off)


# botocore has no setting for its connections' class, so this holds for the whole process.
for _pool in (awsrequest.AWSHTTPConnectionPool, awsrequest.AWSHTTPSConnectionPool):
    _pool.ConnectionCls = type(_pool.ConnectionCls.__name__, (_Watched, _pool.ConnectionCls), {})
