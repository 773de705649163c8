"""The bars behind a page's charts, packed so that it can hold them all. `templates/unpacking.js` reads them.

A column is the differences of whole numbers, or of the bits of 32-bit floats. Their lowest bytes come first, then
the next, so that the zeros lie together for zlib. A holding is its units at the bars on which they change.
"""

import base64
import zlib
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from btdqn.reports.charts import drawing, thinning
from btdqn.reports.charts.drawing import Json, Source
from btdqn.studies.result import Result

# A value takes about 3 bytes of the page, so these come to 6 MB or so: 17 years of hours, or 12 of 500 assets' days.
MOST_BARS, MOST_CLOSES = 150_000, 1_500_000
Column = tuple[int, int, int, bool, bool]  # where it starts, its length, bytes a value, whether floats and differences


class Pack:
    """Gathers the data of a page's figures, which then refer to it."""

    def __init__(self, results: Sequence[Result], trades: pd.DataFrame | None = None) -> None:
        """Where a history has to be thinned, the bars around these `trades` of a single result are kept."""
        zones = {str(result.equity.index.tz): result.equity.index.tz for result in results}
        self.zone = next(iter(zones.values())) if len(zones) == 1 else "UTC"
        self.clock = self._zoned(results[0].equity.index)
        for result in results[1:]:
            self.clock = self.clock.union(self._zoned(result.equity.index))
        self._results, self._trades = results, trades
        self._most = MOST_BARS // max(1, len(results) // 2)  # a run has two curves of its own
        self._kept = self._around(trades, self._most)
        self._numbers = {name: number for number, name in enumerate(results[0].bars)}
        self._starts: dict[bytes, int] = {}  # so that equal columns are held once
        self._size = 0

    @cached_property
    def _wall_clock(self) -> np.ndarray:
        return drawing.wall_clock(self.clock)

    @property
    def zone_note(self) -> str:
        if self.zone:
            return f"Times are in {self.zone}."
        return "" if self._wall_clock.dtype == "datetime64[D]" else "Times are as in the data, which states no zone."

    def figure(self, figure: Json) -> Json:
        traces = [own | {"source": self._source(own["source"])} if "source" in own else own for own in figure["data"]]
        return figure | {"data": traces}

    def contents(self) -> Json:
        """What the page needs beside its figures, once they are all gathered."""
        clock = self._wall_clock
        found: Json = {"clock": self._column(clock.astype("datetime64[ms]").astype(np.int64))}
        found |= {"timeLength": len(str(clock[0])), "dark": drawing.DARK} | self._account()
        packer = zlib.compressobj(strategy=zlib.Z_RLE)  # longer matches are rare, and slow to look for
        return found | {"bytes": base64.b64encode(packer.compress(b"".join(self._starts)) + packer.flush()).decode()}

    def _account(self) -> Json:
        """All that the shares of the equity follow from."""
        if len(self._results) > 1:
            return {"assets": []}
        (result,), assets = self._results, []
        most = min(MOST_BARS, MOST_CLOSES // len(result.bars))
        for name, close in result.closes.items():
            kept = self._kept if most == self._most or len(close) <= most else self._around(self._trades, most, name)
            units = result.positions[name].to_numpy(float)
            changes = np.flatnonzero(np.diff(units, prepend=np.nan) != 0)
            held = {"rows": self._column(changes), "y": self._column(units[changes], differences=False)}
            short = name if len(name) <= 14 else f"{name[:6]}…{name[-7:]}"  # for an axis on a phone
            names = {"name": name, "label": drawing.text(name), "tick": drawing.text(short)}
            assets.append(names | {"close": self._line(close, most, kept), "units": held})
        return {"equity": self._line(result.equity, self._most, self._kept), "assets": assets}

    def _source(self, source: Source) -> Json:
        found: Json = {"kind": source.kind, "factor": source.factor, "shown": source.shown}
        found["label"] = drawing.text(source.label)
        found["assets"] = [self._numbers[name] for name in source.assets]
        if (values := source.values) is None:
            return found
        if source.kind == "line":
            return found | {
                "columns": self._line(values["y"], self._most, self._kept),
                "whole": len(values) <= self._most,
            }
        if source.kind == "bars" and len(values) > self._most:
            values = thinning.merged(values, self._most - len(self._kept), self._kept)
        return found | {"columns": self._table(values)}

    def _around(self, trades: pd.DataFrame | None, most: int, asset: str | None = None) -> np.ndarray:
        if trades is None or len(self.clock) <= most:
            return thinning.NO_ROWS
        return thinning.rows_around(trades[trades["asset"] == asset] if asset else trades, self.clock, most // 2)

    def _line(self, series: pd.Series, most: int, kept: np.ndarray) -> Json:
        return self._table(thinning.extremes(series, most - len(kept), kept).to_frame("y"))

    def _table(self, values: pd.DataFrame) -> Json:
        whole = values.index.equals(self.clock)
        rows = np.arange(len(values)) if whole else self.clock.searchsorted(self._zoned(values.index))
        return {"rows": self._column(rows)} | {key: self._column(own.to_numpy(float)) for key, own in values.items()}

    def _zoned(self, index: pd.Index) -> pd.DatetimeIndex:
        times = pd.DatetimeIndex(index)
        return times.tz_convert(self.zone) if times.tz else times.tz_localize(self.zone)

    def _column(self, values: np.ndarray, *, differences: bool = True) -> Column:
        floats = values.dtype.kind == "f"
        with np.errstate(over="ignore"):
            whole = (values.astype(np.float32).view(np.int32) if floats else values).astype(np.int64)
        whole = np.diff(whole, prepend=0) if differences else whole
        unsigned = ((whole << 1) ^ (whole >> 63)).astype("<u8")  # 0, -1, 1, -2 as 0, 1, 2, 3
        width = (int(unsigned.max(initial=0)).bit_length() + 7) // 8
        content = unsigned.view(np.uint8).reshape(-1, 8)[:, :width].T.tobytes()
        if content not in self._starts:
            self._starts[content], self._size = self._size, self._size + len(content)
        return self._starts[content], len(values), width, floats, differences
