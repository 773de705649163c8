"""Series to watch and not trade, joined to each asset as they were known at its closes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from btdqn.errors import DataError, flag
from btdqn.feeds.calendars.freshness import bar_ends, next_due
from btdqn.feeds.clock import DAY, bar_size, size_name, time_name
from btdqn.feeds.record import Asset


@dataclass(frozen=True)
class Watched:
    name: str
    values: pd.Series  # by time, without gaps
    delay: pd.Timedelta  # after the end of its bar, until a value is published
    outage: str | None  # why cached values had to stand in for a download of the latest

    @property
    def columns(self) -> tuple[str, str]:
        """The delay is part of the name, so that an agent cannot be given the series with another one."""
        level = re.sub(r"\W+", "_", self.name).strip("_")
        if self.delay:
            level += f"_{size_name(self.delay)}_late"
        return level, f"{level}_change"

    def makes(self, column: str) -> bool:
        return column.casefold() in map(str.casefold, self.columns)

    def added_to(self, assets: Mapping[str, Asset]) -> dict[str, Asset]:
        if len(self.values) < 2:
            raise DataError(f"The watched series {self.name} has fewer than two values. Give a longer history.")
        size = bar_size(max((asset.bars.index for asset in assets.values()), key=len))
        ends = bar_ends(self.values.index, bar_size(self.values.index))
        level, change = self.columns
        joined = {}
        for name, asset in assets.items():
            known, closes = self._comparable(ends, bar_ends(asset.bars.index, size, earliest=True), size)
            rows = known.searchsorted(closes, "right") - 1
            values = np.where(rows >= 0, self.values.to_numpy()[rows], np.nan)
            # A return for a price, and a difference for a rate near 0, whatever part of the history is read.
            joined[name] = asset.with_columns({level: values, change: np.diff(np.arcsinh(values), prepend=np.nan)})
        if not any(asset.bars[level].nunique() > 1 for asset in joined.values()):
            raise DataError(f"{self._span()}, and never changes during the bars.")
        latest = max(joined, key=lambda name: joined[name].bars.index[-1].value)
        joined[latest] = self._with_staleness(joined[latest], size)
        return joined

    def _span(self) -> str:
        times = self.values.index
        return f"The watched series {self.name} runs from {time_name(times[0])} to {time_name(times[-1])}"

    def _with_staleness(self, asset: Asset, size: pd.Timedelta) -> Asset:
        """Record where the series lacks its latest values."""
        times = asset.bars.index
        due = pd.DatetimeIndex([next_due(self.values.index)])
        due, closes = self._comparable(due, bar_ends(times, size, earliest=True), size)
        # Its market may have had a holiday of its own, so one value may be missing.
        if (outdated := closes >= due[0] + max(size, bar_size(self.values.index))).any():
            note = f"{self._span()}, so its last value stands in for later ones."
            asset = asset.with_notes(note).updated(outdated=(note, str(times[outdated][0])))
        if self.outage:
            note = f"{self.outage} Only cached values of {self.name} were used."
            asset = asset.with_notes(note).updated(outage=self.outage)
        return asset

    def _comparable(
        self, ends: pd.DatetimeIndex, closes: pd.DatetimeIndex, size: pd.Timedelta
    ) -> tuple[pd.DatetimeIndex, pd.DatetimeIndex]:
        """When its values were known and when an asset closed, on one clock."""
        daily = bar_size(self.values.index) >= DAY, size >= DAY
        if not any(daily) and bool(ends.tz) != bool(closes.tz):
            raise DataError(
                f"Only one of {self.name} and the bars has a time zone, so they cannot be joined. Name the other's "
                f"with {flag('tz')}."
            )
        # A day is a date, and ends at midnight UTC, by when every exchange has closed.
        ends, closes = (
            times.tz_convert("UTC") if times.tz and not by_date else times
            for times, by_date in zip((ends, closes), daily, strict=True)
        )
        return (ends.tz_localize(None) + self.delay).as_unit("us"), closes.tz_localize(None).as_unit("us")
