"""An asset's bars, and the record of how they were read.

Only `frame_of` and `asset_of` know that a user's frame carries the record in its `attrs`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from btdqn.feeds.vocabulary import meaning


@dataclass(frozen=True)
class Reading:
    name: str
    notes: tuple[str, ...] = ()  # what the reader did that the user should know
    read_as: Mapping[str, str] = field(default_factory=dict)  # the label of the column that each field was read from
    repeats: int = 0  # exact copies of a bar that were left out
    trusted: tuple[str, ...] = ()  # the dates and columns that the user vouched for, casefolded
    added: tuple[str, ...] = ()  # the columns that were watched or computed
    synthetic: bool = False
    unfinished: str | None = None  # the time of a last bar that was joined from only some of its parts
    outdated: tuple[str, str] | None = None  # a note on a watched series that ends early, and the first time it lacks
    outage: str | None = None  # why cached bars had to stand in for a download of the latest


class Asset(NamedTuple):
    bars: pd.DataFrame
    reading: Reading

    def updated(self, **changes: Any) -> "Asset":
        """With these fields of the reading changed."""
        return Asset(self.bars, replace(self.reading, **changes))

    def with_notes(self, *notes: str) -> "Asset":
        return self.updated(notes=tuple(dict.fromkeys((*self.reading.notes, *notes))))

    def with_columns(self, columns: Mapping[str, np.ndarray]) -> "Asset":
        added = tuple(dict.fromkeys((*self.reading.added, *columns)))
        return Asset(self.bars.assign(**columns), replace(self.reading, added=added))


def frame_of(asset: Asset) -> pd.DataFrame:
    """The bars for a user. Their `attrs` are plain values, because `to_parquet` writes them as JSON."""
    found = {key: value for key, value in vars(asset.reading).items() if value}
    frame = asset.bars.copy(deep=False)
    frame.attrs = {"name": asset.reading.name, "notes": ()} | found
    return frame


def asset_of(data: pd.DataFrame | pd.Series, default_name: str = "asset") -> Asset:
    """A user's frame or series of closes, not yet checked, with the record that it carries."""
    if isinstance(data, pd.Series):
        bars = data.to_frame("close")
        if isinstance(data.name, str) and data.name and not meaning(data.name)[0]:
            default_name = data.name
    else:
        bars = data.copy(deep=False)
    bars.attrs = {}
    # Other libraries may keep anything under these keys, and JSON has turned tuples into lists.
    lists = {key: tuple(map(str, value)) for key, value in data.attrs.items() if isinstance(value, list | tuple)}
    reading = Reading(
        name=str(data.attrs.get("name") or default_name),
        notes=lists.get("notes", ()),
        read_as=data.attrs.get("read_as", {}),
        repeats=data.attrs.get("repeats", 0),
        trusted=lists.get("trusted", ()),
        added=tuple(column for column in lists.get("added", ()) if column in bars.columns),
        synthetic=bool(data.attrs.get("synthetic")),
        unfinished=data.attrs.get("unfinished"),
        outdated=data.attrs.get("outdated") and tuple(data.attrs["outdated"]),
        outage=data.attrs.get("outage"),
    )
    return Asset(bars, reading)
