"""Checks on what the statistical tests are given."""

from numbers import Integral, Real

import numpy as np
import pandas as pd

from btdqn.errors import DataError, SettingsError, setting
from btdqn.settings.groups import RISK_FREE


def numbers(sample: pd.Series | pd.DataFrame | np.ndarray, name: str, *, dimensions: int = 1) -> np.ndarray:
    """The sample as an array of finite floats."""
    try:
        values = np.asarray(sample, dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(f"The {name} must be numbers: {error}.") from error
    if values.ndim != dimensions:
        shape = "one column, such as a Series" if dimensions == 1 else "a table, such as a DataFrame"
        raise DataError(f"The {name} must be {shape}, but the shape is {values.shape}.")
    if not np.isfinite(values).all():
        rows = np.unique(np.nonzero(~np.isfinite(values))[0])
        first = sample.index[rows[0]] if isinstance(sample, pd.Series | pd.DataFrame) else f"row {rows[0]}"
        raise DataError(
            f"Missing or infinite values in the {name}: {len(rows)}, the first at {first}. Drop those bars."
        )
    return values


def paired(first: pd.Series, second: pd.Series, names: tuple[str, str]) -> tuple[np.ndarray, np.ndarray]:
    """Two samples of the same bars, as arrays."""
    a, b = numbers(first, names[0]), numbers(second, names[1])
    fix = "Give both for the same bars, for example with a.align(b, join='inner')."
    if len(a) != len(b):
        raise DataError(f"There are {len(a):,} bars of {names[0]} and {len(b):,} of {names[1]}. {fix}")
    if isinstance(first, pd.Series) and isinstance(second, pd.Series) and not first.index.equals(second.index):
        raise DataError(f"The {names[0]} and the {names[1]} have different times. {fix}")
    return a, b


def check_count(name: str, value: int, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise SettingsError(f"{setting(name)} must be a whole number, {least} or more, not {value!r}.")


def check_rate(risk_free: float | None) -> None:
    low, high = RISK_FREE
    if risk_free is not None and not (isinstance(risk_free, Real) and low <= risk_free <= high):
        raise SettingsError(f"risk_free is a yearly rate from {low:g} to {high:g}, so 4% is 0.04, not {risk_free!r}.")


def shares_by_return(invested: pd.Series | float | None, returns: np.ndarray) -> np.ndarray:
    """The share of the equity that was invested for each return. If unknown, all of it unless the return is 0."""
    if invested is None:
        return (returns != 0).astype(float)
    shares = numbers(np.full(len(returns), invested) if np.ndim(invested) == 0 else invested, "invested shares")
    if len(shares) - len(returns) not in (0, 1):  # an equity curve has one row more than its returns
        raise DataError(f"invested has {len(shares):,} bars and the returns have {len(returns):,}. Give the same bars.")
    return shares[len(shares) - len(returns) :]
