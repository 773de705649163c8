"""What shows that a table holds no prices, what makes a bar's prices unusable, and what is only worth a remark."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from btdqn.errors import DataError, flag
from btdqn.feeds.clock import time_name
from btdqn.feeds.files.cells import NAMES_HINT, Table
from btdqn.feeds.vocabulary import COLUMNS, PRICES, other_table

_ROUNDING = 1e-6  # Yahoo's prices have single precision
_SLIGHT = 0.01
GROSS = 0.5
_IF_PRICES = f"If a column does hold prices, name it close, in the header or with {flag('names')}."


def check_subject(table: Table, taken: list[int]) -> None:
    """Refuse a table that names no close, where its header or title says that it is about something else."""
    labels = [label for n, label in enumerate(table.labels) if label and n not in taken]
    telling = [label for label in labels if other_table(label)]
    if 10 * len(telling) > len(labels):  # TEMP among many others is a ticker
        raise table.error(f"this looks like {other_table(telling[0])} ({telling[0]!r}), not prices. {_IF_PRICES}")
    if kind := other_table(table.title):
        raise table.error(f"by its title this looks like {kind}, not prices. {_IF_PRICES}")


def check_signs(table: Table, numbers: pd.DataFrame) -> None:
    """Refuse such a table where a column keeps changing sign. A rate that fell below 0 stayed there for a time."""
    for n in numbers.columns[(numbers < 0).any()]:
        signs = np.sign(numbers[n][numbers[n].abs() > 0].to_numpy())
        if np.count_nonzero(np.diff(signs)) > max(2, 0.02 * len(signs)):
            column = repr(table.labels[n]) if table.labels[n] else n + 1
            raise table.error(
                f"column {column} keeps changing sign, as payments, returns or temperatures do. Those are not prices. "
                + _IF_PRICES
            )


def stray_closes(opens: np.ndarray, high: np.ndarray, low: np.ndarray, close: np.ndarray) -> np.ndarray:
    """The closes outside their bars, if they show that closes were adjusted and the other prices not; else none."""
    below, above = close < low * 0.9995, close > high * 1.0005
    strays = max(below, above, key=np.sum)
    # Adjustment moves closes one way only, and leaves the opens inside their bars.
    others = min(below.sum(), above.sum()) + ((opens < low * 0.9995) | (opens > high * 1.0005)).sum()
    return strays & (strays.sum() > max(0.025 * len(close), 3, 5 * others))


def too_many(bars: int) -> float:
    """More flawed ones than this are no slips."""
    return max(3, 0.05 * bars)


def excess_of(opens: np.ndarray, high: np.ndarray, low: np.ndarray, close: np.ndarray) -> np.ndarray:
    """By what share each bar opens or closes outside its high and low."""
    with np.errstate(over="ignore"):
        return np.maximum(np.maximum(opens, close) / high, low / np.minimum(opens, close)) - 1


def check_prices(bars: Mapping[str, np.ndarray], times: pd.Index, blame: Callable[[int, str], DataError]) -> list[str]:
    """Raise what `blame` makes of the first unusable bar's position and fault, or return remarks."""
    for field in COLUMNS:
        values, above = bars[field], np.greater_equal if field == "volume" else np.greater
        if not (above(values.min(), 0) and values.max() < np.inf):
            n = int((above(values, 0) & np.isfinite(values)).argmin())
            fault = f"no {field} (empty or NaN)" if np.isnan(values[n]) else f"{values[n]:g} as its {field}"
            rule = "" if field == "volume" else " Prices must be positive and finite."
            fix = f"Mend or delete the row, or avoid it with {flag('start')} or {flag('end')}."
            raise blame(n, f"has {fault}.{rule} {fix}")
    opens, high, low, close = (bars[field] for field in PRICES)
    if not ((opens > high) | (close > high) | (opens < low) | (close < low)).any():
        return []

    excess, many = excess_of(opens, high, low, close), too_many(len(close))
    if (strays := stray_closes(opens, high, low, close)).any():
        raise blame(
            int(strays.argmax()),
            f"closes outside its high and low, as {strays.sum():,} bars do: the closes seem adjusted and the other "
            f"prices not. Export both Close and Adj Close, or give {flag('closes_only', True)}.",
        )
    if (wrong := (excess > _SLIGHT) | (low > high)).sum() > many or excess.max() > GROSS:
        n = int(excess.argmax())
        listed = ", ".join(f"{field} {bars[field][n]:g}" for field in PRICES)
        fix = f"So do {wrong.sum() - 1:,} more. {NAMES_HINT}" if wrong.sum() > many else "Mend or delete the row."
        raise blame(n, f"has prices that contradict each other: {listed}. {fix}")
    if not (slight := excess > _ROUNDING).any():
        return []
    return [
        f"Bars that open or close outside their high and low were kept as they are: {slight.sum():,}, "
        f"by {excess.max():.2%} at most, on {time_name(times[excess.argmax()])}."
    ]
