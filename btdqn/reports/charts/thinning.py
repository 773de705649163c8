"""Long histories, cut down without losing their highs and lows. What is left is real: nothing is averaged."""

import numpy as np
import pandas as pd

MERGES = {"open": "first", "high": "max", "low": "min", "close": "last", "y": "sum"}
MARGIN = 20  # bars on each side of a trade that the chart zooms to; a phone shows some 80 candles
NO_ROWS = np.zeros(0, int)


def stride(length: int, most: int) -> int:
    """How many neighbours must share a point for `length` of them to fit in `most`."""
    return max(1, -(-length // most))


def extremes(series: pd.Series, most: int, kept: np.ndarray = NO_ROWS) -> pd.Series:
    """The two ends, and the highest and lowest point of each segment: `most` points or so, and the `kept` rows."""
    if len(series) <= most:
        return series
    step = stride(len(series), most // 2)
    segments = np.pad(series.to_numpy(), (0, -len(series) % step), mode="edge").reshape(-1, step)
    starts, chosen = np.arange(0, len(series), step), np.zeros(len(series), bool)
    chosen[np.r_[0, starts + segments.argmin(axis=1), starts + segments.argmax(axis=1), kept, -1]] = True
    return series[chosen]


def sampled(table: pd.DataFrame, most: int) -> pd.DataFrame:
    """A row of each segment, placed by the golden ratio: a fixed step could miss all that is held at one hour."""
    step = stride(len(table), most)
    segments = np.arange((len(table) - 1) // step)
    return table.iloc[np.r_[segments * step + (segments * (1 + 5**0.5) / 2 % 1 * step).astype(int), -1]]


def merged(bars: pd.DataFrame, most: int, kept: np.ndarray = NO_ROWS) -> pd.DataFrame:
    """Neighbouring candles or amounts merged, each at the time of its first. The `kept` rows stay alone."""
    if len(bars) <= most:
        return bars
    starts = np.arange(len(bars) + 1) % stride(len(bars), most) == 0
    starts[kept] = starts[kept + 1] = True
    how = {name: MERGES[name] for name in bars}
    return bars.groupby(starts[:-1].cumsum()).agg(how).set_axis(bars.index[starts[:-1]])


def notable(trades: pd.DataFrame, most: int) -> pd.DataFrame:
    """The best and the worst trades, a tenth of `most` each, and then the latest."""
    ends = trades["profit"].nlargest(most // 10).index.union(trades["profit"].nsmallest(most // 10).index)
    return trades.loc[ends.union(trades.index.difference(ends)[len(ends) - most :])]


def windows(trades: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    """The rows of each trade's entry and exit, and the first and last that are shown with it."""
    entry, exit_ = (index.searchsorted(trades[time]) for time in ("entry_time", "exit_time"))
    margin = np.maximum(MARGIN, (exit_ - entry) // 2)
    shown = {"first_row": np.maximum(entry - margin, 0), "last_row": np.minimum(exit_ + margin, len(index) - 1)}
    return pd.DataFrame({"entry_row": entry, "exit_row": exit_} | shown, trades.index)


def rows_around(trades: pd.DataFrame, index: pd.Index, most: int) -> np.ndarray:
    """Up to `most` rows: the windows of the trades that gained or lost most."""
    shown, chosen = windows(trades.sort_values("profit", key=abs, ascending=False), index), np.zeros(len(index), bool)
    for first, last in zip(shown["first_row"], shown["last_row"], strict=True):
        if (new := int(np.count_nonzero(~chosen[first : last + 1]))) <= most:
            chosen[first : last + 1], most = True, most - new
    return np.flatnonzero(chosen)
