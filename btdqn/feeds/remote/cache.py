"""Downloaded bars on disk, with the spans of time that they are known to cover."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
import pyarrow as pa

from btdqn.errors import BtdqnWarning, StorageError
from btdqn.rl_core.market.spans import merge_spans
from btdqn.storage import cache_folder, check_format, replacing

FORMAT = 2
Span = tuple[int, int]  # Unix milliseconds, the end excluded
_MOST_HOLES = 20  # that are asked for again: a thin market has thousands, each a minute without trades
# A hole that is still empty waits an hour, or ten times its age. So it is asked for five times in its first year.
_FIRST_WAIT, _PATIENCE = 3_600_000, 10
_STORED = ("spans", "stale", "holes", "market", "shifted", "compared", "closing")


@dataclass
class Cache:
    path: Path
    bars: pd.DataFrame = field(default_factory=pd.DataFrame)  # indexed by Unix milliseconds
    spans: list[Span] = field(default_factory=list)
    stale: list[Span] = field(default_factory=list)  # covered, but perhaps by unfinished bars
    holes: list[list[int]] = field(default_factory=list)  # each one's span, when it was found, and when it is due
    market: str = ""  # an exchange's: ccxt's symbol for what was downloaded
    shifted: bool = False  # an exchange's: its bars of this size follow another clock than UTC
    compared: int = 0  # Yahoo's: when all of it was last downloaded
    closing: int = 0  # Yahoo's: how long after its stamp the last bar ended
    format: int = FORMAT  # of the file that was read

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
        cache = cls(path, **{name: stored[name] for name in (*_STORED, "format") if name in stored})
        cache.spans, cache.stale = merge_spans(cache.spans), merge_spans(cache.stale)
        if cache.spans:  # a later bar may have been unfinished
            cache.bars = bars[bars.index < cache.spans[-1][1]]
        return cache

    def missing(self, span: Span) -> list[Span]:
        """The parts of a span that are not covered."""
        return _without(span, self.spans)

    def doubted(self, span: Span, size: int, now: int) -> list[Span]:
        """The covered parts of a span that are stale, or are holes between bars of `size` and due to be asked for."""
        waiting = merge_spans((first, stop) for first, stop, _, due in self.holes if now < due)
        holes = [hole for hole in self._holes(span, size) if _without(hole, waiting)]
        return merge_spans([*holes, *_within(span, self.stale)])

    def _holes(self, span: Span, size: int) -> list[Span]:
        """The longest."""
        holes: list[Span] = []
        for first, stop in _within(span, self.spans):
            times = self.between(first, stop).index.to_numpy("int64")
            starts, stops = np.append(first, times + size), np.append(times, stop)
            holes += map(tuple, np.column_stack([starts, stops])[stops - starts >= size].tolist())
        return sorted(holes, key=lambda hole: hole[0] - hole[1])[:_MOST_HOLES]

    def mark_asked(self, span: Span, size: int, now: int) -> None:
        """Record that a span is no longer stale, and put off asking for its holes."""
        self.stale = [part for stale in self.stale for part in _without(stale, [span])]
        for first, stop in self._holes(span, size):
            earlier = [hole for hole in self.holes if hole[0] < stop and first < hole[1]]
            found = min((hole[2] for hole in earlier), default=now)
            self.holes = [hole for hole in self.holes if hole not in earlier]
            self.holes.append([first, stop, found, now + max(_FIRST_WAIT, _PATIENCE * (now - found))])

    def between(self, first: int, stop: int) -> pd.DataFrame:
        return self.bars[(self.bars.index >= first) & (self.bars.index < stop)]

    def add(self, bars: pd.DataFrame, span: Span) -> None:
        """Take in bars, over any of the same times, and count `span` as covered."""
        joined = pd.concat([self.bars, bars]) if len(self.bars) else bars
        self.bars = joined[~joined.index.duplicated(keep="last")].sort_index()
        if span[0] < span[1]:
            self.spans = merge_spans([*self.spans, span])

    def save(self) -> None:
        """The file is replaced whole."""
        stored = self.bars.copy(deep=False)
        stored.attrs = {"format": FORMAT, **{name: getattr(self, name) for name in _STORED}}
        try:
            with replacing(self.path) as scratch:
                stored.to_parquet(scratch)
        except StorageError:  # as under a read-only home, where the bars can still be used
            advice = "so these bars are not cached. Set BTDQN_CACHE to a folder that you can write to."
            warnings.warn(f"Cannot write to {cache_folder()}, {advice}", BtdqnWarning, stacklevel=1)


def _without(span: Span, spans: list[Span]) -> list[Span]:
    edges = [span[0], *(edge for other in spans for edge in other), span[1]]
    return _within(span, zip(edges[::2], edges[1::2], strict=True))


def _within(span: Span, spans: Iterable[Span]) -> list[Span]:
    cut = ((max(first, span[0]), min(stop, span[1])) for first, stop in spans)
    return [(first, stop) for first, stop in cut if first < stop]
