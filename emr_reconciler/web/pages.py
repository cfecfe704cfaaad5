"""What the two pages show, worked out from the ledger's records."""

from dataclasses import dataclass

from emr_reconciler.diagnosis.known_causes import explain
from emr_reconciler.diagnosis.last_failure import Incident, incident
from emr_reconciler.names import find_job_flow
from emr_reconciler.reports.history import History, Row
from emr_reconciler.reports.status import Report, report, reports, warnings
from emr_reconciler.state.record import Record
from emr_reconciler.web.diagnosis_cache import Explanation
from emr_reconciler.web.view import View

TIMELINE_STEPS = 40

_TONES = {
    "bad": ("failed", "error", "refused", "terminated with errors", "lost"),
    "warn": ("held", "blocked", "orphan", "orphaned", "twin", "overdue", "degraded", "retrying", "out of sync"),
    "busy": ("progressing", "waiting", "running", "starting", "bootstrapping", "terminating", "sending"),
    "good": ("healthy", "succeeded", "in sync"),
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words}
_GROUPS = {
    "problems": ("Problems", "bad", lambda flow: flow.needs_a_person or flow.has_error),
    "differing": ("Not in sync", "warn", lambda flow: flow.sync != "in sync"),
    "progressing": ("Progressing", "busy", lambda flow: flow.health == "progressing"),
    "fine": ("Healthy or done", "good", lambda flow: flow.health in ("healthy", "succeeded")),
}


@dataclass(frozen=True)
class Tile:
    key: str
    title: str
    tone: str
    count: int


@dataclass(frozen=True)
class Overview:
    tiles: list[Tile]
    flows: list[Report]
    total: int
    warnings: list[str]


@dataclass(frozen=True)
class Bar:
    """One step on the timeline. Positions are percentages of its width."""

    step: Row
    left: float
    width: float


@dataclass(frozen=True)
class Timeline:
    bars: list[Bar]
    start: float | None
    end: float | None
    left_out: int


@dataclass(frozen=True)
class Detail:
    flow: Report
    transient: bool
    failure: Incident | None
    explanation: Explanation
    timeline: Timeline
    history: History


def tone(word: str) -> str:
    return _TONE_OF.get(word, "quiet")


def overview(view: View, query: str, show: str) -> Overview:
    records = dict(view.ledger.records).values()
    head = view.ledger.head
    flows = reports(records)
    words = query.casefold().split()
    tiles = [Tile(key, title, tone, sum(map(belongs, flows))) for key, (title, tone, belongs) in _GROUPS.items()]
    shown = filter(_GROUPS[show][2], flows) if show in _GROUPS else flows
    return Overview(
        [Tile("", "Job flows", "quiet", len(flows)), *tiles],
        [flow for flow in shown if _matches(flow, words)],
        len(flows),
        warnings(head, records, view.clock.now()) if head else [],
    )


def named(view: View, name: str) -> Record:
    records = dict(view.ledger.records)  # the loop's thread adds to the original
    return find_job_flow(records, name, "`status` lists them")


def detail(view: View, record: Record) -> Detail:
    kept = record.history()  # the server's threads never read the store, so the history log is left out
    flow = report(record)
    past = History.of(kept, view.clock.now())
    failure = incident(record, kept)
    explanation = Explanation(None)
    if not failure or not failure.failed or failure.mended:
        failure = None
    else:
        stated = explain(f"{failure.reason}\n{failure.cluster_reason}")
        explanation = view.explanations.get(record, failure, stated) if view.explanations else Explanation(stated)
    return Detail(flow, record.is_transient, failure, explanation, _timeline(past, record.is_transient), past)


def _matches(flow: Report, words: list[str]) -> bool:
    text = f"{flow.name} {flow.id} {flow.health} {flow.sync} {flow.cluster_id or ''} {flow.state or ''}".casefold()
    return all(word in text for word in words)


def _timeline(past: History, transient: bool) -> Timeline:
    """Of a transient job only the latest run, since the hours between runs would dwarf the steps."""
    latest = past.steps[-1].cluster_id if past.steps else None
    steps = [step for step in past.steps if not transient or step.cluster_id == latest]
    # A long queue must not push what is running or has failed out of sight.
    frontier = max((index for index, step in enumerate(steps) if step.started_at), default=0)
    first = max(0, min(frontier - TIMELINE_STEPS * 3 // 4, len(steps) - TIMELINE_STEPS))
    shown = steps[first : first + TIMELINE_STEPS]
    spans = [(step.started_at, step.started_at + (step.duration or 0)) for step in shown if step.started_at]
    start = min((each[0] for each in spans), default=None)
    end = max((each[1] for each in spans), default=None)
    scale = 100 / max((end or 0) - (start or 0), 1)
    bars = []
    for step in shown:
        width = max((step.duration or 0) * scale, 0.6) if step.started_at else 0
        bars.append(Bar(step, min(((step.started_at or 0) - (start or 0)) * scale, 100 - width), width))
    return Timeline(bars, start, end, len(steps) - len(shown))
