"""The one step from values to orders, which the simulator, the strategy, `decide` and `paper` all take."""

from typing import Any

import numpy as np
from numba.extending import overload

from btdqn.rl_core.jit import OPTIONS, compiled
from btdqn.rl_core.market.panel import Tape
from btdqn.rl_core.portfolio import actions, allocation
from btdqn.rl_core.portfolio.account import Account, kept_of
from btdqn.rl_core.portfolio.costs import Costs
from btdqn.rl_core.portfolio.rules import AllocationRules, Forecast, Rules, Scratch

REDUCTIONS, NEW_SHORTS, NEW_LONGS = range(3)  # the rows of an array of orders, in the order in which they are sent


def size(*arguments: Any) -> Any:
    raise NotImplementedError("Only compiled code can call it.")


@overload(size, jit_options=OPTIONS)
def _size(
    rules: Any, costs: Any, tape: Any, row: Any, close: Any, account: Any, action: Any, forecast: Any, scratch: Any
) -> Any:
    """The type of the rules picks the sizing, so a run compiles only the one that its task needs."""
    return allocation.size if rules.instance_class is AllocationRules else actions.size


@compiled
def step(
    rules: Rules,
    costs: Costs,
    tape: Tape,
    row: int,
    close: np.ndarray,
    account: Account,
    action: int,
    forecast: Forecast,
    index: int,
    scratch: Scratch,
) -> int:
    """Decide at the `close` of a row, on the forecast of that `index`, for an account that is marked to that close.

    It writes the target and the orders into `scratch`, and returns the action that was taken.
    """
    own = Forecast(forecast.values[index], forecast.risk[index])
    action = size(rules, costs, tape, row, close, account, action, own, scratch)
    account.state.refused = False
    orders_for(account.units, scratch.target, scratch.orders)
    return action


@compiled
def orders_for(units: np.ndarray, target: np.ndarray, orders: np.ndarray) -> None:
    """Write the signed sizes that lead to the `target` into `orders` (3, assets).

    Sales come first because they pay for the purchases; a reversal is two orders so that its exit is never refused.
    """
    for asset, wanted in enumerate(target):
        kept = kept_of(units[asset], wanted)
        orders[REDUCTIONS, asset] = kept - units[asset]
        orders[NEW_SHORTS, asset] = wanted - kept if wanted < 0 else 0.0
        orders[NEW_LONGS, asset] = wanted - kept if wanted > 0 else 0.0


def in_sequence(orders: np.ndarray, sequence: np.ndarray) -> list[tuple[int, float]]:
    """The asset and the size of each order, as they are sent."""
    orders = orders[:, sequence]
    return list(zip(sequence[orders.nonzero()[1]].tolist(), orders[orders != 0].tolist(), strict=True))
