"""Between a strategy and its broker: reads the real account, and places the orders for a target."""

from collections.abc import Callable, Sequence

import backtrader as bt
import numpy as np

from btdqn.errors import SettingsError
from btdqn.feeds.internals import SKIP_SUBMIT_CHECK, clear_ticks
from btdqn.rl_core.trading.account import ASSETS, ENTRY, HOLDING, REFUSED, UNITS, new_accounts
from btdqn.rl_core.trading.orders import orders_for


class OrderManager:
    def __init__(self, strategy: bt.Strategy, feeds: Sequence[bt.AbstractDataBase]) -> None:
        self.strategy, self.broker, self.feeds = strategy, strategy.broker, feeds
        self.account = new_accounts(1, len(feeds), 0.0)[0]
        self.units, self.refused = [0.0] * len(feeds), 0
        self.orders: list[bt.Order] = []
        self._placed: set[int] = set()
        self._withheld: list[bt.Order] = []
        self.simulated = isinstance(self.broker, bt.brokers.BackBroker)
        self.options = SKIP_SUBMIT_CHECK if self.simulated else {}
        for feed in feeds:
            scheme = self.broker.getcommissioninfo(feed)
            if not scheme.stocklike or scheme.p.mult != 1:
                raise SettingsError(
                    "The broker has a futures-style commission (margin, mult, or commtype without stocklike=True), "
                    "and agents size their orders for stocks and coins. Use broker.setcommission(commission=0.001)."
                )

    def withhold_fills(self, is_open: Callable[[int], bool]) -> None:
        """Have a simulated broker fill our orders only while their asset `is_open`, until `release_fills`."""
        self._filler, numbers = self.broker.p.filler, {id(feed): asset for asset, feed in enumerate(self.feeds)}

        def filler(order: bt.Order, price: float, ago: int) -> float:
            if id(order) in self._placed and not is_open(numbers[id(order.data)]):
                self._withheld.append(order)
                return 0.0
            return self._filler(order, price, ago) if self._filler else abs(order.executed.remsize)

        self.broker.set_filler(filler)

    def release_fills(self) -> None:
        self.broker.set_filler(self._filler)

    def costs(self, close: np.ndarray, equity: float) -> tuple[float, float]:
        """The broker's commission and slippage on an order for all the equity, as fractions of it.

        The commission is the mean of a purchase's and a sale's, since a tax may fall on one of them.
        """
        value, slippage = max(equity, 1e-6), 0.0
        fee = max(
            sum(self.broker.getcommissioninfo(feed).getcommission(side * value / price, price) for side in (1, -1))
            / (2 * value)
            for feed, price in zip(self.feeds, close.tolist(), strict=True)
        )
        if self.simulated and self.broker.p.slip_open:
            slippage = self.broker.p.slip_perc or self.broker.p.slip_fixed / close.min()
        return round(fee, 14), slippage

    def sync(self, weights: np.ndarray) -> bool:
        """Copy the broker's positions into the account, and say whether no order is pending.

        Orders are polled, so that a subclass may have a `notify_order` of its own.
        """
        ours = bool(self.orders)
        if ours:
            while self._withheld:  # an order that cannot fill lapses
                self.broker.cancel(self._withheld.pop())
            for order in self.orders:
                if not order.alive() and order.status != order.Completed:
                    self.account[REFUSED] = 1
                    self.refused += order.status in (order.Margin, order.Rejected)
            self.orders = [order for order in self.orders if order.alive()]
            self._placed = set(map(id, self.orders))
        position_of = self.broker.getposition
        for asset, feed in enumerate(self.feeds):
            position = position_of(feed)
            if position.size != self.units[asset]:
                self.units[asset] = self.account[ASSETS + 3 * asset + UNITS] = position.size
                self.account[ASSETS + 3 * asset + ENTRY] = position.price
                if not ours:
                    self.recognise(weights, [position_of(feed).size for feed in self.feeds])
        return not self.orders

    def recognise(self, weights: np.ndarray, units: Sequence[float]) -> None:
        """Name the holding that units amount to, where they are not the agent's own doing."""
        for holding in np.flatnonzero((np.sign(weights) == np.sign(units)).all(axis=1)):
            self.account[HOLDING] = holding

    def send(self, target: np.ndarray) -> None:
        """Place the orders that lead to the `target` units."""
        orders = np.empty((3, len(target)))
        orders_for(self.account, target, orders)
        for sizes in orders.tolist():
            for feed, size in zip(self.feeds, sizes, strict=True):
                if size:
                    place = self.strategy.buy if size > 0 else self.strategy.sell
                    self.orders.append(place(data=feed, size=abs(size), **self.options))
                    self._placed.add(id(self.orders[-1]))
                    if feed.resampling and not feed.replaying:
                        clear_ticks(feed)
