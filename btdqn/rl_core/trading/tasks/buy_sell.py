"""Sizing for `portfolio`: an action buys (1), sells (-1) or keeps (0) each asset. The slots are cash and each asset."""

import numpy as np

from btdqn.rl_core.jit import compiled
from btdqn.rl_core.trading.account import CASH, TINY, UNITS, cell, equity_of
from btdqn.rl_core.trading.orders import in_lots
from btdqn.rl_core.trading.rules import Rules

SMALLEST_BUY = 0.01  # of the equity: a portfolio would otherwise spend its leftover cash in ever smaller orders


@compiled
def target(rules: Rules, account: np.ndarray, close: np.ndarray, action: int, forced: int, units: np.ndarray) -> None:
    """Sell whole positions, then split the cash equally over the buys."""
    cash, buys, largest = account[CASH], 0, rules.max_position * equity_of(account, close)
    for asset in range(len(close)):
        units[asset] = account[cell(asset, UNITS)]
        if rules.moves[action, asset] < 0 or forced >> asset & 1:
            cash += units[asset] * close[asset]
            units[asset] = 0.0
        elif rules.moves[action, asset] > 0:
            buys += 1
    for asset in range(len(close) if buys else 0):
        if rules.moves[action, asset] > 0 and not forced >> asset & 1:
            spend = min(cash / buys, largest - units[asset] * close[asset])
            if spend > (0.0 if rules.lot > 0 else SMALLEST_BUY * largest):
                units[asset] += in_lots(spend * (1 - rules.headroom) / close[asset], rules.lot)


@compiled
def shares(account: np.ndarray, close: np.ndarray, out: np.ndarray) -> None:
    equity = max(equity_of(account, close), TINY)
    out[0] = account[CASH] / equity
    for asset in range(len(close)):
        out[asset + 1] = account[cell(asset, UNITS)] * close[asset] / equity


@compiled
def afterstate(account: np.ndarray, close: np.ndarray, units: np.ndarray, out: np.ndarray) -> float:
    """Write each slot's share once the account holds `units`, and return the turnover."""
    per_money, turnover, out[0] = 1 / max(equity_of(account, close), TINY), 0.0, 1.0
    for asset in range(len(close)):
        out[asset + 1] = units[asset] * close[asset] * per_money
        out[0] -= out[asset + 1]
        turnover += abs(units[asset] - account[cell(asset, UNITS)]) * close[asset] * per_money
    return turnover
