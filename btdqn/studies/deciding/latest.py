"""The latest bars, read for an agent, and whether they can be acted on."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from btdqn.errors import DataError, flag
from btdqn.feeds.calendars.freshness import WEEK, bar_ends, next_due
from btdqn.feeds.clock import DAY, time_name
from btdqn.feeds.market import Data, Market
from btdqn.feeds.quality import possible_splits
from btdqn.feeds.sources import is_download
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.market.panel import LISTED
from btdqn.strategies.schedule import bar_size_complaint

QUOTE_DELAY = pd.Timedelta(minutes=20)  # free quotes within the day run 15 minutes late
USUAL_BARS = 250  # before the last, which show what is usual
FEW = 0.05  # of the assets: so many may be halted or delisted on any day
WESTMOST = pd.Timedelta(hours=10)  # behind UTC, for times that state no zone


def latest_market(agent: Agent, data: Data, **reading: Any) -> Market:
    """Downloads come in the agent's bar size."""
    if any(map(is_download, data if isinstance(data, list | tuple) else [data])):
        reading.setdefault("interval", pd.Timedelta(seconds=agent.bar_seconds))
    market = Market.of(data, agent.settings, agent.assets, open_ended=True, **reading)
    if len(market) < 2:
        raise DataError(f"Too few bars: the agent needs {agent.warm_up()}, and there is one. Give a longer history.")
    if complaint := bar_size_complaint(agent, market.index[-1000:]):
        raise DataError(complaint)
    return market


def is_read_here(data: Data) -> bool:
    """Whether it names files or downloads, and holds no frames."""
    sources = data if isinstance(data, list | tuple) else [data]
    return all(isinstance(source, str) or hasattr(source, "__fspath__") for source in sources)


def finished(market: Market, *, by_clock: bool = True) -> Market:
    """Without a last bar that is surely still open, or that was joined from only some of its parts."""
    last = market.index[-1]
    partial = any(reading.unfinished == str(last) for reading in market.readings)
    if partial or (by_clock and _is_open(market.index, pd.Timedelta(seconds=market.bar_seconds))):
        note = f"The bar of {time_name(last)} is still open, and was left out."
        return replace(market[:-1], notes=(*market.notes, note))
    return market


def _is_open(index: pd.DatetimeIndex, size: pd.Timedelta) -> bool:
    now, end = _now(index), bar_ends(index[-12:], size, earliest=True)[-1]
    if size >= WEEK:  # until its last weekday
        return end - size <= now < pd.offsets.BDay().rollback(end - DAY)
    has_weekends = (index[-10:].day_of_week >= 5).sum() >= 2
    return (has_weekends if size >= DAY else index.tz is not None) and index[-1] <= now < end


def incomplete(market: Market) -> tuple[int, str] | None:
    """The first of the latest rows that are not all there, as while files are being updated, and why."""
    for reading in market.readings:
        if (outdated := reading.outdated) and (row := market.row_of(outdated[1])) < len(market):
            return row, outdated[0]
    prices = market.prices[-USUAL_BARS:]
    last = time_name(market.index[-1])
    listed = prices.listing == LISTED
    if lacking := _unusually_many(listed[:-1] & ~listed[1:], listed[:-1]):
        return len(market) - 1, f"Assets that had the bar before and lack that of {last}: {lacking:,}."
    for column in prices.columns:
        known = np.isfinite(prices.column(column))
        if _unusually_many(known[:-1] & ~known[1:], known[:-1]):
            return len(market) - 1, f"The column {column!r} is empty on {last}, which is not its habit."
    return None


def _unusually_many(lost: np.ndarray, had: np.ndarray) -> int:
    """The assets that the last bar lost, if that is a larger share than any bar before it did, and not a few."""
    shares = lost.sum(axis=1) / np.maximum(had.sum(axis=1), 1)
    return int(lost[-1].sum()) if len(shares) and shares[-1] > shares[:-1].max(initial=FEW) else 0


def check_splits(market: Market, first: int, assets: np.ndarray | None = None) -> None:
    """Refuse to act on a jump from the row `first` on that looks like a split, in any of `assets`."""
    begin = max(0, first - USUAL_BARS)
    prices, index = market.prices[begin:], market.index[begin:]
    for split in [] if market.synthetic else possible_splits(index, prices.bars, prices.tradable):
        date = f"{index[split.row]:%Y-%m-%d}"
        if begin + split.row >= first and date not in market.trusted and (assets is None or assets[split.asset]):
            raise DataError(
                f"The price of {market.names[split.asset]} goes from {split.before:g} to {split.after:g} on {date}, as "
                f"in a {split.ratio} split. Use adjusted prices; if the move was real, give {flag('trust', date)}."
            )


def outage(market: Market) -> str | None:
    """Why cached bars had to stand in for a download of the latest, if they did."""
    return next((reading.outage for reading in market.readings if reading.outage), None)


def overdue(market: Market) -> str | None:
    """Which newer bar there should be by now, if any."""
    index, size = market.index, pd.Timedelta(seconds=market.bar_seconds)
    due, grace = next_due(index), QUOTE_DELAY if index.tz else QUOTE_DELAY + WESTMOST
    if _now(index) <= (due + grace if size < DAY else due) or market.synthetic:
        return None
    return f"The last bar is that of {time_name(index[-1])}, and a newer one was due by {due:%Y-%m-%d %H:%M}."


def _now(index: pd.DatetimeIndex) -> pd.Timestamp:
    return pd.Timestamp(time.time(), unit="s", tz=index.tz)
