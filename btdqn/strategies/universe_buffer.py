"""The bars of a universe's feeds on the times that any of them has. A feed may start late, pause or stop."""

from collections.abc import Sequence

import backtrader as bt
import numpy as np

from btdqn.errors import SettingsError
from btdqn.feeds.clock import to_milliseconds
from btdqn.feeds.internals import next_time
from btdqn.rl_core.market.panel import (
    CLOSE,
    DELISTED,
    FIELDS,
    HALTED,
    LISTED,
    UNLISTED,
    VOLUME,
    Panel,
    listing_of,
    on_calendar,
)
from btdqn.settings import Settings
from btdqn.strategies.bar_buffer import BarBuffer


def open_universe(
    strategy: bt.Strategy,
    feeds: Sequence[bt.AbstractDataBase],
    names: Sequence[str],
    settings: Settings,
    keep: int,
    open_ended: bool,
) -> "UniverseBuffer":
    """A buffer that can look back `keep` bars. If it is `open_ended`, a feed that stops is only halted."""
    if any(feed.replaying for feed in feeds):
        raise SettingsError(
            "An allocation compares finished bars, so it cannot trade replayed feeds. Use resampledata."
        )
    if any(feed.buflen() > len(feed) for feed in feeds):
        return PreloadedUniverse(strategy, feeds, names, settings, open_ended)
    return LiveUniverse(feeds, names, settings, keep)


class UniverseBuffer(BarBuffer):
    _times: np.ndarray
    _bars: np.ndarray  # with all the columns that are read
    _listing: np.ndarray
    _place = -1  # of the latest bar in those

    def __init__(self, feeds: Sequence[bt.AbstractDataBase], names: Sequence[str], settings: Settings) -> None:
        super().__init__(feeds, names, settings.data_columns)
        self._settings = settings

    def has_ended(self, asset: int) -> bool:
        return bool(self._listing[self._place, asset] == DELISTED)

    def lag(self) -> int:
        return 0

    def now(self) -> int:
        return self._times.item(self._place)

    def _prices(self, rows: slice) -> Panel:
        bars, settings = self._bars[rows], self._settings
        eligible = bars[:, len(FIELDS) + self.columns.index(settings.eligible)] > 0 if settings.eligible else None
        bars = np.ascontiguousarray(bars[:, : len(FIELDS) + len(settings.columns)])
        numbers, listing = self.row - self._place + rows.start + np.arange(len(bars)), self._listing[rows]
        traded = (listing == LISTED) & ((bars[:, VOLUME] > 0) | (numbers[:, None] < self._first_volume))
        return Panel(self.names, self._times[rows], bars, settings.columns, listing, eligible, traded)


class PreloadedUniverse(UniverseBuffer):
    def __init__(
        self,
        strategy: bt.Strategy,
        feeds: Sequence[bt.AbstractDataBase],
        names: Sequence[str],
        settings: Settings,
        open_ended: bool,
    ) -> None:
        super().__init__(feeds, names, settings)
        times = self._loaded_times()
        self._times, self._clock = np.unique(np.concatenate(times)), strategy.lines.datetime
        self._bars = np.ones((len(self._times), len(self.lines[0]), len(feeds)))
        present, self._due = np.zeros(self._bars[:, 0].shape, bool), np.append(np.zeros(len(self._times)), np.inf)
        for asset, own in enumerate(times):
            if len(own):
                bars = np.column_stack([np.frombuffer(line.array)[: len(own)] for line in self.lines[asset]])
                self._bars[:, :, asset], present[:, asset] = on_calendar(self._times, own, bars)
                # Feeds may stamp one day differently, and a bar is whole once the last of them has come.
                rows = np.flatnonzero(present[:, asset])
                self._due[rows] = np.maximum(self._due[rows], np.frombuffer(self.clocks[asset].array)[: len(own)])
        self._check(self._times, self._bars)
        self._listing = listing_of(present, open_ended)
        self._note_volumes((self._bars[:, VOLUME] > 0) & present)

    def advance(self) -> bool:
        if self._clock[0] < self._due.item(self.row + 1):
            return False
        self.row = self._place = self.row + 1
        self.close = self._bars[self.row, CLOSE]
        return True

    def around(self, back: int, ahead: int) -> Panel:
        return self._prices(slice(max(0, self.row - back), self.row + ahead + 1))


class LiveUniverse(UniverseBuffer):
    """Keeps its own window, since `exactbars` discards the feeds' history."""

    def __init__(
        self, feeds: Sequence[bt.AbstractDataBase], names: Sequence[str], settings: Settings, keep: int
    ) -> None:
        super().__init__(feeds, names, settings)
        self._keep, self._lengths, self._fresh = keep, [0] * len(feeds), set[int]()
        self._times = np.zeros(2 * keep + 2, np.int64)
        self._bars = np.ones((len(self._times), len(self.lines[0]), len(feeds)))
        self._listing = np.full(self._bars[:, 0].shape, UNLISTED, np.int8)

    def _time(self, asset: int, float_days: float) -> int:
        return int(self.stampings[asset](to_milliseconds(float_days))) * 10**6

    def advance(self) -> bool:
        self._fresh |= {asset for asset, clock in enumerate(self.clocks) if len(clock) > self._lengths[asset]}
        if not self._fresh:
            return False
        time = max(self._time(asset, self.clocks[asset][0]) for asset in self._fresh)
        coming = {asset: next_time(feed) for asset, feed in enumerate(self.feeds) if asset not in self._fresh}
        if any(when and when < np.inf and self._time(asset, when) == time for asset, when in coming.items()):
            return False  # a feed that stamps the day differently is still to come
        # A live feed's bar may come a moment after the others', when the decision on it has been made.
        late = self.row >= 0 and time == self.now() and LISTED not in self._listing[self._place, list(self._fresh)]
        if not late:
            if self.row >= 0 and time <= self.now():
                raise self._disordered(min(self._fresh))
            self._begin_row(time)
        bars, status = self._bars[self._place], self._listing[self._place]
        for asset in self._fresh:
            bars[:, asset], self._lengths[asset] = [line[0] for line in self.lines[asset]], len(self.clocks[asset])
            if status[asset] == UNLISTED:
                self._bars[: self._place, :VOLUME, asset], self._bars[: self._place, VOLUME, asset] = (
                    bars[CLOSE, asset],
                    0,
                )
                self._bars[: self._place, VOLUME + 1 :, asset] = bars[VOLUME + 1 :, asset]
            status[asset] = LISTED
        for asset, when in () if late else coming.items():
            if status[asset] != UNLISTED:
                status[asset] = DELISTED if when == np.inf else HALTED
        self._fresh, self.close = set(), bars[CLOSE]
        self._check(self._times[self._place :], bars[None])
        self._first_volume[(bars[VOLUME] > 0) & (self._first_volume > self.row)] = self.row
        return not late

    def _begin_row(self, time: int) -> None:
        """Add a row on which every asset repeats its last close."""
        parts = self._times, self._bars, self._listing
        if self._place + 1 == len(self._times):
            for part in parts:
                part[: self._keep] = part[-self._keep :]
            self._place = self._keep - 1
        self._place, self.row = self._place + 1, self.row + 1
        for part in parts:
            part[self._place] = part[self._place - 1]
        bars, self._times[self._place] = self._bars[self._place], time
        bars[:CLOSE], bars[VOLUME] = bars[CLOSE], 0.0

    def around(self, back: int, ahead: int) -> Panel:
        return self._prices(slice(max(0, self._place - back), self._place + 1))
