"""Aligned prices as arrays: all that rl_core knows of a market."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

OPEN, HIGH, LOW, CLOSE, VOLUME = range(5)
FIELDS = ("open", "high", "low", "close", "volume")
DAY = 86_400 * 10**9  # nanoseconds


@dataclass(frozen=True)
class Prices:
    names: tuple[str, ...]
    times: np.ndarray  # (bars,) Unix nanoseconds
    bars: np.ndarray  # (bars, fields, assets): FIELDS, then the user's columns
    columns: tuple[str, ...] = ()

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
        return type(self)(self.names, self.times[rows], self.bars[rows], self.columns)

    def take(self, assets: Sequence[int]) -> Self:
        names = tuple(self.names[asset] for asset in assets)
        return type(self)(names, self.times, self.bars.take(assets, axis=2), self.columns)

    @property
    def close(self) -> np.ndarray:
        return self.bars[:, CLOSE]

    @cached_property
    def tradable(self) -> np.ndarray:
        """(bars, assets): where an order can fill. After an asset's first volume, a bar without one had no trades."""
        traded = self.bars[:, VOLUME] > 0
        return traded | ~np.logical_or.accumulate(traded)
