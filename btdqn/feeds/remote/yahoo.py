"""Bars from Yahoo Finance through yfinance. Times are Unix milliseconds."""

import json
import logging
import re
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import yfinance
from yfinance.data import YfData
from yfinance.exceptions import YFDataException, YFPricesMissingError, YFRateLimitError, YFTzMissingError

from btdqn.errors import DownloadError, flag
from btdqn.feeds.clock import DAY, DAY_MS, parse_interval, time_name
from btdqn.feeds.remote.cache import Cache, Span
from btdqn.feeds.remote.history import length
from btdqn.feeds.remote.retries import RATE_WAIT, Failure, persist
from btdqn.progress import Progress

# How many days back Yahoo serves each bar size, and how many days of it in one request.
DAYS_KEPT = {"1m": 30, "2m": 60, "5m": 60, "15m": 60, "30m": 60, "1h": 730, "1d": 0}
_DAYS_AT_ONCE = {"1m": 7, "1d": 99 * 365}
_MINUTE = 60_000
_DELAY = 30 * _MINUTE  # most exchanges' quotes are 15 or 20 minutes late, and yfinance itself allows for 30
_TRUSTED = DAY_MS // 2  # since all bars were compared with Yahoo's; so a daily run always compares them
_TRADED = ["Open", "High", "Low", "Close"]
_PRICES = [*_TRADED, "Adj Close"]
_COLUMNS = [*_PRICES, "Volume"]
_OVERLAP = 3  # cached bars that a quick update asks for again, to see whether Yahoo has changed them
_SAME = 1e-5  # Yahoo's prices have single precision, and its adjusted ones differ in that digit between requests
_NEIGHBOURS = 9  # bars whose median change tells a split, which moves them all, from the correction of a few


