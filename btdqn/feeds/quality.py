"""How a source was read, and what in it could mislead a backtest."""

from typing import Any

import numpy as np
import pandas as pd

from btdqn.feeds.clock import DAY, bar_size, size_name, time_name
from btdqn.feeds.sources import Source, read_market

_SPLITS = np.array([1.5, 2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 25, 30, 40, 50, 100])
_LISTED = 5


def check(*sources: Source, **options: Any) -> list[dict[str, Any]]:
    """For each asset, a dict that JSON can hold. `notes` and `warnings` are sentences to show."""
    return [_check(name, bars) for name, bars in read_market(*sources, **options).items()]


def _check(name: str, bars: pd.DataFrame) -> dict[str, Any]:
    size = bar_size(bars.index) if len(bars) > 1 else None
    gaps = _gaps(bars.index, size) if size else []
    splits = _splits(bars)
    opens, high, low, close = (bars[field].to_numpy() for field in ("open", "high", "low", "close"))
    stale = int((opens[1:] == close[:-1]).sum())
    frozen = int((bars.diff().iloc[1:, :4] == 0).all(axis=1).where(bars["volume"] == 0, False).sum())
    warnings = [
        f"The price goes from {split['before']:g} to {split['after']:g} on {split['time']}, as in a {split['ratio']} "
        "split. If there was one, use adjusted prices."
        for split in splits[:_LISTED]
    ]
    if gaps:
        warnings.append(f"Gaps: {len(gaps):,}. The longest is from {gaps[0]['after']} to {gaps[0]['before']}.")
    # Where trading never stops, an open is rightly the close before it.
    closed = size is not None and size >= DAY and not (bars.index.day_of_week == 5).any()
    if closed and stale > 0.2 * len(bars) and (high > low).any():
        warnings.append(f"{stale / (len(bars) - 1):.0%} of the opens equal the close before, so fills may be unreal.")
    if frozen > 0.05 * len(bars):
        warnings.append(f"{frozen:,} bars repeat the bar before with no volume, so gaps may have been filled in.")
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
        "stale_opens": stale,
        "frozen_bars": frozen,
        "zero_volume": int((bars["volume"] == 0).sum()),
        "possible_splits": splits,
        "notes": list(bars.attrs["notes"]),
        "warnings": warnings,
    }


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


def _splits(bars: pd.DataFrame) -> list[dict[str, Any]]:
    """Jumps from a close to the next open that are within 4% of a usual split's ratio."""
    before, after = bars["close"].to_numpy()[:-1], bars["open"].to_numpy()[1:]
    jumps = np.log(before) - np.log(after)
    found = []
    for n in np.flatnonzero(np.abs(jumps) > np.log(_SPLITS[0]) - 0.04):
        misses = np.abs(np.abs(jumps[n]) - np.log(_SPLITS))
        if misses.min() < 0.04:
            sides = _SPLITS[misses.argmin()].as_integer_ratio()
            ratio = "{}-for-{}".format(*(sides if jumps[n] > 0 else sides[::-1]))
            time = time_name(bars.index[n + 1])
            found.append({"time": time, "ratio": ratio, "before": float(before[n]), "after": float(after[n])})
    return found
