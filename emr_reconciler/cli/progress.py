"""Live progress on a terminal. Anywhere else it shows nothing, and rich is never imported."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import RenderableType

    from emr_reconciler.controller.reconciler import Reconciler

TABLE_ROWS = 15


@contextmanager
def spinner(text: Callable[[], str], below: "Callable[[], RenderableType] | None" = None) -> Iterator[None]:
    """Both are called from another thread, several times a second."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console, Group
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    dots = Spinner("dots")

    def frame() -> "RenderableType":
        dots.update(text=Text(text()))
        return Group(dots, below()) if below else dots

    with Live(
        console=Console(stderr=True), get_renderable=frame, transient=True, refresh_per_second=6, redirect_stdout=False
    ):
        yield


def showing_progress(reconciler: "Reconciler", table: bool = False) -> AbstractContextManager[None]:
    def text() -> str:
        work_queue = reconciler.work_queue
        discovery = reconciler.discovery
        if discovery and discovery.described < discovery.to_describe:
            return f"Checking whose each cluster is (once only): {discovery.described} of {discovery.to_describe}"
        if work_queue.finished < work_queue.started:
            return f"At the pace of EMR's quota: {work_queue.finished} of {work_queue.started} job flows"
        return "Waiting for EMR" if work_queue.started else "Reading the source and EMR"

    def under_way() -> "RenderableType":
        from emr_reconciler.reports.status import reports
        from emr_reconciler.reports.tables import progress_table

        flows = [flow for flow in reports(list(reconciler.ledger.records.values())) if flow.under_way]
        return progress_table(flows[:TABLE_ROWS])

    return spinner(text, under_way if table else None)
