"""What a decision can do with each asset."""

import numpy as np

from btdqn.rl_core.jit import compiled
from btdqn.rl_core.market.panel import DELISTED, HALTED, LISTED, Tape
from btdqn.rl_core.portfolio.account import Account

FROZEN = 0  # it had no trades, so any position stays as it is
WAITING = 1  # it is eligible and not held, but had no trades
TO_SELL = 2  # it is not eligible, or is delisted
BUYABLE = 3


@compiled
def read_status(tape: Tape, row: int, account: Account, status: np.ndarray) -> None:
    for asset in range(len(status)):
        if tape.tradable[row, asset] and tape.eligible[row, asset]:
            status[asset] = BUYABLE
        elif tape.tradable[row, asset] or tape.listing[row, asset] == DELISTED:
            status[asset] = TO_SELL
        elif is_candidate(tape, row, asset) and not account.units[asset]:
            status[asset] = WAITING
        else:
            status[asset] = FROZEN


@compiled
def is_candidate(tape: Tape, row: int, asset: int) -> bool:
    """Whether it is eligible and listed, though perhaps halted."""
    return tape.eligible[row, asset] and tape.listing[row, asset] in (LISTED, HALTED)


@compiled
def is_open(tape: Tape, row: int) -> bool:
    """Whether at least half of the eligible assets traded. A weekend on which only coins do is no trading day."""
    balance = 0
    for asset in range(tape.tradable.shape[1]):
        if is_candidate(tape, row, asset):
            balance += 1 if tape.tradable[row, asset] else -1
    return balance >= 0


@compiled
def count_of(status: np.ndarray, kind: int) -> int:
    count = 0
    for own in status:
        count += own == kind
    return count
