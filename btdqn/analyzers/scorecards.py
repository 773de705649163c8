"""Analyzers that score any strategy, from the bar on which it could first trade."""

from array import array
from typing import Any, NamedTuple

import backtrader as bt
import numpy as np
import pandas as pd

from btdqn.analyzers.benchmark import buy_and_hold, equal_weights
from btdqn.analyzers.ledger import Ledger
from btdqn.analyzers.metrics import bar_returns, invested_share, performance, without_deposits
from btdqn.analyzers.periods import periods_per_year
from btdqn.analyzers.samples import check_count, check_rate
from btdqn.analyzers.significance.verdict import compare
from btdqn.analyzers.trades import round_trips, trade_statistics
from btdqn.feeds.internals import is_clone
from btdqn.rl_core.market.panel import CLOSE, FIELDS, OPEN, Panel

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
        self._universe: dict[int, tuple] = {}  # by time: the step that finished the bar, its prices, status and flags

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
            parts = latest.times, latest.bars[:, : len(FIELDS)], latest.status, latest.candidates, latest.tradable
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
            benchmark = pd.Series(self._equal_weights(held, last[first:], equity.iloc[0]), equity.index)
        else:
            market = (pd.DataFrame(quotes[:, self._feed_numbers[id(feed)]], equity.index, QUOTE) for feed in held)
            stake = equity.iloc[0] / len(held)
            benchmark = sum(self._hold(feed, bars, stake) for feed, bars in zip(held, market, strict=True))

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

    def _equal_weights(self, feeds: list[bt.AbstractDataBase], steps: np.ndarray, cash: float) -> np.ndarray:
        """A universe's benchmark at each of these steps, from the first."""
        finished, times, bars, status, eligible, tradable = map(
            np.concatenate, zip(*self._universe.values(), strict=True)
        )
        rows = np.maximum(np.searchsorted(finished, steps, "right") - 1, 0)
        if cash <= 0:
            return np.full(len(rows), cash)
        broker, slippage, stake = self.strategy.broker, 0.0, cash / max(eligible[rows[0]].sum(), 1)
        close = bars[rows[0] + eligible[rows[0] :].argmax(axis=0), CLOSE, np.arange(len(feeds))]  # when first bought
        if isinstance(broker, bt.brokers.BackBroker):
            if broker.p.coc:
                bars[1:, OPEN] = bars[:-1, CLOSE]
            if broker.p.slip_open:
                slippage = broker.p.slip_perc or broker.p.slip_fixed / close
        fees = np.array([self._fee(feed, stake, price) for feed, price in zip(feeds, close.tolist(), strict=True)])
        prices = Panel(("",) * len(feeds), times, bars, (), status, eligible, tradable)[rows[0] :]
        limit = getattr(self.strategy, "price_limit", None)
        return equal_weights(prices, cash=cash, fees=fees, slippage=slippage, price_limit=limit)[rows - rows[0]]

    def _hold(self, feed: bt.AbstractDataBase, bars: pd.DataFrame, cash: float) -> pd.Series:
        """Buy-and-hold of one feed, bought on that feed's own next bar as this broker would fill it."""
        waiting = int((bars["bar"] == bars["bar"].iloc[0]).sum())
        if waiting == len(bars) or cash <= 0:
            return pd.Series(cash, index=bars.index)
        broker, held = self.strategy.broker, bars.iloc[waiting - 1 :].copy()
        price, slippage = held["open"].iloc[1], 0.0
        if isinstance(broker, bt.brokers.BackBroker):
            if broker.p.coc and held["bar"].iloc[0]:
                price = held["open"] = held["close"].iloc[0]
            if broker.p.slip_open:
                slippage = broker.p.slip_perc or broker.p.slip_fixed / price
            if broker.p.slip_out:
                held["high"] = np.inf
        paid = min(price * (1 + slippage), held["high"].iloc[1])
        fee = self._fee(feed, cash, paid)
        return buy_and_hold({"": held}, cash=cash, fee=fee, slippage=paid / price - 1).reindex(
            bars.index, fill_value=cash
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
