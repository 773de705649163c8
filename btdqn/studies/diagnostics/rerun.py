"""A run once more, in the simulator, for what the broker does not record: why the agent did what it did."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from btdqn.rl_core.deciding.attribution import Attribution
from btdqn.rl_core.dqn.network import one_thread
from btdqn.rl_core.trading.account import new_accounts, units_of
from btdqn.studies.deciding.decision import Decision, decision_of, q_text, reasons_text
from btdqn.studies.diagnostics.ranking import Ranking
from btdqn.studies.engines import Block, Record, Schedule, blocks, simulated_record
from btdqn.studies.market import Market
from btdqn.studies.terms.costs import Costs

HELD = "no evidence of an edge, so it holds"


class Found(NamedTuple):
    record: Record
    ranking: Ranking | None
    reasons: pd.DataFrame  # entry_time, asset, q_values and reasons of each position that was opened
    decision: Decision  # at the last bar


class Rerun:
    def __init__(self, market: Market, schedule: Schedule, costs: Costs) -> None:
        self.market, self.schedule, self.costs = market, schedule, costs
        self._found: Found | None = None

    def found(self, ranked: bool = False) -> Found:
        """The ranking takes a pass of the network for each input, so it is made only if asked for."""
        if self._found is None or (ranked and not self._found.ranking):
            self._found = self._run(Ranking(len(self.market) - self.schedule[0][0]) if ranked else None)
        return self._found

    def _run(self, ranking: Ranking | None) -> Found:
        market, costs = self.market, self.costs
        account = new_accounts(1, len(market.names), costs.cash)
        rollouts, entries = [], []
        for block in blocks(market, self.schedule, costs, account):
            attribution = Attribution(block.agent, block.inputs, block.simulator)
            rollouts.append(block.rollout)
            if ranking:
                ranking.add(attribution, block.rollout.actions.size)
            entries += _entries(block, attribution, account)
        reasons = pd.DataFrame(entries, columns=["entry_time", "asset", "q_values", "reasons"], dtype=object)
        reasons = reasons.astype("str").assign(entry_time=market.index.take(reasons["entry_time"].astype(int)))
        agent = self.schedule[-1][1].on(market.names)
        decision = decision_of(agent, costs.rules_of(agent), market.prices, market.index[-1], account[0])
        return Found(simulated_record(market, rollouts, account, costs), ranking, reasons, decision)


def _entries(block: Block, attribution: Attribution, last: np.ndarray) -> list[tuple[Any, ...]]:
    """The row of the fill, the asset, and why. Outside a universe a decision is on all assets, and names none."""
    agent, accounts = block.agent, block.rollout.accounts[0]
    sides = np.sign(units_of(np.vstack([accounts, last])))
    opened = (sides[1:] != sides[:-1]) & (sides[1:] != 0)
    rows, assets = np.nonzero(opened if agent.task.universe else opened.any(axis=1, keepdims=True))
    if not len(rows):
        return []
    if agent.task.universe:
        with one_thread():
            values = agent.policy.values(block.inputs, np.arange(len(accounts)))
        names = [agent.assets[asset] for asset in assets]
        q = [{"hold": value, "do not hold": 0.0} for value in values[rows, assets].tolist()]
        reasons = attribution.of_assets(rows, assets)
    else:
        (table, reasons), actions, names = attribution.of_choices(rows, accounts[rows]), agent.actions, [""] * len(rows)
        q = [dict(zip(actions, own, strict=True)) for own in table.tolist()]
    why = [HELD] * len(rows) if agent.holds else map(reasons_text, reasons)
    return list(zip((rows + block.inputs.first + 1).tolist(), names, map(q_text, q), why, strict=True))
