"""Runs the reconciler in this process: signals, the lock, and what is printed at the end."""

import os
import signal
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog

from emr_reconciler.aws.errors import AwsError, NoCredentials
from emr_reconciler.aws.session import Aws
from emr_reconciler.backoff import pause_after
from emr_reconciler.cli.hints import print_hints
from emr_reconciler.cli.monitor import Monitor, Monitoring
from emr_reconciler.controller.daemon import LONGEST_BACKOFF, Daemon, holder
from emr_reconciler.controller.pass_result import PassResult
from emr_reconciler.controller.reconciler import Reconciler
from emr_reconciler.errors import UserError
from emr_reconciler.ledger.sqlite import SqliteStore
from emr_reconciler.ledger.store import Conflict, LockTaken
from emr_reconciler.reports.exit_codes import Exit
from emr_reconciler.reports.status import Report, reports
from emr_reconciler.state.findings import NEEDS_A_PERSON, Kind
from emr_reconciler.state.head import STALLED_AFTER
from emr_reconciler.text import first_few
from emr_reconciler.times import span

log = structlog.get_logger()

STOP_SECONDS = 25  # a write's deadline and a little more, within the 30 s that Kubernetes allows by default


class Stop(threading.Event):
    by_ctrl_c = False
    before_forced_exit: Callable[[], None] | None = None


