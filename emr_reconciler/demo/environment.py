"""The demo's moving parts: a Git repository, the daemon, its status page and a simulated EMR, on one clock."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from rich.text import Text

from emr_reconciler.aws.session import Aws
from emr_reconciler.controller.daemon import Daemon
from emr_reconciler.controller.reconciler import Reconciler
from emr_reconciler.controller.settings import Settings
from emr_reconciler.demo.output import Narrator
from emr_reconciler.errors import UserError
from emr_reconciler.ledger.ledger import Ledger
from emr_reconciler.ledger.sqlite import SqliteStore
from emr_reconciler.logging_setup import configure_logs
from emr_reconciler.reports.plan import Preview
from emr_reconciler.reports.plan_formats import text_lines
from emr_reconciler.reports.status import Report, report, reports
from emr_reconciler.reports.tables import plain, word
from emr_reconciler.simulator import ManualClock, Simulator
from emr_reconciler.sources.git.process import run
from emr_reconciler.sources.location import open_source
from emr_reconciler.state.events import Event
from emr_reconciler.state.findings import NEEDS_A_PERSON, Finding
from emr_reconciler.web.server import serving
from emr_reconciler.web.view import View

SETTINGS = Settings(interval=60, audit_interval=600, narrate=False)
PATIENCE = 60  # passes
MANIFEST = "warehouse.yaml"


@contextmanager
def set_up(folder: Path, narrator: Narrator) -> Iterator["Stage"]:
    configure_logs(logging.ERROR)
    repository = folder / "repository"
    clock = ManualClock(time.time())
    run(["git", "init", "--quiet", "--template=", str(repository)], {})
    emr = Simulator(clock, quotas=True)
    with emr.serve() as endpoint, closing(SqliteStore(folder / "ledger.db")) as store:
        ledger = Ledger(store)
        reconciler = Reconciler(open_source(repository.as_uri()), ledger, Aws(endpoint_url=endpoint), SETTINGS, clock)
        with serving(View(ledger, clock)) as page:
            yield Stage(narrator, repository, emr, Daemon(reconciler), page, clock.now())


@dataclass
class Stage:
    narrator: Narrator
    repository: Path
    emr: Simulator
    daemon: Daemon
    page: str
    began: float
    _told: list[Event | Finding] = field(default_factory=list)
    _progress: str = ""

    @property
    def minutes(self) -> int:
        return round((self.emr.clock.now() - self.began) / 60)

    @property
    def status(self) -> Report | None:
        return next(iter(reports(self.daemon.reconciler.ledger.records.values())), None)

    def commit(self, message: str, manifest: str) -> None:
        (self.repository / MANIFEST).write_text(manifest)
        self._git("add", MANIFEST)
        self._git("commit", "--quiet", "--message", message)
        self.narrator.command(f'git commit -m "{message}"')
        patch = self._git("show", "--format=", "--unified=0").partition("\n@@")[2].splitlines()[1:]
        colours = {"+": "green", "-": "red"}
        self.narrator.show(plain(f"{line[0]} {line[1:]}", colours[line[0]]) for line in patch if line[0] in colours)
        self.daemon.wake()

    def plan(self) -> Preview:
        real = self.daemon.reconciler
        dry = Ledger(real.ledger.store, dry=True)
        planner = Reconciler(real.desired.source, dry, real.aws, replace(SETTINGS, full=True), real.clock)
        planner.once()
        preview = Preview.of(planner)
        self.narrator.command("emr-reconciler plan")
        self.narrator.show(line for line in text_lines(preview) if line)
        return preview

    def expect(self, fact: str, holds: bool) -> None:
        if not holds:
            raise UserError(f'the demo expected that "{fact}", and the simulated EMR disagrees; please report this bug')
        self.narrator.confirm(fact)

    def run_until(self, reached: Callable[[], bool]) -> None:
        """Gives up quietly, which leaves the next `expect` to say what did not happen."""
        for _ in range(PATIENCE):
            self.daemon.tick()
            if self.daemon.error:
                raise UserError(f"the demo's controller failed: {self.daemon.error}")
            self._tell_news()
            if reached():
                return

    def run_for(self, minutes: int) -> None:
        until = self.minutes + minutes
        self.run_until(lambda: self.minutes >= until)

    def _tell_news(self) -> None:
        """From the ledger, as `history` and `status` would."""
        for record in self.daemon.reconciler.ledger.records.values():
            flow = report(record)
            checked = record.checked_at or self.began
            news: list[Event | Finding] = [*record.events, *(f for f in flow.findings if f.kind in NEEDS_A_PERSON)]
            for item in (item for item in news if item not in self._told):
                self._told.append(item)
                self._log(item.at if isinstance(item, Event) else checked, word(item.kind), plain(item.text))
            progress = f"{flow.state}, {flow.steps_done} of {flow.steps_total} steps done"
            if record.open_cluster and progress != self._progress:
                self._progress = progress
                self._log(checked, plain(flow.cluster_id or "", "dim"), plain(progress, "dim"))

    def _log(self, at: float, subject: Text, text: Text) -> None:
        self.narrator.entry(Text(f"{(at - self.began) // 60:2.0f} min  ", "dim"), Text.assemble(subject, ": ", text))

    def _git(self, *arguments: str) -> str:
        author = ("-c", "user.name=demo", "-c", "user.email=demo@example.com")
        return run(["git", "-C", str(self.repository), *author, *arguments], {}).decode()
