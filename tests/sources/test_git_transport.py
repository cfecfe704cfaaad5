import base64
import os
import select
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from emr_reconciler.sources.git import process
from emr_reconciler.sources.location import open_source
from emr_reconciler.sources.source import SourceError
from tests.support.git import Repo


class Guarded(SimpleHTTPRequestHandler):
    def do_GET(self):
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        if login in (b"me:s3cret/@$x", b"s3cret:"):
            super().do_GET()
            return
        self.send_response(403 if login else 401)
        self.send_header("WWW-Authenticate", 'Basic realm="git"')
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(b"refused " + login)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def repo(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit({"a.yaml": "a"})
    repo.git("update-server-info")
    return repo


@pytest.fixture
def address(repo, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Guarded, directory=repo.path.parent)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}/repo/.git"
        server.shutdown()


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize("login", ["me:s3cret%2F%40$x", "s3cret"])
def test_credentials_reach_only_the_server(repo, address, monkeypatch, login):
    home = Path.home()
    repo.git("config", "--global", "credential.helper", "store")
    script(home / "bin/git", f'echo "$@" >> {home}/argv; exec {shutil.which("git")} "$@"')
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    source = open_source(f"http://{login}@{address}")
    tree = source.fetch()
    assert tree.files == {"a.yaml": b"a"}
    assert source.label == f"http://{address}"
    assert tree.identity == f"http://{address.removesuffix('/.git')}#main"
    assert " fetch " in (home / "argv").read_text()
    for path in home.rglob("*"):
        assert "s3cret" not in path.name
        assert path.is_dir() or b"s3cret" not in path.read_bytes()


def test_a_server_that_echoes_the_password_is_redacted(address):
    with pytest.raises(SourceError, match=r"refused \*\*\*:\*\*\*") as caught:
        open_source(f"http://me:wrong-s3cret@{address}").fetch()
    assert "s3cret" not in str(caught.value)


def test_uses_credential_helpers_and_never_prompts(repo, address, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_ASKPASS", script(tmp_path / "ask", "echo s3cret"))
    repo.git("config", "--global", "core.askPass", tmp_path / "ask")
    with pytest.raises(SourceError, match="prompts disabled"):
        open_source(f"http://{address}").fetch()
    helper = script(tmp_path / "helper", "echo username=s3cret; echo password=")
    repo.git("config", "--global", "credential.helper", helper)
    assert open_source(f"http://{address}").fetch().files == {"a.yaml": b"a"}


@pytest.mark.parametrize(
    "url",
    [
        "ext::false s3cret",
        "-oOption=s3cret:repo",
        "ssh://-oOption=s3cret/repo",
        "host.invalid:-s3cret",
        "ftp://me:s3cret@host.invalid/repo",
        "ssh://me:s3cret@host.invalid/repo",
        "me:s3cret@host.invalid:repo",
        "https://me:12/s3cret@host.invalid/repo",
        "https://me:s3cret%0A@host.invalid/repo",
        "https://host.invalid/repo?token=s3cret",
        "https:/me:s3cret@host.invalid/repo",
    ],
)
def test_odd_urls_are_refused_without_being_quoted(url):
    with pytest.raises(SourceError) as caught:
        open_source(url)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("prefix", ["git@host.invalid:", "ssh://git@host.invalid"])
def test_ssh_goes_through_the_users_command(repo, tmp_path, monkeypatch, prefix):
    monkeypatch.setenv("GIT_SSH_COMMAND", script(tmp_path / "ssh", 'for last; do :; done; exec sh -c "$last"'))
    assert open_source(f"{prefix}{repo.path}").fetch().files == {"a.yaml": b"a"}


def test_a_hung_git_times_out_and_its_children_die(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "alive")
    alive = os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK)
    hang = script(tmp_path / "ssh", f"exec 3> {tmp_path}/alive; echo up >&3; sleep 60 & wait")
    monkeypatch.setenv("GIT_SSH_COMMAND", hang)
    monkeypatch.setattr(process, "COMMAND_SECONDS", 1)
    with pytest.raises(SourceError, match="did not finish"):
        open_source("host.invalid:repo").fetch()
    assert os.read(alive, 10) == b"up\n"
    # The pipe ends only when every process that held it is gone.
    assert select.select([alive], [], [], 10)[0]
    assert os.read(alive, 10) == b""
    os.close(alive)


def test_a_missing_git_is_named(repo, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SourceError, match="cannot run git"):
        open_source(repo.url).fetch()
