"""How a source was read, and what in it could mislead a backtest."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from btdqn.errors import DataError
from btdqn.feeds.calendars.alignment import panel_of, unite
from btdqn.feeds.clock import DAY, bar_size, size_name, time_name
from btdqn.feeds.loader import Asset, load
from btdqn.feeds.sources import Source
from btdqn.rl_core.market.assets import MOST_LISTED, listed
from btdqn.rl_core.market.panel import (
    CLOSE,
    DELISTED,
    FIELDS,
    HALTED,
    HIGH,
    LOW,
    OPEN,
    UNLISTED,
    VOLUME,
    listing_of,
)

_SPLITS = np.array([1.5, 2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 25, 30, 40, 50, 100])
_NEAR = 0.04  # how far a jump may be from a split's ratio, where the price is calm
_USUAL_BARS = 20  # before a jump, which give the usual move and volume
_SUDDEN = 8  # usual moves
_LASTING = 7  # bars
# Times the usual volume, in shares and in money alike. A split leaves one of them as it was, and news does not: on
# Apple's fall by half of 2000-09-29, seven times the usual money changed hands.
_BUSY = 5
_LISTED = 5
_WEEKEND = 4 * DAY  # with a holiday
_HOLIDAY = 14 * DAY  # the longest that a whole exchange rests: 11 days in Shanghai for the Lunar New Year of 2020
_STALE = 0.2  # of the opens
_SURELY_STALE = 0.5  # among many assets: a coarse price step alone makes up to 0.43 in the CSI 300, 0.14 over all


class Split(NamedTuple):
    row: int
    asset: int
    shares: float  # for each old one
    before: float
    after: float

    @property
    def ratio(self) -> str:
        sides = round(max(self.shares, 1 / self.shares), 1).as_integer_ratio()
        return "{}-for-{}".format(*(sides if self.shares > 1 else sides[::-1]))


class Checks(list[dict[str, Any]]):
    summary: tuple[str, ...] = ()  # lines to show in place of the dicts, where the assets are many


def check(*sources: Source, **options: Any) -> Checks:
    """For each asset, a dict that JSON can hold. `notes` and `warnings` are sentences to show.

    `read_as` has the label of the column that each field was read from, and `layout` is the same as one line.
    """
    options.setdefault("keep_index", False)
    return check_market(load(sources, **options))


def check_market(assets: Mapping[str, Asset]) -> Checks:
    """`check`, for bars that have been read."""
    checks = Checks(_check(name, asset) for name, asset in assets.items())
    if len(assets) > MOST_LISTED:
        checks.summary = _summary(assets, checks)
    return checks


def _summary(assets: Mapping[str, Asset], checks: Checks) -> tuple[str, ...]:
    title, layouts = listed(list(assets)), {found["layout"] for found in checks}
    try:
        frames, present = unite({name: asset.bars for name, asset in assets.items()})
    except DataError as error:
        return title, *_notes_once(assets), f"Warning: {error}"
    times, lengths = next(iter(frames.values())).index, present.sum(axis=0)
    prices = panel_of(frames, present=present)
    size = f"Bars of {size_name(bar_size(times))}" if len(times) > 1 else "Bars"
    splits = [f"{one['name']} on {split['time']}" for one in checks for split in one["possible_splits"]]
    warnings = oddities(times, prices.bars, prices.tradable, universe=True)
    if splits:
        warnings.append(f"Jumps as in a split: {', '.join(splits[:_LISTED])}. If there was one, use adjusted prices.")
    repeats, idle = (sum(found[key] for found in checks) for key in ("repeats", "zero_volume"))
    return (
        title,
        f"{size}, {time_name(times[0])} to {time_name(times[-1])}{f' ({times.tz})' * bool(times.tz)}: "
        f"{lengths.sum():,} in all, {lengths.min():,} to {lengths.max():,} for an asset",
        *(f"Read as: {layout}" for layout in layouts if layout and len(layouts) == 1),
        f"Repeats {repeats:,}, bars without volume {idle:,}, possible splits {len(splits):,}",
        universe_note(assets, present),
        *(f"Warning: {warning}" for warning in warnings),
    )


def universe_note(assets: Mapping[str, Asset], present: np.ndarray, eligible: str | None = None) -> str:
    """All that reading a universe found. `present` (bars, assets) is as `unite` gives it."""
    status = listing_of(present)
    counts = {"start{} late": UNLISTED, "end{} early": DELISTED, "lack{} bars in between": HALTED}
    ragged = [
        f"{n:,} {what.format('s' if n == 1 else '')}"
        for what, kind in counts.items()
        if (n := (status == kind).any(axis=0).sum())
    ]
    size = f"The universe has {len(assets):,} asset{'s' * (len(assets) > 1)} on {len(present):,} bars"
    told = _notes_once(assets)
    if eligible and (empty := sum(int(asset.bars[eligible].isna().sum()) for asset in assets.values())):
        told.append(f"On the {empty:,} bars where {eligible!r} is empty, the asset counts as not eligible.")
    return " ".join([f"{size}{': ' * bool(ragged)}{', '.join(ragged)}.", *told])


def reading_notes(assets: Mapping[str, Asset]) -> list[str]:
    """The reader's notes: each asset's own, or one for them all where they are many."""
    if len(assets) > MOST_LISTED:
        return [" ".join(told)] if (told := _notes_once(assets)) else []
    return [
        note if len(assets) == 1 else f"{name}: {note}"
        for name, asset in assets.items()
        for note in asset.reading.notes
    ]


def _notes_once(assets: Mapping[str, Asset]) -> list[str]:
    """The assets' notes. Those that differ only in their names and figures are told once."""
    kinds: dict[str, list[tuple[str, str]]] = {}
    for name, asset in assets.items():
        for note in asset.reading.notes:
            kind = re.sub(r"[\d,.:-]+", "", note.replace(f" {name} ", " "))
            kinds.setdefault(kind, []).append((name, note))
    told = []
    for (name, note), *others in kinds.values():
        if note.startswith("Assets") or [own for _, own in others] == [note] * (len(assets) - 1):
            told.append(note)
        else:
            told.append(f"{name}: {note}" + f" The like holds for {len(others):,} more." * bool(others))
    return told


