"""A ccxt client: making one, what its exchange really serves, and what its errors mean."""

import difflib
import math
import re
import time
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

import ccxt

from btdqn.errors import DownloadError
from btdqn.feeds.remote.retries import RATE_WAIT, Failure, Unavailable


class Limits(NamedTuple):
    """What ccxt does not say of an exchange."""

    kept: int = 0  # it serves only this many of its latest bars
    refuses_older: bool = False  # with an error, where others begin later than asked
    lag: int = 60_000  # ms after its end for which the latest bar may still change; a minute allows for the clocks
    page_bars: int = 1000  # in one request
    contract_page_days: int = 0


_LAGGING = Limits(lag=600_000)  # users saw candles up to 7 minutes behind on Coinbase, and up to 10 on Phemex
_LIMITS = {
    "bitget": Limits(page_bars=100, contract_page_days=90),  # asked for more, ccxt cuts a part off the span
    "coinbase": _LAGGING,
    "coinbaseexchange": _LAGGING,
    "gate": Limits(kept=10_000, refuses_older=True),
    "hyperliquid": Limits(kept=5000),
    "kraken": Limits(kept=720),
    "phemex": _LAGGING,
}
_BANS = {403: 600, 418: 120}  # seconds, where none are named: the shortest bans of Bybit and of Binance


class UnknownSymbol(DownloadError):
    """The exchange does not list it."""


class Clients:
    """One for all of an exchange's symbols, since a client keeps to the rate limit only by itself."""

    def __init__(self) -> None:
        self._made: dict[tuple[str, bool], ccxt.Exchange] = {}

    def of(self, venue: str, symbol: str) -> ccxt.Exchange:
        """A client for public data. Nothing is sent until it is used."""
        if venue not in ccxt.exchanges:
            nearest = _nearest(venue, ccxt.exchanges)
            raise DownloadError(f"{venue!r} is neither yahoo, synthetic nor an exchange that ccxt knows.{nearest}")
        # Binance lists its futures on other hosts, which some countries cannot reach.
        spot = venue == "binance" and ":" not in symbol
        if (venue, spot) not in self._made:
            self._made[venue, spot] = getattr(ccxt, venue)(
                {"options": {"fetchMarkets": {"types": ["spot"]}}} if spot else {}
            )
        if not self._made[venue, spot].has.get("fetchOHLCV"):
            raise DownloadError(f"{venue} serves no bars through ccxt. Use another exchange.")
        return self._made[venue, spot]


def limits(client: ccxt.Exchange) -> Limits:
    """A regional branch, such as gateeu, is a subclass."""
    return next((_LIMITS[kind.__name__] for kind in type(client).__mro__ if kind.__name__ in _LIMITS), Limits())


def network(client: ccxt.Exchange) -> str:
    """The test system from which the client gets its prices, if any: sandbox or demo."""
    if client.options.get("enableDemoTrading"):
        return "demo"
    by_hand = client.urls["api"] == client.urls.get("test") != client.describe()["urls"]["api"]
    return "sandbox" if client.isSandboxModeEnabled or client.options.get("sandboxMode") or by_hand else ""


def sizes(client: ccxt.Exchange, symbol: str) -> list[str]:
    """The bar sizes of a symbol's kind of market. `timeframes` has those of any kind."""
    options = client.options.get("fetchOHLCV")
    by_kind = client.options.get("timeframes") or (isinstance(options, dict) and options.get("timeframes")) or {}
    contracts = ["swap", "future", "contract"]
    kinds = contracts if ":" in symbol else ["spot"] if "/" in symbol else ["spot", *contracts]
    tables = [by_kind[kind] for kind in kinds if kind in by_kind]
    return [name for name in client.timeframes or () if all(table.get(name) for table in tables)]


