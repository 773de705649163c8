"""The prior on drift.

A few years of prices say very little about their drift, and an agent that trusts it stays out of a market for good
after one crash. So the drift is shrunk towards a modest prior, unless it is beyond doubt.
"""

import numpy as np

from btdqn.rl_core.dqn.training_set import TrainingSet
from btdqn.rl_core.market.prices import DAY
from btdqn.rl_core.trading.rules import FLAT

PRIOR_SHARPE, PRIOR_YEARS = 0.5, 4.0  # what holding is expected to earn a year, and how much data that belief is worth
CONVINCING = 3.0  # a drift of more standard errors than this overrules the prior


class Drift:
    def __init__(self, data: TrainingSet) -> None:
        prices, self.returns = data.simulator.prices, data.returns
        assets = data.returns_of(np.eye(len(prices.names)))
        per_year = 365.25 * DAY * (len(prices) - 1) / (prices.times[-1] - prices.times[0])
        prior = PRIOR_SHARPE * assets.std(axis=0) / per_year**0.5 * (data.simulator.rules.fallback != FLAT)
        surprise = assets.mean(axis=0) - prior
        self.shrinkage = np.minimum(_doubt(surprise, assets), PRIOR_YEARS / (PRIOR_YEARS + len(assets) / per_year))
        self.posterior = self.returns.mean(axis=0) - data.slot_weights @ (surprise * self.shrinkage)  # by slot

    def luck(self, tilt: np.ndarray) -> np.ndarray:
        """(rows,): what a standing `tilt` of the money between the slots owed to luck on each bar."""
        made, expected = self.returns @ tilt, self.posterior @ tilt
        # The drift was read from these very bars, so a gain from it counts only where it is beyond doubt.
        lasting = expected * (1 - min(1.0, float(_doubt(made.mean(), made)))) if expected > 0 else expected
        # Of the noise, as much stays as matches the uncertainty that remains about the drift.
        return made.mean() - lasting + (made - made.mean()) * (1 - np.sqrt(1 - self.shrinkage.mean()))


def _doubt(mean: np.ndarray, returns: np.ndarray) -> np.ndarray:
    """1 for a mean of CONVINCING standard errors, and falling fast beyond."""
    return (CONVINCING * (returns.std(axis=0) + 1e-12) / np.maximum(len(returns) ** 0.5 * np.abs(mean), 1e-12)) ** 4
