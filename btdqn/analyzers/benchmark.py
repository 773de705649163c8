"""Buy-and-hold, and a universe's equal weights, at the prices and costs that Backtrader's broker would charge."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from btdqn.rl_core.market.prices import CLOSE, DELISTED, OPEN, Prices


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
    prices: Prices, *, cash: float, fees: np.ndarray, slippage: float, price_limit: float | None
) -> np.ndarray:
    """The value at each close of equal parts of the eligible assets, all in. For a fixed set it is `buy_and_hold`.

    An asset that leaves the set is sold, and the parts are restored on a month's first bar if the set has changed.
    """
    members, status, months = prices.members, prices.status, prices.times.astype("M8[ns]").astype("M8[M]")
    leaving, month_begins = (
        (status == DELISTED) | (prices.tradable & ~members),
        np.append(True, months[1:] != months[:-1]),
    )
    units, owed, value = np.zeros(len(prices.names)), np.zeros(len(prices.names)), np.full(len(prices), float(cash))
    changed, quiet = True, np.append(False, (leaving[1:] == leaving[:-1]).all(axis=1)) & ~month_begins
    sales = units > 0
    for row in range(len(prices) - 1):
        if not quiet[row] or owed.any() or sales.any():
            close, open_ = prices.bars[row, CLOSE], prices.bars[row + 1, OPEN]
            ended, moves = status[row] == DELISTED, (open_ / close - 1) / (price_limit or np.inf)
            bid = np.where(ended, close, open_ * (1 - slippage)) * (1 - fees)
            ask = open_ * (1 + slippage) * (1 + fees)
            can_sell, can_buy = (
                ended | (prices.tradable[row + 1] & (moves > -1)),
                prices.tradable[row + 1] & (moves < 1),
            )
            sales = leaving[row] & (units > 0)
            changed |= sales.any()
            cash += units[sales & can_sell] @ bid[sales & can_sell]
            units[sales & can_sell], owed[leaving[row]] = 0.0, 0.0
            if (
                month_begins[row]
                and (changed or (members[row] & (units == 0) & (owed == 0)).any())
                and members[row].any()
            ):
                part = (cash + (units * open_)[members[row]].sum()) / members[row].sum()
                excess = np.maximum(units - part / open_, 0) * (members[row] & can_sell)
                cash, units, changed = cash + excess @ bid, units - excess, False
                owed = np.maximum(part - units * open_, 0) * members[row]
                owed *= cash / (owed.sum() or 1.0)
            spent = owed * can_buy  # what cannot be bought yet waits with its money
            cash, units, owed = cash - spent.sum(), units + spent / ask, owed - spent
        value[row + 1] = cash + units @ prices.bars[row + 1, CLOSE]
    return value
