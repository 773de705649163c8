"""What an account did, and the figures that follow from that alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from btdqn import analyzers


@dataclass(frozen=True, eq=False)
class Record:
    """A run, from its first decision on."""

    equity: pd.Series  # the account's value at each close
    positions: pd.DataFrame  # units held at each close, by asset
    fills: pd.DataFrame  # time, asset, size, price, fee, and in `cost` the fee with the slippage
    closes: pd.DataFrame
    interest_rate: float
    risk_free: float | None = None
    refused: int = 0  # orders that the cash did not cover

    @cached_property
    def interest(self) -> pd.DataFrame:
        """What shorts cost on each bar, by asset."""
        return analyzers.short_interest(self.fills, self.closes, self.interest_rate)

    @cached_property
    def invested(self) -> pd.Series:
        return analyzers.invested_share(self.equity, self.positions, self.closes)

    def figures(self) -> dict[str, float | None]:
        return analyzers.performance(
            self.equity, self.fills, risk_free=self.risk_free, invested=self.invested, interest=self.interest
        )

    def contributions(self) -> pd.Series:
        """What each asset added to the total return, after its fees and interest."""
        fills = self.fills
        paid = (fills["size"] * fills["price"] + fills["fee"]).groupby(fills["asset"]).sum()
        gains = (self.positions.iloc[-1] * self.closes.iloc[-1]).sub(paid, fill_value=0.0)
        gains = gains.sub(self.interest.sum(), fill_value=0.0)[self.closes.columns]
        return (gains / self.equity.iloc[0]).rename("contribution")

    def trades(self, spread: Sequence[str], reasons: pd.DataFrame | None) -> pd.DataFrame:
        """With the `reasons` of each entry, by its time and asset. The legs of a `spread` are one trade."""
        trades = analyzers.round_trips(self.fills, self.closes, interest=self.interest, spread=spread)
        if reasons is None:
            return trades
        # Runs of format 3 name no asset where one decision is on all of them.
        keys = ["entry_time"] if spread or (reasons["asset"] == "").any() else ["entry_time", "asset"]
        explained = trades[keys].merge(reasons.drop_duplicates(keys), "left", on=keys)
        return trades.assign(**{name: explained[name].fillna("") for name in ("q_values", "reasons")})

    def paying(self, extra_fee: float) -> Self:
        """The same trades, as shares of the equity, at a fee that is so much higher."""
        rows = self.equity.index.get_indexer(self.fills["time"])
        extra = extra_fee * (self.fills["size"] * self.fills["price"]).abs()
        paid = np.bincount(rows, extra, len(self.equity))
        kept = np.cumprod(np.maximum(1 - paid / self.equity.where(self.equity > 0, np.inf).to_numpy(), 0))
        before = np.append(1.0, kept[:-1])
        fills = self.fills.assign(
            size=self.fills["size"] * before[rows], fee=(self.fills["fee"] + extra) * before[rows]
        )
        return replace(self, equity=self.equity * kept, positions=self.positions.mul(before, axis=0), fills=fills)
