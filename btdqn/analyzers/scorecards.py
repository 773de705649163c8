"""Analyzers that score any strategy, from the bar on which it could first trade."""

from array import array
from typing import Any, NamedTuple

import backtrader as bt
import numpy as np
import pandas as pd

from btdqn.analyzers.ledger import Ledger
from btdqn.analyzers.metrics import bar_returns, invested_share, performance, without_deposits
from btdqn.analyzers.periods import periods_per_year
from btdqn.analyzers.samples import check_count, check_rate
from btdqn.analyzers.significance.verdict import compare
from btdqn.analyzers.trades import round_trips, trade_statistics
from btdqn.feeds.internals import is_clone
from btdqn.rl_core.execution.benchmark import benchmark_values
from btdqn.rl_core.market.panel import CLOSE, FIELDS, HALTED, HIGH, LISTED, OPEN, Panel
from btdqn.rl_core.portfolio.costs import Costs

QUOTE = ["bar", "open", "high", "close", "interest"]  # the last is all that the feed has cost so far
MILLISECOND = 1e-3 / 86_400  # in Backtrader's float days


class Run(NamedTuple):
    """A ledger from the first decision on, with the market beside it."""

    equity: pd.Series
    deposits: pd.Series
    benchmark: pd.Series  # of the first value alone
    positions: pd.DataFrame
    fills: pd.DataFrame
    closes: pd.DataFrame
    interest: pd.DataFrame
    invested: pd.Series
    spread: list[str]  # the names of its legs, if the strategy trades one


