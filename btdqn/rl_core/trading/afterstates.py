"""An account as a network sees it, and the arithmetic of the cost head.

Money sits in slots: the holdings of a task, or a portfolio's cash and assets. An *exposure* lists each slot's share
of the equity, then that share times how near it is to each limit that is on. The cost head's network gives one value
for each of these numbers, and Q = exposure after the trade . values - cost of the trade.
"""

import numpy as np

from btdqn.rl_core.market.prices import CLOSE
from btdqn.rl_core.trading.account import (
    CASH,
    HOLDING,
    PEAK,
    UNITS,
    buy_and_sell,
    cell,
    compiled,
    equity_of,
    forced_out,
    next_holding,
    strain,
)
from btdqn.rl_core.trading.tasks import Rules

TINY = 1e-300  # stands in for the equity of a ruined account, whose exposure no longer matters


@compiled
def add_limits(rules: Rules, account: np.ndarray, close: np.ndarray, slots: int, out: np.ndarray) -> None:
    """Fill in the limit terms of an exposure whose shares are set."""
    drawdown = 1 - max(equity_of(account, close), 0.0) / account[PEAK]
    for slot in range(slots):
        age = loss = 0.0
        if rules.piecemeal and slot > 0:
            age, loss = strain(rules, account, close, slot - 1, slot)
        elif not rules.piecemeal and slot == account[HOLDING]:
            age, loss = strain(rules, account, close, 0, len(close))
        term = slot
        for limit, used in (
            (rules.max_hold, age),
            (rules.stop_loss, max(loss, -2.0)),
            (rules.max_drawdown, drawdown / max(rules.max_drawdown, TINY)),
        ):
            if limit > 0:
                term += slots
                out[term] = out[slot] * used


@compiled
def expose(rules: Rules, account: np.ndarray, close: np.ndarray, out: np.ndarray) -> None:
    """Write the account's present exposure into `out`."""
    slots = len(close) + 1 if rules.piecemeal else len(rules.weights)
    for slot in range(slots):
        out[slot] = slot == account[HOLDING]
    if rules.piecemeal:
        equity = max(equity_of(account, close), TINY)
        out[0] = account[CASH] / equity
        for asset in range(len(close)):
            out[asset + 1] = account[cell(asset, UNITS)] * close[asset] / equity
    if len(out) > slots:
        add_limits(rules, account, close, slots, out)


@compiled
def menu(rules: Rules, account: np.ndarray, close: np.ndarray, target: np.ndarray, out: np.ndarray) -> None:
    """For each action, write the exposure after it and then minus its cost into a row of `out`."""
    assets, size = len(close), out.shape[1] - 1
    slots = assets + 1 if rules.piecemeal else len(rules.weights)
    forced, equity = forced_out(rules, account, close), equity_of(account, close)
    per_money = 1 / max(equity, TINY)
    for action in range(len(out)):
        if rules.piecemeal:
            buy_and_sell(rules, account, close, equity, forced, action, target)
            cash, turnover = 1.0, 0.0
            for asset in range(assets):
                out[action, asset + 1] = share = target[asset] * close[asset] * per_money
                cash -= share
                turnover += abs(target[asset] - account[cell(asset, UNITS)]) * close[asset] * per_money
            out[action, 0] = cash
        else:
            holding = next_holding(rules, account, action, forced)
            for slot in range(slots):
                out[action, slot] = slot == holding
            turnover = rules.turnover[int(account[HOLDING]), holding]
        out[action, size] = -rules.toll * turnover
        if size > slots:
            add_limits(rules, account, close, slots, out[action])


@compiled
def appraise(choices: np.ndarray, values: np.ndarray, q: np.ndarray) -> int:
    """Write the Q-values of a menu into `q`, and return the best action; of equals, the first."""
    best = 0
    for action in range(len(q)):
        total = choices[action, len(values)]
        for term in range(len(values)):
            total += choices[action, term] * values[term]
        q[action] = total
        if total > q[best]:
            best = action
    return best


@compiled
def expose_all(rules: Rules, bars: np.ndarray, rows: np.ndarray, accounts: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(rows)):
        expose(rules, accounts[index], bars[rows[index], CLOSE], out[index])


@compiled
def menu_all(
    rules: Rules, bars: np.ndarray, rows: np.ndarray, accounts: np.ndarray, target: np.ndarray, out: np.ndarray
) -> None:
    for index in range(len(rows)):
        menu(rules, accounts[index], bars[rows[index], CLOSE], target, out[index])
