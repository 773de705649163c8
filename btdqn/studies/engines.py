"""Two ways to trade the same agents on the same bars: Backtrader's broker, and the simulator."""

from collections.abc import Sequence
from typing import NamedTuple

import backtrader as bt
import numpy as np
import pandas as pd

from btdqn import analyzers
from btdqn.feeds import make_feed
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.dqn.network import one_thread
from btdqn.rl_core.market.prices import FIELDS, VOLUME, Prices
from btdqn.rl_core.market.spreads import half_spreads
from btdqn.rl_core.trading.account import CASH, new_accounts, units_of
from btdqn.rl_core.trading.rules import FALLBACK, Rules
from btdqn.rl_core.trading.simulator import GREEDY, Rollout, Simulator
from btdqn.settings import Settings
from btdqn.strategies.dqn import BLOCK, DQNStrategy
from btdqn.studies.market import Market

Schedule = Sequence[tuple[int, Agent]]  # the row of each agent's first decision


class Costs(NamedTuple):
    cash: float
    fee: float
    slippage: float
    interest: float
    risk_free: float | None = None  # what the invested money forgoes

    @classmethod
    def of(cls, settings: Settings, history: Prices, known: float = 0.0) -> "Costs":
        """The default slippage is half the spread that the bars before the test show, if more than is `known`."""
        slippage = max(known, float(half_spreads(history).max())) if settings.slippage is None else settings.slippage
        return cls(settings.cash, settings.fee, slippage, settings.interest, settings.risk_free)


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


class _Quiet(DQNStrategy):
    def warn(self, topic: str, message: str) -> None:
        """A result carries its own notes."""


def new_cerebro(costs: Costs) -> bt.Cerebro:
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.broker.setcash(costs.cash)
    cerebro.broker.setcommission(commission=costs.fee, interest=costs.interest)
    cerebro.broker.set_slippage_perc(costs.slippage, slip_out=True)  # else it is capped at the bar's range
    return cerebro


def through_backtrader(market: Market, schedule: Schedule, costs: Costs) -> Record:
    begin = max(0, min(row - agent.warm_up() for row, agent in schedule))
    traded = market.prices.bars[begin::-1, VOLUME] > 0
    begin -= int(traded.argmax(axis=0).max())  # back to a bar that shows the strategy that there are volumes
    # Just after the bar before, since Backtrader rounds times.
    starts = {market.index[row - 1] + pd.Timedelta(milliseconds=1): agent for row, agent in schedule}
    market, first = market[begin:], schedule[0][0] - begin
    cerebro = new_cerebro(costs)
    for name, bars in market.frames.items():
        feed = cerebro.adddata(make_feed(bars[[*FIELDS, *market.columns]], name))
        feed.p.ticks = False
    cerebro.addstrategy(_Quiet, agent=starts, in_sample=True)
    cerebro.addanalyzer(analyzers.Ledger)
    ledger = cerebro.run()[0].analyzers[0].get_analysis()
    times = market.index[ledger["equity"].index.get_indexer(ledger["fills"]["time"])]
    equity, positions = (ledger[part].set_axis(market.index).iloc[first:] for part in ("equity", "positions"))
    return Record(
        equity, positions, ledger["fills"].assign(time=times), ledger["refused"], market.closes.iloc[first:], costs
    )


def through_simulator(market: Market, schedule: Schedule, costs: Costs, delay: int = 0) -> Record:
    """With a `delay`, each agent acts on what the market showed that many bars before."""
    account = new_accounts(1, len(market.names), costs.cash)
    rollouts = [Rollout(account[:, None][:, :0], np.empty((1, 0)), np.empty((1, 0)), np.empty((0, 4)))]
    for (begin, agent), end in zip(schedule, [*(row for row, _ in schedule[1:]), len(market) - 1], strict=True):
        simulator = Simulator(agent.rules(costs.fee, costs.slippage)._replace(interest=costs.interest), market.prices)
        for start in range(max(begin, agent.warm_up() + delay), end, BLOCK):
            actions = np.full((1, min(BLOCK, end - start)), FALLBACK if agent.holds else GREEDY)
            inputs = agent.inputs(market.prices[start - agent.warm_up() - delay : start + actions.size - delay])
            inputs.first = start
            with one_thread():
                rollouts.append(agent.policy.rollout(simulator, inputs, np.array([start]), account, actions, log=True))
    return _record(market, Rollout.joined(rollouts), account, costs)


def follow(market: Market, rules: Rules, actions: np.ndarray, costs: Costs) -> Record:
    """Take an action at each close but the last, in the simulator."""
    account = new_accounts(1, len(market.names), costs.cash)
    rollout = Simulator(rules, market.prices).rollout(np.array([0]), account, actions[None], log=True)
    return _record(market, rollout, account, costs)


def _record(market: Market, rollout: Rollout, last: np.ndarray, costs: Costs) -> Record:
    accounts, orders = np.vstack([rollout.accounts[0], last]), rollout.orders
    units, index = units_of(accounts), market.index[-len(accounts) :]
    row, asset, size, price = orders[~np.isnan(orders[:, 3])].T
    fills = {
        "time": market.index.take(row.astype(int)),
        "asset": pd.Index(market.names).take(asset.astype(int)),
        "size": size,
        "price": price,
        "fee": np.abs(size) * price * costs.fee,
    }
    equity = pd.Series(
        accounts[:, CASH] + (units * market.prices.close[-len(index) :]).sum(axis=1), index=index, name="equity"
    )
    positions = pd.DataFrame(units, index=index, columns=list(market.names))
    return Record(
        equity, positions, pd.DataFrame(fills), len(orders) - len(row), market.closes.iloc[-len(index) :], costs
    )
