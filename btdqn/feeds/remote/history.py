"""What a download needs of a venue, be it Yahoo or an exchange. Times are Unix milliseconds."""

from collections.abc import Iterable
from typing import Protocol

import pandas as pd

from btdqn.errors import DownloadError, flag
from btdqn.feeds.calendars.resampling import bar_starts
from btdqn.feeds.clock import DAY, parse_interval, size_name
from btdqn.feeds.remote.cache import Cache, Span
from btdqn.progress import Progress

MILLISECOND = pd.Timedelta(milliseconds=1)


class ShiftedBars(DownloadError):
    """The venue's bars of this size follow another clock than UTC, so they must be joined from shorter ones."""


class History(Protocol):
    """One symbol's bars of one size: those in its cache, and the means to get more."""

    timeframe: str
    cache: Cache
    kept: int  # how long the venue keeps such bars, or 0 if for ever
    limit: str  # the same as a clause
    rest: int  # the longest time without bars that is usual

    @property
    def notes(self) -> list[str]: ...

    def doubted(self, span: Span, now: int) -> list[Span]:
        """The cached parts of a span that should be asked for again."""

    def update(self, spans: list[Span], now: int, attempts: int, progress: Progress | None) -> int:
        """Download these spans into the cache, and return the time before which every bar that opens has finished."""


def timeframes(venue: str, offered: Iterable[str], size: pd.Timedelta) -> list[str]:
    """The bars on offer that join into `size`, longest first. Weeks and months begin differently at each venue."""
    sizes = {
        parse_interval(name): name for name in offered if name[:-1].isdigit() and len(name) < 5 and name[-1] in "smhd"
    }
    fitting = [sizes[own] for own in sorted(sizes, reverse=True) if own <= DAY and not size % own]
    if not fitting:
        raise DownloadError(
            f"{venue} has no {size_name(size)} bars. Give an {flag('interval')} of {', '.join(sizes.values())}."
        )
    return fitting


def length(timeframe: str) -> int:
    return parse_interval(timeframe) // MILLISECOND


def bar_start(moment: float, size: pd.Timedelta, shift: int = 0) -> int:
    """When the bar that holds a moment begins, or the one `shift` bars on."""
    start = bar_starts(pd.to_datetime([int(moment)], unit="ms"), size)
    middle = start + size * (shift + 0.5)  # months differ in length
    return int(bar_starts(middle, size).as_unit("ms").asi8[0])
