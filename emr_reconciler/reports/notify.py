"""Carries notices to one notification service through Apprise, bundled and off the loop's thread.

A service's URL is a secret. It is known to logs by its position and kind, and to the ledger by a digest.
"""

import logging
import math
import re
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import structlog

from emr_reconciler.backoff import pause_after
from emr_reconciler.digest import digest
from emr_reconciler.errors import UserError
from emr_reconciler.text import first_few

log = structlog.get_logger()

BUNDLE_SECONDS = 60  # between two messages, since a wave of failures is seen over many passes
LONGEST_PAUSE = 600
LAST_MOMENT = 5
LINES_SHOWN = 10
LINE_WIDTH = 500
# What Slack, Discord and their like would turn into a mention.
_MENTION = re.compile(r"(?<=<)(?=[!@#])|(?<!\w@)(?<=@)(?=\w)")


@dataclass
class Notice:
    id: str
    subject: str
    name: str
    text: str
    trouble: bool  # or else a recovery
    taken_by: list[str] = field(default_factory=list)  # notifiers' ids


class Notifier:
    def __init__(self, url: str, position: int) -> None:
        try:
            import apprise
        except ImportError:
            raise UserError("--notify needs Apprise; run `pip install 'emr-reconciler[notify]'`") from None
        logging.getLogger("apprise").disabled = True  # its messages quote URLs
        self._apprise: Any = apprise.Apprise(asset=apprise.AppriseAsset(app_id="emr-reconciler", async_mode=False))
        if not self._apprise.add([url]):
            raise UserError(
                f"--notify URL number {position} is not one that Apprise accepts (it is not shown, since it may hold "
                "a secret); write it like slack://TOKEN_A/TOKEN_B/TOKEN_C or json://host/path"
            )
        self.id, self._label = digest(url), f"{position} ({self._apprise[0].service_name})"
        self._taken: frozenset[str] = frozenset()
        self._thread: threading.Thread | None = None
        self._sent_at = -math.inf
        self._failures = 0

    def took(self, notice: Notice) -> bool:
        return notice.id in self._taken

    def offer(self, notices: list[Notice], scope: str, now: float, last: bool) -> bool:
        """Whether it began to deliver them, as one message. Never waits. The `last` offer is not held to be bundled."""
        if self._thread and self._thread.is_alive():
            return False
        pause = pause_after(self._failures, BUNDLE_SECONDS, LONGEST_PAUSE)
        due = [notice for notice in notices if not self.took(notice)]
        too_soon = 0 <= now - self._sent_at < pause
        if not due or (too_soon and (self._failures or not last)):
            return False
        self._sent_at = now
        self._thread = threading.Thread(target=self._deliver, args=(due, notices, scope), daemon=True)
        self._thread.start()
        return True

    @staticmethod
    def wait_for(notifiers: "Sequence[Notifier]") -> None:
        deadline = time.monotonic() + LAST_MOMENT
        for thread in filter(None, (notifier._thread for notifier in notifiers)):
            thread.join(max(0, deadline - time.monotonic()))

    def _deliver(self, due: list[Notice], offered: list[Notice], scope: str) -> None:
        title, body = (_MENTION.sub("\u200b", text) for text in compose(due, scope))
        kind = "failure" if any(notice.trouble for notice in due) else "success"
        if self._apprise.notify(body, title, notify_type=kind, body_format="text"):
            self._taken = frozenset(notice.id for notice in offered)
            self._failures = 0
            log.debug("alert sent", service=self._label, notices=len(due))
        else:
            self._failures += 1
            log.warning("an alert was not delivered, and is kept for a later pass", service=self._label)


def compose(notices: list[Notice], scope: str) -> tuple[str, str]:
    """The title and body. Each subject's notices stay in their order, and those still in trouble come first."""
    latest = {notice.subject: notice for notice in notices}
    troubled = [notice.name for notice in latest.values() if notice.trouble]
    recovered = [notice.name for notice in latest.values() if not notice.trouble]
    parts = [f"{_named(troubled)} need{'' if troubled[1:] else 's'} attention"] if troubled else []
    parts += [f"{_named(recovered)} recovered"] if recovered else []
    ordered = sorted(notices, key=lambda each: (not latest[each.subject].trouble, "/" in each.subject, each.subject))
    lines = [_one_line(f"{each.name}: {each.text}") for each in ordered[:LINES_SHOWN]]
    if rest := len(ordered[LINES_SHOWN:]):
        lines.append(f"and {rest} more; `emr-reconciler status` lists all that need attention")
    return f"EMR ({scope}): {'; '.join(parts)}", "\n".join(lines)


def _one_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= LINE_WIDTH else line[: LINE_WIDTH - 1] + "…"


def _named(names: list[str]) -> str:
    return first_few([_one_line(name) for name in names], 1)
