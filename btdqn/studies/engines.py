"""Two ways to trade the same agents on the same bars: Backtrader's broker, and the simulator."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import backtrader as bt
import numpy as np
import pandas as pd

from btdqn import analyzers
from btdqn.feeds import make_feed
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.dqn.network import one_thread
from btdqn.rl_core.market.prices import FIELDS
from btdqn.rl_core.trading.account import CASH, new_accounts, units_of
from btdqn.rl_core.trading.rules import FALLBACK
from btdqn.rl_core.trading.simulator import GREEDY, Simulator
from btdqn.settings import Settings
from btdqn.strategies.dqn import BLOCK, DQNStrategy
from btdqn.studies.market import Market

Schedule = Sequence[tuple[int, Agent]]  # the row of each agent's first decision


class Costs(NamedTuple):
    cash: float
    fee: float
    slippage: float
    interest: float

    @classmethod
    def of(cls, settings: Settings) -> "Costs":
        return cls(settings.cash, settings.fee, settings.slippage, settings.interest)


class Record(NamedTuple):
    """A run, from its first decision on."""

    equity: pd.Series
    positions: pd.DataFrame
    fills: pd.DataFrame
    refused: int


class _Quiet(DQNStrategy):
    def warn(self, topic: str, message: str) -> None:
        """A result carries its own notes."""


def through_backtrader(market: Market, schedule: Schedule, costs: Costs, delay: int = 0) -> Record:
    first = schedule[0][0]
    begin = max(0, min(row - agent.warm_up() for row, agent in schedule) - delay)
    # Just after the bar before, since Backtrader rounds times.
    starts = {market.index[row - 1] + pd.Timedelta(milliseconds=1): agent for row, agent in schedule}
    return run_cerebro(market[begin:], first - begin, costs, _Quiet, agent=starts, in_sample=True, delay=delay)


def new_cerebro(costs: Costs) -> bt.Cerebro:
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.broker.setcash(costs.cash)
    cerebro.broker.setcommission(commission=costs.fee, interest=costs.interest)
    cerebro.broker.set_slippage_perc(costs.slippage)
    return cerebro


def run_cerebro(market: Market, first: int, costs: Costs, strategy: type[bt.Strategy], **params: Any) -> Record:
    cerebro = new_cerebro(costs)
    for name, bars in market.frames.items():
        feed = cerebro.adddata(make_feed(bars[[*FIELDS, *market.columns]], name))
        feed.p.ticks = False
    cerebro.addstrategy(strategy, **params)
    cerebro.addanalyzer(analyzers.Ledger)
    ledger = cerebro.run()[0].analyzers[0].get_analysis()
    times = market.index[ledger["equity"].index.get_indexer(ledger["fills"]["time"])]
    equity, positions = (ledger[part].set_axis(market.index).iloc[first:] for part in ("equity", "positions"))
    return Record(equity, positions, ledger["fills"].assign(time=times), ledger["refused"])


def through_simulator(market: Market, schedule: Schedule, costs: Costs) -> Record:
    prices, first, last = market.prices, schedule[0][0], len(market) - 1
    account = new_accounts(1, len(market.names), costs.cash)
    cash, units = np.empty(len(market) - first), np.empty((len(market) - first, len(market.names)))
    logs = [np.empty((0, 4))]
    for (begin, agent), end in zip(schedule, [*(row for row, _ in schedule[1:]), last], strict=True):
        rules, back = agent.rules(costs.fee, costs.slippage)._replace(interest=costs.interest), agent.warm_up()
        for start in range(begin, end, BLOCK):
            stop = min(start + BLOCK, end)
            block = prices[start - back : stop + 1]
            actions = np.full((1, stop - start), FALLBACK if agent.holds else GREEDY)
            simulator, inputs = Simulator(rules, block), agent.inputs(block)
            with one_thread():
                rollout = agent.policy.rollout(simulator, inputs, np.array([back]), account, actions, log=True)
            rows = slice(start - first, stop - first)
            cash[rows], units[rows] = rollout.accounts[0, :, CASH], units_of(rollout.accounts[0])
            logs.append(rollout.orders + np.array([start - back, 0, 0, 0]))
    cash[-1], units[-1] = account[0, CASH], units_of(account[0])

    orders, index = np.vstack(logs), market.index[first:]
    row, asset, size, price = orders[~np.isnan(orders[:, 3])].T
    fills = {
        "time": market.index.take(row.astype(int)),
        "asset": pd.Index(market.names).take(asset.astype(int)),
        "size": size,
        "price": price,
        "fee": np.abs(size) * price * costs.fee,
    }
    equity = pd.Series(cash + (units * prices.close[first:]).sum(axis=1), index=index, name="equity")
    positions = pd.DataFrame(units, index=index, columns=list(market.names))
    return Record(equity, positions, pd.DataFrame(fills), len(orders) - len(row))
