"""Logs go to standard error: for people on a terminal, and as JSON anywhere else."""

import logging
import sys

import structlog

_NOT_FOR_PEOPLE = ("operation", "revision")


def _for_people(_logger: object, _method: str, entry: structlog.typing.EventDict) -> str:
    """As in `09:30:00 warehouse: launch: there is no cluster yet (cluster j-2AXXXXXXGAPLF)`."""
    from emr_reconciler.reports.tables import plain

    time = entry.pop("timestamp")
    level = entry.pop("level")
    traceback = entry.pop("exception", None)
    words = [entry.pop(key, None) for key in ("job_flow", "event", "reason", "detail", "error")]
    if level != "info" and level not in words:
        words.insert(0, level)
    rest = ", ".join(f"{key} {value}" for key, value in entry.items() if key not in _NOT_FOR_PEOPLE)
    line = f"{time} {': '.join(str(each) for each in words if each)}" + f" ({rest})" * bool(rest)
    return "\n".join(filter(None, [plain(line).plain, traceback]))


def configure_logs(level: int = logging.INFO) -> None:
    processors: list[structlog.typing.Processor] = [structlog.processors.add_log_level]
    if sys.stderr.isatty():
        processors += [
            structlog.processors.TimeStamper("%H:%M:%S", utc=False),
            structlog.processors.format_exc_info,  # a rich traceback shows local variables, and those can hold secrets
            _for_people,
        ]
    else:
        processors += [
            structlog.processors.TimeStamper("iso"),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(),
        ]
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.PrintLogger(sys.stderr),  # looked up late, since live progress redirects it
    )
