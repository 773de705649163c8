"""A small universe whose listings, halts and members change on known bars, and an agent that trades it often."""

import numpy as np
import pandas as pd

from tests.markets import busy_allocator, gappy

BARS, SEEN = 320, 200


def eventful(assets=6, seed=0, freq="B"):
    """After the first `SEEN` bars, S1 lists, S2 pauses, S3 ends, S4 leaves the members and S5 joins them."""
    data = {f"S{n}": gappy(100 * seed + n, BARS, freq).assign(member=1.0) for n in range(assets)}
    data["S4"].iloc[245:, -1], data["S5"].iloc[:230, -1] = 0.0, 0.0
    cuts = {"S1": slice(215), "S2": slice(225, 237), "S3": slice(270, None)}
    return data | {name: data[name].drop(data[name].index[rows]) for name, rows in cuts.items()}


def trader_of(data, **settings):
    return busy_allocator(data, SEEN, **settings)


def long_table(data):
    table = pd.concat(data, names=["symbol", "date"]).swaplevel().sort_index().reset_index()
    return table.astype({"member": np.int64})
