"""From a paper run's journal to its result."""

import os
from collections.abc import Iterator

import pandas as pd

from btdqn.errors import StorageError
from btdqn.outputs import AGENT
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.market.assets import listed
from btdqn.rl_core.market.panel import HALTED, UNLISTED
from btdqn.storage import expanded
from btdqn.studies.diagnostics import findings
from btdqn.studies.diagnostics.judging import judge
from btdqn.studies.engines import Record
from btdqn.studies.market import Market
from btdqn.studies.paper.bars import market_of
from btdqn.studies.paper.broker import costs_of
from btdqn.studies.paper.journal import FORMAT, Entry, Journal
from btdqn.studies.paper.older import read_older
from btdqn.studies.result import Result


def read_paper(folder: str | os.PathLike[str]) -> Result:
    """A paper run up to its last decision, from its journal. It may be running, or have been killed."""
    journal, trading = Journal(place := expanded(folder)), None
    terms, entries = journal.terms() or {}, list[Entry]()
    if terms and terms["format"] < FORMAT:
        terms, entries, trading = read_older(journal, terms)
    elif terms:
        entries = journal.entries(terms)
    decisions = [entry.decision for entry in entries if entry.decision]
    if not decisions:
        raise StorageError(f"{folder} holds no paper run that has made a decision.")

    agent = Agent.load(place / AGENT)
    market, first = market_of(entries, terms, agent.settings), len(entries) - len(decisions)
    index, costs = market.index[first:], costs_of(terms, market)
    fills = [fill | {"time": row} for row, decision in enumerate(decisions) for fill in decision.fills]
    table = pd.DataFrame(fills, columns=["time", "asset", "size", "price", "fee"])
    table = table.astype({"time": "int64", "asset": "str", "size": float, "price": float, "fee": float})
    record = Record(
        pd.Series([decision.equity for decision in decisions], index, name="equity"),
        pd.DataFrame([decision.positions for decision in decisions], index, list(market.names), float).fillna(0.0),
        table.assign(time=index.take(table["time"])),
        decisions[-1].refused,
        market.closes.iloc[first:],
        costs,
    )
    starts = {decision.agent: row for row, decision in reversed(list(enumerate(decisions, first)))}
    schedule = [(row, (trading or Agent.load(place / str(name))).on(market.names)) for name, row in starts.items()]
    schedule.sort(key=lambda turn: turn[0])

    notes = ["Paper trading: a simulated broker filled each order at the next bar's open. No real order was placed."]
    if agent.is_other(terms["assets"]):
        notes.append(f"The agent learned on {listed(agent.assets)}.")
    if terms["began"] == 1:
        notes.append(
            "It began under btdqn 0.1, and keeps its fills: on any bar, with slippage capped at the bar's range."
        )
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
    notes += [*_silent(market), *findings.spread_notes(agent.settings.updated(slippage=costs.slippage), costs)]
    result = judge(market, schedule, record, {"engine": "paper", "notes": notes})
    result.agent = agent
    return result


def _silent(market: Market) -> Iterator[str]:
    for status, what in ((UNLISTED, "Without a bar so far"), (HALTED, "Halted, and valued at the last close")):
        if names := [name for name, own in zip(market.names, market.prices.status[-1], strict=True) if own == status]:
            yield f"{what}: {listed(names)}."
