"""An exchange's bars as they finish, as Backtrader feeds."""

import logging
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

import backtrader as bt
import ccxt
import numpy as np
import pandas as pd

from btdqn.errors import DownloadError, SettingsError
from btdqn.feeds.arrayfeed import timeframe_of
from btdqn.feeds.clock import parse_interval, to_float_days
from btdqn.feeds.options import Options
from btdqn.feeds.remote import exchange
from btdqn.feeds.remote.downloads import source_timeframe
from btdqn.feeds.remote.retries import ATTEMPTS
from btdqn.feeds.resampling import bar_starts, joined
from btdqn.feeds.vocabulary import COLUMNS, PRICES

Bar = Sequence[float] | None  # COLUMNS, or None where a universe's source has no bar
Row = tuple[int, Sequence[Bar]]  # the time in Unix milliseconds, and each source's bar
PAUSE, LONGEST_PAUSE = 2, 300  # seconds between requests for a bar that is due; the pause doubles while none comes
NEVER = 2**62
log = logging.getLogger(__name__)


def split_source(source: object) -> tuple[str, str]:
    """The exchange and the symbol."""
    venue, _, symbol = (part.strip() for part in str(source).partition(":"))
    if not isinstance(source, str) or not symbol or venue.lower() in ("yahoo", "synthetic"):
        raise SettingsError(f"Live bars come from an exchange, named like binance:BTC/USDT, not from {source!r}.")
    return venue.lower(), symbol


def source_names(sources: Sequence[str]) -> list[str]:
    """Each one's symbol, with its exchange where two share a symbol."""
    parts = [(venue, symbol.upper()) for venue, symbol in map(split_source, sources)]
    if not parts or len(set(parts)) < len(parts):
        raise SettingsError(f"Name one or more different sources, like binance:BTC/USDT, not {list(sources)}.")
    symbols = [symbol for _, symbol in parts]
    return [symbol if symbols.count(symbol) == 1 else f"{venue}:{symbol}" for venue, symbol in parts]


def bar_start(moment: float, size: pd.Timedelta, shift: int = 0) -> int:
    """When the bar that holds a moment begins, or the one `shift` bars on. Both times are Unix milliseconds."""
    start = bar_starts(pd.to_datetime([int(moment)], unit="ms"), size)
    middle = start + size * (shift + 0.5)  # months differ in length
    return int(bar_starts(middle, size).as_unit("ms").asi8[0])


class _Watch:
    """One symbol. `bars` holds those not yet taken, and none is still to come before `reached`."""

    def __init__(self, client: ccxt.Exchange, symbol: str, size: pd.Timedelta) -> None:
        self.client, self.symbol, self.size = client, symbol, size
        self.timeframe = source_timeframe(client.id, client.timeframes or (), size)
        self.step = parse_interval(self.timeframe)
        self.bars = pd.DataFrame(columns=list(COLUMNS), index=pd.Index([], "int64"), dtype=float)
        self.reached, self.answered, self.refused = 0, False, False

    def fetch(self, stop: int) -> None:
        attempts = 1 if self.answered else ATTEMPTS
        for page, reached in exchange.pages(self.client, self.symbol, self.timeframe, self.reached, stop, attempts):
            # The clock alone does not finish a bar: the exchange may still be adding to it.
            page = page[page.index < reached].fillna({"volume": 0.0})
            sound = (page[list(PRICES)].gt(0) & np.isfinite(page[list(PRICES)])).all(axis=1)
            for moment in pd.to_datetime(page.index[~sound], unit="ms"):
                log.warning("The bar of %s at %s UTC has a price that is not above 0: left out.", self.symbol, moment)
            self.bars = pd.concat([self.bars, page[sound]])
            self.reached, self.answered, self.refused = max(self.reached, reached), True, False

    @property
    def edge(self) -> int:
        """Bars of the wanted size that begin before this are whole."""
        return self.reached if self.step == self.size else bar_start(self.reached, self.size)

    def take(self, edge: int) -> pd.DataFrame:
        bars, self.bars = self.bars[self.bars.index < edge], self.bars[self.bars.index >= edge]
        self.reached = max(self.reached, edge)
        if self.step == self.size:
            return bars
        starts = bar_starts(pd.to_datetime(bars.index, unit="ms"), self.size).as_unit("ms").asi8
        return joined(bars, starts)


