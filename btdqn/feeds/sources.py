"""From whatever the user names or passes to clean bars."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from btdqn.errors import DataError, DownloadError, SettingsError
from btdqn.feeds.clock import time_name
from btdqn.feeds.files.cells import check_assets, from_frame
from btdqn.feeds.files.cleaning import NoBars, those_with_bars
from btdqn.feeds.files.formats import price_files, read_file
from btdqn.feeds.files.reader import read_table
from btdqn.feeds.files.stale_closes import without_early_ranges
from btdqn.feeds.files.validation import check_prices
from btdqn.feeds.options import Options
from btdqn.feeds.vocabulary import COLUMNS, meaning
from btdqn.progress import Progress
from btdqn.rl_core.market.assets import MOST_LISTED, listed

if TYPE_CHECKING:
    from btdqn.feeds.remote.cleaning import Download
    from btdqn.feeds.remote.downloads import Downloader

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pd.Series
_SOURCE_NAME = re.compile(r"([A-Za-z][A-Za-z0-9]+):(?![\\/])(.*)")  # one letter would be a Windows drive
_MANY_FILES = 100  # which take as long to read as another process takes to start


class FailedDownloads(DownloadError):
    """Some sources of several. `downloaded` has the bars of the others."""

    downloaded: Sequence[pd.DataFrame] = ()


def read_sources(*sources: Source, **options: Any) -> dict[str, pd.DataFrame]:
    """Every asset in the sources by name. The keywords are the fields of `Options`."""
    chosen = Options.of(**options)
    pairs = zip(sources, _downloads(sources, chosen), strict=True)
    frames = [bars for source, downloaded in pairs for bars in downloaded or _read(source, chosen)]
    held = {bars.attrs["name"].upper() for bars in frames}
    if lacking := [ticker for ticker in chosen.tickers if ticker.upper() not in held]:
        raise DataError(f"--ticker (tickers=) names {', '.join(lacking)}, which the data does not have.")
    for bars in frames if chosen.trust else ():
        bars.attrs["trust"] = (*bars.attrs.get("trust", ()), *_trusted(chosen.trust, chosen.columns))
    return _by_name(frames)


def _trusted(items: Sequence[str], columns: Sequence[str]) -> tuple[str, ...]:
    for item in items:
        if not re.fullmatch(r"\d{4}-\d\d-\d\d", item) and item.casefold() not in map(str.casefold, columns):
            raise SettingsError(
                f"--trust (trust=) takes dates like 2024-01-31 and the names of your own columns, not {item!r}."
            )
    return tuple(item.casefold() for item in items)


def as_market(data: Any, *, columns: Sequence[str] = ()) -> dict[str, pd.DataFrame]:
    """A frame, a series of closes, a source, a list of these or a mapping by name, as a market.

    A frame that is already clean is only checked, also for stale closes, and keeps its index exactly.
    """
    options = Options.of(columns=columns)
    sources = list(data.values()) if isinstance(data, Mapping) else data if isinstance(data, list | tuple) else [data]
    sources = [bars[0] if bars else source for source, bars in zip(sources, _downloads(sources, options), strict=True)]
    if not isinstance(data, Mapping):
        return _by_name(bars for source in sources for bars in _take(source, options))

    def read(name: str, source: Source) -> list[pd.DataFrame]:
        if isinstance(source, pd.DataFrame | pd.Series) and not len(source):
            raise NoBars(f"{name} has no rows of prices. Check the period that it was cut to.")
        return [only_asset(_by_name(_take(source, options, name)))]

    return _by_name(
        those_with_bars(partial(read, str(name), source) for name, source in zip(data, sources, strict=True))
    )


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
    options = Options.of(interval=interval, start=start, end=end, progress=progress, adjust=adjust)
    if not (named := _SOURCE_NAME.fullmatch(str(source))):
        raise DataError(f"{source} is not a source to download, like yahoo:AAPL or binance:BTC/USDT.")
    return _download(_downloader(client), named, options)


def download_of(source: str, options: Options) -> "Download":
    """As the venue gives it."""
    venue, symbol = source.split(":", 1)
    return _downloader().download(venue, symbol, options)


def is_download(source: object) -> bool:
    return bool((named := _source_name(source)) and named[1].lower() != "synthetic")


def _source_name(source: object) -> re.Match[str] | None:
    """The parts on either side of the colon, unless a file has that name."""
    named = _SOURCE_NAME.fullmatch(source) if isinstance(source, str) else None
    return None if named and os.path.exists(named[0]) else named  # noqa: PTH110 (Path.exists raises on a long name)


def _read(source: Source, options: Options) -> list[pd.DataFrame]:
    """Any source but a download."""
    if isinstance(source, pd.Series):
        name = source.attrs.get("name") or (source.name if isinstance(source.name, str) else None)
        source = source.to_frame("close")
        source.attrs["name"] = name if name and not meaning(name)[0] else "asset"
    if isinstance(source, pd.DataFrame):
        table = from_frame(source, "The data frame", str(source.attrs.get("name", "asset")))
        frames = read_table(table, options)
        for bars in frames:
            notes = tuple(dict.fromkeys((*source.attrs.get("notes", ()), *bars.attrs["notes"])))
            bars.attrs = {**source.attrs, **bars.attrs, "notes": notes}
        return frames
    if not isinstance(source, str | os.PathLike):
        raise DataError(f"Prices come from a file, a DataFrame or a name like yahoo:AAPL, not {type(source).__name__}.")
    if not (named := _source_name(source)):
        path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
        files = price_files(path)
        if options.parallel and len(files) >= _MANY_FILES and not options.tickers:
            return _in_parallel(path, files, options)
        tables = [table for file in files for table in read_file(file, options.encoding)]
        wanted = [table for table in tables if table.name.upper() in map(str.upper, options.tickers)]
        check_assets(str(path), len(wanted or tables))
        return those_with_bars(partial(read_table, table, options) for table in wanted or tables)
    from btdqn.feeds import synthetic

    reshaped = options.start or options.end or options.interval
    frames = [_named(bars, name) for name, bars in synthetic.read(f"synthetic:{named[2]}").items()]
    return [found for bars in frames for found in (_read if reshaped else _take)(bars, _for_clean_bars(options))]


def _in_parallel(folder: Path, files: Sequence[Path], options: Options) -> list[pd.DataFrame]:
    from btdqn.workers import Workers

    jobs = [partial(_read_or_tell, file, replace(options, progress=None)) for file in files]

    def unwrapped(outcome: list[pd.DataFrame] | DataError) -> list[pd.DataFrame]:
        if isinstance(outcome, DataError):
            raise outcome
        return outcome

    frames = those_with_bars(partial(unwrapped, outcome) for outcome in Workers().run(jobs))
    check_assets(str(folder), len(frames))
    return frames


def _read_or_tell(file: Path, options: Options) -> list[pd.DataFrame] | DataError:
    """An error is handed back, so that the first file's is told, whichever process meets it."""
    try:
        return _read(file, options)
    except DataError as error:
        return error


