"""One pass of a run through the simulator, for what a broker does not record: why the agent did what it did."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from btdqn.rl_core.execution.simulator import Rollout
from btdqn.rl_core.portfolio.account import Account
from btdqn.rl_core.trader import Trader, step
from btdqn.studies.deciding.decision import Decision, q_text, reasons_text
from btdqn.studies.diagnostics.ranking import Ranking
from btdqn.studies.engines import Schedule, simulated_record, traders
from btdqn.studies.record import Record
from btdqn.studies.terms.trading import Terms

HELD = "no evidence of an edge, so it holds"


class Explanation(NamedTuple):
    record: Record
    ungated: Record | None  # of the learned policy at full strength, where the evidence held it back
    ranking: Ranking | None
    reasons: pd.DataFrame  # entry_time, asset, q_values and reasons of each position that was opened
    decision: Decision  # at the last bar


def explain(terms: Terms, schedule: Schedule, ranked: bool) -> Explanation:
    market = terms.market
    ranking = Ranking(len(market) - schedule[0][0]) if ranked else None
    gated = any(agent.holds or (agent.task.universe and agent.shrinkage < 1) for _, agent in schedule)
    account = free_account = Account.new(len(market.names), terms.settings.cash)
    rollouts, ungated, entries = [], [], []
    for trader in traders(terms, schedule, len(market) - 1):
        rollouts.append(trader.play())
        account = trader.account
        entries += _entries(trader, rollouts[-1])
        if ranking:
            ranking.add(trader.attribution, len(trader.rows))
        if gated:
            free = Trader(trader.agent.ungated(), terms.costs, free_account)
            free.look(trader.prices, trader.rows.start, trader.rows.stop, trader.inputs)
            ungated.append(free.play())
            free_account = free.account
    reasons = pd.DataFrame(entries, columns=["entry_time", "asset", "q_values", "reasons"], dtype=object)
    reasons = reasons.astype("str").assign(entry_time=market.index.take(reasons["entry_time"].astype(int)))
    last = step(schedule[-1][1].on(market.names), market.prices, account, terms.costs)
    free_record = simulated_record(terms, ungated) if gated else None
    return Explanation(
        simulated_record(terms, rollouts), free_record, ranking, reasons, Decision.of(last, market.index[-1])
    )


def _entries(trader: Trader, rollout: Rollout) -> list[tuple[Any, ...]]:
    """Of each position that was opened: the row of the fill, the asset, and why."""
    accounts = rollout.accounts.at(0)
    sides = np.sign(accounts.units)
    rows, assets = np.nonzero((sides[1:] != sides[:-1]) & (sides[1:] != 0))
    if not len(rows):
        return []
    q_values, reasons = trader.attribution.of_entries(rows, assets, accounts)
    why = [HELD] * len(rows) if trader.agent.holds else map(reasons_text, reasons)
    names = [trader.prices.names[asset] for asset in assets]
    return list(zip((rows + trader.rows.start + 1).tolist(), names, map(q_text, q_values), why, strict=True))
