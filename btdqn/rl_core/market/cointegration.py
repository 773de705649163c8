"""Whether two prices are tied together, as trading them as a pair assumes."""

import numpy as np

MOST_CLOSES = 5000  # the test's power comes from the span and not from the number of bars, so more are thinned


def hedge_ratio(logs: np.ndarray) -> float:
    """The slope in log a = constant + slope * log b + spread, by least squares on `logs` (bars, 2)."""
    first, second = (logs - logs.mean(axis=0)).T
    return float(first @ second / max(second @ second, 1e-300))


def engle_granger(logs: np.ndarray) -> dict[str, float]:
    """The test of whether that spread reverts."""
    from arch.unitroot import cointegration

    thinned = logs[:: -(-len(logs) // MOST_CLOSES)]
    test = cointegration.engle_granger(thinned[:, 0], thinned[:, 1:], trend="c")
    return {"p_value": float(test.pvalue), "statistic": float(test.stat), "hedge_ratio": hedge_ratio(logs)}


def reverts(levels: np.ndarray, changes: np.ndarray) -> bool:
    """Whether every column returns to its mean more than by chance: Dickey and Fuller's test, on steps in any order."""
    levels, changes = levels - levels.mean(axis=0), changes - changes.mean(axis=0)
    error = np.sqrt((levels**2).sum(axis=0)) * changes.std(axis=0) + 1e-300
    # The 1% point of the Engle-Granger statistic for two prices, as the hedge ratio may have been fitted.
    return bool(((levels * changes).sum(axis=0) / error).max() < -3.9)
