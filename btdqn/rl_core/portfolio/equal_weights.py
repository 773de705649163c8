"""Equal parts of the eligible assets: the benchmark, and what an allocation holds without evidence.

An asset that leaves the set is sold at once. The parts are restored on a month's first trading day if the set has
changed, so for a fixed set this is buy-and-hold. A trade that cannot be made yet stays pending in the account.
"""

import numpy as np

from btdqn.rl_core.jit import compiled
from btdqn.rl_core.market.panel import Tape
from btdqn.rl_core.portfolio.account import Account
from btdqn.rl_core.portfolio.status import BUYABLE, FROZEN, TO_SELL, WAITING, count_of, is_open

NOW, NEXT_MONTH, NOT_DUE = range(3)  # an account's `rebalance`


@compiled
def is_due(tape: Tape, row: int, account: Account, status: np.ndarray) -> bool:
    """Note how the set has changed, and say whether the parts are to be restored on this bar."""
    state = account.state
    joined = invested = False
    for asset, own in enumerate(status):
        planned = account.units[asset] != 0 or account.pending[asset] != 0
        joined |= own in (BUYABLE, WAITING) and not planned
        invested |= account.units[asset] != 0
        if own == TO_SELL and planned:
            account.pending[asset] = 0.0
            state.rebalance = min(state.rebalance, NEXT_MONTH)
    month_begins = row > 0 and tape.months[row] != tape.months[row - 1]
    if month_begins and (joined or state.rebalance == NEXT_MONTH):
        state.rebalance = NOW
    return state.rebalance == NOW and (is_open(tape, row) or not invested)


@compiled
def equal_part(account: Account, close: np.ndarray, status: np.ndarray) -> float:
    """In money. A halted position stays as it is, and the others share the rest."""
    free = account.state.cash
    for asset, own in enumerate(status):
        value = account.units[asset] * close[asset]
        free += value - abs(value) if own == FROZEN else value
    return max(free, 0.0) / max(count_of(status, BUYABLE) + count_of(status, WAITING), 1)


@compiled
def restore(account: Account, close: np.ndarray, status: np.ndarray, part: float) -> None:
    """Make pending the trades that bring each eligible asset to a `part`."""
    for asset, own in enumerate(status):
        account.pending[asset] = part - account.units[asset] * close[asset] if own in (BUYABLE, WAITING) else 0.0
    account.state.rebalance = NOT_DUE
