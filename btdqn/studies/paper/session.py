"""`paper`: an agent's steps on bars as they come, with a simulated broker.

The journal is the only state. Each of its entries holds the account, so a run goes on from the last few alone.
"""

import logging
import math
import os
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from btdqn.errors import DataError, SettingsError, StorageError, flag, setting
from btdqn.feeds.clock import time_name
from btdqn.feeds.live import stop_after
from btdqn.feeds.market import Data, Market
from btdqn.outputs import AGENT, AGENTS, SUMMARY, check_folder
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.market.assets import listed
from btdqn.rl_core.portfolio.account import Account
from btdqn.rl_core.portfolio.costs import Costs
from btdqn.rl_core.trader import Trader
from btdqn.settings import COSTS
from btdqn.storage import check_same, claimed
from btdqn.strategies.schedule import AgentLike, as_agent
from btdqn.studies.deciding.latest import check_splits
from btdqn.studies.engines import Schedule, check_columns, traders
from btdqn.studies.paper.bars import adjustments, entries_of, market_of, settings_of, spreads_of
from btdqn.studies.paper.broker import Execution, SimulatedBroker
from btdqn.studies.paper.journal import FORMAT, Entry, Journal, PaperDecision, in_latest_prices
from btdqn.studies.paper.older import read_older
from btdqn.studies.paper.reading import read_paper
from btdqn.studies.paper.sources import Exchanges, Rereading, open_source
from btdqn.studies.result import Result
from btdqn.studies.runs import store_run
from btdqn.studies.terms.folding import calendar_of, period_starts
from btdqn.studies.terms.trading import Terms, split_costs
from btdqn.studies.training import train_with

Listener = Callable[[PaperDecision], object]
SAVING_SHARE = 0.02  # of the time: a save rewrites the whole run, so a long run of short bars saves less often
COMPARED = 5  # of the latest entries, whose prices show whether the source has adjusted its history
log = logging.getLogger(__name__)


def paper(
    agent: AgentLike,
    sources: Data,
    out: str | os.PathLike[str],
    *,
    retrain: str | None = None,
    continuing: bool | None = None,
    once: bool = False,
    until: Any = None,
    on_decision: Listener | None = None,
    clients: Mapping[str, Any] | None = None,
    **options: Any,
) -> Result | None:
    """Trade an agent on the bars of exchanges, Yahoo or files as they come. No real order is placed.

    It goes on until Ctrl-C or the bar of the time `until`; with `once` it catches up and returns. That gives the
    result so far, or None before the first decision. A run that is already in the folder `out` is resumed, with its
    own costs and calendar. `retrain` and `continuing` are as in `walk_forward`. `on_decision` is given each new
    decision once it is on disk. `clients` are your own ccxt exchanges by name. The other keywords are
    cost settings, such as `fee` and `cash`, and those of `read_bars`.
    """
    asked, reading = split_costs(options)
    asked |= {"retrain": retrain and calendar_of(retrain), "continuing": continuing}
    agent = as_agent(agent)
    stop = stop_after(until)
    source = open_source(agent, sources, until, once, clients, reading)
    with claimed(out) as folder:
        session = _Session(Journal(folder), agent, source, asked, on_decision)
        if stop <= session.terms["start"]:
            raise SettingsError(f"{flag('until')} {until} is before the first decision, on {session.first_time}.")
        try:
            for market in source.markets(session.terms, list(session.recent), session.history):
                session.advance(market)
        except KeyboardInterrupt:
            if not session.last:
                raise
        finally:
            result = session.save() if session.last else None
    if result is None and not once:
        raise DataError(
            f"There were too few bars before {until} for the agent to warm up. Give a later {flag('until')}."
        )
    return result


