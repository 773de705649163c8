"""Long histories, cut down to what a screen can show without losing their highs and lows."""

import numpy as np
import pandas as pd


def stride(length: int, most: int) -> int:
    """How many neighbours must share a point for `length` of them to fit in `most`."""
    return max(1, -(-length // most))


def extremes(series: pd.Series, most: int) -> pd.Series:
    """The two ends, and the highest and lowest point of each stretch: `most` points or so."""
    if len(series) <= most:
        return series
    step = stride(len(series), most // 2)
    stretches = np.pad(series.to_numpy(), (0, -len(series) % step), mode="edge").reshape(-1, step)
    starts = np.arange(0, len(series), step)
    rows = np.r_[0, starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1), len(series) - 1]
    return series.iloc[np.unique(rows)]


def candles(bars: pd.DataFrame, most: int) -> pd.DataFrame:
    """Neighbouring bars merged into longer ones, each at the time of its first."""
    return merged(bars, most, {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"})


def merged(table: pd.DataFrame, most: int, how: str | dict[str, str] = "mean") -> pd.DataFrame:
    step = stride(len(table), most)
    return table.groupby(np.arange(len(table)) // step).agg(how).set_axis(table.index[::step])


def notable(trades: pd.DataFrame, most: int) -> pd.DataFrame:
    """The best and the worst trades, a tenth of `most` each, and then the latest."""
    ends = trades["profit"].nlargest(most // 10).index.union(trades["profit"].nsmallest(most // 10).index)
    return trades.loc[ends.union(trades.index.difference(ends)[len(ends) - most :])]
