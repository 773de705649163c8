"""Two ways to trade the same agents on the same bars: Backtrader's broker, and the simulator."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import backtrader as bt
import numpy as np
import pandas as pd

from btdqn import analyzers
from btdqn.errors import DataError
from btdqn.feeds import make_feed
from btdqn.feeds.clock import time_name
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.dqn.network import one_thread
from btdqn.rl_core.market.panel import HALTED, LISTED, VOLUME
from btdqn.rl_core.trading.account import CASH, new_accounts, units_of
from btdqn.rl_core.trading.rules import FALLBACK, GREEDY, Rules
from btdqn.rl_core.trading.simulator import Rollout, Simulator
from btdqn.strategies.dqn import DQNStrategy
from btdqn.studies.market import Market
from btdqn.studies.terms.costs import Costs

Schedule = Sequence[tuple[int, Agent]]  # the row of each agent's first decision


class Record(NamedTuple):
    """A run, from its first decision on."""

    equity: pd.Series
    positions: pd.DataFrame
    fills: pd.DataFrame
    refused: int
    closes: pd.DataFrame
    costs: Costs

    def figures(self) -> dict[str, float | None]:
        return analyzers.performance(
            self.equity,
            self.fills,
            risk_free=self.costs.risk_free,
            invested=analyzers.invested_share(self.equity, self.positions, self.closes),
            interest=analyzers.short_interest(self.fills, self.closes, self.costs.interest),
        )


class Quiet(DQNStrategy):
    def warn(self, topic: str, message: str) -> None:
        """A result carries its own notes."""


def new_cerebro(costs: Costs) -> bt.Cerebro:
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.broker.setcash(costs.cash)
    cerebro.broker.setcommission(commission=costs.fee, interest=costs.interest)
    cerebro.broker.set_slippage_perc(costs.slippage, slip_out=True)  # else it is capped at the bar's range
    return cerebro


def cerebro_on(market: Market, begin: int, costs: Costs, ledger: Any = analyzers.Ledger, **params: Any) -> bt.Cerebro:
    """With a `ledger`, and a feed of each asset's own bars from about the row `begin` on."""
    prices, cerebro = market.prices, new_cerebro(costs)
    own = prices.status == LISTED
    # A feed starts on a bar that shows the strategy its last price, and that there are volumes.
    begins = begin - np.maximum(own[begin::-1].argmax(axis=0), (prices.bars[begin::-1, VOLUME] > 0).argmax(axis=0))
    begins = np.full_like(begins, begins.min()) if prices.listing is None else begins
    alive = own[begin:].any(axis=0) | (prices.status[-1] == HALTED)
    for asset, (name, fee) in enumerate(zip(market.names, costs.fees(len(market.names)).tolist(), strict=True)):
        if alive[asset]:
            rows = begins[asset] + np.flatnonzero(own[begins[asset] :, asset])
            cerebro.adddata(make_feed(market.frames[name].take(rows), name)).p.ticks = False
            cerebro.broker.setcommission(commission=fee, interest=costs.interest, name=name)
    cerebro.addanalyzer(ledger, **params)
    return cerebro


def for_strategy(market: Market, schedule: Schedule) -> tuple[int, dict[str, Any]]:
    """The first row that the agents need, and the parameters with which `DQNStrategy` trades them."""
    # Just after the bar before, since Backtrader rounds times.
    starts = {market.index[row - 1] + pd.Timedelta(milliseconds=1): agent for row, agent in schedule}
    begin = max(0, min(row - agent.lookback() for row, agent in schedule))
    return begin, {"agent": starts, "in_sample": True, "trust": market.columns}  # `check_columns` sees more history


def check_columns(market: Market, schedule: Schedule, **options: int) -> None:
    for (first, agent), stop in zip(schedule, [*(row for row, _ in schedule[1:]), len(market)], strict=True):
        if guarded := (agent := agent.trusting(market.trusted)).guarded:
            begin = max(0, first - max(own.death for own in guarded.values()))
            agent.check_columns(market.prices[begin:stop], first - begin, **options)


def record_of(strategy: bt.Strategy, market: Market, first: int, costs: Costs) -> Record:
    """From the row `first` on, of a strategy that has run in `cerebro_on`."""
    ledger, index = strategy.analyzers[0].get_analysis(), market.index[first:]
    equity, positions = (ledger[part].iloc[-len(index) :] for part in ("equity", "positions"))
    fills = ledger["fills"].assign(time=index[equity.index.get_indexer(ledger["fills"]["time"])])
    positions = positions.set_axis(index).reindex(columns=list(market.names), fill_value=0.0)
    return Record(equity.set_axis(index), positions, fills, ledger["refused"], market.closes.iloc[first:], costs)


