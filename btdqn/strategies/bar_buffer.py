"""The finished bars that all of a strategy's feeds have, preloaded or handed over one by one."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import backtrader as bt
import numpy as np

from btdqn.errors import DataError
from btdqn.feeds.arrayfeed import size_of
from btdqn.feeds.clock import DAY_MS, to_milliseconds
from btdqn.feeds.files.validation import stray_closes
from btdqn.feeds.internals import intraday_resampler, timeframe
from btdqn.rl_core.market.panel import CLOSE, FIELDS, HIGH, LOW, VOLUME, Panel


def open_buffer(
    feeds: Sequence[bt.AbstractDataBase], names: Sequence[str], columns: Sequence[str], keep: int
) -> "BarBuffer":
    """A buffer that can look back `keep` bars."""
    if all(feed.buflen() > len(feed) for feed in feeds):
        return PreloadedBuffer(feeds, names, columns)
    return LiveBuffer(feeds, names, columns, keep)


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


class BarBuffer:
    row = -1  # of the latest bar
    close: np.ndarray  # the latest price of each asset

    def __init__(self, feeds: Sequence[bt.AbstractDataBase], names: Sequence[str], columns: Sequence[str]) -> None:
        self.feeds, self.names, self.columns = feeds, tuple(names), tuple(columns)
        self._first_volume = np.full(len(feeds), np.inf)  # the row on which each showed one
        self.clocks, self.stampings = [feed.lines.datetime for feed in feeds], list(map(_stamping, feeds))
        self.lines = [
            [_line(feed, name, field) for field in (*FIELDS, *columns)] for feed, name in zip(feeds, names, strict=True)
        ]

    def is_open(self, asset: int) -> bool:
        """Whether the bar that a feed is on had trades, as `Panel.tradable` has it."""
        return self.lines[asset][VOLUME][0] > 0 or self.row < self._first_volume[asset]

    def has_ended(self, asset: int) -> bool:
        """Whether a universe's asset has been delisted."""
        return False

    def advance(self) -> bool:
        """Whether a new finished bar has come on every feed."""
        raise NotImplementedError

    def around(self, back: int, ahead: int) -> Panel:
        """The latest bar, up to `back` before it, and up to `ahead` after it where they are loaded."""
        raise NotImplementedError

    def now(self) -> int:
        """The latest bar's time, in Unix nanoseconds."""
        raise NotImplementedError

    def lag(self) -> int:
        """The most bars that a feed has had since the latest one that all have."""
        raise NotImplementedError

    def _loaded_times(self) -> list[np.ndarray]:
        """Of each preloaded feed, in Unix nanoseconds."""
        times = [
            stamping(to_milliseconds(np.array(clock.array)[: clock.buflen()])).astype(np.int64) * 10**6
            for clock, stamping in zip(self.clocks, self.stampings, strict=True)
        ]
        for asset, own in enumerate(times):
            if (np.diff(own) <= 0).any():
                raise self._disordered(asset)
        return times

    def _note_volumes(self, traded: np.ndarray) -> None:
        self._first_volume = np.where(traded.any(axis=0), (~traded).cumprod(axis=0).sum(axis=0), np.inf)

    def _check(self, times: np.ndarray, bars: np.ndarray) -> None:
        good = (bars[:, :VOLUME] > 0) & (bars[:, :VOLUME] < np.inf)
        if not good.all():
            row, field, asset = np.argwhere(~good)[0]
            raise DataError(
                f"The feed {self.names[asset]} has {FIELDS[field]} = {bars[row, field, asset]} at "
                f"{np.datetime64(int(times[row]), 'ns').astype('datetime64[s]')}. Prices must be above 0: drop that "
                "bar, or load the file with btdqn.read_bars."
            )
        for asset, name in enumerate(self.names):
            if (strays := stray_closes(*bars[:, :VOLUME, asset].T)).any():
                raise DataError(
                    f"The feed {name} closes outside its high and low on {strays.sum():,} bars: the closes seem "
                    "adjusted and the other prices not. Load a file with both closes with btdqn.read_bars."
                )
        volumes = bars[:, VOLUME]
        volumes[volumes != volumes] = 0  # a feed without volumes gives NaN

    def _disordered(self, asset: int) -> DataError:
        return DataError(
            f"The times of the feed {self.names[asset]} do not rise from bar to bar. Sort it oldest first, drop "
            "repeats, and give an intraday CSV feed its timeframe (timeframe=bt.TimeFrame.Minutes)."
        )


