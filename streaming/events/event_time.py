"""When a search happened, from its own time field and its record's time."""

from datetime import datetime, tzinfo
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from interests.errors import UserError
from interests.profiles.profile import epoch_ms

DAY_MS = 86_400_000
EARLIEST_MS = 631_152_000_000  # 1990
SECONDS_BELOW = 1e11  # As seconds it is the year 5138; as milliseconds, 1973.
# Stand-ins among the numbers, each far outside any real time.
_UNREADABLE, _NO_ZONE, _WRONG_TYPE = -1e300, -2e300, -3e300


class Times(NamedTuple):
    ms: np.ndarray
    wrong_type: np.ndarray
    absurd: np.ndarray
    """Unreadable, before 1990, or more than a day after the record's time."""
    no_zone: np.ndarray
    ahead: np.ndarray
    """Up to a day after the record's time, and moved back to it."""


def event_times(values: list[Any], record_times: np.ndarray, zone: tzinfo | None) -> Times:
    given = _numbers(values, zone)
    no_zone = given == _NO_ZONE
    ms = np.where(np.abs(given) < SECONDS_BELOW, given * 1000, given).round()
    ms = np.where(np.isnan(given) | no_zone, record_times, ms)
    now = epoch_ms()
    limit = np.where(record_times < 0, now, record_times)
    absurd = (ms < EARLIEST_MS) | (ms > limit + DAY_MS)
    bounded = np.clip(ms, 0, limit).astype(np.int64)
    return Times(bounded, given == _WRONG_TYPE, absurd | (bounded > now + DAY_MS), no_zone, ms > limit)


def zone_named(name: str | None) -> tzinfo | None:
    try:
        return ZoneInfo(name) if name else None
    except (KeyError, ValueError, OSError) as error:
        raise UserError(f"--timezone {name!r} is unknown. Give a name such as Asia/Shanghai or UTC.") from error


def _numbers(values: list[Any], zone: tzinfo | None) -> np.ndarray:
    """Epoch seconds or milliseconds; NaN where there is no time."""
    types = set(map(type, values))
    if types == {str}:
        known = {text: _number(text, zone) for text in set(values)}
        return np.fromiter(map(known.__getitem__, values), np.float64, len(values))
    if types <= {int, float, type(None)}:
        try:
            return np.array(values, np.float64)
        except OverflowError:
            pass
    return np.array([_number(value, zone) for value in values], np.float64)


def _number(value: Any, zone: tzinfo | None) -> float:
    if value is None or value == "":
        return np.nan
    if type(value) not in (int, float, str):
        return _WRONG_TYPE
    try:
        if type(value) is not str or value.replace(".", "", 1).isdigit():
            return float(value)
        moment = datetime.fromisoformat(value.strip().upper())
        if not (moment.tzinfo or zone):
            return _NO_ZONE
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
    except (ValueError, OverflowError):
        return _UNREADABLE
