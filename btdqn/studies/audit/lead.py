"""A run's returns taken apart by bar and asset, so that a part which is in doubt can be left out."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from btdqn.rl_core.market.panel import OPEN, Panel
from btdqn.studies.audit.correlations import coming_returns, cyclic, shifted
from btdqn.studies.engines import Record

EXAMINED = 16  # assets that the slower checks read; the others are taken to be like them


class Lead:
    """Arrays are (bars, assets) over the tested bars. Weights and gains are shares of the equity at the close before.

    Several records are the seeds of one run, held in equal parts.
    """

    def __init__(self, history: Panel, records: Sequence[Record]) -> None:
        prices = history[-len(records[0].equity) :]
        self.history, self.prices, self.costs, self.opens = history, prices, records[0].costs, prices.bars[:, OPEN]
        self.last_close = np.vstack([prices.close[:1], prices.close[:-1]])
        self.before, self.after = np.zeros((2, *self.opens.shape))  # weights on either side of the fills at an open
        self.turnover = np.zeros_like(self.before)
        for record in records:
            equity, units = shifted(record.equity.to_numpy()[:, None], 1), record.positions.to_numpy()
            unit = self.last_close / np.where(equity > 0, equity, np.inf) / len(records)
            self.before += shifted(units, 1) * unit
            self.after += units * unit
            self.turnover += np.abs(units - shifted(units, 1)) * unit
        self.gap = self.opens / self.last_close - 1
        self.body = (prices.close - self.opens) / self.last_close

    @cached_property
    def coming(self) -> np.ndarray:
        return coming_returns(self.prices)

    @cached_property
    def is_wave(self) -> np.ndarray:
        return cyclic(self.coming)

    @cached_property
    def usual(self) -> np.ndarray:
        """(bars, 1): an asset's weight, had the same money been in all assets alike, all the time."""
        return self.after.sum(axis=1).mean() / self.prices.tradable.sum(axis=1).clip(1)[:, None]

    @cached_property
    def timing(self) -> np.ndarray:
        """The gain before costs over the usual weights."""
        gains = (self.before - self.usual) * self.gap + (self.after - self.usual) * self.body
        return gains * (np.arange(len(gains)) > 0)[:, None]

    @cached_property
    def examined(self) -> np.ndarray:
        """The assets on which it gained most."""
        return np.argsort(-self.timing.sum(axis=0), kind="stable")[:EXAMINED]

    def on_all_assets(self, found: np.ndarray) -> np.ndarray:
        """(assets,) from a figure for each examined one: the others get the median."""
        figures = np.full(len(self.prices.names), np.median(found))
        figures[self.examined] = found
        return figures

    def made_on(self, mask: np.ndarray) -> np.ndarray:
        """What timing made after costs on these bars, or these assets. The mask may hold weights."""
        return (self.timing - self.turnover * (self.costs.fee + self.costs.slippage)) * mask

    def made_by_haste(self, mask: np.ndarray) -> np.ndarray:
        """What it would have lost, had the fills at these opens come at the next ones."""
        trades = (self.after - self.before) * mask
        return trades * self.body + shifted(trades, 1) * self.gap
