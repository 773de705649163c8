"""Columns from the user's functions and from Backtrader's indicators, proved free of look-ahead.

A value that uses no later bar is the same when the history ends on its own bar. So each column is computed again on
histories that are cut short, and must not change.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from btdqn.errors import BtdqnError, DataError, SettingsError, flag
from btdqn.feeds.clock import time_name
from btdqn.feeds.record import Asset, frame_of

CUTS = 24  # a look-ahead that shows on a fifth of the bars where a column changes then passes once in 200
EARLY_BARS = 3000  # in which all but two cuts lie, as a cut takes as long as its history
MOST_PROVED = 6  # assets, over which the cuts are spread
ROUNDING = 1e-7  # of a column's size


@dataclass(frozen=True)
class Computed:
    """`make` takes one asset's bars, or is a Backtrader indicator; either may be a `functools.partial`."""

    name: str
    make: Callable[..., Any]

    @classmethod
    def of(cls, make: Any, name: str | None = None) -> Self:
        if not callable(make):
            raise SettingsError(f"A column is a name, a function or a Backtrader indicator, not {type(make).__name__}.")
        if name is None:
            inner, values = (make.func, make.keywords.values()) if isinstance(make, partial) else (make, ())
            name = "_".join([getattr(inner, "__name__", "<"), *(getattr(v, "__name__", str(v)) for v in values)])
            if "<" in name:
                raise SettingsError('A function without a name needs one: columns={"my_signal": function}.')
        return cls(str(name), make)

    @property
    def is_indicator(self) -> bool:
        return hasattr(self.make.func if isinstance(self.make, partial) else self.make, "plotinfo")

    @property
    def columns(self) -> tuple[str]:
        """As far as they are known before it runs."""
        return (self.name,)

    def makes(self, column: str) -> bool:
        """An indicator with several lines, or a function that returns a table, makes NAME_line of each."""
        return f"{column}_".casefold().startswith(f"{self.name}_".casefold())

    def values(self, asset: Asset) -> dict[str, np.ndarray]:
        bars = asset.bars
        try:
            found = _lines(self.make, frame_of(asset)) if self.is_indicator else self.make(frame_of(asset))
        except BtdqnError:
            raise
        except Exception as error:
            hint = " It may be reading a later bar." if isinstance(error, IndexError) else ""
            raise DataError(
                f"The column {self.name!r} cannot be computed on {len(bars):,} bars of {asset.reading.name}: "
                f"{type(error).__name__}: {error}.{hint}"
            ) from error
        parts = dict(found.items()) if isinstance(found, pd.DataFrame | Mapping) else {"": found}
        names = [f"{self.name}_{key}" for key in parts] if len(parts) != 1 else [self.name]
        return {name: self._aligned(part, bars) for name, part in zip(names, parts.values(), strict=True)}

    def _aligned(self, found: Any, bars: pd.DataFrame) -> np.ndarray:
        if isinstance(found, pd.Series) and isinstance(found.index, pd.DatetimeIndex):
            if not (found.index.is_unique and found.index.isin(bars.index).all()):
                raise DataError(
                    f"The column {self.name!r} has values at other times than the bars that it was given. Compute it "
                    f"from those bars alone; a series from elsewhere goes in {flag('watch')}."
                )
            found = found.reindex(bars.index)
        try:
            if np.ndim(found) == 1 and len(found) == len(bars):
                return pd.Series(found).to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError):
            pass
        raise DataError(f"The column {self.name!r} must be one number for each of the {len(bars):,} bars.")

    def added_to(self, assets: Mapping[str, Asset]) -> dict[str, Asset]:
        lengths = {name: len(asset.bars) for name, asset in assets.items()}
        longest, *others = sorted(assets, key=lambda name: -lengths[name])
        columns = {longest: self.values(assets[longest])}
        # An indicator fails on fewer bars than its slowest line needs, as a new listing may have.
        needed = max(np.isfinite(values).argmax() for values in columns[longest].values())
        for name in others:
            if self.is_indicator and lengths[name] <= needed:
                columns[name] = dict.fromkeys(columns[longest], np.full(lengths[name], np.nan))
            else:
                columns[name] = self.values(assets[name])
        if not any(np.isfinite(values).any() for own in columns.values() for values in own.values()):
            raise DataError(f"The column {self.name!r} has no value on any bar. Give it a longer history.")
        proved = [longest, *others][:MOST_PROVED]
        for seed, name in enumerate(proved):
            for row in _cuts(columns[name], -(-CUTS // len(proved)), seed):
                self._prove(assets[name], row, columns[name])
        return {name: asset.with_columns(columns[name]) for name, asset in assets.items()}

    def _prove(self, asset: Asset, last_row: int, whole: Mapping[str, np.ndarray]) -> None:
        cut = asset.bars.iloc[: last_row + 1]
        again = self.values(Asset(cut, asset.reading))
        for column, values in whole.items():
            own, other = values[: len(cut)], again.get(column, np.full(len(cut), np.nan))
            size = np.abs(own[np.isfinite(own)]).max(initial=0)
            if not (same := np.isclose(own, other, rtol=0, atol=ROUNDING * size, equal_nan=True)).all():
                row = int(np.flatnonzero(~same)[-1])
                raise DataError(
                    f"The column {column!r} looks ahead, or is random: its value for {asset.reading.name} on "
                    f"{time_name(cut.index[row])} is {own[row]:.6g} with all the bars, and {other[row]:.6g} with those "
                    f"up to {time_name(cut.index[-1])}. Use no later bar: no center=True, negative shift, bfill, or "
                    "mean of the whole history."
                )


def _cuts(columns: Mapping[str, np.ndarray], count: int, seed: int) -> list[int]:
    """Last rows of cut histories. A flag for a peak looks ahead only where it is set, so most lie there."""
    table = np.column_stack(list(columns.values()))
    known, rng = np.flatnonzero(np.isfinite(table).any(axis=1)), np.random.default_rng(seed)
    rows = known[(known > 1) & (known < len(table) - 1)]
    rows = rows[rows >= np.isfinite(table).argmax(axis=0).max()]  # where every line has begun
    if not len(rows):
        return []
    early, filled = rows[:EARLY_BARS], np.nan_to_num(table, posinf=0, neginf=0)
    changes = early[(filled[early] != filled[early - 1]).any(axis=1)]
    chosen = [*rng.permutation(changes)[: count - count // 4], *rng.permutation(early)[: count // 4]]
    return sorted({*map(int, chosen), int(rows[len(rows) // 2]), int(rows[-1])})


def _lines(indicator: Callable[..., Any], bars: pd.DataFrame) -> dict[str, np.ndarray]:
    import backtrader as bt

    from btdqn.feeds.arrayfeed import make_feed

    class Owner(bt.Strategy):
        def __init__(self) -> None:
            self.indicator = indicator(self.data)

    cerebro = bt.Cerebro(stdstats=False)
    cerebro.adddata(make_feed(bars))
    cerebro.addstrategy(Owner)
    lines = cerebro.run()[0].indicator.lines
    return {alias: np.array(getattr(lines, alias).array[: len(bars)]) for alias in lines.getlinealiases()}
