"""What picking the best of several tries does to a backtest."""

import math
from collections.abc import Hashable
from itertools import combinations
from statistics import NormalDist

import numpy as np
import pandas as pd

from btdqn.analyzers.metrics import ROUNDING, excess_returns, sharpe_ratio
from btdqn.analyzers.periods import TRADING_DAYS, periods_per_year
from btdqn.analyzers.samples import check_count, numbers
from btdqn.analyzers.significance.preconditions import only_held
from btdqn.analyzers.significance.verdict import compare
from btdqn.errors import DataError, SettingsError

MOST_PARTS = 20  # already 184,756 ways to choose half


def deflated_sharpe(
    sharpe: float,
    *,
    bars: int,
    trials: int,
    variance: float,
    skew: float = 0.0,
    kurtosis: float = 3.0,
    periods: float = TRADING_DAYS,
) -> float:
    """The confidence that a Sharpe ratio is above the best that luck gives in as many trials.

    After Bailey and Lopez de Prado (2014). `sharpe`, and the `variance` of the trials' Sharpe ratios,
    are annualised at `periods` bars a year. `skew` and `kurtosis` (3 if normal) are the bar returns'.
    """
    check_count("bars", bars, 2)
    check_count("trials", trials, 1)
    if not (np.isfinite([sharpe, variance, skew, kurtosis, periods]).all() and variance >= 0 and periods > 0):
        raise SettingsError("The deflated Sharpe ratio needs finite figures, variance >= 0 and periods > 0.")
    ratio = sharpe / periods**0.5
    spread = 1 - skew * ratio + (kurtosis - 1) / 4 * ratio**2
    if kurtosis < 1 or spread <= 0:
        raise SettingsError(f"No returns have skew {skew} and kurtosis {kurtosis}. Give kurtosis as 3 if normal.")
    normal, luck = NormalDist(), 0.0
    if trials > 1:
        luck -= (1 - np.euler_gamma) * normal.inv_cdf(1 / trials) + np.euler_gamma * normal.inv_cdf(1 / trials / math.e)
    return normal.cdf((ratio - luck * (variance / periods) ** 0.5) * ((bars - 1) / spread) ** 0.5)


def deflated_lead(
    returns: pd.DataFrame, winner: Hashable, benchmark_returns: pd.Series, *, risk_free: float | None = None
) -> float | None:
    """`deflated_sharpe` of the lead in Sharpe ratio that the column `winner` has over the benchmark.

    `returns` has a column per trial. A winner that `compare` does not test, such as one that only holds, gets None.
    """
    from scipy import stats

    verdict = compare(returns[winner], benchmark_returns, risk_free=risk_free)
    if verdict.interval is None or verdict.outcome == "never traded":
        return None
    periods, other = periods_per_year(returns.index), benchmark_returns.to_numpy()

    def at_unit_risk(own: np.ndarray) -> np.ndarray:
        excess = excess_returns(own, own != 0, verdict.risk_free, periods)
        return excess / (excess.std() or 1)

    # The mean of a lead is the gap in Sharpe ratio. A holder's is rounding, which would pass for luck's spread.
    leads = {
        trial: (at_unit_risk(own) - at_unit_risk(other)) * (not only_held(own, other))
        for trial, own in zip(returns, returns.to_numpy().T, strict=True)
    }
    ratios = {trial: sharpe_ratio(lead) * periods**0.5 for trial, lead in leads.items()}
    return deflated_sharpe(
        ratios[winner],
        bars=len(other),
        trials=len(ratios),
        variance=float(np.var(list(ratios.values()), ddof=len(ratios) > 1)),
        skew=stats.skew(leads[winner]),
        kurtosis=stats.kurtosis(leads[winner], fisher=False),
        periods=periods,
    )


def overfitting_probability(returns: pd.DataFrame, *, parts: int = 16) -> float:
    """How often the trial with the best Sharpe ratio on half of the bars is below the median on the rest.

    `returns` has a row per bar and a column per trial. The halves are all the ways to choose half of
    `parts` contiguous parts: the combinatorially symmetric cross-validation of Bailey and others (2017).
    """
    check_count("parts", parts, 2)
    if parts % 2 or parts > MOST_PARTS:
        raise SettingsError(f"parts must be even and at most {MOST_PARTS}, not {parts}.")
    values = numbers(returns, "trials' returns", dimensions=2)
    if values.shape[1] < 2 or len(values) < 2 * parts:
        raise DataError(
            f"The probability of overfitting needs 2 trials and {2 * parts} bars; "
            f"there are {values.shape[1]} and {len(values)}."
        )
    edges = np.arange(parts + 1) * len(values) // parts
    halves = (np.array(list(combinations(range(parts), parts // 2)))[:, :, None] == np.arange(parts)).any(axis=1)
    weights = halves / (halves @ np.diff(edges))[:, None]
    mean, square = (weights @ np.add.reduceat(power, edges[:-1]) for power in (values, values**2))
    inside = mean / np.sqrt(np.maximum(square - mean**2, ROUNDING**2))
    outside = inside[::-1]  # combinations come in an order in which complements mirror each other
    chosen = np.take_along_axis(outside, inside.argmax(axis=1)[:, None], axis=1)
    # Trials that tie, as those that only hold do, share their ranks; exactly the median counts as half.
    lead = (chosen > outside + ROUNDING).sum(axis=1) - (chosen < outside - ROUNDING).sum(axis=1)
    return float(np.mean((1 - np.sign(lead)) / 2))
