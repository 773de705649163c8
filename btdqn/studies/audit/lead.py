"""A run's returns taken apart by bar and asset, so that a part which is in doubt can be left out."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from btdqn.rl_core.market.panel import OPEN
from btdqn.studies.audit.correlations import coming_returns, cyclic, shifted
from btdqn.studies.record import Record
from btdqn.studies.terms.trading import Terms

EXAMINED = 16  # assets that the slower checks read; the others are taken to be like them


class Lead:
    """Arrays are (bars, assets) over the tested bars. Weights and gains are shares of the equity at the close before.

    Several records are the seeds of one run, held in equal parts.
    """

    def __init__(self, terms: Terms, records: Sequence[Record]) -> None:
        self.history = terms.market.prices
        self.prices = prices = self.history[-len(records[0].equity) :]
        self.opens = prices.bars[:, OPEN]
        self.last_close = np.vstack([prices.close[:1], prices.close[:-1]])
        decided = np.arange(len(self.history) - len(prices), len(self.history)) - 1
        self.half_spread = terms.costs.half_spreads(decided)  # that a fill on each bar paid
        self.before, self.after = np.zeros((2, *self.opens.shape))  # weights on either side of the fills at an open
        self.turnover, self.paid = np.zeros((2, *self.opens.shape))
        for record in records:
            equity = shifted(record.equity.to_numpy()[:, None], 1)
            per_money = 1 / np.where(equity > 0, equity, np.inf) / len(records)
            units = record.positions.to_numpy()
            self.before += shifted(units, 1) * self.last_close * per_money
            self.after += units * self.last_close * per_money
            self.turnover += np.abs(units - shifted(units, 1)) * self.last_close * per_money
            rows = record.equity.index.get_indexer(record.fills["time"])
            assets = record.positions.columns.get_indexer(record.fills["asset"])
            np.add.at(self.paid, (rows, assets), record.fills["cost"].to_numpy() * per_money[rows, 0])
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
        return (self.timing - self.paid) * mask

    def made_by_prompt_fills(self, mask: np.ndarray) -> np.ndarray:
        """What it would have lost, had the fills at these opens come at the next ones."""
        trades = (self.after - self.before) * mask
        return trades * self.body + shifted(trades, 1) * self.gap
