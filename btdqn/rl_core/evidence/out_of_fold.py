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
from btdqn.rl_core.trading.account import CASH, new_accounts, units_of
from btdqn.rl_core.trading.rules import FALLBACK, GREEDY, REWARDS
from btdqn.rl_core.trading.simulator import Rollout, Simulator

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
        return Evidence((self.t * self.bars**0.5 + other.t * bars / other.bars**0.5) / total**0.5, total)


def judging(simulator: Simulator, fee: float) -> Simulator:
    """At the fee of a backtest, and with one headroom, so that a policy that merely holds scores exactly nothing."""
    rules = simulator.rules
    rules = rules._replace(fee=fee, reward=REWARDS.index("log_return"), patient_headroom=rules.headroom)
    return Simulator(rules, simulator.prices)


def gather(policy: Policy, data: TrainingSet, values: np.ndarray | None) -> Evidence:
    """Trade every segment out of fold: by `values` if they are given, else by the policy."""
    simulator, rows, returns = judging(data.simulator, policy.settings.fee), data.segments, []
    for action in (GREEDY, FALLBACK):
        accounts = new_accounts(len(rows), len(simulator.prices.names), policy.settings.cash)
        plan = rows[:, 0].copy(), accounts, np.full(rows.shape, action)
        if values is None:
            rollout = policy.rollout(simulator, data.inputs, *plan, out_of_fold=data.out_of_fold)
        else:
            rollout = simulator.rollout(*plan, values)
        returns.append(np.expm1(rollout.rewards[:, 1:]).ravel())  # less each segment's first entry
    weights = data.recency.reshape(rows.shape) / data.unit[rows]  # wild bars count for less
    return Evidence.of(returns[0], returns[1], weights[:, 1:].ravel())


def gather_pooled(replay: PooledReplay, simulator: Simulator, signals: np.ndarray, rollouts: list[Rollout]) -> Evidence:
    """For a universe, from the out-of-fold `rollouts` of the policy and the benchmark.

    The few assets that the policy held tell little of its gain. So what a unit of value earned is measured on all the
    assets; the gain is that times the value which the policy held beyond the benchmark, less its further costs.
    """
    inputs, prices, rules = replay.inputs, simulator.prices, simulator.rules
    # A row is a decision. The last is left out, as its return ends after the bars do.
    values, unit, returns = signals[:-1, : len(prices.names)], inputs.unit[:-2], replay.returns[:-2]
    held, paid = [], []
    for rollout in rollouts:
        accounts = rollout.accounts[0]  # as each decision found them, so the next row is what it led to
        worth = units_of(accounts) * prices.close[inputs.first : -1]
        equity = np.maximum(accounts[:, CASH] + worth.sum(axis=1), 1e-300)
        held.append(np.vdot(worth[1:] / equity[1:, None], values))
        row, asset, size, price = rollout.orders[~np.isnan(rollout.orders[:, 3])].T
        rate = rules.fee + rules.slippage + rules.surcharges[asset.astype(int)]
        costs = np.bincount(row.astype(int) - inputs.first - 1, np.abs(size) * price * rate, len(equity)).astype(float)
        costs += np.maximum(-worth, 0).sum(axis=1) * rules.interest / prices.bars_a_year
        paid.append(np.append(0.0, (costs / equity)[1:-1]))  # less the first entry
    if not held[0] - held[1] > 1e-9 * unit.sum():  # rounding
        return Evidence(0.0, len(values))
    gains = (values * returns * unit).sum(axis=1) / np.square(values).sum() * (held[0] - held[1])
    gains -= (paid[0] - paid[1]) * (paid[0].sum() > paid[1].sum())  # trading less than the benchmark is no edge
    benchmark = np.expm1(rollouts[1].rewards[0, :-1])
    # Edges across assets fade as others find them. A ramp needs no time scale, and costs a lasting edge 13% of its t.
    age, half_life = np.arange(len(gains))[::-1], inputs.settings.half_life
    recency = 0.5 ** (age / half_life) if half_life else 1 - age / len(age)
    return Evidence.of(benchmark + gains, benchmark, recency / np.maximum(unit[:, 0], 0.3 * unit.mean()), timing=False)
