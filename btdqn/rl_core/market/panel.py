"""Assets' bars on one calendar, as arrays: all that rl_core knows of a market. One asset is a panel of one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

OPEN, HIGH, LOW, CLOSE, VOLUME = range(5)
FIELDS = ("open", "high", "low", "close", "volume")
DAY = 86_400 * 10**9  # nanoseconds
UNLISTED, LISTED, HALTED, DELISTED = range(4)  # an asset before its first bar, with one, between two, after its last


class Tape(NamedTuple):
    """A panel in the form that compiled code takes."""

    bars: np.ndarray
    times: np.ndarray
    months: np.ndarray  # (bars,) since 1970
    listing: np.ndarray
    eligible: np.ndarray
    tradable: np.ndarray


@dataclass(eq=False)
class Panel:
    """A bar that an asset lacks repeats its last close with no volume; before its first bar, that bar's close."""

    names: tuple[str, ...]
    times: np.ndarray  # (bars,) Unix nanoseconds
    bars: np.ndarray  # (bars, fields, assets): FIELDS, then the user's columns
    columns: tuple[str, ...]
    listing: np.ndarray  # (bars, assets): UNLISTED, LISTED, HALTED or DELISTED
    eligible: np.ndarray  # (bars, assets): whether it may be bought
    tradable: np.ndarray  # (bars, assets): whether it had trades, so that an order could fill
    universe: bool = False  # whether its assets may come and go

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        times: np.ndarray,
        bars: np.ndarray,
        columns: Sequence[str] = (),
        *,
        present: np.ndarray | None = None,
        eligible: np.ndarray | None = None,
        open_ended: bool = False,
    ) -> Self:
        """`present` (bars, assets) makes it a universe, and says which bars are an asset's own."""
        every = np.ones((len(times), len(names)), bool)
        listing = every.astype(np.int8) * LISTED if present is None else listing_of(present, open_ended)
        # After an asset's first volume, a bar without one had no trades.
        traded = bars[:, VOLUME] > 0
        tradable = (traded | ~np.logical_or.accumulate(traded)) & (listing == LISTED)
        eligible = every if eligible is None else eligible
        return cls(tuple(names), times, bars, tuple(columns), listing, eligible, tradable, present is not None)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        flags = self.listing[rows], self.eligible[rows], self.tradable[rows]
        return type(self)(self.names, self.times[rows], self.bars[rows], self.columns, *flags, self.universe)

    def take(self, assets: Sequence[int] | np.ndarray) -> Self:
        return replace(
            self,
            names=tuple(self.names[asset] for asset in assets),
            bars=self.bars.take(assets, axis=2),
            listing=self.listing.take(assets, axis=1),
            eligible=self.eligible.take(assets, axis=1),
            tradable=self.tradable.take(assets, axis=1),
        )

    def column(self, name: str) -> np.ndarray:
        """(bars, assets) of one of the user's columns."""
        return self.bars[:, len(FIELDS) + self.columns.index(name)]

    @property
    def close(self) -> np.ndarray:
        return self.bars[:, CLOSE]

    @property
    def candidates(self) -> np.ndarray:
        """(bars, assets): the eligible assets, halted or not."""
        return self.eligible & ((self.listing == LISTED) | (self.listing == HALTED))

    @cached_property
    def members(self) -> np.ndarray:
        """(bars, assets): the eligible assets that traded on that bar."""
        return self.eligible & self.tradable

    @cached_property
    def tape(self) -> Tape:
        return Tape(self.bars, self.times, months_of(self.times), self.listing, self.eligible, self.tradable)

    @property
    def bars_a_year(self) -> float:
        return float(365.25 * DAY * (len(self) - 1) / (self.times[-1] - self.times[0]))


def months_of(times: ArrayLike) -> np.ndarray:
    return np.asarray(times).view("M8[ns]").astype("M8[M]").view(np.int64)


def listing_of(present: np.ndarray, open_ended: bool = False) -> np.ndarray:
    """From which assets have which bars. While more may come, one whose bars have stopped is only halted."""
    begun = np.logical_or.accumulate(present)
    to_come = np.logical_or.accumulate(present[::-1])[::-1] | open_ended
    return np.select([present, ~begun, to_come], np.array([LISTED, UNLISTED, HALTED], np.int8), np.int8(DELISTED))


def on_calendar(calendar: np.ndarray, times: np.ndarray, bars: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One asset's `bars` (its bars, fields) at every time of a calendar, and which of those times are its own."""
    latest = np.searchsorted(times, calendar, "right") - 1
    present = times[latest] == calendar
    carried = bars[np.maximum(latest, 0)]
    carried[~present, :CLOSE] = carried[~present, CLOSE, None]
    carried[~present, VOLUME] = 0.0
    return carried, present
