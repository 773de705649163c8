"""The trading day that a daily or longer bar belongs to, where its stamp has a time of day."""

import re
from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np
import pandas as pd

from btdqn.errors import DataError, flag, worded
from btdqn.feeds.clock import DAY, bar_size
from btdqn.feeds.vocabulary import meaning

_HOUR = DAY / 24
_MONDAY, _FRIDAY, _SATURDAY, _SUNDAY = 0, 4, 5, 6
_LATE = 11  # the earliest hour at which a day begins on the date before: Auckland's midnight, in UTC
_ROLLOVER = 17  # currencies begin their day then, in New York
_INDIA = 18.5  # its midnight, in UTC
_LAST_SUNDAY_CLOSE = 17.75  # Tel Aviv's. Markets that trade on Sundays lie 2 to 6 hours east of UTC.
_FIX = (
    "If the bars begin then, name the column open_time; if they end then, close_time. "
    f"Do so in the header or with {flag('names')}."
)


@dataclass(frozen=True)
class Stamps:
    name: str  # what a message calls the bars
    wall: pd.DatetimeIndex
    utc: pd.DatetimeIndex | None  # where the source states a zone
    label: str = ""  # of their column
    zone: tzinfo | None = None  # the exchange's, as the user gave it
    closes_only: bool = False

    @property
    def clock(self) -> pd.DatetimeIndex:
        """In UTC if that is known: a file's own zone is often that of whoever saved it."""
        return self.wall if self.utc is None else self.utc.tz_convert(None)

    def __getitem__(self, rows: np.ndarray) -> "Stamps":
        return replace(self, wall=self.wall[rows], utc=None if self.utc is None else self.utc[rows])


def at_midnight(times: pd.DatetimeIndex) -> bool:
    wall = times.tz_localize(None) if times.tz else times
    return not (wall.asi8 % DAY.as_unit(wall.unit).asm8.view("i8")).any()


def trading_days(stamps: Stamps) -> tuple[pd.DatetimeIndex, list[str]]:
    """Each bar's date, and notes on those that differ from their stamps' or may."""
    if at_midnight(stamps.wall):
        return stamps.wall, []
    stamps = _in_zone(stamps)
    for clock in stamps.wall, stamps.clock:
        if set(_hours(clock)) == {0, 23}:  # one zone's midnight in another, which summer time moves
            return clock.round("D"), []
        if at_midnight(clock) or clock.day_of_week.max() == _FRIDAY:
            return clock.normalize(), []

    own, dates, late = stamps.wall.normalize(), stamps.clock.normalize(), _hours(stamps.clock) >= _LATE
    if _end_next_morning(stamps.clock[~late]):
        days, side = dates.where(late, dates - DAY), "morning after"
    elif early := late.any() and _begin_the_evening_before(stamps[late]):
        days, side = dates.where(~late, dates + DAY), "evening before"
    else:
        doubt = f"The bars are stamped at {stamps.wall[late.argmax()]:%H:%M}, and keep their stamps' dates. {_FIX}"
        return own, [worded(doubt)] if early is None else []
    told = f"The bars are stamped on the {side} their trading day, and were given that day's date."
    return days, [] if days.equals(own) else [told]


def _in_zone(stamps: Stamps) -> Stamps:
    if stamps.zone is None:
        return stamps
    if stamps.utc is not None:
        return replace(stamps, wall=stamps.utc.tz_convert(stamps.zone).tz_localize(None))
    summer = np.ones(len(stamps.wall), bool)
    return replace(stamps, utc=stamps.wall.tz_localize(stamps.zone, summer, "shift_forward").tz_convert("UTC"))


def _hours(times: pd.DatetimeIndex) -> np.ndarray:
    return ((times - times.normalize()) / _HOUR).to_numpy()


def _end_next_morning(times: pd.DatetimeIndex) -> bool:
    """No market trades from Tuesday to Saturday. One Saturday may be where a coin's short history ends."""
    days = np.bincount(times.day_of_week, minlength=7)
    return days[_SATURDAY] > 1 + 2 * (days[_SUNDAY] + days[_MONDAY]) and bar_size(times.sort_values()) == DAY


def _begin_the_evening_before(stamps: Stamps) -> bool | None:
    """Whether bars with these late stamps belong to the next date. None where nothing tells."""
    clock = stamps.clock
    hour, days = np.quantile(_hours(clock), 0.5, method="lower"), np.bincount(clock.day_of_week, minlength=7)
    weekends = days[_SATURDAY:].any()
    if meaning(stamps.label)[0] == "end" or hour > 23.9:  # 23:59 is a day's end
        return False
    if not weekends and (days[_FRIDAY] or hour < 15):  # New York opens at 14:30 UTC
        return False
    if re.search("open|start", stamps.label, re.IGNORECASE) and days[_FRIDAY] <= 2 * days[_SUNDAY]:
        return True
    if days[_SUNDAY] > 2 * days[_FRIDAY]:  # not "no Fridays": exchanges hold a Saturday session now and then
        return _are_eves_of_weekdays(stamps, hour)
    if days[_FRIDAY] > 2 * days[_SUNDAY] + 2:
        return False
    # The week tells nothing, as with coins. Their exchanges count in UTC, and stamp a bar with its start.
    from_exchange = stamps.utc is not None and stamps.wall.equals(clock) and not (stamps.zone or stamps.closes_only)
    next_month = hour >= _ROLLOVER and clock.is_month_end.all()
    is_a_midnight = not hour % 1 or hour == _INDIA
    return True if weekends and is_a_midnight and (from_exchange or next_month) else None


def _are_eves_of_weekdays(stamps: Stamps, hour: float) -> bool | None:
    """Whether stamps from Sunday to Thursday begin the next day, or belong to a market that trades on Sundays."""
    ahead = (stamps.wall[0] - stamps.clock[0]) / _HOUR
    if stamps.utc is None:
        evening, doubtful = hour > _LAST_SUNDAY_CLOSE or 0 <= hour - _ROLLOVER < 0.1, not hour % 1
    elif 2 <= ahead <= 6 and hour + ahead <= _LAST_SUNDAY_CLOSE:
        return False if stamps.zone else None
    else:  # a whole hour is some zone's midnight; but noon is both Auckland's in winter and Riyadh's close
        doubtful = (_hours(stamps.clock) == 12).all()
        evening = hour > _LAST_SUNDAY_CLOSE - 2 or not (hour % 1 or doubtful)
    if doubtful and not evening:
        raise DataError(
            f"{stamps.name} has bars stamped at {stamps.wall[0]:%H:%M} on Sundays, and not on Fridays. That may be "
            f"the close of a market that trades on Sundays, or an eastern market's midnight in UTC. {_FIX}"
        )
    return True if evening else None
