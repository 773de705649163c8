"""`paper`: `DQNStrategy` on live bars, with Backtrader's simulated broker.

The journal is the only state. To resume, its bars go through a fresh Cerebro, which must arrive at the same account.
"""

import logging
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import backtrader as bt
import pandas as pd

from btdqn import analyzers
from btdqn.errors import DataError, SettingsError, StorageError
from btdqn.feeds import parse_interval, to_nanoseconds
from btdqn.feeds.live import LiveMarket, Row, bar_start, source_names, split_source, stop_after
from btdqn.outputs import AGENT, SUMMARY, check_folder
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.defaults import with_task
from btdqn.rl_core.market.assets import match_assets
from btdqn.rl_core.market.prices import FIELDS
from btdqn.rl_core.market.spreads import RECENT_BARS
from btdqn.rl_core.trader import Trader
from btdqn.storage import check_same, claimed
from btdqn.strategies.dqn import DQNStrategy
from btdqn.strategies.schedule import AgentLike, as_agent
from btdqn.studies.engines import new_cerebro
from btdqn.studies.paper.journal import FORMAT, Decision, Entry, Journal
from btdqn.studies.paper.reading import costs_of, market_of, read_paper
from btdqn.studies.result import Result
from btdqn.studies.runs import store_run

Listener = Callable[[Decision], object]
SAVING_SHARE = 0.02  # of the time: a save rewrites the whole run, so a long run of short bars saves less often
LATE = 300  # seconds after the close
log = logging.getLogger(__name__)


def paper(
    agent: AgentLike,
    sources: str | Sequence[str],
    out: str | os.PathLike[str],
    *,
    fee: float | None = None,
    slippage: float | None = None,
    cash: float | None = None,
    risk_free: float | None = None,
    until: Any = None,
    on_decision: Listener | None = None,
    clients: Mapping[str, Any] | None = None,
) -> Result:
    """Trade an agent on the live bars of `sources`, such as "binance:BTC/USDT". No real order is placed.

    It goes on until Ctrl-C or the bar of the time `until`, and returns the result so far. A run that is already in
    the folder `out` is resumed. Costs default to that run's, or else the agent's. `on_decision` is given each new
    decision once it is on disk. `clients` are your own ccxt exchanges by name.
    """
    agent, stop = as_agent(agent), stop_after(until)
    sources, size = _ordered(agent, sources), parse_interval(pd.Timedelta(seconds=agent.bar_seconds))
    costs = {"fee": fee, "slippage": slippage, "cash": cash, "risk_free": risk_free}
    given = {name: value for name, value in costs.items() if value is not None}
    with claimed(out) as folder:
        journal = Journal(folder)
        terms = _terms(agent, sources, size, given, journal)
        check_folder(folder, "paper")
        if stop <= terms["start"]:
            raise SettingsError(f"--until (until=) {until} is before the first decision, on {_when(terms['start'])}.")
        if time.time() * 1000 < bar_start(terms["start"], size, 1):
            log.warning("The agent has seen the latest bar, so it first decides on that of %s.", _when(terms["start"]))
        # Twice the warm-up, since exchanges miss bars.
        history = 2 * agent.warm_up(agent.is_other(source_names(sources))) + 10
        by_spread = terms["slippage"] is None
        since = bar_start(terms["start"], size, -max(history, RECENT_BARS * by_spread))
        count = journal.mend()
        writer = _JournalWriter(agent, terms, journal, count, on_decision)

        cerebro = new_cerebro(costs_of(terms, agent))
        for feed in LiveMarket(sources, size, since, stop, journal.rows(count), clients, agent.task.universe).feeds():
            cerebro.adddata(feed)
        if terms["format"] == 1:  # a run keeps the fills that it began with, or its journal could not be replayed
            cerebro.broker.set_slippage_perc(terms["slippage"])
        schedule = {pd.Timestamp(terms["start"] - 1, unit="ms"): agent}  # just before, since Backtrader rounds times
        if by_spread:
            cerebro.addstrategy(_PayingSpreads, agent=schedule, terms=terms)
        else:
            cerebro.addstrategy(_FillingAnyBar if terms["format"] == 1 else DQNStrategy, agent=schedule)
        cerebro.addanalyzer(_Recorder, keep=writer.keep)
        try:
            cerebro.run()
        except KeyboardInterrupt:
            if not writer.decided:
                raise
        finally:
            result = writer.save() if writer.decided else None
    if result is None:
        raise DataError(f"The exchange had too few bars before {until} for the agent to warm up. Give a later --until.")
    return result


