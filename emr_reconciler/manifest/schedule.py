"""Cron slots, as instants. cronsim follows Debian's cron across daylight-saving changes."""

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def check_cron(text: str) -> str:
    """The expression in one spelling, so that spacing alone is no edit."""
    fields = _NICKNAMES.get(text.lower(), text).upper().split()
    try:
        if len(fields) != 5:
            raise CronSimError("It needs five fields, or a name such as @daily")
        next(CronSim(" ".join(fields), datetime(2000, 1, 1)))
    except (CronSimError, StopIteration) as error:
        raise ValueError(
            f"{text!r} is not a cron schedule ({str(error).lower() or 'it never comes round'}); "
            'write minute, hour, day, month and weekday, as in "30 2 * * *"'
        ) from None
    return " ".join(fields)


def check_time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; write one like Europe/Paris or UTC") from None
    return name


def slots_after(cron: str, time_zone: str, instant: float) -> Iterator[float]:
    slots = (slot.timestamp() for slot in CronSim(cron, datetime.fromtimestamp(instant, ZoneInfo(time_zone))))
    # In the hour that a clock change repeats, a later wall time can be an earlier instant.
    return (slot for slot in slots if slot > instant)


def slot_before(cron: str, time_zone: str, instant: float) -> float:
    start = datetime.fromtimestamp(instant, ZoneInfo(time_zone))
    return next(slot.timestamp() for slot in CronSim(cron, start, reverse=True) if slot.timestamp() < instant)
