"""Series of any numbers by time, such as rates, which may be 0 or negative where prices may not."""

import os
from dataclasses import replace
from typing import Any

import pandas as pd

from btdqn.errors import DataError, SettingsError, flag
from btdqn.feeds.columns.watched import Watched
from btdqn.feeds.files import layout
from btdqn.feeds.files.cells import Table, from_frame
from btdqn.feeds.files.formats import price_files, read_file
from btdqn.feeds.files.reader import read_table
from btdqn.feeds.options import Options
from btdqn.feeds.record import asset_of
from btdqn.feeds.remote.downloads import Downloader
from btdqn.feeds.sources import is_download, read_assets
from btdqn.feeds.synthetic import is_synthetic
from btdqn.storage import expanded

MOST_SERIES = 100
_OWN = "watched series"  # the label under which the reader keeps the values


def read_watched(source: Any, name: str | None, delay: pd.Timedelta, options: Options) -> list[Watched]:
    """The closes of prices, or else each column of numbers."""
    outage = None
    if isinstance(source, pd.Series | pd.DataFrame):
        frame, reading = asset_of(source, default_name="watched")
        found = _of_tables([from_frame(frame, "The series", reading.name)], options)
    elif is_download(source):
        download = Downloader(options.clients).download(source, options)
        closes = download.closes(options.adjust).to_frame("close")
        found = _of_tables([from_frame(closes, "The series", download.symbol.upper())], Options())
        outage = download.outage
    elif is_synthetic(source):
        found = {own: asset.bars["close"] for own, asset in read_assets(source, options).items()}
    elif isinstance(source, str | os.PathLike):
        tables = [table for file in price_files(expanded(source)) for table in read_file(file, options.encoding)]
        found = _of_tables(tables, options)
    else:
        raise SettingsError(f"{flag('watch')} takes a file, a download or a series, not {type(source).__name__}.")
    most = 1 if name else MOST_SERIES
    if len(found) > most:
        raise DataError(f"A watched source holds {len(found):,} series, where it may have {most}.")
    return [Watched(name or own, values, delay, outage) for own, values in found.items()]


def _of_tables(tables: list[Table], options: Options) -> dict[str, pd.Series]:
    """Through the reader of prices, which knows dates and numbers: each series is a column beside a close of 1."""
    options = replace(options, columns=[_OWN])
    found = {}
    for table in tables:
        taken = list(dict.fromkeys(layout.find_times(table)[1]))
        taken += [] if (tickers := layout.find_ticker_column(table, taken)) is None else [tickers]
        columns = {
            ticker or table.name: (fields.get("adjusted") or fields["close"])[0]
            for ticker, fields in layout.find_assets(table, taken).items()
            if fields.get("adjusted") or fields.get("close")
        }
        if not columns:
            numbers = layout.number_columns(table, taken)
            if len(numbers) > 1 and not all(table.labels[n] for n in numbers):
                raise table.error("it has several columns of numbers and no header. Name them in its first line.")
            columns = {table.labels[n] if len(numbers) > 1 else table.name: n for n in numbers}
        if not 0 < len(columns) <= MOST_SERIES:
            raise table.error(f"it has {len(columns):,} columns of numbers, and 1 to {MOST_SERIES} can be watched.")
        for name, column in columns.items():
            cells = table.cells[[*taken, column]].set_axis(range(len(taken) + 1), axis=1)
            cells[len(taken) + 1] = cells[len(taken)].astype("str").str.contains(r"\d").map({True: 1.0})
            labels = [*(table.labels[n] for n in taken), _OWN, "close"]
            for bars, reading in read_table(replace(table, name=name, cells=cells, labels=labels, tickers=[]), options):
                found[reading.name] = bars[_OWN].dropna()
    return found
