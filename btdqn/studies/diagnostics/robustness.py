"""Robustness checks of a result: baselines, other fees, a bar of delay, and what the agent reacts to."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from btdqn import analyzers
from btdqn.rl_core.market.assets import listed
from btdqn.rl_core.portfolio.rules import FALLBACK, TABULATED, Forecast
from btdqn.rl_core.portfolio.tasks import FLAT
from btdqn.strategies.baselines import UNIVERSE_RULES, rules_for
from btdqn.studies.audit.review import WITHHELD
from btdqn.studies.engines import Schedule, follow, through_simulator
from btdqn.studies.record import Record
from btdqn.studies.result import UNSEEN, Result
from btdqn.studies.terms.trading import Terms
from btdqn.workers import Workers

FEES = (0.0, 0.0005, 0.001, 0.002)
EPISODES = 50
EPISODE_BARS = 1000
BINS = 9  # levels of an input at which the position is charted
MOST_INPUTS = 12
MOST_BARS = 50_000


def robustness_checks(terms: Terms, schedule: Schedule, record: Record, result: Result, pool: Workers) -> dict:
    """More runs, in the simulator, as facts for the summary."""
    agent = schedule[-1][1]
    jobs = [partial(_figures, pool.share(terms), schedule, delay=1)]
    if agent.task.universe:
        jobs.append(partial(_figures, pool.share(terms), [(row, own.linear()) for row, own in schedule]))
    late, *linear = pool.run(jobs)
    facts = {"delay": late} | under_other_fees(terms, record, result)
    if linear:
        return facts | {
            "baselines": _monthly_baselines(terms, schedule) | {"ridge regression, same inputs and rule": linear[0]}
        }
    ranked = result.inputs.index.tolist()
    if len(agent.channels) > MOST_INPUTS:
        which = "best-ranked" if ranked else "first"
        result.summary["notes"].append(
            f"Its positions are charted against the {MOST_INPUTS} {which} of its {len(agent.channels)} inputs."
        )
    return facts | {"baselines": _baselines(terms, schedule, record), "behaviour": _behaviour(terms, schedule, ranked)}


def under_other_fees(terms: Terms, record: Record, result: Result) -> dict[str, Any]:
    """What any thorough run says. The trades are those that were made, repriced."""
    own_fee = terms.settings.fee
    curve = []
    for fee in sorted({*FEES, own_fee, 2 * own_fee}):
        held = terms.at_fee(fee).benchmark(len(terms.market) - len(record.equity))
        figures = record.paying(fee - own_fee).figures()
        curve.append(figures | {"fee": fee, "benchmark_return": float(held.iloc[-1] / held.iloc[0] - 1)})
    facts: dict[str, Any] = {"fee_curve": curve}
    if result.summary["sample"] != UNSEEN:
        return facts
    facts["break_even_fee"] = break_even(curve, against_cash=bool(result.summary["verdict_against_cash"]))
    withheld = result.verdict and result.verdict.outcome == WITHHELD  # its p-value would only measure the flaw
    if len(result.equity) > 2 * EPISODE_BARS and not withheld:
        facts["episodes"] = analyzers.episode_test(
            result.equity, result.benchmark, episodes=EPISODES, bars=EPISODE_BARS
        )
    return facts


def _figures(terms: Terms, schedule: Schedule, delay: int = 0) -> dict[str, Any]:
    return through_simulator(terms, schedule, delay).figures()


def _baselines(terms: Terms, schedule: Schedule, record: Record) -> dict[str, Any]:
    """Each rule names a holding for each bar. They have none of the agent's limits."""
    market = terms.market
    first, agent = schedule[0]
    rules = agent.rules.choosing_among(agent.rules.weights)
    holdings = {name: rule(market.closes, agent.settings)[first:] for name, rule in rules_for(agent.settings).items()}
    if len(record.fills) > len(market.names):
        holdings["random, at the agent's turnover"] = _at_random(record, rules.weights, agent.settings.seed)
    found = {name: follow(terms, rules, held[:-1]).figures() for name, held in holdings.items()}
    equal = rules.choosing_among(np.outer([0, 1 / len(market.names)], np.ones(len(market.names))))
    name = f"buy-and-hold of {listed(market.names)}" if market.benchmark else "buy-and-hold"
    return found | {name: follow(terms, equal, np.full(len(market) - 1 - first, FALLBACK)).figures()}


def _monthly_baselines(terms: Terms, schedule: Schedule) -> dict[str, Any]:
    """Each rule scores the assets of a universe. They keep to the agent's own limits."""
    market = terms.market
    first, agent = schedule[0]
    members = market.prices.members
    within_month = np.append(False, np.diff(market.prices.tape.months[first:-1]) == 0)
    found = {}
    for name, rule in UNIVERSE_RULES.items():
        scores = (np.nan_to_num(rule(market.closes, members).to_numpy(), posinf=0) * members)[first:-1]
        weights = scores / np.maximum(scores.sum(axis=1, keepdims=True), 1e-300)
        weights[within_month] = np.nan  # which keeps what is held
        actions = np.full(len(weights), TABULATED)
        found[name] = follow(terms, agent.on(market.names).rules, actions, Forecast.of(weights)).figures()
    return found


def _weights(record: Record) -> np.ndarray:
    """The share of the equity in each asset that each decision led to."""
    equity = record.equity.to_numpy()[1:, None]
    values = (record.positions * record.closes).to_numpy()[1:]
    return np.divide(values, equity, out=np.zeros_like(values), where=equity > 0)


def _at_random(record: Record, holdings: np.ndarray, seed: int) -> np.ndarray:
    """The agent's own holdings, moved in time by a random amount: as many trades, and no timing."""
    nearest = (_weights(record) @ holdings.T - (holdings**2).sum(axis=1) / 2).argmax(axis=1)
    shift = np.random.default_rng(seed).uniform(0.2, 0.8) * len(nearest)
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


def _behaviour(terms: Terms, schedule: Schedule, ranked: list[str]) -> list[dict[str, Any]]:
    """For the last agent's best inputs, the mean position that its learned policy took at each level of the input."""
    market = terms.market
    agent = schedule[-1][1].on(market.names)
    first = max(schedule[0][0], len(market) - MOST_BARS, agent.lookback())
    weights = _weights(through_simulator(terms, [(first, agent.ungated())]))
    if agent.task.spread:
        weights = np.sign(weights[:, :1]) * np.abs(weights).sum(axis=1, keepdims=True)
    inputs = agent.policy.inputs(market.prices[first - agent.lookback() : -1])
    values = inputs.at(np.arange(len(weights)))[:, -1]  # (groups, channels, bars)
    places = {name: place for place, name in enumerate(ranked)}
    channels = zip(agent.channel_names, values.transpose(1, 0, 2), strict=True)
    rows = []
    for name, channel in sorted(channels, key=lambda one: places.get(one[0].removeprefix("column "), 0))[:MOST_INPUTS]:
        table = pd.DataFrame({"value": channel.ravel(), "position": weights.T.ravel()})
        if table["value"].nunique() > 1:
            means = table.groupby(np.ceil(table["value"].rank(pct=True) * BINS)).mean()
            rows.append({"input": name, "values": means["value"].tolist(), "positions": means["position"].tolist()})
    return rows
