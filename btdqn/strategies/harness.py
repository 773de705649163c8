"""The user's own strategy under an agent's rules, made to start on a given bar and to log its orders."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import backtrader as bt

from btdqn.feeds.internals import minimum_periods
from btdqn.rl_core.market.panel import DELISTED, UNLISTED
from btdqn.strategies.order_manager import at_last_close

INVESTED = 0.95  # of the equity: the rest pays for the fee and a gap at the open
MOST_BLANKS = 1000  # bars back that a strategy may read of a feed that has not begun


class AllIn(bt.sizers.FixedSize):
    """Backtrader's default of one unit cannot be set beside buy-and-hold."""

    params = (("stake", None),)
    used = False

    def _getsizing(self, comminfo: bt.CommInfoBase, cash: float, data: bt.AbstractDataBase, isbuy: bool) -> float:
        if self.p.stake is not None:
            return super()._getsizing(comminfo, cash, data, isbuy)
        self.used, broker = True, self.broker
        # With the orders on their way, so that `close(); buy()` opens a new position.
        coming = (o for o in (*broker.submitted, *broker.pending) if o and o.data is data and o.exectype == o.Market)
        held = broker.getposition(data).size + sum(order.executed.remsize for order in coming)
        if held and (held < 0) == isbuy:
            return abs(held)
        return INVESTED * broker.getvalue() / len(self.strategy.datas) / data.close[0]


class Placed(NamedTuple):
    row: int
    feed: int
    size: float
    price: float


@dataclass
class Log:
    began: int | None = None  # the row of its first `next`
    ready: int | None = None  # the row on which its feeds and indicators were warm, but for those that list later
    orders: list[Placed] = field(default_factory=list)


def harnessed(kind: Any, start: int, log: Log) -> Any:
    """A subclass for a `PanelBroker`. Its indicators warm up from the first bar. It acts from the row `start` on."""
    exits: dict[int, bt.Order] = {}  # by asset

    def awake(self: Any) -> bool:
        return log.began is not None or self.broker.row >= start

    def begin(self: Any, *values: Any, **named: Any) -> None:
        self.setsizer(AllIn())
        kind.__init__(self, *values, **named)

    def prenext(self: Any) -> None:
        if self.broker.row == 0:
            _blank_unlisted(self)
        if log.ready is not None or _is_warm(self):
            self.next()
        elif awake(self):
            kind.prenext(self)

    def next_(self: Any) -> None:
        log.ready = self.broker.row if log.ready is None else log.ready
        if not awake(self):
            return
        _close_what_has_left(self, exits)
        if log.began is None:
            log.began = self.broker.row
            kind.nextstart(self)
        else:
            kind.next(self)

    def waiting(method: Callable[..., Any]) -> Callable[..., Any]:
        return lambda self, *values, **named: method(self, *values, **named) if awake(self) else None

    def if_eligible(method: Callable[..., Any]) -> Callable[..., Any]:
        def place(self: Any, data: Any = None, *values: Any, **named: Any) -> Any:
            feed = self.getdatabyname(data) if isinstance(data, str) else self.data if data is None else data
            prices = self.broker.prices
            cell = self.broker.row, self.broker.asset_of(feed)
            allowed = prices.eligible[cell] and prices.listing[cell] not in (UNLISTED, DELISTED)
            return method(self, feed, *values, **named) if allowed and awake(self) else None

        return place

    def logged(method: Callable[..., Any]) -> Callable[..., Any]:
        def place(self: Any, *values: Any, **named: Any) -> Any:
            if order := method(self, *values, **named):
                asset = self.broker.asset_of(order.data)
                log.orders.append(Placed(self.broker.row, asset, order.created.size, order.created.price))
            return order

        return if_eligible(place)

    methods = {
        "__init__": begin,
        "prenext": prenext,
        "nextstart": lambda self: self.next(),
        "next": next_,
        "notify_timer": waiting(kind.notify_timer),
        "buy": logged(kind.buy),
        "sell": logged(kind.sell),
        "order_target_value": if_eligible(kind.order_target_value),
    }
    subclass = type(kind)(kind.__name__, (kind,), {"__module__": __name__})
    for name, method in methods.items():
        setattr(subclass, name, method)  # only now, as the metaclass of `SignalStrategy` would rename `next`
    return subclass


def _is_warm(strategy: bt.Strategy) -> bool:
    """Whether the feeds that are there from the start have the bars that their indicators need, or have ended."""
    broker = strategy.broker
    listing = broker.prices.listing
    return all(
        len(feed) >= period or listing[0, asset] == UNLISTED or listing[broker.row, asset] == DELISTED
        for feed, period in zip(strategy.datas, minimum_periods(strategy), strict=True)
        for asset in [broker.asset_of(feed)]
    )


def _blank_unlisted(strategy: bt.Strategy) -> None:
    """Before a preloaded feed begins, it and its indicators would give their last values. Have them give NaN."""
    for unlisted in (*strategy.datas, *strategy.getindicators()):
        for line in unlisted.lines if not len(unlisted) else ():
            if line is not getattr(unlisted.lines, "datetime", None):
                line.extend(size=MOST_BLANKS)


def _close_what_has_left(strategy: bt.Strategy, exits: dict[int, bt.Order]) -> None:
    """As for an agent, a delisted asset goes at its last close, and one that is no longer eligible at the next open."""
    broker = strategy.broker
    for feed, position in list(broker.positions.items()):
        asset = broker.asset_of(feed)
        ended = broker.prices.listing[broker.row, asset] == DELISTED
        if not position.size or (broker.prices.eligible[broker.row, asset] and not ended):
            continue
        if asset in exits and exits[asset].alive() and (exits[asset].exectype == bt.Order.Historical) == ended:
            continue
        for order in [order for order in broker.get_orders_open() if order.data is feed]:
            broker.cancel(order)
        place = broker.sell if position.size > 0 else broker.buy
        exits[asset] = place(strategy, feed, abs(position.size), **(at_last_close(feed) if ended else {}))
