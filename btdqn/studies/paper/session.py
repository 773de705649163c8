"""`paper`: `DQNStrategy` on live bars, with Backtrader's simulated broker.

The journal is the only state. To resume, its bars go through a fresh Cerebro, which must arrive at the same account.
"""

import logging
import math
import os
import time
from array import array
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from btdqn import analyzers
from btdqn.errors import DataError, SettingsError, StorageError
from btdqn.feeds import parse_interval, to_nanoseconds
from btdqn.feeds.live import LiveMarket, bar_start, source_names, split_source, stop_after
from btdqn.outputs import AGENT, SUMMARY, check_folder
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.market.assets import match_assets
from btdqn.rl_core.market.prices import FIELDS
from btdqn.storage import check_same, claimed
from btdqn.strategies.dqn import DQNStrategy
from btdqn.strategies.schedule import AgentLike, as_agent
from btdqn.studies.backtesting import judge
from btdqn.studies.engines import Costs, Record, new_cerebro
from btdqn.studies.market import Market
from btdqn.studies.paper.journal import FORMAT, Decision, Entry, Journal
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
        since = bar_start(terms["start"], size, -2 * agent.warm_up(agent.is_other(source_names(sources))) - 10)
        count = journal.mend()
        known = ((entry.time, entry.bars) for entry in islice(journal.entries(), count))
        writer = _JournalWriter(agent, terms, journal, count, on_decision)

        cerebro = new_cerebro(_costs(terms, agent))
        for feed in LiveMarket(sources, size, since, stop, known, clients).feeds():
            cerebro.adddata(feed)
        if terms["format"] == 1:  # a run keeps the fills that it began with, or its journal could not be replayed
            cerebro.broker.set_slippage_perc(terms["slippage"])
        strategy = _FillingAnyBar if terms["format"] == 1 else DQNStrategy
        # Just before that bar, since Backtrader rounds times.
        cerebro.addstrategy(strategy, agent={pd.Timestamp(terms["start"] - 1, unit="ms"): agent})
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
    """One source for each of the agent's assets, in its order."""
    sources = [sources] if isinstance(sources, str) else list(sources)
    names = source_names(sources)
    if agent.settings.columns:
        raise SettingsError(
            f"The agent reads {', '.join(agent.settings.columns)}, which an exchange's bars lack. Train one without."
        )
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
    slippage = agent.fit.slippage if chosen.slippage is None else chosen.slippage
    terms: dict[str, Any] = {"format": FORMAT, "cash": chosen.cash, "fee": chosen.fee, "slippage": slippage}
    terms["risk_free"] = chosen.risk_free
    terms["sources"] = [source.casefold() for source in sources]
    if began:
        check_same(f"The paper run in {folder}", began, began | {name: terms[name] for name in ("sources", *given)})
        return began
    unseen = bar_start(agent.seen_until // 10**6, size, 1) if agent.seen else 0
    return terms | {"start": max(bar_start(time.time() * 1000, size, -1), unseen)}


def _costs(terms: Mapping[str, Any], agent: Agent) -> Costs:
    return Costs(terms["cash"], terms["fee"], terms["slippage"], agent.settings.interest, terms.get("risk_free"))


def _when(moment: int) -> str:
    return pd.Timestamp(moment, unit="ms", tz="UTC").isoformat()


class _FillingAnyBar(DQNStrategy):
    def _can_fill(self, asset: int, size: float) -> bool:
        return True


class _Recorder(analyzers.Ledger):
    """Passes each bar on to `keep`, with what the strategy and the broker made of it."""

    params = (("keep", None),)
    _told = 0  # fills

    def next(self) -> None:
        super().next()
        strategy, broker, feeds, names = self.strategy, self.strategy.broker, self.datas, self._names()
        moment, decision = int(to_nanoseconds(feeds[0].datetime[0])) // 10**6, None
        latest = feeds[0].is_latest
        if strategy.first_decision is not None:
            fills, self._told = self._fills[self._told :], len(self._fills)
            decision = Decision(
                time=_when(moment),
                equity=broker.getvalue(),
                positions={name: float(strategy.getpositionbyname(name).size) for name in names},
                fills=[{"asset": names[n], "size": z, "price": p, "fee": fee} for _, n, z, p, fee in fills],
                orders=[
                    {"asset": names[order.data.p.asset], "size": order.created.size}
                    for order in broker.get_orders_open()
                ],
                refused=int(self._refused),
                q_values={action: q if math.isfinite(q) else None for action, q in strategy.q_values.items()},
                late=not latest or time.time() > bar_start(moment, feeds[0].market.size, 1) / 1000 + LATE,
            )
        self.p.keep(Entry(moment, [[getattr(feed, field)[0] for field in FIELDS] for feed in feeds], decision), latest)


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


def read_paper(folder: str | os.PathLike[str]) -> Result:
    """A paper run up to its last decision, from its journal. It may be running, or have been killed."""
    journal = Journal(Path(folder))
    terms = journal.terms()
    times, bars, accounts, fills, late, last = array("q"), array("d"), array("d"), [], 0, None
    for entry in journal.entries():
        times.append(entry.time)
        bars.extend(value for bar in entry.bars for value in bar)
        if last := entry.decision:
            accounts.extend([last.equity, *last.positions.values()])
            fills += [fill | {"time": entry.time} for fill in last.fills]
            late += last.late
    if not terms or not last:
        raise StorageError(f"{folder} holds no paper run that has made a decision.")

    names, index = list(last.positions), pd.to_datetime(np.array(times), unit="ms", utc=True).rename("time")
    values = np.reshape(bars, (len(index), len(names), len(FIELDS)))
    market = Market({name: pd.DataFrame(values[:, n], index, list(FIELDS)) for n, name in enumerate(names)}, (), ())
    account = np.reshape(accounts, (-1, 1 + len(names)))
    first = len(index) - len(account)
    table = pd.DataFrame(fills, columns=["time", "asset", "size", "price", "fee"])
    table = table.astype({"time": "int64", "asset": "str", "size": float, "price": float, "fee": float})
    agent = trading = Agent.load(journal.path.parent / AGENT)
    costs = _costs(terms, agent)
    record = Record(
        pd.Series(account[:, 0], index[first:], name="equity"),
        pd.DataFrame(account[:, 1:], index[first:], names),
        table.assign(time=pd.to_datetime(table["time"], unit="ms", utc=True)),
        last.refused,
        market.closes.iloc[first:],
        costs,
    )
    notes = ["Paper trading: a simulated broker filled each order at the next bar's open. No real order was placed."]
    if agent.is_other(names):
        trading = agent.refitted(market.prices[: first + 1])
        notes.append(f"The agent learned on {', '.join(agent.assets)}.")
    if terms["format"] == 1:
        notes.append(
            "It began under btdqn 0.1, and keeps its fills: on any bar, with slippage capped at the bar's range."
        )
    if late:
        notes.append(
            f"Decisions made late, on starting or after an outage: {late:,} of {len(account):,}. "
            "A real account could not have traded at their prices."
        )
    if missing := round((index[-1] - index[first]).total_seconds() / agent.bar_seconds) + 1 - len(account):
        notes.append(f"Bars that an exchange did not deliver, and that were left out: {missing:,}.")
    result = judge(market, [(first, trading.on(market.names))], costs, record, {"engine": "paper", "notes": notes})
    result.agent = agent
    return result
