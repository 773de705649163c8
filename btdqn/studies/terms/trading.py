"""What a run trades on: a market, and the costs that its settings and bars give."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from btdqn.errors import DataError
from btdqn.feeds.clock import time_name
from btdqn.feeds.market import Market
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.execution.benchmark import benchmark_values
from btdqn.rl_core.execution.fills import cost_of
from btdqn.rl_core.market.panel import UNLISTED
from btdqn.rl_core.portfolio.costs import Costs
from btdqn.settings import COSTS, Settings
from btdqn.studies.record import Record


def split_costs(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The cost settings that some keywords give, and the other keywords."""
    costs = {name: value for name, value in options.items() if name in COSTS and value is not None}
    return costs, {name: value for name, value in options.items() if name not in COSTS}


@dataclass(frozen=True, eq=False)
class Terms:
    market: Market
    settings: Settings
    costs: Costs

    @classmethod
    def of(cls, market: Market, settings: Settings, first: int, agent: Agent | None = None) -> Self:
        """For decisions from the row `first` on. On its own assets, an `agent` pays at least the spread of training."""
        known = agent.fit.slippage if agent and not agent.is_other(market.names) else 0.0
        return cls(market, settings, Costs.measured(settings, market.prices, first, known))

    def until(self, stop: int) -> Self:
        return replace(self, market=self.market[:stop])

    def at_fee(self, fee: float) -> Self:
        return replace(self, costs=self.costs.at_fee(fee))

    def benchmark(self, first: int) -> pd.Series:
        """From the row `first` on: equal weights, or holding the asset that the user named."""
        prices = self.market.prices
        costs = self.costs
        index = self.market.index[first:]
        if named := self.market.benchmark:
            absent = np.flatnonzero(~named.candidates[first:, 0])
            if len(absent):
                raise DataError(
                    f"The benchmark {named.names[0]} has no prices on {time_name(index[absent[0]])}, and the results "
                    f"run from {time_name(index[0])} to {time_name(index[-1])}. Give it for all that time."
                )
            prices = named
            costs = Costs.measured(self.settings, named, first, costs.slippage).at_fee(costs.fee[0])
        return pd.Series(benchmark_values(prices, costs, self.settings.cash, first), index, name="benchmark")

    def record(self, equity: np.ndarray, units: np.ndarray, fills: np.ndarray, refused: int) -> Record:
        """Of an account on the last rows. `fills` are records of FILL."""
        market = self.market
        index = market.index[-len(equity) :]
        table = {
            "time": market.index.take(fills["row"]),
            "asset": pd.Index(market.names).take(fills["asset"]),
            **{name: fills[name] for name in ("size", "price", "fee")},
            "cost": cost_of(fills, market.prices),
        }
        return Record(
            equity=pd.Series(equity, index, name="equity"),
            positions=pd.DataFrame(units, index, list(market.names)),
            fills=pd.DataFrame(table),
            closes=pd.DataFrame(market.prices.close[-len(index) :], index, list(market.names)),
            interest_rate=self.settings.interest,
            risk_free=self.settings.risk_free,
            refused=refused,
        )

    def summary(self, first: int) -> dict[str, Any]:
        """The costs as a result states them. A slippage that was measured is the assets' mean at the first decision."""
        begun = self.market.prices.listing[first] != UNLISTED
        spreads = self.costs.spread.take([first], axis=0, mode="clip")[0]
        stated = {name: getattr(self.settings, name) for name in COSTS}
        return {
            "costs": stated | {"slippage": self.costs.slippage + float(spreads[begun].mean())},
            "assets_with_spread": int(np.count_nonzero(self._widest(first))),
        }

    def spread_notes(self, first: int) -> list[str]:
        widest = self._widest(first)
        if not widest.any():
            return []
        whose = f" of {np.count_nonzero(widest):,} of the assets" if len(widest) > 1 else ""
        return [
            f"The bars{whose} show a spread of up to {2 * widest.max():.3%}, and each fill pays half of its asset's. "
            "Give --slippage (slippage=) to use your own figure."
        ]

    def _widest(self, first: int) -> np.ndarray:
        """(assets,): the largest half-spread that each was measured to have."""
        rows = np.arange(min(first, len(self.costs.spread) - 1), len(self.costs.spread))
        return self.costs.half_spreads(rows).max(axis=0) - (self.settings.slippage or 0.0)
