"""`decide`: the orders for the next open."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from btdqn.errors import BtdqnWarning, DataError, SettingsError, flag
from btdqn.feeds.market import Data, Market
from btdqn.outputs import verdict_beside
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.market.assets import listed
from btdqn.rl_core.market.panel import LISTED
from btdqn.rl_core.trader import step
from btdqn.settings import Settings
from btdqn.strategies.schedule import AgentLike, as_agent
from btdqn.studies.deciding.decision import Decision
from btdqn.studies.deciding.holdings import Position, positions_of
from btdqn.studies.deciding.latest import (
    check_splits,
    finished,
    incomplete,
    is_read_here,
    latest_market,
    outage,
    overdue,
)
from btdqn.studies.deciding.stated_account import number, set_holding, stated_account
from btdqn.studies.terms.trading import Terms, split_costs


def decide(
    agent: AgentLike,
    data: Data,
    *,
    holdings: Any = None,
    cash: float | None = None,
    entries: Mapping[str, tuple[float | None, Any]] | None = None,
    peak: float | None = None,
    halted: Any = None,
    resize: bool = False,
    allow_stale: bool | None = None,
    **options: Any,
) -> Decision:
    """The orders that a backtest would send at the last close of `data`, for an account with `holdings` and `cash`.

    `holdings` are signed units by asset, or a file of them. Limits need more: `entries` has each position's price and
    date, `peak` is the account's highest value, and `halted` the date on which `max_drawdown` stopped it. `resize`
    sizes the position anew from the equity, as after a deposit or an order that did not fill.

    Files and downloads that lack a bar which is due are refused, unless `allow_stale`. Frames are taken to end where
    you want the decision, with a warning; `allow_stale=False` refuses them too. The other keywords are cost
    settings, such as `fee` and `lot`, and those of `read_bars`.
    """
    doubts = _withheld(agent)
    agent = as_agent(agent)
    costs, reading = split_costs(options)
    settings = agent.settings.updated(**costs)
    remedy = f"Clear {flag('end')}, which leaves out later bars" if reading.get("end") else "Update it"
    market, notes = _current(latest_market(agent, data, **reading), allow_stale, is_read_here(data), remedy)
    other = agent.is_other(market.names)
    if len(market) < agent.warm_up(other):
        raise DataError(f"Too few bars: the agent needs {agent.warm_up(other)}, and there are {len(market)}.")
    if other:
        notes.append(f"The agent learned on {listed(agent.assets)}.")
    terms = Terms.of(market, settings, len(market) - 1, agent)
    agent = agent.suited_to(market.prices)
    agent.trusting(market.trusted).check_columns(market.prices, len(market) - 1, patience=1)

    how = {name: reading[name] for name in ("encoding", "decimal", "dayfirst") if name in reading}
    positions = positions_of(holdings, entries, market.names, **how)
    account = stated_account(market, settings, positions, _cash(cash, positions, settings, notes), peak, halted)
    entries_known = all(position.price or position.time for position in positions.values())
    notes += set_holding(agent, market.prices, account, settings.lot, entries_known, resize)
    decision = Decision.of(step(agent, market.prices, account, terms.costs), market.index[-1])

    involved = ((decision.held != 0) | (decision.target != 0)).to_numpy() if decision.by_asset else None
    check_splits(market, len(market) - agent.lookback(), involved)
    notes += _remarks(market, agent, decision)
    return replace(decision, target=_in_whole_lots(decision, settings.lot), notes=(*doubts, *notes))


def _withheld(agent: AgentLike) -> list[str]:
    """A warning, if the agent's run found that a flaw in the data made its lead."""
    verdict = {} if isinstance(agent, Agent) else verdict_beside(agent)
    if verdict.get("outcome") != "withheld":
        return []
    return [f"Warning: mend the data and train again before you act on this. {verdict['sentence']}"]


def _current(market: Market, allow_stale: bool | None, read_here: bool, remedy: str) -> tuple[Market, list[str]]:
    strict = read_here if allow_stale is None else not allow_stale
    current = market if allow_stale else finished(market, by_clock=strict)
    notes = list(current.notes)
    if stale := found[1] if (found := incomplete(current)) else outage(current) or overdue(current):
        if strict:
            raise DataError(
                f"The data is stale. {stale} {remedy}; if the market was closed, or you mean to decide on that bar, "
                f"give {flag('allow_stale', True)}."
            )
        notes.append(f"Warning: the data is stale. {stale}")
        if allow_stale is None:
            warnings.warn(
                f"The data is stale. {stale} allow_stale=True says that you know.", BtdqnWarning, stacklevel=3
            )
    return current, notes


def _cash(cash: float | None, positions: Mapping[str, Position], settings: Settings, notes: list[str]) -> float:
    if cash is None and positions:
        raise SettingsError(
            f"Give the account's cash with {flag('cash')}, also if it is 0. It counts what shorts brought in."
        )
    if cash is None:
        notes.append(f"No account was given, so this is for a new one with the agent's cash of {settings.cash:,.2f}.")
    return settings.cash if cash is None else number("cash", cash)


def _in_whole_lots(decision: Decision, lot: float) -> Any:
    """Beside an odd lot, the order is a whole number of lots, unless it closes the position."""
    if not lot:
        return decision.target
    lots = decision.orders / lot
    odd = ((lots - lots.round()).abs() > 1e-6) & (decision.held * decision.target > 0)
    return decision.target.mask(odd, decision.held + np.trunc(lots) * lot)


def _remarks(market: Market, agent: Agent, decision: Decision) -> list[str]:
    notes = []
    status = market.prices.listing
    absent = (status[-1] != LISTED) & ((decision.held != 0) | (status[-2] == LISTED))
    if names := decision.held.index[absent].tolist():
        notes.append(f"Without a bar on this date, and left as they are: {listed(names)}.")
    if not agent.made_up and agent.seen and market.times[-1] < agent.seen[-1][1]:
        notes.append(f"The agent has seen bars up to {agent.seen_dates[-1][1]}, so it knows what followed this one.")
    if not decision.target.any() and not decision.held.any() and agent.holds and not agent.task.spread:
        notes.append("The cash does not buy one lot, or a limit has stopped the agent.")
    return notes
