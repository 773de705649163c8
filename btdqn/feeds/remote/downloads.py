"""A source name's bars: from the cache where it has them, and downloaded where not."""

import datetime
import time
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from btdqn.errors import DownloadError
from btdqn.feeds.clock import DAY, parse_interval, size_name, time_name
from btdqn.feeds.options import Options
from btdqn.feeds.remote.cache import Cache, Span
from btdqn.feeds.remote.retries import ATTEMPTS
from btdqn.feeds.resampling import bar_starts
from btdqn.progress import Progress

DEFAULT_BARS = 20_000  # how far back a download goes when no start is given
_FIRST_EXCHANGES = pd.Timestamp("2011", tz="UTC")
_SAVE_EVERY = 20  # seconds
_MILLISECOND = pd.Timedelta(milliseconds=1)


def download(venue: str, symbol: str, options: Options, client: Any) -> tuple[pd.DataFrame, list[str]]:
    """The finished bars in the options' span, at a size that divides their interval, and remarks on them."""
    if not symbol:
        raise DownloadError(f"{venue}: names no symbol. Write a source like yahoo:AAPL or binance:BTC/USDT.")
    size = parse_interval(options.interval or "1d")
    if venue == "yahoo":
        from btdqn.feeds.remote import yahoo

        timeframe = source_timeframe(venue, yahoo.DAYS_KEPT, size)
        days = yahoo.DAYS_KEPT[timeframe]
        limit = f"Yahoo keeps {timeframe} bars for {days} days" if days else ""
        kept = days and days * DAY
    else:
        from btdqn.feeds.remote import exchange

        client = client or exchange.connect(venue, symbol)
        timeframe = source_timeframe(venue, client.timeframes or (), size)
        count = exchange.KEPT_BARS.get(venue)
        limit = f"{venue} serves only its latest {count} bars" if count else ""
        kept = count and count * parse_interval(timeframe)
    step, now = parse_interval(timeframe), pd.Timestamp(time.time(), unit="s", tz="UTC").floor("ms")
    start, end = options.span(datetime.UTC)
    # The bar that holds the present is unfinished, also when it is joined from shorter ones that are not.
    present = now if step == size else bar_starts(pd.DatetimeIndex([now.tz_localize(None)]), size)[0].tz_localize("UTC")
    end = present if end is None else min(end, present)
    if start is None:
        start = end - DEFAULT_BARS * step.to_pytimedelta()
        start = start if venue == "yahoo" else max(start, _FIRST_EXCHANGES)
    first, stop = _milliseconds(start.floor(step)), _milliseconds(end.ceil("ms"))

    cache, notes = Cache.open(venue, symbol.upper(), timeframe), []
    missing = [span for span in cache.missing(first, stop) if span[0] + step // _MILLISECOND <= _milliseconds(now)]
    # The cache can stand in if it lacks only the latest bars. If those are few, a long wait would help nobody.
    cached_until = missing[0][0] if missing and missing[0][1] == stop else first
    lacking = (stop - cached_until) * _MILLISECOND
    usable = len(cache.between(first, cached_until)) > 0 and (end == present or lacking < 5 * DAY)
    spans, attempts = cache.spans, 2 if usable and lacking < 1000 * step else ATTEMPTS
    try:
        if missing and venue == "yahoo":
            notes += yahoo.update(cache, symbol.upper(), timeframe, first, _milliseconds(now), client, attempts)
            if options.progress:
                options.progress(1, 1)
        elif missing:
            _fill(cache, client, symbol, timeframe, missing, attempts, options.progress)
    except DownloadError as error:
        if cache.spans != spans:
            raise DownloadError(f"{error} The bars so far are cached, and the download will resume.") from error
        if not usable:
            raise
        notes.append(f"{error} Only cached bars were used, which end before {_shown(cached_until, step)}.")
        stop = _milliseconds(bar_starts(pd.to_datetime([cached_until], unit="ms"), size)[0])
        stop = cached_until if step == size else stop

    bars = cache.between(first, stop)
    limit = limit if kept and start < now - kept else ""
    if bars.empty:
        raise DownloadError(
            f"{venue} has no finished {timeframe} bars of {symbol} from {_shown(first, step)} to {_shown(stop, step)}: "
            f"perhaps {limit or 'it was not listed then'}. Change --start or --end (start=, end=), or the interval."
        )
    notes += _shortfalls(bars.index.to_numpy(), (first, stop), step, f"{venue} has no bars of {symbol}", limit, options)
    return bars.set_axis(pd.to_datetime(bars.index, unit="ms", utc=True).rename("time")), notes


def _shortfalls(
    times: np.ndarray, span: Span, step: pd.Timedelta, lack: str, limit: str, options: Options
) -> list[str]:
    """Sentences on the parts of `span` that have no bars. `limit` is the venue's, if the span goes past it."""
    slack = (5 * DAY if lack.startswith("yahoo") else 2 * step) // _MILLISECOND  # stock markets close for days
    notes = []
    if times[0] <= span[0] + slack:
        if options.start is None:
            notes.append(f"The download begins on {_shown(times[0], step)}. For earlier bars, give --start (start=).")
    elif limit:
        notes.append(f"{limit}, and these begin on {_shown(times[0], step)}. Longer bars go further back.")
    elif options.start is not None:
        notes.append(f"{lack} before {_shown(times[0], step)}; it was probably listed then.")
    if len(steps := np.diff(times)) and steps.max() > max(2 * slack, DAY // _MILLISECOND):
        n = steps.argmax()
        notes.append(f"{lack} between {_shown(times[n], step)} and {_shown(times[n + 1], step)}.")
    if times[-1] < span[1] - slack:
        notes.append(f"{lack} after {_shown(times[-1], step)}; it may have been delisted.")
    return notes


def source_timeframe(venue: str, offered: Iterable[str], size: pd.Timedelta) -> str:
    """The longest bars on offer that join into `size`. Weeks and months begin differently at each venue."""
    sizes = {
        parse_interval(name): name for name in offered if name[:-1].isdigit() and len(name) < 5 and name[-1] in "smhd"
    }
    fitting = [own for own in sizes if own <= DAY and not size % own]
    if not fitting:
        raise DownloadError(
            f"{venue} has no {size_name(size)} bars. Give an --interval of {', '.join(sizes.values())}."
        )
    return sizes[max(fitting)]


def _fill(
    cache: Cache,
    client: Any,
    symbol: str,
    timeframe: str,
    missing: list[Span],
    attempts: int,
    progress: Progress | None,
) -> None:
    from btdqn.feeds.remote.exchange import pages

    size = parse_interval(timeframe) // _MILLISECOND
    done, total = 0, sum(-((first - stop) // size) for first, stop in missing)
    for first, stop in missing:
        unsaved, reached, saved_at = [], first, time.monotonic()
        try:
            for page, reached in pages(client, symbol, timeframe, first, stop, attempts):
                unsaved.append(page)
                if time.monotonic() - saved_at > _SAVE_EVERY and reached > first:  # a killed process runs no finally
                    cache.add(pd.concat(unsaved), (first, reached))
                    unsaved, saved_at = [], time.monotonic()
                if progress:
                    progress(done + (reached - first) // size, total)
        finally:
            if unsaved and reached > first:
                cache.add(pd.concat(unsaved), (first, reached))
        done -= (first - stop) // size
    if progress:
        progress(total, total)


def _milliseconds(time: pd.Timestamp) -> int:
    return time.value // 1_000_000


def _shown(milliseconds: int, step: pd.Timedelta) -> str:
    return time_name(pd.Timestamp(milliseconds, unit="ms").floor(step)) + (" UTC" if step < DAY else "")
