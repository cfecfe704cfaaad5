"""The installed command, in processes of its own."""

import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("emr-reconciler"))


def run(*args):
    return subprocess.run([COMMAND, *map(str, args)], capture_output=True, text=True, timeout=120)


@contextmanager
def started(*args):
    process = subprocess.Popen([COMMAND, *map(str, args)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    with process:
        try:
            yield process
        finally:
            process.kill()


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return value
