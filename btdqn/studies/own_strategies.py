"""Any Backtrader strategy on a market's bars, at an agent's costs, and proved not to read later bars."""

import inspect
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import backtrader as bt
import numpy as np

from btdqn.errors import DataError, SettingsError
from btdqn.feeds.clock import time_name, to_nanoseconds
from btdqn.feeds.internals import parameters_of
from btdqn.feeds.market import Market
from btdqn.rl_core.market.panel import CLOSE, HIGH, LISTED, LOW, OPEN, VOLUME
from btdqn.settings import suggestion
from btdqn.strategies.harness import INVESTED, Log, Placed, harnessed
from btdqn.studies.engines import cerebro_on, record_of
from btdqn.studies.record import Record
from btdqn.studies.terms.trading import Terms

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
        own = {**own, **(params or {})}
        known = parameters_of(kind)
        for unknown in own.keys() - {*known, *inspect.signature(kind.__init__).parameters}:
            raise SettingsError(f"{kind.__name__} has no parameter {unknown!r}.{suggestion(unknown, known)}")
        shown = ", ".join(f"{key}={value}" for key, value in own.items() if isinstance(value, int | float | str))
        return cls(name or (f"{kind.__name__}({shown})" if shown else kind.__name__), kind, own)

    def trade(self, terms: Terms, start: int) -> tuple[Record, list[str]]:
        """Its record and notes. It does nothing before the row `start`."""
        market = terms.market
        strategy, log = self._run(terms, start)
        began = len(market) if log.began is None else log.began
        if decided := getattr(strategy, "first_decision", None):  # an agent's, in Backtrader's rounded time
            began = int(np.searchsorted(market.times, to_nanoseconds(decided) - 10**6))
        if (first := min([began, *(order.row for order in log.orders)])) > len(market) - 2:
            raise DataError(f"{self.name} never got to trade on these {len(market):,} bars. Give a longer history.")
        if strategy.broker.p.coc:
            raise DataError(f"{self.name} sets cheat-on-close, which fills at a close that it has seen. Take that out.")
        self._prove(log, terms, start)
        sized = f"{self.name}'s orders that state no size were given {INVESTED:.0%} of the equity"
        sized += f", in equal parts for the {len(market.names):,} assets." if len(market.names) > 1 else "."
        return record_of(strategy, terms, first), [sized] if getattr(strategy.getsizer(), "used", False) else []

    def _run(self, terms: Terms, start: int) -> tuple[bt.Strategy, Log]:
        cerebro = cerebro_on(terms, 0)
        log = Log()
        cerebro.addstrategy(harnessed(self.kind, start, log), **self.params)
        try:
            return cerebro.run()[0], log
        except IndexError as error:
            if not Path(traceback.extract_tb(error.__traceback__)[-1].filename).is_relative_to(
                Path(bt.__file__).parent
            ):
                raise
            fewest = (terms.market.prices.listing == LISTED).sum(axis=0).min()
            raise DataError(
                f"{self.name} asked for a bar that is not there. Either it reads a later bar, as close[1] does, or "
                f"an indicator needs more than the {fewest:,} bars of an asset."
            ) from error

    def _prove(self, log: Log, terms: Terms, start: int) -> None:
        """Its orders up to a bar must be the same whatever comes after it."""
        market = terms.market
        ready = len(market) if log.ready is None else log.ready
        rows = sorted({order.row for order in log.orders if ready <= order.row < len(market) - 1})[:FIRST_ORDERS]
        last_listing = int((market.prices.listing == LISTED).argmax(axis=0).max())  # so that it has the same feeds
        for row in rows[:: -(-len(rows) // PROOFS) or 1]:
            other = replace(terms, market=_mirrored(market[: max(row, last_listing) + 1 + BARS_AFTER], row))

            def again(other: Terms = other, row: int = row) -> list[Placed]:
                return [order for order in self._run(other, start)[1].orders if order.row <= row]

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
    bars = market.prices.bars.copy()
    bars[row + 1 :, :VOLUME] = bars[row, CLOSE] ** 2 / bars[row + 1 :, [OPEN, LOW, HIGH, CLOSE]]
    return replace(market, prices=replace(market.prices, bars=bars))
