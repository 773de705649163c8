"""Sizing for `portfolio`: an action buys (1), sells (-1) or keeps (0) each asset. The slots are cash and each asset."""

import numpy as np

from btdqn.rl_core.jit import compiled
from btdqn.rl_core.portfolio.account import TINY, Account, equity_of
from btdqn.rl_core.portfolio.costs import Costs, in_lots
from btdqn.rl_core.portfolio.rules import Rules, spendable

SMALLEST_BUY = 0.01  # of the equity: a portfolio would otherwise spend its leftover cash in ever smaller orders


@compiled
def target(
    rules: Rules, costs: Costs, row: int, close: np.ndarray, account: Account, action: int, forced: int, out: np.ndarray
) -> None:
    """Sell whole positions, then split the cash equally over the buys."""
    cash = account.state.cash
    buys = 0
    for asset in range(len(close)):
        out[asset] = account.units[asset]
        if rules.moves[action, asset] < 0 or forced >> asset & 1:
            cash += out[asset] * close[asset]
            out[asset] = 0.0
        elif rules.moves[action, asset] > 0:
            buys += 1
    if not buys:
        return
    largest = rules.limits.max_position * equity_of(account, close)
    share = spendable(rules, costs, row, rules.headroom)
    for asset in range(len(close)):
        if rules.moves[action, asset] > 0 and not forced >> asset & 1:
            spend = min(cash / buys, largest - out[asset] * close[asset])
            if spend > (0.0 if costs.lot > 0 else SMALLEST_BUY * largest):
                out[asset] += in_lots(costs, spend * share / close[asset])


@compiled
def afterstate(account: Account, close: np.ndarray, units: np.ndarray, out: np.ndarray) -> float:
    """Write each slot's share once the account holds `units`, and return the turnover."""
    per_money = 1 / max(equity_of(account, close), TINY)
    turnover = 0.0
    out[0] = 1.0
    for asset in range(len(close)):
        out[asset + 1] = units[asset] * close[asset] * per_money
        out[0] -= out[asset + 1]
        turnover += abs(units[asset] - account.units[asset]) * close[asset] * per_money
    return turnover
