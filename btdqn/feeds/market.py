"""The user's data as a panel, with the record of how it was read."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, Union

import numpy as np
import pandas as pd

from btdqn.errors import DataError, SettingsError, flag
from btdqn.feeds.calendars.alignment import align, panel_of, unite
from btdqn.feeds.clock import bar_size
from btdqn.feeds.loader import Asset, Reading, load
from btdqn.feeds.quality import reading_notes, universe_note
from btdqn.feeds.sources import is_download
from btdqn.rl_core.market.assets import listed, match_assets, same_asset
from btdqn.rl_core.market.panel import FIELDS, LISTED, Panel
from btdqn.rl_core.portfolio.tasks import TASKS, default_task
from btdqn.settings import Settings

Data = Union[pd.DataFrame, pd.Series, str, os.PathLike[str], Mapping[str, Any], Sequence[Any], "Market"]
# The symbols of volatility indices and of Treasury yields at Cboe, Yahoo and FRED.
GAUGES = re.compile(
    r"[\^$.]?(v?vix(cls|\d+[dm])?|vx[nd](cls)?|vstoxx|irx|fvx|tnx|tyx|dgs\d+(mo)?)([ _-]history)?", re.IGNORECASE
)


@dataclass(frozen=True, eq=False)
class Market:
    prices: Panel
    index: pd.DatetimeIndex  # the panel's times, in the data's own zone
    readings: tuple[Reading, ...] = ()
    notes: tuple[str, ...] = ()  # what reading and aligning did that the user should know
    eligible: str | None = None  # the column that says which assets may be bought
    open_ended: bool = False  # more bars may come, so an asset whose bars have stopped is halted, not delisted
    benchmark: Panel | None = None  # on the same rows: an asset that stands for buy-and-hold

    @classmethod
    def of(
        cls,
        data: Data,
        settings: Settings | None = None,
        assets: Sequence[str] | None = None,
        *,
        open_ended: bool = False,
        **reading: Any,
    ) -> "Market":
        """Given an agent's `assets`, only those that stand for them, in their order; of a universe, all."""
        if isinstance(data, Market):
            return data
        settings = settings or Settings()
        read = {str(name): asset for name, asset in load(data, needed=settings.data_columns, **reading).items()}
        _refuse_gauges(list(read))
        if TASKS[settings.task or default_task(settings, len(read))].universe:
            frames, present = unite({name: asset.bars for name, asset in read.items()})
            notes = [universe_note(read, present, settings.eligible)]
        else:
            read, unused = _standing_for(assets, read) if assets else (read, [])
            frames, cuts = align({name: asset.bars for name, asset in read.items()})
            present = None
            notes = [*reading_notes(read), *unused, *cuts]
        prices = panel_of(frames, settings.columns, settings.eligible, present=present, open_ended=open_ended)
        readings = tuple(asset.reading for asset in read.values())
        return cls(prices, next(iter(frames.values())).index, readings, tuple(notes), settings.eligible, open_ended)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: slice) -> Self:
        """As if the data had only these rows."""
        part = self.prices[rows]
        present = part.listing == LISTED if part.universe else None
        listing = {"present": present, "eligible": part.eligible, "open_ended": self.open_ended}
        prices = Panel.of(part.names, part.times, part.bars, part.columns, **listing)  # type: ignore[arg-type]
        return replace(self, prices=prices, index=self.index[rows], benchmark=self.benchmark and self.benchmark[rows])

    def against(self, benchmark: Any) -> Self:
        """The same market, judged against one of its assets by name, or against any other source."""
        if benchmark is None:
            return self
        own = [n for n, name in enumerate(self.names) if isinstance(benchmark, str) and same_asset(name, benchmark)]
        if own and not (is_download(benchmark) or os.path.exists(benchmark)):  # noqa: PTH110 (Path raises on long names)
            prices = self.prices.take(own[:1])
            return replace(self, benchmark=replace(prices, eligible=np.ones_like(prices.eligible)))
        interval = pd.Timedelta(seconds=self.bar_seconds) if is_download(benchmark) else None
        (name, asset), *others = load(benchmark, interval=interval).items()
        if others:
            raise DataError(f"The benchmark is one asset, not {listed([name, *dict(others)])}.")
        united, present = unite({f"the data ({self.names[0]})": self.frame(0), name: asset.bars})
        prices = panel_of({name: united[name]}, present=present[:, 1:])
        return replace(self, benchmark=prices[present[:, 0]])

    def only(self, columns: Sequence[str]) -> Self:
        """The same market, of whose columns the agent reads these."""
        prices = self.prices
        if tuple(columns) == prices.columns:
            return self
        fields = [*range(len(FIELDS)), *(len(FIELDS) + prices.columns.index(name) for name in columns)]
        return replace(self, prices=replace(prices, bars=prices.bars.take(fields, axis=1), columns=tuple(columns)))

    def frame(self, asset: int, rows: slice | np.ndarray = np.s_[:]) -> pd.DataFrame:
        prices = self.prices
        bars = pd.DataFrame(prices.bars[rows, :, asset], self.index[rows], [*FIELDS, *prices.columns])
        if self.eligible and self.eligible not in prices.columns:
            bars[self.eligible] = prices.eligible[rows, asset].astype(float)
        return bars

    @property
    def names(self) -> tuple[str, ...]:
        return self.prices.names

    @property
    def times(self) -> np.ndarray:
        """Unix nanoseconds."""
        return self.prices.times

    @property
    def closes(self) -> pd.DataFrame:
        return pd.DataFrame(self.prices.close, index=self.index, columns=list(self.names))

    @property
    def synthetic(self) -> bool:
        return bool(self.readings) and all(reading.synthetic for reading in self.readings)

    @property
    def trusted(self) -> frozenset[str]:
        """The dates and columns that the user vouched for on reading."""
        return frozenset(item for reading in self.readings for item in reading.trusted)

    @cached_property
    def bar_seconds(self) -> float:
        return bar_size(self.index).total_seconds()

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


def _standing_for(assets: Sequence[str], read: dict[str, Asset]) -> tuple[dict[str, Asset], list[str]]:
    """Those that stand for an agent's assets, and a note on any others."""
    names = list(read)
    chosen = [names[index] for index in match_assets(assets, names)]
    unused = [name for name in names if name not in chosen]
    if unused and not all(map(same_asset, assets, chosen)):
        raise DataError(
            f"The agent trades {', '.join(assets)}, and the data holds {len(names)} assets by other names "
            f"({', '.join(names)}). Give it exactly {len(assets)}."
        )
    if unused and len(assets) == 1:
        raise DataError(
            f"The agent trades one asset, and the data holds {len(names)} ({', '.join(names)[:200]}). "
            f"Test it on each in turn; {flag('tickers', spelled='--ticker')} takes one from a file of several."
        )
    notes = [f"Assets that the agent does not trade were left out: {', '.join(unused)[:200]}."] if unused else []
    return {name: read[name] for name in chosen}, notes


def _refuse_gauges(names: Sequence[str]) -> None:
    """Nobody can hold these, and as they return to their mean, an agent that did would make a fortune."""
    if len(names) > 1 and (gauge := next(filter(GAUGES.fullmatch, names), None)):
        raise DataError(
            f"{gauge} is an index that cannot be bought, and every source is traded. Give it with {flag('watch')}, "
            "and the agent sees it beside each asset. If it is a security, give it another name."
        )
