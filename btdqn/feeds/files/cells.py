"""Cells as a source holds them, before anything is known about their meaning."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from btdqn.errors import DataError, flag
from btdqn.feeds.vocabulary import has_close

MAX_BYTES = 512 * 2**20
MAX_OBJECT_BYTES = MAX_BYTES // 4  # JSON and sheets become Python objects, many times their size
MAX_CELLS = MAX_BYTES // 8
MAX_COLUMNS = 10_000
MAX_ASSETS = 2_000
TICKER_FLAG = flag("tickers", spelled="--ticker")
NAMES_HINT = f"Name the columns in order with {flag('names')}, such as date,open,high,low,close,-,volume."


@dataclass
class Table:
    origin: str  # what messages call the source
    name: str  # the asset's, unless the cells state one
    cells: pd.DataFrame  # columns numbered from 0; indexed by the numbers that messages give
    labels: list[str]  # "" where a column has none
    tickers: list[str] = field(default_factory=list)  # by column, under a header of two levels
    title: str = ""  # the text above the header
    separator: str = ""  # of a text file
    misfit: DataError | None = None  # of a header that cannot be matched with the rows; --names overrules it
    notes: list[str] = field(default_factory=list)

    def place(self, row: int) -> str:
        return f"{'line' if self.separator else 'row'} {row}"

    def error(self, problem: str, row: int | None = None) -> DataError:
        return DataError(f"{self.origin}{'' if row is None else ', ' + self.place(row)}: {problem}")


def check_bytes(origin: object, size: int, limit: int) -> None:
    if size > limit:
        raise DataError(
            f"{origin} is over the limit of {limit >> 20} MB unpacked. Keep a shorter period or longer bars."
        )


def check_size(origin: str, rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS or columns > MAX_COLUMNS:
        raise DataError(
            f"{origin} has {rows:,} rows of {columns:,} columns, over the limit of {MAX_CELLS:,} cells or "
            f"{MAX_COLUMNS:,} columns. Keep fewer columns, a shorter period or longer bars."
        )


def check_assets(origin: str, count: int) -> None:
    if count > MAX_ASSETS:
        raise DataError(
            f"{origin} has {count:,} assets, over the limit of {MAX_ASSETS:,}. "
            f"Pick some with {TICKER_FLAG}, or keep fewer."
        )


def from_frame(frame: pd.DataFrame, origin: str, name: str) -> Table:
    """A frame's cells, with its index as leading columns unless that only counts the rows."""
    levels = [[str(label).strip() for label in frame.columns.get_level_values(n)] for n in range(frame.columns.nlevels)]
    labels, *others = sorted(levels, key=has_close, reverse=True)
    tickers = max(others, key=lambda level: len(set(level)), default=[])
    if others:  # reset_index() leaves "Date" in the top level, whichever that is
        labels = [label or ticker for label, ticker in zip(labels, tickers, strict=True)]
    if labels == [str(n) for n in range(len(labels))]:
        labels = [""] * len(labels)
    cells = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)
    if not isinstance(frame.index, pd.RangeIndex):
        cells = pd.concat(
            [pd.DataFrame(index=frame.index).reset_index(allow_duplicates=True), cells], axis=1, ignore_index=True
        )
        labels = [str(level or "") for level in frame.index.names] + labels
        tickers = tickers and [""] * frame.index.nlevels + tickers
    for column, dtype in cells.dtypes.items():
        if dtype.kind == "M":  # a count in the wrong unit gives years that pandas cannot even print
            years = (
                pd.to_datetime(pd.DatetimeIndex(cells[column]), utc=True).tz_convert(None).to_numpy().astype("M8[Y]")
            )
            cells[column] = cells[column].where((years > np.datetime64("0001")) & (years < np.datetime64("9999")))
        elif dtype.kind not in "biuf":
            cells[column] = cells[column].astype("str").str.strip()
    cells.index += 1
    return Table(origin, name, cells, labels, tickers)
