from contextlib import ExitStack
from itertools import groupby

import backtrader as bt
import ccxt
import numpy as np
import pandas as pd
import pytest

from btdqn import DownloadError, SettingsError
from btdqn.feeds import read_bars
from btdqn.feeds.live import live_feeds
from tests.feeds.fastclock import FastClock
from tests.feeds.samples import COLUMNS, random_bars
from tests.feeds.standins import Exchange

BARS = random_bars(400, "h", "2024-01-01", "UTC")
TIMES, HOUR = BARS.index, pd.Timedelta(hours=1)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    return FastClock(monkeypatch, TIMES[100] + HOUR / 3)


@pytest.fixture
def serve(monkeypatch):
    with ExitStack() as stack:

        def serve(venue="binance", bars=BARS, **options):
            exchange = stack.enter_context(Exchange(venue, bars, **options))
            monkeypatch.setattr(ccxt, venue, exchange.client)
            return exchange

        yield serve


class Watcher(bt.Strategy):
    params = (("clock", None),)

    def start(self):
        self.rows, self.statuses = [], []

    def notify_data(self, data, status):
        self.statuses.append(data._getstatusname(status))

    def next(self):
        times = {pd.Timestamp(feed.datetime.datetime(0), tz="UTC") for feed in self.datas}
        assert len(times) == 1
        bars = [[getattr(feed, column)[0] for column in COLUMNS] for feed in self.datas]
        self.rows.append((times.pop(), self.p.clock.now, bars))
        if len(self) == 3:
            self.buy(size=1)

    def bars(self, asset=0):
        return pd.DataFrame([bars[asset] for *_, bars in self.rows], [row[0] for row in self.rows], COLUMNS)


def watch(clock, *sources, cerebro=None, interval="1h", **options):
    cerebro = cerebro or bt.Cerebro()
    for feed in live_feeds(*sources or ["binance:BTC/USDT"], interval=interval, **options):
        cerebro.adddata(feed)
    cerebro.addstrategy(Watcher, clock=clock)
    return cerebro.run()[0]


def assert_same(found, expected):
    assert list(found.index) == list(expected.index)
    np.testing.assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize("venue", ["binance", "kraken", "coinbaseexchange"])
def test_history_then_each_bar_once_soon_after_it_closes(clock, serve, venue):
    exchange = serve(venue)
    seen = watch(clock, f"{venue}:BTC/USDT", history=30, until=TIMES[110])
    assert_same(seen.bars(), BARS.iloc[69:111])
    assert all(opened + HOUR <= now <= opened + HOUR + 2 * clock.step for opened, now, _ in seen.rows[31:])
    assert seen.statuses == ["DELAYED", "LIVE"]
    assert len(exchange.asked) <= 2 * 12  # it asks only when a bar is due


def test_an_order_fills_at_the_next_open_under_exactbars(clock, serve):
    serve()
    seen = watch(clock, cerebro=bt.Cerebro(exactbars=1), until=TIMES[104])
    assert_same(seen.bars(), BARS.iloc[99:105])
    assert seen.position.price == BARS["open"].iloc[102]


def test_a_bar_that_the_exchange_is_still_adding_to_is_not_taken(clock, serve):
    draft = BARS.iloc[:101].copy()
    draft.iloc[-1] *= 0.5
    exchange = serve(bars=draft)
    clock.now, clock.step = TIMES[101] - pd.Timedelta("10s"), pd.Timedelta("5s")
    clock.at[TIMES[101] + pd.Timedelta("30s")] = lambda: setattr(exchange, "bars", BARS)
    assert_same(watch(clock, until=TIMES[100]).bars(), BARS.iloc[99:101])


