"""A source name's bars: from the cache where it has them, and downloaded where not. Times are Unix milliseconds."""

import datetime
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from btdqn.errors import DownloadError
from btdqn.feeds.clock import DAY_MS, parse_interval
from btdqn.feeds.options import Options
from btdqn.feeds.remote.cache import Span
from btdqn.feeds.remote.cleaning import Download
from btdqn.feeds.remote.history import MILLISECOND, History, ShiftedBars, bar_start, length, timeframes
from btdqn.feeds.remote.retries import ATTEMPTS, Unavailable
from btdqn.feeds.remote.shortfalls import no_bars, shortfalls, shown

if TYPE_CHECKING:
    from btdqn.feeds.remote.clients import Clients

DEFAULT_BARS = 20_000  # how far back a download goes when no start is given
_FIRST_EXCHANGES = pd.Timestamp("2011").value // 10**6
_MOST_OUTAGES = 3  # symbols in a row: one symbol alone can make a server fail
# Yahoo states no rate limit, and yfinance keeps to none. A few symbols go at once, and the rest two a second.
_YAHOO_BURST, _YAHOO_PAUSE = 10, 0.5


class Downloader:
    """For all the sources of one call, so that together they keep to each venue's limits.

    `clients` are the user's own ccxt exchanges by name, and for "yahoo" a session for yfinance.
    """

    def __init__(self, clients: Mapping[str, Any] | None = None) -> None:
        self._own_clients = {venue.lower(): client for venue, client in (clients or {}).items()}
        self._yahoo_updates = 0
        self._outages: dict[str, list[Unavailable]] = defaultdict(list)  # by venue, since it last gave bars

    def download(self, source: str, options: Options) -> Download:
        """The finished bars in the options' span, at a size that divides their interval."""
        venue, _, symbol = source.partition(":")
        venue = venue.lower()
        symbol = symbol.strip()
        if not symbol:
            raise DownloadError(f"{venue}: names no symbol. Write a source like yahoo:AAPL or binance:BTC/USDT.")
        history, offered = self._offer(venue, symbol)
        size = parse_interval(options.interval or "1d")
        *longer, shortest = timeframes(venue, offered, size)
        for timeframe in longer:
            with suppress(ShiftedBars):
                return self._bars(venue, symbol, history(timeframe), size, options)
        return self._bars(venue, symbol, history(shortest), size, options)

    def _offer(self, venue: str, symbol: str) -> tuple[Callable[[str], History], list[str]]:
        """The symbol's history at a bar size, and the sizes. Each library takes a second to import."""
        if venue == "yahoo":
            from btdqn.feeds.remote.yahoo import DAYS_KEPT, YahooHistory

            return partial(YahooHistory, self._own_clients.get(venue), symbol), list(DAYS_KEPT)
        from btdqn.feeds.remote.clients import sizes
        from btdqn.feeds.remote.exchange import ExchangeHistory

        client = self._own_clients.get(venue) or self._clients.of(venue, symbol)
        return partial(ExchangeHistory, client, symbol), sizes(client, symbol)

    @cached_property
    def _clients(self) -> "Clients":
        from btdqn.feeds.remote.clients import Clients

        return Clients()

    def _bars(self, venue: str, symbol: str, history: History, size: pd.Timedelta, options: Options) -> Download:
        cache, step, now = history.cache, length(history.timeframe), int(time.time() * 1000)
        first, stop, to_present = _span(venue, options, size, step, now)
        missing, doubted = cache.missing((first, stop)), history.doubted((first, stop), now)
        finished = missing[0][0] if missing else stop  # every bar that opens before this is known
        # The cache can stand in if it lacks only the latest bars. If those are few, a long wait would help nobody.
        only_latest = all(span[1] == stop for span in missing) and (to_present or stop - finished < 5 * DAY_MS)
        usable = only_latest and len(cache.between(first, finished)) > 0
        attempts = 2 if usable and stop - finished < 1000 * step else ATTEMPTS
        update = partial(self._update, venue, history, now=now, attempts=attempts, progress=options.progress)
        covered, notes, outage = cache.spans, [], None
        try:
            if missing := [span for span in missing if span[0] + (cache.closing or step) <= now]:
                finished = update(missing)
        except ShiftedBars:
            raise
        except DownloadError as error:
            if cache.spans != covered:
                advice = "The bars so far are cached, and the download will resume."
                raise DownloadError(f"{error.message} {advice}") from error
            if not usable:
                raise
            notes.append(f"{error} Only cached bars were used, which end before {shown(finished, history)}.")
            outage = str(error) if isinstance(error, Unavailable) else None
        else:
            try:
                if doubted := [span for span in history.doubted((first, stop), now) if _meets(span, doubted)]:
                    update(doubted)
            except DownloadError as error:
                notes.append(f"{error} So cached bars that may be stale or incomplete were not asked for again.")

        stop = min(stop, max(finished, next((span[0] for span in cache.missing((first, stop))), stop)))
        bars = cache.between(first, stop)
        if bars.empty:
            raise no_bars(venue, symbol, history, size, (first, max(first, stop)), now)
        notes += history.notes + shortfalls(venue, symbol, history, (first, stop), now, options.start is not None)
        bars = bars.set_axis(pd.to_datetime(bars.index, unit="ms", utc=True).rename("time"))
        return Download(venue, symbol, bars, step * MILLISECOND, pd.Timestamp(stop, unit="ms"), notes, outage)

    def _update(self, venue: str, history: History, spans: list[Span], **how: Any) -> int:
        """`History.update`, unless the venue has limited the rate or is down."""
        outages = self._outages[venue]
        if outages and (outages[-1].until or len(outages) >= _MOST_OUTAGES):
            raise Unavailable(outages[-1].message)
        if venue == "yahoo":
            self._yahoo_updates += 1
            if self._yahoo_updates > _YAHOO_BURST:
                time.sleep(_YAHOO_PAUSE)
        try:
            finished = history.update(spans, **how)
        except Unavailable as error:
            outages.append(error)
            raise
        outages.clear()
        return finished


def _span(venue: str, options: Options, size: pd.Timedelta, step: int, now: int) -> tuple[int, int, bool]:
    """The first time wanted, the first one too late, and whether that is the present."""
    start, end = options.span(datetime.UTC)
    joined = step * MILLISECOND != size
    # An exchange never rests, so there the parts of the bar that holds the present are of no use yet.
    present = bar_start(now, size) if joined and venue != "yahoo" else now
    beyond = (size * 31 // 30) // MILLISECOND * joined  # for all the parts of the last bar, if it is a long month too
    stop = present if end is None else min(end.ceil("ms").value // 10**6 + beyond, present)
    if start is not None:
        return start.value // 10**6 // step * step, stop, stop == present
    first = bar_start(stop - DEFAULT_BARS * step, size)
    return first if venue == "yahoo" else max(first, _FIRST_EXCHANGES), stop, stop == present


def _meets(span: Span, spans: list[Span]) -> bool:
    return any(first < span[1] and span[0] < stop for first, stop in spans)
