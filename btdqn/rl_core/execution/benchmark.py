"""The benchmark's value: equal weights, traded by sums of money so that no cash is left over."""

import numpy as np

from btdqn.rl_core.execution.fills import price_of
from btdqn.rl_core.jit import compiled
from btdqn.rl_core.market.panel import CLOSE, Panel, Tape
from btdqn.rl_core.portfolio import equal_weights
from btdqn.rl_core.portfolio.account import TINY, Account, equity_of
from btdqn.rl_core.portfolio.costs import Costs, commission, fee_rate
from btdqn.rl_core.portfolio.status import TO_SELL, read_status


def benchmark_values(prices: Panel, costs: Costs, cash: float, first: int = 0) -> np.ndarray:
    """At each close from the row `first` on, which is the bar of the first decision."""
    values = np.full(len(prices) - first, float(cash))
    account = Account.new(len(prices.names), cash)
    _hold(costs, prices.tape, first, account, np.empty(len(prices.names), np.int8), values)
    return values


@compiled
def _hold(costs: Costs, tape: Tape, first: int, account: Account, status: np.ndarray, values: np.ndarray) -> None:
    for row in range(first, len(tape.times) - 1):
        close = tape.bars[row, CLOSE]
        read_status(tape, row, account, status)
        if equal_weights.is_due(tape, row, account, status):
            equal_weights.restore(account, close, status, equal_weights.equal_part(account, close, status))
        _buy(costs, tape, row, account, _sell(costs, tape, row, account, status))
        values[row + 1 - first] = equity_of(account, tape.bars[row + 1, CLOSE])


@compiled
def _sell(costs: Costs, tape: Tape, row: int, account: Account, status: np.ndarray) -> bool:
    """Make the sales that can be made, and say whether any has to wait."""
    waiting = False
    for asset, units in enumerate(account.units):
        excess = max(-account.pending[asset], 0.0) / tape.bars[row, CLOSE, asset]
        size = -units if status[asset] == TO_SELL else -min(units, excess)
        if not size:
            continue
        price = price_of(costs, tape, row, asset, size)
        if np.isnan(price):
            waiting = True
            continue
        account.state.cash -= size * price + commission(costs, row, asset, size, price)
        account.units[asset] += size
        account.pending[asset] = 0.0
    return waiting


@compiled
def _buy(costs: Costs, tape: Tape, row: int, account: Account, sales_to_come: bool) -> None:
    """Share the cash out over the pending purchases. One that cannot be made yet waits with its money."""
    needed = TINY
    for money in account.pending:
        needed += max(money, 0.0)
    scale = min(1.0, max(account.state.cash, 0.0) / needed)
    for asset, money in enumerate(account.pending):
        if money <= 0:
            continue
        if not sales_to_come:
            account.pending[asset] = scale * money
        price = price_of(costs, tape, row, asset, 1.0)
        if not np.isnan(price):
            account.units[asset] += scale * money / (price * (1 + fee_rate(costs, row, asset)))
            account.pending[asset] -= scale * money
            account.state.cash -= scale * money
