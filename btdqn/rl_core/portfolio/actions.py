"""Sizing for the tasks that choose among a few actions: the best one, its target, and what a network sees of it.

An *exposure* lists each slot's share of the equity, then that share times its usage of each limit that is on. An
*afterstate* is the exposure after an action's trade, followed by minus the cost of that trade.
"""

from typing import Any

import numpy as np

from btdqn.rl_core.jit import compiled
from btdqn.rl_core.portfolio import buy_sell, holdings
from btdqn.rl_core.portfolio.account import TINY, Account, equity_of
from btdqn.rl_core.portfolio.costs import Costs
from btdqn.rl_core.portfolio.limits import forced_out, limit_usage
from btdqn.rl_core.portfolio.rules import FALLBACK, GREEDY, TABULATED, Rules
from btdqn.rl_core.portfolio.tasks import BUY_SELL, FLAT


def size(
    rules: Any, costs: Any, tape: Any, row: Any, close: Any, account: Any, action: Any, forecast: Any, scratch: Any
) -> Any:
    """Write the target into `scratch`, and return the action that was taken. `execution.step` compiles it."""
    values = forecast.values
    if action == TABULATED:
        action = int(values[account.state.holding])
    elif action < 0 and len(values) == scratch.afterstates.shape[1] - 1:
        afterstates_of(rules, costs, row, close, account, scratch.target, scratch.afterstates)
        best = _best_action(scratch.afterstates, values, scratch.q)
        action = best if action == GREEDY else action
    forced = forced_out(rules.limits, account, close, rules.legs)
    if rules.sizing == BUY_SELL and (forced or action != FALLBACK):
        buy_sell.target(rules, costs, row, close, account, max(action, 0), forced, scratch.target)
        account.state.holding = FLAT  # no longer the equal weights that an agent without evidence holds
    else:
        holdings.target(rules, costs, row, close, account, action, forced, scratch.target)
    return action


@compiled
def exposure_of(rules: Rules, close: np.ndarray, account: Account, out: np.ndarray) -> None:
    if rules.sizing == BUY_SELL:
        buy_sell.afterstate(account, close, account.units, out)
    else:
        holdings.shares(rules, account.state.holding, out)
    if len(out) > rules.slots:
        _add_limit_usage(rules, close, account, out)


@compiled
def afterstates_of(
    rules: Rules, costs: Costs, row: int, close: np.ndarray, account: Account, target: np.ndarray, out: np.ndarray
) -> None:
    """Write a row of `out` for each action. `target` is scratch space."""
    forced = forced_out(rules.limits, account, close, rules.legs)
    for action in range(len(out)):
        if rules.sizing == BUY_SELL:
            buy_sell.target(rules, costs, row, close, account, action, forced, target)
            turnover = buy_sell.afterstate(account, close, target, out[action])
        else:
            turnover = holdings.afterstate(rules, account, action, forced, out[action])
        out[action, -1] = -rules.learned_rate * turnover
        if out.shape[1] - 1 > rules.slots:
            _add_limit_usage(rules, close, account, out[action])


@compiled
def _best_action(afterstates: np.ndarray, values: np.ndarray, q: np.ndarray) -> int:
    """Write Q = exposure after the trade . values - cost into `q`, and return the best action; of equals, the first."""
    best = 0
    for action in range(len(q)):
        total = afterstates[action, -1]
        for term in range(len(values)):
            total += afterstates[action, term] * values[term]
        q[action] = total
        if total > q[best]:
            best = action
    return best


@compiled
def _add_limit_usage(rules: Rules, close: np.ndarray, account: Account, out: np.ndarray) -> None:
    """Fill in the limit terms of an exposure whose shares are set."""
    limits = rules.limits
    drawdown = 1 - max(equity_of(account, close), 0.0) / account.state.peak
    for slot in range(rules.slots):
        age = loss = 0.0
        if rules.sizing == BUY_SELL and slot > 0:
            age, loss = limit_usage(limits, account, close, slot - 1, rules.legs)
        elif rules.sizing != BUY_SELL and slot == account.state.holding:
            age, loss = limit_usage(limits, account, close, 0, rules.legs)
        term = slot
        for limit, used in (
            (limits.max_hold, age),
            (limits.stop_loss, max(loss, -2.0)),
            (limits.max_drawdown, drawdown / max(limits.max_drawdown, TINY)),
        ):
            if limit > 0:
                term += rules.slots
                out[term] = out[slot] * used
