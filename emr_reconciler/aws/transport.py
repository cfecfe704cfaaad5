"""Gives a boto3 call a deadline for its whole reply, and tells whether a failed one ever left this machine."""

import socket
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from botocore import awsrequest, handlers
from botocore.exceptions import BotoCoreError

from emr_reconciler.aws.errors import NeverSent, TooSlow
from emr_reconciler.deadlines import Abandoned, current_scope, within

T = TypeVar("T")


@dataclass
class _Request:
    may_have_left: bool = False


_request: ContextVar[_Request] = ContextVar("request")


def call_within(seconds: float, call: Callable[[], T]) -> T:
    """`call` makes one API call, on a client that `watch` has seen."""
    request = _Request()

    def run() -> T:
        _request.set(request)
        return call()

    try:
        return within(seconds, run)
    except Abandoned:
        failure: BotoCoreError = TooSlow(seconds=seconds)
    except BotoCoreError as error:
        failure = error
    raise failure if request.may_have_left else NeverSent(error=failure)


def watch(client: Any) -> None:
    client.meta.events.register("before-send", _about_to_send, unique_id=__name__)
    # S3's `Expect: 100-continue` costs a round trip, and botocore spins for ever if that reply is cut off.
    client.meta.events.unregister("before-call.s3", handlers.add_expect_header)


def _about_to_send(**_: object) -> None:
    _note_leaving(True)


def _note_leaving(may_have_left: bool) -> None:
    # In this order: once the caller has been told "never sent", the request must not go after all.
    _request.get(_Request()).may_have_left = may_have_left
    if current_scope().abandoned:
        raise Abandoned


class _Watched(awsrequest.AWSConnection):  # type: ignore[misc]
    def connect(self) -> None:
        """Covers the name look-up, the proxy's tunnel and the TLS handshake. No byte of the request goes meanwhile."""
        may_have_left = _request.get(_Request()).may_have_left
        _note_leaving(False)
        super().connect()
        self._cut_off_if_abandoned()
        _note_leaving(may_have_left)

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
