"""Any Backtrader strategy on a market's bars, at an agent's costs, and proved not to read later bars."""

import inspect
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import backtrader as bt

from btdqn.errors import DataError, SettingsError
from btdqn.feeds.clock import time_name
from btdqn.feeds.internals import parameters_of
from btdqn.rl_core.market.panel import FIELDS, LISTED, VOLUME
from btdqn.settings import suggestion
from btdqn.strategies.harness import INVESTED, Log, Placed, harnessed
from btdqn.studies.engines import Record, cerebro_on, record_of
from btdqn.studies.market import Market
from btdqn.studies.terms.costs import Costs

PROOFS, FIRST_ORDERS = 6, 30  # so many are tried, of the first bars with orders, since a proof runs up to its bar
BARS_AFTER = 250  # so that a strategy does not take that bar for the last

StrategyLike = type[bt.Strategy] | partial


def is_strategy(given: object) -> bool:
    kind = given.func if isinstance(given, partial) else given
    return isinstance(kind, type) and issubclass(kind, bt.Strategy)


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
        """Its record and notes. It does nothing before the row `start`."""
        strategy, log = self._run(market, costs, start)
        decided = getattr(strategy, "first_decision", None)  # an agent's
        began = market.row_at(decided) if decided else len(market) if log.began is None else log.began
        if (first := min([began, *(order.row for order in log.orders)])) > len(market) - 2:
            raise DataError(f"{self.name} never got to trade on these {len(market):,} bars. Give a longer history.")
        if strategy.broker.p.coc:
            raise DataError(f"{self.name} sets cheat-on-close, which fills at a close that it has seen. Take that out.")
        self._prove(log, market, costs, start)
        sized = f"{self.name}'s orders that state no size were given {INVESTED:.0%} of the equity"
        sized += f", in equal parts for the {len(market.names):,} assets." if len(market.names) > 1 else "."
        return record_of(strategy, market, first, costs), [sized] * getattr(strategy.getsizer(), "used", False)

    def figures(self, market: Market, costs: Costs, start: int) -> dict[str, Any]:
        """From the row `start` on, whenever it begins."""
        return record_of(self._run(market, costs, start)[0], market, start, costs).figures()

    def _run(self, market: Market, costs: Costs, start: int) -> tuple[bt.Strategy, Log]:
        cerebro, log = cerebro_on(market, 0, costs), Log()
        assets = {id(feed): market.names.index(name) for name, feed in cerebro.datasbyname.items()}

        def filler(order: bt.Order, price: float, ago: int) -> float:
            row, asset = market.row_at(order.data.datetime[ago]), assets[id(order.data)]
            return abs(order.executed.remsize) * bool(market.prices.tradable[row, asset])

        cerebro.broker.set_filler(filler)
        cerebro.addstrategy(harnessed(self.kind, market.row_at, start, log), **self.params)
        try:
            return cerebro.run()[0], log
        except IndexError as error:
            if not Path(traceback.extract_tb(error.__traceback__)[-1].filename).is_relative_to(
                Path(bt.__file__).parent
            ):
                raise
            fewest = (market.prices.status == LISTED).sum(axis=0).min()
            raise DataError(
                f"{self.name} asked for a bar that is not there. Either it reads a later bar, as close[1] does, or "
                f"an indicator needs more than the {fewest:,} bars of an asset."
            ) from error

    def _prove(self, log: Log, market: Market, costs: Costs, start: int) -> None:
        """Its orders up to a bar must be the same whatever comes after it."""
        ready = len(market) if log.ready is None else log.ready
        rows = sorted({order.row for order in log.orders if ready <= order.row < len(market) - 1})[:FIRST_ORDERS]
        for row in rows[:: -(-len(rows) // PROOFS) or 1]:
            other = _mirrored(market[: row + 1 + BARS_AFTER], row)

            def again(other: Market = other, row: int = row) -> list[Placed]:
                return [order for order in self._run(other, costs, start)[1].orders if order.row <= row]

            if (changed := again()) != [order for order in log.orders if order.row <= row]:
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


def _mirrored(market: Market, row: int) -> Market:
    """The same market up to a row, after which every price goes the other way."""
    frames = {}
    for name, bars in market.frames.items():
        later = bars["close"].iloc[row] ** 2 / bars[["open", "low", "high", "close"]].iloc[row + 1 :]
        frames[name] = bars.copy()
        frames[name].iloc[row + 1 :, [bars.columns.get_loc(field) for field in FIELDS[:VOLUME]]] = later.to_numpy()
    return replace(market, frames=frames)
