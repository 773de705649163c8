"""Daily bars whose close is older than their high and low, as Yahoo's of currencies are."""

import numpy as np
import pandas as pd

from btdqn.feeds.clock import DAY, bar_size

_YEAR = 250  # bars: a vendor's flaw may last for only a part of the history
# Where the close lies in its bar against the side of the next move. Stale closes give 0.7 or more.
_STALE = 0.5
_SURE = 5  # standard errors


def without_early_ranges(bars: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Where the close is the price at the day's start, the high and low tell the next close. They are left out.

    The true close would have to come from the next bar's open, which after a weekend was not yet known.
    """
    if len(bars) <= _SURE**2 or bar_size(bars.index[:_YEAR]) != DAY or not _has_stale_closes(bars):
        return bars
    notes.append(
        "The closes are stale, as Yahoo's of currencies are: each day's high and low tell the next close. So the highs "
        "and lows were left out, and each close counts as the price at its day's start. Hourly bars are not affected."
    )
    return bars.assign(high=np.maximum(bars["open"], bars["close"]), low=np.minimum(bars["open"], bars["close"]))


def _has_stale_closes(bars: pd.DataFrame) -> bool:
    _, high, low, close = bars.to_numpy().T[:4]
    place = np.divide(high + low - 2 * close, high - low, out=np.zeros(len(close)), where=high > low).clip(-1, 1)
    moves = np.sign(np.diff(close))
    for year in np.array_split(np.arange(1, len(moves)), max(len(moves) // _YEAR, 1)):
        # A close that bounces between bid and ask is foretold too, but nearly as well by the move before.
        foretold = _likeness(place[year], moves[year])
        if foretold > max(_STALE, _SURE / len(year) ** 0.5) and foretold > _STALE - _likeness(
            moves[year - 1], moves[year]
        ):
            return True
    return False


def _likeness(one: np.ndarray, other: np.ndarray) -> float:
    """The correlation, or 0 where either is constant."""
    one, other = one - one.mean(), other - other.mean()
    return float(one @ other / (np.sqrt((one @ one) * (other @ other)) or 1))
