"""Prometheus metrics. All but the tallies of passes are worked out when asked for, so idling costs nothing."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import get_args

from prometheus_client import Histogram, generate_latest, write_to_textfile
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from emr_reconciler import __version__
from emr_reconciler.controller.pass_result import PassResult
from emr_reconciler.errors import UserError
from emr_reconciler.reports.status import Health, Sync, audit_ages, reports
from emr_reconciler.state.findings import TROUBLE

PREFIX = "emr_reconciler_"
PASS_BUCKETS = (0.01, 0.05, 0.25, 1, 5, 15, 60, 300, 1800)

_Key = tuple[str, frozenset[tuple[str, str]]]


class Metrics(Collector):
    def __init__(self, result: Callable[[], PassResult]) -> None:
        """`result` is called from the server's threads."""
        self._result = result
        self._durations = Histogram(
            f"{PREFIX}pass_duration_seconds", "Passes, waits for quota included.", buckets=PASS_BUCKETS, registry=None
        )
        self._passes = Counter(succeeded=0, failed=0)
        self._actions = Counter[str]()
        self._earlier: dict[str, Metric] = {}
        self.leading = False
        self.undelivered_alerts = 0

    def count_pass(self, seconds: float, failed: bool) -> None:
        self._durations.observe(seconds)
        self._passes["failed" if failed else "succeeded"] += 1

    def count_actions(self, operations: Iterable[str]) -> None:
        self._actions.update(operations)

    def text(self) -> bytes:
        return generate_latest(self)

    def continue_from(self, path: Path) -> None:
        """Counters go on from the last run's file, so that rate() means the same under cron as for a daemon."""
        try:
            text = path.read_text(encoding="utf-8")
            families = list(text_string_to_metric_families(text))
            ours = not text or (families and all(family.name.startswith(PREFIX) for family in families))
        except FileNotFoundError:
            return
        except (OSError, ValueError):
            ours = False
        if not ours:
            raise UserError(f"{path} exists and does not hold our metrics; remove it, or pass another --metrics-file")
        self._earlier = {family.name: family for family in families}

    def write(self, path: Path) -> None:
        try:
            write_to_textfile(str(path), self)
        except OSError as error:
            raise UserError(f"cannot write {path} ({error.strerror}); check --metrics-file") from None

    def collect(self) -> Iterator[Metric]:
        result = self._result()
        for family in (*self._of_the_process(result), *self._of_the_ledger(result)):
            family.samples = [sample for sample in family.samples if not sample.name.endswith("_created")]
            if earlier := self._earlier.get(family.name):
                _carry_over(earlier, family)
            yield family

    def _of_the_process(self, result: PassResult) -> Iterator[Metric]:
        yield _gauges("build_info", "The version that is running.", "version", {__version__: 1})
        yield _gauge("leader", "Whether this process held the lock in its last pass.", self.leading)
        yield from self._durations.collect()
        yield _counters("passes", "Passes, by how they ended.", "result", self._passes)
        yield _counters("actions", "Writes that reached EMR, or may have.", "operation", self._actions)
        yield _counters("emr_calls", "Requests sent to EMR.", "operation", result.calls)
        zeros = dict.fromkeys(result.calls, 0)  # rate() misses a series' first value
        yield _counters("emr_throttles", "Requests that EMR throttled.", "operation", zeros | dict(result.throttles))
        unanswered = zeros | dict(result.unanswered)
        yield _counters("emr_unanswered", "Requests with a server error, or no reply in time.", "operation", unanswered)
        looked_at = result.looked_at or 0
        fetched_at = result.fetched_at or 0
        yield _gauge("last_good_pass_timestamp_seconds", "When a pass last looked at EMR, or 0.", looked_at)
        yield _gauge("last_good_fetch_timestamp_seconds", "When the source was last read, or 0.", fetched_at)
        yield _gauge("fetch_duration_seconds", "Of the last fetch, or of this one so far.", result.fetch_seconds)
        yield _gauge("clock_error_seconds", "How far this machine's clock is ahead of AWS's.", result.clock_error)
        yield _gauge("undelivered_alerts", "Notices that a --notify service has yet to take.", self.undelivered_alerts)

    def _of_the_ledger(self, result: PassResult) -> Iterator[Metric]:
        head = result.head
        records = result.records
        if head is None:
            return
        flows = reports(records)
        health = dict.fromkeys(get_args(Health), 0) | Counter(flow.health for flow in flows)
        sync = {state: sum(flow.sync == state for flow in flows) for state in get_args(Sync) if state != "removed"}
        yield _gauges("job_flows", "Job flows, by how their work is going.", "health", health)
        yield _gauges("job_flows_by_sync", "Job flows, by whether EMR agrees with the manifest.", "sync", sync)
        problems = GaugeMetricFamily(
            f"{PREFIX}job_flow_problem",
            "1 while a job flow has an error or needs a person.",
            labels=["job_flow", "kind"],
        )
        for flow in flows:
            for kind in sorted({finding.kind for finding in flow.findings} & set(TROUBLE)):
                problems.add_metric([flow.id, kind.value], 1)
        yield problems
        yield _gauge("source_errors", "Errors in the source, counted up to 100.", len(head.problems))
        age = max(audit_ages(records, result.now), default=0)
        yield _gauge("audit_age_seconds", "The longest that a running cluster has gone without an audit.", age)
        yield _gauge("audit_interval_seconds", "The --audit-interval in force.", head.audit_interval)


def _carry_over(earlier: Metric, family: Metric) -> None:
    if family.type in ("counter", "histogram"):
        totals: dict[_Key, float] = {}
        samples = {}
        for sample in (*earlier.samples, *family.samples):
            key = sample.name, frozenset(sample.labels.items())
            totals[key] = totals.get(key, 0) + sample.value
            samples[key] = sample
        family.samples = [sample._replace(value=totals[key]) for key, sample in samples.items()]
    elif family.name.endswith("_timestamp_seconds") and not family.samples[0].value:
        family.samples = earlier.samples


def _gauge(name: str, help: str, value: float) -> Metric:
    return GaugeMetricFamily(PREFIX + name, help, value)


def _gauges(name: str, help: str, label: str, values: Mapping[str, int]) -> Metric:
    return _filled(GaugeMetricFamily(PREFIX + name, help, labels=[label]), values)


def _counters(name: str, help: str, label: str, values: Mapping[str, int]) -> Metric:
    return _filled(CounterMetricFamily(PREFIX + name, help, labels=[label]), values)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Mapping[str, int]) -> Metric:
    for label, value in sorted(dict(values).items()):
        family.add_metric([label], value)
    return family
