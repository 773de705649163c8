"""Between a strategy and its broker: reads the real account, and places the orders for a target."""

import math
from collections.abc import Callable, Sequence

import backtrader as bt
import numpy as np

from btdqn.errors import SettingsError
from btdqn.feeds.internals import accept_unchecked, clear_ticks
from btdqn.rl_core.execution.step import in_sequence, orders_for
from btdqn.rl_core.portfolio.account import Account
from btdqn.rl_core.portfolio.holdings import recognise
from btdqn.rl_core.portfolio.rules import Rules


def at_last_close(feed: bt.AbstractDataBase) -> dict[str, object]:
    """An order's keywords for a delisted asset. No bar will fill a market order; a historical one has its own price."""
    return {"price": feed.close[0], "exectype": bt.Order.Historical, "histnotify": True}


class OrderManager:
    def __init__(self, strategy: bt.Strategy, feeds: Sequence[bt.AbstractDataBase]) -> None:
        self.strategy = strategy
        self.broker = strategy.broker
        self.feeds = feeds
        self.simulated = isinstance(self.broker, bt.brokers.BackBroker)
        self.account = Account.new(len(feeds))
        self.units = [0.0] * len(feeds)  # the broker's
        self.refused = 0
        self.orders: list[bt.Order] = []
        self.foreign: dict[int, float] = {}  # by asset, the units that it had before other orders than ours moved them
        self._expected = self.units.copy()  # after our own fills
        self._filled: dict[int, float] = {}  # what of each pending order that counts
        self._placed: set[int] = set()
        self._numbers = {id(feed): asset for asset, feed in enumerate(feeds)}
        self._withheld: list[bt.Order] = []
        self._filler = self.broker.p.filler if self.simulated else None
        for feed in feeds:
            scheme = self.broker.getcommissioninfo(feed)
            if not scheme.stocklike or scheme.p.mult != 1:
                raise SettingsError(
                    "The broker has a futures-style commission (margin, mult, or commtype without stocklike=True), "
                    "and agents size their orders for stocks and coins. Use broker.setcommission(commission=0.001)."
                )

    def withhold_fills(self, can_fill: Callable[[int, float], bool]) -> None:
        """Have a simulated broker fill our orders only where `can_fill(asset, size)`, until `release_fills`."""

        def filler(order: bt.Order, price: float, ago: int) -> float:
            if id(order) in self._placed and not can_fill(self._numbers[id(order.data)], order.created.size):
                self._withheld.append(order)
                return 0.0
            return self._filler(order, price, ago) if self._filler else abs(order.executed.remsize)

        self.broker.set_filler(filler)

    def release_fills(self) -> None:
        self.broker.set_filler(self._filler)

    def rates(self, close: np.ndarray, equity: float) -> tuple[np.ndarray, float]:
        """The broker's commission by asset, and its slippage, on an order for all the equity, as fractions of it.

        The commission is the mean of a purchase's and a sale's, since a tax may fall on one of them.
        """
        value = max(equity, 1e-6)
        fees = [
            sum(self.broker.getcommissioninfo(feed).getcommission(side * value / price, price) for side in (1, -1))
            / (2 * value)
            for feed, price in zip(self.feeds, close.tolist(), strict=True)
        ]
        slippage = 0.0
        if self.simulated and self.broker.p.slip_open:
            cheapest = min(price for feed, price in zip(self.feeds, close.tolist(), strict=True) if len(feed))
            slippage = self.broker.p.slip_perc or self.broker.p.slip_fixed / cheapest
        return np.round(fees, 14), slippage

    def sync(self, rules: Rules, lapse: bool = False) -> bool:
        """Copy the broker's positions into the account, and say whether no order is pending.

        With `lapse`, a simulated broker's orders lapse also where their feed had no bar.
        """
        if self.orders:
            self._poll(self.orders if lapse and self.simulated else self._withheld)
        account = self.account
        foreign = False
        # Asking the simulated broker for a position makes it value that feed on every bar, even before its first.
        for feed in list(self.broker.positions) if self.simulated else self.feeds:
            if (asset := self._numbers.get(id(feed))) is None:
                continue
            position = self.broker.getposition(feed)
            if position.size != self.units[asset]:
                self.units[asset] = account.units[asset] = position.size
                account.entry[asset] = position.price
                account.pending[asset] = 0.0
            if position.size != self._expected[asset]:
                if not math.isclose(position.size, self._expected[asset]):
                    self.foreign[asset] = self._expected[asset]
                    foreign = True
                self._expected[asset] = position.size
        if foreign:
            recognise(rules, account, np.array(self.units))
        return not self.orders

    def _poll(self, lapsed: list[bt.Order]) -> None:
        """Orders are polled, so that a subclass may have a `notify_order` of its own."""
        for order in lapsed:
            if order.alive():
                self.broker.cancel(order)
        self._withheld = []
        for order in self.orders:
            self._expected[self._numbers[id(order.data)]] += order.executed.size - self._filled.pop(order.ref, 0.0)
            if order.alive():
                self._filled[order.ref] = order.executed.size
            elif order.status != order.Completed:
                self.account.state["refused"] = True
                self.refused += order.status in (order.Margin, order.Rejected)
        self.orders = [order for order in self.orders if order.alive()]
        self._placed = set(map(id, self.orders))

    def send(self, target: np.ndarray, sequence: np.ndarray, has_ended: Callable[[int], bool]) -> None:
        """Place the orders that lead to the `target` units. An asset that `has_ended` is closed at its last close."""
        orders = np.empty((3, len(target)))
        orders_for(self.account.units, target, orders)
        for asset, size in in_sequence(orders, sequence):
            feed = self.feeds[asset]
            place = self.strategy.buy if size > 0 else self.strategy.sell
            if self.simulated and has_ended(asset):
                order = place(data=feed, size=abs(size), **at_last_close(feed))
            else:
                order = place(data=feed, size=abs(size))
                self._placed.add(id(order))
            if order is None:  # a subclass's own `buy` or `sell` may decline
                continue
            if self.simulated:
                accept_unchecked(self.broker)
            self.orders.append(order)
            if feed.resampling and not feed.replaying:
                clear_ticks(feed)
