"""Which members leave out which bars. Each skips one contiguous quarter, on which it can then be judged."""

import numpy as np

FOLDS = 4


def extend_folds(edges: list[list[int]], times: np.ndarray, members: int) -> list[list[int]]:
    """`edges` lists [last time, fold] of each segment. Bars keep their fold for good; newer ones are shared out."""
    fresh = times[times > edges[-1][0]] if edges else times
    parts = np.array_split(fresh, min(FOLDS, members))
    return edges + [[int(part[-1]), fold] for fold, part in enumerate(parts) if len(part)]


def training_mask(edges: list[list[int]], times: np.ndarray, members: int) -> np.ndarray:
    """(bars, members): whether a member may learn from a bar. One alone learns from all."""
    ends, folds = np.array(edges).T
    left_out = folds[np.searchsorted(ends, times), None] == np.arange(members) % FOLDS
    return ~left_out | (members == 1)
