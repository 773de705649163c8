"""The bid-ask spread that bars show, half of which is the default slippage."""

import numpy as np
from bidask import edge

from btdqn.rl_core.market.panel import CLOSE, OPEN, VOLUME, Panel

RECENT_BARS = 2000
BLOCK = 50  # bars
FEWEST_BLOCKS = 4
GROWTH = 2**0.5  # so an estimate is never older than three tenths of the history, and takes a few passes over it
# Estimators also read the daily bars of liquid stocks as a spread, of up to 0.6 of a bar's standard deviation.
BELIEVED_FROM = 0.6
CONFIDENCE = 0.999  # so that about one asset of a thousand is charged by chance
LARGEST = 0.05  # as for the setting


def half_spreads(prices: Panel) -> np.ndarray:
    """(assets,): from each one's latest bars with trades."""
    own = (np.flatnonzero(tradable) for tradable in prices.tradable.T)
    return np.array([_half_spread(prices, asset, rows) for asset, rows in enumerate(own)])


def known_half_spreads(prices: Panel, first: int) -> np.ndarray:
    """(bars, assets): as measured by each close, from the row `first` on.

    An asset's spread is measured again whenever its history has grown by `GROWTH`. That depends neither on later bars
    nor on where a test starts, so a decision on any bar knows the same spreads as a backtest.
    """
    found = np.zeros(prices.close.shape)
    for asset, tradable in enumerate(prices.tradable.T):
        rows = np.flatnonzero(tradable)
        counts = np.round(BLOCK * GROWTH ** np.arange(64)).astype(int)
        counts = counts[counts <= len(rows)]
        superseded = max(np.count_nonzero(rows[counts - 1] <= first) - 1, 0)
        for count in counts[superseded:]:
            found[rows[count - 1] :, asset] = _half_spread(prices, asset, rows[:count])
    return found


def _half_spread(prices: Panel, asset: int, rows: np.ndarray) -> float:
    """As a fraction of the price, to a thousandth of a percent."""
    if len(rows) < BLOCK:
        return 0.0
    bars = prices.bars[rows[-RECENT_BARS:], :VOLUME, asset]
    return round(min(max(_price_step(bars), _estimated(bars)) / 2, LARGEST), 5)


def _price_step(bars: np.ndarray) -> float:
    """No spread is under one step of the grid on which the prices lie."""
    levels = np.unique(bars)
    if len(levels) < 2 or np.count_nonzero(np.diff(bars[:, CLOSE])) < BLOCK / 2:
        return 0.0
    gaps = np.diff(levels)
    step = gaps.min()
    on_grid = np.abs(gaps / step - np.round(gaps / step)) < 0.02
    return float(step / np.median(bars[:, CLOSE])) if on_grid.mean() > 0.9 and step > 1e-5 * levels[-1] else 0.0


def _estimated(bars: np.ndarray) -> float:
    """The median estimate over blocks of bars, where it is surely large beside a bar's move."""
    from scipy.special import stdtrit

    blocks = bars[len(bars) % BLOCK :].reshape(-1, BLOCK, VOLUME)
    returns = np.diff(np.log(blocks[:, :, CLOSE]))
    if len(blocks) < FEWEST_BLOCKS:
        return 0.0
    if (bars[1:, OPEN] == bars[:-1, CLOSE]).mean() > 0.9 or (bars[:, OPEN] == bars[:, CLOSE]).mean() > 0.9:
        # The opens are no trades of their own, so only the closes' bounce tells (Roll 1984).
        squares = -4 * (returns[:, 1:] * returns[:, :-1]).mean(axis=1)
    elif not edge(*bars.T, sign=True) > BELIEVED_FROM / 2 * returns.std():  # spares most assets the blocks
        return 0.0
    else:  # Ardia, Guidotti and Kroencke 2024
        signed = np.array([edge(*block.T, sign=True) for block in blocks])
        squares = signed * np.abs(signed)
    variances = np.square(returns).mean(axis=1)
    known = np.isfinite(squares) & (variances > 0)
    shares, count = squares[known] / variances[known], known.sum()
    if count < FEWEST_BLOCKS:
        return 0.0
    surely = shares.mean() - stdtrit(count - 1, CONFIDENCE) * shares.std(ddof=1) / count**0.5
    return float(np.sqrt(max(np.median(squares[known]), 0))) if surely > BELIEVED_FROM**2 else 0.0