class _Session:
    def __init__(
        self,
        journal: Journal,
        agent: Agent,
        source: Exchanges | Rereading,
        asked: dict[str, Any],
        tell: Listener | None,
    ) -> None:
        self.journal = journal
        self.folder = journal.path.parent
        self.source = source
        self.broker = SimulatedBroker()
        self.tell = tell
        self.given = self._first_agent(agent)
        self.due = 0.0  # the time from which the run may be saved again
        self.said = False  # why it does not decide yet
        self.saved: Result | None = None  # while the folder has the latest decision
        self.terms = self._terms({name: value for name, value in asked.items() if value is not None})
        # Twice the warm-up, since exchanges miss bars.
        self.history = 2 * self.given.lookback(self.given.is_other(self.terms["assets"])) + 10
        self.recent: deque[Entry] = deque(maxlen=self.history)
        if journal.terms():
            journal.mend()
            self.recent += journal.latest(self.history, self.terms)
        if self.last:
            self._check(self.last)
            self.agent_file = str(self.last.decision and self.last.decision.agent)
            self.agent = Agent.load(self.folder / self.agent_file)

    @property
    def last(self) -> Entry | None:
        """The entry of the latest decision."""
        return self.recent[-1] if self.recent and self.recent[-1].decision else None

    @property
    def first_time(self) -> str:
        return time_name(pd.Timestamp(self.terms["start"], unit="ms", tz=self.terms["zone"]))

    def _first_agent(self, agent: Agent) -> Agent:
        """The one that the run began with. Any of its agents may be named to resume it."""
        if not self.journal.terms() and (self.folder / SUMMARY).exists():
            raise StorageError(f"{self.folder} holds a run that is not a paper run. Choose another folder.")
        if not (self.folder / AGENT).exists():
            return agent
        first, content = Agent.load(self.folder / AGENT), agent.to_bytes()
        later = sorted(self.folder.glob(f"{AGENTS}/*.safetensors"), reverse=True)
        if first.to_bytes() != content and not any(Agent.load(file).to_bytes() == content for file in later):
            raise SettingsError(
                f"{self.folder} holds another agent. Give {self.folder / AGENT}, or choose another folder."
            )
        return first

    def _terms(self, asked: dict[str, Any]) -> dict[str, Any]:
        """The sources, the costs, the calendar and the time of the first decision: the folder's, if it holds a run."""
        calendar = {"retrain": asked.get("retrain"), "continuing": asked.get("continuing", False)}
        own = self.given.settings.updated(**{name: asked[name] for name in asked.keys() - calendar.keys()})
        terms: dict[str, Any] = {"format": FORMAT}
        terms |= {name: getattr(own, name) for name in COSTS} | {"measured": own.slippage is None}
        terms |= {"universe": self.given.task.universe, "columns": list(own.data_columns)}
        terms |= calendar | self.source.terms()
        check_folder(self.folder, "paper")
        if (began := self.journal.terms()) and began["format"] < FORMAT:
            began = self._migrated(began)
        if not began:
            if calendar["continuing"] and not calendar["retrain"]:
                raise SettingsError(f"{setting('continuing')} is a way to retrain. Give {flag('retrain')} too.")
            return terms
        fixed = ("sources", "zone", *asked, *([] if terms["universe"] else ["assets"]))
        check_same(f"The paper run in {self.folder}", began, began | {name: terms[name] for name in fixed})
        return began

    def _migrated(self, older: dict[str, Any]) -> dict[str, Any] | None:
        """Write a journal of an earlier format anew, and return its terms."""
        terms, entries = read_older(self.journal, older)
        if not entries:
            self.journal.path.unlink()
            return None
        terms = {"format": FORMAT} | {name: getattr(self.given.settings, name) for name in COSTS} | terms
        first = next((row for row, entry in enumerate(entries) if entry.decision), None)
        if older["format"] < 3 and first is not None:  # which kept no copy of the agent as it traded
            leading = market_of(entries[: first + 1], terms, self.given.settings)
            name = self._keep_agent(self.given.suited_to(leading.prices), leading, first)
            entries = [replace(one, decision=one.decision and replace(one.decision, agent=name)) for one in entries]
        self.journal.write(terms, entries)
        return terms

    def _keep_agent(self, agent: Agent, market: Market, row: int) -> str:
        """Save one that first decides on that row, and return its name in the folder."""
        name = f"{AGENTS}/{market.index[row]:%Y-%m-%dT%H%M%S}.safetensors"
        agent.save(self.folder / name)
        return name

    def _check(self, entry: Entry) -> None:
        if not (entry.decision and entry.account):
            raise self.journal.damaged("The last line")
        worth = sum(units * entry.closes.get(name, 0.0) for name, units in entry.decision.positions.items())
        if not math.isclose(entry.account["cash"] + worth, entry.decision.equity, abs_tol=1e-9 * self.terms["cash"]):
            raise self.journal.damaged("The last line")

    def advance(self, market: Market) -> None:
        """Record the bars that are new, and decide on them."""
        new = int(np.searchsorted(market.times // 10**6, self.recent[-1].time, "right")) if self.recent else 0
        if new == len(market):
            return
        adjusted = self._adjustments(market, new)
        first = new if self.last else self._warm_up(market, new)
        if first == len(market):
            return
        if self.source.whole_history:  # an exchange's coins have no splits
            check_splits(market, first)
        schedule, files = self._schedule(market, first)
        check_columns(market, schedule, patience=1)
        entries = entries_of(market, range(first, len(market)))
        entries[0] = replace(entries[0], adjusted=adjusted if first == new else {})
        terms = self._trading_terms(market, first)
        last = self.last and self.last.rescaled(adjusted)
        previous = last.decision if last else None
        account = Account.new(len(market.names), terms.settings.cash)
        if last and last.account:
            account = Account.from_dict(last.account, market.names)

        for trader in traders(terms, schedule, len(market), account):
            for row in trader.rows:
                self.agent_file = files.get(row, self.agent_file)
                previous = self._decide(terms, trader, row, previous)
                spreads = terms.costs.spread.take(row, axis=0, mode="clip").tolist()
                paid = {name: spread for name, spread in zip(market.names, spreads, strict=True) if spread}
                saved = account.as_dict(market.names)
                self._add(replace(entries[row - first], decision=previous, account=saved, spreads=paid))
                if row == len(market) - 1 and time.time() >= self.due and not self.source.once:
                    self.save()
                if self.tell:
                    self.tell(previous)
        self.agent = schedule[-1][1]

    def _schedule(self, market: Market, first: int) -> tuple[Schedule, dict[int, str]]:
        """The agents that decide from the row `first` on, and the files of those that are trained for it."""
        schedule = {first: self.agent.on(market.names)}
        files = {}
        retrains = period_starts(market.index, self.terms["retrain"]).tolist() if self.terms["retrain"] else []
        for row in (row for row in retrains if row > first - bool(self.last)):
            earlier = schedule[max(schedule)] if self.terms["continuing"] else None
            schedule[row] = train_with(self.source.training_bars(market, row), self.given.settings, earlier).on(
                market.names
            )
            files[row] = self._keep_agent(schedule[row], market, row)
        return list(schedule.items()), files

    def _trading_terms(self, market: Market, first: int) -> Terms:
        settings = settings_of(self.terms, self.given.settings)
        costs = Costs.measured(settings, market.prices, first - 1, self.terms["slippage"])
        if self.last and not (self.terms["measured"] and self.source.whole_history):
            recorded = spreads_of([self.last], market.names)  # with no history to measure them again on, they hold on
            costs = costs._replace(spread=np.where(recorded > 0, recorded, costs.spread))
        return Terms(market, settings, costs)

    def _decide(self, terms: Terms, trader: Trader, row: int, previous: PaperDecision | None) -> PaperDecision:
        """Have the broker execute the `previous` decision on the bar of `row`, and take the next step."""
        market = terms.market
        account = trader.account
        done = Execution([], 0)
        if previous:
            done = self.broker.execute(terms, row, account, previous.orders, trader.agent.rules.sequence)
        equity = float(account.equity(market.prices.close[row]))
        trader.step(row, market.prices.close[row], equity, new_bar=True)
        orders = [{"asset": market.names[asset], "size": size} for asset, size in trader.orders]
        reasons: dict[str, Any] = trader.reasons() if orders or not market.prices.universe else {}
        if market.prices.universe:
            reasons = {order["asset"]: reasons[order["asset"]] for order in orders}  # type: ignore[index, misc]
        q_values = zip(trader.agent.actions, trader.q.tolist(), strict=True)
        return PaperDecision(
            time=market.index[row].isoformat(),
            equity=equity,
            positions=dict(zip(market.names, account.units.tolist(), strict=True)),
            fills=done.fills,
            orders=orders,
            refused=done.refused + (previous.refused if previous else 0),
            q_values={action: q if math.isfinite(q) else None for action, q in q_values},
            late=row < len(market) - 1 or self.source.is_late(market),
            reasons=reasons,
            agent=self.agent_file,
        )

    def _adjustments(self, market: Market, new: int) -> dict[str, float]:
        if not self.recent:
            return {}
        last = self.recent[-1]
        if not new or market.times[new - 1] // 10**6 != last.time or (self.last and new <= self.agent.lookback()):
            when = time_name(pd.Timestamp(last.time, unit="ms", tz=self.terms["zone"]))
            raise DataError(
                f"The data lacks the run's last bar, of {when}, or the bars before it. Give the whole history."
            )
        held = (
            {*last.account["positions"], *(o["asset"] for o in last.decision.orders)}
            if last.account and last.decision
            else set()
        )
        if gone := sorted(held - {*market.names}):
            raise DataError(f"The run holds or has ordered {listed(gone)}, which the data no longer has. Put it back.")
        return adjustments(in_latest_prices(list(self.recent)[-COMPARED:]), market)

    def _warm_up(self, market: Market, new: int) -> int:
        """Record the bars before the first decision, and return its row."""
        agent = self.given
        other = agent.is_other(market.names)
        start = int(np.searchsorted(market.times // 10**6, self.terms["start"]))
        ready = max(agent.lookback(other), int(min(agent.rows_with_columns(market.prices), default=len(market))))
        first = min(max(start, ready, new), len(market))
        entries = entries_of(market, range(max(new, first - self.history), first))
        if not self.recent:  # only now, so that a mistyped source does not bind the folder
            if self.terms["measured"]:
                self.terms["slippage"] = 0.0 if other else agent.fit.slippage
            if not (self.folder / AGENT).exists():  # one that is there is the same
                agent.save(self.folder / AGENT)
            self.journal.write(self.terms, entries)
            self.recent += entries
        for entry in entries if new else ():
            self._add(entry)
        if start < ready and start < len(market) and not self.said:
            log.warning("There is too little history, so the agent warms up on new bars before it decides.")
        elif start == len(market) and not self.said:
            log.warning("The agent has seen the latest bar, so it first decides on the next.")
        self.said = True
        if first < len(market):
            self.agent = agent.suited_to(market.prices[: first + 1])
            self.agent_file = self._keep_agent(self.agent, market, first)
        return first

    def _add(self, entry: Entry) -> None:
        self.journal.add(entry)
        self.recent.append(entry)
        self.saved = None

    def save(self) -> Result:
        if not self.saved:
            began = time.perf_counter()
            store_run(result := read_paper(self.folder), self.folder)
            self.saved, self.due = result, time.time() + (time.perf_counter() - began) / SAVING_SHARE
        return self.saved
