"""Bars from any ccxt exchange, page by page. Times are Unix milliseconds."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import ccxt
import pandas as pd

from btdqn.errors import flag
from btdqn.feeds.clock import DAY_MS
from btdqn.feeds.remote import clients
from btdqn.feeds.remote.cache import Cache, Span
from btdqn.feeds.remote.history import ShiftedBars, length
from btdqn.feeds.remote.retries import ATTEMPTS, persist
from btdqn.feeds.vocabulary import COLUMNS, PRICES
from btdqn.progress import Progress

_SAVE_EVERY = 20  # seconds
_MARGIN = 10  # bars short of the oldest on offer, since the exchange counts by its own clock
_HOUR = 3_600_000


class ExchangeHistory:
    """A `History`."""

    def __init__(self, client: ccxt.Exchange, symbol: str, timeframe: str) -> None:
        self.client, self.symbol, self.timeframe, self.size = client, symbol, timeframe, length(timeframe)
        self.limits, self.rest = clients.limits(client), self.size
        self.kept, self.limit = (
            self.limits.kept * self.size,
            f"{client.id} serves only its latest {self.limits.kept:,} bars",
        )
        # Where ccxt prefers contracts, a file of format 1 under a name like BTCUSDT holds the contract's bars.
        ambiguous = "/" not in symbol and client.has.get("spot") and client.options.get("defaultType", "spot") != "spot"
        folder = "-".join(filter(None, [client.id, clients.network(client)]))
        self.cache = cache = Cache.open(folder, symbol.upper() + ".spot" * bool(ambiguous), timeframe)
        if cache.format == 1:  # it took the latest bar for finished after a minute, and bars on any clock
            cache.stale = cache.spans if self.limits.lag > clients.Limits().lag else []
            cache.shifted = _are_shifted(cache.bars, self.size)
        if cache.shifted:
            raise _shifted(client, timeframe)

    @property
    def notes(self) -> list[str]:
        return clients.remarks(self.client, self.symbol, self.cache.market)

    def doubted(self, span: Span, now: int) -> list[Span]:
        return self.cache.doubted(span, self.size, now)

    def update(self, spans: list[Span], now: int, attempts: int, progress: Progress | None) -> int:
        cache, done, total = self.cache, 0, sum(self._count(*span) for span in spans)
        cache.market = market(self.client, cache.market or self.symbol, attempts)
        try:
            for first, stop in spans:
                again = not cache.missing((first, stop))
                for reached in self._fill(first, stop, attempts):
                    if progress:
                        progress(done + self._count(first, reached), total)
                if again:
                    cache.mark_asked((first, stop), self.size, now)
                elif len(cache.bars) and first < cache.bars.index[0]:  # most symbols have a time before their listing
                    cache.mark_asked((first, int(cache.bars.index[0])), self.size, now)
                done += self._count(first, stop)
        except ShiftedBars:
            cache.shifted = True
            raise
        finally:
            if cache.spans or cache.shifted:
                cache.save()
        if progress:
            progress(total, total)
        return (now - self.limits.lag) // self.size * self.size

    def _count(self, first: int, stop: int) -> int:
        return -((first - stop) // self.size)

    def _fill(self, first: int, stop: int, attempts: int) -> Iterator[int]:
        """Yield how far it is after each page."""
        unsaved, reached, saved_at = [], first, time.monotonic()
        # Any exchange may fall behind, so for a day the latest bar is asked for again until a later one shows.
        found = pages(self.client, self.cache.market, self.timeframe, first, stop, attempts, lag=DAY_MS)
        try:
            for page, reached in found:
                unsaved.append(page)
                if time.monotonic() - saved_at > _SAVE_EVERY and reached > first:  # a killed process runs no finally
                    self.cache.add(pd.concat(unsaved), (first, reached))
                    self.cache.save()
                    unsaved, saved_at = [], time.monotonic()
                yield reached
        finally:
            if unsaved:
                self.cache.add(pd.concat(unsaved), (first, reached))


def market(client: ccxt.Exchange, symbol: str, attempts: int) -> str:
    """ccxt's symbol for what a source names. The first call of a client downloads the exchange's list."""
    persist(client.load_markets, partial(clients.explain, client), attempts)
    return clients.listed(client, symbol)


def pages(
    client: ccxt.Exchange, symbol: str, timeframe: str, since: int, stop: int, attempts: int = ATTEMPTS, lag: int = 0
) -> Iterator[tuple[pd.DataFrame, int]]:
    """Yield the bars that open from `since` up to `stop` and have ended by the clock, a page at a time, each bar once.

    `timeframe` is one of the exchange's, up to a day. With each page comes the time before which no bar is still to
    come or to change. An empty reply proves nothing, so only later bars move that time past it. The latest bar may
    change for `lag` after its end, by default the exchange's own.
    """
    symbol, size, limits = market(client, symbol, attempts), length(timeframe), clients.limits(client)
    window, now, reached = _window(client, symbol, size), client.milliseconds(), since

    def ask(cursor: int) -> pd.DataFrame:
        fetch = partial(client.fetch_ohlcv, symbol, timeframe, cursor, window)
        rows = persist(fetch, partial(clients.explain, client), attempts)
        page = pd.DataFrame([row[:6] for row in rows], columns=["time", *COLUMNS], dtype=float)
        page = page[page["time"] >= cursor].drop_duplicates("time", keep="last").astype({"time": "int64"})
        return page.set_index("time").sort_index()

    oldest = (now // size - limits.kept + _MARGIN) * size if limits.refuses_older else since
    for page in _walk(ask, max(since, oldest), min(stop, now - size + 1), size, window):
        if _are_shifted(page, size):
            raise _shifted(client, timeframe)
        if len(page):
            last, unfinished = int(page.index[-1]), page.index[page.index + size > now].tolist()
            reached = min(stop, last + size if last + size + (lag or limits.lag) <= now else last, *unfinished)
        yield page[(page.index < stop) & (page.index + size <= now)].dropna(subset=PRICES), reached


def _walk(ask: Callable[[int], pd.DataFrame], since: int, stop: int, size: int, window: int) -> Iterator[pd.DataFrame]:
    """The pages from `since` on, in order. One may be empty by accident, or span fewer bars than `window`."""
    cursor = settled = since  # what lies before `settled` is not asked for again
    went_back = False
    while cursor < stop:
        # Years before a listing are asked for once. A live feed soon asks for the latest bar again by itself.
        expecting = cursor == settled or went_back or cursor + window * size >= stop
        tries = 2 if cursor + size >= stop else ATTEMPTS if expecting else 1
        page = ask(cursor)
        while page.empty and (tries := tries - 1):
            page = ask(cursor)
        if page.empty:
            settled, cursor = cursor + size if went_back else settled, cursor + window * size
        elif cursor > settled and page.index[0] < cursor + size:
            # Bars from the very start of a page, after an empty one: go back to a page that overlaps this.
            cursor, went_back = max(settled, cursor - max(len(page) - 1, 1) * size), True
            continue
        else:
            cursor = settled = int(page.index[-1]) + size
        went_back = False
        yield page


def _window(client: ccxt.Exchange, symbol: str, size: int) -> int:
    """How many bars one request spans. Too many would step over bars when a page is empty."""
    listing, limits = client.market(symbol), clients.limits(client)
    offered = (client.features or {}).get(listing["type"]) or {}
    offered = offered.get(listing.get("subType")) or offered
    window = min((offered.get("fetchOHLCV") or {}).get("limit") or 100, limits.page_bars)
    days = limits.contract_page_days if listing["contract"] else 0
    return min(window, days * DAY_MS // size) if days else window


def _are_shifted(bars: pd.DataFrame, size: int) -> bool:
    """As HTX's days are, which begin at midnight in Beijing. Shorter bars stray now and then, after an outage."""
    return size > _HOUR and len(bars) > 0 and bool((bars.index % size != 0).all())


def _shifted(client: ccxt.Exchange, timeframe: str) -> ShiftedBars:
    return ShiftedBars(f"{client.id}'s {timeframe} bars do not follow UTC. Give a shorter {flag('interval')}.")
