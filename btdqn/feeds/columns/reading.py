"""From the keywords `columns`, `watch` and `delay` to the columns that they add."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from btdqn.errors import DataError, SettingsError, flag
from btdqn.feeds.clock import parse_interval
from btdqn.feeds.columns.computed import Computed
from btdqn.feeds.columns.series import read_watched
from btdqn.feeds.columns.watched import Watched
from btdqn.feeds.options import Options
from btdqn.feeds.record import Asset, frame_of
from btdqn.feeds.sources import read_assets
from btdqn.feeds.vocabulary import COLUMNS
from btdqn.settings import split_list

Maker = Watched | Computed
SHARED_OPTIONS = ("tz", "dayfirst", "encoding", "decimal", "adjust", "clients")  # with watched series and benchmarks


def items_of(given: Any) -> list[Any]:
    """A keyword's value as a list. It may be None, one item, several, or a string with commas."""
    return split_list(given) if isinstance(given, str) else _listed(given)


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    single = isinstance(given, str | Mapping | pd.Series | pd.DataFrame) or not isinstance(given, Iterable)
    return [given] if single else list(given)


def _with_names(items: Iterable[Any]) -> list[tuple[str | None, Any]]:
    """A mapping among the items names its values. The others have no name."""
    return [pair for item in items for pair in (item.items() if isinstance(item, Mapping) else [(None, item)])]


def computed_columns(columns: Any) -> list[Computed]:
    makers = [item for item in items_of(columns) if not isinstance(item, str)]
    return [Computed.of(make, name) for name, make in _with_names(makers)]


def watched_series(watch: Any, delay: Any, reading: Mapping[str, Any]) -> list[Watched]:
    sources = _with_names(_listed(watch))
    delays = [_delay(item) for item in items_of(delay)]
    if delays and len(delays) not in {min(1, len(sources)), len(sources)}:
        raise SettingsError(
            f"{flag('delay')} is that of {flag('watch')}: give one for all its series, or one for each."
        )
    if len(delays) < len(sources):
        delays = (delays or [pd.Timedelta(0)]) * len(sources)
    options = Options.of(**{name: reading.get(name) for name in SHARED_OPTIONS})
    return [
        series
        for (name, source), late in zip(sources, delays, strict=True)
        for series in read_watched(source, name, late, options)
    ]


def _delay(given: Any) -> pd.Timedelta:
    if str(given).strip().rstrip("dhms") == "0":
        return pd.Timedelta(0)
    try:
        return parse_interval(given)
    except SettingsError:
        raise SettingsError(f"{flag('delay')} is a time with its unit, like 15m, 1d or 6w, not {given!r}.") from None


def add_columns(assets: Mapping[str, Asset], makers: Sequence[Maker], wanted: Sequence[str]) -> dict[str, Asset]:
    """The assets with the makers' columns, among which must be the `wanted` ones."""
    assets = {name: _without_made(asset, makers) for name, asset in assets.items()}
    added: Sequence[str] = ()
    for maker in makers:
        if taken := {name.casefold() for name in maker.columns} & {name.casefold() for name in (*COLUMNS, *added)}:
            raise SettingsError(f"Two columns are named {min(taken)!r}. Give one another name.")
        assets = maker.added_to(assets)
        added = next(iter(assets.values())).reading.added
    if lacking := [name for name in wanted if name not in added]:
        raise DataError(f"There is no column {lacking[0]!r}. Those that were added are {', '.join(added)}.")
    return assets


def _without_made(asset: Asset, makers: Sequence[Maker]) -> Asset:
    """An earlier reading may have added the same columns."""
    made = [name for name in asset.reading.added if any(maker.makes(name) for maker in makers)]
    if not made:
        return asset
    kept = tuple(name for name in asset.reading.added if name not in made)
    return Asset(asset.bars.drop(columns=made), replace(asset.reading, added=kept))


def with_benchmark_read(options: dict[str, Any], reading: Mapping[str, Any]) -> dict[str, Any]:
    """A study's options, in which a benchmark that is a file has been read as the data was."""
    if not os.path.exists(benchmark := options.get("benchmark", "")):  # noqa: PTH110 (Path raises on long names)
        return options
    alike = Options.of(**{name: reading.get(name) for name in (*SHARED_OPTIONS, "interval")})
    return options | {"benchmark": {name: frame_of(asset) for name, asset in read_assets(benchmark, alike).items()}}
