"""Series to watch and not trade, joined to each asset as they were known at its closes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from btdqn.errors import DataError
from btdqn.feeds.calendars.freshness import bar_ends, next_due
from btdqn.feeds.clock import DAY, bar_size, size_name, time_name


@dataclass(frozen=True)
class Watched:
    name: str
    values: pd.Series  # by time, without gaps
    delay: pd.Timedelta  # after the end of its bar, until a value is published

    @property
    def columns(self) -> tuple[str, str]:
        """The delay is part of the name, so that an agent cannot be given the series with another one."""
        level = re.sub(r"\W+", "_", self.name).strip("_") + f"_{size_name(self.delay)}_late" * bool(self.delay)
        return level, f"{level}_change"

    def added_to(self, market: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
        if len(self.values) < 2:
            raise DataError(f"The watched series {self.name} has fewer than two values. Give a longer history.")
        size = bar_size(max(market.values(), key=len).index)
        ends, (level, change), joined = bar_ends(self.values.index, bar_size(self.values.index)), self.columns, {}
        for name, bars in market.items():
            known, closes = self._comparable(ends, bar_ends(bars.index, size, earliest=True), size)
            rows = known.searchsorted(closes, "right") - 1
            values = np.where(rows >= 0, self.values.to_numpy()[rows], np.nan)
            # A return for a price, and a difference for a rate near 0, whatever part of the history is read.
            joined[name] = bars.assign(**{level: values, change: np.diff(np.arcsinh(values), prepend=np.nan)})
        latest = max(joined.values(), key=lambda bars: bars.index[-1].value)
        span = f"{time_name(self.values.index[0])} to {time_name(self.values.index[-1])}"
        if not any(bars[level].nunique() > 1 for bars in joined.values()):
            raise DataError(f"The watched series {self.name} runs from {span}, and never changes during the bars.")
        due, closes = self._comparable(
            pd.DatetimeIndex([next_due(self.values.index)]), bar_ends(latest.index, size, earliest=True), size
        )
        # Its market may have had a holiday of its own, so one value may be missing.
        if (outdated := closes >= due[0] + max(size, bar_size(self.values.index))).any():
            note = f"The watched series {self.name} runs from {span}, so its last value stands in for later ones."
            latest.attrs |= {
                "notes": (*latest.attrs.get("notes", ()), note),
                "outdated": (note, str(latest.index[outdated][0])),
            }
        if outage := self.values.attrs.get("outage"):
            note = f"{outage} Only cached values of {self.name} were used."
            latest.attrs |= {"notes": (*latest.attrs.get("notes", ()), note), "outage": outage}
        return joined

    def _comparable(
        self, ends: pd.DatetimeIndex, closes: pd.DatetimeIndex, size: pd.Timedelta
    ) -> tuple[pd.DatetimeIndex, pd.DatetimeIndex]:
        """When its values were known and when an asset closed, on one clock."""
        daily = bar_size(self.values.index) >= DAY, size >= DAY
        if not any(daily) and bool(ends.tz) != bool(closes.tz):
            raise DataError(
                f"Only one of {self.name} and the bars has a time zone, so they cannot be joined. Name the other's "
                "with --tz (tz=)."
            )
        # A day is a date, and ends at midnight UTC, by when every exchange has closed.
        ends, closes = (
            times.tz_convert("UTC") if times.tz and not by_date else times
            for times, by_date in zip((ends, closes), daily, strict=True)
        )
        return (ends.tz_localize(None) + self.delay).as_unit("us"), closes.tz_localize(None).as_unit("us")
