"""Returns, and the usual ratios of an equity curve."""

import numpy as np
import pandas as pd

from btdqn.analyzers.periods import periods_per_year
from btdqn.analyzers.samples import check_rate, paired, shares_by_return
from btdqn.errors import DataError

ROUNDING = 1e-12  # a deviation of returns under this is float noise, not risk


def bar_returns(equity: pd.Series) -> pd.Series:
    """Each bar's return, from the second bar on. Ruin is a return of -1, and every later one is 0."""
    return pd.Series(_returns(_until_ruin(equity)), index=equity.index[1:], name="return")


def without_deposits(equity: pd.Series, deposits: pd.Series) -> pd.Series:
    """What the first value would have become alone: the time-weighted curve. A withdrawal is a negative deposit."""
    value, paid_in = paired(equity, deposits, ("equity", "deposits"))
    if not paid_in[1:].any():
        return equity
    growth = np.divide((value - paid_in)[1:], value[:-1], out=np.ones(len(value) - 1), where=value[:-1] > 0)
    return pd.Series(np.cumprod(np.append(value[0], growth)), equity.index, name=equity.name)


def invested_share(equity: pd.Series, positions: pd.DataFrame, closes: pd.DataFrame) -> pd.Series:
    """The share of the equity that long positions tie up at each close. A short leaves the account's cash free."""
    held = np.nansum(np.maximum(positions.to_numpy(dtype=float), 0) * closes[positions.columns].to_numpy(), axis=1)
    return (held / equity.where(equity > 0)).fillna(0.0).rename("invested")


def excess_returns(returns: np.ndarray, invested: np.ndarray | float, rate: float, periods: float) -> np.ndarray:
    """Returns less what the invested money could have earned. Idle cash earns nothing here, and is charged nothing."""
    return returns - invested * ((1 + rate) ** (1 / periods) - 1)


def sharpe_ratio(returns: np.ndarray) -> float:
    """Mean over standard deviation, per bar. Cash has 0."""
    deviation = returns.std(ddof=1) if len(returns) > 1 else 0.0
    return float(returns.mean() / deviation) if deviation > ROUNDING else 0.0


def riskless(returns: np.ndarray) -> bool:
    """Whether the returns are all the same and not 0, so that they have no Sharpe ratio."""
    return len(returns) > 0 and bool(np.ptp(returns) <= ROUNDING < abs(returns[0]))


def performance(
    equity: pd.Series,
    fills: pd.DataFrame | None = None,
    *,
    risk_free: float | None = None,
    invested: pd.Series | float | None = None,
    interest: pd.DataFrame | None = None,
    deposits: pd.Series | None = None,
) -> dict[str, float | None]:
    """Annualised figures of a curve of values at the close, as fractions; None where one is undefined.

    `turnover` (traded value over equity, a year) and `fees` need the fills, and `interest` what was charged by bar
    and asset. The yearly `risk_free` rate counts against the share of the equity that is `invested` at each close.
    `deposits`, by bar, are no gain.
    """
    check_rate(risk_free)
    if equity.empty:
        raise DataError("The equity curve is empty: performance needs at least one bar.")
    curve = equity if deposits is None else without_deposits(equity, deposits)
    value = _until_ruin(curve)
    returns = _returns(value)
    periods = periods_per_year(equity.index)
    excess = excess_returns(returns, shares_by_return(invested, returns), risk_free, periods) if risk_free else returns
    years = np.float64(len(returns) / periods)
    first, last = curve.to_numpy(dtype=float)[[0, -1]]
    with np.errstate(all="ignore"):
        growth = (value[-1] / first) ** (1 / years) - 1 if years else np.nan
        drawdown = 1 - (value / np.maximum.accumulate(value)).min()
        losses = np.minimum(excess, 0)
        figures = {
            "final_value": equity.iloc[-1],
            "total_return": last / first - 1 if first > 0 else np.nan,
            "cagr": growth,
            "volatility": returns.std(ddof=1) * np.sqrt(periods) if len(returns) > 1 else np.nan,
            "sharpe": np.nan if riskless(returns) else sharpe_ratio(excess) * np.sqrt(periods),
            "sortino": excess.sum() / np.sqrt(np.square(losses).sum() * years),
            "max_drawdown": drawdown,
            "calmar": growth / drawdown,
            "turnover": np.nan if fills is None else _traded(fills, equity) / years,
            "fees": np.nan if fills is None else fills["fee"].to_numpy(dtype=float).sum(),
            "interest": np.nan if interest is None else interest.to_numpy(dtype=float).sum(),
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


def _traded(fills: pd.DataFrame, equity: pd.Series) -> np.float64:
    """The sum of the fills' values, each as a share of the equity at the close before it."""
    before = equity.to_numpy(dtype=float)[np.maximum(bars_of(fills, equity.index) - 1, 0)]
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
