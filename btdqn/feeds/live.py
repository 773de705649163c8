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

from btdqn.errors import DownloadError, SettingsError, flag
from btdqn.feeds.arrayfeed import BY_STARTS, joining, size_of, timeframe_of
from btdqn.feeds.calendars.resampling import bar_starts, joined
from btdqn.feeds.clock import DAY_MS, parse_interval, to_float_days, to_milliseconds
from btdqn.feeds.options import Options
from btdqn.feeds.remote import exchange
from btdqn.feeds.remote.clients import Clients, is_refusal, limits, remarks, sizes
from btdqn.feeds.remote.history import MILLISECOND, ShiftedBars, bar_start, timeframes
from btdqn.feeds.remote.retries import ATTEMPTS, Unavailable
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


class _Watch:
    """One symbol. `bars` holds those not yet taken, and none is still to come before `reached`."""

    def __init__(self, client: ccxt.Exchange, symbol: str, size: pd.Timedelta) -> None:
        self.client, self.symbol, self.size = client, symbol, size
        self.timeframes = timeframes(client.id, sizes(client, symbol), size)  # the first is the one in use
        self.bars = pd.DataFrame(columns=list(COLUMNS), index=pd.Index([], "int64"), dtype=float)
        self.market, self.reached, self.answered, self.refused = "", 0, False, False

    @property
    def step(self) -> pd.Timedelta:
        return parse_interval(self.timeframes[0])

    def fetch(self, stop: int) -> None:
        attempts = 1 if self.answered else ATTEMPTS
        if not self.market:
            self.market = exchange.market(self.client, self.symbol, attempts)
            for remark in remarks(self.client, self.symbol, self.market):
                log.warning(remark)
        try:
            self._add(exchange.pages(self.client, self.market, self.timeframes[0], self.reached, stop, attempts))
        except ShiftedBars:
            if len(self.timeframes) == 1:
                raise
            del self.timeframes[0]
            self.fetch(stop)

    def _add(self, pages: Iterable[tuple[pd.DataFrame, int]]) -> None:
        for page, reached in pages:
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
        shared = Clients()
        for venue, symbol in map(split_source, sources):
            self._watches.append(_Watch((clients or {}).get(venue) or shared.of(venue, symbol), symbol, size))
        self._lag = max(limits(watch.client).lag for watch in self._watches)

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
            edge = max(edge, min(max(edges), bar_start(asked * 1000 - self._lag, self.size)))
        frames = [watch.take(edge) for watch in self._watches]
        join = pd.Index.union if self.universe else pd.Index.intersection
        times = reduce(join, (bars.index for bars in frames)).sort_values().tolist()
        by_time = [dict(zip(bars.index.tolist(), bars.to_numpy().tolist(), strict=True)) for bars in frames]
        self._queue((moment, [bars.get(moment) for bars in by_time]) for moment in times)
        self.outage, self.ended = outage, edge >= self._stop
        now, closing = time.time(), bar_start(edge, self.size, 1) / 1000
        self._pause = PAUSE if times or now < closing else min(2 * self._pause, LONGEST_PAUSE)
        overdue = closing + self._lag / 1000
        self._due = max(min(now + self._pause, overdue if asked < overdue else np.inf), closing, self._due)

    def _fetch(self, stop: int) -> str | None:
        """Ask for each source's new bars, and return the cause of any outage."""
        outage, down = None, set[str]()
        for watch in self._watches:
            watch.reached = watch.reached or self._since
            try:
                if watch.reached < stop and watch.client.id not in down:
                    watch.fetch(stop)
            except DownloadError as error:
                cause = str(error).partition(". ")[0].rstrip(".")
                if isinstance(error, Unavailable):
                    self._due = max(self._due, error.until)
                if self.universe and self._begun and is_refusal(error):
                    if not watch.refused:
                        log.warning("%s. %s counts as halted.", cause, watch.symbol)
                    watch.refused = True
                elif watch.answered or watch.refused:
                    outage, down = cause, down | {watch.client.id}
                else:  # a wrong symbol or a blocked country does not mend itself
                    raise
        return outage

    def _queue(self, rows: Iterable[Row]) -> None:
        for moment, bars in rows:
            self._begun = True
            for queue, bar in zip(self.queues, bars, strict=True):
                queue.append((moment, bar))


class _Joiner(bt.Resampler):
    """Joins bars within the day by their starts, and delivers a longer one as soon as its last part has come."""

    def __init__(self, data: bt.AbstractDataBase) -> None:
        self._step = size_of(data.p.timeframe, data.p.compression) // MILLISECOND
        self._size = size_of(self.p.timeframe, self.p.compression) // MILLISECOND
        super().__init__(data)

    def _start_of(self, moment: float) -> float:
        return moment - moment % DAY_MS % self._size

    def __call__(self, data: bt.AbstractDataBase) -> bool:
        moment = to_milliseconds(data.datetime[0])
        if self.bar.isopen() and to_milliseconds(self.bar.datetime) < self._start_of(moment):
            self.last(data)
        self.bar.bupdate(data)
        data.backwards()
        if self._start_of(moment + self._step) > moment:
            self.last(data)
        return True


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

    def resample(self, **options: Any) -> None:
        by_starts = BY_STARTS.items() <= (options := joining(options)).items()
        self.addfilter(_Joiner if by_starts else bt.Resampler, **options)

    def replay(self, **options: Any) -> None:
        self.addfilter(bt.Replayer, **joining(options))

    def clone(self, **options: Any) -> Any:
        make: Any = _Clone
        return make(dataname=self, **options)

    def _check(self, forcedata: Any = None) -> None:
        """Backtrader would end a joined bar by the wall clock, while its last part has yet to finish."""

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


class _Clone(bt.feed.DataClone):
    """What Cerebro resamples or replays when the feed itself has been added too."""

    resample, replay, _check = LiveFeed.resample, LiveFeed.replay, LiveFeed._check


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
        raise SettingsError(f"{flag('until')} {until!r} is not a time like 2024-01-31 or 2024-01-31T16:00.") from None
    return NEVER if stop is None else int(stop.ceil("ms").as_unit("ms").asm8.view("i8"))
