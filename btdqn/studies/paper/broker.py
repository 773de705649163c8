"""New bars through Backtrader, from the account that a journal's last entry holds."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from btdqn import analyzers
from btdqn.outputs import AGENTS
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.deciding.trader import Trader
from btdqn.rl_core.trading.account import AGE, ASSETS, ENTRY, HOLDING
from btdqn.settings import Settings
from btdqn.studies.engines import Quiet, Schedule, cerebro_on, for_strategy
from btdqn.studies.market import Market
from btdqn.studies.paper.journal import Account, Entry, PaperDecision
from btdqn.studies.terms.costs import Costs

Keep = Callable[[int, PaperDecision, Account], object]  # with the market's row


def costs_of(terms: Mapping[str, Any], market: Market) -> Costs:
    own = [terms["surcharges"].get(name, 0.0) for name in market.names]
    paid = (terms[name] for name in ("cash", "fee", "slippage", "interest", "risk_free"))
    return Costs(*paid)._replace(surcharges=tuple(own) * any(own))


def spreads_of(leading: Market, settings: Settings, known: float = 0.0) -> dict[str, Any]:
    """As terms. Where the slippage is open, it is measured on these bars."""
    costs = Costs.of(settings, leading.prices, len(leading) - 1, known)
    surcharges = {name: rate for name, rate in zip(leading.names, costs.surcharges, strict=False) if rate}
    return {"slippage": costs.slippage, "surcharges": surcharges}


def keep_agent(folder: Path, agent: Agent, market: Market, row: int) -> str:
    """Save one that first decides on that row, and return its name in the folder."""
    name = f"{AGENTS}/{market.index[row]:%Y-%m-%dT%H%M%S}.safetensors"
    agent.save(folder / name)
    return name


def trade(market: Market, schedule: Schedule, terms: Mapping[str, Any], last: Entry | None, keep: Keep) -> None:
    """Decide on each bar from the schedule's first. On that of the `last` entry, place its orders instead."""
    begin, params = for_strategy(market, schedule)
    cerebro = cerebro_on(market, begin, costs_of(terms, market), _Recorder, bars=market, keep=keep)
    if terms["began"] == 1:  # a run keeps the fills that it began with
        cerebro.broker.set_slippage_perc(terms["slippage"])
    cerebro.addstrategy(_Resuming, last=last, any_bar=terms["began"] == 1, **params)
    cerebro.run()


class _Resuming(Quiet):
    params = (("last", None), ("any_bar", False))  # type: ignore[assignment]
    _open_ended = True
    decided = 0  # bars

    def _can_fill(self, asset: int, size: float) -> bool:
        return self.p.any_bar or super()._can_fill(asset, size)

    def _decide(self, trader: Trader, equity: float) -> None:
        last, self.p.last = self.p.last, None
        if last:
            self._restore(trader, last.decision, last.account)
        else:
            super()._decide(trader, equity)
            self.decided += 1

    def _restore(self, trader: Trader, decision: PaperDecision, account: Account) -> None:
        manager, target = self._manager, np.array([decision.positions.get(name, 0.0) for name in self._names])
        self.broker.set_cash(account.cash)
        for asset, (name, feed) in enumerate(zip(self._names, self.traded_feeds, strict=True)):
            if name in account.entries:
                position = self.broker.getposition(feed)
                position.update(target[asset].item(), account.entries[name][0], feed.datetime.datetime())
                manager.account[ASSETS + 3 * asset + AGE] = account.entries[name][1]
        manager.sync(trader.rules.weights)
        manager.foreign.clear()
        manager.account[HOLDING:ASSETS], manager.refused = account.state, decision.refused
        for order in decision.orders:
            target[self._names.index(order["asset"])] += order["size"]
        manager.send(target, trader.rules.sequence, self._buffer.has_ended)

    def account(self) -> Account:
        cells, names = self._manager.account, self._names
        held = {names[n]: cells[ASSETS + 3 * n :][[ENTRY, AGE]].tolist() for n in np.flatnonzero(self._manager.units)}
        return Account(self.broker.getcash(), cells[HOLDING:ASSETS].tolist(), held)


class _Recorder(analyzers.Ledger):
    """Passes each decision on to `keep`, with what the broker made of the one before."""

    params = (("bars", None), ("keep", None))
    _told = _decided = 0  # fills, and decisions

    def next(self) -> None:
        super().next()
        strategy, market, names = self.strategy, self.p.bars, self._names()
        if strategy.decided == self._decided:
            return
        fills, self._told, self._decided = self._fills[self._told :], len(self._fills), strategy.decided
        row, broker, account = market.row_at(strategy.datetime[0]), strategy.broker, strategy.account()
        orders = [
            {"asset": names[self._feed_numbers[id(order.data)]], "size": order.created.size}
            for order in broker.get_orders_open()
        ]
        held = {name: strategy.getpositionbyname(name).size for name in account.entries}
        decision = PaperDecision(
            time=market.index[row].isoformat(),
            equity=broker.getvalue(),
            positions=dict.fromkeys(market.names, 0.0) | held,
            fills=[{"asset": names[n], "size": size, "price": price, "fee": fee} for _, n, size, price, fee in fills],
            orders=orders,
            refused=strategy.refused,
            q_values={action: q if math.isfinite(q) else None for action, q in strategy.q_values.items()},
            late=False,
            reasons=strategy.reasons if orders or market.present is None else {},
        )
        if market.present is not None:
            decision = replace(decision, reasons={order["asset"]: decision.reasons[order["asset"]] for order in orders})
        self.p.keep(row, decision, account)
