"""One of a strategy's feeds, read as the bars of a file."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import backtrader as bt
import numpy as np

from btdqn.errors import DataError
from btdqn.feeds.arrayfeed import size_of
from btdqn.feeds.clock import DAY_MS, to_milliseconds
from btdqn.feeds.files.validation import stray_closes
from btdqn.feeds.internals import intraday_resampler, timeframe
from btdqn.rl_core.market.panel import FIELDS, VOLUME


class Bar(NamedTuple):
    time: int  # Unix nanoseconds
    values: list[float]  # FIELDS, then the user's columns


class FeedReader:
    def __init__(self, feed: bt.AbstractDataBase, name: str, columns: Sequence[str]) -> None:
        self.feed = feed
        self.name = name
        self.clock = feed.lines.datetime
        self.lines = [_line(feed, name, field) for field in (*FIELDS, *columns)]
        self._stamping = _stamping(feed)
        self._length = 0
        self._finished: Bar | None = None
        self._unfinished: Bar | None = None

    def time_of(self, float_days: float) -> int:
        return int(self._stamping(to_milliseconds(float_days))) * 10**6

    def loaded(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of a preloaded feed: its own stamps, their times in Unix nanoseconds, and the bars (bars, fields)."""
        length = self.clock.buflen()
        stamps = np.array(self.clock.array)[:length]
        times = self._stamping(to_milliseconds(stamps)).astype(np.int64) * 10**6
        if (np.diff(times) <= 0).any():
            raise self.disordered()
        return stamps, times, np.column_stack([np.frombuffer(line.array)[:length] for line in self.lines])

    def next_bar(self) -> Bar | None:
        """The one that has finished since the last call, if any."""
        length = len(self.clock)
        bar = None
        if length > self._length:
            self._length = length
            # A replayed bar is known to be finished only once the next one has begun.
            bar = self._unfinished if self.feed.replaying else self._read()
            if bar and self._finished and bar.time <= self._finished.time:
                raise self.disordered()
            self._finished = bar
        if length and self.feed.replaying:
            self._unfinished = self._read()
        return bar

    def _read(self) -> Bar:
        return Bar(self.time_of(self.clock[0]), [line[0] for line in self.lines])

    def check(self, times: np.ndarray, bars: np.ndarray) -> None:
        """Refuse bars (bars, fields) that cannot be traded on. A feed without volumes gives NaN, which becomes 0."""
        good = (bars[:, :VOLUME] > 0) & (bars[:, :VOLUME] < np.inf)
        if not good.all():
            row, field = np.argwhere(~good)[0]
            raise DataError(
                f"The feed {self.name} has {FIELDS[field]} = {bars[row, field]} at "
                f"{np.datetime64(int(times[row]), 'ns').astype('datetime64[s]')}. Prices must be above 0: drop that "
                "bar, or load the file with btdqn.read_bars."
            )
        if (strays := stray_closes(*bars[:, :VOLUME].T)).any():
            raise DataError(
                f"The feed {self.name} closes outside its high and low on {strays.sum():,} bars: the closes seem "
                "adjusted and the other prices not. Load a file with both closes with btdqn.read_bars."
            )
        bars[np.isnan(bars[:, VOLUME]), VOLUME] = 0

    def disordered(self) -> DataError:
        return DataError(
            f"The times of the feed {self.name} do not rise from bar to bar. Sort it oldest first, drop "
            "repeats, and give an intraday CSV feed its timeframe (timeframe=bt.TimeFrame.Minutes)."
        )


def _line(feed: bt.AbstractDataBase, name: str, field: str) -> bt.LineBuffer:
    for alias, line in zip(feed.getlinealiases(), feed.lines, strict=False):
        if alias.casefold() == field.casefold():
            return line
    raise DataError(f"The agent reads {field!r}, but the feed {name} has no such line. btdqn.feeds.make_feed adds it.")


def _stamping(feed: bt.AbstractDataBase) -> Callable[[Any], Any]:
    """From a feed's times in milliseconds to those of the same bars in a file. `optstrategy` must pickle it."""
    if (joiner := intraday_resampler(feed)) and joiner.p.boundoff and not joiner.p.adjbartime:
        return partial(_start_of_bar, size_of(joiner.p.timeframe, joiner.p.compression).total_seconds() * 1000)
    return partial(_start_of_bar, 1) if timeframe(feed) < bt.TimeFrame.Days else _on_its_date


def _start_of_bar(size: float, time: Any) -> Any:
    """A joined bar has the stamp of its last part."""
    return time - time % DAY_MS % size


def _on_its_date(time: Any) -> Any:
    """Backtrader's CSV feeds and resampler stamp daily bars 23:59:59.99999, where PandasData keeps midnight."""
    return time - (time % DAY_MS == DAY_MS - 1) * (DAY_MS - 1)
