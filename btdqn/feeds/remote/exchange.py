"""Bars from any ccxt exchange, page by page."""

import difflib
from collections.abc import Iterator
from functools import partial

import ccxt
import pandas as pd

from btdqn.errors import DownloadError
from btdqn.feeds.remote.retries import ATTEMPTS, persist
from btdqn.feeds.vocabulary import COLUMNS, PRICES

KEPT_BARS = {"kraken": 720}  # exchanges that serve only their latest bars
SETTLING = 60_000  # ms: a bar that ended less long ago may be unfinished by the exchange's clock


class UnknownSymbol(DownloadError):
    """The exchange does not list it."""


def is_refusal(error: DownloadError) -> bool:
    """Whether the exchange answered, and has no bars of the symbol to give. Any other failure is an outage."""
    return isinstance(error, UnknownSymbol) or isinstance(error.__cause__, ccxt.ExchangeError)


def connect(venue: str, symbol: str) -> ccxt.Exchange:
    """A client for public data. Nothing is sent until it is used."""
    if venue not in ccxt.exchanges:
        raise DownloadError(
            f"{venue!r} is neither yahoo, synthetic nor an exchange that ccxt knows.{_nearest(venue, ccxt.exchanges)}"
        )
    # Binance lists its futures on other hosts, which some countries cannot reach.
    spot = venue == "binance" and ":" not in symbol
    client = getattr(ccxt, venue)({"options": {"fetchMarkets": {"types": ["spot"]}}} if spot else {})
    if not client.has.get("fetchOHLCV"):
        raise DownloadError(f"{venue} serves no bars through ccxt. Use another exchange.")
    return client


def pages(
    client: ccxt.Exchange, symbol: str, timeframe: str, since: int, stop: int, attempts: int = ATTEMPTS
) -> Iterator[tuple[pd.DataFrame, int]]:
    """Yield the finished bars that open from `since` up to `stop`, a page at a time, each bar once.

    Times are Unix milliseconds, and `timeframe` is one of the exchange's, up to a week. With each page comes the time
    before which no bar is still to come. An empty reply proves nothing, so only later bars move that time past it.
    """
    ask = partial(persist, explain=partial(_explain, client), attempts=attempts)
    ask(client.load_markets)
    symbol = _listed(client, symbol)
    size, window = client.parse_timeframe(timeframe) * 1000, _window(client, symbol)
    now = client.milliseconds()
    cursor, reached, expecting = since, since, True
    while cursor < stop and cursor + size <= now:
        rows = ask(partial(client.fetch_ohlcv, symbol, timeframe, cursor, window))
        page = pd.DataFrame([row[:6] for row in rows], columns=["time", *COLUMNS], dtype=float)
        page = page[page["time"] >= cursor].drop_duplicates("time", keep="last").astype({"time": "int64"})
        page = page.set_index("time").sort_index()
        if len(page):
            last = int(page.index[-1])
            cursor = last + size
            unfinished = page.index[page.index + size > now].tolist()
            reached = min(stop, cursor if cursor + SETTLING <= now else last, *unfinished)
        elif not expecting:  # the first empty page after bars may be a hiccup, and is asked for twice
            cursor += window * size
        expecting = len(page) > 0
        yield page[(page.index < stop) & (page.index + size <= now)].dropna(subset=PRICES), reached


def _window(client: ccxt.Exchange, symbol: str) -> int:
    """How many bars one request spans. Too many would step over bars when a page is empty."""
    market, features = client.market(symbol), client.features or {}
    offered = features.get(market["type"]) or {}
    offered = offered.get(market.get("subType")) or offered
    return min((offered.get("fetchOHLCV") or {}).get("limit") or 100, 1000)


def _listed(client: ccxt.Exchange, symbol: str) -> str:
    for spelling in (symbol, symbol.upper()):
        if spelling in client.markets or spelling in client.markets_by_id:
            return spelling
    raise UnknownSymbol(f"{client.id} has no market {symbol!r}.{_nearest(symbol.upper(), client.symbols)}")


def _nearest(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word, known)
    return f" Did you mean {' or '.join(close)}?" if close else " Check the spelling."


def _explain(client: ccxt.Exchange, error: Exception) -> tuple[str, float]:
    # ccxt's classes do not follow the status: 451 is ExchangeNotAvailable, and Bybit's 403 RateLimitExceeded.
    status = getattr(getattr(error.__context__, "response", None), "status_code", None)
    if status in (403, 451):
        return f"{client.id} refuses requests from your country or network (HTTP {status}). Use another exchange.", 0
    if status in (418, 429) or isinstance(error, ccxt.RateLimitExceeded | ccxt.DDoSProtection):
        asked = str((client.last_response_headers or {}).get("Retry-After", ""))
        wait = max(int(asked), 1) if asked.isdecimal() else 4
        # Binance bans those who keep asking, and says so with 418.
        return f"{client.id} is limiting the rate of requests. Wait some minutes and run this again.", wait * (
            status != 418
        )
    if isinstance(error, ccxt.NetworkError) and status not in (400, 404):
        cause = f"HTTP {status}" if status else type(error).__name__
        return f"{client.id} cannot be reached ({cause}). Check the connection and run this again.", 1
    return f"{client.id} gave no bars: {' '.join(str(error).split())[:200]}", 0
