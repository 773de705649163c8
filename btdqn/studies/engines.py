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
from btdqn.rl_core.market.prices import LISTED, VOLUME, Prices
from btdqn.rl_core.market.spreads import half_spreads, half_spreads_from
from btdqn.rl_core.trading.account import CASH, new_accounts, units_of
from btdqn.rl_core.trading.rules import FALLBACK, GREEDY, Rules
from btdqn.rl_core.trading.simulator import Rollout, Simulator
from btdqn.settings import Settings
from btdqn.strategies.dqn import DQNStrategy
from btdqn.studies.market import Market

Schedule = Sequence[tuple[int, Agent]]  # the row of each agent's first decision


class Costs(NamedTuple):
    cash: float
    fee: float
    slippage: float
    interest: float
    risk_free: float | None = None  # what the invested money forgoes
    surcharges: tuple[float, ...] = ()  # in a universe, each asset's half-spread, paid with its fee

    @classmethod
    def of(cls, settings: Settings, prices: Prices, first: int, known: float = 0.0) -> "Costs":
        """The default slippage is half the spread that the bars up to `first` show, if more than is `known`."""
        slippage, surcharges = settings.slippage, np.zeros(0)
        if slippage is None and prices.listing is not None:
            slippage, surcharges = 0.0, half_spreads_from(prices, first)
        elif slippage is None:
            slippage = max(known, float(half_spreads(prices[: first + 1]).max()))
        beyond = tuple(surcharges.tolist()) if surcharges.any() else ()
        return cls(settings.cash, settings.fee, slippage, settings.interest, settings.risk_free, beyond)

    def rules_of(self, agent: Agent) -> Rules:
        return agent.rules(self.fee, self.slippage, self.surcharges)._replace(interest=self.interest)

    def fees(self, assets: int) -> np.ndarray:
        return self.fee + np.array(self.surcharges or np.zeros(assets))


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
    first, prices, cerebro = schedule[0][0], market.prices, new_cerebro(costs)
    begin, own = max(0, min(row - agent.warm_up() for row, agent in schedule)), prices.status == LISTED
    # A feed starts on a bar that shows the strategy its last price, and that there are volumes.
    begins = begin - np.maximum(own[begin::-1].argmax(axis=0), (prices.bars[begin::-1, VOLUME] > 0).argmax(axis=0))
    begins = np.full_like(begins, begins.min()) if prices.listing is None else begins
    for asset, (name, fee) in enumerate(zip(market.names, costs.fees(len(market.names)).tolist(), strict=True)):
        if own[begin:, asset].any():
            rows = begins[asset] + np.flatnonzero(own[begins[asset] :, asset])
            cerebro.adddata(make_feed(market.frames[name].take(rows), name)).p.ticks = False
            cerebro.broker.setcommission(commission=fee, interest=costs.interest, name=name)
    # Just after the bar before, since Backtrader rounds times.
    starts = {market.index[row - 1] + pd.Timedelta(milliseconds=1): agent for row, agent in schedule}
    cerebro.addstrategy(_Quiet, agent=starts, in_sample=True)
    cerebro.addanalyzer(analyzers.Ledger)
    ledger, index = cerebro.run()[0].analyzers[0].get_analysis(), market.index[first:]
    equity, positions = (ledger[part].iloc[-len(index) :] for part in ("equity", "positions"))
    fills = ledger["fills"].assign(time=index[equity.index.get_indexer(ledger["fills"]["time"])])
    positions = positions.set_axis(index).reindex(columns=list(market.names), fill_value=0.0)
    return Record(equity.set_axis(index), positions, fills, ledger["refused"], market.closes.iloc[first:], costs)


def through_simulator(market: Market, schedule: Schedule, costs: Costs, delay: int = 0) -> Record:
    """With a `delay`, each agent acts on what the market showed that many bars before."""
    account = new_accounts(1, len(market.names), costs.cash)
    rollouts = [Rollout(account[:, None][:, :0], np.empty((1, 0)), np.empty((1, 0)), np.empty((0, 4)))]
    for (begin, agent), end in zip(schedule, [*(row for row, _ in schedule[1:]), len(market) - 1], strict=True):
        agent = agent.on(market.names)
        simulator = Simulator(costs.rules_of(agent), market.prices)
        for start in range(max(begin, agent.warm_up() + delay), end, agent.block):
            actions = np.full((1, min(agent.block, end - start)), FALLBACK if agent.holds else GREEDY)
            inputs = agent.inputs(market.prices[start - agent.warm_up() - delay : start + actions.size - delay])
            inputs.first = start
            with one_thread():
                rollouts.append(agent.policy.rollout(simulator, inputs, np.array([start]), account, actions, log=True))
    return _record(market, Rollout.joined(rollouts), account, costs)


def benchmark_of(market: Market, first: int, costs: Costs, price_limit: float | None) -> pd.Series:
    """From the row `first` on: buy-and-hold, or a universe's equal weights."""
    if market.present is None:
        return analyzers.buy_and_hold(market[first:].frames, cash=costs.cash, fee=costs.fee, slippage=costs.slippage)
    paid: dict[str, Any] = {"cash": costs.cash, "fees": costs.fees(len(market.names)), "slippage": costs.slippage}
    value = analyzers.equal_weights(market.prices[first:], price_limit=price_limit, **paid)
    return pd.Series(value, market.index[first:], name="benchmark")


def follow(market: Market, rules: Rules, actions: np.ndarray, costs: Costs, values: np.ndarray | None = None) -> Record:
    """Take an action at each of the last closes but one, in the simulator."""
    account, first = new_accounts(1, len(market.names), costs.cash), np.array([len(market) - 1 - len(actions)])
    rollout = Simulator(rules, market.prices).rollout(first, account, actions[None], values, log=True)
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
        "fee": np.abs(size) * price * costs.fees(len(market.names))[asset.astype(int)],
    }
    equity = pd.Series(
        accounts[:, CASH] + (units * market.prices.close[-len(index) :]).sum(axis=1), index=index, name="equity"
    )
    positions = pd.DataFrame(units, index=index, columns=list(market.names))
    return Record(
        equity, positions, pd.DataFrame(fills), len(orders) - len(row), market.closes.iloc[-len(index) :], costs
    )
