"""A strategy's feeds as a panel: on the times that all have, or in a universe on the times that any has."""

from collections.abc import Sequence
from functools import reduce

import backtrader as bt
import numpy as np

from btdqn.errors import SettingsError
from btdqn.feeds.internals import next_time
from btdqn.rl_core.market.panel import (
    CLOSE,
    DELISTED,
    FIELDS,
    HALTED,
    HIGH,
    LISTED,
    LOW,
    UNLISTED,
    VOLUME,
    Panel,
    months_of,
    on_calendar,
)
from btdqn.settings import Settings
from btdqn.strategies.feed_reader import Bar, FeedReader


def open_buffer(
    strategy: bt.Strategy, readers: Sequence[FeedReader], settings: Settings, universe: bool, keep: int
) -> "BarBuffer":
    """A buffer that can look back `keep` bars."""
    if universe and any(reader.feed.replaying for reader in readers):
        raise SettingsError(
            "An allocation compares finished bars, so it cannot trade replayed feeds. Use resampledata."
        )
    if any(reader.feed.buflen() > len(reader.feed) for reader in readers):
        return PreloadedBuffer(strategy, readers, settings, universe)
    return LiveBuffer(readers, settings, universe, keep)


class BarBuffer:
    """This one steps through a panel whose rows are the strategy's own."""

    close: np.ndarray  # the latest price of each asset

    def __init__(self, prices: Panel, row: int = -1) -> None:
        self.prices = prices
        self.row = row  # of the latest bar
        self.count = row + 1  # of the bars so far
        self.loaded = len(prices)  # rows that can be read
        self.skipped: set[int] = set()  # the times since the latest bar that only some feeds had
        self._first_volume = [np.inf] * len(prices.names)  # the bar, counted from 1, on which each showed one

    def advance(self) -> bool:
        """Whether a new finished bar has come."""
        self.row += 1
        self.count += 1
        self.close = self.prices.bars[self.row, CLOSE]
        return True

    @property
    def now(self) -> int:
        """The latest bar's time, in Unix nanoseconds."""
        return self.prices.times.item(self.row)

    def around(self, back: int, ahead: int) -> Panel:
        """The latest bar, up to `back` before it, and up to `ahead` after it where they are loaded."""
        return self.prices[max(0, self.row - back) : min(self.row + ahead + 1, self.loaded)]

    def has_ended(self, asset: int) -> bool:
        return bool(self.prices.listing[self.row, asset] == DELISTED)

    def had_trades(self, asset: int, volume: float) -> bool:
        """Of the bar after the latest, as `Panel.tradable` will have it."""
        return bool(volume > 0 or self.count < self._first_volume[asset])


def _split(bars: np.ndarray, settings: Settings) -> tuple[np.ndarray, np.ndarray | None]:
    """Bars with all the columns that are read, as the agent's and whether each asset is eligible."""
    own = np.ascontiguousarray(bars[:, : len(FIELDS) + len(settings.columns)])
    return own, bars[:, _eligible_field(settings)] > 0 if settings.eligible else None


def _eligible_field(settings: Settings) -> int | None:
    return len(FIELDS) + settings.data_columns.index(settings.eligible) if settings.eligible else None


class PreloadedBuffer(BarBuffer):
    def __init__(
        self, strategy: bt.Strategy, readers: Sequence[FeedReader], settings: Settings, universe: bool
    ) -> None:
        loaded = [reader.loaded() for reader in readers]
        own_times = [times for _, times, _ in loaded]
        calendar = np.unique(np.concatenate(own_times)) if universe else reduce(_shared, own_times)
        bars = np.ones((len(calendar), len(readers[0].lines), len(readers)))
        present = np.zeros((len(calendar), len(readers)), bool)
        # Feeds may stamp one day differently, and a bar is whole once the last of them has come.
        self._due = np.append(np.zeros(len(calendar)), np.inf)
        for asset, (stamps, times, own) in enumerate(loaded):
            if len(times):
                carried, present[:, asset] = on_calendar(calendar, times, np.column_stack([own, stamps]))
                readers[asset].check(calendar, carried)
                bars[:, :, asset] = carried[:, :-1]
                self._due[:-1] = np.maximum(self._due[:-1], carried[:, -1] * present[:, asset])
        bars, eligible = _split(bars, settings)
        names = [reader.name for reader in readers]
        listing = present if universe else None
        super().__init__(Panel.of(names, calendar, bars, settings.columns, present=listing, eligible=eligible))
        traded = bars[:, VOLUME] > 0
        self._first_volume = np.where(traded.any(axis=0), 1 + (~traded).cumprod(axis=0).sum(axis=0), np.inf).tolist()
        self._readers = readers
        self._clock = strategy.lines.datetime

    def advance(self) -> bool:
        if self._clock[0] >= self._due.item(self.row + 1):
            self.skipped.clear()
            return super().advance()
        if self.count and not self.prices.universe:
            self.skipped |= {reader.time_of(reader.clock[0]) for reader in self._readers} - {self.now}
        return False


