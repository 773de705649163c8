"""The record of a Backtrader run: value and holdings by bar, and every fill."""

from array import array
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from btdqn.analyzers.trades import holdings_after, rows_by_asset
from btdqn.feeds import to_nanoseconds
from btdqn.feeds.internals import feed_names


class Ledger(bt.Analyzer):
    """Gives `equity` and `deposits` (Series), `positions` (DataFrame by feed name), `fills` and `refused` (a count).

    A step is one call from Cerebro. Replay takes many steps for a bar, and the last one stands for it.
    """

    def start(self) -> None:
        self._steps = array("d")  # for each step: the bar's number, its time, the broker's value, the money paid in
        self._fills: list[tuple[int, int, float, float, float]] = []  # step, feed, size, price, fee
        self._refused = 0
        self._feed_numbers = {id(feed): number for number, feed in enumerate(self.datas)}
        self._clock = self.strategy.lines.datetime
        self._broker = broker = self.strategy.broker
        self._simulated = isinstance(broker, bt.brokers.BackBroker)
        self._shares, self._share_price = broker.fundshares, broker.fundvalue
        self._interest_paid = [0.0] * len(self.datas)  # by feed, on positions that were closed since

    def notify_fund(self, cash: float, value: float, fundvalue: float, shares: float) -> None:
        # In fund mode or not, `add_cash` buys shares at their last price.
        self._cash, self._value, self._deposit = cash, value, (shares - self._shares) * self._share_price

    def next(self) -> None:
        clock, broker = self._clock, self._broker
        by_hand = broker.getcash() - self._cash if self._simulated else 0.0  # `set_cash` in the strategy's `next`
        self._steps.extend((len(clock), clock[0], self._value + by_hand, self._deposit + by_hand))
        self._shares, self._share_price = broker.fundshares, broker.fundvalue

    def notify_order(self, order: bt.Order) -> None:
        self._refused += order.status in (order.Margin, order.Rejected)
        for part in order.executed.iterpending():
            fee, feed = part.comm, self._feed_numbers[id(order.data)]
            if part.closed and order.comminfo and order.comminfo.p.interest:
                # The broker adds a short's interest to the commission of the fill that covers it.
                fee = part.openedcomm + order.comminfo.getcommission(part.closed, part.price)
                self._interest_paid[feed] += part.comm - fee
            self._fills.append((len(self._steps) // 4, feed, part.size, part.price, fee))

    def stop(self) -> None:
        self.rets = self._analyse()
        # An optimisation pickles its analyzers, and these would take the broker and every feed along.
        self._clock = self._broker = None

    def get_analysis(self) -> dict[str, Any]:
        """The result; before the end, as in the strategy's own `stop`, the result so far."""
        return self.rets if getattr(self, "_clock", None) is None else self._analyse()

    def _analyse(self) -> dict[str, Any]:
        steps, last = self._bars()
        index = pd.DatetimeIndex(to_nanoseconds(steps[last, 1]).astype("datetime64[ns]"), name="time")
        names = self._names()
        step, feed, size, price, fee = np.array(self._fills).reshape(-1, 5).T
        bar = np.minimum(np.searchsorted(last, step), len(last) - 1)
        positions = {}
        for name, own in zip(names, rows_by_asset(feed, len(names)), strict=True):
            filled = np.cumsum(np.bincount(bar[own], minlength=len(index)))
            positions[name] = np.append(0.0, holdings_after(size[own]))[filled]
        assets = pd.Index(names).take(feed.astype(int))
        return {
            "equity": pd.Series(steps[last, 2], index=index, name="equity"),
            "deposits": pd.Series(np.diff(steps[:, 3].cumsum()[last], prepend=0), index=index, name="deposits"),
            "positions": pd.DataFrame(positions, index=index),
            "fills": pd.DataFrame({"time": index.take(bar), "asset": assets, "size": size, "price": price, "fee": fee}),
            "refused": self._refused,
        }

    def _bars(self) -> tuple[np.ndarray, np.ndarray]:
        """Every step, and the number of each bar's last one."""
        steps = np.array(self._steps).reshape(-1, 4)
        return steps, np.flatnonzero((np.diff(steps[:, :2], axis=0, append=np.inf) > 0).all(axis=1))

    def _names(self) -> list[str]:
        return [name or f"data{number}" for number, name in enumerate(feed_names(self.strategy))]
