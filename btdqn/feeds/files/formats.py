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

import pyarrow as pa

from btdqn.errors import DataError, SettingsError, flag
from btdqn.feeds.files.cells import (
    MAX_BYTES,
    MAX_OBJECT_BYTES,
    Table,
    check_assets,
    check_bytes,
    check_size,
    from_frame,
)
from btdqn.feeds.files.parsers.delimited import read_text
from btdqn.feeds.files.parsers.nested import find_frames
from btdqn.feeds.files.parsers.sheets import ZIP, is_workbook, read_sheets
from btdqn.feeds.vocabulary import has_close

_JSON, _ARROW = (".json", ".jsonl", ".ndjson"), (".parquet", ".pq", ".feather", ".arrow")
_PACKED = (".zip", ".gz", ".bz2", ".xz")
SUFFIXES = (".csv", ".tsv", ".txt", *_JSON, *_ARROW, ".xlsx", ".xlsm", ".xls", ".ods", *_PACKED)
# By the bytes that such a file begins with.
_PACKINGS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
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
    """The tables in a file: one, unless it has several sheets or JSON keys with prices.

    The content tells the format before the name does: vendors send text as .xls, and people save workbooks as .csv.
    """
    try:
        inner, data = _unpack(path)
        if not data:
            raise DataError(f"{path} is empty. Export or download it again.")
        if is_workbook(data):
            return read_sheets(data, str(path), inner.stem)
        if data.startswith((b"PAR1", b"ARROW1")) or inner.suffix.lower() in _ARROW:
            return [_arrow(data, str(path), inner.stem)]
        text = _decode(data, str(path), encoding)
        if inner.suffix.lower() in _JSON or re.match(r'\s*(\{\s*"|\[\s*[\[{])', text):
            return _json(text, str(path), inner)
        return [read_text(text, str(path), inner.stem)]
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
    inner = path.with_suffix("") if path.suffix.lower() in _PACKED else PurePath(path)
    check_bytes(path, path.stat().st_size, _limit(inner))
    data = path.read_bytes() if path.is_file() else _read(path.open("rb"), path, inner)  # a pipe states no size
    if data.startswith(ZIP) and not is_workbook(data):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = [m for m in archive.infolist() if not re.search(r"(^|/)(\.|__MACOSX|$)", m.filename)]
            if len(members) != 1:
                raise DataError(f"{path} holds {len(members)} files, not one. Unpack it and name those that you want.")
            inner = PurePath(members[0].filename)
            check_bytes(path, members[0].file_size, _limit(inner))
            return inner, _read(archive.open(members[0]), path, inner)
    for signature, unpacking in _PACKINGS.items():
        if data.startswith(signature):
            return inner, _read(unpacking(io.BytesIO(data)), path, inner)
    return inner, data


def _read(stream: IO[bytes], path: Path, inner: PurePath) -> bytes:
    with stream:
        data = stream.read(_limit(inner) + 1)
    check_bytes(path, len(data), _limit(inner))
    return data


def _limit(path: PurePath) -> int:
    return MAX_OBJECT_BYTES if path.suffix.lower() in _JSON else MAX_BYTES


def _decode(data: bytes, origin: str, encoding: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except LookupError:
        raise SettingsError(f"{flag('encoding')} {encoding!r} is not an encoding like utf-16 or cp1252.") from None
    except UnicodeError:
        raise DataError(
            f"{origin} is not {encoding.upper().removesuffix('-SIG')} text. Save it as CSV UTF-8, or give its "
            f"{flag('encoding')}, such as cp1252 (Western), cp1251 (Cyrillic), gbk (Chinese), cp932 (Japanese), "
            "cp949 (Korean) or utf-16."
        ) from None


def _json(text: str, origin: str, path: PurePath) -> list[Table]:
    check_bytes(origin, len(text), MAX_OBJECT_BYTES)
    lines = path.suffix.lower() in (".jsonl", ".ndjson") or re.match(r"\{.*\}\n\{|\[.*\]\n\[", text[:10_000])
    document = [json.loads(line) for line in text.split("\n") if line.strip()] if lines else json.loads(text)
    frames = find_frames(document) if isinstance(document, dict | list) else []
    frames = [(key, frame) for key, frame in frames if has_close([*map(str, frame)])] or frames
    if not frames:
        raise DataError(f"{origin} has no table of prices. It needs rows like [time, open, high, low, close, volume].")
    if len(frames) == 1:
        return [from_frame(frames[0][1], origin, path.stem)]
    return [from_frame(frame, f"{origin}, {key}", key) for key, frame in frames]


def _arrow(data: bytes, origin: str, name: str) -> Table:
    from pyarrow import dataset

    kind = dataset.ParquetFileFormat() if data.startswith(b"PAR1") else dataset.IpcFileFormat()
    content = kind.make_fragment(pa.py_buffer(data))
    check_size(origin, content.count_rows(), len(content.physical_schema))
    table = content.to_table()
    table.validate(full=True)
    return from_frame(table.to_pandas(), origin, name)
