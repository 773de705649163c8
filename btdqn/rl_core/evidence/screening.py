"""Which inputs say anything about the next return (sure independence screening, Fan and Lv 2008).

A network fits junk as readily as a faint signal. So a member sees only the inputs that are correlated with the next
return on its own bars, alone or times another input, by more than the best of that many junk inputs would be.
"""

from itertools import pairwise
from statistics import NormalDist

import numpy as np

BLOCKS = 400  # of neighbouring bars, whose sums are as good as independent whatever the assets have in common
MOST_FOR_PRODUCTS = 200  # inputs; the work grows with their square


def screen(inputs: np.ndarray, returns: np.ndarray, starts: np.ndarray, mask: np.ndarray, level: float) -> np.ndarray:
    """(members, channels): whether each member keeps a channel of `inputs` (rows, history, channels).

    `starts` is where each bar's rows begin, `mask` (bars, members) who may learn from a bar, and `level` how many
    junk inputs may be expected to pass each of the two tests.
    """
    flat = inputs.reshape(len(inputs), -1)
    count, mean, returns = flat.shape[1], flat.mean(axis=0, dtype=float), returns - returns.mean()
    partners = slice(None) if count <= MOST_FOR_PRODUCTS else slice(count, None)
    sums = squares = np.zeros(())
    for first, stop in pairwise(np.unique(np.linspace(0, len(mask), BLOCKS + 1).astype(int))):
        rows = slice(starts[first], starts[stop])
        centred = np.c_[flat[rows] - mean, np.ones(rows.stop - rows.start)]
        score = (
            (centred[:, :-1].T * returns[rows])
            @ centred[:, partners]
            * np.reshape(mask[first:stop].all(axis=0), (-1, 1, 1))
        )
        sums, squares = sums + score, squares + score**2
    t, normal = np.abs(sums) / np.sqrt(squares + 1e-30), NormalDist()
    alone = t[..., -1] > -normal.inv_cdf(level / 2 / count)  # Bonferroni's bound, two-sided
    with_another = t[..., :-1].max(axis=2, initial=0) > -normal.inv_cdf(level / count / (count + 1))
    return (alone | with_another).reshape(mask.shape[1], *inputs.shape[1:]).any(axis=1)
