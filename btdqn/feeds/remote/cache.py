"""Downloaded bars on disk, with the spans of time that they are known to cover."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import pandas as pd
import pyarrow as pa

from btdqn.errors import BtdqnWarning, StorageError
from btdqn.rl_core.market.spans import merge_spans
from btdqn.storage import cache_folder, check_format, replacing

FORMAT = 1
Span = tuple[int, int]  # Unix milliseconds, the end excluded


@dataclass
class Cache:
    path: Path
    bars: pd.DataFrame = field(default_factory=pd.DataFrame)  # indexed by Unix milliseconds
    spans: list[Span] = field(default_factory=list)

    @classmethod
    def open(cls, venue: str, symbol: str, timeframe: str) -> "Cache":
        path = cache_folder() / venue / f"{quote(symbol, safe='')[:200]}-{timeframe}.parquet"
        try:
            bars = pd.read_parquet(path)
        except (FileNotFoundError, NotADirectoryError):
            return cls(path)
        except (OSError, ValueError, pa.ArrowException) as error:
            raise StorageError(f"The cache file {path} cannot be read. Delete it to download again.") from error
        stored, bars.attrs = bars.attrs, {}
        check_format(stored.get("format"), FORMAT, path)
        return cls(path, bars, [(first, stop) for first, stop in stored["spans"]])

    def missing(self, first: int, stop: int) -> list[Span]:
        """The parts of a span that are not covered."""
        edges = [first, *(edge for span in self.spans for edge in span), stop]
        between = ((max(a, first), min(b, stop)) for a, b in zip(edges[::2], edges[1::2], strict=True))
        return [(a, b) for a, b in between if a < b]

    def between(self, first: int, stop: int) -> pd.DataFrame:
        return self.bars[(self.bars.index >= first) & (self.bars.index < stop)]

    def add(self, bars: pd.DataFrame, span: Span) -> None:
        """Store `bars` as all that there are in `span`. The file is replaced whole."""
        joined = pd.concat([self.bars, bars]) if len(self.bars) else bars
        self.bars = joined[~joined.index.duplicated(keep="last")].sort_index()
        self.spans = merge_spans([*self.spans, span])
        stored = self.bars.copy(deep=False)
        stored.attrs = {"format": FORMAT, "spans": self.spans}
        try:
            with replacing(self.path) as scratch:
                stored.to_parquet(scratch)
        except StorageError:  # as under a read-only home, where the bars can still be used
            advice = "so these bars are not cached. Set BTDQN_CACHE to a folder that you can write to."
            warnings.warn(f"Cannot write to {cache_folder()}, {advice}", BtdqnWarning, stacklevel=1)
