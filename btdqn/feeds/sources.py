"""The loader's first step: from whatever the user names or passes to clean bars."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from btdqn.errors import DataError, DownloadError
from btdqn.feeds import synthetic
from btdqn.feeds.clock import time_name
from btdqn.feeds.files.cells import TICKER_FLAG, check_assets, from_frame
from btdqn.feeds.files.cleaning import NoBars, those_with_bars
from btdqn.feeds.files.formats import price_files, read_file
from btdqn.feeds.files.reader import read_table
from btdqn.feeds.files.stale_closes import without_early_ranges
from btdqn.feeds.files.validation import check_prices
from btdqn.feeds.options import Options
from btdqn.feeds.record import Asset, Reading, asset_of, frame_of
from btdqn.feeds.remote.downloads import Downloader
from btdqn.feeds.vocabulary import COLUMNS, PRICES, meaning
from btdqn.rl_core.market.assets import MOST_LISTED, listed

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pd.Series | Asset
_SOURCE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]+:(?![\\/]).*")  # one letter would be a Windows drive
_MANY_FILES = 100  # which take as long to read as another process takes to start


class FailedDownloads(DownloadError):
    """Some sources of several. `downloaded` has the bars of the others."""

    downloaded: Sequence[pd.DataFrame] = ()


def read_assets(data: Any, options: Options) -> dict[str, Asset]:
    """Every asset in a source, a list of sources or a mapping by name."""
    if isinstance(data, Mapping):
        sources = list(data.values())
    elif isinstance(data, list | tuple) and not isinstance(data, Asset):
        sources = list(data)
    else:
        sources = [data]
    downloaded = _download_all(list(filter(is_download, sources)), options)

    def read(source: Source, name: str | None = None) -> list[Asset]:
        assets = [downloaded[str(source)]] if is_download(source) else _read(source, options, name)
        return assets if name is None else [only_asset(_by_name(assets)).updated(name=name)]

    if isinstance(data, Mapping):
        assets = those_with_bars(partial(read, source, str(name)) for name, source in data.items())
    else:
        assets = [asset for source in sources for asset in read(source)]
    held = {asset.reading.name.upper() for asset in assets}
    if lacking := [ticker for ticker in options.tickers if ticker.upper() not in held]:
        raise DataError(f"{TICKER_FLAG} names {', '.join(lacking)}, which the data does not have.")
    return _by_name(assets)


def is_download(source: object) -> bool:
    return _is_source_name(source) and not synthetic.is_synthetic(source)


def _is_source_name(source: object) -> bool:
    """Whether it is written like yahoo:AAPL, and no file has that name."""
    if not (isinstance(source, str) and _SOURCE_NAME.fullmatch(source)):
        return False
    return not os.path.exists(source)  # noqa: PTH110 (Path.exists raises on a long name)


def _read(source: Source, options: Options, name: str | None = None) -> list[Asset]:
    """Any source but a download. `name` is its key in a mapping."""
    if isinstance(source, Asset) and not options.changes_bars and {*options.columns} <= {*source.bars.columns}:
        return [source]
    if isinstance(source, pd.DataFrame | pd.Series | Asset):
        given = source if isinstance(source, Asset) else asset_of(source)
        if name is None:
            return _read_frame(given, options)
        if not len(given.bars):
            raise NoBars(f"{name} has no rows of prices. Check the period that it was cut to.")
        return _read_frame(given.updated(name=name), options)
    if not isinstance(source, str | os.PathLike):
        raise DataError(f"Prices come from a file, a DataFrame or a name like yahoo:AAPL, not {type(source).__name__}.")
    if _is_source_name(source):
        return _read_synthetic(str(source), options)
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
    files = price_files(path)
    if options.parallel and len(files) >= _MANY_FILES and not options.tickers:
        return _in_parallel(path, files, options)
    tables = [table for file in files for table in read_file(file, options.encoding)]
    wanted = [table for table in tables if table.name.upper() in map(str.upper, options.tickers)]
    check_assets(str(path), len(wanted or tables))
    return those_with_bars(partial(read_table, table, options) for table in wanted or tables)


def _read_frame(given: Asset, options: Options) -> list[Asset]:
    """What an earlier reading found still holds, and the columns that it added are kept."""
    earlier = given.reading
    columns = list(dict.fromkeys([*options.columns, *earlier.added]))
    if options.keep_index and not options.changes_bars and (clean := _checked_if_clean(given, columns)):
        return [clean]
    table = from_frame(given.bars, "The data frame", earlier.name)
    assets = []
    for bars, found in read_table(table, replace(options, columns=columns)):
        reading = replace(
            earlier,
            name=found.name,
            read_as=found.read_as,
            repeats=found.repeats or earlier.repeats,
            unfinished=found.unfinished or earlier.unfinished,
        )
        assets.append(Asset(bars, reading).with_notes(*found.notes))
    return assets


def _checked_if_clean(given: Asset, columns: Sequence[str]) -> Asset | None:
    """None for a frame that needs the reader."""
    bars = given.bars
    if not isinstance(bars.index, pd.DatetimeIndex) or bars.empty:
        return None
    wanted = [*COLUMNS, *columns]
    held = bars.columns.tolist()
    if held != wanted:
        others = {meaning(str(label))[0] for label in held if label not in wanted}
        if any(held.count(label) != 1 for label in wanted) or others & {"adjusted", "ticker"}:
            return None
        bars = bars[wanted]
    times = bars.index.asi8
    dtypes = bars.dtypes.tolist()
    if times[0] == pd.NaT.value or not (times[1:] > times[:-1]).all() or any(t.kind not in "biuf" for t in dtypes):
        return None
    if any(dtype != np.float64 for dtype in dtypes):
        bars = bars.astype(np.float64)
    values = {field: bars[field].to_numpy() for field in COLUMNS}
    if not all(values[field].min() > 0 for field in PRICES) or np.isnan(values["volume"].min()):
        return None  # the reader tells empty rows and a vendor's zeros from faulty ones

    def blame(n: int, problem: str) -> DataError:
        return DataError(f"{given.reading.name} at {time_name(bars.index[n])} {problem}")

    notes = check_prices(values, bars.index, blame)
    return Asset(without_early_ranges(bars, notes), given.reading).with_notes(*notes)


def _read_synthetic(source: str, options: Options) -> list[Asset]:
    if options.start or options.end or options.interval:
        options = _for_clean_bars(options)
    else:
        options = Options(columns=options.columns)
    drawn = [Asset(bars, Reading(name, synthetic=True)) for name, bars in synthetic.read(source).items()]
    return [asset for given in drawn for asset in _read_frame(given, options)]


def _in_parallel(folder: Path, files: Sequence[Path], options: Options) -> list[Asset]:
    from btdqn.workers import Workers

    jobs = [partial(_read_or_tell, file, replace(options, progress=None, clients=None)) for file in files]

    def unwrapped(outcome: list[Asset] | DataError) -> list[Asset]:
        if isinstance(outcome, DataError):
            raise outcome
        return outcome

    assets = those_with_bars(partial(unwrapped, outcome) for outcome in Workers().run(jobs))
    check_assets(str(folder), len(assets))
    return assets


def _read_or_tell(file: Path, options: Options) -> list[Asset] | DataError:
    """An error is handed back, so that the first file's is told, whichever process meets it."""
    try:
        return _read(file, options)
    except DataError as error:
        return error


