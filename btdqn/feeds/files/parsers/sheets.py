"""The sheets of an xlsx, xls or ods workbook as tables."""

import io
import re
import zipfile

import pandas as pd

from btdqn.feeds.files.cells import MAX_OBJECT_BYTES, Table, check_bytes, check_size
from btdqn.feeds.files.header import TOP_ROWS, find_header
from btdqn.feeds.vocabulary import has_close

ZIP, XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"  # how such files begin


def is_workbook(data: bytes) -> bool:
    if not data.startswith(ZIP):
        return data.startswith(XLS)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return not {"xl/workbook.xml", "content.xml"}.isdisjoint(archive.namelist())


def read_sheets(data: bytes, origin: str, name: str) -> list[Table]:
    """The sheets that name a close, or else the largest."""
    from python_calamine import CalamineError

    check_bytes(origin, len(data), MAX_OBJECT_BYTES)
    if data.startswith(ZIP):  # an xls sheet cannot hold more cells than the limit
        _check_extent(data, origin)
    try:
        sheets = pd.read_excel(io.BytesIO(data), None, header=None, engine="calamine", dtype=object, na_filter=False)
    except CalamineError as error:
        raise ValueError(error) from error
    tables = [_table(grid, f"{origin}, sheet {sheet}", str(sheet)) for sheet, grid in sheets.items()]
    tables = [table for table in tables if has_close(table.labels)] or [max(tables, key=lambda table: table.cells.size)]
    if len(tables) == 1:
        tables[0].name = name
    return tables


def _table(grid: pd.DataFrame, origin: str, name: str) -> Table:
    grid = grid.set_axis(grid.index + 1)
    text = grid.astype("str")
    header = find_header([[cell.strip() for cell in row] for row in text.head(TOP_ROWS).to_numpy().tolist()])
    cells = text.iloc[header.body :]
    for column, values in grid.iloc[header.body :].items():
        values = values.mask(values == "")
        # As text, a cell that holds the number 17.512 would be open to doubt about its decimal mark.
        if pd.api.types.infer_dtype(values) in ("floating", "mixed-integer-float") and values.notna().any():
            cells[column] = values.astype(float)
    labels = (header.labels + [""] * grid.shape[1])[: grid.shape[1]]
    return Table(origin, name, cells, labels, header.tickers, header.title)


def _check_extent(data: bytes, origin: str) -> None:
    """One stray cell far away makes the reader fill the whole rectangle up to it."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_bytes(origin, sum(member.file_size for member in archive.infolist()), MAX_OBJECT_BYTES)
        for member in archive.namelist():
            extent = _ods_extent if member == "content.xml" else _xlsx_extent
            check_size(origin, *extent(archive.read(member)))


def _xlsx_extent(xml: bytes) -> tuple[int, int]:
    places = re.findall(rb'<c r="([A-Z]+)(\d+)"', xml)
    letters = max({column for column, _ in places}, key=lambda column: (len(column), column), default=b"")
    width = sum((letter - 64) * 26**n for n, letter in enumerate(reversed(letters)))
    return max((int(row) for _, row in places), default=0), width


def _ods_extent(xml: bytes) -> tuple[int, int]:
    """Cells have no addresses here: each follows the one before, and may stand for many."""
    row = column = height = width = 0
    for tag, attributes in re.findall(rb"<table:(?:covered-)?table(|-row|-cell)([\s/][^>]*)?>", xml):
        count = int(found[1]) if (found := re.search(rb'-repeated="(\d+)"', attributes)) else 1
        if tag == b"-cell":
            column += count
        else:
            row, column = row + count if tag else 0, 0
        if b"value-type" in attributes:
            height, width = max(height, row), max(width, column)
    return height, width