def _shared(times: np.ndarray, others: np.ndarray) -> np.ndarray:
    return times if np.array_equal(times, others) else np.intersect1d(times, others, assume_unique=True)


class LiveBuffer(BarBuffer):
    """Keeps its own window, since `exactbars` discards the feeds' history. Its panel is filled in row by row."""

    def __init__(self, readers: Sequence[FeedReader], settings: Settings, universe: bool, keep: int) -> None:
        size = 2 * keep + 2
        bars = np.ones((size, len(FIELDS) + len(settings.columns), len(readers)))
        present = np.zeros((size, len(readers)), bool) if universe else None
        names = [reader.name for reader in readers]
        super().__init__(Panel.of(names, np.zeros(size, np.int64), bars, settings.columns, present=present))
        self._readers = readers
        self._replayed = any(reader.feed.replaying for reader in readers)
        self._keep = keep
        self._eligible = _eligible_field(settings)
        self._fresh: dict[int, Bar] = {}  # by asset: bars that are in no row yet

    def advance(self) -> bool:
        fresh = self._fresh
        for asset, reader in enumerate(self._readers):
            if bar := reader.next_bar():
                fresh[asset] = bar
        if not fresh:
            return False
        times = {bar.time for bar in fresh.values()}
        time = max(times)
        coming: dict[int, float | None] = {}
        if len(fresh) < len(self._readers) or len(times) > 1:
            if not self.prices.universe:
                self.skipped |= times
                return False
            absent = {asset: reader for asset, reader in enumerate(self._readers) if asset not in fresh}
            coming = {asset: next_time(reader.feed) for asset, reader in absent.items()}
            if any(when and when < np.inf and absent[asset].time_of(when) == time for asset, when in coming.items()):
                return False  # a feed that stamps the day differently is still to come
        # A live feed's bar may come a moment after the others', when the decision on it has been made.
        late = self.count > 0 and time <= self.now
        if late and time < self.now:
            raise self._readers[min(fresh)].disordered()
        if not late:
            self._add_row(time, coming)
        for asset, bar in fresh.items():
            self._write(asset, bar.values)
        self.close = self.prices.bars[self.row, CLOSE]
        if self._replayed:  # whose next bar has begun
            self.close = np.array([reader.lines[CLOSE][0] for reader in self._readers])
        fresh.clear()
        self.skipped.clear()
        return not late

    def _add_row(self, time: int, coming: dict[int, float | None]) -> None:
        """`coming` has the time of the next bar of each feed that lacks this one."""
        tape = self.prices.tape
        if self.row + 1 == len(tape.times):
            for part in tape:
                part[: self._keep] = part[-self._keep :]
            self.row = self._keep - 1
        self.row = row = self.row + 1
        self.count += 1
        self.loaded = row + 1
        tape.times[row] = time
        if self.prices.universe:  # only equal weights read the month, which is slow to work out
            tape.months[row] = months_of(time)
        for asset, when in coming.items():
            tape.bars[row, :, asset] = tape.bars[row - 1, :, asset]
            tape.bars[row, :CLOSE, asset] = tape.bars[row, CLOSE, asset]
            tape.bars[row, VOLUME, asset] = 0.0
            tape.eligible[row, asset] = tape.eligible[row - 1, asset]
            tape.tradable[row, asset] = False
            ended = DELISTED if when == np.inf else HALTED
            tape.listing[row, asset] = UNLISTED if tape.listing[row - 1, asset] == UNLISTED else ended

    def _write(self, asset: int, values: list[float]) -> None:
        tape = self.prices.tape
        row = self.row
        tape.bars[row, :, asset] = values[: tape.bars.shape[1]]
        if not (min(values[:VOLUME]) > 0 and sum(values) < np.inf and values[LOW] <= values[CLOSE] <= values[HIGH]):
            self._readers[asset].check(tape.times, tape.bars[: row + 1, :, asset])
        if row and tape.listing[row - 1, asset] == UNLISTED:  # as on any calendar, it stood at its first close
            tape.bars[:row, :, asset] = tape.bars[row, :, asset]
            tape.bars[:row, :CLOSE, asset] = values[CLOSE]
            tape.bars[:row, VOLUME, asset] = 0.0
        if values[VOLUME] > 0 and self.count < self._first_volume[asset]:
            self._first_volume[asset] = self.count
        tape.listing[row, asset] = LISTED
        tape.tradable[row, asset] = self.had_trades(asset, values[VOLUME])
        if self._eligible:
            tape.eligible[row, asset] = values[self._eligible] > 0
