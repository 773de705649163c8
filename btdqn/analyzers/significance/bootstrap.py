"""A studentised block bootstrap (Ledoit and Wolf 2008) of any smooth function of means.

Such a statistic and its standard error depend on a block only through the block's sums. So the bars
are read once, and a resample is a row of counts that says how often each block was drawn.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

RESAMPLES = 4000
MOST_BLOCKS = 200
FEWEST_BARS = 60

# Takes means (series, resample); gives the statistic (resample) and its gradient (series, resample).
Statistic = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Estimate:
    """A statistic, with two accounts of its error: the bootstrap's and Student's t over the blocks.

    Each fails where the other holds (t on skewed returns; the bootstrap when a few blocks carry the
    result, or none has a rare large move in it), so every answer is the more cautious of the two.
    """

    value: float
    error: float
    t_error: float  # the error, widened for the t-test
    bias: float  # what the value may owe to luck besides; the t-test takes it off where it flatters
    freedom: float
    pivots: np.ndarray  # (resampled value - value) / resampled error

    def p_value(self, sign: int = 1) -> float:
        """One-sided, against a true value of 0: for a positive one, or with `sign=-1` a negative one."""
        from scipy.special import stdtr

        if self.error == 0:
            return float(sign * self.value <= 0)
        resampled = np.mean(sign * self.pivots >= sign * self.value / self.error)
        t = (sign * self.value - max(sign * self.bias, 0)) / self.t_error
        return float(max(resampled, stdtr(self.freedom, -t)))

    def margin(self, level: float, sign: int = 1) -> float:
        """How far from 0 the value must be for `p_value(sign)` to fall to `level`."""
        from scipy.special import stdtrit

        resampled = np.quantile(sign * self.pivots, 1 - level, method="higher")
        return float(
            max(self.error * resampled, max(sign * self.bias, 0) - self.t_error * stdtrit(self.freedom, level))
        )


def estimate(series: Sequence[np.ndarray], statistic: Statistic, *, widen: float, bias: float = 0.0) -> Estimate:
    """Resample the series together, in blocks of neighbouring bars. `widen` multiplies the t-test's error."""
    edges = block_edges(len(series[0]))
    blocks, lengths = len(edges) - 1, np.diff(edges).astype(float)
    sums = np.array([np.add.reduceat(values, edges[:-1]) for values in series])  # (series, block)

    counts = _counts(blocks)  # (resample, block)
    drawn = counts @ lengths
    means = sums @ counts.T / drawn
    values, gradient = statistic(means)
    weights = np.vstack([gradient, -(gradient * means).sum(axis=0)]) / drawn
    influence = weights.T @ np.vstack([sums, lengths])  # how far each block moves each resample's value
    errors = np.sqrt(np.vecdot(counts, np.square(influence, out=influence)) * blocks / (blocks - 1))

    # A resample that missed every block that matters has no error; the floor keeps its pivot finite.
    pivots = (values[1:] - values[0]) / np.maximum(errors[1:], max(errors[0] * 1e-3, 1e-300))
    return Estimate(float(values[0]), float(errors[0]), float(errors[0] * widen), bias, blocks - 1, pivots)


def block_edges(bars: int) -> np.ndarray:
    """Where each block starts, and the last one ends. More bars make more blocks, and longer ones."""
    blocks = min(round(bars**0.6), MOST_BLOCKS)
    return np.arange(blocks + 1) * bars // blocks


@lru_cache(maxsize=8)
def _counts(blocks: int) -> np.ndarray:
    """How often each resample draws each block. The first row is the sample itself."""
    draws = np.random.default_rng(0).multinomial(blocks, np.full(blocks, 1 / blocks), size=RESAMPLES)
    return np.vstack([np.ones(blocks), draws])
