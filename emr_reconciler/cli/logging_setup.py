"""Logs go to standard error: for people on a terminal, and as JSON anywhere else."""

import logging
import sys

import structlog


def configure_logs(level: int = logging.INFO) -> None:
    processors: list[structlog.typing.Processor] = [structlog.processors.add_log_level]
    if sys.stderr.isatty():
        # The default traceback shows local variables, and those can hold secrets.
        renderer = structlog.dev.ConsoleRenderer(
            exception_formatter=structlog.dev.plain_traceback, pad_event_to=10, sort_keys=False
        )
        processors += [structlog.processors.TimeStamper("%H:%M:%S", utc=False), renderer]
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
