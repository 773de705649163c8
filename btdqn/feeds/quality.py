"""How a source was read, and what in it could mislead a backtest."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from btdqn.feeds.clock import DAY, bar_size, size_name, time_name
from btdqn.feeds.sources import Source, read_market
from btdqn.rl_core.market.prices import CLOSE, FIELDS, HIGH, LOW, OPEN, VOLUME

_SPLITS = np.array([1.5, 2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 25, 30, 40, 50, 100])
_NEAR = 0.04  # how far a jump may be from a split's ratio, where the price is calm
_USUAL_BARS = 20  # before a jump, which give the usual move and volume
_SUDDEN = 8  # usual moves
_LASTING = 7  # bars
# Times the usual volume, in shares and in money alike. A split leaves one of them as it was, and news does not: on
# Apple's fall by half of 2000-09-29, seven times the usual money changed hands.
_BUSY = 5
_LISTED = 5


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


def check(*sources: Source, **options: Any) -> list[dict[str, Any]]:
    """For each asset, a dict that JSON can hold. `notes` and `warnings` are sentences to show."""
    return [_check(name, bars) for name, bars in read_market(*sources, **options).items()]


def _check(name: str, bars: pd.DataFrame) -> dict[str, Any]:
    size = bar_size(bars.index) if len(bars) > 1 else None
    gaps = _gaps(bars.index, size) if size else []
    values = bars[list(FIELDS)].to_numpy()[:, :, None]
    close, every = values[:, CLOSE, 0], np.ones((len(bars), 1), bool)
    stale, frozen = _repeating(values, every)
    splits: list[dict[str, Any]] = [
        {"time": time_name(bars.index[one.row]), "ratio": one.ratio, "before": one.before, "after": one.after}
        for one in possible_splits(bars.index, values, every)
        if f"{bars.index[one.row]:%Y-%m-%d}" not in bars.attrs.get("trust", ())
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
        "layout": bars.attrs.get("layout", ""),
        "gaps": len(gaps),
        "longest_gaps": gaps[:_LISTED],
        "repeats": bars.attrs.get("repeats", 0),
        "stale_opens": int(stale[0]),
        "frozen_bars": int(frozen[0]),
        "zero_volume": int((bars["volume"] == 0).sum()),
        "possible_splits": splits,
        "notes": list(bars.attrs["notes"]),
        "warnings": warnings,
    }


def oddities(times: pd.DatetimeIndex, bars: np.ndarray, tradable: np.ndarray) -> list[str]:
    """Sentences on gaps, stale opens and frozen bars in (bars, fields, assets), summed up over the assets."""
    if len(times) < 2:
        return []
    size, (stale, frozen), found = bar_size(times), _repeating(bars, tradable), []
    if gaps := _gaps(times, size):
        found.append(f"Gaps: {len(gaps):,}. The longest is from {gaps[0]['after']} to {gaps[0]['before']}.")

    def among(assets: np.ndarray) -> str:
        return f"In {assets.sum():,} of {len(assets):,} assets, " * (len(assets) > 1)

    # Where trading never stops, an open is rightly the close before it.
    closed, counts = size >= DAY and _rests(times), tradable[1:].sum(axis=0)
    if closed and (many := (stale > 0.2 * counts) & (bars[:, HIGH] > bars[:, LOW]).any(axis=0)).any():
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


def _gaps(times: pd.DatetimeIndex, size: pd.Timedelta) -> list[dict[str, str]]:
    """Steps that skip bars, longest first. A market's usual nights, weekends and holidays are not gaps."""
    before, after = times[:-1], times[1:]
    steps = after - before
    skips = steps > 1.5 * size
    weekends = (times.day_of_week == 5).mean() < 0.07
    if size == DAY and weekends:
        skips = steps > 4 * DAY
    elif size < DAY:
        # A break is usual if trading resumes at that time of day on many days, or many weeks.
        resumes = pd.Series((after - after.normalize())[skips])
        days = times.normalize().nunique()
        usual = resumes.map(resumes.value_counts()) >= max(2, days / (20 if weekends else 4))
        skips[skips] = ~usual.to_numpy() | (steps[skips] > 4 * DAY)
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
        misses = np.abs(abs(jump) - np.log(_SPLITS))
        shares = float(_SPLITS[misses.argmin()] ** np.sign(jump))
        busy = bars[last + 1, VOLUME, asset] / max(shares, 1) > _BUSY * np.median(usual[:, VOLUME]) > 0
        # A bad tick is undone at once.
        later = np.log(before[last, asset] / np.median(bars[last + 1 : last + 1 + _LASTING, CLOSE, asset]))
        if misses.min() < _NEAR + 2 * move and abs(jump) > _SUDDEN * move and later / jump > 0.5 and not busy:
            found.append(Split(last + 1, asset, shares, float(before[last, asset]), float(after[last, asset])))
    return found
