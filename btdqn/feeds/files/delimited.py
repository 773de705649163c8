"""Text with one bar to a line, as a table."""

import csv
import io
import re
from itertools import islice
from statistics import mode

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from btdqn.feeds.files.cells import Table, check_size
from btdqn.feeds.files.header import TOP_ROWS, filled, find_header, is_date, is_value

# Spaces also occur inside dates and numbers, so they have to explain much more than the others.
_SEPARATORS = {"\t": 1, ";": 1, "|": 1, ",": 1, " ": 0.25}
_TOP_CHARACTERS = 2**19


def read_text(text: str, origin: str, name: str) -> Table:
    top = list(islice(io.StringIO(text[:_TOP_CHARACTERS]), TOP_ROWS))
    separator = max(_SEPARATORS, key=lambda mark: _SEPARATORS[mark] * _values(top[:60], mark))
    rows = [_split(line, separator) for line in top]
    header = find_header(rows)
    table = Table(origin, name, pd.DataFrame(), header.labels, header.tickers, header.title, separator)
    if any("\0" in line for line in top):
        raise table.error("this is not UTF-8 text. Save it as CSV UTF-8, or give --encoding (encoding=), like utf-16.")
    data = [row for row in rows[header.body :] if any(map(is_value, row))]
    if not data:
        raise table.error(f"there are no rows of prices in its first {TOP_ROWS} lines. Export the file again.")
    width, named = mode(map(len, data)), len(header.labels)
    if named and mode(map(filled, data)) > named:
        line = rows.index(next(row for row in data if filled(row) > named)) + 1
        raise table.error(_miscount(filled(rows[line - 1]), named), line)

    if separator == " ":
        text = re.sub(r"(?m)^ | $", "", re.sub(" +", " ", text))
    elif any(f'{separator} "' in line for line in top):
        text = text.replace(f'{separator} "', f'{separator}"')
    table.labels = (header.labels + [""] * width)[:width]
    table.tickers = header.tickers and (header.tickers + header.tickers[-1:] * width)[:width]
    if filled(header.labels) > width:
        raise table.error(_miscount(width, named), rows.index(next(row for row in data if len(row) == width)) + 1)
    table.cells = _parse(text.encode(), header.body + 1, table)
    return table


def _split(line: str, separator: str) -> list[str]:
    line = line.strip() if separator == " " else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _values(lines: list[str], separator: str) -> int:
    return sum(sum(map(is_value, row)) for line in lines if len(row := _split(line[:5000], separator)) > 1)


def _miscount(found: int, expected: int) -> str:
    return (
        f"this line has {found} fields where {expected} were expected. "
        "Mend the line or the header; a value that holds the separator needs quotes."
    )


def _parse(data: bytes, first_line: int, table: Table) -> pd.DataFrame:
    """Every cell as text, so that nothing is read as a number before the decimal mark is known."""
    # Offsets, since a copy of a large file costs as much as parsing it.
    begin = sum(map(len, islice(io.BytesIO(data), first_line - 1)))
    end = len(data) - len(data[-1000:]) + len(data[-1000:].rstrip(b"\n"))
    width, lines = len(table.labels), data.count(b"\n", begin, end) + 1
    check_size(table.origin, lines, width)
    ragged: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged[first_line + row.number - 1] = row.text
        return "skip"

    names = [str(n) for n in range(width)]
    cells = pyarrow.csv.read_csv(
        pa.BufferReader(pa.py_buffer(data)[begin : end + 1]),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),  # threads lose row numbers
        pyarrow.csv.ParseOptions(
            delimiter=table.separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
    ).to_pandas()
    cells.columns, cells.index = (
        range(width),
        pd.RangeIndex(first_line, first_line + len(cells) + len(ragged)).difference(ragged),
    )
    if len(cells) + len(ragged) < lines:
        for column in (pd.Series(ragged, dtype="str"), *(cells[n] for n in cells)):
            if (swallowed := column.str.contains(rf"\n[^\n]*\d[^\n]*[{table.separator}]")).any():
                raise table.error("a quote opens here and takes in the lines below. Close it.", swallowed.idxmax())
    if ragged:
        mended = [_fit(_split(text, table.separator), line, table) for line, text in ragged.items()]
        cells = pd.concat([cells, pd.DataFrame(mended, np.array([*ragged]), dtype="str")]).sort_index()
    return cells


def _fit(row: list[str], line: int, table: Table) -> list[str]:
    """A line of the wrong width, if it is only a remark or differs in empty fields at its end."""
    width = len(table.labels)
    if not row or not (row[0][:1].isdigit() or (any(map(is_date, row)) and sum(map(is_value, row)) > 1)):
        return [""] * width
    if filled(row) > width or len(row) < (filled(table.labels) or width):
        raise table.error(_miscount(len(row), width), line)
    return (row + [""] * width)[:width]