def listed(client: ccxt.Exchange, symbol: str) -> str:
    """ccxt's symbol for a market. The exchange's own name may be that of several, and then means the spot market."""
    for spelling in (symbol, symbol.upper()):
        if spelling in client.markets:
            return spelling
        if markets := client.markets_by_id.get(spelling):
            return max(markets, key=lambda market: bool(market["spot"]))["symbol"]
    raise UnknownSymbol(f"{client.id} has no market {symbol!r}.{_nearest(symbol.upper(), client.symbols)}")


def remarks(client: ccxt.Exchange, symbol: str, market: str) -> list[str]:
    """Where the bars are not those that the source's name suggests. `market` is as `listed` gives it."""
    found = [f"These are the prices of {client.id}'s {system}, not real ones."] if (system := network(client)) else []
    if ":" in market and ":" not in symbol:
        found.append(f"{client.id} has no spot market {symbol}, so these are the prices of the contract {market}.")
    return found


def _nearest(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word, known)
    return f" Did you mean {' or '.join(close)}?" if close else " Check the spelling."


def is_refusal(error: DownloadError) -> bool:
    """Whether the exchange answered, and has no bars of the symbol to give. Any other failure is an outage."""
    answered = isinstance(error.__cause__, ccxt.ExchangeError) and not isinstance(error, Unavailable)
    return answered or isinstance(error, UnknownSymbol)


def explain(client: ccxt.Exchange, error: Exception) -> Failure:
    # ccxt's classes do not follow the status: 451 is ExchangeNotAvailable, and 524 a bare ExchangeError.
    response = getattr(error.__context__, "response", None)
    status, body = (0, "") if response is None else (response.status_code, response.text.lower())
    if status == 451 or (status == 403 and re.search("country|region|location", body)):
        message = f"{client.id} refuses requests from your country or network (HTTP {status}). Use another exchange."
        return Failure(message, outage=True)
    limited = status in (*_BANS, 429) or isinstance(error, ccxt.RateLimitExceeded | ccxt.DDoSProtection)
    headers = (client.last_response_headers or {}) if limited or status else {}
    hold = _seconds(headers.get("Retry-After", ""))
    if limited:
        return _rate_limit(client.id, status, body, hold or _BANS.get(status, RATE_WAIT))
    if status >= 500 or (isinstance(error, ccxt.NetworkError) and status not in (400, 404)):
        cause = f"HTTP {status}" if status else type(error).__name__
        message = f"{client.id} cannot be reached ({cause}). Check the connection and run this again."
        return Failure(message, wait=1, outage=True, hold=hold)
    # Exchanges report their own faults under any status, and ccxt has no class for some, such as Bybit's 10016.
    said, unclassified = " ".join(str(error).split())[:200], type(error) is ccxt.ExchangeError
    failed = isinstance(error, ccxt.OperationFailed) and type(error) is not ccxt.ExchangeNotAvailable
    if failed or (unclassified and re.search("(?i)server|service|internal|system|try again", said)):
        message = f"{client.id} has a fault of its own. Run this again later. It says: {said}"
        return Failure(message, wait=1, outage=True, hold=hold)
    return Failure(f"{client.id} gave no bars: {said}", wait=int(unclassified and status < 400))


def _rate_limit(venue: str, status: int, body: str, hold: float) -> Failure:
    advice = f"Wait {f'{math.ceil(hold / 60):,}' if hold > 60 else 'some'} minutes and run this again."
    if status not in _BANS:
        return Failure(f"{venue} is limiting the rate of requests. {advice}", wait=hold, outage=True, hold=hold)
    blocked = ", or blocks your country or network" * (status == 403 and "frequent" not in body)
    message = f"{venue} has banned your address for too many requests{blocked} (HTTP {status}). {advice}"
    return Failure(message, outage=True, hold=hold)  # asking during a ban lengthens it


def _seconds(retry_after: str) -> float:
    """The header holds a number of seconds, or a date."""
    if retry_after.isdecimal():
        return int(retry_after)
    return max(mktime_tz(date) - time.time(), 0) if (date := parsedate_tz(retry_after)) else 0
