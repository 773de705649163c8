"""Between a journal's entries and a market."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from btdqn.feeds.market import Market
from btdqn.rl_core.market.panel import CLOSE, FIELDS, HALTED, LISTED, OPEN, VOLUME, Panel, on_calendar
from btdqn.settings import COSTS, Settings
from btdqn.studies.paper.journal import Entry

ADJUSTED = 1e-6  # beyond single precision


def settings_of(terms: Mapping[str, Any], settings: Settings) -> Settings:
    """An agent's settings with a run's costs. Its slippage is open if the run measures the spreads."""
    costs = {name: terms[name] for name in COSTS if name in terms}
    return settings.updated(**costs | ({"slippage": None} if terms["measured"] else {}))


def market_of(entries: Sequence[Entry], terms: Mapping[str, Any], settings: Settings) -> Market:
    """More bars may always come, so an asset whose bars have stopped is halted, and never delisted."""
    names = list(dict.fromkeys([*terms["assets"], *(name for entry in entries for name in entry.bars)]))
    fields = [*FIELDS, *terms["columns"]]
    times = np.array([entry.time for entry in entries]) * 10**6
    # What was halted before these entries begin still needs its price.
    paused = {name: [close] * VOLUME + [0.0] * (len(fields) - VOLUME) for name, close in entries[0].halted.items()}
    rows = [paused | entries[0].bars, *(entry.bars for entry in entries[1:])]
    values = np.array([[bars.get(name, [None] * len(fields)) for name in names] for bars in rows], float)
    present = ~np.isnan(values[:, :, CLOSE])
    for asset in np.flatnonzero(~present.all(axis=0)):
        own = present[:, asset]
        # One that has no bar yet needs some price, at which nothing is held.
        values[:, asset] = (
            on_calendar(times, times[own], values[own, asset])[0] if own.any() else np.arange(len(fields)) < VOLUME
        )
    prices = Panel.of(
        names,
        times,
        np.ascontiguousarray(values[:, :, : len(FIELDS) + len(settings.columns)].transpose(0, 2, 1)),
        settings.columns,
        present=present if terms["universe"] else None,
        eligible=values[:, :, fields.index(settings.eligible)] > 0 if settings.eligible else None,
        open_ended=True,
    )
    index = pd.to_datetime(times // 10**6, unit="ms", utc=True).tz_convert(terms["zone"]).rename("time")
    return Market(prices, index, eligible=settings.eligible, open_ended=True)


def entries_of(market: Market, rows: range) -> list[Entry]:
    """The bars of some rows, without decisions."""
    prices = market.prices[rows.start : rows.stop]
    values = prices.bars
    if market.eligible and market.eligible not in prices.columns:
        values = np.concatenate([values, prices.eligible[:, None]], axis=1)
    cells = np.where(np.isfinite(values), values, None).transpose(0, 2, 1).tolist()  # type: ignore[call-overload]
    entries = []
    for time, listing, bars in zip(prices.times.tolist(), prices.listing.tolist(), cells, strict=True):
        assets = list(zip(market.names, listing, bars, strict=True))
        own = {name: bar for name, state, bar in assets if state == LISTED}
        entries.append(
            Entry(time // 10**6, own, halted={name: bar[CLOSE] for name, state, bar in assets if state == HALTED})
        )
    return entries


def spreads_of(entries: Sequence[Entry], names: Sequence[str]) -> np.ndarray:
    """(entries, assets), as they were recorded."""
    return np.array([[entry.spreads.get(name, 0.0) for name in names] for entry in entries])


def adjustments(entries: Sequence[Entry], market: Market) -> dict[str, float]:
    """The factors by which a source has changed the prices of these entries since.

    By the opens, as a close is often mended the day after. A mended open is outvoted.
    """
    opens = [entry.halted | {name: bar[OPEN] for name, bar in entry.bars.items()} for entry in entries]
    rows = slice(np.searchsorted(market.times, entries[0].time * 10**6), None)
    now = pd.DataFrame(market.prices.bars[rows, OPEN], market.times[rows] // 10**6, list(market.names))
    ratios = (now / pd.DataFrame(opens, [entry.time for entry in entries])).median()
    return ratios[(ratios - 1).abs() > ADJUSTED].to_dict()
