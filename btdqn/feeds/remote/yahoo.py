"""Bars from Yahoo Finance through yfinance, never mixing prices from before and after an adjustment."""

import logging
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import yfinance
from yfinance.exceptions import YFDataException, YFPricesMissingError, YFRateLimitError, YFTzMissingError

from btdqn.errors import DownloadError
from btdqn.feeds.clock import parse_interval
from btdqn.feeds.remote.cache import Cache
from btdqn.feeds.remote.retries import persist

# How many days back Yahoo serves each bar size.
DAYS_KEPT = {"1m": 30, "2m": 60, "5m": 60, "15m": 60, "30m": 60, "1h": 730, "1d": None}
_DAY = 86_400_000
_PRICES = ["Open", "High", "Low", "Close", "Adj Close"]
_OVERLAP = 3  # cached bars that are asked for again, to see whether Yahoo has rescaled them


def update(cache: Cache, symbol: str, timeframe: str, first: int, now: int, session: Any, attempts: int) -> list[str]:
    """Bring the cache up to now, from `first` at the latest, and say if that meant starting again."""
    days = DAYS_KEPT[timeframe]
    oldest = now - days * _DAY + 3_600_000 if days else first  # an hour's margin for the clocks
    since = max(min([first, *(span[0] for span in cache.spans)]), oldest if days else -(2**62))
    history = partial(_history, yfinance.Ticker(symbol, session=session), timeframe, now=now, attempts=attempts)
    notes = []
    shared = cache.bars.tail(_OVERLAP)
    if len(shared) and cache.spans[0][0] <= since <= shared.index[0]:
        fresh = history(int(shared.index[0]) - (0 if days else _DAY))
        # Yahoo may list a dividend or split before it has rescaled the history, so the event alone is enough.
        events = fresh.loc[
            shared.index[-1] + 1 :, ["Stock Splits"] if days else fresh.columns.difference([*_PRICES, "Volume"])
        ]
        same = np.allclose(fresh[_PRICES[3:]].reindex(shared.index), shared[_PRICES[3:]], rtol=1e-5, atol=0)
        if same and not events.any(axis=None):
            _store(cache, fresh.loc[shared.index[0] :], min(first, cache.spans[0][0]), timeframe)
            return []
        notes = [f"Yahoo has adjusted {symbol} for a new dividend or split, so all of it was downloaded again."]
    elif len(shared) and days and cache.spans[0][0] < since:
        notes = ["The cached bars were too old to compare with Yahoo's, so they were replaced."]
    fresh = history(since)
    cache.bars, cache.spans = pd.DataFrame(), []
    _store(cache, fresh, min(first, since), timeframe)
    return notes


def _store(cache: Cache, bars: pd.DataFrame, first: int, timeframe: str) -> None:
    size = parse_interval(timeframe) // pd.Timedelta(milliseconds=1)
    cache.add(bars[[*_PRICES, "Volume"]], (first, int(bars.index[-1]) + size))


def _history(ticker: yfinance.Ticker, timeframe: str, since: int, now: int, attempts: int) -> pd.DataFrame:
    """Finished bars from `since`, indexed by Unix milliseconds; a daily bar at midnight UTC of its exchange's date."""
    step = 7 * _DAY if timeframe == "1m" else now - since  # Yahoo serves a week of minutes at a time
    parts: list[pd.DataFrame] = []
    for stop in reversed(range(now, since, -max(step, 1))):
        # An extra day at the start, since a date east of Greenwich begins before midnight UTC.
        first = max(since, stop - step) - (_DAY if timeframe == "1d" else 0)
        ask = partial(_ask, ticker, timeframe, first, stop, may_be_empty=not parts and stop < now)
        parts += [part] if len(part := persist(ask, partial(_explain, ticker.ticker), attempts)) else []
    bars = pd.concat(parts).dropna(subset=_PRICES) if parts else pd.DataFrame()
    if len(bars):
        bars = bars[(bars.index + parse_interval(timeframe)).as_unit("ms").asi8 <= now]
    if bars.empty:
        raise DownloadError(_explain(ticker.ticker, YFPricesMissingError(ticker.ticker, ""))[0])
    times = bars.index.tz_localize(None) if timeframe == "1d" else bars.index
    bars = bars.set_axis(times.as_unit("ms").asi8).astype(float)
    return bars[~bars.index.duplicated()]


def _ask(ticker: yfinance.Ticker, timeframe: str, first: int, stop: int, may_be_empty: bool) -> pd.DataFrame:
    # Left to itself, yfinance logs a failure and returns an empty frame.
    debug, log = yfinance.config.debug, logging.getLogger("yfinance")
    before = debug.hide_exceptions, log.disabled
    debug.hide_exceptions, log.disabled = False, True
    try:
        start, end = (pd.Timestamp(time, unit="ms", tz="UTC") for time in (first, stop))
        return ticker.history(interval=timeframe, start=start, end=end, auto_adjust=False)
    except YFPricesMissingError:
        if may_be_empty:
            return pd.DataFrame()
        raise
    finally:
        debug.hide_exceptions, log.disabled = before


def _explain(symbol: str, error: Exception) -> tuple[str, float]:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, YFRateLimitError):
        return "Yahoo is limiting the rate of requests. Wait some minutes and run this again.", 4
    if isinstance(error, YFTzMissingError) or status == 404:
        return f"Yahoo has no ticker {symbol!r}. Spell it as Yahoo's site does, like BRK-B, SAP.DE or BTC-USD.", 0
    if isinstance(error, YFPricesMissingError):
        return f"Yahoo has no prices for {symbol} in that period. It may be delisted; check --start (start=).", 0
    if isinstance(error, OSError | YFDataException):
        return f"Yahoo cannot be reached ({type(error).__name__}). Check the connection and run this again.", 1
    return f"Yahoo's reply for {symbol} cannot be read ({type(error).__name__}). Try later, or upgrade yfinance.", 0
