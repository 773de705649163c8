"""Buy-and-hold of some frames, at the prices and costs that Backtrader's broker would charge."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from btdqn.rl_core.execution.benchmark import benchmark_values
from btdqn.rl_core.market.panel import FIELDS, VOLUME, Panel
from btdqn.rl_core.portfolio.costs import Costs


def buy_and_hold(market: Mapping[str, pd.DataFrame], *, cash: float, fee: float, slippage: float) -> pd.Series:
    """The value at each close of `cash` split equally over aligned frames of bars.

    The first row is the bar of the decision, so each purchase is at the next open that had trades.
    """
    index = next(iter(market.values())).index
    bars = np.stack([frame.reindex(columns=FIELDS).to_numpy(float) for frame in market.values()], axis=2)
    prices = Panel.of(list(market), np.arange(len(index)), np.ascontiguousarray(bars))
    traded = bars[:, VOLUME] > 0
    prices = replace(prices, tradable=traded | ~traded.any(axis=0))  # the frames may begin on a day without trades
    costs = Costs.flat(np.full(len(market), float(fee)), slippage)
    return pd.Series(benchmark_values(prices, costs, cash), index=index, name="benchmark")