def _for_clean_bars(options: Options) -> Options:
    """Options are shared by all sources, and these describe a file."""
    return replace(options, names=(), decimal=None)


def _download_all(sources: Sequence[str], options: Options) -> dict[str, Asset]:
    """By source. All are tried before a failure is raised."""
    downloader = Downloader(options.clients)
    options = replace(_for_clean_bars(options), interval=options.interval or "1d")
    if len(sources) <= 1:
        return {source: downloader.download(source, options).read(options) for source in sources}
    # One download counts its bars, and several count themselves.
    progress = options.progress or (lambda done, total: None)
    options = replace(options, progress=None)
    found: dict[str, Asset] = {}
    failures: dict[str, DataError] = {}
    for done, source in enumerate(sources):
        progress(done, len(sources))
        try:
            found[source] = downloader.download(source, options).read(options)
        except DataError as error:
            failures[source] = error
    progress(len(sources), len(sources))
    if failures:
        raise _failed(failures, list(found.values())) from next(iter(failures.values()))
    return found


def _failed(failures: Mapping[str, DataError], downloaded: Sequence[Asset]) -> FailedDownloads:
    """Each cause is told once."""
    sentences = [f"No bars came for {listed(list(failures))}."]
    if len(downloaded) == 1:
        sentences.append("The other is in the cache.")
    elif downloaded:
        sentences.append(f"The other {len(downloaded):,} are in the cache.")
    causes = list(dict.fromkeys(error.message for error in failures.values()))
    sentences += causes[:MOST_LISTED]
    if len(causes) > MOST_LISTED:
        sentences.append(f"There are {len(causes) - MOST_LISTED:,} more causes.")
    error = FailedDownloads(" ".join(sentences))
    error.downloaded = [frame_of(asset) for asset in downloaded]
    return error


def _by_name(assets: Iterable[Asset]) -> dict[str, Asset]:
    market: dict[str, Asset] = {}
    for asset in assets:
        name = first = asset.reading.name
        count = 1
        while name in market:
            count += 1
            name = f"{first}_{count}"
        if name != first:
            asset = asset.updated(name=name).with_notes(f"Another {first} came first, so this is {name}.")
        market[name] = asset
    if not market:
        raise DataError("No prices were given. Name a file, or a source like yahoo:AAPL or binance:BTC/USDT.")
    return market


def only_asset(market: Mapping[str, Asset]) -> Asset:
    asset, *others = market.values()
    if others:
        raise DataError(
            f"The data holds {len(market)} assets ({', '.join(market)[:200]}) where one was expected. "
            f"Read them all with read_market, or choose one with {TICKER_FLAG}."
        )
    return asset
