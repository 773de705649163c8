"""What an action does under any task's sizing: its target, and its afterstate as a network sees it.

An *exposure* lists each slot's share of the equity, then that share times its usage of each limit that is on. An
*afterstate* is the exposure after an action's trade, followed by minus the cost of that trade.
"""

from typing import Any

import numpy as np
from numba.extending import overload

from btdqn.rl_core.jit import OPTIONS, compiled
from btdqn.rl_core.trading.account import HOLDING, PEAK, REFUSED, TINY, equity_of, forced_out, limit_usage
from btdqn.rl_core.trading.rules import BUY_SELL, FALLBACK, FLAT, GREEDY, TABULATED, AllocationRules, Rules
from btdqn.rl_core.trading.tasks import allocation, buy_sell, holdings


def act(rules: Any, account: Any, history: Any, close: Any, action: Any, values: Any, room: Any) -> Any:
    """Write the target into `room`, and return the action that was taken. `history` is the bars up to this one.

    Only compiled code can call it. The type of the rules picks the code, so a run compiles only what its task needs.
    """
    raise NotImplementedError


@overload(act, jit_options=OPTIONS)
def _act(rules: Any, account: Any, history: Any, close: Any, action: Any, values: Any, room: Any) -> Any:
    return allocation.act if rules.instance_class is AllocationRules else _choose


def _choose(rules: Any, account: Any, history: Any, close: Any, action: Any, values: Any, room: Any) -> Any:
    target, _, afterstates, q = room
    if action == TABULATED:
        action = int(values[int(account[HOLDING])])
    elif action < 0 and len(values) == afterstates.shape[1] - 1:
        afterstates_of(rules, account, close, target, afterstates)
        best = best_action(afterstates, values, q)
        action = best if action == GREEDY else action
    target_of(rules, account, close, action, target)
    return action


@compiled
def target_of(rules: Rules, account: np.ndarray, close: np.ndarray, action: int, target: np.ndarray) -> None:
    """Write the units that an action asks for into `target`."""
    forced = forced_out(rules, account, close)
    if rules.sizing == BUY_SELL and (forced > 0 or action != FALLBACK):
        buy_sell.target(rules, account, close, 0 if action == FALLBACK else action, forced, target)
        account[HOLDING] = FLAT  # no longer the equal weights that an agent without evidence holds
    else:
        holdings.target(rules, account, close, action, forced, target)
    account[REFUSED] = 0


@compiled
def exposure_of(rules: Rules, account: np.ndarray, close: np.ndarray, out: np.ndarray) -> None:
    if rules.sizing == BUY_SELL:
        buy_sell.shares(account, close, out)
    else:
        holdings.shares(rules, account[HOLDING], out)
    if len(out) > rules.slots:
        _add_limit_usage(rules, account, close, out)


@compiled
def afterstates_of(rules: Rules, account: np.ndarray, close: np.ndarray, target: np.ndarray, out: np.ndarray) -> None:
    """Write a row of `out` for each action. `target` is scratch space."""
    forced, size = forced_out(rules, account, close), out.shape[1] - 1
    for action in range(len(out)):
        if rules.sizing == BUY_SELL:
            buy_sell.target(rules, account, close, action, forced, target)
            turnover = buy_sell.afterstate(account, close, target, out[action])
        else:
            turnover = holdings.afterstate(rules, account, action, forced, out[action])
        out[action, size] = -rules.cost_rate * turnover
        if size > rules.slots:
            _add_limit_usage(rules, account, close, out[action])


@compiled
def best_action(afterstates: np.ndarray, values: np.ndarray, q: np.ndarray) -> int:
    """Write Q = exposure after the trade . values - cost into `q`, and return the best action; of equals, the first."""
    best = 0
    for action in range(len(q)):
        total = afterstates[action, len(values)]
        for term in range(len(values)):
            total += afterstates[action, term] * values[term]
        q[action] = total
        if total > q[best]:
            best = action
    return best


@compiled
def _add_limit_usage(rules: Rules, account: np.ndarray, close: np.ndarray, out: np.ndarray) -> None:
    """Fill in the limit terms of an exposure whose shares are set."""
    drawdown = 1 - max(equity_of(account, close), 0.0) / account[PEAK]
    for slot in range(rules.slots):
        position = slot - 1 if rules.sizing == BUY_SELL else 0 if slot == account[HOLDING] else -1
        age, loss = limit_usage(rules, account, close, position) if position >= 0 else (0.0, 0.0)
        term = slot
        for limit, used in (
            (rules.max_hold, age),
            (rules.stop_loss, max(loss, -2.0)),
            (rules.max_drawdown, drawdown / max(rules.max_drawdown, TINY)),
        ):
            if limit > 0:
                term += rules.slots
                out[term] = out[slot] * used
