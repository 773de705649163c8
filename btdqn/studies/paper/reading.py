"""From a paper run's journal to its result."""

import os
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from btdqn.errors import StorageError
from btdqn.feeds.live import Row
from btdqn.outputs import AGENT
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.market.assets import listed
from btdqn.rl_core.market.prices import CLOSE, FIELDS, HALTED, UNLISTED, Prices, listing_of, on_calendar
from btdqn.studies import findings
from btdqn.studies.backtesting import judge
from btdqn.studies.engines import Costs, Record
from btdqn.studies.market import Market
from btdqn.studies.paper.journal import Journal
from btdqn.studies.result import Result


class _LiveUniverse(Market):
    """More bars may always come, so an asset whose bars have stopped is halted, and never delisted."""

    @cached_property
    def prices(self) -> Prices:
        listing = np.minimum(listing_of(np.asarray(self.present)), HALTED)
        return replace(Prices.stack(self.times, self.frames), listing=listing)


def market_of(rows: Iterable[Row], names: Sequence[str], universe: bool) -> Market:
    stamps, numbers, absent = array("q"), array("d"), [np.nan] * len(FIELDS)
    for moment, bars in rows:
        stamps.append(moment)
        numbers.extend(value for bar in bars for value in bar or absent)
    times, values = np.array(stamps), np.reshape(numbers, (len(stamps), len(names), len(FIELDS)))
    present, index = ~np.isnan(values[:, :, CLOSE]), pd.to_datetime(times, unit="ms", utc=True).rename("time")
    for asset in np.flatnonzero(~present.all(axis=0)):
        own = present[:, asset]
        # One that has no bar yet needs some price, at which nothing is held.
        values[:, asset] = on_calendar(times, times[own], values[own, asset])[0] if own.any() else [1, 1, 1, 1, 0]
    frames = {name: pd.DataFrame(values[:, asset], index, list(FIELDS)) for asset, name in enumerate(names)}
    return _LiveUniverse(frames, (), (), present) if universe else Market(frames, (), ())


def costs_of(terms: Mapping[str, Any], agent: Agent, history: Prices | None = None) -> Costs:
    """Where the terms leave the slippage open, it is measured on the `history` up to the first decision."""
    settings = agent.settings.updated(**{name: terms.get(name) for name in ("cash", "fee", "slippage", "risk_free")})
    if history is None:
        return Costs(settings.cash, settings.fee, settings.slippage or 0.0, settings.interest, settings.risk_free)
    return Costs.of(settings, history, len(history) - 1)


def read_paper(folder: str | os.PathLike[str]) -> Result:
    """A paper run up to its last decision, from its journal. It may be running, or have been killed."""
    journal = Journal(Path(folder))
    terms, accounts, fills, late, count, last = journal.terms(), array("d"), [], 0, 0, None
    for entry in journal.entries():
        count += 1
        if last := entry.decision:
            accounts.extend([last.equity, *last.positions.values()])
            fills += [fill | {"time": entry.time} for fill in last.fills]
            late += last.late
    if not terms or not last:
        raise StorageError(f"{folder} holds no paper run that has made a decision.")

    agent = trading = Agent.load(journal.path.parent / AGENT)
    names = list(last.positions)
    market = market_of(journal.rows(count), names, agent.task.universe)
    account, index = np.reshape(accounts, (-1, 1 + len(names))), market.index
    first = len(index) - len(account)
    table = pd.DataFrame(fills, columns=["time", "asset", "size", "price", "fee"])
    table = table.astype({"time": "int64", "asset": "str", "size": float, "price": float, "fee": float})
    costs = costs_of(terms, agent, market.prices[: first + 1])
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
        notes.append(f"The agent learned on {listed(agent.assets)}.")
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
    notes += [*_silent(market), *findings.spread_notes(agent.settings.updated(slippage=terms["slippage"]), costs)]
    result = judge(market, [(first, trading.on(market.names))], costs, record, {"engine": "paper", "notes": notes})
    result.agent = agent
    return result


def _silent(market: Market) -> Iterator[str]:
    for status, what in ((UNLISTED, "Without a bar so far"), (HALTED, "Halted, and valued at the last close")):
        if names := [name for name, own in zip(market.names, market.prices.status[-1], strict=True) if own == status]:
            yield f"{what}: {listed(names)}."
