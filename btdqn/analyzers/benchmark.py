"""Buy-and-hold, at the prices and costs that Backtrader's broker would charge."""

from collections.abc import Mapping

import numpy as np
import pandas as pd


def buy_and_hold(market: Mapping[str, pd.DataFrame], *, cash: float, fee: float, slippage: float) -> pd.Series:
    """The value at each close of `cash` split equally over aligned frames of bars.

    The first row is the bar of the decision, so each purchase is at the next open that had trades.
    """
    index = next(iter(market.values())).index
    value = np.full(len(index), float(cash))
    for bars in market.values():
        traded = bars["volume"].to_numpy()[1:] > 0 if "volume" in bars else np.ones(len(index) - 1, bool)
        if len(traded):
            entry, stake = 1 + int(traded.argmax()), cash / len(market)
            units = stake / (bars["open"].iat[entry] * (1 + slippage) * (1 + fee))
            value[entry:] += units * bars["close"].to_numpy()[entry:] - stake
    return pd.Series(value, index=index, name="benchmark")