def _check(name: str, asset: Asset) -> dict[str, Any]:
    bars, reading = asset
    size = bar_size(bars.index) if len(bars) > 1 else None
    gaps = _gaps(bars.index, size) if size else []
    values = bars[list(FIELDS)].to_numpy()[:, :, None]
    close, every = values[:, CLOSE, 0], np.ones((len(bars), 1), bool)
    stale, frozen = _repeating(values, every)
    splits: list[dict[str, Any]] = [
        {"time": time_name(bars.index[one.row]), "ratio": one.ratio, "before": one.before, "after": one.after}
        for one in possible_splits(bars.index, values, every)
        if f"{bars.index[one.row]:%Y-%m-%d}" not in reading.trusted
    ]
    warnings = [
        f"The price goes from {split['before']:g} to {split['after']:g} on {split['time']}, as in a {split['ratio']} "
        "split. If there was one, use adjusted prices."
        for split in splits[:_LISTED]
    ]
    warnings += oddities(bars.index, values, every)
    return {
        "name": name,
        "bars": len(bars),
        "first": time_name(bars.index[0]),
        "last": time_name(bars.index[-1]),
        "first_close": float(close[0]),
        "last_close": float(close[-1]),
        "bar_size": size and size_name(size),
        "zone": bars.index.tz and str(bars.index.tz),
        "read_as": dict(reading.read_as),
        "layout": ", ".join(f"{field}: {label}" for field, label in reading.read_as.items()),
        "gaps": len(gaps),
        "longest_gaps": gaps[:_LISTED],
        "repeats": reading.repeats,
        "stale_opens": int(stale[0]),
        "frozen_bars": int(frozen[0]),
        "zero_volume": int((bars["volume"] == 0).sum()),
        "possible_splits": splits,
        "notes": list(reading.notes),
        "warnings": warnings,
    }