@contextmanager
def stop_signal() -> Iterator[Stop]:
    """Set by SIGTERM or Ctrl-C. A second signal, or STOP_SECONDS, ends the process as a crash would: that is safe."""
    stop = Stop()
    ended = threading.Event()

    def stop_in_time() -> None:
        stop.set()
        if not ended.wait(STOP_SECONDS):
            log.warning("stopped without waiting any longer for AWS; the next run finds what was sent")
            if stop.before_forced_exit:
                stop.before_forced_exit()
            os._exit(Exit.INTERRUPTED if stop.by_ctrl_c else Exit.FINE)

    def on_signal(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop.by_ctrl_c = number == signal.SIGINT
        threading.Thread(target=stop_in_time, daemon=True).start()  # this thread may be holding the event's own lock

    before = {number: signal.signal(number, on_signal) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield stop
    finally:
        ended.set()
        for number, handler in before.items():
            signal.signal(number, handler)


def await_aws(aws: Aws, stop: threading.Event) -> bool:
    """A daemon outlasts an outage at start-up, but says at once that it has no credentials."""
    failures = 0
    while not stop.is_set():
        try:
            return bool(aws.account)
        except NoCredentials:
            raise
        except AwsError as error:
            failures += 1
            pause = pause_after(failures, 1, LONGEST_BACKOFF)
            log.error("cannot reach AWS", error=str(error), retry_in=pause)
        stop.wait(pause)
    return False


def run_daemon(reconciler: Reconciler, stop: threading.Event, monitoring: Monitoring) -> None:
    from emr_reconciler.sources.watcher import watch

    daemon = Daemon(reconciler)
    monitor = Monitor(reconciler, monitoring, lasting=True)

    def relay_stop() -> None:
        stop.wait()
        daemon.stop()

    threading.Thread(target=relay_stop, daemon=True).start()
    with monitor.following(daemon), watch(reconciler.desired.source, daemon.wake):
        log.info("started", source=reconciler.desired.source.label, ledger=reconciler.ledger.store.location)
        daemon.run()
    log.info("stopped")


def run_once(reconciler: Reconciler, wait: bool, stop: Stop, monitoring: Monitoring, ledger_flags: str) -> Exit:
    monitor = Monitor(reconciler, monitoring, lasting=False)
    try:
        return _run_passes(reconciler, wait, stop, monitor, ledger_flags)
    finally:
        monitor.finish()


def _run_passes(reconciler: Reconciler, wait: bool, stop: Stop, monitor: Monitor, ledger_flags: str) -> Exit:
    from emr_reconciler.cli.progress import showing_progress

    next_in = reconciler.settings.interval if wait else 0
    try:
        with showing_progress(reconciler, table=wait):
            with monitor.watching_pass():
                role = holder("reconcile --wait" if wait else "reconcile --once")
                reconciler.ledger.store.acquire(role, reconciler.progress.is_working)
                reconciler.once(stop, next_in=next_in)
            while wait and _unsettled(reconciler) and not stop.wait(reconciler.settings.interval):
                with monitor.watching_pass():
                    reconciler.once(stop, opportunistic=False, next_in=next_in)
    except (LockTaken, Conflict) as taken:
        if isinstance(taken, LockTaken):
            _raise_if_the_holder_is_stalled(reconciler, taken)
        who = f"the lock is held by {taken}" if isinstance(taken, LockTaken) else "another controller is at work"
        status = f"emr-reconciler status {ledger_flags}".rstrip()
        outcome = "Nothing more done, nor waited for" if wait else "Nothing more done"
        print(f"{outcome}: {who}. `{status}` shows how it is going.")
        return Exit.FINE
    except AwsError:
        _print_writes(reconciler.result())
        raise
    result = reconciler.result()
    flows = reports(result.records)
    code = _print_result(result, flows)
    print_hints(flows, ledger_flags)
    if _began_schedules_in_a_new_file(reconciler):
        print(
            f"warning: the ledger {reconciler.ledger.store.location} is new, so schedules start from now. Keep it "
            "between runs, or no slot will ever run. Where the disk does not last, as in CI, pass --state s3://...",
            file=sys.stderr,
        )
        if code is Exit.FINE and not sys.stdout.isatty():  # so that a throwaway ledger is red on every run
            code = Exit.NEEDS_A_PERSON
    if stop.is_set():
        print("Stopped early. What was sent goes on in EMR; run this again to carry on.", file=sys.stderr)
        return Exit.INTERRUPTED if stop.by_ctrl_c else Exit.FINE
    if sys.stdout.isatty() and _unsettled(reconciler):
        print("hint: `status` will show this until the next run; --wait follows it to the end", file=sys.stderr)
    return code


def _raise_if_the_holder_is_stalled(reconciler: Reconciler, taken: LockTaken) -> None:
    reconciler.ledger.refresh()
    head = reconciler.ledger.head
    now = reconciler.clock.now()
    due_at = max(taken.since, head.next_look_at if head else 0)
    if due_at and now - due_at > STALLED_AFTER:
        cause = f" ({head.failure})" if head and head.failure else ""
        raise UserError(
            f"the lock is held by {taken}, which has made no progress for over {span(STALLED_AFTER)}{cause}; "
            "nothing runs until it is mended or stopped"
        )


def _began_schedules_in_a_new_file(reconciler: Reconciler) -> bool:
    ledger = reconciler.ledger
    scheduled = any(trigger.cron for record in ledger.records.values() for trigger in record.triggers)
    return reconciler.head_writer.created and scheduled and isinstance(ledger.store, SqliteStore)


def _unsettled(reconciler: Reconciler) -> bool:
    flows = reports(reconciler.ledger.records.values())
    return any(flow.under_way and not flow.has_error for flow in flows)


def _print_writes(result: PassResult) -> None:
    for write in result.writes:
        print(f"{write.job_flow}: {write.verb}: {write.reason}")


def _print_result(result: PassResult, flows: list[Report]) -> Exit:
    """Off a terminal, nothing unless something was written or someone is needed: cron mails any output."""
    errors: dict[str, list[str]] = defaultdict(list)
    for flow in flows:
        for finding in (finding for finding in flow.findings if finding.kind is Kind.ERROR):
            errors[finding.text].append(flow.id)
    if sys.stdout.isatty():
        from emr_reconciler.reports.tables import print_status

        print_status(flows, result.now, leave_out=(Kind.ERROR,))
    else:
        _print_writes(result)
        told = (*NEEDS_A_PERSON, Kind.RETRYING) if result.writes else NEEDS_A_PERSON
        for flow in flows:
            for finding in flow.findings:
                if finding.kind in told:
                    print(f"{flow.id}: {finding.kind}: {finding.text}")
    for problem in result.source_problems:
        print(f"error: {problem}", file=sys.stderr)
    for text, ids in errors.items():
        print(f"error: {first_few(ids)}: {text}", file=sys.stderr)
    return Exit.of(bool(errors or result.source_problems), any(flow.needs_a_person for flow in flows))
