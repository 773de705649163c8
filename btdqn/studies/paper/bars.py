"""Between a journal's entries and a market."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from btdqn.rl_core.market.panel import CLOSE, FIELDS, HALTED, LISTED, OPEN, VOLUME, on_calendar
from btdqn.settings import Settings
from btdqn.studies.market import Market
from btdqn.studies.paper.journal import Entry

ADJUSTED = 1e-6  # beyond single precision


def market_of(entries: Sequence[Entry], terms: Mapping[str, Any], settings: Settings) -> Market:
    """More bars may always come, so an asset whose bars have stopped is halted, and never delisted."""
    names = list(dict.fromkeys([*terms["assets"], *(name for entry in entries for name in entry.bars)]))
    fields, times = [*FIELDS, *terms["columns"]], np.array([entry.time for entry in entries])
    # What was halted before these entries begin still needs its price.
    paused = {name: [close] * VOLUME + [0.0] * (len(fields) - VOLUME) for name, close in entries[0].halted.items()}
    rows, absent = [paused | entries[0].bars, *(entry.bars for entry in entries[1:])], [None] * len(fields)
    values = np.array([[bars.get(name, absent) for name in names] for bars in rows], float)
    present = ~np.isnan(values[:, :, CLOSE])
    for asset in np.flatnonzero(~present.all(axis=0)):
        own = present[:, asset]
        # One that has no bar yet needs some price, at which nothing is held.
        values[:, asset] = (
            on_calendar(times, times[own], values[own, asset])[0] if own.any() else np.arange(len(fields)) < VOLUME
        )
    index = pd.to_datetime(times, unit="ms", utc=True).tz_convert(terms["zone"]).rename("time")
    frames = {name: pd.DataFrame(values[:, asset], index, fields) for asset, name in enumerate(names)}
    return Market(frames, settings.columns, (), present if terms["universe"] else None, settings.eligible, True)


def entries_of(market: Market, rows: range, columns: Sequence[str]) -> list[Entry]:
    """The bars of some rows, without decisions."""
    part, status = slice(rows.start, rows.stop), market.prices.status[rows.start : rows.stop]
    values = np.stack([bars.iloc[part][[*FIELDS, *columns]].to_numpy(float) for bars in market.frames.values()], axis=1)
    cells, entries = np.where(np.isfinite(values), values, None).tolist(), []  # type: ignore[call-overload]
    for time, states, bars in zip(market.times[part].tolist(), status.tolist(), cells, strict=True):
        assets = list(zip(market.names, states, bars, strict=True))
        halted = {name: bar[CLOSE] for name, state, bar in assets if state == HALTED}
        entries.append(
            Entry(time // 10**6, {name: bar for name, state, bar in assets if state == LISTED}, halted=halted)
        )
    return entries


def adjustments(entries: Sequence[Entry], market: Market) -> dict[str, float]:
    """The factors by which a source has changed the prices of these entries since.

    By the opens, as a close is often mended the day after. A mended open is outvoted.
    """
    opens = [entry.halted | {name: bar[OPEN] for name, bar in entry.bars.items()} for entry in entries]
    rows = slice(np.searchsorted(market.times, entries[0].time * 10**6), None)
    now = pd.DataFrame(market.prices.bars[rows, OPEN], market.times[rows] // 10**6, list(market.names))
    ratios = (now / pd.DataFrame(opens, [entry.time for entry in entries])).median()
    return ratios[(ratios - 1).abs() > ADJUSTED].to_dict()
