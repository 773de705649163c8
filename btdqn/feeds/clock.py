"""Bar sizes, and Backtrader's way of counting time."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from btdqn.errors import DataError, SettingsError, flag

DAY = pd.Timedelta(days=1)
MONTH = pd.Timedelta(days=30)
DAY_MS = 86_400_000
UNIX_DAY = 719_163  # Backtrader counts days from the year 1

_UNITS = {"mo": MONTH, "w": 7 * DAY, "d": DAY, "h": DAY / 24, "m": DAY / 1440, "s": DAY / 86_400}
_SPELLINGS = {
    "mo": "mo|mon|months?",
    "w": "w|wk|weeks?",
    "d": "d|b|days?",
    "h": "h|hr|hours?",
    "m": "m|min|minutes?",
    "s": "s|sec|seconds?",
}


def bar_size(index: pd.DatetimeIndex) -> pd.Timedelta:
    """The typical spacing of bars: weekends, nights and summer time do not count, and a month is 30 days."""
    steps = np.diff(index.asi8)
    steps = np.abs(steps[steps != 0])
    if not len(steps):
        raise DataError("The bar size cannot be told from fewer than two bars. Give more data.")
    # The lower quartile holds when most steps are gaps, as with two bars a session or a thinly traded coin.
    rank = (len(steps) - 1) // 4
    size = pd.Timedelta(int(np.partition(steps, rank)[rank]), unit=index.unit).as_unit("ns")
    if size >= 26 * DAY:
        return round(size / pd.Timedelta(days=30.44)) * MONTH
    if size >= 5 * DAY:
        return round(size / (7 * DAY)) * 7 * DAY
    if size >= 0.8 * DAY:
        return size.round("D")
    return size.round("min") if size >= DAY / 300 else size  # some vendors' stamps wander by seconds


def parse_interval(interval: str | pd.Timedelta) -> pd.Timedelta:
    """The length of a bar size such as 5m, 1h, 1d, 1w or 1mo. As on exchanges, 1M is a month and 1m a minute."""
    text = size_name(interval) if isinstance(interval, pd.Timedelta) else re.sub("M$", "mo", str(interval).strip())
    for unit, spelling in _SPELLINGS.items():
        if found := re.fullmatch(rf"([1-9]\d{{0,2}})? ?(?:{spelling})", text, re.IGNORECASE):
            return int(found[1] or 1) * _UNITS[unit]
    raise SettingsError(f"{interval!r} is not a bar size. Give {flag('interval')} like 5m, 1h, 1d, 1w or 1mo.")


def size_name(size: pd.Timedelta) -> str:
    """A bar size as users write it, such as 4h."""
    whole = (f"{size // length}{unit}" for unit, length in _UNITS.items() if not size % length)
    return next(whole, f"{size.total_seconds():g}s")


def time_name(time: pd.Timestamp) -> str:
    """A time for a message: the date alone where it is midnight in no stated zone."""
    return str(time).removesuffix(" 00:00:00")


def to_float_days(microseconds: Any) -> Any:
    """A Unix time, or an array of them, as Backtrader holds it."""
    days, rest = divmod(microseconds, 1000 * DAY_MS)
    return (days + UNIX_DAY) + rest / (1000 * DAY_MS)


def to_milliseconds(float_days: Any) -> Any:
    """Backtrader's time, or an array of them, as a Unix time. Its end-of-day stamp stays on its own date."""
    rest = (float_days % 1 * DAY_MS + 0.5) // 1
    return (float_days // 1 - UNIX_DAY) * DAY_MS + rest - (rest == DAY_MS)


def to_nanoseconds(float_days: ArrayLike) -> np.ndarray:
    """Backtrader's times as Unix nanoseconds, to the millisecond."""
    return to_milliseconds(np.asarray(float_days, dtype=np.float64)).astype(np.int64) * 1_000_000