class YahooHistory:
    """A `History`. Yahoo rescales and corrects its past bars, and the cache follows it without losing any."""

    rest = 6 * DAY_MS  # Easter makes five days, and a week of minutes that did not come makes seven

    def __init__(self, session: Any, symbol: str, timeframe: str) -> None:
        self.session, self.symbol, self.timeframe, self.size = session, symbol.upper(), timeframe, length(timeframe)
        self.kept = DAYS_KEPT[timeframe] * DAY_MS
        self.limit = f"Yahoo keeps {timeframe} bars for {DAYS_KEPT[timeframe]} days"
        self.cache, self.notes = Cache.open("yahoo", self.symbol, timeframe), list[str]()

    def doubted(self, span: Span, now: int) -> list[Span]:
        return [span] if self.cache.spans and now >= self.cache.compared + _TRUSTED else []

    def update(self, spans: list[Span], now: int, attempts: int, progress: Progress | None) -> int:
        cache, tail = self.cache, self.cache.bars.tail(_OVERLAP)
        first = min(span[0] for span in (*spans, *cache.spans))
        since = max(first, now - self.kept + 60 * _MINUTE) if self.kept else first  # an hour's margin for the clocks
        history = partial(_history, yfinance.Ticker(self.symbol, session=self.session), now=now, attempts=attempts)
        unchanged = len(tail) > 0 and cache.spans[0][0] <= since <= tail.index[0] and not self.doubted(spans[0], now)
        if unchanged:
            fresh, finished = history(self.timeframe, int(tail.index[0]))
            unchanged = np.allclose(fresh[_PRICES].reindex(tail.index), tail[_PRICES], rtol=_SAME, atol=0)
            fresh = fresh.loc[tail.index[1 % len(tail)] :]  # the first bar of a reply often lacks its volume
        if not unchanged:
            fresh, finished = history(self.timeframe, since)
            if cache.bars.index.isin(fresh.index).any():
                self._follow(fresh)
            elif len(tail):
                self._split(_split_since(tail, history("1d", int(tail.index[-1]) - self.rest)[0]))
            cache.compared = now
        cache.add(fresh[_COLUMNS], (first, int(fresh.index[-1]) + self.size))
        cache.closing = int(fresh["End"].iloc[-1] - fresh.index[-1])
        cache.save()
        if progress:
            progress(1, 1)
        return finished

    def _follow(self, fresh: pd.DataFrame) -> None:
        """Put the cached bars on the scale of fresh ones. One that Yahoo no longer has goes by the next that it has."""
        old = self.cache.bars
        shared = old.index.intersection(fresh.index)
        ratios = (fresh.loc[shared, _PRICES] / old.loc[shared, _PRICES]).replace([0, np.inf], np.nan)
        # An open is right even in a bar that was taken unfinished. A split moves every bar, unless Yahoo lists one
        # among them that it had not adjusted for.
        changes = ratios["Open"].fillna(ratios["Close"])
        splits = pd.Series(changes.quantile(0.5, interpolation="nearest"), shared)
        if fresh["Stock Splits"].any():
            splits = changes[::-1].rolling(_NEIGHBOURS, min_periods=1).quantile(0.5, interpolation="nearest")[::-1]
        dividends = ratios["Adj Close"] / ratios["Close"]
        splits, dividends = (scale.reindex(old.index).bfill().ffill().fillna(1) for scale in (splits, dividends))
        self._split(splits, dividends)
        corrected = shared[((ratios[_TRADED] / splits.iloc[0] - 1).abs() > _SAME).any(axis=1)]
        if len(corrected):
            first = time_name(pd.Timestamp(corrected[0], unit="ms"))
            self.notes.append(
                f"Yahoo has corrected cached bars of {self.symbol}: {len(corrected):,}, first at {first}."
            )
        # Yahoo ends a reply with its latest trade, as a row of its own. Later that is part of a bar.
        before = fresh.index.searchsorted(old.index, "right") - 1
        self.cache.bars = self.cache.bars[(before < 0) | (old.index - fresh.index[before] >= self.size)]

    def _split(self, prices: Any, adjusted: Any = 1.0) -> None:
        """Scale the cached prices, and their adjusted closes further, by one factor or one for each bar."""
        bars = self.cache.bars.copy()
        bars[_PRICES] = bars[_PRICES].mul(prices, axis=0)
        bars["Adj Close"] *= adjusted
        bars["Volume"] /= prices
        if not np.allclose(bars[_PRICES].iloc[0], self.cache.bars[_PRICES].iloc[0], rtol=_SAME, atol=0):
            self.notes.append(f"Yahoo has adjusted {self.symbol} for a new dividend or split; the cache was rescaled.")
        self.cache.bars = bars


def _split_since(old: pd.DataFrame, days: pd.DataFrame) -> float:
    """The factor for bars that Yahoo no longer has, from the splits among its daily bars since shortly before."""
    last, close = old.index[-1], old["Close"].iloc[-1]
    ratios = days["Stock Splits"].to_numpy()
    factors = 1 / np.append(1, ratios[ratios > 0][::-1]).cumprod()
    # The bars may have been downloaded after the first of these splits. That day's close tells.
    if (then := days.loc[:last, "Close"]).empty or close <= 0:
        return float(factors[-1])
    return float(factors[np.abs(np.log(factors * close / then.iloc[-1])).argmin()])


def _history(ticker: yfinance.Ticker, timeframe: str, since: int, now: int, attempts: int) -> tuple[pd.DataFrame, int]:
    """The finished bars from `since`, and the time before which every bar that opens has finished.

    A daily bar is at midnight UTC of its exchange's date.
    """
    daily, parts = timeframe == "1d", list[pd.DataFrame]()
    step = DAY_MS * _DAYS_AT_ONCE.get(timeframe, DAYS_KEPT[timeframe])
    # A date east of Greenwich begins before midnight UTC. The bar that opens this minute shows that the last is over.
    since, until = since - DAY_MS * daily, now + _MINUTE
    for stop in reversed(range(until, since, -step)):
        ask = partial(_ask, ticker, timeframe, max(since, stop - step), stop)
        # yfinance takes some of Yahoo's faults for a span without prices, so such a span is asked for twice.
        replies = (persist(ask, partial(_explain, ticker.ticker), attempts) for _ in range(2))
        parts += islice(filter(len, replies), 1)
    if parts:
        bars = pd.concat(parts).dropna(subset=_PRICES)
        times = (bars.index.tz_localize(None) if daily else bars.index).as_unit("ms").asi8
        ends = (bars.index + (_session_end(ticker) if daily else parse_interval(timeframe))).as_unit("ms").asi8
        # Only a later bar, or the time that late quotes take, shows that a bar is finished.
        finished = ends + _DELAY * (times == times.max(initial=since)) <= now
        bars = bars.set_axis(times).reindex(columns=[*_COLUMNS, "Stock Splits"]).assign(End=ends)
        bars = bars[finished & (times >= since)]
        if len(bars):
            edge = min(times[~finished].tolist(), default=now - _DELAY)
            return bars[~bars.index.duplicated(keep="last")].astype(float), edge
    raise DownloadError(
        f"Yahoo has no prices for {ticker.ticker} in that period. Its market may have been closed, its listing "
        f"over, or Yahoo at fault. Try an earlier {flag('start')}, or again later."
    )


