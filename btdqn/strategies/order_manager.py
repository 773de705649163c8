"""Between a strategy and its broker: reads the real account, and places the orders for a target."""

import math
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
        self.foreign: dict[int, float] = {}  # by asset, the units that it had before other orders than ours moved them
        self._expected = self.units.copy()  # after our own fills
        self._filled: dict[int, float] = {}  # what of each pending order that counts
        self._placed: set[int] = set()
        self._numbers = {id(feed): asset for asset, feed in enumerate(feeds)}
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

    def withhold_fills(self, can_fill: Callable[[int, float], bool]) -> None:
        """Have a simulated broker fill our orders only where `can_fill(asset, size)`, until `release_fills`."""
        self._filler = self.broker.p.filler

        def filler(order: bt.Order, price: float, ago: int) -> float:
            if id(order) in self._placed and not can_fill(self._numbers[id(order.data)], order.created.size):
                self._withheld.append(order)
                return 0.0
            return self._filler(order, price, ago) if self._filler else abs(order.executed.remsize)

        self.broker.set_filler(filler)

    def release_fills(self) -> None:
        self.broker.set_filler(self._filler)

    def costs(self, close: np.ndarray, equity: float) -> tuple[np.ndarray, float]:
        """The broker's commission by asset, and its slippage, on an order for all the equity, as fractions of it.

        The commission is the mean of a purchase's and a sale's, since a tax may fall on one of them.
        """
        value, slippage = max(equity, 1e-6), 0.0
        fees = [
            sum(self.broker.getcommissioninfo(feed).getcommission(side * value / price, price) for side in (1, -1))
            / (2 * value)
            for feed, price in zip(self.feeds, close.tolist(), strict=True)
        ]
        if self.simulated and self.broker.p.slip_open:
            cheapest = min(price for feed, price in zip(self.feeds, close.tolist(), strict=True) if len(feed))
            slippage = self.broker.p.slip_perc or self.broker.p.slip_fixed / cheapest
        return np.round(fees, 14), slippage

    def sync(self, weights: np.ndarray, lapse: bool = False) -> bool:
        """Copy the broker's positions into the account, and say whether no order is pending.

        With `lapse`, a simulated broker's orders lapse also where their feed had no bar.
        Orders are polled, so that a subclass may have a `notify_order` of its own.
        """
        if self.orders:
            for order in self.orders if lapse and self.simulated else self._withheld:
                if order.alive():
                    self.broker.cancel(order)
            self._withheld = []
            for order in self.orders:
                self._expected[self._numbers[id(order.data)]] += order.executed.size - self._filled.pop(order.ref, 0.0)
                if order.alive():
                    self._filled[order.ref] = order.executed.size
                elif order.status != order.Completed:
                    self.account[REFUSED] = 1
                    self.refused += order.status in (order.Margin, order.Rejected)
            self.orders = [order for order in self.orders if order.alive()]
            self._placed = set(map(id, self.orders))
        position_of, foreign = self.broker.getposition, False
        # Asking the simulated broker for a position makes it value that feed on every bar, even before its first.
        for feed in list(self.broker.positions) if self.simulated else self.feeds:
            if (asset := self._numbers.get(id(feed))) is None:
                continue
            position, expected = position_of(feed), self._expected[asset]
            if position.size != self.units[asset]:
                self.units[asset] = self.account[ASSETS + 3 * asset + UNITS] = position.size
                self.account[ASSETS + 3 * asset + ENTRY] = position.price
            if position.size != expected:
                self._expected[asset] = position.size
                if not math.isclose(position.size, expected):
                    self.foreign[asset], foreign = expected, True
        if foreign:
            self.recognise(weights, self.units)
        return not self.orders

    def recognise(self, weights: np.ndarray, units: Sequence[float]) -> None:
        """Name the holding that units amount to, where they are not the agent's own doing."""
        for holding in np.flatnonzero((np.sign(weights) == np.sign(units)).all(axis=1)):
            self.account[HOLDING] = holding

    def send(self, target: np.ndarray, sequence: np.ndarray, has_ended: Callable[[int], bool]) -> None:
        """Place the orders that lead to the `target` units. An asset that `has_ended` is closed at its last close."""
        orders = np.empty((3, len(target)))
        orders_for(self.account, target, orders)
        orders = orders[:, sequence]
        for asset, size in zip(sequence[orders.nonzero()[1]].tolist(), orders[orders != 0].tolist(), strict=True):
            feed, place = self.feeds[asset], self.strategy.buy if size > 0 else self.strategy.sell
            if self.simulated and has_ended(asset):
                # No bar will come to fill a market order. A historical one fills at its own price.
                order = place(
                    data=feed,
                    size=abs(size),
                    price=feed.close[0],
                    exectype=bt.Order.Historical,
                    histnotify=True,
                    **self.options,
                )
            else:
                order = place(data=feed, size=abs(size), **self.options)
                self._placed.add(id(order))
            self.orders.append(order)
            if feed.resampling and not feed.replaying:
                clear_ticks(feed)
