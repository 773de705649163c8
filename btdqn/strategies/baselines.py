"""Simple rules to set an agent beside, traded at the same costs under the same rules.

A rule gives, for each bar, the holding that it wants at that close, from the closes up to it. For a universe it
gives scores, in proportion to which the assets are held.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from btdqn.rl_core.portfolio.tasks import FLAT, task_of
from btdqn.settings import Settings

LONG, SHORT = 1, 2  # holdings of `single` and `pairs`


def _by_score(scores: pd.DataFrame, settings: Settings) -> np.ndarray:
    """The asset with the highest score if that is positive; else cash, or short where that is allowed."""
    values = scores.fillna(0).to_numpy()
    otherwise = np.where(values[:, 0] < 0, SHORT, FLAT) if settings.short else FLAT
    return np.where(values.max(axis=1) > 0, 1 + values.argmax(axis=1), otherwise)


def _traded(closes: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    return (closes.iloc[:, 0] / closes.iloc[:, 1]).to_frame() if task_of(settings).spread else closes


def moving_average_cross(closes: pd.DataFrame, settings: Settings) -> np.ndarray:
    prices = _traded(closes, settings)
    return _by_score(prices.rolling(20).mean() / prices.rolling(100).mean() - 1, settings)


def momentum(closes: pd.DataFrame, settings: Settings) -> np.ndarray:
    return _by_score(_traded(closes, settings).pct_change(60), settings)


def z_score(closes: pd.DataFrame, settings: Settings) -> np.ndarray:
    """Bet against a spread two deviations from its 60-bar mean, until it crosses that mean."""
    spread = np.log(_traded(closes, settings).iloc[:, 0])
    z = (spread - spread.rolling(60).mean()) / spread.rolling(60).std()
    wanted = np.select([z < -2, z > 2, z * z.shift() <= 0], [LONG, SHORT, FLAT], np.nan)
    return pd.Series(wanted).ffill().fillna(FLAT).to_numpy(int)


def rules_for(settings: Settings) -> dict[str, Callable[[pd.DataFrame, Settings], np.ndarray]]:
    rules = {"moving-average cross (20, 100)": moving_average_cross, "momentum (60)": momentum}
    return rules | ({"z-score (60, 2)": z_score} if task_of(settings).spread else {})


def equal(closes: pd.DataFrame, members: np.ndarray) -> pd.DataFrame:
    return closes * 0 + 1


def inverse_volatility(closes: pd.DataFrame, members: np.ndarray) -> pd.DataFrame:
    """No asset counts as calmer than a quarter of the median one, or Treasury bills would take the whole account."""
    volatility = closes.pct_change().rolling(60, min_periods=2).std().where(members)
    return 1 / volatility.clip(lower=volatility.median(axis=1) / 4, axis=0)


def winners(closes: pd.DataFrame, members: np.ndarray) -> pd.DataFrame:
    return (closes.pct_change(60).where(members).rank(axis=1, pct=True, method="first") > 0.8).astype(float)


UNIVERSE_RULES = {
    "equal weights, rebalanced monthly": equal,
    "inverse volatility (60), monthly": inverse_volatility,
    "momentum (60), top fifth, monthly": winners,
}
