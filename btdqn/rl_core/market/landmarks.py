"""Knowing bars again by their prices, where their dates mean nothing or were made up."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from btdqn.rl_core.market.panel import Panel

LENGTH = 16  # closes in a landmark: even on a coarse grid of prices, so many do not come again by chance
EVERY, MOST = 40, 2000  # any 60 bars, the fewest that get a verdict, hold one, in up to 80,000 bars

Landmarks = tuple[tuple[int, int], ...]  # the checksum of a few closes, and how many seen bars followed them


def _checksums(prices: Panel) -> np.ndarray:
    """Of the closes up to each bar from the `LENGTH`th on. Single precision forgives a round trip through text."""
    bits = prices.close.sum(axis=1).astype(np.float32).view(np.uint32).astype(np.uint64)
    powers = np.full(LENGTH, 0x9E3779B97F4A7C15, np.uint64).cumprod()  # a polynomial hash, modulo 2**64
    return (sliding_window_view(bits, LENGTH) @ powers) >> np.uint64(11)  # 53 bits, which any JSON reader keeps


def landmarks_of(prices: Panel) -> Landmarks:
    if len(prices) < LENGTH:
        return ()
    checksums = _checksums(prices)[::-1]
    moves = sliding_window_view(np.diff(prices.close.sum(axis=1)) != 0, LENGTH - 1)[::-1]
    spaced = range(0, len(checksums), max(EVERY, len(checksums) // MOST))
    # A price that stands still may do so again.
    return tuple((int(checksums[later]), later) for later in spaced if moves[later].mean() > 0.5)


def rows_seen(landmarks: Landmarks, prices: Panel) -> int:
    """The first row after the bars that the landmarks were taken from; 0 if none of them is here."""
    if not landmarks or len(prices) < LENGTH:
        return 0
    checksums, followed = _checksums(prices), dict(landmarks)
    found = np.flatnonzero(np.isin(checksums, np.array(list(followed), np.uint64)))
    # The last one says best where those bars end, as some before it may be missing here.
    return min(len(prices), int(found[-1]) + LENGTH + followed[int(checksums[found[-1]])]) if len(found) else 0
