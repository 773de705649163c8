"""Aligned prices as arrays: all that rl_core knows of a market."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

OPEN, HIGH, LOW, CLOSE, VOLUME = range(5)
FIELDS = ("open", "high", "low", "close", "volume")
DAY = 86_400 * 10**9  # nanoseconds


UNLISTED, LISTED, HALTED, DELISTED = range(4)  # an asset before its first bar, with one, between two, after its last


@dataclass(frozen=True)
class Panel:
    """In a universe, a bar that an asset lacks repeats its last close with no volume; before its first, that close."""

    names: tuple[str, ...]
    times: np.ndarray  # (bars,) Unix nanoseconds
    bars: np.ndarray  # (bars, fields, assets): FIELDS, then the user's columns
    columns: tuple[str, ...] = ()
    listing: np.ndarray | None = None  # (bars, assets); None where every asset has every bar
    eligible: np.ndarray | None = None  # (bars, assets): whether it may be bought; None where all may
    traded: np.ndarray | None = None  # (bars, assets): `tradable`, where it is known from earlier bars than these

    @classmethod
    def stack(cls, times: np.ndarray, assets: Mapping[str, Mapping], columns: Sequence[str] = ()) -> Self:
        """From one table of equally long columns for each asset."""
        bars = np.empty((len(times), len(FIELDS) + len(columns), len(assets)))
        for asset, table in enumerate(assets.values()):
            for row, column in enumerate((*FIELDS, *columns)):
                bars[:, row, asset] = table[column]
        return cls(tuple(assets), times, bars, tuple(columns))

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice) -> Self:
        parts = (None if part is None else part[rows] for part in self._of_universe)
        return type(self)(self.names, self.times[rows], self.bars[rows], self.columns, *parts)

    def take(self, assets: Sequence[int] | np.ndarray) -> Self:
        names, bars = tuple(self.names[asset] for asset in assets), self.bars.take(assets, axis=2)
        parts = (None if part is None else part.take(assets, axis=1) for part in self._of_universe)
        return type(self)(names, self.times, bars, self.columns, *parts)

    @property
    def _of_universe(self) -> tuple[np.ndarray | None, ...]:
        return () if self.listing is None else (self.listing, self.eligible, self.tradable)

    @property
    def close(self) -> np.ndarray:
        return self.bars[:, CLOSE]

    @cached_property
    def status(self) -> np.ndarray:
        """(bars, assets): `listing`, for any market."""
        return np.full(self.close.shape, LISTED, np.int8) if self.listing is None else self.listing

    @cached_property
    def candidates(self) -> np.ndarray:
        """(bars, assets): the eligible assets, halted or not."""
        return ((self.status == LISTED) | (self.status == HALTED)) & (True if self.eligible is None else self.eligible)

    @cached_property
    def members(self) -> np.ndarray:
        """(bars, assets): the eligible assets that traded on that bar."""
        return self.candidates & self.tradable

    @cached_property
    def tradable(self) -> np.ndarray:
        """(bars, assets): where an order can fill. After an asset's first volume, a bar without one had no trades."""
        if self.traded is not None:
            return self.traded
        traded = self.bars[:, VOLUME] > 0
        return (traded | ~np.logical_or.accumulate(traded)) & (self.status == LISTED)

    @property
    def bars_a_year(self) -> float:
        return float(365.25 * DAY * (len(self) - 1) / (self.times[-1] - self.times[0]))


def listing_of(present: np.ndarray, open_ended: bool = False) -> np.ndarray:
    """From which assets have which bars. While more may come, one whose bars have stopped is only halted."""
    begun, to_come = np.logical_or.accumulate(present), np.logical_or.accumulate(present[::-1])[::-1] | open_ended
    return np.select([present, ~begun, to_come], np.array([LISTED, UNLISTED, HALTED], np.int8), np.int8(DELISTED))


def on_calendar(calendar: np.ndarray, times: np.ndarray, bars: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One asset's `bars` (its bars, fields) at every time of a calendar that has its `times`, and which are its own."""
    latest = np.searchsorted(times, calendar, "right") - 1
    present, carried = times[latest] == calendar, bars[np.maximum(latest, 0)]
    carried[~present, :CLOSE], carried[~present, VOLUME] = carried[~present, CLOSE, None], 0.0
    return carried, present
