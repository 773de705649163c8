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

from btdqn.errors import DataError, flag
from btdqn.feeds.files.cells import NAMES_HINT, Table, check_size
from btdqn.feeds.files.header import TOP_ROWS, count_values, filled, find_header, is_date, is_value
from btdqn.feeds.vocabulary import PRICES, meanings

# Spaces also occur inside dates and numbers, so they have to explain much more than the others.
_SEPARATORS = {"\t": 1, ";": 1, "|": 1, ",": 1, " ": 0.25}
_TOP_CHARACTERS = 2**19


def read_text(text: str, origin: str, name: str) -> Table:
    top = list(islice(io.StringIO(text[:_TOP_CHARACTERS]), TOP_ROWS))
    separator = max(
        _SEPARATORS, key=lambda mark: _SEPARATORS[mark] * _values([row for row in top[:60] if mark in row], mark)
    )
    rows = [_split(line, separator) for line in top]
    header = find_header(rows)
    table = Table(origin, name, pd.DataFrame(), header.labels, header.tickers, header.title, separator)
    if re.match(r"\s*<(!doctype|html|head|meta|table|div|\?xml)\b", text, re.IGNORECASE):
        raise table.error(
            "this is a web page or XML, with no rows of prices that can be read. If a spreadsheet shows them, save "
            "it from there as xlsx; if not, download it again."
        )
    data = {line: row for line, row in enumerate(rows, 1) if line > header.body and any(map(is_value, row))}
    if not data:
        raise table.error(
            f"there are no rows of prices in its first {TOP_ROWS} lines. "
            f"Export the file again, or check its {flag('encoding')}."
        )
    usual, named = mode(map(len, data.values())), filled(header.labels)
    # Someone who types a file leaves off the last cells where they are empty.
    width = named if usual < named and any(len(row) == named for row in data.values()) else usual
    table.misfit = _misfit(table, data, usual)

    if separator == " ":
        text = re.sub(r"(?m)^ | $", "", re.sub(" +", " ", text))
    elif any(f'{separator} "' in line for line in top):
        text = text.replace(f'{separator} "', f'{separator}"')
    table.labels = (header.labels + [""] * width)[:width]
    table.tickers = header.tickers and (header.tickers + header.tickers[-1:] * width)[:width]
    table.cells = _parse(text.encode(), header.body + 1, table, min(named or usual, usual))
    return table


def _misfit(table: Table, data: dict[int, list[str]], usual: int) -> DataError | None:
    """The fault of a header that is shorter or longer than most rows, unless the difference is surely at their end."""
    fields, named, held = meanings(table.labels), len(table.labels), mode(map(filled, data.values()))
    if named and held > named:
        found, odd = held, {line: row for line, row in data.items() if filled(row) > named}
        plain = not _numbers_may_be_split(list(odd.values()), table.separator, held - named)
    elif filled(table.labels) > usual:
        found, odd = usual, {line: row for line, row in data.items() if len(row) == usual}
        # Were it the adjusted close that the rows lack, the volume would stand in its place.
        plain = {*fields[usual:]} <= ({""} if "adjusted" in fields else {"", "volume"})
    else:
        return None
    # Four prices that slipped by a column contradict each other, and are refused later. A close alone cannot show it.
    if plain and {*PRICES} <= {*fields[:found]} and not table.tickers:
        table.notes.append(
            f"The header has {named} names and the rows {found} fields, which were matched from the left."
        )
        return None
    return table.error(f"{_miscount(found, named)} {NAMES_HINT}", min(odd))


def _numbers_may_be_split(rows: list[list[str]], separator: str, surplus: int) -> bool:
    """Whether the surplus fields could come from 1,234 or 1,5 without quotes."""
    if separator not in ", ":
        return False
    grouped = all(re.search(r"(^|,)[^\d,]?\d{1,3},\d{3}(\.\d+)?(,|$)", ",".join(row)) for row in rows)
    points = any(re.fullmatch(r"\d+\.\d+", cell) for row in rows for cell in row)
    return grouped or (surplus >= len(PRICES) and not points)


def _split(line: str, separator: str) -> list[str]:
    if separator != " " and '"' not in line and line.strip("\r\n"):
        return list(map(str.strip, line.split(separator)))
    line = line.strip() if separator == " " else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _values(lines: list[str], separator: str) -> int:
    return sum(count_values(row) for line in lines if len(row := _split(line[:5000], separator)) > 1)


def _miscount(found: int, expected: int) -> str:
    return (
        f"this line has {found} fields where {expected} were expected. "
        "Mend the line or the header; a value that holds the separator needs quotes."
    )


def _parse(data: bytes, first_line: int, table: Table, fewest: int) -> pd.DataFrame:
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
        mended = [_fit(_split(text, table.separator), line, table, fewest) for line, text in ragged.items()]
        cells = pd.concat([cells, pd.DataFrame(mended, np.array([*ragged]), dtype="str")]).sort_index()
    return cells


def _fit(row: list[str], line: int, table: Table, fewest: int) -> list[str]:
    """A line of the wrong width, if it is only a remark or differs in empty fields at its end."""
    width = len(table.labels)
    if not row or not (row[0][:1].isdigit() or (any(map(is_date, row)) and sum(map(is_value, row)) > 1)):
        return [""] * width
    if filled(row) > width or len(row) < fewest:
        raise table.misfit or table.error(_miscount(len(row), width), line)
    return (row + [""] * width)[:width]