def _line(feed: bt.AbstractDataBase, name: str, field: str) -> bt.LineBuffer:
    for alias, line in zip(feed.getlinealiases(), feed.lines, strict=False):
        if alias.casefold() == field.casefold():
            return line
    raise DataError(f"The agent reads {field!r}, but the feed {name} has no such line. btdqn.feeds.make_feed adds it.")


class PreloadedBuffer(BarBuffer):
    def __init__(self, feeds: Sequence[bt.AbstractDataBase], names: Sequence[str], columns: Sequence[str]) -> None:
        super().__init__(feeds, names, columns)
        times = self._loaded_times()
        shared = reduce(lambda a, b: a if np.array_equal(a, b) else np.intersect1d(a, b, assume_unique=True), times)
        places = [np.searchsorted(own, shared) for own in times]
        bars = np.empty((len(shared), len(self.lines[0]), len(feeds)))
        for asset, lines in enumerate(self.lines):
            for field, line in enumerate(lines):
                bars[:, field, asset] = np.array(line.array)[places[asset]]
        self._check(shared, bars)
        self.prices = Panel(self.names, shared, bars, self.columns)
        self._closes = self.prices.close
        self._note_volumes(bars[:, VOLUME] > 0)
        # Where each feed stands on each shared bar; the end is a place that none reaches.
        self._places = [(clock, np.append(own, 2**62)) for clock, own in zip(self.clocks, places, strict=True)]

    def advance(self) -> bool:
        row = self.row + 1
        for clock, places in self._places:
            if len(clock) <= places.item(row):
                return False
        self.row, self.close = row, self._closes[row]
        return True

    def lag(self) -> int:
        return max(len(clock) - 1 - places.item(self.row) for clock, places in self._places)

    def now(self) -> int:
        return self.prices.times.item(self.row)

    def around(self, back: int, ahead: int) -> Panel:
        return self.prices[max(0, self.row - back) : self.row + ahead + 1]


class LiveBuffer(BarBuffer):
    """Keeps its own window, since `exactbars` discards the feeds' history."""

    def __init__(
        self, feeds: Sequence[bt.AbstractDataBase], names: Sequence[str], columns: Sequence[str], keep: int
    ) -> None:
        super().__init__(feeds, names, columns)
        self._keep, self._used = keep, 0
        self._times = np.empty(2 * keep + 2, np.int64)
        self._bars = np.empty((len(self._times), len(self.lines[0]), len(feeds)))
        self._lengths, self.close = [0] * len(feeds), np.empty(len(feeds))
        self._finished: list[tuple[int, list[float]] | None] = [None] * len(feeds)
        self._unfinished = self._finished.copy()

    def _read(self, asset: int) -> tuple[int, list[float]]:
        time = self.stampings[asset](to_milliseconds(self.clocks[asset][0]))
        return int(time) * 10**6, [line[0] for line in self.lines[asset]]

    def advance(self) -> bool:
        fresh = False
        for asset, feed in enumerate(self.feeds):
            length = len(self.clocks[asset])
            if length > self._lengths[asset]:
                # A replayed bar is known to be finished only once the next one has begun.
                bar, last = self._unfinished[asset] if feed.replaying else self._read(asset), self._finished[asset]
                if bar and last and bar[0] <= last[0]:
                    raise self._disordered(asset)
                self._lengths[asset], self._finished[asset], fresh = length, bar, True
            if length and feed.replaying:
                self._unfinished[asset] = self._read(asset)
        if not fresh:
            return False
        if self._used == len(self._times):
            self._used = self._keep
            self._times[: self._used], self._bars[: self._used] = self._times[-self._keep :], self._bars[-self._keep :]
        place, first, sound = self._used, self._finished[0], True
        for asset, bar in enumerate(self._finished):
            if not bar or not first or bar[0] != first[0]:
                return False
            self._times[place], self._bars[place, :, asset] = bar
            self.close[asset] = self.lines[asset][CLOSE][0]
            if bar[1][VOLUME] > 0 and self._first_volume[asset] > self.row:
                self._first_volume[asset] = self.row + 1
            sound &= min(bar[1][:VOLUME]) > 0 and sum(bar[1]) < np.inf and bar[1][LOW] <= bar[1][CLOSE] <= bar[1][HIGH]
        self._used, self.row, self._shared = place + 1, self.row + 1, self._lengths.copy()
        if not sound:
            self._check(self._times[: self._used], self._bars[: self._used])
        return True

    def lag(self) -> int:
        return max(now - then for now, then in zip(self._lengths, self._shared, strict=True))

    def now(self) -> int:
        return self._times.item(self._used - 1)

    def around(self, back: int, ahead: int) -> Panel:
        rows = slice(max(0, self._used - 1 - back), self._used)
        return Panel(self.names, self._times[rows], self._bars[rows], self.columns)
