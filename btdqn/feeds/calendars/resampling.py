"""Short bars joined into longer ones."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from btdqn.errors import DataError, flag
from btdqn.feeds.clock import DAY, MONTH, bar_size, size_name

_JOINS = {"open": "first", "high": "max", "low": "min", "volume": "sum"}  # any other column keeps its last value
_HOUR = DAY / 24
_NIGHT = 2 * _HOUR  # a shorter break is upkeep, as the hour for which futures rest
_MONDAY = 4 * DAY  # the first one after 1970-01-01


def bar_starts(times: pd.DatetimeIndex, size: pd.Timedelta) -> pd.DatetimeIndex:
    """When the bar of this size that holds each time begins. Weeks begin on Monday."""
    if not size % MONTH:
        months = times.to_numpy().astype("M8[M]")
        return pd.DatetimeIndex(months - months.view("i8") % (size // MONTH)).as_unit("us")
    shift = 0 * DAY if size % (7 * DAY) else _MONDAY
    return ((times - shift).floor(size) + shift).as_unit("us")


def resample(
    bars: pd.DataFrame, wall: pd.DatetimeIndex, size: pd.Timedelta, name: str, notes: list[str]
) -> pd.DataFrame:
    """Bars of `size`, each stamped with its start. Days follow the wall clock, and an empty period makes no bar."""
    held = bar_size(bars.index) if len(bars) > 1 else size
    if held == size:
        return bars
    if size % held or (not size % MONTH and DAY < held < MONTH):
        raise DataError(
            f"{name} has {size_name(held)} bars, which cannot be joined into {size_name(size)} ones. "
            f"Give an {flag('interval')} that is a multiple of {size_name(held)}."
        )
    days = ""
    if size >= DAY and bars.index.tz:
        days = f" Days end at midnight {'UTC' if wall.equals(bars.index.tz_localize(None)) else 'local time'}."
    notes.append(f"The {size_name(held)} bars were joined into {size_name(size)} ones.{days}")
    if size >= DAY or (opening := _opening(wall, held)) is None:
        return joined(bars, bar_starts(wall if size >= DAY else bars.index, size))
    # Every session gets the same bars: on the local clock's hours, or from the open if they do not fit into a day.
    since = pd.Series(wall - wall.normalize())
    if DAY % size:
        since = (since - opening) % DAY
        if bars.index.tz and wall.equals(bars.index.tz_localize(None)):  # in UTC, winter moves the open by an hour
            since = since.mask(since.groupby(wall - since).transform("min") >= _HOUR, since - _HOUR)
    return joined(bars, bars.index - pd.TimedeltaIndex(since % size).as_unit("us"))


def _opening(wall: pd.DatetimeIndex, held: pd.Timedelta) -> pd.Timedelta | None:
    """The time of day at which trading usually resumes after the night. None where it goes on round the clock."""
    counts = (wall - wall.normalize()).value_counts().sort_index()
    usual = counts.index[counts >= counts.max() / 4]  # not the odd early trade, or a festival's evening session
    breaks = (usual - np.roll(usual, 1) - held) % DAY
    return usual[breaks.argmax()] if breaks.max() >= _NIGHT else None


def joined(bars: pd.DataFrame, starts: ArrayLike) -> pd.DataFrame:
    """One bar from all those that have the same start."""
    return bars.groupby(starts).agg({column: _JOINS.get(column, "last") for column in bars})