class LiveMarket:
    """The finished bars that all the sources have, from `since` to before `stop` (Unix milliseconds), each once.

    A `universe` has the times that any source has. `known` are rows from an earlier run. They come first, and the
    exchange is asked only for later ones.
    """

    def __init__(
        self,
        sources: Sequence[str],
        size: pd.Timedelta,
        since: int,
        stop: int = NEVER,
        known: Iterable[Row] = (),
        clients: Mapping[str, ccxt.Exchange] | None = None,
        universe: bool = False,
    ) -> None:
        self.names, self.size, self.universe = source_names(sources), size, universe
        self.queues: list[deque[tuple[int, Bar]]] = [deque() for _ in sources]
        self.leader: int | None = None  # the source whose feed Cerebro asks first
        self.outage: str | None = None
        self.ended = False
        self._since, self._stop, self._known = since, stop, iter(known)
        self._watches, self._due, self._pause, self._begun = list[_Watch](), 0.0, PAUSE, False
        shared: dict[tuple[str, bool], ccxt.Exchange] = {}  # a client keeps to the rate limit only by itself
        for venue, symbol in map(split_source, sources):
            if (kind := (venue, ":" in symbol)) not in shared:
                shared[kind] = (clients or {}).get(venue) or exchange.connect(venue, symbol)
            self._watches.append(_Watch(shared[kind], symbol, size))

    def feeds(self) -> list["LiveFeed"]:
        make: Any = LiveFeed  # Backtrader's metaclass takes the params
        return [make(dataname=self, asset=asset, name=name) for asset, name in enumerate(self.names)]

    def is_latest(self, moment: int) -> bool:
        """Whether the bar after this one is still open."""
        return time.time() * 1000 < bar_start(moment, self.size, 2)

    def poll(self) -> None:
        """Queue the bars that have finished since the last call, if any."""
        if row := next(self._known, None):
            self._since = row[0] + 1
            self._queue([row])
        elif not self.ended and time.time() >= self._due:
            self._ask()

    def _ask(self) -> None:
        self._since = bar_start(self._since - 1, self.size, 1)
        stop = self._stop if self._stop == NEVER else bar_start(self._stop - 1, self.size, 1)
        asked, outage = time.time(), self._fetch(stop)
        if outage != self.outage:
            log.warning(f"{outage}. Waiting, to catch up when it is back." if outage else "The bars are coming again.")
        edges = [watch.edge for watch in self._watches]
        edge = min(edges)
        if self.universe and not outage:  # a bar that the others have, and that is overdue, is not coming
            edge = max(edge, min(max(edges), bar_start(asked * 1000 - exchange.SETTLING, self.size)))
        frames = [watch.take(edge) for watch in self._watches]
        join = pd.Index.union if self.universe else pd.Index.intersection
        times = reduce(join, (bars.index for bars in frames)).sort_values().tolist()
        by_time = [dict(zip(bars.index.tolist(), bars.to_numpy().tolist(), strict=True)) for bars in frames]
        self._queue((moment, [bars.get(moment) for bars in by_time]) for moment in times)
        self.outage, self.ended = outage, edge >= self._stop
        now, closing = time.time(), bar_start(edge, self.size, 1) / 1000
        self._pause = PAUSE if times or now < closing else min(2 * self._pause, LONGEST_PAUSE)
        overdue = closing + exchange.SETTLING / 1000
        self._due = max(min(now + self._pause, overdue if asked < overdue else np.inf), closing)

    def _fetch(self, stop: int) -> str | None:
        """Ask for each source's new bars, and return the cause of any outage."""
        outage, down = None, set[int]()
        for watch in self._watches:
            watch.reached = watch.reached or self._since
            try:
                if watch.reached < stop and id(watch.client) not in down:
                    watch.fetch(stop)
            except DownloadError as error:
                cause = str(error).partition(". ")[0].rstrip(".")
                if self.universe and self._begun and exchange.is_refusal(error):
                    if not watch.refused:
                        log.warning("%s. %s counts as halted.", cause, watch.symbol)
                    watch.refused = True
                elif watch.answered or watch.refused:
                    outage, down = cause, down | {id(watch.client)}
                else:  # a wrong symbol or a blocked country does not mend itself
                    raise
        return outage

    def _queue(self, rows: Iterable[Row]) -> None:
        for moment, bars in rows:
            self._begun = True
            for queue, bar in zip(self.queues, bars, strict=True):
                queue.append((moment, bar))


