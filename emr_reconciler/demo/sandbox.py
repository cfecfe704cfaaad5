"""A temporary home, and an environment that holds nothing of the user's but their terminal and PATH."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

_KEPT = (
    *("PATH", "LD_LIBRARY_PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ"),
    *("TERM", "COLORTERM", "COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR"),
)
_OURS = {
    "AWS_ACCESS_KEY_ID": "simulated",
    "AWS_SECRET_ACCESS_KEY": "simulated",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_PROXY": "*",  # with no proxy variable at all, Python on macOS asks the system for one
    "GIT_CONFIG_NOSYSTEM": "1",
}


@contextmanager
def sandbox() -> Iterator[Path]:
    before = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="emr-demo-") as folder:
        kept = {name: before[name] for name in _KEPT if name in before}
        _become(kept | _OURS | {"HOME": folder, "TMPDIR": folder})
        try:
            yield Path(folder)
        finally:
            _become(before)


def _become(environment: Mapping[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environment)
