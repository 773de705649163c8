"""From a paper run's journal to its result."""

import os
from collections.abc import Iterator

import numpy as np

from btdqn.errors import StorageError
from btdqn.feeds.market import Market
from btdqn.outputs import AGENT
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.execution.fills import FILL
from btdqn.rl_core.market.assets import listed
from btdqn.rl_core.market.panel import HALTED, UNLISTED
from btdqn.rl_core.portfolio.costs import Costs
from btdqn.storage import expanded
from btdqn.studies.diagnostics.judging import judge
from btdqn.studies.paper.bars import market_of, settings_of, spreads_of
from btdqn.studies.paper.journal import FORMAT, Entry, Journal
from btdqn.studies.paper.older import read_older
from btdqn.studies.result import Result
from btdqn.studies.terms.trading import Terms


def read_paper(folder: str | os.PathLike[str]) -> Result:
    """A paper run up to its last decision, from its journal. It may be running, or have been killed."""
    place = expanded(folder)
    journal = Journal(place)
    terms = journal.terms() or {}
    entries: list[Entry] = []
    if terms and terms["format"] < FORMAT:
        terms, entries = read_older(journal, terms)
    elif terms:
        entries = journal.entries(terms)
    decisions = [entry.decision for entry in entries if entry.decision]
    if not decisions:
        raise StorageError(f"{folder} holds no paper run that has made a decision.")

    agent = Agent.load(place / AGENT)
    market = market_of(entries, terms, agent.settings)
    first = len(entries) - len(decisions)
    index = market.index[first:]
    settings = settings_of(terms, agent.settings)
    costs = Costs.fixed(settings, len(market.names), terms["slippage"])._replace(
        spread=spreads_of(entries, market.names)
    )
    traded = Terms(market, settings, costs)
    numbers = {name: asset for asset, name in enumerate(market.names)}
    fills = [
        (row, numbers[fill["asset"]], fill["size"], fill["price"], fill["fee"])
        for row, decision in enumerate(decisions, first)
        for fill in decision.fills
    ]
    units = np.array([[decision.positions.get(name, 0.0) for name in market.names] for decision in decisions])
    equity = np.array([decision.equity for decision in decisions])
    record = traded.record(equity, units, np.array(fills, FILL), decisions[-1].refused)
    starts = {decision.agent: row for row, decision in reversed(list(enumerate(decisions, first)))}
    schedule = [
        (row, Agent.load(place / str(name)).suited_to(market.prices[: row + 1])) for name, row in starts.items()
    ]
    schedule.sort(key=lambda turn: turn[0])

    notes = ["Paper trading: a simulated broker filled each order at the next bar's open. No real order was placed."]
    if agent.is_other(terms["assets"]):
        notes.append(f"The agent learned on {listed(agent.assets)}.")
    if terms["retrain"]:
        notes.append(f"It is retrained {terms['retrain']}. Agents so far: {len(schedule):,}.")
    if late := sum(decision.late for decision in decisions):
        notes.append(
            f"Decisions made late, on starting or after an outage: {late:,} of {len(decisions):,}. "
            "A real account could not have traded at their prices."
        )
    if adjusted := sum(len(entry.adjusted) for entry in entries):
        notes.append(f"Prices and units are in today's terms. Splits and dividends that changed them: {adjusted:,}.")
    missing = round((index[-1] - index[0]).total_seconds() / agent.bar_seconds) + 1 - len(index)
    if missing and terms["sources"]:
        notes.append(f"Bars that an exchange did not deliver, and that were left out: {missing:,}.")
    result = judge(traded, schedule, {"engine": "paper", "notes": [*notes, *_silent(market)]}, [record])
    result.agent = agent
    return result


def _silent(market: Market) -> Iterator[str]:
    for status, what in ((UNLISTED, "Without a bar so far"), (HALTED, "Halted, and valued at the last close")):
        if names := [name for name, own in zip(market.names, market.prices.listing[-1], strict=True) if own == status]:
            yield f"{what}: {listed(names)}."
