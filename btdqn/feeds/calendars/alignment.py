"""Several assets on one calendar: the times that they all have, or for a universe the times that any has."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from btdqn.errors import DataError, flag
from btdqn.feeds.calendars.sessions import Stamps, trading_days
from btdqn.feeds.clock import DAY, bar_size, size_name, time_name
from btdqn.rl_core.market.assets import MOST_LISTED, listed
from btdqn.rl_core.market.panel import FIELDS, Panel, on_calendar

FEWEST_FOR_SIZE = 20  # bars; in a universe, fewer may be a listing's first or a thin asset's only ones


def align(market: Mapping[str, pd.DataFrame]) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """Cut every asset to the times that all have, and say what that left out and why: for many assets, in one note.

    The frames that come back share one index, in the first asset's zone and unit.
    """
    indexes = [bars.index for bars in market.values()]
    if _all_equal(indexes):
        return dict(market), []
    times = _comparable_times(market, market)
    shared = reduce(pd.Index.intersection, times.values())
    if shared.empty:
        shown = times if len(times) <= MOST_LISTED else {name: times[name] for name in _narrowest(times)}
        spans = "; ".join(f"{name}: {time_name(own[0])} to {time_name(own[-1])}" for name, own in shown.items())
        raise DataError(
            f"The assets have no time in common ({spans}). Use data from one period; if their bars begin at "
            f"different minutes, join them into longer ones with {flag('interval')}."
        )
    kept = {name: own.isin(shared) for name, own in times.items()}
    index = indexes[0][next(iter(kept.values()))]
    aligned = {name: bars[kept[name]].set_axis(index) for name, bars in market.items()}
    held = {f"{name}'s": own for name, own in times.items()}
    if len(times) > MOST_LISTED:
        held = {f"the {len(times):,} assets'": reduce(pd.Index.union, times.values())}
    return aligned, [_left_out(whose, own, shared, times) for whose, own in held.items() if len(own) > len(shared)]


def unite(market: Mapping[str, pd.DataFrame]) -> tuple[dict[str, pd.DataFrame], np.ndarray]:
    """Every asset on the times that any has, and (bars, assets) which bars are its own.

    A bar that an asset lacks repeats its last close, with no volume.
    """
    indexes = [bars.index for bars in market.values()]
    if _all_equal(indexes):
        return dict(market), np.ones((len(indexes[0]), len(indexes)), bool)
    longest = max(market, key=lambda name: len(market[name]))
    size = bar_size(market[longest].index)
    # A thin asset skips bars, but one of a larger size never has two in a row.
    others = {
        name: bars for name, bars in market.items() if len(bars) >= FEWEST_FOR_SIZE and _is_other_size(bars.index, size)
    }
    times = list(_comparable_times(market, {longest: market[longest], **dict(islice(others.items(), 3))}).values())
    calendar = np.unique(np.concatenate([own.asi8 for own in times]))
    index = pd.DatetimeIndex(calendar.astype("M8[us]"), name="time")
    if zone := indexes[0].tz:
        index = index.tz_localize(zone) if size >= DAY else index.tz_localize("UTC").tz_convert(zone)
    if len(index) > 2 and bar_size(index) < size / 1.4:
        raise DataError(
            f"The assets' bars of {size_name(size)} begin at different times, so they cannot be compared bar by bar. "
            f"Join them into longer ones with {flag('interval')}."
        )
    frames, present = {}, np.empty((len(index), len(market)), bool)
    for asset, (name, bars) in enumerate(market.items()):
        carried, present[:, asset] = on_calendar(calendar, times[asset].asi8, bars.to_numpy())
        frames[name] = pd.DataFrame(carried, index, bars.columns, copy=False)
    return frames, present


def _all_equal(indexes: list[pd.DatetimeIndex]) -> bool:
    return all(index.dtype == indexes[0].dtype and index.equals(indexes[0]) for index in indexes[1:])


def panel_of(
    market: Mapping[str, pd.DataFrame], columns: Sequence[str] = (), eligible: str | None = None, **listing: Any
) -> Panel:
    """Of frames on one index. `eligible` names a column, and the other keywords are those of `Panel.of`."""
    index = next(iter(market.values())).index
    bars = np.empty((len(index), len(FIELDS) + len(columns), len(market)))
    flags = np.ones((len(index), len(market)), bool)
    for asset, frame in enumerate(market.values()):
        values = dict(zip(frame, frame.to_numpy(float).T, strict=True))  # picking columns takes longer than copying
        for field, name in enumerate((*FIELDS, *columns)):
            bars[:, field, asset] = values[name]
        if eligible:
            flags[:, asset] = values[eligible] > 0
    times = index.asi8 * (np.timedelta64(1, index.unit) // np.timedelta64(1, "ns"))
    return Panel.of(list(market), times, bars, columns, eligible=flags, **listing)


def _is_other_size(index: pd.DatetimeIndex, size: pd.Timedelta) -> bool:
    return bool((index[1:] - index[:-1]).min() > 1.4 * size or bar_size(index) < size / 1.4)


def _comparable_times(
    market: Mapping[str, pd.DataFrame], sized: Mapping[str, pd.DataFrame]
) -> dict[str, pd.DatetimeIndex]:
    """The bar size is that of the `sized` assets, which must all have the same."""
    sizes = {name: bar_size(bars.index) for name, bars in sized.items()}
    if len(set(sizes.values())) > 1:
        examples = {size: name for name, size in sizes.items()}
        told = ", ".join(f"{name} {size_name(size)}" for size, name in examples.items())
        raise DataError(
            f"The assets have different bar sizes ({told}). "
            f"Resample them with {flag('interval', size_name(max(sizes.values())))}."
        )
    if min(sizes.values()) >= DAY:
        return {name: _dates(name, bars.index) for name, bars in market.items()}
    zoneless = [name for name, bars in market.items() if bars.index.tz is None]
    if zoneless and len(zoneless) < len(market):
        raise DataError(
            f"The times of {listed(zoneless)} have no zone, so they cannot be matched with the other assets'. "
            f"Name the zone with {flag('tz')}, such as UTC or America/New_York."
        )
    return {
        name: (bars.index if zoneless else bars.index.tz_convert("UTC")).as_unit("us") for name, bars in market.items()
    }


def _dates(name: str, index: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """A user's own frame may still have stamps like 22:00 on the evening before."""
    index = index.as_unit("us")
    stamps = Stamps(name, index.tz_localize(None), index.tz_convert("UTC") if index.tz else None, str(index.name))
    return trading_days(stamps)[0]


def _narrowest(times: Mapping[str, pd.DatetimeIndex]) -> tuple[str, str]:
    """The asset that starts last, and the one that ends first."""
    return max(times, key=lambda name: times[name][0]), min(times, key=lambda name: times[name][-1])


def _left_out(whose: str, held: pd.DatetimeIndex, shared: pd.Index, times: Mapping[str, pd.DatetimeIndex]) -> str:
    lost, (latest, earliest) = held[~held.isin(shared)], _narrowest(times)
    first, last = times[latest][0], times[earliest][-1]
    between = lost[(lost >= first) & (lost <= last)]
    reasons = {
        f"before {latest} starts ({time_name(first)})": (lost < first).sum(),
        f"after {earliest} ends ({time_name(last)})": (lost > last).sum(),
    }
    if len(between):
        lacking = [other for other, own in times.items() if not between.isin(own).all()]
        who = " or ".join(lacking) if len(lacking) <= MOST_LISTED else f"one of {listed(lacking)}"
        reasons[f"where {who} has none (first on {time_name(between[0])})"] = len(between)
    told = "; ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
    return f"Left out {len(lost):,} of {whose} {len(held):,} bars: {told}."
