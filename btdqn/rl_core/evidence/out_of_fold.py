"""Whether a trained ensemble has earned the right to trade.

Letting only the members who never saw a bar decide on it gives returns that are out of sample. The agent trades only
if these beat the benchmark, after costs.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from btdqn.rl_core.dqn.policy import Policy
from btdqn.rl_core.dqn.pooled import PooledReplay
from btdqn.rl_core.dqn.training_set import TrainingSet
from btdqn.rl_core.evidence.folds import FOLDS
from btdqn.rl_core.execution.fills import cost_of
from btdqn.rl_core.execution.simulator import LOG_RETURN, Simulator
from btdqn.rl_core.portfolio.account import TINY, Account
from btdqn.rl_core.portfolio.rules import FALLBACK, GREEDY, Forecast

DRIFT_MARGIN = 2.0  # standard errors: the usual bar for a mean that is not luck
HYSTERESIS = 1.0  # resuming with a few more bars moves t by about half of this either way


@dataclass(frozen=True)
class Evidence:
    t: float  # of the out-of-fold gain over the benchmark; about standard normal where there is no edge and no cost
    bars: int
    incumbent: bool = False  # whether it goes on from an agent that had the evidence to trade

    @classmethod
    def of(cls, own: np.ndarray, benchmark: np.ndarray, weights: np.ndarray, *, timing: bool = True) -> Self:
        """From each bar's returns, and how much it counts. Without `timing`, the market's drift earns nothing."""
        own, benchmark = own * weights, benchmark * weights
        excess, root = own - benchmark, len(own) ** 0.5
        margin = DRIFT_MARGIN * benchmark.std() / root
        drift, gain = (benchmark.mean() - np.clip(benchmark.mean(), -margin, margin)) * timing, 0.0
        # Merely being out of a market that happened to fall is no evidence, nor is missing a lucky rise a fault.
        # Each fold's luck is its own: the others' taught its tilt, and taking theirs off would bias the gain.
        for lead, market in zip(np.array_split(excess, FOLDS), np.array_split(benchmark, FOLDS), strict=True):
            tilt = lead @ (market - market.mean()) / (market.var() * len(market) or np.inf)
            gain += (lead.sum() - tilt * (market - drift).sum()) / len(own)
        error = excess.std() / root
        return cls(float(gain / error) if error > 1e-6 * margin else 0.0, len(own))

    def gate(self, min_evidence: float) -> float:
        """The t above which the agent trades. One that was trading does not stop for a small change."""
        return min_evidence - HYSTERESIS * self.incumbent

    def pooled(self, other: "Evidence", bars: int) -> "Evidence":
        """With what `bars` separate bars of another's are worth (Stouffer's rule)."""
        total = self.bars + bars
        t = (self.t * self.bars**0.5 + other.t * bars / other.bars**0.5) / total**0.5
        return Evidence(t, total, self.incumbent)


def judging(simulator: Simulator, fee: float) -> Simulator:
    """At the fee of a backtest, and with one headroom, so that a policy that merely holds scores exactly nothing."""
    rules = simulator.rules._replace(reward=LOG_RETURN, first_headroom=simulator.rules.headroom)
    return Simulator(rules, simulator.costs.at_fee(fee), simulator.prices)


def gather(policy: Policy, data: TrainingSet, values: np.ndarray | None) -> Evidence:
    """Trade every segment out of fold: by `values` if they are given, else by the policy."""
    simulator = judging(data.simulator, policy.settings.fee)
    rows = data.segments
    accounts = Account.batch(len(rows), len(simulator.prices.names), policy.settings.cash)
    returns = []
    for action in (GREEDY, FALLBACK):
        plan = rows[:, 0].copy(), accounts, np.full(rows.shape, action)
        if values is None:
            rollout = policy.rollout(simulator, data.inputs, *plan, out_of_fold=data.out_of_fold)
        else:
            rollout = simulator.rollout(*plan, Forecast.of(values))
        returns.append(np.expm1(rollout.rewards[:, 1:]).ravel())  # less each segment's first entry
    weights = data.recency.reshape(rows.shape) / data.unit[rows]  # wild bars count for less
    return Evidence.of(returns[0], returns[1], weights[:, 1:].ravel())


def gather_pooled(replay: PooledReplay, simulator: Simulator, forecast: Forecast) -> Evidence:
    """For a universe, from the out-of-fold `forecast` for every bar but the last.

    The few assets that the policy held tell little of its gain. So what a unit of value earned is measured on all the
    assets; the gain is that times the value which the policy held beyond the benchmark, less its further costs.
    """
    inputs = replay.inputs
    prices = simulator.prices
    # A row is a decision. The last is left out, as its return ends after the bars do.
    values = forecast.values[:-1]
    unit = inputs.unit[:-2]
    returns = replay.returns[:-2]
    start = np.array([inputs.first]), Account.batch(1, len(prices.names), inputs.settings.cash)
    held, paid = [], []
    for action in (GREEDY, FALLBACK):
        rollout = simulator.rollout(*start, np.full((1, len(forecast.values)), action), forecast, log=True)
        accounts = rollout.accounts.at(np.s_[0, :-1])  # as each decision found them, so the next row is what it led to
        worth = accounts.units * prices.close[inputs.first : -1]
        equity = np.maximum(accounts.equity(prices.close[inputs.first : -1]), TINY)
        held.append(np.vdot(worth[1:] / equity[1:, None], values))
        fills = rollout.fills[~np.isnan(rollout.fills["price"])]
        costs = np.maximum(-worth, 0).sum(axis=1) * simulator.costs.interest / prices.bars_a_year
        costs += np.bincount(fills["row"] - inputs.first - 1, cost_of(fills, prices), len(equity))
        paid.append(np.append(0.0, (costs / equity)[1:-1]))  # less the first entry
    if not held[0] - held[1] > 1e-9 * unit.sum():  # rounding
        return Evidence(0.0, len(values))
    gains = (values * returns * unit).sum(axis=1) / np.square(values).sum() * (held[0] - held[1])
    gains -= (paid[0] - paid[1]) * (paid[0].sum() > paid[1].sum())  # trading less than the benchmark is no edge
    benchmark = np.expm1(rollout.rewards[0, :-1])
    # Edges across assets fade as others find them. A ramp needs no time scale, and costs a lasting edge 13% of its t.
    age, half_life = np.arange(len(gains))[::-1], inputs.settings.half_life
    recency = 0.5 ** (age / half_life) if half_life else 1 - age / len(age)
    return Evidence.of(benchmark + gains, benchmark, recency / np.maximum(unit[:, 0], 0.3 * unit.mean()), timing=False)
