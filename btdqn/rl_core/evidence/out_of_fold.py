"""Whether a trained ensemble has earned the right to trade.

Letting only the members who never saw a bar decide on it gives returns that are out of sample. The agent trades only
if these beat holding, after costs.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from btdqn.rl_core.dqn.policy import Policy
from btdqn.rl_core.dqn.training_set import TrainingSet
from btdqn.rl_core.evidence.drift import Drift
from btdqn.rl_core.trading.account import new_accounts
from btdqn.rl_core.trading.rules import FALLBACK, REWARDS
from btdqn.rl_core.trading.simulator import GREEDY, Simulator


@dataclass(frozen=True)
class Evidence:
    t: float  # of the out-of-fold gain over holding, with each bar weighted by its calm and recency
    bars: int

    @classmethod
    def gather(cls, policy: Policy, data: TrainingSet) -> Self:
        rules = data.simulator.rules._replace(fee=policy.settings.fee, reward=REWARDS.index("log_return"))
        # With one headroom for both, a policy that merely holds scores exactly nothing.
        simulator = Simulator(rules._replace(patient_headroom=rules.headroom), data.simulator.prices)
        rows, gains, shares = data.segments, [], []
        for action in (GREEDY, FALLBACK):
            accounts = new_accounts(len(rows), len(simulator.prices.names), policy.settings.cash)
            actions = np.full(rows.shape, action)
            rollout = policy.rollout(
                simulator, data.inputs, rows[:, 0].copy(), accounts, actions, out_of_fold=~data.mask
            )
            exposures = simulator.exposures(rows.ravel(), rollout.accounts.reshape(rows.size, -1))
            shares.append(np.average(exposures[:, : simulator.rules.slots], axis=0, weights=data.recency))
            gains.append(rollout.rewards.ravel() / data.unit[rows.ravel()])
        # Merely being out of a market that happened to fall is no evidence, nor is missing a lucky rise a fault.
        excess = (gains[0] - gains[1] - Drift(data).luck(shares[0] - shares[1])) * data.recency
        excess = excess.reshape(rows.shape)[:, 1:].ravel()  # less each segment's first entry
        error = excess.std() / np.sqrt(len(excess))
        return cls(float(excess.mean() / error) if error > 1e-9 else 0.0, len(excess))

    def pooled(self, other: "Evidence", bars: int) -> "Evidence":
        """With what `bars` separate bars of another's are worth (Stouffer's rule)."""
        total = self.bars + bars
        return Evidence((self.t * self.bars**0.5 + other.t * bars / other.bars**0.5) / total**0.5, total)
