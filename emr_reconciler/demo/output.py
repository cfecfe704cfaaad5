"""The demo's voice: what each kind of line looks like, and how long it is left to be read."""

import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass

from rich.text import Text

from emr_reconciler.reports.tables import console, plain, print_lines

WIDEST = 100
_INDENT = "  "


@dataclass
class Narrator:
    paced: bool
    stepwise: bool
    _parts: int = 0

    def title(self, text: str) -> None:
        self._print(plain(text, "bold"))

    def part(self, title: str) -> None:
        self.rest()
        self._parts += 1
        print()
        self._print(plain(f"{self._parts}. {title}", "bold cyan"))
        self._pause(0.6)

    def rest(self) -> None:
        if self.stepwise:
            self._print(plain("Press Enter to go on.", "dim"))
            sys.stdin.readline()
        else:
            self._pause(1.4)

    def say(self, text: str) -> None:
        self.entry(Text(), plain(text))

    def command(self, text: str) -> None:
        self.entry(Text("$ ", "dim"), plain(text, "bold"))

    def confirm(self, fact: str) -> None:
        self.entry(Text("ok ", "bold green"), plain(fact, "green"))

    def entry(self, lead: Text, body: Text) -> None:
        self._print(body, Text.assemble(_INDENT, lead))
        self._pause(0.35)

    def show(self, lines: Iterable[Text]) -> None:
        for line in lines:
            depth = len(line) - len(line.plain.lstrip())
            self._print(line[depth:], Text(_INDENT * 2 + " " * depth))
            self._pause(0.04)

    def _print(self, body: Text, lead: Text | None = None) -> None:
        """Long lines wrap under their own beginning."""
        lead = lead or Text()
        screen = console()
        rows = body.wrap(screen, max(20, min(screen.width, WIDEST) - lead.cell_len))
        for row in rows:
            row.rstrip()
        leads = [lead, *[Text(" " * lead.cell_len)] * (len(rows) - 1)]
        print_lines([Text.assemble(*parts) for parts in zip(leads, rows, strict=True)])

    def _pause(self, seconds: float) -> None:
        time.sleep(seconds if self.paced else 0)
