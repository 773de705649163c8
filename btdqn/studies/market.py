"""The user's data, read and aligned, in the forms that the other layers take."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, Union

import numpy as np
import pandas as pd

from btdqn.errors import DataError, SettingsError
from btdqn.feeds import align, bar_size, read_market, to_nanoseconds
from btdqn.feeds.calendars.alignment import unite
from btdqn.feeds.loader import Asset, load, makes_columns, named_columns
from btdqn.feeds.quality import reading_notes, universe_note
from btdqn.feeds.record import frame_of
from btdqn.feeds.sources import is_download
from btdqn.rl_core.market.assets import listed, match_assets, same_asset
from btdqn.rl_core.market.panel import HALTED, LISTED, Panel, listing_of
from btdqn.rl_core.trading.tasks.catalogue import TASKS, default_task
from btdqn.settings import Settings

Data = Union[pd.DataFrame, pd.Series, str, os.PathLike[str], Mapping[str, Any], Sequence[Any], "Market"]
# The symbols of volatility indices and of Treasury yields at Cboe, Yahoo and FRED.
GAUGES = re.compile(
    r"[\^$.]?(v?vix(cls|\d+[dm])?|vx[nd](cls)?|vstoxx|irx|fvx|tnx|tyx|dgs\d+(mo)?)([ _-]history)?", re.IGNORECASE
)


@dataclass(frozen=True, eq=False)
class Market:
    frames: dict[str, pd.DataFrame]  # on one index
    columns: tuple[str, ...]  # the user's own
    notes: tuple[str, ...]  # what reading and aligning did that the user should know
    present: np.ndarray | None = None  # (bars, assets): in a universe, which bars are an asset's own
    eligible: str | None = None  # the column that says which of its assets may be bought
    open_ended: bool = False  # more bars may come, so an asset whose bars have stopped is halted, not delisted
    benchmark: pd.DataFrame | None = None  # on the same index: the bars of an asset that stands for buy-and-hold

    @classmethod
    def of(cls, data: Data, settings: Settings | None = None, assets: Sequence[str] | None = None) -> "Market":
        """Given an agent's `assets`, only the frames that stand for them, in their order; of a universe, all."""
        if isinstance(data, Market):
            return data
        settings = settings or Settings()
        return cls.of_read(load(data, needed=settings.data_columns), settings, assets)

    @classmethod
    def of_read(cls, read: Mapping[str, Asset], settings: Settings, assets: Sequence[str] | None) -> "Market":
        """From frames that the reader has just checked."""
        frames, unused = _frames(read), []
        _refuse_gauges(list(frames))
        if TASKS[settings.task or default_task(settings, len(frames))].universe:
            united, present = unite(frames)
            for name, bars in united.items():
                bars.attrs = frames[name].attrs
            note = universe_note(read, present, settings.eligible)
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
        notes = reading_notes({name: read[name] for name in frames})
        if unused:
            notes.append(f"Assets that the agent does not trade were left out: {', '.join(unused)[:200]}.")
        frames, cuts = align(frames)
        return cls(frames, settings.columns, (*notes, *cuts))

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: slice) -> Self:
        frames = {name: bars.iloc[rows] for name, bars in self.frames.items()}
        present = None if self.present is None else self.present[rows]
        return replace(
            self,
            frames=frames,
            present=present,
            benchmark=None if self.benchmark is None else self.benchmark.iloc[rows],
        )

    def against(self, benchmark: Any) -> Self:
        """The same market, judged against one of its assets by name, or against any other source."""
        if benchmark is None:
            return self
        own = [name for name in self.names if isinstance(benchmark, str) and same_asset(name, benchmark)]
        if own and not (is_download(benchmark) or os.path.exists(benchmark)):  # noqa: PTH110 (Path raises on long names)
            rows = slice(None) if self.present is None else self.present[:, self.names.index(own[0])]
            found = {own[0]: self.frames[own[0]][rows]}
        else:
            size = pd.Timedelta(seconds=self.bar_seconds)
            found = read_market(benchmark, interval=size) if is_download(benchmark) else _frames(load(benchmark))
        if len(found) > 1:
            raise DataError(f"The benchmark is one asset, not {listed(list(found))}.")
        ((name, bars),) = found.items()
        united, present = unite({f"the data ({self.names[0]})": self.frames[self.names[0]], name: bars})
        listing = listing_of(present)[present[:, 0], 1]
        bars = united[name][present[:, 0]].set_axis(self.index).assign(listed=(listing == LISTED) | (listing == HALTED))
        bars.attrs["name"] = name
        return replace(self, benchmark=bars)

    def only(self, columns: Sequence[str]) -> Self:
        """The same market, of whose columns the agent reads these."""
        return self if tuple(columns) == self.columns else replace(self, columns=tuple(columns))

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
        return frozenset(item for bars in self.frames.values() for item in bars.attrs.get("trusted", ()))

    @property
    def added(self) -> tuple[str, ...]:
        """The columns that were watched or computed."""
        return next(iter(self.frames.values())).attrs.get("added", ())

    @cached_property
    def bar_seconds(self) -> float:
        return bar_size(self.index).total_seconds()

    @cached_property
    def times(self) -> np.ndarray:
        """Unix nanoseconds."""
        return self.index.asi8 * (np.timedelta64(1, self.index.unit) // np.timedelta64(1, "ns"))

    @cached_property
    def prices(self) -> Panel:
        # Picking a frame's columns one by one takes longer than copying them.
        tables = {name: dict(zip(bars, bars.to_numpy(float).T, strict=True)) for name, bars in self.frames.items()}
        prices = Panel.stack(self.times, tables, self.columns)
        if self.present is None:
            return prices
        flags = np.column_stack([bars[self.eligible] > 0 for bars in self.frames.values()]) if self.eligible else None
        return replace(prices, listing=listing_of(self.present, self.open_ended), eligible=flags)

    @property
    def closes(self) -> pd.DataFrame:
        return pd.DataFrame(self.prices.close, index=self.index, columns=list(self.names))

    def row_at(self, float_days: float) -> int:
        """The row of a time of Backtrader's, which is rounded."""
        return int(np.searchsorted(self.times, to_nanoseconds(float_days) - 10**6))

    def stamp_of(self, time: Any) -> pd.Timestamp:
        """A time in the bars' zone."""
        stamp = pd.Timestamp(str(time))
        return stamp.tz_localize(self.index.tz) if stamp.tz is None else stamp.tz_convert(self.index.tz)

    def row_of(self, time: Any, *, end: bool = False) -> int:
        """The first row at or after a time; for an `end`, the first after it. An end of "2021" includes all of 2021."""
        try:
            spelled = isinstance(time, str | int) and pd.Timestamp(str(time)).tz is None
            bound = str(time) if spelled else self.stamp_of(time)
            return int(self.index.get_slice_bound(bound, "right" if end else "left"))
        except (ValueError, TypeError, KeyError) as error:
            raise SettingsError(f"{time!r} is not a date. Write it like 2021-03-31.") from error


def _frames(assets: Mapping[str, Asset]) -> dict[str, pd.DataFrame]:
    return {name: frame_of(asset) for name, asset in assets.items()}


def _refuse_gauges(names: Sequence[str]) -> None:
    """Nobody can hold these, and as they return to their mean, an agent that did would make a fortune."""
    if len(names) > 1 and (gauge := next(filter(GAUGES.fullmatch, names), None)):
        raise DataError(
            f"{gauge} is an index that cannot be bought, and every source is traded. Give it with --watch (watch=), "
            "and the agent sees it beside each asset. If it is a security, give it another name."
        )


def with_own_columns(data: Data, options: dict[str, Any]) -> Data:
    """For training. Takes `watch`, `delay` and functions out of `options`, and leaves the columns' names in it.

    Columns that were added to the bars are inputs, unless `columns` chooses among them.
    """
    given = options.get("columns")
    named, watch, delay = named_columns(given), options.pop("watch", None), options.pop("delay", None)
    if makes_columns(given) or watch is not None or delay is not None:
        data = _frames(load(data, needed=options.get("eligible") or (), columns=given, watch=watch, delay=delay))
    frames = data.values() if isinstance(data, Mapping) else data if isinstance(data, list | tuple) else [data]
    added = [bars.attrs.get("added", ()) for bars in frames if isinstance(bars, pd.DataFrame)]
    if added and added[0]:
        chooses = set(named) & set(added[0]) or (given is not None and not named and not makes_columns(given))
        inputs = [name for name in added[0] if name != options.get("eligible") and not chooses]
        options["columns"] = (*named, *inputs)
    return data


def with_columns_of(data: Data, settings: Settings, columns: Any, watch: Any, delay: Any) -> Data:
    """For an agent that has been trained: the data with the columns that it reads."""
    if makes_columns(columns) or watch is not None or delay is not None:
        return load(data, needed=settings.data_columns, columns=columns, watch=watch, delay=delay)
    return data