@pytest.mark.parametrize("fault", [503, 429, "drop", "empty"])
def test_it_catches_up_after_an_outage(clock, serve, fault, caplog):
    exchange = serve()
    clock.at[TIMES[103] + HOUR / 2] = lambda: setattr(exchange, "down", fault)
    clock.at[TIMES[108] + HOUR / 2] = lambda: setattr(exchange, "down", None)
    seen = watch(clock, until=TIMES[110])
    assert_same(seen.bars(), BARS.iloc[99:111])
    broken = ["CONNBROKEN"] * (fault != "empty")
    assert [status for status, _ in groupby(seen.statuses)] == ["LIVE", *broken, "DELAYED", "LIVE"]
    assert caplog.text.count("Waiting") == len(broken)


def test_several_feeds_move_together_on_the_times_that_all_have(clock, serve):
    other = (BARS * 2).drop(TIMES[[97, 102]])
    serve(), (kraken := serve("kraken", other))
    clock.at[TIMES[104]] = lambda: setattr(kraken, "down", 503)
    clock.at[TIMES[107]] = lambda: setattr(kraken, "down", None)
    seen = watch(clock, "binance:BTC/USDT", "kraken:btc/usdt", history=5, until=TIMES[109])
    assert [feed._name for feed in seen.datas] == ["binance:BTC/USDT", "kraken:BTC/USDT"]
    assert_same(seen.bars(1), other[TIMES[94] : TIMES[109]])
    assert_same(seen.bars(0), other[TIMES[94] : TIMES[109]] / 2)


def test_a_size_that_the_exchange_lacks_is_joined_from_whole_bars(clock, serve):
    serve("coinbaseexchange")
    seen = watch(clock, "coinbaseexchange:BTC/USDT", interval="4h", history=2, until=TIMES[109])
    joins = dict(zip(COLUMNS, ["first", "max", "min", "last", "sum"], strict=True))
    assert_same(seen.bars(), BARS.iloc[88:112].resample("4h").agg(joins))
    assert all(now >= opened + 4 * HOUR for opened, now, _ in seen.rows)
    assert (seen.data._timeframe, seen.data._compression) == (bt.TimeFrame.Minutes, 240)


def test_a_bar_without_a_price_is_left_out(clock, serve, caplog):
    faulty = BARS.copy()
    faulty.loc[TIMES[101], "low"] = 0
    serve(bars=faulty)
    assert_same(watch(clock, until=TIMES[103]).bars(), BARS.iloc[[99, 100, 102, 103]])
    assert "left out" in caplog.text


def test_what_will_not_mend_itself_is_an_error_at_the_start(clock, serve):
    exchange = serve()
    with pytest.raises(DownloadError, match="Did you mean BTC/USDT"):
        watch(clock, "binance:BTC/USD")
    exchange.down = 451
    with pytest.raises(DownloadError, match="your country"):
        watch(clock)


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        (["yahoo:AAPL"], {}, "come from an exchange"),
        (["BTC.csv"], {}, "come from an exchange"),
        ([], {}, "one or more"),
        (["binance:BTC/USDT", "Binance:btc/usdt"], {}, "different sources"),
        (["binance:BTC/USDT"], {"history": -1}, "history"),
        (["binance:BTC/USDT"], {"until": "soon"}, "until"),
    ],
)
def test_bad_input(sources, options, message):
    with pytest.raises(SettingsError, match=message):
        live_feeds(*sources, interval="1h", **options)


MINUTES = random_bars(600, "min", TIMES[97], "UTC")


def test_a_lagging_exchanges_bars_come_whole(clock, serve):
    serve("coinbaseexchange", MINUTES, lag="3min", joins=True)
    clock.step = pd.Timedelta("20s")
    seen = watch(clock, "coinbaseexchange:BTC/USDT", until=TIMES[101])
    assert_same(seen.bars(), read_bars(MINUTES, interval="1h")[TIMES[99] : TIMES[101]])


def test_days_that_begin_in_beijing_pair_with_those_of_utc(clock, serve):
    serve(joins=True), serve("htx", BARS * 2, joins=True)
    clock.step = HOUR
    seen = watch(clock, "binance:BTC/USDT", "htx:BTC/USDT", interval="1d", history=1, until="2024-01-06")
    days = read_bars(BARS, interval="1d").tz_localize("UTC")["2024-01-03":"2024-01-06"]
    assert_same(seen.bars(0), days)
    assert_same(seen.bars(1), days * 2)


