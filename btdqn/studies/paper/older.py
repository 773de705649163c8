"""Journals of formats 1 and 2, in today's terms."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from btdqn.errors import StorageError
from btdqn.feeds.live import source_names
from btdqn.outputs import AGENT
from btdqn.rl_core.agent import Agent
from btdqn.studies.paper.bars import entries_of, market_of
from btdqn.studies.paper.broker import keep_agent, spreads_of, trade
from btdqn.studies.paper.journal import FORMAT, Account, Entry, Journal, PaperDecision


def read_older(journal: Journal, terms: Mapping[str, Any]) -> tuple[dict[str, Any], list[Entry], Agent]:
    """Its terms and entries, and the agent as it traded."""
    agent = Agent.load(journal.path.parent / AGENT)
    usual = {"risk_free": None, "universe": False, "interest": agent.settings.interest, "began": terms["format"]}
    terms = {**terms, **{name: terms.get(name, value) for name, value in usual.items()}}
    terms |= {"assets": source_names(terms["sources"]), "columns": [], "zone": "UTC", "surcharges": {}}
    terms |= {"retrain": None, "continuing": False}
    entries = journal.entries(terms)
    if first := next((row for row, entry in enumerate(entries) if entry.decision), None):
        leading = market_of(entries[: first + 1], terms, agent.settings)
        agent = agent.suited_to(leading.prices)
        terms |= spreads_of(leading, agent.settings.updated(slippage=terms["slippage"]))
    return terms, entries, agent


def migrate(journal: Journal, terms: Mapping[str, Any]) -> None:
    """Trade its bars again for the accounts that it lacks. That must lead to the decisions that it has."""
    terms, entries, agent = read_older(journal, terms)
    terms |= {"format": FORMAT, "slippage": terms["slippage"] or 0.0}
    if not entries:
        journal.path.unlink()
        return
    market = market_of(entries, terms, agent.settings)
    again = entries_of(market, range(len(market)), ())

    def keep(row: int, decision: PaperDecision, account: Account) -> None:
        if not (stored := entries[row].decision) or not _agree(stored, decision):
            raise StorageError(
                f"The paper run in {journal.path.parent} cannot be resumed: on {decision.time} the agent now trades "
                "otherwise than its journal says. Use the btdqn version that began it, or choose another folder."
            )
        again[row] = replace(again[row], decision=replace(stored, reasons=decision.reasons), account=account)

    if first := next((row for row, entry in enumerate(entries) if entry.decision), None):
        trade(market, [(first, agent)], terms, None, keep)
        name = keep_agent(journal.path.parent, agent, market, first)
        again[first:] = [replace(entry, decision=replace(entry.decision, agent=name)) for entry in again[first:]]  # type: ignore[type-var]
    journal.write(terms, again)


def _agree(stored: PaperDecision, again: PaperDecision) -> bool:
    one, other = ([d.equity, *d.positions.values(), *(order["size"] for order in d.orders)] for d in (stored, again))
    return len(one) == len(other) and all(map(math.isclose, one, other))
