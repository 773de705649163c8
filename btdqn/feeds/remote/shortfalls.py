"""What a download lacks, and why. Times are Unix milliseconds."""

import numpy as np
import pandas as pd

from btdqn.errors import DownloadError, flag
from btdqn.feeds.clock import DAY_MS, size_name, time_name
from btdqn.feeds.remote.cache import Span
from btdqn.feeds.remote.history import History, length

_HOLIDAY = 14 * DAY_MS  # no exchange rests longer: Shanghai did for 11 days in 2020


def shown(moment: int, history: History) -> str:
    size = length(history.timeframe)
    return time_name(pd.Timestamp(moment - moment % size, unit="ms")) + (" UTC" if size < DAY_MS else "")


def no_bars(venue: str, symbol: str, history: History, size: pd.Timedelta, span: Span, now: int) -> DownloadError:
    cause = "its market was closed, or it was not listed then" if venue == "yahoo" else "it was not listed then"
    cause = history.limit if _is_too_old(span[0], history, now) else cause
    cause = "the first is not over yet" if pd.Timedelta(milliseconds=now - span[0]) < size else cause
    return DownloadError(
        f"{venue} has no finished {size_name(size)} bars of {symbol} from {shown(span[0], history)} to "
        f"{shown(span[1], history)}: perhaps {cause}. Change {flag('start')} or {flag('end')}, or the interval."
    )


def shortfalls(venue: str, symbol: str, history: History, span: Span, now: int, start_given: bool) -> list[str]:
    """Sentences on the parts of `span` that have no bars."""
    times, lack = history.cache.between(*span).index.to_numpy(), f"{venue} has no bars of {symbol}"
    first, last, notes = shown(times[0], history), shown(times[-1], history), []
    if times[0] <= span[0] + history.rest:
        if not start_given:
            notes.append(f"The download begins on {first}. For earlier bars, give --start (start=).")
    elif _is_too_old(span[0], history, now) and _is_too_old(times[0] - _slack(history), history, now):
        notes.append(f"{history.limit}, and these begin on {first}. Longer bars go further back.")
    elif start_given:
        listed = venue != "yahoo" or times[0] > span[0] + _HOLIDAY
        notes.append(f"{lack} before {first}; {'it was probably listed then' if listed else 'its market was closed'}.")
    steps = np.diff(times)
    if holes := int((steps > history.rest).sum()):
        before, after = times[steps.argmax() :][:2]
        others = f", nor in shorter spans: {holes - 1:,}" * (holes > 1)
        cause = history.limit if _is_too_old(after - _slack(history), history, now) else "Later runs ask again"
        notes.append(f"{lack} between {shown(before, history)} and {shown(after, history)}{others}. {cause}.")
    if (idle := span[1] - times[-1]) > history.rest:
        cause = "it may have been delisted" if idle > _HOLIDAY else "its market may be closed or idle"
        notes.append(f"{lack} after {last}; {cause}.")
    return notes


def _is_too_old(moment: int, history: History, now: int) -> bool:
    return 0 < history.kept < now - moment


def _slack(history: History) -> int:
    """How much later than its limit a venue's bars may begin: requests keep a margin, and markets close."""
    return history.kept // 100 + history.rest
