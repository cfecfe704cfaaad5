"""Finds the entry of a log that best explains a failure. No I/O.

The last lines matter most, so the end of a log is read line by line. All before it is only searched for
a few strong markers, which keeps the cost near that of decompressing it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from itertools import islice

from emr_reconciler.diagnosis.known_causes import EXCERPT_LINES, TRACEBACK, KnownCause, recognise, screenful

NOTHING_KNOWN = "The end of the log"

_END_BYTES = 1 << 20
_END_LINES = 20_000
_ENTRY_BYTES = 16 << 10
_HITS_PER_MARKER = 3
_FRAMES_SHOWN = 3
_IDS_KEPT = 4
_UNCAUGHT = 'Exception in thread "main"'
_MARKERS = tuple(
    marker.encode() for marker in ("ERROR", "FATAL", _UNCAUGHT, TRACEBACK, "Status : FAILED", "No space left on device")
)

_LEVEL = re.compile(r"(?:[\d\[][^A-Z]*(?:[TZ][^A-Z]*){0,2})?(TRACE|DEBUG|INFO|WARNING|WARN|ERROR|FATAL)\b")
_THROWN = re.compile(r"\b(?:[a-z]\w{0,40}\.){1,12}([A-Z][\w$]{0,80}(?:Exception|Error))\b")
_FRAME = re.compile(r"\s+(?:at |\.\.\. \d+ )")
_APPLICATION = re.compile(rb"(?:application|job)_(\d{10,}_\d+)")
_CONTAINER = re.compile(r"container_(?:e\d+_)?\d+_\d+_\d+_\d+")
_ATTEMPT = re.compile(r"attempt_\d+_\d+_[mr]_\d+_\d+")
_CONTINUATIONS = (" ", "\t", "Caused by", ": ", "Driver stacktrace")
# Hadoop and Spark report a failed task at INFO or WARN, since they may try it again.
# Running out of memory is never harmless, at any level.
_TASK_FAILURES = (
    "Status : FAILED",
    "Lost task",
    "Container killed",
    "Container marked as failed",
    "Container from a bad node",
    "Diagnostics report from",
    "Exception running child",
    "final status: FAILED",
    "java.lang.OutOfMemoryError",
)
# These follow from a failure elsewhere.
_KNOCK_ONES = (
    "finished with failed status",
    "Job aborted",
    "Job failed",
    "Job not successful",
    "subprocess failed with code",
    "Broken pipe",
    "BrokenPipeError",
    "User application exited with",
    "SparkUserAppException",
    "Exception thrown in awaitResult",
    "SparkContext was shut down",
    "stopped SparkContext",
    "InterruptedException",
    "ClosedChannelException",
    "FetchFailedException",
    "TaskKilledException",
)


class Weight(IntEnum):
    ERROR_LINE = auto()
    KNOCK_ON = auto()
    VAGUE = auto()
    TASK_EXCEPTION = auto()
    TASK_KNOWN = auto()
    EXCEPTION = auto()
    DECISIVE = auto()


@dataclass(frozen=True)
class Clue:
    weight: Weight
    cause: KnownCause


@dataclass
class Reading:
    """What one log says. Ids come oldest first."""

    clue: Clue | None = None
    tail: KnownCause | None = None
    application: str | None = None
    failed_attempts: list[str] = field(default_factory=list)
    suspect_containers: list[str] = field(default_factory=list)


def weightiest(clues: Iterable[Clue | None]) -> Clue | None:
    """The one with the highest weight. On a tie, the last."""
    return max(reversed([found for found in clues if found]), key=lambda found: found.weight, default=None)


def read_log(blocks: Iterable[bytes], address: str, attempts: Sequence[str] = ()) -> Reading:
    """Containers that this log shows to have run one of `attempts` become suspects."""
    reading = Reading()
    text = b""
    start = 0
    for block in blocks:
        text += block
        if len(text) > 2 * _END_BYTES:
            cut = len(text) - _END_BYTES
            _search(reading, text, range(start, cut), address, attempts)
            kept = _line_before(text, cut)
            text = text[kept:]
            start = cut - kept
    _search(reading, text, range(start, len(text)), address, attempts)
    lines = _lines(text)
    # After a cut, the first entry may have lost the WARN that shows it to be harmless.
    was_cut = start > 0 or len(lines) > _END_LINES
    for entry in islice(_entries(lines[-_END_LINES:]), int(was_cut), None):
        _weigh(reading, entry, address)
    if lines:
        advice = "No known error was found. These are its last lines; --raw prints all."
        reading.tail = KnownCause(NOTHING_KNOWN, advice, screenful(lines[-EXCERPT_LINES:]), address)
    return reading


def _search(reading: Reading, text: bytes, span: range, address: str, attempts: Sequence[str]) -> None:
    """Look at what starts within `span`. The text around it completes an entry that straddles a cut."""
    for position in sorted(hit for marker in _MARKERS for hit in _last_hits(text, marker, span)):
        if entry := _entry_at(text, position):
            _weigh(reading, entry, address)
    for marker in (b"Running job: job_", b"application_"):
        for position in _last_hits(text, marker, span):
            if named := _APPLICATION.search(text, position, position + 80):
                reading.application = f"application_{named[1].decode()}"
                break
    for attempt in attempts:
        for position in _last_hits(text, f" to {attempt}".encode(), span):
            assigned = text[max(0, position - 80) : position].decode(errors="replace")
            _remember(reading.suspect_containers, _CONTAINER.findall(assigned)[-1:])


def _last_hits(text: bytes, marker: bytes, span: range) -> Iterator[int]:
    end = span.stop
    for _ in range(_HITS_PER_MARKER):
        if (end := text.rfind(marker, span.start, end + len(marker) - 1)) < 0:
            return
        yield end


def _entry_at(text: bytes, position: int) -> list[str] | None:
    """The entry around `position`, unless it began too far back to know its level."""
    start = _line_before(text, position)
    # End between words, as an excerpt must.
    end = position + _ENTRY_BYTES
    end = end if end >= len(text) else max(text.rfind(space, position, end) for space in (b" ", b"\n"))
    entries = _entries(_lines(text[start : max(position, end)]))
    first = next(entries, [""])
    lines_before = len(_lines(text[start : position + 1])) - 1
    if len(first) <= lines_before:
        return next(entries, None)
    return first if _level(first[0]) or not lines_before else None


def _line_before(text: bytes, position: int) -> int:
    """Where the previous line starts, looking back no further than an entry may be long."""
    floor = max(0, position - _ENTRY_BYTES)
    this_line = max(floor, text.rfind(b"\n", floor, position))
    return max(floor, text.rfind(b"\n", floor, this_line) + 1)


def _lines(text: bytes) -> list[str]:
    return [line for line in text.decode(errors="replace").splitlines() if line.strip()]


def _level(line: str) -> str | None:
    found = _LEVEL.match(line[:80])
    return found[1] if found else None


def _entries(lines: Iterable[str]) -> Iterator[list[str]]:
    """Each message with the stack trace that belongs to it."""
    entry: list[str] = []
    in_traceback = False
    for line in lines:
        if entry and not (line.startswith(_CONTINUATIONS) or _follows(line, entry, in_traceback)):
            yield entry
            entry = []
        entry.append(line)
        in_traceback = line.endswith(TRACEBACK) or (in_traceback and line.startswith(" "))
    if entry:
        yield entry


def _follows(line: str, entry: list[str], in_traceback: bool) -> bool:
    if _level(line):
        return False
    if in_traceback:
        return True
    if len(entry) > 1 or not (level := _level(entry[0])):
        return False
    # Python's logging says WARNING. After log4j's WARN, a traceback is the interpreter's own.
    if line == TRACEBACK:
        return level == "WARNING"
    if entry[0].endswith("Status : FAILED"):
        return True
    return bool(_THROWN.match(line))


def _weigh(reading: Reading, entry: list[str], address: str) -> None:
    level = _level(entry[0])
    loud = level in (None, "ERROR", "FATAL")
    text = "\n".join(line for line in entry if not _is_code(line))
    if not loud and not any(failure in text for failure in _TASK_FAILURES):
        return
    judgement = _judge(text, loud)
    if not judgement and level and loud:
        judgement = Weight.ERROR_LINE, "The last error in the log", "--raw prints what led up to it.", level
    if judgement or not loud:
        _remember(reading.failed_attempts, _ATTEMPT.findall(text))
        _remember(reading.suspect_containers, _CONTAINER.findall(text))
    if judgement and not (reading.clue and reading.clue.weight > judgement[0]):
        weight, title, advice, sign = judgement
        reading.clue = Clue(weight, KnownCause(title, advice, screenful(_condensed(entry), sign), address))


def _is_code(line: str) -> bool:
    """A frame or a traceback's source line, where an error's name is no sign that it happened."""
    return line.startswith(("    ", '  File "', "\tat "))


def _judge(text: str, loud: bool) -> tuple[Weight, str, str, str] | None:
    """The weight, title, advice and telling words of an entry."""
    known = recognise(text)
    # When the JVM fails under PySpark, the traceback shows only who was waiting for it.
    if known and not (known[1] == TRACEBACK and "Py4JJavaError" in text):
        pattern, sign = known
        weight = Weight.DECISIVE if loud else Weight.TASK_KNOWN
        if pattern.vague or (sign == TRACEBACK and "BrokenPipeError" in text):
            weight = Weight.VAGUE
        return weight, pattern.title, pattern.advice, sign
    if not ("Exception" in text or "Error" in text) or not (thrown := _THROWN.findall(text)):
        return None
    root = thrown[-1]
    root_message = text[text.rfind(root) :].partition("\n")[0]
    if any(words in root_message for words in _KNOCK_ONES):
        weight = Weight.KNOCK_ON
    elif not loud:
        weight = Weight.TASK_EXCEPTION
    else:
        weight = Weight.DECISIVE if text.startswith((_UNCAUGHT, TRACEBACK)) else Weight.EXCEPTION
    return weight, f"{root} was thrown", "Start from the innermost exception; --raw prints the log.", root


def _condensed(entry: list[str]) -> list[str]:
    """Without the deeper frames of each Java exception."""
    kept = []
    depth = 0
    for line in entry:
        depth = depth + 1 if _FRAME.match(line) else 0
        if depth <= _FRAMES_SHOWN:
            kept.append(line)
    return kept


def _remember(ids: list[str], more: list[str]) -> None:
    ids[:] = [*(known for known in ids if known not in more), *dict.fromkeys(more)][-_IDS_KEPT:]