def test_an_exchanges_own_name_for_a_market_means_spot(clock, serve, caplog):
    serve("bybit", contract=BARS * 2)
    seen = watch(clock, "bybit:BTCUSDT", "bybit:1000PEPEUSDT", until=TIMES[99])
    assert_same(seen.bars(), BARS[99:100])
    (message,) = caplog.messages
    assert "no spot market 1000PEPEUSDT" in message and "contract 1000PEPE/USDT:USDT" in message


@pytest.mark.parametrize(
    ("venue", "fault", "header", "seconds"),
    [("binance", 418, "7200", 7200), ("binance", 429, "900", 900), ("bybit", (403, "access too frequent"), None, 600)],
)
def test_nothing_is_asked_during_a_ban(clock, serve, venue, fault, header, seconds):
    exchange = serve(venue, faults={2: fault})
    exchange.retry_after = header
    assert_same(watch(clock, f"{venue}:BTC/USDT", until=TIMES[104]).bars(), BARS[99:105])
    banned, again = exchange.times[-len(exchange.asked) :][2:4]
    assert seconds <= again - banned <= seconds + clock.step.total_seconds()


def test_in_a_universe_a_fault_of_the_exchange_is_no_halt(clock, serve):
    fault = 200, {"retCode": 10016, "retMsg": "Internal server error."}
    serve(), (bybit := serve("bybit"))
    clock.at[TIMES[102]] = lambda: setattr(bybit, "down", fault)
    clock.at[TIMES[104]] = lambda: setattr(bybit, "down", None)
    seen = watch(clock, "binance:BTC/USDT", "bybit:BTC/USDT", universe=True, until=TIMES[105])
    assert_same(seen.bars(1), BARS[99:106])


class Joined(bt.Strategy):
    """Each bar of the last feed as it last stood, and when it first came."""

    params = (("clock", None),)

    def start(self):
        self.bars, self.came = {}, {}

    def next(self):
        feed = self.datas[-1]
        self.bars[len(feed)] = [getattr(feed, column)[0] for column in COLUMNS]
        self.came.setdefault(len(feed), self.p.clock.now)


@pytest.mark.parametrize("way", ["resampledata", "replaydata", "beside its parts"])
@pytest.mark.parametrize("lacking", [[], [204, 205, 210]])
def test_resampled_live_bars_are_those_of_a_backtest(clock, serve, way, lacking):
    serve(bars=(minutes := MINUTES.drop(MINUTES.index[lacking])))
    clock.now, clock.step = MINUTES.index[201] + pd.Timedelta("5s"), pd.Timedelta("20s")
    (feed,), cerebro = live_feeds("binance:BTC/USDT", interval="1m", history=10, until=MINUTES.index[219]), bt.Cerebro()
    if way == "beside its parts":
        cerebro.adddata(feed)
    getattr(cerebro, way, cerebro.resampledata)(feed, timeframe=bt.TimeFrame.Minutes, compression=5)
    cerebro.addstrategy(Joined, clock=clock)
    seen, expected = cerebro.run()[0], read_bars(minutes[MINUTES.index[190] : MINUTES.index[219]], interval="5m")
    np.testing.assert_allclose(list(seen.bars.values()), expected, rtol=1e-12)
    assert seen.came[5] <= expected.index[5] + 2 * clock.step  # not a part later


def test_live_hours_are_resampled_into_whole_days(clock, serve):
    serve()
    clock.step = HOUR / 2
    (feed,), cerebro = live_feeds("binance:BTC/USDT", interval="1h", history=3, until="2024-01-06"), bt.Cerebro()
    cerebro.resampledata(feed, timeframe=bt.TimeFrame.Days)
    cerebro.addstrategy(Joined, clock=clock)
    expected = read_bars(BARS["2024-01-05":"2024-01-06"], interval="1d")
    np.testing.assert_allclose(list(cerebro.run()[0].bars.values()), expected, rtol=1e-12)