class LiveFeed(bt.feed.DataBase):
    """One source of a `LiveMarket`; `live_feeds` makes them.

    It notifies DELAYED before history and missed bars, LIVE before the latest one, and CONNBROKEN in an outage.
    """

    params = (("asset", 0), ("qcheck", 1.0))
    _skipped: Any = 0.0  # Backtrader's time of the last row without a bar for it

    def __init__(self) -> None:
        self.market = self.p.dataname
        self._queue = self.market.queues[self.p.asset]
        self.p.timeframe, self.p.compression = timeframe_of(self.market.size)

    def islive(self) -> bool:
        return True

    def haslivedata(self) -> bool:
        return bool(self._queue)

    def qbuffer(self, savemem: int = 0, replaying: bool = False) -> None:
        # Under exactbars, looking for a bar that has not come would push the last one out of a buffer of one.
        super().qbuffer(savemem, replaying=True)

    def next(self, datamaster: Any = None, ticks: bool = True) -> bool | None:
        # Cerebro asks again where a feed had no bar. Its later one must wait, as exactbars could not take it back.
        if datamaster is not None and datamaster.datetime[0] <= self._skipped:
            return None
        return super().next(datamaster, ticks)

    def _load(self) -> bool | None:
        market = self.market
        if market.leader is None:
            market.leader = self.p.asset
        leads = market.leader == self.p.asset  # only one polls, so that all get a row in the same round
        if leads and not self._queue:
            market.poll()
        if not self._queue:
            if market.ended:
                return False
            if market.outage:
                self.put_notification(self.CONNBROKEN)
            if leads:
                time.sleep(self._qcheck)
            return None  # no bar yet, but the feed goes on
        moment, bar = self._queue.popleft()
        self.is_latest = not self._queue and market.is_latest(moment)
        self.put_notification(self.LIVE if self.is_latest else self.DELAYED)
        if bar is None:
            self._skipped = to_float_days(1000 * moment)
            return None
        self.lines.datetime[0] = to_float_days(1000 * moment)
        for column, value in zip(COLUMNS, bar, strict=True):
            getattr(self.lines, column)[0] = value
        return True


def live_feeds(
    *sources: str,
    interval: str | pd.Timedelta,
    history: int = 0,
    until: Any = None,
    clients: Mapping[str, ccxt.Exchange] | None = None,
    universe: bool = False,
) -> list[LiveFeed]:
    """A feed for each source, such as "binance:BTC/USDT". They move together, on the times that all have.

    They begin with the latest finished bar, or `history` bars before it, and end after the bar of the time `until`.
    `clients` are your own ccxt exchanges by name. In a `universe`, each feed has all its own bars, and one that
    lists late, pauses or stops does not hold up the others.
    """
    if not isinstance(history, int) or history < 0:
        raise SettingsError(f"history is a whole number of bars, 0 or more, not {history!r}.")
    size = parse_interval(interval)
    since = bar_start(time.time() * 1000, size, -1 - history)
    return LiveMarket(sources, size, since, stop_after(until), clients=clients, universe=universe).feeds()


def stop_after(until: Any) -> int:
    """The first Unix millisecond after a time, or after the whole of a date. UTC unless it names a zone."""
    try:
        stop = Options.of(end=until).span("UTC")[1]
    except SettingsError:
        raise SettingsError(f"--until (until=) {until!r} is not a time like 2024-01-31 or 2024-01-31T16:00.") from None
    return NEVER if stop is None else int(stop.ceil("ms").as_unit("ms").asm8.view("i8"))
