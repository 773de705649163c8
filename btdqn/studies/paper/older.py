"""Journals of earlier formats, in today's terms. Their decisions and fills stay as they were recorded."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from btdqn.feeds.live import source_names
from btdqn.outputs import AGENT
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.market.spreads import half_spreads
from btdqn.rl_core.portfolio.account import Account, count_bar
from btdqn.rl_core.portfolio.holdings import recognise
from btdqn.rl_core.portfolio.limits import mark_to_market
from btdqn.studies.paper.bars import market_of
from btdqn.studies.paper.journal import FORMAT, Entry, Journal


def read_older(journal: Journal, stored: Mapping[str, Any]) -> tuple[dict[str, Any], list[Entry]]:
    agent = Agent.load(journal.path.parent / AGENT)
    terms: dict[str, Any] = dict(stored)
    if terms["format"] < 3:  # which had only exchanges, and no accounts
        terms = {"risk_free": None, "universe": False, "interest": agent.settings.interest, **terms}
        terms |= {"assets": source_names(terms["sources"]), "columns": [], "zone": "UTC"}
        terms |= {"retrain": None, "continuing": False}
    entries = journal.entries(terms)
    spreads = terms.pop("surcharges", {})
    terms.pop("began", None)
    decided = [row for row, entry in enumerate(entries) if entry.decision]
    if terms["format"] < 3 and decided:
        prices = market_of(entries, terms, agent.settings).prices
        if terms["slippage"] is None:
            halves = half_spreads(prices[: decided[0] + 1])
            spreads = dict(zip(prices.names, halves.tolist(), strict=True)) if terms["universe"] else {}
            terms["slippage"] = 0.0 if terms["universe"] else float(halves.max())
        entries[decided[0] :] = _with_accounts(
            entries[decided[0] :], agent.on(prices.names), prices.close[decided[0] :]
        )
    entries = [replace(entry, spreads=spreads) if entry.decision else entry for entry in entries]
    return terms | {"format": FORMAT, "measured": False, "slippage": terms["slippage"] or 0.0}, entries


def _with_accounts(entries: list[Entry], agent: Agent, closes: np.ndarray) -> list[Entry]:
    """Each account follows from the recorded fills and equity."""
    names = list(agent.assets)
    account = Account.new(len(names))
    found = []
    for entry, close in zip(entries, closes, strict=True):
        assert entry.decision
        for fill in entry.decision.fills:
            asset = names.index(fill["asset"])
            before = account.units[asset]
            account.units[asset] += fill["size"]
            if before * fill["size"] >= 0:
                paid = account.entry[asset] * before + fill["size"] * fill["price"]
                account.entry[asset] = paid / account.units[asset]
        account.units[:] = [entry.decision.positions.get(name, 0.0) for name in names]
        account.state["cash"] = entry.decision.equity - account.units @ close
        count_bar(account)
        mark_to_market(agent.rules.limits, account, close)
        target = account.units.copy()
        for order in entry.decision.orders:
            target[names.index(order["asset"])] += order["size"]
        recognise(agent.rules, account, target)
        found.append(replace(entry, decision=replace(entry.decision, agent=AGENT), account=account.as_dict(names)))
    return found
