"""What a network learns from, and is then examined on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from btdqn.rl_core.market.inputs import Inputs
from btdqn.rl_core.market.prices import DAY, OPEN
from btdqn.rl_core.trading.simulator import RUIN, Simulator
from btdqn.rl_core.trading.tasks import FLAT

STRETCH = 1000  # bars walked with one account in an examination
MOST_STRETCHES = 200
PRIOR_SHARPE, PRIOR_YEARS = 0.5, 4.0  # what holding is expected to earn a year, and how much data that belief is worth
CONVINCING = 3.0  # a drift of more standard errors than this overrules the belief


@dataclass(frozen=True)
class TrainingSet:
    simulator: Simulator
    inputs: Inputs
    paths: np.ndarray  # (paths, 2): the first row at which each can act, and the row after its last
    studies: np.ndarray  # (bars, members): who may learn from a bar
    unit: np.ndarray  # (bars,): the size of a typical log return around each bar
    half_life: float  # bars

    @cached_property
    def recency(self) -> np.ndarray:
        """(rows of the stretches,): how much each counts."""
        rows = self.stretches.ravel()
        return 0.5 ** ((rows[-1] - rows) / self.half_life)

    @cached_property
    def stretches(self) -> np.ndarray:
        """(stretches, bars): rows that cover the paths, or are spread evenly over them if they are very long."""
        steps = int(self.paths[0, 1] - self.paths[0, 0])
        pieces = -(-steps // STRETCH)
        starts = (self.paths[:, :1] + steps // pieces * np.arange(pieces)).ravel()
        return starts[:: -(-len(starts) // MOST_STRETCHES), None] + np.arange(steps // pieces)

    @cached_property
    def slot_weights(self) -> np.ndarray:
        """(slots, assets)"""
        rules = self.simulator.rules
        return np.eye(rules.slots)[:, 1:] if rules.piecemeal else rules.weights

    @cached_property
    def _moves(self) -> np.ndarray:
        """(rows, assets): the simple return from the open at which a decision fills to the next open."""
        opens, rows = self.simulator.prices.bars[:, OPEN], self.stretches.ravel()
        return opens[rows + 2] / opens[rows + 1] - 1

    def _in_units(self, moves: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(1 + moves, RUIN)) / self.unit[self.stretches.ravel(), None]

    @cached_property
    def returns(self) -> np.ndarray:
        """(rows of the stretches, slots): what money in each slot made, in units."""
        return self._in_units(self._moves @ self.slot_weights.T)

    @cached_property
    def drifts(self) -> np.ndarray:
        """(members, slots): the mean of `returns` over the bars that each member studies."""
        studied = self.studies[self.stretches.ravel()].T.astype(float)
        return studied @ self.returns / np.maximum(studied.sum(axis=1, keepdims=True), 1)

    @cached_property
    def _surprise(self) -> tuple[np.ndarray, np.ndarray]:
        """Each asset's mean return beyond what was expected of it, and the share of that which is put down to luck.

        A few years of prices say very little about their drift, and an agent that trusts it stays out of a market
        for good after one crash. So the drift is pulled towards a modest belief, unless it is beyond doubt.
        """
        assets, times = self._in_units(self._moves), self.simulator.prices.times
        per_year = 365.25 * DAY * (len(times) - 1) / (times[-1] - times[0])
        belief = PRIOR_SHARPE * assets.std(axis=0) / per_year**0.5 * (self.simulator.rules.fallback != FLAT)
        surprise = assets.mean(axis=0) - belief
        return surprise, np.minimum(_doubt(surprise, assets), PRIOR_YEARS / (PRIOR_YEARS + len(assets) / per_year))

    @cached_property
    def drift(self) -> np.ndarray:
        """(slots,): the mean return, in units, that is expected to last."""
        return self.returns.mean(axis=0) - self.slot_weights @ np.multiply(*self._surprise)

    def luck(self, tilt: np.ndarray) -> np.ndarray:
        """(rows,): what a standing `tilt` of the money between the slots owed to luck on each bar."""
        made, expected = self.returns @ tilt, self.drift @ tilt
        # The drift was read from these very bars, so a gain from it counts only where it is beyond doubt.
        lasting = expected * (1 - min(1.0, float(_doubt(made.mean(), made)))) if expected > 0 else expected
        # Of the noise, as much stays as matches the uncertainty that remains about the drift.
        return made.mean() - lasting + (made - made.mean()) * (1 - np.sqrt(1 - self._surprise[1].mean()))


def _doubt(mean: np.ndarray, returns: np.ndarray) -> np.ndarray:
    """1 for a mean of CONVINCING standard errors, and falling fast beyond."""
    return (CONVINCING * (returns.std(axis=0) + 1e-12) / np.maximum(len(returns) ** 0.5 * np.abs(mean), 1e-12)) ** 4
