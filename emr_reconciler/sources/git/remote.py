"""Splits what the user typed into an address that is safe to show, and its credentials.

A URL that is refused is never quoted: we cannot tell which part of it is the secret.
"""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from emr_reconciler.sources.source import SourceError

PROTOCOLS = ("https", "http", "ssh", "git", "file")

_HOST = r"(?:\w[\w.-]*|\[[0-9A-Fa-f:.]+\])"
_URL = re.compile(rf"(?P<scheme>\w+)://(?:(?P<login>[^/]*)@)?(?P<host>{_HOST}(?::\d+)?)(?P<path>/[^@?#]*)?", re.ASCII)
_SSH_USER = re.compile(r"\w[\w.+@-]*", re.ASCII)
_SCP_LIKE = re.compile(rf"(?:{_SSH_USER.pattern}@)?{_HOST}:(?![:-]|//)[^@]+", re.ASCII)


@dataclass(frozen=True)
class Remote:
    url: str  # holds no credentials
    origin: str = ""  # the scheme and host that the credentials are for
    username: str = field(default="", repr=False)
    password: str = field(default="", repr=False)

    @property
    def identity(self) -> str:
        return self.url.rstrip("/").removesuffix(".git").rstrip("/")

    def redact(self, text: str) -> str:
        # A token can be given as the user or as the password.
        for secret in sorted(filter(None, (self.password, self.username)), key=len, reverse=True):
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", "***", text)
        return text


def parse_remote(location: str) -> Remote:
    """`location` is a URL or an absolute path."""
    if not unquote(location).isprintable():
        raise SourceError("the Git URL holds a line break or another control character; remove it")
    if location.startswith("file:///"):
        location = unquote(location.removeprefix("file://"))
    if location.startswith("/"):
        return Remote(os.path.normpath(location))
    if _SCP_LIKE.fullmatch(location):
        return Remote(location)
    parts = _URL.fullmatch(location)
    scheme = parts["scheme"].lower() if parts else ""
    if not parts or scheme not in PROTOCOLS or scheme == "file":
        raise SourceError(
            "the source is neither a directory nor a Git URL like https://host/repo, ssh://host/repo, "
            "user@host:repo or file:///repo; percent-encode any / @ ? or # in a password, and give a "
            "branch with --ref"
        )
    login = parts["login"]
    host = parts["host"].lower()
    path = parts["path"] or ""
    origin = f"{scheme}://{host}"
    if not login:
        return Remote(origin + path)
    if scheme in ("http", "https"):
        username, _, password = login.partition(":")
        return Remote(origin + path, origin, unquote(username), unquote(password))
    if scheme != "ssh" or not _SSH_USER.fullmatch(login):
        raise SourceError(f"a {scheme}:// URL cannot carry this login; use an SSH key, or an https:// URL")
    # An SSH user is no secret, and decides whose repository a path names.
    return Remote(f"ssh://{login}@{host}{path}")
