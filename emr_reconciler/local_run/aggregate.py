"""Hadoop's `aggregate` reducer: a key is `Function:name`, and the function folds that name's values."""

import itertools
import math
import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from operator import itemgetter

from emr_reconciler.errors import UserError
from emr_reconciler.local_run.line_format import KeyValue, as_text

_LONG = re.compile(r"[+-]?[0-9]{1,19}")


def _long(text: str) -> int:
    """Java takes neither spaces nor underscores, as Python would."""
    if not _LONG.fullmatch(text):
        raise ValueError(f"{text[:40]!r} is not a whole number")
    return int(text)


def _double(number: float) -> str:
    """As Java prints it."""
    if not math.isfinite(number):
        return str(Decimal(number))
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    digits, _, exponent = f"{Decimal(repr(number)).normalize():E}".partition("E")
    return f"{digits if '.' in digits else digits + '.0'}E{int(exponent)}"


def _histogram(values: Iterable[str]) -> str:
    """Of how often each value occurs: distinct values, least, median, most, mean and standard deviation."""
    occurrences: Counter[str] = Counter()
    for value in values:
        item, tab, times = value.rpartition("\t")
        occurrences[item if tab else value] += _long(times) if tab else 1
    counts = sorted(occurrences.values())
    spread = (statistics.fmean(counts), statistics.pstdev(counts))
    return "\t".join(map(str, (len(counts), counts[0], counts[len(counts) // 2], counts[-1], *map(_double, spread))))


_FUNCTIONS: dict[str, Callable[[Iterable[str]], object]] = {
    "DoubleValueSum": lambda values: _double(sum(map(float, values))),
    "LongValueMax": lambda values: max(map(_long, values)),
    "LongValueMin": lambda values: min(map(_long, values)),
    "LongValueSum": lambda values: sum(map(_long, values)),
    "StringValueMax": max,
    "StringValueMin": min,
    "UniqValueCount": lambda values: len(set(values)),
    "ValueHistogram": _histogram,
}


def aggregate(records: Iterable[KeyValue]) -> Iterator[KeyValue]:
    for key, group in itertools.groupby(records, itemgetter(0)):
        function, colon, name = key.partition(":")
        try:
            if not colon or function not in _FUNCTIONS:
                raise ValueError(f"a key begins with one of {', '.join(_FUNCTIONS)}, and a colon")
            yield name, str(_FUNCTIONS[function](value for _, value in group))
        except ValueError as error:
            raise UserError(f"aggregate failed on the key {as_text(key[:80])!r}: {error}; mend the mapper") from None
