"""From any target to orders: the one path that the simulator and the Backtrader strategy share."""

import numpy as np

from btdqn.rl_core.jit import compiled
from btdqn.rl_core.trading.account import UNITS, cell

REDUCTIONS, NEW_SHORTS, NEW_LONGS = range(3)  # the rows of an array of orders, in the order in which they are sent


@compiled
def in_lots(units: float, lot: float) -> float:
    return np.trunc(units / lot) * lot if lot > 0 else units


@compiled
def kept_of(held: float, wanted: float) -> float:
    """The part of a position that stays as it is."""
    return 0.0 if held * wanted <= 0 else held if abs(held) < abs(wanted) else wanted


@compiled
def fills_at_open(size: float, open_: float, last_close: float, price_limit: float) -> bool:
    """Nothing is bought at an open that is limit up, or sold at one that is limit down."""
    return not 0 < price_limit <= np.sign(size) * (open_ / last_close - 1) + 1e-12


@compiled
def orders_for(account: np.ndarray, target: np.ndarray, orders: np.ndarray) -> bool:
    """Write the signed sizes that lead to the `target` units into `orders` (3, assets), and say if there are any.

    Sales come first because they pay for the purchases; a reversal is two orders so that its exit is never refused.
    """
    trades = False
    for asset, wanted in enumerate(target):
        held = account[cell(asset, UNITS)]
        kept = kept_of(held, wanted)
        orders[REDUCTIONS, asset] = kept - held
        orders[NEW_SHORTS, asset] = wanted - kept if wanted < 0 else 0.0
        orders[NEW_LONGS, asset] = wanted - kept if wanted > 0 else 0.0
        trades |= wanted != held
    return trades
