"""Backtrader's broker on a panel's bars, charging what the cost model says and filling only where it can."""

from functools import partial
from typing import Any

import backtrader as bt

from btdqn.rl_core.market.panel import CLOSE, OPEN, Panel
from btdqn.rl_core.portfolio.costs import Costs, commission, is_limited


class ModelledCommission(bt.CommissionInfo):
    params = (("charge", None),)  # of a signed size and a price

    def _getcommission(self, size: float, price: float, pseudoexec: bool) -> float:
        return self.p.charge(float(size), float(price))

    def getvaluesize(self, size: float, price: float) -> float:
        return size * price if size else 0.0  # a feed that has not begun has no price


class PanelBroker(bt.brokers.BackBroker):
    """Its feeds are named like the panel's assets, and begin on the row `first`. Each step of Cerebro is one row."""

    def __init__(self, prices: Panel, costs: Costs, first: int) -> None:
        super().__init__()
        self.prices = prices
        self.costs = costs
        self.row = first - 1
        self._assets: dict[int, int] = {}
        self.set_slippage_perc(costs.slippage, slip_out=True)  # else it is capped at the bar's range
        self.set_filler(self._size_to_fill)

    def add_asset(self, feed: bt.AbstractDataBase, asset: int) -> None:
        self._assets[id(feed)] = asset
        scheme: Any = ModelledCommission  # Backtrader's metaclass takes the params
        charged = scheme(charge=partial(self._commission, asset), interest=self.costs.interest)
        self.addcommissioninfo(charged, name=self.prices.names[asset])

    def asset_of(self, feed: bt.AbstractDataBase) -> int:
        return self._assets[id(feed)]

    def next(self) -> None:
        self.row += 1
        super().next()

    def _commission(self, asset: int, size: float, price: float) -> float:
        return commission(self.costs, max(self.row - 1, 0), asset, size, price)

    def can_fill(self, asset: int, size: float, price: float | None = None) -> bool:
        """On this bar, at the open unless a `price` is given."""
        if not self.prices.tradable[self.row, asset]:
            return False
        price = price or self.prices.bars[self.row, OPEN, asset]
        last_close = self.prices.bars[self.row - 1, CLOSE, asset]
        return not (self.costs.price_limit and is_limited(self.costs, float(size), price, last_close))

    def _size_to_fill(self, order: bt.Order, price: float, ago: int) -> float:
        size = order.executed.remsize
        own_price = None if order.exectype == order.Market else price
        allowed = order.exectype == order.Historical or self.can_fill(self.asset_of(order.data), size, own_price)
        return abs(size) if allowed else 0.0
