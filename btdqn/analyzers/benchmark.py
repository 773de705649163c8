"""Buy-and-hold, and a universe's equal weights, at the prices and costs that Backtrader's broker would charge."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from btdqn.rl_core.market.panel import CLOSE, DELISTED, OPEN, Panel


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


def equal_weights(
    prices: Panel, *, cash: float, fees: np.ndarray, slippage: float, price_limit: float | None
) -> np.ndarray:
    """The value at each close of equal parts of the eligible assets, all in. For a fixed set it is `buy_and_hold`.

    An asset that leaves the set is sold, and the parts are restored on a month's first bar if the set has changed.
    """
    months, ended = prices.times.astype("M8[ns]").astype("M8[M]"), prices.status == DELISTED
    leaving, month_begins = ended | (prices.tradable & ~prices.members), np.append(True, months[1:] != months[:-1])
    eventful = month_begins | np.append(True, (leaving[1:] != leaving[:-1]).any(axis=1))
    (units, owed), value = np.zeros((2, len(prices.names))), np.full(len(prices), float(cash))
    changed, pending = True, False
    for row in range(len(prices) - 1):
        if eventful[row] or pending:
            close, open_, tradable = prices.bars[row, CLOSE], prices.bars[row + 1, OPEN], prices.tradable[row + 1]
            moves = (open_ / close - 1) / (price_limit or np.inf)
            can_sell, can_buy = ended[row] | (tradable & (moves > -1)), tradable & (moves < 1)
            bid = np.where(ended[row], close, open_ * (1 - slippage)) * (1 - fees)
            changed |= bool((units + owed)[leaving[row]].any())
            sold, owed = units * (leaving[row] & can_sell), owed * ~leaving[row]
            cash, units = cash + sold @ bid, units - sold
            parts = prices.candidates[row] & (prices.tradable[row] | (units == 0))  # a halted holding stays as it is
            if month_begins[row] and parts.any() and (changed or not (units + owed)[parts].all()):
                part = (cash + (units * open_)[parts].sum()) / parts.sum()
                excess = np.maximum(units - part / open_, 0) * (parts & can_sell)
                cash, units, changed = cash + excess @ bid, units - excess, False
                owed = np.maximum(part - units * open_, 0) * parts
                owed *= cash / (owed.sum() or 1.0)
            spent = owed * can_buy  # what cannot be bought yet waits with its money
            cash, units, owed = cash - spent.sum(), units + spent / (open_ * (1 + slippage) * (1 + fees)), owed - spent
            pending = bool(owed.any() or units[leaving[row]].any())
        value[row + 1] = cash + units @ prices.bars[row + 1, CLOSE]
    return value
