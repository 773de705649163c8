"""The user's own strategy, made to start on a given bar, to log its orders, and to size those that state no size."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import backtrader as bt

INVESTED = 0.95  # of the equity: the rest pays for the fee and a gap at the open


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
    ready: int | None = None  # the row on which all its feeds and indicators were warm
    orders: list[Placed] = field(default_factory=list)


def harnessed(kind: Any, row_of: Callable[[float], int], start: int, log: Log) -> Any:
    """A subclass whose indicators warm up from the first bar, and which does nothing before the row `start`."""
    starting = False

    def now(self: Any) -> int:
        """By the feeds, as the strategy's own clock is a bar behind while timers are called."""
        return row_of(max(times)) if (times := [feed.datetime[0] for feed in self.datas if len(feed)]) else 0

    def awake(self: Any) -> bool:
        return log.began is not None or now(self) >= start

    def begin(self: Any, *values: Any, **named: Any) -> None:
        self.setsizer(AllIn())
        kind.__init__(self, *values, **named)

    def nextstart(self: Any) -> None:
        nonlocal starting
        log.ready, starting = now(self), True
        self.next()

    def next_(self: Any) -> None:
        nonlocal starting
        if awake(self):
            method, starting = kind.nextstart if starting else kind.next, False
            log.began = now(self) if log.began is None else log.began
            method(self)

    def waiting(method: Callable[..., Any]) -> Callable[..., Any]:
        return lambda self, *values, **named: method(self, *values, **named) if awake(self) else None

    def logged(method: Callable[..., Any]) -> Callable[..., Any]:
        def place(self: Any, *values: Any, **named: Any) -> Any:
            if order := method(self, *values, **named):
                feed = next(number for number, feed in enumerate(self.datas) if feed is order.data)
                log.orders.append(Placed(now(self), feed, order.created.size, order.created.price))
            return order

        return waiting(place)

    subclass = type(kind)(kind.__name__, (kind,), {"__module__": __name__})
    methods = {
        "__init__": begin,
        "nextstart": nextstart,
        "next": next_,
        "buy": logged(kind.buy),
        "sell": logged(kind.sell),
    }
    for name, method in (
        methods | {name: waiting(getattr(kind, name)) for name in ("prenext", "notify_timer")}
    ).items():
        setattr(subclass, name, method)  # only now, as the metaclass of `SignalStrategy` would rename `next`
    return subclass
