"""Which members leave out which bars. Each skips one contiguous quarter, on which it can then be judged."""

import math

import numpy as np

from btdqn.settings import Settings

FOLDS = 4
FEWEST_TO_SHARE = 200  # new bars; fewer would be mostly embargo, and join the latest fold


def extend_folds(edges: list[list[int]], times: np.ndarray, members: int) -> list[list[int]]:
    """`edges` lists [last time, fold] of each segment. Bars keep their fold for good; newer ones are shared out."""
    fresh = times[times > edges[-1][0]] if edges else times
    if edges and 0 < len(fresh) < FEWEST_TO_SHARE:
        return [*edges[:-1], [int(fresh[-1]), edges[-1][1]]]
    parts = np.array_split(fresh, min(FOLDS, members))
    return edges + [[int(part[-1]), fold] for fold, part in enumerate(parts) if len(part)]


def left_out(edges: list[list[int]], times: np.ndarray, members: int) -> np.ndarray:
    """(bars, members): whether a bar is in a member's own fold. One alone has none."""
    ends, folds = np.array(edges).T
    return (folds[np.searchsorted(ends, times), None] == np.arange(members) % FOLDS) & (members > 1)


def training_mask(own: np.ndarray, settings: Settings) -> np.ndarray:
    """(bars, members): who may learn from a bar: not from its `own` fold, nor within a target's reach of it."""
    embargo = min(settings.n_step + 1 + math.ceil(1 / (1 - settings.discount)), len(own) // 40)
    counts = np.pad(own, [(embargo + 1, embargo), (0, 0)]).cumsum(axis=0)
    return counts[2 * embargo + 1 :] == counts[: len(own)]
