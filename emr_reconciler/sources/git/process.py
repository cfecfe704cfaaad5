"""Runs git unattended: no prompts, none of the caller's repository, bounded in time and output."""

import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from emr_reconciler.deadlines import if_abandoned
from emr_reconciler.sources.content import BLOCK_BYTES
from emr_reconciler.sources.git.remote import PROTOCOLS, Remote
from emr_reconciler.sources.source import SourceError

Sink: TypeAlias = Callable[[bytes], object]

COMMAND_SECONDS = 60.0
TRANSFER_SECONDS = 600.0
MAX_LISTING_BYTES = 64 << 20

# These say how to reach a remote. Other GIT_ variables describe the caller's repository, or trace secrets.
_INHERITED = (
    "GIT_SSH",
    "GIT_SSL_",
    "GIT_HTTP_",
    "GIT_PROXY_",
    "GIT_EXEC_PATH",
    *(f"GIT_CONFIG_{name}" for name in ("GLOBAL", "SYSTEM", "NOSYSTEM", "COUNT", "KEY_", "VALUE_")),
)
_UNATTENDED = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_ALLOW_PROTOCOL": ":".join(PROTOCOLS),
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
}
_NO_USER_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_COUNT": "0"}
_REMOTE_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=60",
    # A pack appears whole or not at all, so a commit that is present has all its files and parents.
    "fetch.unpackLimit=1",
    "gc.autoDetach=false",
    "maintenance.autoDetach=false",
    # The last verified commit may be needed after a forced push dropped it.
    "gc.pruneExpire=never",
)
_CREDENTIAL_HELPER = (
    '!f() { if [ "$1" = get ]; then printf "username=%s\\npassword=%s\\n" "$URL_LOGIN" "$URL_SECRET"; fi; }; f'
)


class CommandFailed(SourceError):
    """The program exited with an error, as opposed to hanging or not being installed."""


def run(
    argv: Sequence[str],
    environment: Mapping[str, str],
    *,
    stdin: bytes = b"",
    seconds: float | None = None,
    limit: int = MAX_LISTING_BYTES,
    sink: Sink | None = None,
) -> bytes:
    """The program's output, unless `sink` takes it block by block."""
    blocks: list[bytes] = []
    seconds = seconds or COMMAND_SECONDS
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith(_INHERITED)}
    try:
        # Files rather than pipes: a lingering SSH master keeps its standard error open.
        with tempfile.TemporaryFile() as feed, tempfile.TemporaryFile() as errors:
            feed.write(stdin)
            feed.seek(0)
            # A session of its own has no terminal to prompt on, and can be killed as a whole.
            with subprocess.Popen(
                argv,
                stdin=feed,
                stdout=subprocess.PIPE,
                stderr=errors,
                env={**inherited, **_UNATTENDED, **environment},
                start_new_session=True,
            ) as process:
                _collect(process, argv[0], seconds, limit, sink or blocks.append)
            if process.returncode == 0:
                return b"".join(blocks)
            errors.seek(0)
            complaint = errors.read(4000).decode(errors="replace")
    except OSError as error:
        raise SourceError(f"cannot run {argv[0]} ({error.strerror}); check that it is installed") from None
    raise CommandFailed(" ".join("".join(c if c.isprintable() else " " for c in complaint).split()))


def _collect(process: "subprocess.Popen[bytes]", program: str, seconds: float, limit: int, sink: Sink) -> None:
    expired = threading.Event()

    def kill() -> None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    def expire() -> None:
        expired.set()
        kill()

    timer = threading.Timer(seconds, expire)
    timer.daemon = True
    timer.start()
    try:
        assert process.stdout
        with if_abandoned(expire):
            size = 0
            while block := process.stdout.read(BLOCK_BYTES):
                if (size := size + len(block)) > limit:
                    raise SourceError(f"{program} listed more than {limit >> 20} MiB; name a narrower --path")
                sink(block)
            process.wait()
    except BaseException:
        kill()
        raise
    finally:
        timer.cancel()
    if expired.is_set():
        raise SourceError(f"{program} did not finish in {seconds:g} s; check the network and the server")


def _git(git_dir: Path, settings: Sequence[str], arguments: Sequence[str]) -> list[str]:
    return ["git", f"--git-dir={git_dir}", *(part for s in settings for part in ("-c", s)), *arguments]


def local_git(
    git_dir: Path,
    *arguments: str,
    settings: Sequence[str] = (),
    environment: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    limit: int = MAX_LISTING_BYTES,
    sink: Sink | None = None,
) -> bytes:
    """Runs a command on the cache alone, ignoring the user's Git configuration."""
    environment = {**_NO_USER_CONFIG, **(environment or {})}
    return run(_git(git_dir, settings, arguments), environment, stdin=stdin, limit=limit, sink=sink)


def remote_git(remote: Remote, git_dir: Path, *arguments: str, seconds: float | None = None) -> bytes:
    """A command that reaches the remote, with the user's keys, helpers and proxies."""
    settings = list(_REMOTE_SETTINGS)
    environment = {}
    if remote.origin:
        # The empty value drops the user's helpers, which would store the secret. Ours answers for one
        # host, so a redirect elsewhere gets nothing.
        settings += ["credential.helper=", f"credential.{remote.origin}.helper={_CREDENTIAL_HELPER}"]
        environment = {"URL_LOGIN": remote.username, "URL_SECRET": remote.password}
    try:
        return run(_git(git_dir, settings, arguments), environment, seconds=seconds)
    except CommandFailed as error:
        raise CommandFailed(
            f"cannot fetch; check the URL and your access to it. Git said: {remote.redact(str(error))}"
        ) from None
