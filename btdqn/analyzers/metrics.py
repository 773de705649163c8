"""Returns, and the usual ratios of an equity curve."""

import numpy as np
import pandas as pd

from btdqn.analyzers.periods import periods_per_year
from btdqn.errors import DataError

ROUNDING = 1e-12  # a deviation of returns under this is float noise, not risk


def bar_returns(equity: pd.Series) -> pd.Series:
    """Each bar's return, from the second bar on. Ruin is a return of -1, and every later one is 0."""
    return pd.Series(_returns(_until_ruin(equity)), index=equity.index[1:], name="return")


def sharpe_ratio(returns: np.ndarray) -> float:
    """Mean over standard deviation, per bar, with no risk-free rate. Cash has 0."""
    deviation = returns.std(ddof=1) if len(returns) > 1 else 0.0
    return float(returns.mean() / deviation) if deviation > ROUNDING else 0.0


def riskless(returns: np.ndarray) -> bool:
    """Whether the returns are all the same and not 0, so that they have no Sharpe ratio."""
    return len(returns) > 0 and bool(np.ptp(returns) <= ROUNDING < abs(returns[0]))


def performance(equity: pd.Series, fills: pd.DataFrame | None = None) -> dict[str, float | None]:
    """Annualised figures of a curve of values at the close, as fractions; None where one is undefined.

    `turnover` (traded value over equity, a year) and `fees` need the fills.
    """
    if equity.empty:
        raise DataError("The equity curve is empty: performance needs at least one bar.")
    value = _until_ruin(equity)
    returns = _returns(value)
    periods = periods_per_year(equity.index)
    years = np.float64(len(returns) / periods)
    first, last = equity.to_numpy(dtype=float)[[0, -1]]
    with np.errstate(all="ignore"):
        growth = (value[-1] / first) ** (1 / years) - 1 if years else np.nan
        drawdown = 1 - (value / np.maximum.accumulate(value)).min()
        losses = np.minimum(returns, 0)
        figures = {
            "final_value": last,
            "total_return": last / first - 1 if first > 0 else np.nan,
            "cagr": growth,
            "volatility": returns.std(ddof=1) * np.sqrt(periods) if len(returns) > 1 else np.nan,
            "sharpe": np.nan if riskless(returns) else sharpe_ratio(returns) * np.sqrt(periods),
            "sortino": returns.sum() / np.sqrt(np.square(losses).sum() * years),
            "max_drawdown": drawdown,
            "calmar": growth / drawdown,
            "turnover": np.nan if fills is None else _traded(fills, equity.index, value) / years,
            "fees": np.nan if fills is None else fills["fee"].to_numpy(dtype=float).sum(),
        }
    return {name: float(figure) if np.isfinite(figure) else None for name, figure in figures.items()}


def bars_of(fills: pd.DataFrame, index: pd.Index) -> np.ndarray:
    """The row of `index` in which each fill happened."""
    if fills.empty:
        return np.zeros(0, dtype=int)
    times = pd.Index(fills["time"])
    if isinstance(index, pd.DatetimeIndex):
        times = times.as_unit(index.unit)  # else pandas converts the whole index
    return np.minimum(index.searchsorted(times), len(index) - 1)


def _traded(fills: pd.DataFrame, index: pd.Index, value: np.ndarray) -> np.float64:
    """The sum of the fills' values, each as a share of the equity at the close before it."""
    before = value[np.maximum(bars_of(fills, index) - 1, 0)]
    traded = np.abs(fills["size"].to_numpy(dtype=float) * fills["price"].to_numpy(dtype=float))
    return (traded[before > 0] / before[before > 0]).sum()


def _until_ruin(equity: pd.Series) -> np.ndarray:
    value = equity.to_numpy(dtype=float)
    if not np.isfinite(value).all():
        when = equity.index[np.isfinite(value).argmin()]
        raise DataError(f"The equity is not a number at {when}. Check the prices for missing values.")
    ruined = value <= 0
    return np.where(np.logical_or.accumulate(ruined), 0.0, value) if ruined.any() else value


def _returns(value: np.ndarray) -> np.ndarray:
    return np.divide(value[1:], value[:-1], out=np.ones_like(value[1:]), where=value[:-1] > 0) - 1
