"""A Backtrader feed that loads bars from arrays."""

import math
import zlib
from array import array
from functools import cache
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from btdqn.errors import DataError
from btdqn.feeds.clock import DAY, MONTH, bar_size, to_float_days
from btdqn.feeds.options import Options
from btdqn.feeds.record import asset_of
from btdqn.feeds.sources import read_assets
from btdqn.feeds.vocabulary import COLUMNS, meaning

_STANDARD = bt.feed.DataBase.lines.getlinealiases()
_TIMEFRAMES = {
    bt.TimeFrame.Months: MONTH,
    bt.TimeFrame.Weeks: 7 * DAY,
    bt.TimeFrame.Days: DAY,
    bt.TimeFrame.Minutes: pd.Timedelta(minutes=1),
    bt.TimeFrame.Seconds: pd.Timedelta(seconds=1),
    bt.TimeFrame.MicroSeconds: pd.Timedelta(microseconds=1),
}
# Backtrader takes a stamp for a bar's end, and so joins the bar of 10:00 to the hour before. Half a unit's offset
# puts it in its own hour. The joined bar keeps the stamp of its last part, so it never comes before a finer feed's.
BY_STARTS = {"boundoff": 0.5, "adjbartime": False}


def size_of(timeframe: int, compression: int) -> pd.Timedelta:
    return _TIMEFRAMES[timeframe] * compression


def timeframe_of(size: pd.Timedelta) -> tuple[int, int]:
    """Backtrader's timeframe and compression for a bar size."""
    fits = ((timeframe, size // unit) for timeframe, unit in _TIMEFRAMES.items() if not size % unit)
    return next(fits, (bt.TimeFrame.Ticks, 1))


class ArrayFeed(bt.feed.DataBase):
    """`ArrayFeed(dataname=bars)` is `PandasData` that checks its bars, knows their size and preloads in one copy."""

    params = (("timeframe", None), ("compression", None), ("ticks", True))

    def __init__(self) -> None:
        frame, lines = self.p.dataname, self.getlinealiases()
        own = [*lines[len(_STANDARD) :], *{"openinterest"}.intersection(getattr(frame, "columns", ()))]
        (bars, _), *others = read_assets(frame, Options(columns=own)).values()
        if others:
            raise DataError("A feed holds one asset. Make one for each frame of read_market().")
        columns = {**bars, "datetime": to_float_days(bars.index.as_unit("us").asi8)}
        self._columns = np.array([columns.get(line, np.full(len(bars), np.nan)) for line in lines])
        self._row = 0
        if self.p.timeframe is None:
            self.p.timeframe, self.p.compression = timeframe_of(bar_size(bars.index) if len(bars) > 1 else DAY)
        self.p.compression = self.p.compression or 1

    def start(self) -> None:
        super().start()
        self._row = 0

    def resample(self, **options: Any) -> None:
        super().resample(**joining(options))

    def replay(self, **options: Any) -> None:
        super().replay(**joining(options))

    def preload(self) -> None:
        # Filters and tzinput act on each bar as it loads, and lookahead has already padded the buffers.
        if self._filters or self._tzinput or self.lines.datetime.extension:
            super().preload()
            return
        times = self._columns[self.DateTime]
        wanted = slice(times.searchsorted(self.fromdate), times.searchsorted(self.todate, "right"))
        for line, values in zip(self.lines, self._columns[:, wanted], strict=True):
            line.array = array("d", values.tobytes())
        self._row = len(times)  # Cerebro asks for more once the preloaded bars run out
        self.home()

    def advance(self, size: int = 1, datamaster: Any = None, ticks: bool = True) -> None:
        # Copying each bar into the tick attributes, which only replay needs, is a fifth of Backtrader's loop.
        if self.p.ticks or datamaster is not None:
            super().advance(size, datamaster, ticks and self.p.ticks)
        else:
            self.lines.advance(size)

    def advance_peek(self) -> float:
        # Cerebro asks every feed on every bar, and the inherited answer takes six calls.
        clock = self.lines.datetime
        return clock[1] if clock.lencount < clock.buflen() else math.inf

    def _load(self) -> bool:
        if self._row >= self._columns.shape[1]:
            return False
        for line, value in zip(self.lines, self._columns[:, self._row].tolist(), strict=True):
            line[0] = value
        self._row += 1
        return True


def joining(options: dict[str, Any]) -> dict[str, Any]:
    """Join bars within the day by their starts, as `interval=` does, unless the caller says where the edges are."""
    intraday = bt.TimeFrame.Ticks < options.get("timeframe", bt.TimeFrame.Days) < bt.TimeFrame.Days
    return BY_STARTS | options if intraday and not options.keys() & {*BY_STARTS, "bar2edge", "rightedge"} else options


def make_feed(bars: pd.DataFrame, name: str | None = None) -> ArrayFeed:
    """A feed of `bars` in which each further numeric column is a line of the same name."""
    # Next to the five standard columns "vol" is the user's own, but in a vendor's frame it is the volume.
    vendors = {"adjusted"} if {*COLUMNS} <= {*bars} else {"adjusted", "time", *COLUMNS}
    numeric = [column for column in bars.select_dtypes(["number", "bool"]) if isinstance(column, str)]
    extras = tuple(column for column in numeric if column not in _STANDARD and meaning(column)[0] not in vendors)
    return _feed_class(extras)(dataname=bars, name=name or asset_of(bars, default_name="").reading.name)


@cache
def _feed_class(extras: tuple[str, ...]) -> Any:
    if not extras:
        return ArrayFeed
    for line in extras:
        if hasattr(ArrayFeed, line) or hasattr(ArrayFeed.lines, line) or line == "p":
            raise DataError(f"Backtrader's feeds already use the name {line!r}. Rename that column.")

    # optstrategy pickles its feeds, and a new process has not made this class yet.
    def reduce(feed: ArrayFeed) -> tuple[Any, ...]:
        return _blank_feed, (extras,), vars(feed)

    name = f"ArrayFeed{zlib.crc32(repr(extras).encode()):x}"
    return type(ArrayFeed)(name, (ArrayFeed,), {"lines": extras, "__module__": __name__, "__reduce__": reduce})  # type: ignore[misc]


def _blank_feed(extras: tuple[str, ...]) -> ArrayFeed:
    return object.__new__(_feed_class(extras))
