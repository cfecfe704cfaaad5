"""Python loads this into the installed command when its folder is on PYTHONPATH.

The wall clock then follows a file, and unless FULL_LENGTH is set, the deadlines are short enough for a test.
"""

import os
import time
from pathlib import Path

if offset_file := os.environ.get("WALL_CLOCK_OFFSET"):
    from emr_reconciler import clock

    clock.SystemClock.wall = lambda _: time.time() + float(Path(offset_file).read_text())

if not os.environ.get("FULL_LENGTH"):
    from emr_reconciler.aws import session
    from emr_reconciler.cli import running
    from emr_reconciler.controller import desired, head_keeper, reconciler
    from emr_reconciler.sources import git_process

    session.CALL_SECONDS, running.STOP_SECONDS, git_process.COMMAND_SECONDS = 4, 2, 6
    desired.PATIENCE = head_keeper.PATIENCE = reconciler.PATIENCE = 2
