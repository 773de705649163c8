"""The cointegration test of a user's two series."""

import numpy as np
import pandas as pd

from btdqn.analyzers.samples import paired
from btdqn.errors import DataError
from btdqn.rl_core.market.cointegration import engle_granger

FEWEST_CLOSES = 30


def cointegration(a: pd.Series, b: pd.Series) -> dict[str, float]:
    """The Engle-Granger test of two series of closes: log a = constant + hedge_ratio * log b + spread.

    A small p-value says that the spread reverts.
    """
    closes = np.array(paired(a, b, ("first asset's closes", "second asset's closes")))
    if closes.shape[1] < FEWEST_CLOSES:
        raise DataError(f"The cointegration test needs {FEWEST_CLOSES} bars and has {closes.shape[1]}.")
    if (closes <= 0).any():
        raise DataError("The cointegration test takes closes, which must all be above 0.")
    logs = np.log(closes)
    if np.ptp(logs, axis=1).min() == 0 or 1 - np.corrcoef(logs)[0, 1] ** 2 < 1e-12:
        raise DataError("There is no spread to test: one price never moves, or the two are the same asset.")
    return engle_granger(logs.T)
