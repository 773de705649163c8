"""A download as clean bars. Unlike a file, the user cannot mend it, and its last bar may still be growing."""

from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from btdqn.errors import DownloadError, flag
from btdqn.feeds.calendars.freshness import bar_ends
from btdqn.feeds.clock import parse_interval, size_name, time_name
from btdqn.feeds.files.cells import from_frame
from btdqn.feeds.files.reader import read_table
from btdqn.feeds.files.validation import GROSS, excess_of, too_many
from btdqn.feeds.options import Options
from btdqn.feeds.record import Asset
from btdqn.feeds.vocabulary import PRICES


class Download(NamedTuple):
    venue: str
    symbol: str
    bars: pd.DataFrame  # as the venue gives them
    size: pd.Timedelta  # of those, which divides the interval that was asked for
    finished: pd.Timestamp  # every one that opens before this is there
    notes: list[str]
    outage: str | None  # why the cache had to stand in for the latest bars

    def read(self, options: Options) -> Asset:
        """Bars of the options' interval."""
        size = parse_interval(options.interval or "1d")
        usable, notes = self._usable()
        table = from_frame(usable, f"{self.venue}:{self.symbol}", self.symbol.upper())
        table.notes += [*self.notes, *notes]
        if size == self.size:
            asset = read_table(table, options)[0]
        else:
            # An exchange's days are those of UTC, whether it gives them or they are joined.
            zone = options.tz if self.venue == "yahoo" else None
            asset = self._whole(read_table(table, replace(options, start=None, end=None, tz=zone))[0], size, options)
        return asset.updated(outage=self.outage)

    def closes(self, adjust: bool) -> pd.Series:
        """Also negative ones, as of a yield. A 0 stands for none."""
        closes = self.bars.rename(columns=str.lower)["adj close" if adjust and self.venue == "yahoo" else "close"]
        return closes[closes != 0]

    def _usable(self) -> tuple[pd.DataFrame, list[str]]:
        """The reader fills in Yahoo's opens, highs and lows of 0, and refuses a flaw that many bars have."""
        prices = self.bars.rename(columns=str.lower)[list(PRICES)]
        slips = {
            "a negative price": (prices < 0).any(axis=1),
            "an open or close far outside their range": excess_of(*prices.where(prices > 0).to_numpy().T) > GROSS,
        }
        found = pd.DataFrame(
            {flaw: rows for flaw, rows in slips.items() if rows.sum() <= too_many(len(rows))}, prices.index
        )
        found["a price of 0"] = (prices[["close"] if self.venue == "yahoo" else list(PRICES)] == 0).any(axis=1)
        notes = [
            f"Bars with {flaw} were left out: {rows.sum():,}, first on {time_name(rows.idxmax().tz_localize(None))}."
            for flaw, rows in found.items()
            if rows.any()
        ]
        return self.bars[~found.any(axis=1)], notes

    def _whole(self, asset: Asset, size: pd.Timedelta, options: Options) -> Asset:
        """Those that begin in the options' span and have all their parts."""
        joined, reading = asset
        ends = bar_ends(joined.index, size)
        whole = ends.tz_localize(None) <= self.finished.tz_localize(None)
        # A market that rests is done with a week on Friday.
        whole[-1] |= self.venue == "yahoo" and not reading.unfinished
        first, stop = options.span(joined.index.tz)
        whole &= True if first is None else joined.index >= first
        whole &= True if stop is None else joined.index < stop
        if not whole.any() or len(self.bars) < 2:  # of one bar, the reader cannot tell that it is only a part
            raise DownloadError(
                f"{self.venue} has no whole {size_name(size)} bar of {self.symbol} in that period. Give an earlier "
                f"{flag('start')}, or a shorter {flag('interval')}."
            )
        return Asset(joined[whole], replace(reading, unfinished=None))
