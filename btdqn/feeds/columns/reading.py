"""Reading a market together with the columns that the user adds to it."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from btdqn.errors import DataError, SettingsError
from btdqn.feeds import sources
from btdqn.feeds.clock import parse_interval
from btdqn.feeds.columns.computed import Computed
from btdqn.feeds.columns.series import read_series
from btdqn.feeds.columns.watched import Watched
from btdqn.feeds.sources import Source
from btdqn.feeds.vocabulary import COLUMNS
from btdqn.settings import split_list

Frames = dict[str, pd.DataFrame]
SHARED_WITH_WATCHED = ("tz", "dayfirst", "encoding", "decimal", "adjust")  # of the reading options


@dataclass(frozen=True)
class OwnColumns:
    named: tuple[str, ...]  # in the data, or among those that the others make
    computed: tuple[Computed, ...]
    watched: tuple[Watched, ...]

    @classmethod
    def of(cls, columns: Any = None, watch: Any = None, delay: Any = None, **reading: Any) -> Self:
        """`columns` are names, functions and indicators, or mappings of names to those."""
        items = split_list(columns) if isinstance(columns, str) else _listed(columns)
        computed: list[Computed] = []
        for item in (item for item in items if not isinstance(item, str)):
            pairs = item.items() if isinstance(item, Mapping) else [(None, item)]
            computed += [make if isinstance(make, Computed) else Computed.of(make, name) for name, make in pairs]
        series = [
            one for item in _listed(watch) for one in (item.items() if isinstance(item, Mapping) else [(None, item)])
        ]
        delays = [_delay(one) for one in (split_list(delay) if isinstance(delay, str) else _listed(delay))]
        if delays and len(delays) not in {min(1, len(series)), len(series)}:
            raise SettingsError(
                "--delay (delay=) is that of --watch (watch=): give one for all its series, or one for each."
            )
        delays = delays if len(delays) == len(series) else (delays or [pd.Timedelta(0)]) * len(series)
        options = {name: reading[name] for name in SHARED_WITH_WATCHED if name in reading}
        watched = [
            Watched(own, values, late)
            for (name, source), late in zip(series, delays, strict=True)
            for own, values in read_series(source, name, **options).items()
        ]
        return cls(tuple(item.strip() for item in items if isinstance(item, str)), tuple(computed), tuple(watched))

    def makes(self, column: str) -> bool:
        watched = (name.casefold() for one in self.watched for name in one.columns)
        return column.casefold() in watched or any(one.makes(column) for one in self.computed)

    def read(self, read: Callable[[Sequence[str]], Frames], needed: Iterable[str] = ()) -> Frames:
        """What `read` gives for the columns in the data, with the others added. `attrs["added"]` lists those."""
        wanted = list(dict.fromkeys([*self.named, *needed]))
        frames, added = read([name for name in wanted if not self.makes(name)]), list[str]()
        makers: list[Watched | Computed] = [*self.watched, *self.computed]  # so that a function can use a series
        for maker in makers:
            before = list(next(iter(frames.values())))
            names = maker.columns if isinstance(maker, Watched) else [maker.name]
            if taken := {name.casefold() for name in names} & {name.casefold() for name in (*COLUMNS, *added)}:
                raise SettingsError(f"Two columns are named {min(taken)!r}. Give one another name.")
            frames = maker.added_to(frames)
            added += [name for name in next(iter(frames.values())) if name not in before or name in names]
        if lacking := [name for name in wanted if self.makes(name) and name not in added]:
            raise DataError(f"There is no column {lacking[0]!r}. Those that were added are {', '.join(added)}.")
        for bars in frames.values() if added else ():
            bars.attrs["added"] = tuple(dict.fromkeys([*bars.attrs.get("added", ()), *added]))
        return frames


def _listed(given: Any) -> list[Any]:
    single = isinstance(given, str | Mapping | pd.Series | pd.DataFrame) or not isinstance(given, Iterable)
    return [] if given is None else [given] if single else list(given)


def _delay(given: Any) -> pd.Timedelta:
    if str(given).strip().rstrip("dhms") == "0":
        return pd.Timedelta(0)
    try:
        return parse_interval(given)
    except SettingsError:
        raise SettingsError(f"--delay (delay=) is a time with its unit, like 15m, 1d or 6w, not {given!r}.") from None


def read_market(*data: Source, columns: Any = None, watch: Any = None, delay: Any = None, **options: Any) -> Frames:
    """Every asset in the sources by name, each as `read_bars` gives it. They are not aligned."""
    own, trust = OwnColumns.of(columns, watch, delay, **options), options.pop("trust", None) or ()
    trust = split_list(trust) if isinstance(trust, str) else list(map(str, trust))
    in_data = [item for item in trust if not own.makes(item)]
    frames = own.read(lambda names: sources.read_sources(*data, columns=names, trust=in_data, **options))
    for bars in frames.values() if trust != in_data else ():
        bars.attrs["trust"] = (*bars.attrs.get("trust", ()), *(item.casefold() for item in trust))
    return frames


def with_benchmark_read(options: dict[str, Any], reading: Mapping[str, Any]) -> dict[str, Any]:
    """A study's options, in which a benchmark that is a file has been read as the data was."""
    if not os.path.exists(benchmark := options.get("benchmark", "")):  # noqa: PTH110 (Path raises on long names)
        return options
    alike = {name: reading[name] for name in (*SHARED_WITH_WATCHED, "interval") if name in reading}
    return options | {"benchmark": read_market(benchmark, **alike)}


def read_bars(source: Source, **options: Any) -> pd.DataFrame:
    """One asset's bars from a file, a frame, or a name like `yahoo:AAPL` or `binance:BTC/USDT`.

    The columns are open, high, low, close, volume and then your own; the index is the time, oldest first.
    `attrs["name"]` is the asset's name, and `attrs["notes"]` says what the reader did.

    `columns` are names in the data, functions of the bars and Backtrader indicators. `watch` are series to join, as
    they were known `delay` after their own bars. The other keywords are the fields of `btdqn.feeds.options.Options`.
    """
    return sources.only_asset(read_market(source, **options))
