"""Two ways to trade the same agents on the same bars: Backtrader's broker, and the simulator."""

from collections.abc import Iterator, Sequence
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from btdqn import analyzers
from btdqn.feeds import make_feed
from btdqn.feeds.market import Market
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.execution.fills import FILL
from btdqn.rl_core.execution.simulator import Rollout, Simulator
from btdqn.rl_core.market.panel import LISTED
from btdqn.rl_core.portfolio.account import Account
from btdqn.rl_core.portfolio.costs import Costs
from btdqn.rl_core.portfolio.rules import Forecast, Rules
from btdqn.rl_core.trader import Trader
from btdqn.strategies.bar_buffer import BarBuffer
from btdqn.strategies.broker import PanelBroker
from btdqn.strategies.dqn import DQNStrategy
from btdqn.studies.record import Record
from btdqn.studies.terms.trading import Terms

Schedule = Sequence[tuple[int, Agent]]  # the row of each agent's first decision


def turns(schedule: Schedule, stop: int) -> Iterator[tuple[Agent, int, int]]:
    """Each agent, with the row of its first decision and the row after its last."""
    for (first, agent), end in zip(schedule, [*(row for row, _ in schedule[1:]), stop], strict=True):
        yield agent, first, end


def check_columns(market: Market, schedule: Schedule, **options: int) -> None:
    for agent, first, stop in turns(schedule, len(market)):
        if guarded := (agent := agent.trusting(market.trusted)).guarded:
            begin = max(0, first - max(own.dead_after for own in guarded.values()))
            agent.check_columns(market.prices[begin:stop], first - begin, **options)


class _OnPanel(DQNStrategy):
    """Takes its bars and costs from a `PanelBroker`, which has them already."""

    def warn(self, topic: str, message: str) -> None:
        """A result carries its own notes."""

    def _open_buffer(self) -> BarBuffer:
        return BarBuffer(self.broker.prices, self.broker.row)

    def _costs_of(self, agent: Agent) -> Costs:
        return self.broker.costs

    def _can_fill(self, asset: int, size: float) -> bool:
        return self.broker.can_fill(asset, size)


def cerebro_on(terms: Terms, first: int) -> bt.Cerebro:
    """With a ledger, and a feed of the own bars of each asset that has any from the row `first` on."""
    market = terms.market
    own = market.prices.listing[first:] == LISTED
    assets = np.flatnonzero(own.any(axis=0))
    whole = len(assets) == len(market.names)
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.broker = PanelBroker(
        market.prices if whole else market.prices.take(assets), terms.costs.take(assets), first
    )
    cerebro.broker.setcash(terms.settings.cash)
    for number, asset in enumerate(assets.tolist()):
        feed = cerebro.adddata(
            make_feed(market.frame(asset, first + np.flatnonzero(own[:, asset])), market.names[asset])
        )
        feed.p.ticks = False
        cerebro.broker.add_asset(feed, number)
    cerebro.addanalyzer(analyzers.Ledger)
    return cerebro


def record_of(strategy: bt.Strategy, terms: Terms, first: int) -> Record:
    """From the row `first` on, of a strategy that has run in `cerebro_on`."""
    market = terms.market
    ledger = strategy.analyzers[0].get_analysis()
    rows = slice(first - len(market), None)
    fills = np.zeros(len(ledger["fills"]), FILL)
    fills["row"] = len(market) - len(ledger["equity"]) + ledger["equity"].index.get_indexer(ledger["fills"]["time"])
    fills["asset"] = pd.Index(market.names).get_indexer(ledger["fills"]["asset"])
    for name in ("size", "price", "fee"):
        fills[name] = ledger["fills"][name]
    units = ledger["positions"].reindex(columns=list(market.names), fill_value=0.0).to_numpy()
    return terms.record(ledger["equity"].to_numpy()[rows], units[rows], fills, ledger["refused"])


def through_backtrader(terms: Terms, schedule: Schedule) -> Record:
    market = terms.market
    cerebro = cerebro_on(terms, schedule[0][0])
    agents = {market.index[row]: agent for row, agent in schedule}
    cerebro.addstrategy(
        _OnPanel, agent=agents, in_sample=True, trust=market.prices.columns
    )  # those are checked already
    return record_of(cerebro.run()[0], terms, schedule[0][0])


def traders(
    terms: Terms, schedule: Schedule, stop: int, account: Account | None = None, delay: int = 0
) -> Iterator[Trader]:
    """One that has looked at each block of the rows before `stop`. The account passes from each to the next."""
    prices = terms.market.prices
    account = account or Account.new(len(prices.names), terms.settings.cash)
    for agent, first, end in turns(schedule, stop):
        trader = Trader(agent.on(prices.names), terms.costs, account, delay)
        for start in range(max(first, trader.lookback), end, trader.agent.block):
            trader.look(prices, start, min(start + trader.agent.block, end))
            yield trader
        account = trader.account


def through_simulator(terms: Terms, schedule: Schedule, delay: int = 0) -> Record:
    blocks = traders(terms, schedule, len(terms.market) - 1, delay=delay)
    return simulated_record(terms, [trader.play() for trader in blocks])


def follow(terms: Terms, rules: Rules, actions: np.ndarray, forecast: Forecast | None = None) -> Record:
    """Take an action at each of the last closes but one, in the simulator."""
    prices = terms.market.prices
    start = np.array([len(prices) - 1 - len(actions)]), Account.batch(1, len(prices.names), terms.settings.cash)
    rollout = Simulator(rules, terms.costs, prices).rollout(*start, actions[None], forecast, log=True)
    return simulated_record(terms, [rollout])


def simulated_record(terms: Terms, rollouts: Sequence[Rollout]) -> Record:
    """Of rollouts that follow one another up to the last bar."""
    accounts: Any = Account.batch(1, len(terms.market.names), terms.settings.cash)
    orders = np.zeros(0, FILL)
    if rollouts:
        whole = Rollout.joined(rollouts)
        accounts = whole.accounts.at(0)
        orders = whole.fills
    filled = ~np.isnan(orders["price"])
    equity = accounts.equity(terms.market.prices.close[-len(accounts.state) :])
    return terms.record(equity, accounts.units, orders[filled], int((~filled).sum()))
