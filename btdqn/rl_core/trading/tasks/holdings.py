"""Sizing for `single`, `pairs` and `rotation`: an action names a holding, which is a row of weights."""

import numpy as np

from btdqn.rl_core.jit import compiled
from btdqn.rl_core.trading.account import HOLDING, REFUSED, UNITS, cell, equity_of
from btdqn.rl_core.trading.orders import in_lots
from btdqn.rl_core.trading.rules import FALLBACK, FLAT, KEEP, Rules


@compiled
def next_holding(rules: Rules, account: np.ndarray, action: int, forced: int) -> int:
    move = rules.fallback if action == FALLBACK else rules.moves[action, 0]
    return FLAT if forced else int(account[HOLDING]) if move == KEEP else move


@compiled
def target(rules: Rules, account: np.ndarray, close: np.ndarray, action: int, forced: int, units: np.ndarray) -> None:
    """What is held on keeps its units; a new holding, or one that was refused, is sized from the equity."""
    holding = next_holding(rules, account, action, forced)
    resize = forced > 0 or holding != account[HOLDING] or account[REFUSED] > 0
    headroom = rules.patient_headroom if action == FALLBACK and account[REFUSED] == 0 else rules.headroom
    budget = (1 - headroom) * max(equity_of(account, close), 0.0)
    for asset in range(len(close)):
        fresh = in_lots(rules.weights[holding, asset] * budget / close[asset], rules.lot)
        units[asset] = fresh if resize else account[cell(asset, UNITS)]
    account[HOLDING] = holding


@compiled
def shares(rules: Rules, holding: float, out: np.ndarray) -> None:
    for slot in range(rules.slots):
        out[slot] = slot == holding


@compiled
def afterstate(rules: Rules, account: np.ndarray, action: int, forced: int, out: np.ndarray) -> float:
    """Write each slot's share after an action, and return the turnover."""
    holding = next_holding(rules, account, action, forced)
    shares(rules, float(holding), out)
    return rules.turnover[int(account[HOLDING]), holding]