def _ordered(agent: Agent, sources: str | Sequence[str]) -> list[str]:
    """One source for each of the agent's assets, in its order. A universe takes any, in one order for every start."""
    sources = [sources] if isinstance(sources, str) else list(sources)
    names = source_names(sources)
    if columns := agent.settings.data_columns:
        raise SettingsError(f"The agent reads {', '.join(columns)}, which an exchange's bars lack. Train one without.")
    if agent.task.universe:
        with_task(agent.settings, len(sources))  # refuses too many
        return sorted((":".join(split_source(source)) for source in sources), key=str.casefold)
    if len(names) != len(agent.assets):
        raise SettingsError(f"The agent trades {', '.join(agent.assets)}. Give one source for each, not {len(names)}.")
    return [":".join(split_source(sources[index])) for index in match_assets(agent.assets, names)]


def _terms(agent: Agent, sources: list[str], size: pd.Timedelta, given: dict[str, Any], journal: Journal) -> Any:
    """The sources, the costs and the time of the first bar to decide on: the folder's, if it holds a run."""
    began, folder = journal.terms(), journal.path.parent
    if not began and (folder / SUMMARY).exists():
        raise StorageError(f"{folder} holds a run that is not a paper run. Choose another folder.")
    if (folder / AGENT).exists() and Agent.load(folder / AGENT).to_bytes() != agent.to_bytes():
        raise SettingsError(f"{folder} holds another agent. Give {folder / AGENT}, or choose another folder.")
    chosen = agent.settings.updated(**given)
    # A universe's stays open: each asset pays half the spread that its own bars show.
    slippage = agent.fit.slippage if chosen.slippage is None and not agent.task.universe else chosen.slippage
    terms: dict[str, Any] = {"format": FORMAT, "cash": chosen.cash, "fee": chosen.fee, "slippage": slippage}
    terms |= {"risk_free": chosen.risk_free, "universe": agent.task.universe}
    terms["sources"] = [source.casefold() for source in sources]
    if began:
        check_same(f"The paper run in {folder}", began, began | {name: terms[name] for name in ("sources", *given)})
        return began
    unseen = bar_start(agent.seen_until // 10**6, size, 1) if agent.seen else 0
    return terms | {"start": max(bar_start(time.time() * 1000, size, -1), unseen)}


def _when(moment: int) -> str:
    return pd.Timestamp(moment, unit="ms", tz="UTC").isoformat()


class _FillingAnyBar(DQNStrategy):
    def _can_fill(self, asset: int, size: float) -> bool:
        return True


def _latest_row(strategy: bt.Strategy) -> Row:
    now = strategy.datetime[0]
    bars = [
        [getattr(feed, field)[0] for field in FIELDS] if len(feed) and feed.datetime[0] == now else None
        for feed in strategy.datas
    ]
    return int(to_nanoseconds(now)) // 10**6, bars


class _PayingSpreads(DQNStrategy):
    """Has the broker charge what the bars up to the first decision show, as a backtest does."""

    params = (("terms", None),)  # type: ignore[assignment]

    def start(self) -> None:
        super().start()
        self._history: list[Row] = []

    def next(self) -> None:
        if self.first_decision is None:
            self._history.append(_latest_row(self))
        super().next()

    def _hand_over(self, active: int) -> Trader:
        history = market_of(self._history, self._names, universe=True)
        costs = costs_of(self.p.terms, self.schedule[0][1], history.prices)
        for name, fee in zip(self._names, costs.fees(len(self._names)).tolist(), strict=True):
            self.broker.setcommission(commission=fee, interest=costs.interest, name=name)
        return super()._hand_over(active)


class _Recorder(analyzers.Ledger):
    """Passes each bar on to `keep`, with what the strategy and the broker made of it."""

    params = (("keep", None),)
    _told = 0  # fills

    def next(self) -> None:
        super().next()
        strategy, broker, feeds, names = self.strategy, self.strategy.broker, self.datas, self._names()
        (moment, bars), decision, latest = _latest_row(strategy), None, feeds[0].is_latest
        if strategy.first_decision is not None:
            fills, self._told = self._fills[self._told :], len(self._fills)
            decision = Decision(
                time=_when(moment),
                equity=broker.getvalue(),
                # Asking the broker for a position makes it value that feed, even before its first bar.
                positions={
                    name: float(broker.getposition(feed).size if len(feed) else 0)
                    for name, feed in zip(names, feeds, strict=True)
                },
                fills=[{"asset": names[n], "size": z, "price": p, "fee": fee} for _, n, z, p, fee in fills],
                orders=[
                    {"asset": names[order.data.p.asset], "size": order.created.size}
                    for order in broker.get_orders_open()
                ],
                refused=int(self._refused),
                q_values={action: q if math.isfinite(q) else None for action, q in strategy.q_values.items()},
                late=not latest or time.time() > bar_start(moment, feeds[0].market.size, 1) / 1000 + LATE,
            )
        self.p.keep(Entry(moment, bars, decision), latest)


class _JournalWriter:
    """Checks each bar of the replay against the journal, then writes the new ones to it and keeps the folder fresh."""

    def __init__(
        self, agent: Agent, terms: dict[str, Any], journal: Journal, count: int, tell: Listener | None
    ) -> None:
        self.agent, self.terms, self.journal, self.tell = agent, terms, journal, tell
        self.folder, self.begun, self.decided, self.due = journal.path.parent, bool(journal.terms()), False, 0.0
        self.replay, self.left = journal.entries(), count

    def keep(self, entry: Entry, latest: bool) -> None:
        if self.left:
            self._check(entry)
            return
        if not self.begun:  # only now, so that a mistyped symbol does not bind the folder
            if not (self.folder / AGENT).exists():  # one that is there is the same
                self.agent.save(self.folder / AGENT)
            self.journal.begin(self.terms)
            self.begun = True
        self.journal.add(entry)
        if entry.decision:
            first, self.decided = not self.decided, True
            if first or (latest and time.time() >= self.due):
                self.save()
            if self.tell:
                self.tell(entry.decision)
        elif entry.time == self.terms["start"]:
            log.warning("The exchange has too little history, so the agent warms up on live bars before it decides.")

    def _check(self, entry: Entry) -> None:
        if not _agree(next(self.replay).decision, entry.decision):
            raise StorageError(
                f"The paper run in {self.folder} cannot be resumed: on {_when(entry.time)} the agent now trades "
                "otherwise than its journal says. Use the btdqn version that began it, or choose another folder."
            )
        self.left -= 1
        if entry.decision and not self.left:
            self.decided = True
            self.save()  # a kill may have left the saved run behind the journal

    def save(self) -> Result:
        began = time.perf_counter()
        result = read_paper(self.folder)
        store_run(result, self.folder)
        self.due = time.time() + (time.perf_counter() - began) / SAVING_SHARE
        return result


def _agree(stored: Decision | None, again: Decision | None) -> bool:
    if not stored or not again:
        return stored is again
    one, other = ([d.equity, *d.positions.values(), *(order["size"] for order in d.orders)] for d in (stored, again))
    return len(one) == len(other) and all(map(math.isclose, one, other))
