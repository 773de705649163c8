"""Series of any numbers by time, such as rates, which may be 0 or negative where prices may not."""

import os
from dataclasses import replace
from typing import Any

import pandas as pd

from btdqn.errors import DataError, SettingsError
from btdqn.feeds import sources
from btdqn.feeds.files import layout
from btdqn.feeds.files.cells import Table, from_frame
from btdqn.feeds.files.formats import price_files, read_file
from btdqn.feeds.files.reader import read_table
from btdqn.feeds.options import Options
from btdqn.feeds.vocabulary import meaning
from btdqn.storage import expanded

MOST_SERIES = 100
_OWN = "watched series"  # the label under which the reader keeps the values


def read_series(source: Any, name: str | None = None, **reading: Any) -> dict[str, pd.Series]:
    """By name: the closes of prices, or else each column of numbers."""
    if isinstance(source, pd.Series | pd.DataFrame):
        label = source.name if isinstance(source, pd.Series) and isinstance(source.name, str) else None
        own = source.attrs.get("name") or (label if label and not meaning(label)[0] else "watched")
        tables = [from_frame(source.to_frame("close") if isinstance(source, pd.Series) else source, "The series", own)]
        found = _of_tables(tables, Options.of(columns=[_OWN], **reading))
    elif sources.is_download(source):
        download = sources.download_of(source, options := Options.of(**reading))
        found = read_series(download.closes(options.adjust), download.symbol.upper())
        for values in found.values() if download.outage else ():
            values.attrs["outage"] = download.outage
    elif str(source).lower().startswith("synthetic:"):
        found = {own: bars["close"] for own, bars in sources.read_sources(source, **reading).items()}
    elif isinstance(source, str | os.PathLike):
        options = Options.of(columns=[_OWN], **reading)
        found = _of_tables(
            [t for file in price_files(expanded(source)) for t in read_file(file, options.encoding)], options
        )
    else:
        raise SettingsError(f"--watch (watch=) takes a file, a download or a series, not {type(source).__name__}.")
    if len(found) > (1 if name else MOST_SERIES):
        raise DataError(
            f"A watched source holds {len(found):,} series, where it may have {1 if name else MOST_SERIES}."
        )
    return {name or own: values for own, values in found.items()}


def _of_tables(tables: list[Table], options: Options) -> dict[str, pd.Series]:
    """Through the reader of prices, which knows dates and numbers: each series is a column beside a close of 1."""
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
            for bars in read_table(replace(table, name=name, cells=cells, labels=labels, tickers=[]), options):
                found[bars.attrs["name"]] = bars[_OWN].dropna()
    return found
