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
        agenda, survey = reconciler.agenda, reconciler.survey
        if survey and survey.described < survey.to_describe:
            return f"Checking whose each cluster is (once only): {survey.described} of {survey.to_describe}"
        if agenda.finished < agenda.started:
            return f"At the pace of EMR's quota: {agenda.finished} of {agenda.started} job flows"
        return "Waiting for EMR" if agenda.started else "Reading the source and EMR"

    def under_way() -> "RenderableType":
        from emr_reconciler.cli.tables import progress_table
        from emr_reconciler.model.report import reports

        flows = [flow for flow in reports(list(reconciler.ledger.records.values())) if flow.under_way]
        return progress_table(flows[:TABLE_ROWS])

    return spinner(text, under_way if table else None)
