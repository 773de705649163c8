"""Any Backtrader strategy on a market's bars, at an agent's costs, and proved not to read later bars."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import backtrader as bt
import numpy as np

from btdqn.errors import DataError, SettingsError
from btdqn.feeds.clock import time_name
from btdqn.feeds.internals import parameters_of
from btdqn.rl_core.market.prices import FIELDS, VOLUME
from btdqn.settings import suggestion
from btdqn.studies.costs import Costs
from btdqn.studies.engines import Record, cerebro_on, record_of
from btdqn.studies.market import Market

INVESTED = 0.95  # of the equity, by orders that state no size: the rest pays for the fee and a gap at the open
PROOFS, BARS_AFTER = 4, 250  # of its first orders, each tried with so many other bars to follow

StrategyLike = type[bt.Strategy] | partial


def is_strategy(given: object) -> bool:
    kind = given.func if isinstance(given, partial) else given
    return isinstance(kind, type) and issubclass(kind, bt.Strategy)


class _AllIn(bt.sizers.FixedSize):
    """Backtrader's default of one unit cannot be set beside buy-and-hold."""

    params = (("stake", None),)
    used = False

    def _getsizing(self, comminfo: bt.CommInfoBase, cash: float, data: bt.AbstractDataBase, isbuy: bool) -> float:
        if self.p.stake is not None:
            return super()._getsizing(comminfo, cash, data, isbuy)
        self.used, held = True, self.broker.getposition(data).size
        if held and (held < 0) == isbuy:
            return abs(held)
        return INVESTED * self.broker.getvalue() / len(self.strategy.datas) / data.close[0]


@dataclass(frozen=True)
class OwnStrategy:
    name: str
    kind: Any
    params: dict[str, Any]

    @classmethod
    def of(cls, given: Any, params: Mapping[str, Any] | None = None, name: str | None = None) -> Self:
        """From a strategy's class, or a `functools.partial` of it."""
        if not is_strategy(given):
            raise SettingsError(f"A baseline is a subclass of backtrader.Strategy, not {given!r}.")
        kind, own = (given.func, given.keywords) if isinstance(given, partial) else (given, {})
        own, known = {**own, **(params or {})}, parameters_of(kind)
        for unknown in own.keys() - {*known, *inspect.signature(kind.__init__).parameters}:
            raise SettingsError(f"{kind.__name__} has no parameter {unknown!r}.{suggestion(unknown, known)}")
        shown = ", ".join(f"{key}={value}" for key, value in own.items() if isinstance(value, int | float | str))
        return cls(name or kind.__name__ + f"({shown})" * bool(shown), kind, own)

    def trade(self, market: Market, costs: Costs, start: int) -> tuple[Record, list[str]]:
        """Its record and notes. It is not called before the row `start`."""
        strategy = self._run(market, costs, start)
        first = self._first_row(strategy, market)
        self._prove(strategy, market, costs, start)
        sized = f"{self.name}'s orders that state no size were given {INVESTED:.0%} of the equity"
        sized += f", in equal parts for the {len(market.names):,} assets." if len(market.names) > 1 else "."
        return record_of(strategy, market, first, costs), [sized] * getattr(strategy.getsizer(), "used", False)

    def figures(self, market: Market, costs: Costs, start: int) -> dict[str, Any]:
        """From the row `start` on, whenever it begins."""
        return record_of(self._run(market, costs, start), market, start, costs).figures()

    def _run(self, market: Market, costs: Costs, start: int) -> bt.Strategy:
        cerebro, volumes = cerebro_on(market, 0, costs), market.prices.bars[:, VOLUME] > 0
        # After an asset's first volume, a bar without one had no trades.
        since = dict(zip(map(id, cerebro.datas), _first_volumes(cerebro, market, volumes), strict=True))

        def filler(order: bt.Order, price: float, ago: int) -> float:
            feed = order.data
            return abs(order.executed.remsize) * (
                feed.volume[ago] > 0 or market.row_at(feed.datetime[ago]) < since[id(feed)]
            )

        cerebro.broker.set_filler(filler)
        cerebro.addstrategy(_waiting(self.kind, market.row_at, start), **self.params)
        try:
            return cerebro.run()[0]
        except IndexError as error:
            raise DataError(
                f"{self.name} asked for a bar that is not there. Either it reads a later bar, as close[1] does, or "
                f"an indicator needs more than the {len(market):,} bars."
            ) from error

    def _first_row(self, strategy: bt.Strategy, market: Market) -> int:
        began = getattr(strategy, "first_decision", None) or strategy.btdqn_began
        first = min([market.row_at(began) if began else len(market), *(row for row, *_ in _orders(strategy, market))])
        if first > len(market) - 2:
            raise DataError(f"{self.name} never got to trade on these {len(market):,} bars. Give a longer history.")
        return first

    def _prove(self, strategy: bt.Strategy, market: Market, costs: Costs, start: int) -> None:
        """Its orders up to a bar must be the same whatever comes after it."""
        orders = _orders(strategy, market)
        ready = market.row_at(strategy.btdqn_ready) if strategy.btdqn_ready else len(market)
        for row in sorted({row for row, *_ in orders if ready <= row < len(market) - 1})[:PROOFS]:
            other = _mirrored(market[: row + 1 + BARS_AFTER], row)

            def again(other: Market = other, row: int = row) -> list[tuple[Any, ...]]:
                return [order for order in _orders(self._run(other, costs, start), other) if order[0] <= row]

            if (changed := again()) != [order for order in orders if order[0] <= row]:
                if changed != again():  # it is random
                    return
                raise DataError(
                    f"{self.name} looks ahead: its orders up to {time_name(market.index[row])} change with the prices "
                    "after that bar. Read no later bar, as close[1] does; the bar before is close[-1]."
                )


