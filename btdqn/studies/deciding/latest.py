"""The latest bars, read for an agent, and whether they can be acted on."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from btdqn.errors import DataError
from btdqn.feeds import as_market
from btdqn.feeds.clock import DAY, time_name
from btdqn.feeds.columns.reading import OwnColumns, read_market
from btdqn.feeds.freshness import WEEK, bar_ends, next_due
from btdqn.feeds.sources import is_download
from btdqn.rl_core.agent import Agent
from btdqn.strategies.schedule import bar_size_complaint
from btdqn.studies.market import Data, Market

QUOTE_DELAY = pd.Timedelta(minutes=20)  # free quotes within the day run 15 minutes late
WESTMOST = pd.Timedelta(hours=10)  # behind UTC, for times that state no zone


def latest_market(agent: Agent, data: Data, columns: Any = None, **reading: Any) -> Market:
    """Downloads come in the agent's bar size. `columns` are the functions that its own columns need."""
    sources, needed = list(data) if isinstance(data, list | tuple) else [data], agent.settings.data_columns
    if any(map(is_download, sources)):
        reading.setdefault("interval", pd.Timedelta(seconds=agent.bar_seconds))
    if is_read_here(data):
        own = OwnColumns.of(columns)
        data = read_market(*sources, columns=[*needed, *own.named, *own.computed], **reading)
    elif not isinstance(data, Market):
        own = OwnColumns.of(columns, reading.pop("watch", None), reading.pop("delay", None))
        if reading:
            raise DataError(f"{min(reading)} is for reading files. Give it to read_market, or name the files here.")
        data = own.read(lambda names: as_market(data, columns=names), needed)
    market = replace(Market.of(data, agent.settings, agent.assets), open_ended=True)
    if len(market) < 2:
        raise DataError(f"Too few bars: the agent needs {agent.warm_up()}, and there is one. Give a longer history.")
    if complaint := bar_size_complaint(agent, market.index[-1000:]):
        raise DataError(complaint)
    return market


def is_read_here(data: Data) -> bool:
    """Whether it names files or downloads, and holds no frames."""
    sources = data if isinstance(data, list | tuple) else [data]
    return all(isinstance(source, str) or hasattr(source, "__fspath__") for source in sources)


def finished(market: Market) -> Market:
    """Without a last bar that is surely still open."""
    index, size = market.index, pd.Timedelta(seconds=market.bar_seconds)
    round_the_clock = size >= DAY and (index[-10:].day_of_week >= 5).sum() >= 2 and size < WEEK
    knowable = round_the_clock or (size < DAY and index.tz is not None)
    if knowable and index[-1] <= _now(index) < bar_ends(index[-1:], size)[0]:
        note = f"The bar of {time_name(index[-1])} is still open, and was left out."
        return replace(market[:-1], notes=(*market.notes, note))
    return market


def incomplete(market: Market) -> str | None:
    """Why the last bar is not all there, as while a folder is being updated, if it is not."""
    if market.present is not None:
        before, now = market.present[-2], market.present[-1]
        if 2 * np.count_nonzero(before & now) < np.count_nonzero(before):
            last = time_name(market.index[-1])
            return f"Only {now.sum():,} assets have the bar of {last}, and {before.sum():,} the one before."
    return next((bars.attrs["outdated"] for bars in market.frames.values() if "outdated" in bars.attrs), None)


def overdue(market: Market) -> str | None:
    """Which newer bar there should be by now, if any."""
    index, size = market.index, pd.Timedelta(seconds=market.bar_seconds)
    due, grace = next_due(index), QUOTE_DELAY if index.tz else QUOTE_DELAY + WESTMOST
    if _now(index) <= (due + grace if size < DAY else due) or market.synthetic:
        return None
    return f"The last bar is that of {time_name(index[-1])}, and a newer one was due by {due:%Y-%m-%d %H:%M}."


def _now(index: pd.DatetimeIndex) -> pd.Timestamp:
    return pd.Timestamp(time.time(), unit="s", tz=index.tz)
