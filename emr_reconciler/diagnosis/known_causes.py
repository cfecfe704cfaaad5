"""The common reasons for which work on EMR fails, how each shows in text, and what to do about it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

EXCERPT_LINES = 20
EXCERPT_WIDTH = 300
TRACEBACK = "Traceback (most recent call last):"

_UNPRINTABLE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class KnownCause:
    title: str
    advice: str
    excerpt: tuple[str, ...]
    address: str
    """The log that the excerpt is from. Empty for EMR's own reason text."""


@dataclass(frozen=True)
class Pattern:
    title: str
    advice: str
    signs: tuple[str, ...]
    """Literal text. One that begins with a newline must begin a line."""
    vague: bool = False
    """It names the part that failed, and another log may say why."""


# The first match wins, so what can be wrapped in another error comes before its wrappers.
PATTERNS = (
    Pattern(
        "The output folder already exists",
        "Delete the folder, or give each run its own, such as one named with ${{ slot.date }}.",
        ("FileAlreadyExistsException", "PATH_ALREADY_EXISTS", "Output directory already exists"),
    ),
    Pattern(
        "A disk is full",
        "Give the instances larger EBS volumes, add instances, or write less temporary data.",
        (
            "No space left on device",
            "Could not find any valid local directory",
            "local-dirs are bad",
            "local-dirs usable space is below",
            "INSUFFICIENT_DISK_SPACE",
        ),
    ),
    Pattern(
        "YARN killed a container for using too much memory",
        "Raise spark.executor.memoryOverhead or mapreduce.{map,reduce}.memory.mb, or use more partitions.",
        ("physical memory limit", "virtual memory limit", "exceeding memory limits", "'PHYSICAL' memory limit"),
    ),
    Pattern(
        "The job ran out of memory",
        "Give the driver, executors or tasks more memory, or split the data into more partitions.",
        (
            "java.lang.OutOfMemoryError",
            "SparkOutOfMemoryError",
            "Java heap space",
            "GC overhead limit exceeded",
            "Cannot allocate memory",
            "Exit code is 137",
            "\nMemoryError",
        ),
    ),
    Pattern(
        "Access was denied",
        "Check the policies of the cluster's roles (jobFlowRole, serviceRole), the bucket and any KMS key.",
        (
            "AccessDenied",
            "Access Denied",
            "AccessControlException",
            "not authorized to perform",
            "403 Forbidden",
            "Status Code: 403",
            "An error occurred (403)",
        ),
    ),
    Pattern(
        "A class is missing",
        "Check mainClass, and ship the jar that holds the class, built for this release's Scala and Spark.",
        ("ClassNotFoundException", "NoClassDefFoundError", "Could not find or load main class", "Failed to load class"),
    ),
    Pattern(
        "An input is missing",
        "Check the path, and that whatever writes it has finished before this runs.",
        (
            "InvalidInputException",
            "Input path does not exist",
            "Path does not exist",
            "PATH_NOT_FOUND",
            "FileNotFoundException",
            "NoSuchKey",
            "NoSuchBucket",
            "BOOTSTRAP_FAILURE_FILE_NOT_FOUND",
        ),
    ),
    Pattern(
        "Spot capacity ran out",
        "Run the primary and core nodes On-Demand, or offer a fleet more instance types and subnets.",
        (
            "SPOT_NO_CAPACITY",
            "SPOT_PRICE_INCREASE",
            "no Spot capacity",
            "Spot capacity not available",
            "increase in the Spot price",
            "increase in the spot price",
            "SpotMaxPriceTooLow",
            "MaxSpotInstanceCountExceeded",
            "UnfulfillableCapacity",
        ),
    ),
    Pattern(
        "EC2 has too few instances of this type",
        "Try later, or offer other instance types or subnets in other zones.",
        ("INSUFFICIENT_CAPACITY", "InsufficientInstanceCapacity"),
    ),
    Pattern(
        "A node was lost",
        "A Spot instance was probably reclaimed: use more On-Demand. If it was not Spot, check its disks.",
        ("on a *lost* node",),
    ),
    Pattern(
        "Hive rejected the query",
        "Correct the statement that the message points to.",
        ("FAILED: ParseException", "FAILED: SemanticException"),
    ),
    Pattern(
        "Pig rejected the script",
        "Correct the statement that the message points to.",
        ("ERROR 1000:", "ERROR 1025:", "ERROR 1070:", "ERROR 1200:", "Undefined parameter :"),
    ),
    Pattern(
        "Python raised an exception",
        "Mend the code at the traceback's last frame. Install a missing module with a bootstrap action.",
        (TRACEBACK,),
    ),
    Pattern(
        "A Hive query failed",
        "Look for the failed task or vertex in the application's container logs.",
        ("FAILED: Execution Error",),
        vague=True,
    ),
    Pattern(
        "A Pig script failed",
        "Look up the error's number, and the failed job in the application's container logs.",
        ("pig.tools.grunt.Grunt", "org.apache.pig.Main", "Pig Stack Trace"),
        vague=True,
    ),
)


def recognise(text: str) -> tuple[Pattern, str] | None:
    """The pattern that `text` shows, and the sign that showed it."""
    text = f"\n{text}"
    for pattern in PATTERNS:
        for sign in pattern.signs:
            if sign in text:
                return pattern, sign.lstrip()
    return None


def explain(text: str) -> KnownCause | None:
    """The cause that EMR's own reason, error code or failure details name, if it is a known one."""
    if not (known := recognise(text)):
        return None
    pattern, sign = known
    return KnownCause(pattern.title, pattern.advice, screenful(text.splitlines(), sign), "")


def screenful(lines: Sequence[str], sign: str = "") -> tuple[str, ...]:
    """The first and last lines and the one that holds `sign`, fit for a terminal."""
    if len(lines) > EXCERPT_LINES:
        head = lines[:3]
        middle = lines[3 : 6 - EXCERPT_LINES]
        tail = lines[6 - EXCERPT_LINES :]
        telling = next((line for line in middle if sign and sign in line), None)
        lines = [*head, "...", *([telling, "..."] if telling else []), *tail]
    return tuple(_clipped(_UNPRINTABLE.sub("", line).rstrip(), sign) for line in lines)


def _clipped(line: str, sign: str) -> str:
    """Cut only between words: half a secret would no longer be recognised, and so not be masked."""
    if len(line) <= EXCERPT_WIDTH:
        return line
    room = EXCERPT_WIDTH - len("...  ...")
    position = line.find(sign)
    start = position - room // 3 if position + len(sign) > room * 2 // 3 else 0
    words = line[start : start + room].split(" ")
    if start:
        words[0] = "..."
    if start + room < len(line):
        words[-1] = "..."
    return " ".join(words)
