"""A client for our own server, and a receiver for notifications. Both stay on loopback."""

import hmac
import http.client
import json
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def fetch(url, path="/", body=None, headers=None, method=None):
    with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)) as connection:
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
        reply = connection.getresponse()
        reply.text = reply.read().decode()
        return reply


def signed(secret, body):
    return {"X-Hub-Signature-256": "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()}


@dataclass
class Receiver:
    url: str = ""
    status: int = 200
    messages: list = field(default_factory=list)  # those it accepted
    attempts: int = 0
    answering: threading.Event = field(default_factory=threading.Event)

    @property
    def titles(self):
        return [message["title"].partition(": ")[2] for message in self.messages]


@contextmanager
def receiving():
    receiver = Receiver()
    receiver.answering.set()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            receiver.attempts += 1
            receiver.answering.wait()
            receiver.messages += [message] * (receiver.status == 200)
            self.send_response(receiver.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        receiver.url = f"json://127.0.0.1:{server.server_port}/hook-token-7f3a"
        try:
            yield receiver
        finally:
            receiver.answering.set()
            server.shutdown()