def baselines_of(given: Any) -> list[OwnStrategy]:
    """From a strategy, several, or a mapping of names to them."""
    if isinstance(given, Mapping):
        return [OwnStrategy.of(one, name=str(name)) for name, one in given.items()]
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return [OwnStrategy.of(one) for one in (given if several else filter(None, [given]))]


def _waiting(kind: Any, row_of: Callable[[float], int], start: int) -> Any:
    """The strategy, with its indicators warming up but not called before the row `start`."""

    class Waiting(kind):
        btdqn_began = btdqn_ready = None  # Backtrader's times of its first `next`, and of all feeds being warm
        _awake = _starting = False

        def __init__(self, *values: Any, **named: Any) -> None:
            self.setsizer(_AllIn())
            super().__init__(*values, **named)

        def prenext(self) -> None:
            if row_of(self.datetime[0]) >= start:
                super().prenext()

        def nextstart(self) -> None:
            self.btdqn_ready, self._starting = self.datetime[0], True
            self.next()

        def next(self) -> None:
            if not self._awake and row_of(self.datetime[0]) < start:
                return
            starting, self._starting, self._awake = self._starting, False, True
            self.btdqn_began = self.btdqn_began or self.datetime[0]
            if starting:
                super().nextstart()
            else:
                super().next()

    return Waiting


def _first_volumes(cerebro: bt.Cerebro, market: Market, volumes: np.ndarray) -> list[float]:
    rows = dict(zip(market.names, np.where(volumes.any(axis=0), volumes.argmax(axis=0), np.inf), strict=True))
    return [rows[name] for name in cerebro.datasbyname]


def _orders(strategy: bt.Strategy, market: Market) -> list[tuple[Any, ...]]:
    """The row on which each was made, its feed's number and its size."""
    numbers = {id(feed): number for number, feed in enumerate(strategy.datas)}
    return [
        (market.row_at(order.created.dt), numbers[id(order.data)], order.created.size)
        for order in strategy.broker.orders
    ]


def _mirrored(market: Market, row: int) -> Market:
    """The same market up to a row, after which every price goes the other way."""
    frames = {}
    for name, bars in market.frames.items():
        later = bars["close"].iloc[row] ** 2 / bars[["open", "low", "high", "close"]].iloc[row + 1 :]
        frames[name] = bars.copy()
        frames[name].iloc[row + 1 :, [bars.columns.get_loc(field) for field in FIELDS[:VOLUME]]] = later.to_numpy()
    return replace(market, frames=frames)
