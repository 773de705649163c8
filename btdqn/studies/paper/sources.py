"""Where a paper run's bars come from: an exchange's live feed, or files and downloads that are read again and again."""

import logging
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from btdqn.errors import DataError, DownloadError, SettingsError, flag
from btdqn.feeds import fetch, parse_interval
from btdqn.feeds.calendars.freshness import bar_ends
from btdqn.feeds.clock import DAY, time_name
from btdqn.feeds.live import LiveMarket, bar_start, source_names, split_source, stop_after
from btdqn.feeds.market import Data, Market
from btdqn.feeds.sources import is_download
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.defaults import with_task
from btdqn.rl_core.market.assets import match_assets
from btdqn.rl_core.market.panel import FIELDS, UNLISTED
from btdqn.rl_core.market.spreads import RECENT_BARS
from btdqn.studies.deciding.latest import finished, incomplete, is_read_here, latest_market, outage, overdue
from btdqn.studies.paper.bars import market_of
from btdqn.studies.paper.journal import Entry

LATE = 300  # seconds after the close
LONGEST_PAUSE = 300  # seconds between two readings
log = logging.getLogger(__name__)


def open_source(
    agent: Agent, data: Data, until: Any, once: bool, clients: Mapping[str, Any] | None, reading: dict[str, Any]
) -> "Exchanges | Rereading":
    names = list(data) if isinstance(data, list | tuple) else [data]
    live = all(is_download(name) and not str(name).lower().startswith("yahoo:") for name in names)
    if live and not reading:
        return Exchanges(agent, names, until, once, clients)
    if not (once or is_read_here(data)):
        raise SettingsError("Frames never get a new bar. Give once=True, or name files or downloads.")
    return Rereading(agent, data, until, once, reading | {"clients": clients})


def _is_past(market: Market, seconds: float) -> bool:
    """Whether the last bar ended longer ago than that."""
    return time.time() > bar_ends(market.index[-1:], pd.Timedelta(seconds=market.bar_seconds))[0].timestamp() + seconds


