"""Control codes in users' text are shown as `\\x1b` and the like, so that no name can drive the terminal."""

import io
import re
import sys
from typing import Any, TextIO

# C0 but for tab and newline, DEL and C1, the marks and overrides of direction, and a file name's undecodable bytes.
_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _CODES.sub(lambda code: code[0].encode("unicode_escape").decode(), text)


class PrintableStream(io.TextIOBase):
    """Passes text on to `raw` as `printable` gives it. It has no `buffer`, by which a library could go round it."""

    def __init__(self, stream: TextIO) -> None:
        self.raw = raw_stream(stream)

    def write(self, text: str) -> int:
        self.raw.write(printable(text))
        return len(text)

    def flush(self) -> None:
        self.raw.flush()

    def close(self) -> None:
        """`raw` stays open, and is flushed by its owner."""

    def isatty(self) -> bool:
        return self.raw.isatty()

    def fileno(self) -> int:
        return self.raw.fileno()

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self.raw.encoding


def raw_stream(stream: TextIO) -> TextIO:
    """For a writer with control codes of its own, which must make its text printable itself."""
    return stream.raw if isinstance(stream, PrintableStream) else stream


def guard_streams() -> None:
    """From here on, all that this process prints, warns or logs is printable."""
    sys.stdout, sys.stderr = (stream and PrintableStream(stream) for stream in (sys.stdout, sys.stderr))


def as_csv(table: Any, path: Any = None) -> Any:
    """As a data frame's `to_csv`. A spreadsheet would run a name that starts like a formula."""
    text = table.select_dtypes(["str", "object"]).replace(r"^(?=\s*[=+\-@]|[\t\r])", "'", regex=True)
    return table.assign(**text).to_csv(path, index=False, lineterminator=None if path else "\n")