def _session_end(ticker: yfinance.Ticker) -> pd.Timedelta:
    """The time of day at which the exchange closes, by Yahoo's last reply. If that does not say, midnight."""
    session = ticker.get_history_metadata().get("currentTradingPeriod", {}).get("regular")
    if not session or session["end"] <= session["start"]:
        return DAY
    return min(session["end"] - session["start"].normalize(), DAY)


def _ask(ticker: yfinance.Ticker, timeframe: str, first: int, stop: int) -> pd.DataFrame:
    # Left to itself, yfinance logs a failure and returns an empty frame.
    debug, log = yfinance.config.debug, logging.getLogger("yfinance")
    before = debug.hide_exceptions, log.disabled
    debug.hide_exceptions, log.disabled = False, True
    try:
        start, end = (pd.Timestamp(time, unit="ms", tz="UTC") for time in (first, stop))
        return _prices(ticker, interval=timeframe, start=start, end=end)
    except YFTzMissingError:
        # yfinance keeps to itself why it got no zone. A request by period needs none, and tells.
        _prices(ticker, period="5d")
        raise
    finally:
        debug.hide_exceptions, log.disabled = before
        YfData.cache_get.cache_clear()  # it remembers replies, and would give a failed one again


def _prices(ticker: yfinance.Ticker, **request: Any) -> pd.DataFrame:
    """Empty where Yahoo has none, as before a listing or in a holiday week."""
    try:
        return ticker.history(auto_adjust=False, **request)
    except YFPricesMissingError as error:
        if error.yahoo_reason:
            answered = bool(re.search("No data found|doesn't exist", error.yahoo_reason))
        else:
            answered = "exchangeTimezoneName" in ticker.get_history_metadata()
        if not answered:
            raise
        return pd.DataFrame()


def _explain(symbol: str, error: Exception) -> Failure:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, YFRateLimitError):
        message = "Yahoo is limiting the rate of requests. Wait some minutes and run this again."
        return Failure(message, RATE_WAIT, outage=True, hold=RATE_WAIT)
    if isinstance(error, YFTzMissingError) or status == 404:
        return Failure(f"Yahoo has no ticker {symbol!r}. Spell it as Yahoo's site does, like BRK-B, SAP.DE or BTC-USD.")
    if isinstance(error, YFPricesMissingError):  # it refuses a span by quoting it; anything else is its own fault
        fault, reason = "startTime" not in str(error), error.yahoo_reason or "its reply is an error"
        return Failure(f"Yahoo gave no bars of {symbol}: {reason.removesuffix('.')}.", int(fault), outage=fault)
    # yfinance looks at no status but 429, so a gateway's error page shows as a reply that is not JSON.
    if isinstance(error, OSError | YFDataException | json.JSONDecodeError):
        cause = "its reply is an error page" if isinstance(error, ValueError) else type(error).__name__
        return Failure(f"Yahoo cannot be reached ({cause}). Check the connection and run this again.", 1, outage=True)
    return Failure(
        f"Yahoo's reply for {symbol} cannot be read ({type(error).__name__}). Try later, or upgrade yfinance.", 1
    )
