"""HTTP/1.1 with keep-alive, on loopback only: nothing checks who is calling."""

import math
import select
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from emr_reconciler.simulator.protocol import Headers, Reply

Responder = Callable[[Headers, bytes], Reply | None]

_HOST = "127.0.0.1"
_MAX_BODY_BYTES = 16 * 2**20


# http.server's own server class looks up the host's name as it binds, which can take seconds.
class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, port: int, respond: Responder) -> None:
        super().__init__((_HOST, port), _Handler)
        self.respond = respond
        self.connections: set[socket.socket] = set()

    def process_request(self, request: Any, client_address: Any) -> None:
        self.connections.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        self.connections.discard(request)
        super().shutdown_request(request)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self) -> None:
        try:
            length = int(self.headers.get("Content-Length", ""))
        except ValueError:
            self.send_error(HTTPStatus.LENGTH_REQUIRED)
            return
        if not 0 <= length <= _MAX_BODY_BYTES:
            self.send_error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
            return
        reply = self.server.respond(dict(self.headers), self.rfile.read(length))
        if reply is None:
            self.close_connection = True
            return
        lines = [
            f"HTTP/1.1 {reply.status} {HTTPStatus(reply.status).phrase}",
            *(f"{name}: {value}" for name, value in reply.headers.items()),
            f"Content-Length: {len(reply.body)}",
        ]
        message = "\r\n".join(lines).encode() + b"\r\n\r\n" + reply.body
        size = 1 if reply.seconds_per_byte else len(message)
        self._pause(reply.latency)
        for start in range(0, len(message), size):
            self._pause(reply.seconds_per_byte)
            self.wfile.write(message[start : start + size])

    def _pause(self, seconds: float) -> None:
        """A client sends nothing while it waits for a reply, so a readable socket means that it has hung up."""
        if seconds and select.select([self.connection], [], [], None if seconds == math.inf else seconds)[0]:
            raise ConnectionAbortedError

    def log_message(self, format: str, *args: Any) -> None:
        """Silent: the simulator keeps its own list of calls."""


@contextmanager
def serving(respond: Responder, port: int) -> Iterator[str]:
    stopping = threading.Event()
    with _Server(port, respond) as server:
        port = server.server_address[1]

        def accept() -> None:
            while not stopping.is_set():
                server.handle_request()

        thread = threading.Thread(target=accept, name="emr-simulator", daemon=True)
        thread.start()
        try:
            yield f"http://{_HOST}:{port}"
        finally:
            # A last connection wakes the thread at once, where serve_forever() would have to poll.
            stopping.set()
            socket.create_connection((_HOST, port)).close()
            thread.join()
            for connection in server.connections.copy():
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
