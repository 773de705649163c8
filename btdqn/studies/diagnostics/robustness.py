"""Robustness checks of a result: baselines, other fees, a bar of delay, and what the agent reacts to."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from btdqn import analyzers
from btdqn.rl_core.dqn.allocator import with_states
from btdqn.rl_core.market.assets import listed
from btdqn.rl_core.market.inputs import input_names
from btdqn.rl_core.trading.rules import FALLBACK, FLAT, TABULATED
from btdqn.rl_core.trading.tasks.catalogue import TASKS, choosing_among
from btdqn.strategies.baselines import UNIVERSE_RULES, rules_for
from btdqn.studies.audit.review import WITHHELD
from btdqn.studies.engines import Record, Schedule, benchmark_of, follow, through_simulator
from btdqn.studies.market import Market
from btdqn.studies.result import UNSEEN, Result
from btdqn.studies.terms.costs import Costs
from btdqn.workers import Workers

FEES = (0.0, 0.0005, 0.001, 0.002)
EPISODES, EPISODE_BARS = 50, 1000
BINS, MOST_INPUTS, MOST_BARS = 9, 12, 50_000


def robustness_checks(market: Market, schedule: Schedule, result: Result, costs: Costs, pool: Workers) -> dict:
    """More runs, in the simulator, as facts for the summary."""
    shared, agent = pool.share(market), schedule[-1][1]
    jobs = [partial(_rerun, shared, schedule, costs._replace(fee=fee)) for fee in fees_around(costs)]
    late, *curve = pool.run([partial(_rerun, shared, schedule, costs, delay=1), *jobs])
    facts = {"delay": late} | under_other_fees(market, result, costs, curve, agent.settings.price_limit)
    if agent.task.universe:
        return facts | {"baselines": _universe_baselines(market, schedule, costs)}
    behaviour = _behaviour(market, schedule, costs, [row["name"] for row in result.ranked()])
    if len(agent.channels) > MOST_INPUTS:
        which = "best-ranked" if result.ranked() else "first"
        result.facts["notes"].append(
            f"Its positions are charted against the {MOST_INPUTS} {which} of its {len(agent.channels)} inputs."
        )
    return facts | {"baselines": _baselines(market, schedule, costs, result), "behaviour": behaviour}


def fees_around(costs: Costs) -> list[float]:
    return sorted({*FEES, costs.fee, 2 * costs.fee})


def under_other_fees(
    market: Market, result: Result, costs: Costs, curve: list[dict[str, Any]], price_limit: float | None = None
) -> dict[str, Any]:
    """What any thorough run says, given its figures at each of `fees_around`."""
    for fee, row in zip(fees_around(costs), curve, strict=True):
        held = benchmark_of(market, len(market) - len(result.equity), costs._replace(fee=fee), price_limit)
        row |= {"fee": fee, "benchmark_return": float(held.iloc[-1] / costs.cash - 1)}
    facts: dict[str, Any] = {"fee_curve": curve}
    if result.facts["sample"] != UNSEEN:
        return facts
    facts["break_even_fee"] = break_even(curve, against_cash=TASKS[result.facts["task"]].spread)
    withheld = result.verdict and result.verdict.outcome == WITHHELD  # its p-value would only measure the flaw
    if len(result.equity) > 2 * EPISODE_BARS and not withheld:
        facts["episodes"] = analyzers.episode_test(
            result.equity, result.benchmark, episodes=EPISODES, bars=EPISODE_BARS
        )
    return facts


def _rerun(market: Market, schedule: Schedule, costs: Costs, delay: int = 0) -> dict[str, Any]:
    return through_simulator(market, schedule, costs, delay).figures()


def _baselines(market: Market, schedule: Schedule, costs: Costs, result: Result) -> dict[str, Any]:
    first, settings = schedule[0][0], schedule[-1][1].settings
    holdings: dict[str, Any] = {
        name: rule(market.closes, settings)[first:] for name, rule in rules_for(settings).items()
    }
    if len(result.fills) > len(market.names):
        holdings["random, at the agent's turnover"] = _at_random(market, schedule, result)
    holdings["buy-and-hold" + f" of {listed(market.names)}" * (market.benchmark is not None)] = None
    return {name: _follow(market, schedule, costs, held) for name, held in holdings.items()}


def _universe_baselines(market: Market, schedule: Schedule, costs: Costs) -> dict[str, Any]:
    """Under the agent's own limits."""
    first, prices, found = schedule[0][0], market.prices, {}
    rules, actions = costs.rules_of(schedule[0][1].on(market.names)), np.full(len(market) - 1 - first, TABULATED)
    for name, rule in UNIVERSE_RULES.items():
        scores = (
            np.nan_to_num(rule(market.closes, prices.members).to_numpy(), posinf=0)[first:-1] * prices.members[first:-1]
        )
        signals = with_states(
            prices[first - 1 : -1], scores / np.maximum(scores.sum(axis=1, keepdims=True), 1e-300), scores
        )
        signals[1:][signals[1:, -1] == 0, : len(market.names)] = np.nan  # within a month, keep what is held
        found[name] = follow(market, rules, actions, costs, signals[None]).figures()
    linear = [(row, agent.linear()) for row, agent in schedule]
    return found | {"ridge regression, same inputs and rule": _rerun(market, linear, costs)}