def oddities(times: pd.DatetimeIndex, bars: np.ndarray, tradable: np.ndarray, universe: bool = False) -> list[str]:
    """Sentences on gaps, stale opens and frozen bars in (bars, fields, assets), summed up over the assets.

    A `universe` has the times that any asset has, so a short break in them is the exchange's holiday.
    """
    if len(times) < 2:
        return []
    size, (stale, frozen), found = bar_size(times), _repeating(bars, tradable), []
    if gaps := _gaps(times, size, _HOLIDAY if universe and bars.shape[2] > 1 else _WEEKEND):
        found.append(f"Gaps: {len(gaps):,}. The longest is from {gaps[0]['after']} to {gaps[0]['before']}.")

    def among(assets: np.ndarray) -> str:
        return f"In {assets.sum():,} of {len(assets):,} assets, " * (len(assets) > 1)

    # Where trading never stops, an open is rightly the close before it.
    closed, counts = size >= DAY and _rests(times), tradable[1:].sum(axis=0)
    most = _SURELY_STALE if universe and stale.sum() <= _STALE * counts.sum() else _STALE
    if closed and (many := (stale > most * counts) & (bars[:, HIGH] > bars[:, LOW]).any(axis=0)).any():
        share = stale[many].sum() / counts[many].sum()
        found.append(f"{among(many)}{share:.0%} of the opens equal the close before, so fills may be unreal.")
    if (many := frozen > 0.05 * tradable.sum(axis=0)).any():
        count = frozen[many].sum()
        found.append(
            f"{among(many)}{count:,} bars repeat the bar before with no volume, so gaps may have been filled in."
        )
    return found


def _rests(times: pd.DatetimeIndex) -> bool:
    return not (times.day_of_week == 5).any()


def _repeating(bars: np.ndarray, tradable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By asset, the opens that equal the close before, and the bars that repeat the one before with no volume."""
    frozen = (bars[1:, :VOLUME] == bars[:-1, :VOLUME]).all(axis=1) & (bars[1:, VOLUME] == 0)
    return ((bars[1:, OPEN] == bars[:-1, CLOSE]) & tradable[1:]).sum(axis=0), (frozen & tradable[1:]).sum(axis=0)


def _gaps(times: pd.DatetimeIndex, size: pd.Timedelta, rest: pd.Timedelta = _WEEKEND) -> list[dict[str, str]]:
    """Steps that skip bars, longest first. A market's usual nights, weekends and holidays are not gaps."""
    before, after = times[:-1], times[1:]
    steps = after - before
    skips = steps > 1.5 * size
    weekends = (times.day_of_week == 5).mean() < 0.07
    if size == DAY and weekends:
        skips = steps > rest
    elif size < DAY:
        # A break is usual if trading resumes at that time of day on many days, or many weeks.
        resumes = pd.Series((after - after.normalize())[skips])
        days = times.normalize().nunique()
        usual = resumes.map(resumes.value_counts()) >= max(2, days / (20 if weekends else 4))
        skips[skips] = ~usual.to_numpy() | (steps[skips] > (rest if weekends else _WEEKEND))
    found = np.flatnonzero(skips)
    found = found[np.argsort(-steps.asi8[found], kind="stable")]
    return [{"after": time_name(a), "before": time_name(b)} for a, b in zip(before[found], after[found], strict=True)]


def possible_splits(times: pd.DatetimeIndex, bars: np.ndarray, tradable: np.ndarray) -> list[Split]:
    """Sudden jumps by a usual split's ratio, on no more than the usual volume, in (bars, fields, assets)."""
    before = bars[:-1, CLOSE]
    # Where opens repeat the close before, a split shows within the bar. If trading never stops, that is a crash.
    after = np.where((bars[1:, OPEN] == before) & _rests(times), bars[1:, CLOSE], bars[1:, OPEN])
    jumps, found = np.log(before) - np.log(after), []
    for last, asset in np.argwhere(np.abs(jumps) > np.log(_SPLITS[0]) - 2 * _NEAR).tolist():
        usual = bars[np.flatnonzero(tradable[: last + 1, asset])[-_USUAL_BARS:], :, asset]
        if len(usual) < 2:
            continue
        jump, move = jumps[last, asset], np.median(np.abs(np.diff(np.log(usual[:, CLOSE]))))
        if not (move or usual[:, VOLUME].any()) and bars[last + 1, VOLUME, asset]:
            continue  # its first trade: the prices before only filled a halt
        misses = np.abs(abs(jump) - np.log(_SPLITS))
        shares = float(_SPLITS[misses.argmin()] ** np.sign(jump))
        busy = bars[last + 1, VOLUME, asset] / max(shares, 1) > _BUSY * np.median(usual[:, VOLUME]) > 0
        # A bad tick is undone at once.
        later = np.log(before[last, asset] / np.median(bars[last + 1 : last + 1 + _LASTING, CLOSE, asset]))
        if misses.min() < _NEAR + 2 * move and abs(jump) > _SUDDEN * move and later / jump > 0.5 and not busy:
            found.append(Split(last + 1, asset, shares, float(before[last, asset]), float(after[last, asset])))
    return found
