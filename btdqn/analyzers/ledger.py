"""The record of a Backtrader run: value and holdings by bar, and every fill."""

from array import array
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from btdqn.analyzers.trades import holdings_after
from btdqn.feeds import to_nanoseconds
from btdqn.feeds.internals import feed_names


class Ledger(bt.Analyzer):
    """Gives `equity` (Series), `positions` (DataFrame by feed name), `fills` (DataFrame) and `refused` (a count).

    A step is one call from Cerebro. Replay takes many steps for a bar, and the last one stands for it.
    """

    def start(self) -> None:
        self._steps = array("d")  # for each step: the bar's number, its time, the broker's value
        self._fills: list[tuple[int, int, float, float, float]] = []  # step, feed, size, price, fee
        self._refused = 0
        self._feed_numbers = {id(feed): number for number, feed in enumerate(self.datas)}
        self._clock = self.strategy.lines.datetime
        self._value = self.strategy.broker.getvalue

    def next(self) -> None:
        clock = self._clock
        self._steps.extend((len(clock), clock[0], self._value()))

    def notify_order(self, order: bt.Order) -> None:
        self._refused += order.status in (order.Margin, order.Rejected)
        for part in order.executed.iterpending():
            fee = part.comm
            if part.closed and order.comminfo and order.comminfo.p.interest:
                # The broker adds a short's interest to the commission of the fill that covers it.
                fee = part.openedcomm + order.comminfo.getcommission(part.closed, part.price)
            self._fills.append((len(self._steps) // 3, self._feed_numbers[id(order.data)], part.size, part.price, fee))

    def stop(self) -> None:
        self.rets = self._analyse()
        # An optimisation pickles its analyzers, and these would take the broker and every feed along.
        self._clock = self._value = None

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
        for number, name in enumerate(names):
            own = feed == number
            filled = np.cumsum(np.bincount(bar[own], minlength=len(index)))
            positions[name] = np.append(0.0, holdings_after(size[own]))[filled]
        assets = pd.Index(names).take(feed.astype(int))
        return {
            "equity": pd.Series(steps[last, 2], index=index, name="equity"),
            "positions": pd.DataFrame(positions, index=index),
            "fills": pd.DataFrame({"time": index.take(bar), "asset": assets, "size": size, "price": price, "fee": fee}),
            "refused": self._refused,
        }

    def _bars(self) -> tuple[np.ndarray, np.ndarray]:
        """Every step, and the number of each bar's last one."""
        steps = np.array(self._steps).reshape(-1, 3)
        return steps, np.flatnonzero((np.diff(steps[:, :2], axis=0, append=np.inf) > 0).all(axis=1))

    def _names(self) -> list[str]:
        return [name or f"data{number}" for number, name in enumerate(feed_names(self.strategy))]
