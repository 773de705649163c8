"""The prior on drift.

A few years of prices say very little about their drift, and an agent that trusts it stays out of a market for good
after one crash. So each asset's Sharpe ratio has a normal prior, and the agent acts on the posterior mean.
"""

import numpy as np

from btdqn.rl_core.dqn.training_set import TrainingSet
from btdqn.rl_core.portfolio.tasks import FLAT

# What holding is expected to earn. A year's bars measure a Sharpe ratio to within 1, so four years' worth of belief
# is a standard deviation of 0.5: one asset in six is expected to lose money.
PRIOR_SHARPE, PRIOR_YEARS = 0.5, 4.0


def posterior_drift(data: TrainingSet, among: np.ndarray | slice = slice(None)) -> np.ndarray:
    """(slots,): the mean return, in units, that is expected to last. `among` picks rows of the segments."""
    prices, rules = data.simulator.prices, data.simulator.rules
    assets = data.returns_of(np.eye(len(prices.names)))[among]
    prior = PRIOR_SHARPE * assets.std(axis=0) / prices.bars_a_year**0.5 * (rules.fallback != FLAT)
    shrinkage = PRIOR_YEARS / (PRIOR_YEARS + len(assets) / prices.bars_a_year)
    return data.returns[among].mean(axis=0) - data.slot_weights @ (assets.mean(axis=0) - prior) * shrinkage