def _for_clean_bars(options: Options) -> Options:
    """Options are shared by all sources, and these describe a file."""
    return replace(options, names=(), decimal=None)


def _downloader(client: Any = None) -> "Downloader":
    from btdqn.feeds.remote.downloads import Downloader

    return Downloader(client)


def _downloads(sources: Sequence[Source], options: Options) -> list[list[pd.DataFrame]]:
    """Each source's bars if it is a download, else none. All are tried before a failure is raised."""
    found: list[list[pd.DataFrame]] = [[] for _ in sources]
    names = {n: named for n, source in enumerate(sources) if is_download(source) and (named := _source_name(source))}
    if not names:
        return found
    downloader, failures = _downloader(), {}
    # One download counts its bars, and several count themselves.
    progress, options = (options.progress, replace(options, progress=None)) if len(names) > 1 else (None, options)
    for done, (n, named) in enumerate(names.items()):
        if progress:
            progress(done, len(names))
        try:
            found[n].append(_download(downloader, named, options))
        except DataError as error:
            if len(names) == 1:
                raise
            failures[named[0]] = error
    if progress:
        progress(len(names), len(names))
    if failures:
        raise _failed(failures, [bars for downloaded in found for bars in downloaded])
    return found


def _failed(failures: Mapping[str, DataError], downloaded: list[pd.DataFrame]) -> FailedDownloads:
    """Each cause is told once."""
    causes = list(dict.fromkeys(map(str, failures.values())))
    more = f" There are {len(causes) - MOST_LISTED:,} more causes." * (len(causes) > MOST_LISTED)
    kept = f" The other {len(downloaded):,} are in the cache." * (len(downloaded) > 1) or " The other is in the cache."
    error = FailedDownloads(
        f"No bars came for {listed(list(failures))}.{kept * bool(downloaded)} {' '.join(causes[:MOST_LISTED])}{more}"
    )
    error.downloaded, error.__cause__ = downloaded, next(iter(failures.values()))
    return error