def _follow(market: Market, schedule: Schedule, costs: Costs, holdings: np.ndarray | None) -> dict[str, Any]:
    """The figures of a row of holdings; without one, of equal parts held throughout."""
    scored = market[schedule[0][0] :]
    rules = schedule[0][1].rules(costs.fee, costs.slippage)
    weights = rules.weights
    if holdings is None:
        weights = np.outer([0, 1 / len(market.names)], np.ones(len(market.names)))
        holdings = np.full(len(scored), FALLBACK)
    return follow(scored, choosing_among(weights, rules), holdings[:-1], costs).figures()


def _weights(market: Market, record: Record | Result) -> np.ndarray:
    """The share of the equity in each asset that each decision led to."""
    equity = record.equity.to_numpy()[1:, None]
    values = record.positions.to_numpy()[1:] * market.prices.close[-len(equity) :]
    return np.divide(values, equity, out=np.zeros_like(values), where=equity > 0)


def _at_random(market: Market, schedule: Schedule, result: Result) -> np.ndarray:
    """The agent's own holdings, moved in time by a random amount: as many trades, and no timing."""
    weights, table = _weights(market, result), schedule[0][1].rules(0.0, 0.0).weights
    nearest = (weights @ table.T - (table**2).sum(axis=1) / 2).argmax(axis=1)
    shift = np.random.default_rng(schedule[0][1].settings.seed).uniform(0.2, 0.8) * len(nearest)
    return np.append(np.roll(nearest, int(shift)), FLAT)


def break_even(curve: list[dict[str, Any]], *, against_cash: bool) -> float | None:
    """The fee at which the lead over the benchmark is gone. None without a lead, or where fees barely count."""
    fees, gains, others = np.array([[row[key] for row in curve] for key in ("fee", "total_return", "benchmark_return")])
    lead = np.log(np.maximum(1 + gains, 1e-300)) - (0 if against_cash else np.log1p(others))
    if lead[0] <= 0:
        return None
    # Each trade costs a share, so the log of the lead is a straight line in the fee.
    after = int(np.argmax(lead <= 0)) or len(fees) - 1
    slope = (lead[after] - lead[after - 1]) / (fees[after] - fees[after - 1])
    return float(fees[after] - lead[after] / slope) if slope < -1 else None


def _behaviour(market: Market, schedule: Schedule, costs: Costs, ranked: list[str]) -> list[dict[str, Any]]:
    """For the last agent's best inputs, the mean position that its learned policy took at each level of the input."""
    agent, first = schedule[-1][1], max(schedule[0][0], len(market) - MOST_BARS, schedule[-1][1].lookback())
    weights = _weights(market, through_simulator(market, [(first, agent.ungated())], costs))
    inputs = agent.inputs(market.prices[first - agent.lookback() : -1])
    values = inputs.at(np.arange(len(weights)))[:, -1]  # (groups, channels, bars)
    pair, places = agent.task.spread, {name: place for place, name in enumerate(ranked)}
    names = input_names(agent.settings, market.names * pair)
    held = (np.sign(weights[:, :1]) * np.abs(weights).sum(1, keepdims=True) if pair else weights).T.ravel()
    rows = []
    channels = zip(names, values.transpose(1, 0, 2), strict=True)
    for name, channel in sorted(channels, key=lambda one: places.get(one[0].removeprefix("column "), 0))[:MOST_INPUTS]:
        table = pd.DataFrame({"value": channel.ravel(), "position": held})
        if table["value"].nunique() > 1:
            means = table.groupby(np.ceil(table["value"].rank(pct=True) * BINS)).mean()
            rows.append({"input": name, "values": means["value"].tolist(), "positions": means["position"].tolist()})
    return rows