class Scorecard(Ledger):
    """A ledger that keeps the prices too, since a feed may discard them. Subclasses supply `score`."""

    def start(self) -> None:
        super().start()
        self._quotes = array("d")
        self._first_next = np.inf
        self._universe: dict[int, tuple] = {}  # by time: the step that finished the bar, and the parts of its panel

    def nextstart(self) -> None:
        self._first_next = self._clock[0]
        self.next()

    def next(self) -> None:
        super().next()
        accrued = self._broker.d_credit if self._simulated else {}
        for feed, paid in zip(self.datas, self._interest_paid, strict=True):
            bar, lines = len(feed), feed.lines
            # Before a feed starts, its lines give prices from the future.
            self._quotes.extend((bar, lines.open[0], lines.high[0], lines.close[0]) if bar else (0, *[np.nan] * 3))
            self._quotes.append(paid + accrued.get(feed, 0.0))
        if latest := getattr(self.strategy, "universe_bar", None):
            # A live feed's bar may still join a time that has been decided on.
            step = self._universe.get(latest.times[0], [[len(self._steps) // 4 - 1]])[0]
            parts = latest.times, latest.bars[:, : len(FIELDS)], latest.listing, latest.eligible, latest.tradable
            self._universe[latest.times[0]] = step, *map(np.copy, parts)

    def score(self, run: Run) -> dict[str, Any]:
        raise NotImplementedError

    def _analyse(self) -> dict[str, Any]:
        steps, last = self._bars()
        if not len(last):
            return {}
        ledger = super()._analyse()
        began = getattr(self.strategy, "first_decision", None) or self._first_next
        first = min(int(np.searchsorted(steps[last, 1], began - MILLISECOND)), len(last) - 1)
        if self._fills:  # a strategy may trade from `prenext`, and what that makes must count
            first = min(first, max(int(np.searchsorted(last, self._fills[0][0])) - 1, 0))
        equity = ledger["equity"].iloc[first:]
        quotes = np.array(self._quotes).reshape(len(steps), len(self.datas), len(QUOTE))[last[first:]]
        closes = pd.DataFrame(quotes[:, :, -2], index=equity.index, columns=self._names())
        interest = pd.DataFrame(np.diff(quotes[:, :, -1], axis=0, prepend=0), equity.index, closes.columns)

        # A clone is a feed that is already there, on another timeframe.
        held = getattr(self.strategy, "traded_feeds", None) or [feed for feed in self.datas if not is_clone(feed)]
        if self._universe:
            prices, rows = self._universe_panel(last[first:])
        else:
            prices = _panel_of(quotes[:, [self._feed_numbers[id(feed)] for feed in held]])
            rows = np.arange(len(prices))
        benchmark = pd.Series(self._benchmark(held, prices, equity.iloc[0])[rows], equity.index)
        positions, fills = ledger["positions"].iloc[first:], ledger["fills"]
        watched_only = [id(feed) not in map(id, held) for feed in self.datas] & ~positions.any().to_numpy()
        multipliers = {name: self._costs(feed).p.mult for name, feed in zip(positions, self.datas, strict=True)}
        fills["size"] *= fills["asset"].map(multipliers).astype(float)  # futures: contracts to units
        invested = invested_share(equity, positions * pd.Series(multipliers), closes)
        legs = held if getattr(self.strategy, "trades_spread", False) else []
        spread = [closes.columns[self._feed_numbers[id(feed)]] for feed in legs]
        deposits, positions = ledger["deposits"].iloc[first:], positions.loc[:, ~watched_only]
        return self.score(Run(equity, deposits, benchmark, positions, fills, closes, interest, invested, spread))

    def _costs(self, feed: bt.AbstractDataBase) -> bt.CommInfoBase:
        return self.strategy.broker.getcommissioninfo(feed)

    def _fee(self, feed: bt.AbstractDataBase, cash: float, price: float) -> float:
        """The commission on a purchase with that much cash, as a share of its value."""
        costs, fee = self._costs(feed), 0.0
        for _ in range(4):  # the rate of a fixed or tiered commission depends on the size, and the size on the rate
            value = cash / (1 + fee)
            fee = costs.getcommission(value / price / costs.p.mult, price) / value
        return fee

    def _universe_panel(self, steps: np.ndarray) -> tuple[Panel, np.ndarray]:
        """The strategy's own bars from the first of these steps on, and the row that each step had."""
        finished, times, bars, listing, eligible, tradable = map(
            np.concatenate, zip(*self._universe.values(), strict=True)
        )
        rows = np.maximum(np.searchsorted(finished, steps, "right") - 1, 0)
        return Panel(("",) * bars.shape[2], times, bars, (), listing, eligible, tradable)[rows[0] :], rows - rows[0]

    def _benchmark(self, feeds: list[bt.AbstractDataBase], prices: Panel, cash: float) -> np.ndarray:
        """Equal weights, at the rates that this broker would charge on each asset's first purchase."""
        if cash <= 0 or len(prices) < 2:
            return np.full(len(prices), cash)
        broker = self.strategy.broker
        simulated = isinstance(broker, bt.brokers.BackBroker)
        if simulated and broker.p.coc:
            prices.bars[1:, OPEN] = prices.bars[:-1, CLOSE]
        first = prices.bars[1 + prices.members[1:].argmax(axis=0), :, np.arange(len(feeds))]
        paid = first[:, OPEN]
        slippage = 0.0
        if simulated and broker.p.slip_open:
            slippage = broker.p.slip_perc
            paid = paid * (1 + slippage) if slippage else paid + broker.p.slip_fixed
            paid = paid if broker.p.slip_out else np.minimum(paid, np.maximum(first[:, HIGH], first[:, OPEN]))
        stake = cash / max(prices.candidates[0].sum(), 1)
        fees = np.array([self._fee(feed, stake, price) for feed, price in zip(feeds, paid.tolist(), strict=True)])
        # What a fixed or capped slippage adds to the percentage counts with the fee.
        fees = (1 + fees) * paid / (first[:, OPEN] * (1 + slippage)) - 1
        costs = Costs.flat(fees, slippage, getattr(self.strategy, "price_limit", None))
        return benchmark_values(prices, costs, cash)


def _panel_of(quotes: np.ndarray) -> Panel:
    """From (steps, feeds, QUOTE). A feed trades on its new bars, and its part waits for it until it has begun."""
    numbers, opens, highs, closes, _ = quotes.transpose(2, 0, 1)
    fresh = np.ascontiguousarray(np.diff(numbers, axis=0, prepend=0) > 0)
    # Before its first bar a feed stands at that bar's open, at which even cheat-on-close has to buy it.
    waiting = np.nan_to_num(opens[(numbers > 0).argmax(axis=0), np.arange(opens.shape[1])], nan=1.0)
    bars = np.where((numbers > 0)[:, None], np.stack([opens, highs, closes, closes, numbers], axis=1), waiting)
    listing = np.where(fresh, LISTED, HALTED).astype(np.int8)
    return Panel(
        ("",) * bars.shape[2], np.arange(len(bars)), np.ascontiguousarray(bars), (), listing, np.ones_like(fresh), fresh
    )


class BuyAndHold(Scorecard):
    """The strategy's return against buy-and-hold's, at the broker's own commission and slippage."""

    def score(self, run: Run) -> dict[str, Any]:
        own, other = performance(run.equity, deposits=run.deposits), performance(run.benchmark)
        saved = (run.deposits / run.benchmark).iloc[1:].sum()  # each deposit grows as the benchmark does from then on
        gain, benchmark_gain = own["total_return"], other["total_return"]
        return {
            "start": run.equity.index[0].isoformat(),
            "end": run.equity.index[-1].isoformat(),
            "final_value": own["final_value"],
            "benchmark_value": float(run.benchmark.iloc[-1] * (1 + saved)),
            "total_return": gain,
            "benchmark_return": benchmark_gain,
            "excess_return": None if gain is None or benchmark_gain is None else gain - benchmark_gain,
        }


class Performance(Scorecard):
    """The figures of `performance`: return, risk, their ratios, turnover and costs. `risk_free` is a yearly rate."""

    params = (("risk_free", None),)

    def __init__(self) -> None:
        check_rate(self.p.risk_free)

    def score(self, run: Run) -> dict[str, Any]:
        return performance(
            run.equity,
            run.fills,
            risk_free=self.p.risk_free,
            invested=run.invested,
            interest=run.interest,
            deposits=run.deposits,
        )


class TradeStats(Scorecard):
    """The figures of `trade_statistics`: counts, win rates, mean length and time in the market."""

    def score(self, run: Run) -> dict[str, Any]:
        trades = round_trips(run.fills, run.closes, interest=run.interest, spread=run.spread)
        return trade_statistics(trades, run.positions)


class Significance(Scorecard):
    """The verdict of `compare` against buy-and-hold. `trials` is the number of settings that were tried."""

    params = (("trials", 1), ("risk_free", None))

    def __init__(self) -> None:
        check_count("trials", self.p.trials, 1)  # now, not after a long run
        check_rate(self.p.risk_free)

    def score(self, run: Run) -> dict[str, Any]:
        return compare(
            bar_returns(without_deposits(run.equity, run.deposits)),
            bar_returns(run.benchmark),
            trials=self.p.trials,
            positions=run.positions,
            periods=periods_per_year(run.equity.index),
            risk_free=self.p.risk_free,
            invested=run.invested,
        ).as_dict()