class Exchanges:
    """The past is taken from the journal, whatever an exchange says of it later."""

    whole_history = False  # whether its markets reach back as far as the source does

    def __init__(
        self, agent: Agent, sources: list[Any], until: Any, once: bool, clients: Mapping[str, Any] | None
    ) -> None:
        names = source_names(sources)
        if columns := agent.settings.data_columns:
            raise SettingsError(
                f"The agent reads {', '.join(columns)}, which an exchange's bars lack. Give the {flag('watch')} and "
                f"{flag('columns', spelled='--column')} that it was trained with, or a file that has them."
            )
        if agent.task.universe:  # which takes any, in one order for every start
            with_task(agent.settings, len(sources))  # refuses too many
            self._sources = sorted((":".join(split_source(source)) for source in sources), key=str.casefold)
        elif len(names) == len(agent.assets):
            self._sources = [":".join(split_source(sources[index])) for index in match_assets(agent.assets, names)]
        else:
            raise SettingsError(
                f"The agent trades {', '.join(agent.assets)}. Give one source for each, not {len(names)}."
            )
        self._agent = agent
        self._clients = clients or {}
        self.once = once
        self._stop = stop_after(until)
        self._size = parse_interval(pd.Timedelta(seconds=agent.bar_seconds))

    def terms(self) -> dict[str, Any]:
        """Those that a run would have if it began now."""
        agent, size = self._agent, self._size
        unseen = bar_start(agent.seen_until // 10**6, size, 1) if agent.seen else 0
        sources, start = (
            [source.casefold() for source in self._sources],
            max(bar_start(time.time() * 1000, size, -1), unseen),
        )
        return {"sources": sources, "assets": source_names(self._sources), "zone": "UTC", "start": start}

    def markets(self, terms: Mapping[str, Any], known: Sequence[Entry], history: int) -> Iterator[Market]:
        """Whenever bars have finished: those, after `history` earlier ones."""
        size, stop = self._size, min(self._stop, bar_start(time.time() * 1000, self._size)) if self.once else self._stop
        since = bar_start(terms["start"], size, -max(history, RECENT_BARS if terms["measured"] else 0))
        last = [(entry.time, [None] * len(self._sources)) for entry in known[-1:]]
        live = LiveMarket(self._sources, size, since, stop, last, self._clients, terms["universe"])
        recent = deque(known, history)
        while not live.ended:
            live.poll()
            new = list(self._entries(live, recent[-1] if recent else None))
            if new:
                yield market_of([*recent, *new], terms, self._agent.settings)
                recent += new
            elif self.once and live.outage:
                raise DownloadError(f"{live.outage}. Run this again later; it will catch up.")
            elif not (last or live.ended):
                time.sleep(1)
            last = []

    def _entries(self, live: LiveMarket, before: Entry | None) -> Iterator[Entry]:
        while live.queues[0]:
            times, bars = zip(*(queue.popleft() for queue in live.queues), strict=True)
            if own := {name: list(bar[: len(FIELDS)]) for name, bar in zip(live.names, bars, strict=True) if bar}:
                halted = {name: close for name, close in (before.closes if before else {}).items() if name not in own}
                yield (before := Entry(times[0], own, halted=halted))

    def is_late(self, market: Market) -> bool:
        return _is_past(market, min(LATE, self._size.total_seconds()))

    def training_bars(self, market: Market, row: int) -> Market:
        """From the first that the agent has seen, up to that row."""
        start = pd.Timestamp(self._agent.seen[0][0], tz="UTC") if self._agent.seen else None
        frames = {}
        for name, source in zip(market.names, self._sources, strict=True):
            if market.prices.listing[row - 1, market.names.index(name)] != UNLISTED:
                client = self._clients.get(split_source(source)[0])
                frames[name] = fetch(source, interval=self._size, start=start, end=market.index[row - 1], client=client)
        return Market.of(frames, self._agent.settings)


class Rereading:
    """The agent sees the past as the source has it now, so that its columns and prices agree."""

    whole_history = True

    def __init__(self, agent: Agent, data: Data, until: Any, once: bool, reading: dict[str, Any]) -> None:
        self._agent = agent
        self._data = data
        self._until = until
        self.once = once
        self._reading = reading
        self._market = self._read()

    def _read(self) -> Market:
        market = finished(latest_market(self._agent, self._data, **self._reading))
        if cause := outage(market):
            raise DownloadError(cause)
        if found := incomplete(market):
            log.warning(
                "%s The bars from %s on wait until the rest has come.", found[1], time_name(market.index[found[0]])
            )
        return market[: max(found[0], 2)] if found else market

    def terms(self) -> dict[str, Any]:
        market = self._market
        start = max(int(market.times[-1]), self._agent.seen_until + 10**6) // 10**6
        return {
            "sources": [],
            "assets": list(market.names),
            "zone": market.index.tz and str(market.index.tz),
            "start": start,
        }

    def markets(self, terms: Mapping[str, Any], known: Sequence[Entry], history: int) -> Iterator[Market]:
        while True:
            market = self._market
            stop = len(market) if self._until is None else market.row_of(self._until, end=True)
            yield market[:stop]
            beyond = self._until is not None and market.times[-1] / 10**6 + market.bar_seconds * 1000 >= stop_after(
                self._until
            )
            if self.once or beyond or stop < len(market):
                return
            time.sleep(min(market.bar_seconds / 4, LONGEST_PAUSE))
            try:
                self._market = self._read()
            except DataError as error:  # such as a file that is being written
                log.warning("%s Waiting, to read it again.", error)

    def is_late(self, market: Market) -> bool:
        """Of daily bars it is not known when the market opens, only when the next one is over."""
        timed = market.index.tz is not None and market.bar_seconds < DAY.total_seconds()
        return bool(overdue(market)) or (timed and _is_past(market, min(LATE, market.bar_seconds)))

    def training_bars(self, market: Market, row: int) -> Market:
        return replace(market, open_ended=False)[:row]
