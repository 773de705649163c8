"""Backtrader's broker in compiled arithmetic: what a bar does to an account and its orders."""

import numpy as np

from btdqn.rl_core.execution.step import REDUCTIONS
from btdqn.rl_core.jit import compiled
from btdqn.rl_core.market.panel import CLOSE, DAY, DELISTED, LISTED, OPEN, Panel, Tape
from btdqn.rl_core.portfolio.account import Account
from btdqn.rl_core.portfolio.costs import Costs, commission, fill_price, interest_on

# The price of an order that the cash did not cover is NaN.
FILL = np.dtype([("row", int), ("asset", int), ("size", float), ("price", float), ("fee", float)])


def cost_of(fills: np.ndarray, prices: Panel) -> np.ndarray:
    """All that each fill paid: its fee, and what its price was worse than the open."""
    return fills["fee"] + fills["size"] * (fills["price"] - prices.bars[fills["row"], OPEN, fills["asset"]])


@compiled
def price_of(costs: Costs, tape: Tape, row: int, asset: int, size: float) -> float:
    """Of an order that is sent at the close of `row`, or NaN if it lapses. A delisted asset goes at its last close."""
    if tape.listing[row, asset] == DELISTED:
        return tape.bars[row, CLOSE, asset]
    return fill_price(costs, tape, row, asset, size)


@compiled
def fill_orders(
    costs: Costs, tape: Tape, row: int, account: Account, orders: np.ndarray, sequence: np.ndarray, log: np.ndarray
) -> int:
    """Take an account from the close of `row` through the next bar. Returns how many fills it wrote to `log`."""
    _charge_interest(costs, tape, row + 1, account)
    state = account.state
    count = 0
    for kind in range(len(orders)):
        for asset in sequence:
            size = orders[kind, asset]
            if size == 0:
                continue
            price = price_of(costs, tape, row, asset, size)
            if np.isnan(price):  # the order lapses, and the next decision sizes anew
                state.refused = True
                continue
            fee = commission(costs, row, asset, size, price)
            cash = state.cash - size * price - fee
            if kind != REDUCTIONS and cash < 0:
                state.refused = True
                price = np.nan
            else:
                units = account.units[asset]
                if kind != REDUCTIONS:
                    account.entry[asset] = (account.entry[asset] * units + size * price) / (units + size)
                state.cash = cash
                account.units[asset] = units + size
                account.pending[asset] = 0.0
            fill = log[count]
            fill.row = row + 1
            fill.asset = asset
            fill.size = size
            fill.price = price
            fill.fee = fee
            count += 1
    return count


@compiled
def _charge_interest(costs: Costs, tape: Tape, row: int, account: Account) -> None:
    """Up to a bar. The interest of a halt is due when it ends."""
    for asset, units in enumerate(account.units):
        if units < 0 and tape.listing[row, asset] == LISTED:
            last = row - 1
            while last > 0 and tape.listing[last, asset] != LISTED:
                last -= 1
            days = tape.times[row] // DAY - tape.times[last] // DAY
            account.state.cash -= interest_on(costs, units, account.entry[asset], days)
