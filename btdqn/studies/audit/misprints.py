"""Bars whose prices are no trades of their own time. Each function gives a mask of (bars, assets)."""

import numpy as np

from btdqn.rl_core.market.panel import CLOSE, HIGH, LOW, OPEN, Panel

NEARBY = 101  # bars, over which the usual move is measured
SPIKE = 5.0  # usual moves: four standard deviations
LONGEST_SPIKE = 3  # bars
SAME = 0.05  # of a move: prices this close are one price, rounded twice
WIDE = 2.0  # usual moves: the range of an ordinary bar
FEWEST_PARTS, MOST_PARTS = 3, 1440  # of a longer bar; a day has that many minutes


def _nearby(values: np.ndarray, prices: Panel) -> np.ndarray:
    """The mean over the bars around each one that had trades."""
    from scipy.ndimage import uniform_filter1d

    total, count = (uniform_filter1d(v * prices.tradable, NEARBY, axis=0, output=float) for v in (values, 1))
    return total / np.maximum(count, 1 / NEARBY)


def _logs(prices: Panel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of the opens and the closes, and the usual size of a bar's move."""
    opens, closes = np.log(prices.bars[:, OPEN]), np.log(prices.close)
    return opens, closes, _nearby(np.abs(np.diff(closes, axis=0, prepend=closes[:1])), prices)


def _few_steps(closes: np.ndarray) -> np.ndarray:
    """(assets,): on a coarse grid of prices, moves of a step or two make any pattern by chance."""
    moves = np.abs(np.diff(closes, axis=0))
    return 2.5 * moves.min(axis=0, where=moves > 0, initial=np.inf)


def _with_next(mask: np.ndarray) -> np.ndarray:
    """Also the bar after each, on which the price comes back."""
    return mask | np.vstack([mask[:1], mask[:-1]])


def stale_opens(prices: Panel) -> np.ndarray:
    """Opens that, like most around them, repeat the close before or their own bar's close."""
    opens, closes, move = _logs(prices)
    apart = np.minimum(np.abs(opens - closes), np.abs(opens - np.roll(closes, 1, axis=0)))
    return _nearby(apart <= SAME * move, prices) > 0.5


def bad_ticks(prices: Panel) -> np.ndarray:
    """Opens and closes that lie far from the prices on both sides of them."""
    from scipy.ndimage import median_filter

    opens, closes, move = _logs(prices)
    path = np.stack([opens.T, closes.T], axis=2)  # (assets, bars, 2): one price after another
    # SciPy is fast in one dimension only. Each asset's first and last prices are repeated, to keep the assets apart.
    reach = 2 * LONGEST_SPIKE
    padded = np.pad(path.reshape(len(path), -1), [(0, 0), (reach, reach)], mode="edge")
    medians = median_filter(padded.ravel(), 2 * reach + 1).reshape(padded.shape)
    distance = np.abs(padded - medians)[:, reach:-reach].reshape(path.shape).max(axis=2).T
    return _with_next((distance > SPIKE * move) & prices.tradable)


def straight_lines(prices: Panel, slack: float = 1.0) -> np.ndarray:
    """Bars halfway between their neighbours, like filled gaps and Renko bricks. `slack` widens the closes' test."""
    opens, closes = prices.bars[:, OPEN], prices.close

    def halfway(values: np.ndarray, within: float) -> np.ndarray:
        return np.abs(np.diff(values, 2, axis=0)) < within * np.abs(values[2:] - values[:-2]) / 2

    # One price is halfway by chance on a bar in sixty, so the open must be too, unless it is a copy of a close.
    copied = (opens[1:-1] == closes[1:-1]) | (opens[1:-1] == closes[:-2])
    fine = np.abs(closes[2:] - closes[1:-1]) > _few_steps(closes)
    straight = halfway(closes, slack * SAME) & (halfway(opens, SAME) | copied) & fine
    return _with_next(np.pad(straight, [(1, 1), (0, 0)]) & prices.tradable)


def longer_bars(prices: Panel) -> np.ndarray:
    """Bars that sum up the ones after them or before them, together with those."""
    opens, high, low, closes = (prices.bars[:, field] for field in (OPEN, HIGH, LOW, CLOSE))
    wide = prices.tradable & (np.log(high / low) > WIDE * _logs(prices)[2])
    ahead = _summing_up(opens, high, low, closes, wide)
    behind = _summing_up(closes[::-1], high[::-1], low[::-1], opens[::-1], wide[::-1])[::-1]
    return ahead | _with_next(behind)


def _summing_up(first: np.ndarray, high: np.ndarray, low: np.ndarray, last: np.ndarray, wide: np.ndarray) -> np.ndarray:
    """From each bar whose range holds the next few, the last of which ends at its price, up to that one."""
    # The bar after a longer one goes on from where that began, and not from where it ended.
    resumed = np.minimum(np.abs(first[2:] - first[1:-1]), np.abs(first[2:] - last[:-2]))
    gap = np.abs(first[2:] - last[1:-1])
    rows, assets = np.nonzero((gap > 2 * resumed) & (gap > _few_steps(last)) & wide[1:-1])
    rows, edges = rows + 1, np.zeros((len(last) + 1, last.shape[1]), int)
    for parts in range(1, MOST_PARTS + 1):
        rows, assets = (index[rows + parts < len(last)] for index in (rows, assets))
        whole, part = (rows, assets), (rows + parts, assets)
        slack = SAME / 10 * (high[whole] - low[whole])
        inside = (high[part] <= high[whole] + slack) & (low[part] >= low[whole] - slack)
        ended = inside & (np.abs(last[part] - last[whole]) < slack) & (parts >= FEWEST_PARTS)
        np.add.at(edges, (rows[ended], assets[ended]), 1)
        np.add.at(edges, (rows[ended] + parts + 1, assets[ended]), -1)
        rows, assets = rows[inside & ~ended], assets[inside & ~ended]
        if not len(rows):
            break
    return edges.cumsum(axis=0)[:-1] > 0
