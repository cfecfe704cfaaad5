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
    from emr_reconciler.cli import controller_process
    from emr_reconciler.controller import desired_state, head_writer, reconciler
    from emr_reconciler.sources.git import process

    session.CALL_SECONDS, controller_process.STOP_SECONDS, process.COMMAND_SECONDS = 4, 2, 6
    desired_state.PATIENCE = head_writer.PATIENCE = reconciler.PATIENCE = 2
