"""The user's data, read and aligned, in the forms that the other layers take."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, Union

import numpy as np
import pandas as pd

from btdqn.errors import DataError, SettingsError
from btdqn.feeds import align, as_market, bar_size
from btdqn.feeds.alignment import unite
from btdqn.feeds.quality import reading_notes, universe_note
from btdqn.rl_core.market.assets import match_assets, same_asset
from btdqn.rl_core.market.prices import Prices, listing_of
from btdqn.rl_core.trading.tasks.catalogue import TASKS, default_task
from btdqn.settings import Settings

Data = Union[pd.DataFrame, pd.Series, str, os.PathLike[str], Mapping[str, Any], Sequence[Any], "Market"]


@dataclass(frozen=True, eq=False)
class Market:
    frames: dict[str, pd.DataFrame]  # on one index
    columns: tuple[str, ...]  # the user's own
    notes: tuple[str, ...]  # what reading and aligning did that the user should know
    present: np.ndarray | None = None  # (bars, assets): in a universe, which bars are an asset's own
    eligible: str | None = None  # the column that says which of its assets may be bought

    @classmethod
    def of(cls, data: Data, settings: Settings | None = None, assets: Sequence[str] | None = None) -> "Market":
        """Given an agent's `assets`, only the frames that stand for them, in their order; of a universe, all."""
        if isinstance(data, Market):
            return data
        settings, unused = settings or Settings(), []
        frames = {str(name): bars for name, bars in as_market(data, columns=settings.data_columns).items()}
        if TASKS[settings.task or default_task(settings, len(frames))].universe:
            united, present = unite(frames)
            note = universe_note(frames, present, settings.eligible)
            return cls(united, settings.columns, (note,), present, settings.eligible)
        if assets is not None:
            names = list(frames)
            chosen = [names[index] for index in match_assets(assets, names)]
            if len(names) > len(assets) and any(not same_asset(*pair) for pair in zip(assets, chosen, strict=True)):
                raise DataError(
                    f"The agent trades {', '.join(assets)}, and the data holds {len(names)} assets by other names "
                    f"({', '.join(names)}). Give it exactly {len(assets)}."
                )
            unused = [name for name in names if name not in chosen]
            if unused and len(assets) == 1:
                raise DataError(
                    f"The agent trades one asset, and the data holds {len(names)} ({', '.join(names)[:200]}). "
                    "Test it on each in turn; --ticker (tickers=) takes one from a file of several."
                )
            frames = {name: frames[name] for name in chosen}
        notes = reading_notes(frames)
        if unused:
            notes.append(f"Assets that the agent does not trade were left out: {', '.join(unused)[:200]}.")
        frames, cuts = align(frames)
        return cls(frames, settings.columns, (*notes, *cuts))

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: slice) -> Self:
        frames = {name: bars.iloc[rows] for name, bars in self.frames.items()}
        return replace(self, frames=frames, present=None if self.present is None else self.present[rows])

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.frames)

    @property
    def index(self) -> pd.DatetimeIndex:
        return next(iter(self.frames.values())).index

    @property
    def synthetic(self) -> bool:
        return all("synthetic" in bars.attrs for bars in self.frames.values())

    @cached_property
    def trusted(self) -> frozenset[str]:
        """The dates and columns that the user vouched for on reading."""
        return frozenset(item for bars in self.frames.values() for item in bars.attrs.get("trust", ()))

    @cached_property
    def bar_seconds(self) -> float:
        return bar_size(self.index).total_seconds()

    @cached_property
    def times(self) -> np.ndarray:
        """Unix nanoseconds."""
        return self.index.asi8 * (np.timedelta64(1, self.index.unit) // np.timedelta64(1, "ns"))

    @cached_property
    def prices(self) -> Prices:
        prices = Prices.stack(self.times, self.frames, self.columns)
        if self.present is None:
            return prices
        flags = np.column_stack([bars[self.eligible] > 0 for bars in self.frames.values()]) if self.eligible else None
        return replace(prices, listing=listing_of(self.present), eligible=flags)

    @property
    def closes(self) -> pd.DataFrame:
        return pd.DataFrame(self.prices.close, index=self.index, columns=list(self.names))

    def row_of(self, time: Any, *, end: bool = False) -> int:
        """The first row at or after a time; for an `end`, the first after it. An end of "2021" includes all of 2021."""
        try:
            stamp = pd.Timestamp(str(time))
            bound = str(time) if stamp.tz is None and isinstance(time, str | int) else stamp
            if isinstance(bound, pd.Timestamp):
                zone = self.index.tz
                bound = stamp.tz_localize(zone) if stamp.tz is None else stamp.tz_convert(zone)
            return int(self.index.get_slice_bound(bound, "right" if end else "left"))
        except (ValueError, TypeError, KeyError) as error:
            raise SettingsError(f"{time!r} is not a date. Write it like 2021-03-31.") from error