def through_backtrader(market: Market, schedule: Schedule, costs: Costs) -> Record:
    begin, params = for_strategy(market, schedule)
    cerebro = cerebro_on(market, begin, costs)
    cerebro.addstrategy(Quiet, **params)
    return record_of(cerebro.run()[0], market, schedule[0][0], costs)


class Block(NamedTuple):
    """Some bars that one agent traded in the simulator."""

    agent: Agent
    inputs: Any  # whose `first` is the market's row of the first of these bars
    simulator: Simulator
    rollout: Rollout


def blocks(market: Market, schedule: Schedule, costs: Costs, account: np.ndarray, delay: int = 0) -> Iterator[Block]:
    """Trade `account` (1, account) in place. With a `delay`, on what the market showed that many bars before."""
    for (begin, agent), end in zip(schedule, [*(row for row, _ in schedule[1:]), len(market) - 1], strict=True):
        agent = agent.on(market.names)
        simulator = Simulator(costs.rules_of(agent), market.prices)
        for start in range(max(begin, agent.lookback() + delay), end, agent.block):
            actions = np.full((1, min(agent.block, end - start)), FALLBACK if agent.holds else GREEDY)
            inputs = agent.inputs(market.prices[start - agent.lookback() - delay : start + actions.size - delay])
            inputs.first = start
            with one_thread():
                rollout = agent.policy.rollout(simulator, inputs, np.array([start]), account, actions, log=True)
            yield Block(agent, inputs, simulator, rollout)


def through_simulator(market: Market, schedule: Schedule, costs: Costs, delay: int = 0) -> Record:
    account = new_accounts(1, len(market.names), costs.cash)
    rollouts = [block.rollout for block in blocks(market, schedule, costs, account, delay)]
    return simulated_record(market, rollouts, account, costs)


def benchmark_of(market: Market, first: int, costs: Costs, price_limit: float | None) -> pd.Series:
    """From the row `first` on: buy-and-hold, or a universe's equal weights."""
    held = market[first:].frames if market.present is None and market.benchmark is None else None
    if market.benchmark is not None:
        name, bars = market.benchmark.attrs["name"], market.benchmark.iloc[first:]
        if not bars["listed"].all():
            raise DataError(
                f"The benchmark {name} has no prices on {time_name(bars['listed'].idxmin())}, and the results run from "
                f"{time_name(bars.index[0])} to {time_name(bars.index[-1])}. Give it for all that time."
            )
        held = {name: bars}
    if held:
        return analyzers.buy_and_hold(held, cash=costs.cash, fee=costs.fee, slippage=costs.slippage)
    paid: dict[str, Any] = {"cash": costs.cash, "fees": costs.fees(len(market.names)), "slippage": costs.slippage}
    value = analyzers.equal_weights(market.prices[first:], price_limit=price_limit, **paid)
    return pd.Series(value, market.index[first:], name="benchmark")


def follow(market: Market, rules: Rules, actions: np.ndarray, costs: Costs, values: np.ndarray | None = None) -> Record:
    """Take an action at each of the last closes but one, in the simulator."""
    account, first = new_accounts(1, len(market.names), costs.cash), np.array([len(market) - 1 - len(actions)])
    rollout = Simulator(rules, market.prices).rollout(first, account, actions[None], values, log=True)
    return simulated_record(market, [rollout], account, costs)


def simulated_record(market: Market, rollouts: Sequence[Rollout], last: np.ndarray, costs: Costs) -> Record:
    """Of rollouts that follow one another up to the last bar, on which the account is `last`."""
    rollout = Rollout.joined(
        [Rollout(last[:, None][:, :0], np.empty((1, 0)), np.empty((1, 0)), np.empty((0, 4))), *rollouts]
    )
    accounts, orders = np.vstack([rollout.accounts[0], last]), rollout.orders
    units, index = units_of(accounts), market.index[-len(accounts) :]
    row, asset, size, price = orders[~np.isnan(orders[:, 3])].T
    fills = {
        "time": market.index.take(row.astype(int)),
        "asset": pd.Index(market.names).take(asset.astype(int)),
        "size": size,
        "price": price,
        "fee": np.abs(size) * price * costs.fees(len(market.names))[asset.astype(int)],
    }
    equity = pd.Series(
        accounts[:, CASH] + (units * market.prices.close[-len(index) :]).sum(axis=1), index=index, name="equity"
    )
    positions = pd.DataFrame(units, index=index, columns=list(market.names))
    return Record(
        equity, positions, pd.DataFrame(fills), len(orders) - len(row), market.closes.iloc[-len(index) :], costs
    )
