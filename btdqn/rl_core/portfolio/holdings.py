"""Sizing for `single`, `pairs` and `rotation`: an action names a holding, which is a row of weights."""

import numpy as np

from btdqn.rl_core.jit import compiled
from btdqn.rl_core.portfolio.account import Account, equity_of
from btdqn.rl_core.portfolio.costs import Costs, in_lots
from btdqn.rl_core.portfolio.rules import FALLBACK, Rules, spendable
from btdqn.rl_core.portfolio.tasks import FLAT, KEEP


def recognise(rules: Rules, account: Account, units: np.ndarray) -> None:
    """Set the holding that some units amount to, where they are not the agent's own doing."""
    for holding in np.flatnonzero((np.sign(rules.weights) == np.sign(units)).all(axis=1)):
        account.state["holding"] = holding


@compiled
def next_holding(rules: Rules, account: Account, action: int, forced: int) -> int:
    if forced:
        return FLAT
    move = rules.fallback if action == FALLBACK else rules.moves[action, 0]
    return account.state.holding if move == KEEP else move


@compiled
def target(
    rules: Rules, costs: Costs, row: int, close: np.ndarray, account: Account, action: int, forced: int, out: np.ndarray
) -> None:
    """What is held on keeps its units; a new holding, or one that was refused, is sized from the equity."""
    state = account.state
    holding = next_holding(rules, account, action, forced)
    resize = forced or holding != state.holding or state.refused
    headroom = rules.first_headroom if action == FALLBACK and not state.refused else rules.headroom
    budget = spendable(rules, costs, row, headroom) * max(equity_of(account, close), 0.0)
    for asset in range(len(close)):
        fresh = in_lots(costs, rules.weights[holding, asset] * budget / close[asset])
        out[asset] = fresh if resize else account.units[asset]
    state.holding = holding


@compiled
def shares(rules: Rules, holding: int, out: np.ndarray) -> None:
    for slot in range(rules.slots):
        out[slot] = slot == holding


@compiled
def afterstate(rules: Rules, account: Account, action: int, forced: int, out: np.ndarray) -> float:
    """Write each slot's share after an action, and return the turnover."""
    holding = next_holding(rules, account, action, forced)
    shares(rules, holding, out)
    return rules.turnover[account.state.holding, holding]
