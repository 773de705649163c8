"""The broker of a paper run. Another one is a class with the same `execute`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from btdqn.rl_core.execution.fills import FILL, fill_orders
from btdqn.rl_core.execution.step import orders_for
from btdqn.rl_core.portfolio.account import Account
from btdqn.studies.terms.trading import Terms


class Execution(NamedTuple):
    fills: list[dict[str, Any]]  # asset, size, price and fee
    refused: int  # orders that the cash did not cover


class SimulatedBroker:
    """Fills as a backtest does."""

    def execute(
        self, terms: Terms, row: int, account: Account, orders: Sequence[dict[str, Any]], sequence: np.ndarray
    ) -> Execution:
        """Bring the account to the bar of `row`, with the orders of the close before, sent in this sequence."""
        names = terms.market.names
        numbers = {name: asset for asset, name in enumerate(names)}
        target = account.units.copy()
        for order in orders:
            target[numbers[order["asset"]]] += order["size"]
        sizes = np.empty((3, len(names)))
        orders_for(account.units, target, sizes)
        log = np.empty(2 * len(names), FILL)
        log = log[: fill_orders(terms.costs, terms.market.prices.tape, row - 1, account, sizes, sequence, log)]
        fills = [
            {"asset": names[asset], "size": size, "price": price, "fee": fee}
            for _, asset, size, price, fee in log[~np.isnan(log["price"])].tolist()
        ]
        return Execution(fills, len(log) - len(fills))
