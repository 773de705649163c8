"""Files of each format as tables, within the size limits."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from btdqn.errors import DataError, SettingsError
from btdqn.feeds.files.cells import MAX_BYTES, Table, check_assets, check_size, from_frame
from btdqn.feeds.files.delimited import read_text
from btdqn.feeds.files.header import TOP_ROWS, find_header
from btdqn.feeds.files.nested import find_frames
from btdqn.feeds.vocabulary import has_close

MAX_OBJECT_BYTES = MAX_BYTES // 4  # JSON and sheets become Python objects, many times their size
_PACKINGS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# What the libraries raise for a damaged file. RuntimeError: a zip with a password, or JSON nested too deeply.
_DAMAGE = (
    *(OSError, EOFError, ValueError, TypeError, KeyError, AttributeError, OverflowError, RuntimeError),
    *(csv.Error, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException),
)


def price_files(path: Path) -> list[Path]:
    """A file, or those in a folder that are named like price files."""
    if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        return [path]
    files = sorted(file for file in path.glob("[!.~]*") if file.suffix.lower() in SUFFIXES and file.is_file())
    if not files:
        raise DataError(f"The folder {path} has no price files. Their names end in one of {', '.join(SUFFIXES)}.")
    check_assets(str(path), len(files))
    return files


def read_file(path: Path, encoding: str) -> list[Table]:
    """The tables in a file: one, unless it has several sheets or JSON keys with prices."""
    try:
        inner, data = _unpack(path)
        if not data:
            raise DataError(f"{path} is empty. Export or download it again.")
        return _FORMATS.get(inner.suffix.lower(), _text)(data, str(path), inner, encoding)
    except FileNotFoundError:
        raise DataError(
            f"There is no file {path}. Give a file, or a source like yahoo:AAPL or binance:BTC/USDT."
        ) from None
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0][:200]
        raise DataError(
            f"{path} cannot be read: {cause}. Check that it is a whole file of the kind its name says."
        ) from error


def _unpack(path: Path) -> tuple[PurePath, bytes]:
    suffix = path.suffix.lower()
    _check_bytes(path, path.stat().st_size, _limit(path))
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if not re.search(r"(^|/)(\.|__MACOSX|$)", m.filename)]
            if len(members) != 1:
                raise DataError(f"{path} holds {len(members)} files, not one. Unpack it and name those that you want.")
            inner = PurePath(members[0].filename)
            _check_bytes(path, members[0].file_size, _limit(inner))
            return inner, _read(archive.open(members[0]), path, inner)
    inner = path.with_suffix("") if suffix in _PACKINGS else path
    return inner, _read(_PACKINGS.get(suffix, open)(path, "rb"), path, inner)


def _read(stream: IO[bytes], path: Path, inner: PurePath) -> bytes:
    with stream:
        data = stream.read(_limit(inner) + 1)
    _check_bytes(path, len(data), _limit(inner))
    return data


def _limit(path: PurePath) -> int:
    return MAX_OBJECT_BYTES if _FORMATS.get(path.suffix.lower()) in (_json, _sheets) else MAX_BYTES


def _check_bytes(origin: object, size: int, limit: int) -> None:
    if size > limit:
        raise DataError(
            f"{origin} is over the limit of {limit >> 20} MB unpacked. Keep a shorter period or longer bars."
        )


def _decode(data: bytes, encoding: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace").read()
    except LookupError:
        raise SettingsError(f"--encoding (encoding=) {encoding!r} is not an encoding like utf-16 or cp1252.") from None


def _text(data: bytes, origin: str, path: PurePath, encoding: str) -> list[Table]:
    return [read_text(_decode(data, encoding), origin, path.stem)]


def _json(data: bytes, origin: str, path: PurePath, encoding: str) -> list[Table]:
    text = _decode(data, encoding)
    lines = path.suffix.lower() != ".json" or re.match(r"\{.*\}\n\{", text[:10_000])
    document = [json.loads(line) for line in text.split("\n") if line.strip()] if lines else json.loads(text)
    frames = find_frames(document) if isinstance(document, dict | list) else []
    frames = [(key, frame) for key, frame in frames if has_close([*map(str, frame)])] or frames
    if not frames:
        raise DataError(f"{origin} has no table of prices. It needs rows like [time, open, high, low, close, volume].")
    if len(frames) == 1:
        return [from_frame(frames[0][1], origin, path.stem)]
    return [from_frame(frame, f"{origin}, {key}", key) for key, frame in frames]


def _arrow(data: bytes, origin: str, path: PurePath, encoding: str) -> list[Table]:
    from pyarrow import dataset

    kind = dataset.ParquetFileFormat() if data.startswith(b"PAR1") else dataset.IpcFileFormat()
    content = kind.make_fragment(pa.py_buffer(data))
    check_size(origin, content.count_rows(), len(content.physical_schema))
    table = content.to_table()
    table.validate(full=True)
    return [from_frame(table.to_pandas(), origin, path.stem)]


def _sheets(data: bytes, origin: str, path: PurePath, encoding: str) -> list[Table]:
    from python_calamine import CalamineError

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        _check_bytes(origin, sum(member.file_size for member in archive.infolist()), MAX_OBJECT_BYTES)
        for member in archive.namelist():  # one stray cell far away makes the whole rectangle up to it
            if places := re.findall(rb'<c r="([A-Z]+)(\d+)"', archive.read(member)):
                letters = max({column for column, _ in places}, key=lambda column: (len(column), column))
                width = sum((letter - 64) * 26**n for n, letter in enumerate(reversed(letters)))
                check_size(origin, max(int(row) for _, row in places), width)
    try:
        sheets = pd.read_excel(io.BytesIO(data), None, header=None, engine="calamine", dtype=str, na_filter=False)
    except CalamineError as error:
        raise ValueError(error) from error
    tables = []
    for sheet, grid in sheets.items():
        header = find_header([[cell.strip() for cell in row] for row in grid.head(TOP_ROWS).to_numpy().tolist()])
        cells = grid.set_axis(grid.index + 1).iloc[header.body :]
        labels = (header.labels + [""] * grid.shape[1])[: grid.shape[1]]
        tables.append(Table(f"{origin}, sheet {sheet}", str(sheet), cells, labels, header.tickers, header.title))
    tables = [table for table in tables if has_close(table.labels)] or [max(tables, key=lambda table: table.cells.size)]
    if len(tables) == 1:
        tables[0].name = path.stem
    return tables


_FORMATS = {
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], _json),
    **dict.fromkeys([".parquet", ".pq", ".feather", ".arrow"], _arrow),
    **dict.fromkeys([".xlsx", ".xlsm"], _sheets),
}
SUFFIXES = (".csv", ".tsv", ".txt", *_FORMATS, ".zip", *_PACKINGS)
