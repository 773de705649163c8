"""The one way in for prices, and the public functions that wrap it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from btdqn.errors import DataError, SettingsError, flag
from btdqn.feeds.columns.reading import Maker, add_columns, computed_columns, items_of, watched_series
from btdqn.feeds.options import Options
from btdqn.feeds.record import Asset, Reading, frame_of
from btdqn.feeds.sources import Source, is_download, only_asset, read_assets
from btdqn.feeds.vocabulary import COLUMNS
from btdqn.progress import Progress

__all__ = ["Asset", "Reading", "fetch", "load", "makes_columns", "named_columns", "read_bars", "read_market"]


def load(
    data: Any, *, needed: Iterable[str] = (), columns: Any = None, watch: Any = None, delay: Any = None, **options: Any
) -> dict[str, Asset]:
    """Every asset in a source, a list of sources or a mapping by name. They are not aligned.

    The bars have the five standard columns, those that are named or `needed`, and those that were added, now or by
    an earlier reading. The other keywords are those of `read_bars`. Unless one of them changes the bars, a clean frame
    is only checked and keeps its index, and an `Asset` is taken as it is.
    """
    chosen = Options.of(**options | {"trust": items_of(options.get("trust"))})
    # Watched series come first, so that a function can use them.
    makers: list[Maker] = [*watched_series(watch, delay, options), *computed_columns(columns)]
    wanted = dict.fromkeys([*named_columns(columns), *items_of(needed)])
    made = [name for name in wanted if any(maker.makes(name) for maker in makers)]
    assets = read_assets(data, replace(chosen, columns=[name for name in wanted if name not in made]))
    if makers:
        assets = add_columns(assets, makers, made)
    if chosen.trust:
        assets = {name: _trusting(asset, chosen.trust) for name, asset in assets.items()}
    return assets


def named_columns(columns: Any) -> tuple[str, ...]:
    """The plain names among a `columns` argument."""
    return tuple(item.strip() for item in items_of(columns) if isinstance(item, str))


def makes_columns(columns: Any) -> bool:
    """Whether a `columns` argument holds any function or indicator."""
    return bool(computed_columns(columns))


def _trusting(asset: Asset, items: Sequence[str]) -> Asset:
    own_columns = [column.casefold() for column in asset.bars if column not in COLUMNS]
    for item in items:
        if not re.fullmatch(r"\d{4}-\d\d-\d\d", item) and item.casefold() not in own_columns:
            raise SettingsError(
                f"{flag('trust')} takes dates like 2024-01-31 and the names of your own columns, not {item!r}."
            )
    return asset.updated(trusted=tuple(dict.fromkeys([*asset.reading.trusted, *map(str.casefold, items)])))


def read_market(*data: Source, **options: Any) -> dict[str, pd.DataFrame]:
    """Every asset in the sources by name, each as `read_bars` gives it. They are not aligned."""
    options.setdefault("keep_index", False)
    return {name: frame_of(asset) for name, asset in load(data, **options).items()}


def read_bars(source: Source, **options: Any) -> pd.DataFrame:
    """One asset's bars from a file, a frame, or a name like `yahoo:AAPL` or `binance:BTC/USDT`.

    The columns are open, high, low, close, volume and then your own; the index is the time, oldest first.
    `attrs["name"]` is the asset's name, and `attrs["notes"]` says what the reader did.

    `columns` are names in the data, functions of the bars and Backtrader indicators. `watch` are series to join, as
    they were known `delay` after their own bars. The other keywords are the fields of `btdqn.feeds.options.Options`.
    """
    options.setdefault("keep_index", False)
    return frame_of(only_asset(load([source], **options)))


def fetch(
    source: str,
    *,
    interval: str | None = "1d",
    start: Any = None,
    end: Any = None,
    progress: Progress | None = None,
    adjust: bool = True,
    client: Any = None,
) -> pd.DataFrame:
    """Download the finished bars of `yahoo:AAPL` or `binance:BTC/USDT`, asking only for what the cache lacks.

    `progress(done, total)` is called as they arrive. `client` is your own ccxt exchange, or HTTP session for Yahoo.
    """
    if not is_download(source):
        raise DataError(f"{source} is not a source to download, like yahoo:AAPL or binance:BTC/USDT.")
    clients = {source.partition(":")[0]: client}
    return read_bars(source, interval=interval, start=start, end=end, progress=progress, adjust=adjust, clients=clients)
