"""The episode protocol: the mean excess over buy-and-hold in windows drawn at random."""

from typing import Any

import numpy as np
import pandas as pd

from btdqn.analyzers.metrics import bar_returns
from btdqn.analyzers.samples import check_count, paired
from btdqn.analyzers.significance.bootstrap import estimate
from btdqn.analyzers.significance.preconditions import obstacle, only_held
from btdqn.analyzers.significance.standard_error import widening
from btdqn.errors import DataError


def episode_test(
    equity: pd.Series, benchmark: pd.Series, *, episodes: int = 50, bars: int = 1000, seed: int = 0
) -> dict[str, Any]:
    """Cut `episodes` windows of `bars` bars from two curves of value, and test whether the first grows more.

    `p_value` counts each bar once, however many episodes share it. `naive_p_value` is the t-test that
    treats the episodes as independent, which is only for comparison with figures published that way.
    """
    from scipy.stats import ttest_1samp

    check_count("episodes", episodes, 2)
    check_count("bars", bars, 1)
    check_count("seed", seed, 0)
    curves = paired(equity, benchmark, ("equity", "benchmark"))
    if len(curves[0]) <= bars:
        raise DataError(f"An episode of {bars:,} bars does not fit in {len(curves[0]):,}. Ask for shorter episodes.")
    if (curves[1] <= 0).any():
        raise DataError("The benchmark must be a curve of values above 0, not returns.")
    own, other = (bar_returns(pd.Series(curve)).to_numpy() for curve in curves)
    starts = np.sort(np.random.default_rng(seed).integers(0, len(own) - bars + 1, episodes))

    ruined = np.logical_or.accumulate(curves[0] <= 0)[1:]
    log_excess = np.log1p(np.where(ruined, 0, own)) - np.log1p(other)
    running = np.append(0, np.cumsum(log_excess))
    excess = np.where(ruined[starts + bars - 1], -1, np.expm1(running[starts + bars] - running[starts]))

    cover = np.cumsum(np.bincount(starts, minlength=len(running)) - np.bincount(starts + bars, minlength=len(running)))
    used = np.flatnonzero(cover)
    p_value = 1.0
    if not (ruined.any() or only_held(own, other) or obstacle(own[used], other[used])):
        # Merely holding less raises the ratio of two growths, so plain returns must be ahead as well.
        plain, compounded = (gap[used] * cover[used] for gap in (own - other, log_excess))
        widen = widening(plain, own[used], other[used])
        p_value = max(estimate([bets], _mean, widen=widen).p_value() for bets in (plain, compounded))
    return {
        "episodes": int(episodes),
        "bars": int(bars),
        "starts": starts.tolist(),
        "excess": excess.tolist(),
        "mean_excess": float(excess.mean()),
        "p_value": p_value,
        "naive_p_value": float(ttest_1samp(excess, 0, alternative="greater").pvalue) if excess.std() > 1e-12 else None,
        "distinct_bars": len(used),
        "overlap": 1 - len(used) / (episodes * bars),
        "independent_episodes": float(episodes**2 * bars / np.square(cover).sum()),
    }


def _mean(means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return means[0], np.ones_like(means)