def _download(downloader: "Downloader", named: re.Match[str], options: Options) -> pd.DataFrame:
    options = replace(_for_clean_bars(options), interval=options.interval or "1d")
    return downloader.download(named[1], named[2], options).read(options)


def _take(source: Source, options: Options, name: str | None = None) -> list[pd.DataFrame]:
    """`_read`, but leaving a clean frame as it is."""
    if isinstance(source, pd.DataFrame | pd.Series) and name is not None:
        source = _named(source, name)
    if (bars := _clean(source, options.columns)) is not None:
        return [bars]
    frames = _read(source, options)
    return [_named(frames[0], name)] if name is not None and len(frames) == 1 else frames


def _clean(frame: Source, columns: Sequence[str]) -> pd.DataFrame | None:
    if not isinstance(frame, pd.DataFrame) or not isinstance(frame.index, pd.DatetimeIndex) or frame.empty:
        return None
    wanted, held, times = [*COLUMNS, *columns], frame.columns.tolist(), frame.index.asi8
    if held != wanted:
        others = {meaning(str(label))[0] for label in held if label not in wanted}
        if any(held.count(label) != 1 for label in wanted) or others & {"adjusted", "ticker"}:
            return None
        frame = frame[wanted]
    if (
        times[0] == pd.NaT.value
        or not (times[1:] > times[:-1]).all()
        or any(t.kind not in "biuf" for t in frame.dtypes)
    ):
        return None
    bars = frame.copy(deep=False) if all(dtype == np.float64 for dtype in frame.dtypes) else frame.astype(np.float64)
    name = str(bars.attrs.get("name", "asset"))
    values = {field: bars[field].to_numpy() for field in wanted}

    def blame(n: int, problem: str) -> DataError:
        return DataError(f"{name} at {time_name(bars.index[n])} {problem}")

    if not all(values[field].min() > 0 for field in COLUMNS[:4]) or np.isnan(values["volume"].min()):
        return None  # the reader tells empty rows and a vendor's zeros from faulty ones
    notes = [*bars.attrs.get("notes", ()), *check_prices(values, bars.index, blame)]
    bars = without_early_ranges(bars, notes)
    bars.attrs |= {"name": name, "notes": tuple(dict.fromkeys(notes))}
    return bars


def _named(data: pd.DataFrame | pd.Series, name: str) -> pd.DataFrame:
    data = data.copy(deep=False)
    data.attrs["name"] = name
    return data


def _by_name(frames: Iterable[pd.DataFrame]) -> dict[str, pd.DataFrame]:
    market: dict[str, pd.DataFrame] = {}
    for bars in frames:
        name = first = bars.attrs["name"]
        count = 1
        while name in market:
            name = f"{first}_{(count := count + 1)}"
        if name != first:
            bars.attrs |= {
                "name": name,
                "notes": (*bars.attrs["notes"], f"Another {first} came first, so this is {name}."),
            }
        market[name] = bars
    if not market:
        raise DataError("No prices were given. Name a file, or a source like yahoo:AAPL or binance:BTC/USDT.")
    return market


def only_asset(market: dict[str, pd.DataFrame]) -> pd.DataFrame:
    bars, *others = market.values()
    if others:
        raise DataError(
            f"The data holds {len(market)} assets ({', '.join(market)[:200]}) where one was expected. "
            "Read them all with read_market, or choose one with --ticker (tickers=)."
        )
    return bars
