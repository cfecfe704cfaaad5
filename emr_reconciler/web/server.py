"""Serves the page, the probes, the metrics and the webhook from background threads."""

import ipaddress
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from waitress import wasyncore
from waitress.server import create_server

from emr_reconciler.errors import UserError
from emr_reconciler.web.app import create_app
from emr_reconciler.web.view import View
from emr_reconciler.web.webhook import MAX_BODY_BYTES

IDLE_CONNECTION_SECONDS = 30


@contextmanager
def serving(view: View, host: str = "127.0.0.1", port: int = 0) -> Iterator[str]:
    """Yields the page's URL. Port 0 takes a free one."""
    listener = _listen(host, port)
    address, port = listener.getsockname()[:2]
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a request has to wait
    channels: dict[int, Any] = {}
    server: Any = create_server(
        create_app(view, loopback=ipaddress.ip_address(address).is_loopback),
        channels,
        sockets=[listener],
        ident="emr-reconciler",
        max_request_body_size=MAX_BODY_BYTES + 1,  # waitress refuses a body of this very size
        channel_timeout=IDLE_CONNECTION_SECONDS,
        asyncore_loop_timeout=IDLE_CONNECTION_SECONDS,
        asyncore_use_poll=True,
    )
    stopping = threading.Event()

    def serve() -> None:
        while not stopping.is_set():
            wasyncore.loop(IDLE_CONNECTION_SECONDS, use_poll=True, map=channels, count=1)

    thread = threading.Thread(target=serve, name="web", daemon=True)
    thread.start()
    try:
        yield f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
    finally:
        stopping.set()
        server.pull_trigger()
        thread.join()
        server.task_dispatcher.shutdown()
        wasyncore.close_all(channels)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise UserError(f"cannot listen on {host}:{port} ({cause}); choose another address with --listen") from None
