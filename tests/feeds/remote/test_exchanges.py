from email.utils import format_datetime

import numpy as np
import pandas as pd
import pytest

from btdqn import DataError, DownloadError, StorageError
from btdqn.feeds import fetch, read_bars
from btdqn.feeds.remote.exchange import pages
from tests.feeds.remote.markets import DONE, HOURS, NOW, hourly, milliseconds
from tests.feeds.samples import assert_bars, notes, random_bars

VENUES = ["binance", "coinbaseexchange"]
HOUR, MINUTE = pd.Timedelta(hours=1), pd.Timedelta(minutes=1)


@pytest.mark.parametrize("venue", VENUES)
@pytest.mark.parametrize("fault", [None, "overlap", "empty", "short", "drop", 429, 503])
def test_every_finished_bar_arrives_once_despite_a_bad_page(serve, venue, fault):
    serve(venue, HOURS, {1: fault})
    steps = []
    bars = hourly(venue, progress=lambda done, total: steps.append(done / total))
    assert_bars(bars, DONE)
    assert (bars.attrs["name"], bars.attrs["notes"]) == ("BTC/USDT", ())
    assert steps == sorted(steps) and 0 < steps[0] < steps[-1] == 1


@pytest.mark.parametrize("venue", VENUES)
def test_paging_crosses_a_late_listing_and_a_long_outage(serve, venue):
    listed = HOURS.drop(HOURS.index[500:1400])
    serve(venue, listed)
    bars = hourly(venue, "2023-11-01")
    assert_bars(bars, listed[: DONE.index[-1]])
    assert "before 2024-01-01 UTC; it was probably listed then" in notes(bars)
    assert "between 2024-01-21 19:00:00 UTC and 2024-02-28 08:00:00 UTC" in notes(bars)


@pytest.mark.parametrize("fault", [None, "drop", 429, "short", "empty"])
def test_kraken_says_that_it_keeps_720_bars(serve, fault):
    serve("kraken", HOURS, {0: fault})
    bars = hourly("kraken")
    assert_bars(bars, DONE.tail(719))
    assert "only its latest 720 bars" in notes(bars)
    with pytest.raises(DownloadError, match="only its latest 720 bars"):
        hourly("kraken", end="2024-01-10")


def test_an_ignored_start_ends_and_is_reported(serve):
    serve("binance", ignores_start=True)
    bars = hourly()
    assert_bars(bars, DONE.tail(999))
    assert f"no bars of BTC/USDT before {bars.index[0]:%Y-%m-%d}" in notes(bars)


def test_a_delisting_is_reported_and_not_cached_as_the_end(serve):
    exchange = serve("binance", HOURS[:100])
    assert "may have been delisted" in notes(hourly())
    exchange.bars = HOURS
    assert_bars(hourly(), DONE)


@pytest.mark.parametrize("venue", [*VENUES, "kraken"])
@pytest.mark.parametrize(
    ("fault", "message", "waits"),
    [(451, "your country", []), (429, "limiting the rate", [7, 14, 28, 56]), ("drop", "reached", [1, 2, 4, 8])],
)
def test_lasting_failures_have_their_own_message_and_bounded_retries(
    serve, clock, tmp_path, venue, fault, message, waits
):
    serve(venue).down = fault
    with pytest.raises(DownloadError, match=message):
        hourly(venue)
    assert clock.waits == waits
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("binance:BTC/USD", "no market 'BTC/USD'. Did you mean BTC/USDT"),
        ("binanse:BTC/USDT", "Did you mean binance"),
        ("binance:", "names no symbol"),
        ("prices.csv", "not a source to download"),
    ],
)
def test_unknown_names(serve, source, message):
    serve("binance")
    with pytest.raises(DataError, match=message):
        fetch(source)


def test_only_what_the_cache_lacks_is_asked_for(serve, clock):
    exchange = serve("binance")
    hourly(start="2024-02-01", end="2024-02-10")
    exchange.asked.clear()
    assert_bars(hourly(start="2024-02-03", end="2024-02-05"), HOURS["2024-02-03":"2024-02-05"])
    assert exchange.asked == []
    assert_bars(hourly(start="2024-01-20", end="2024-02-20"), HOURS["2024-01-20":"2024-02-20"])
    assert exchange.asked == [milliseconds(pd.Timestamp(day)) for day in ("2024-01-20", "2024-02-11")]
    hourly()
    exchange.asked.clear()
    clock.now += pd.Timedelta(hours=3)
    assert_bars(hourly(), HOURS[:2503])
    assert exchange.asked == [milliseconds(HOURS.index[2500])]


def test_a_bar_that_has_only_just_ended_is_asked_for_again(serve, clock):
    exchange = serve("binance", HOURS[:2500].assign(volume=1.0))
    clock.now = HOURS.index[2500] + pd.Timedelta(seconds=1)
    hourly(start="2024-04-10")
    exchange.bars, clock.now = HOURS, NOW
    assert hourly(start="2024-04-10")["volume"].iloc[-1] == DONE["volume"].iloc[-1]


def test_a_slow_local_clock_leaves_no_hole(serve, monkeypatch):
    exchange = serve("binance")
    client = exchange.client()
    monkeypatch.setattr(client, "milliseconds", lambda: milliseconds(NOW) - 2 * 3_600_000)
    assert_bars(hourly(client=client), DONE[:-2])
    assert_bars(hourly(), DONE)


def test_the_cache_works_offline_and_says_so(serve, clock):
    exchange = serve("binance")
    hourly()
    exchange.down, clock.now = "drop", NOW + pd.Timedelta(days=2)
    bars = hourly()
    assert_bars(bars, DONE)
    assert "Only cached bars were used" in notes(bars)
    assert_bars(hourly(end="2030"), DONE)
    with pytest.raises(DownloadError, match="cannot be reached"):
        hourly(start="2023-06-01")


def test_a_failed_download_resumes(serve):
    exchange = serve("binance", HOURS, dict.fromkeys(range(1, 6), "drop"))
    with pytest.raises(DownloadError, match="will resume"):
        hourly()
    assert_bars(hourly(), DONE)
    assert exchange.asked[6] == milliseconds(HOURS.index[1000])


def test_an_interrupted_download_resumes(serve):
    def interrupt(done, total):
        raise KeyboardInterrupt

    exchange = serve("binance")
    with pytest.raises(KeyboardInterrupt):
        hourly(progress=interrupt)
    assert_bars(hourly(), DONE)
    assert exchange.asked == [milliseconds(HOURS.index[n]) for n in (0, 1000, 2000)]


def test_a_size_that_the_exchange_lacks_is_joined_from_finished_bars(serve, clock):
    serve("coinbaseexchange")
    clock.now += pd.Timedelta(hours=2)
    bars = read_bars("coinbaseexchange:btc/usdt", interval="4h", start="2024-04-01")
    assert_bars(bars, read_bars(DONE["2024-04-01":], interval="4h"))


def test_daily_bars_are_the_default_and_have_plain_dates(serve):
    days = random_bars(200, start="2024-01-01", tz="UTC")
    serve("binance", days)
    assert_bars(read_bars("binance:BTCUSDT"), days[:"2024-04-13"].tz_localize(None))


def test_a_damaged_or_newer_cache_is_refused(serve, tmp_path):
    serve("binance")
    hourly(start="2024-04-10")
    (path,) = (tmp_path / "cache").rglob("*.*")
    stored = pd.read_parquet(path)
    stored.attrs["format"] += 1
    stored.to_parquet(path)
    with pytest.raises(StorageError, match="Upgrade"):
        hourly()
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(StorageError, match="Delete it"):
        hourly()


def test_paging_works_alone(serve):
    client = serve("binance").client()
    found = list(pages(client, "BTC/USDT", "1h", milliseconds(HOURS.index[2497]), 2**62))
    assert [page.index.tolist() for page, _ in found] == [[milliseconds(t) for t in HOURS.index[2497:2500]]]


@pytest.mark.parametrize(("interval", "lag"), [("1h", "2min"), ("1h", "7min"), ("4h", "2min")])
def test_a_lagging_exchange_gives_no_bar_until_it_is_whole(serve, clock, interval, lag):
    minutes = random_bars(1000, "min", "2024-04-14", "UTC")
    serve("coinbaseexchange", minutes, lag=lag, joins=True)
    whole, source = read_bars(minutes[:"2024-04-14 11:59"], interval=interval), "coinbaseexchange:BTC/USDT"
    clock.now = pd.Timestamp("2024-04-14 12:00:00", tz="UTC") + pd.Timedelta(lag) - MINUTE / 2
    assert_bars(fetch(source, interval=interval, start="2024-04-14"), whole[:-1])
    clock.now += MINUTE
    assert_bars(fetch(source, interval=interval, start="2024-04-14"), whole)


def test_a_bar_that_no_later_one_confirmed_is_asked_for_again_on_any_exchange(serve, clock):
    exchange = serve("binance", DONE.assign(volume=1.0))
    hourly()
    exchange.bars, exchange.down = HOURS, "empty"
    assert hourly().index[-1] == DONE.index[-2]
    exchange.down = None
    assert hourly()["volume"].iloc[-1] == DONE["volume"].iloc[-1]


@pytest.mark.parametrize(
    ("venue", "switch", "system"),
    [
        ("binance", lambda client: client.set_sandbox_mode(True), "sandbox"),
        ("bitget", lambda client: client.set_sandbox_mode(True), "sandbox"),
        ("bybit", lambda client: client.enable_demo_trading(True), "demo"),
        ("bybit", lambda client: client.urls.update(api=client.urls["test"]), "sandbox"),
    ],
)
def test_a_sandbox_and_the_real_exchange_never_share_bars(serve, venue, switch, system):
    client = serve(venue, HOURS * 2).client()
    switch(client)
    real = serve(venue).client()
    for _ in range(2):
        bars = hourly(venue, "2024-04-10", client=client)
        assert_bars(bars, DONE["2024-04-10":] * 2)
        assert f"{venue}'s {system}, not real ones" in notes(bars)
        assert_bars(bars := hourly(venue, "2024-04-10", client=real), DONE["2024-04-10":])
        assert notes(bars) == ""


@pytest.mark.parametrize("seed", range(3))
def test_replies_that_are_empty_at_random_leave_no_hole(serve, seed):
    empty = np.flatnonzero(np.random.default_rng(seed).random(100) < 0.5)
    serve("coinbaseexchange", HOURS, dict.fromkeys(empty.tolist(), "empty"))
    assert_bars(hourly("coinbaseexchange", "2023-11-01"), DONE)


@pytest.mark.parametrize(("listed", "told"), [(95, True), (560, True), (95, False), (199, False), (300, False)])
def test_pages_that_span_90_days_skip_nothing(serve, monkeypatch, listed, told):
    if not told:  # as an exchange whose limit is not known
        monkeypatch.setattr("btdqn.feeds.remote.clients._LIMITS", {})
    days = random_bars(700, start="2022-08-01", tz="UTC")[listed:]
    serve("bitget", days)
    assert_bars(fetch("bitget:BTC/USDT:USDT", start="2022-08-01"), days[:"2024-04-13"].tz_localize(None))


@pytest.mark.parametrize("venue", VENUES)
def test_holes_are_reported_and_asked_for_again_ever_less_often(serve, clock, venue):
    exchange = serve(venue, HOURS[50:].drop(HOURS.index[[100, *range(500, 900)]]))
    said = notes(hourly(venue, end="2024-03-31"))
    assert "between 2024-01-21 19:00:00 UTC and 2024-02-07 12:00:00 UTC, nor in shorter spans: 1. Later runs" in said
    asked = []
    for wait in ["0h", "30min", "1h", "5h", "11h"]:
        clock.now += pd.Timedelta(wait)
        exchange.asked.clear()
        hourly(venue, end="2024-03-31")
        asked.append(bool(exchange.asked))
    assert asked == [True, False, True, False, True]
    exchange.down, clock.now = "drop", clock.now + pd.Timedelta(days=365)
    assert "were not asked for again" in notes(hourly(venue, end="2024-03-31"))
    exchange.down, exchange.bars = None, HOURS
    assert_bars(bars := hourly(venue, end="2024-03-31"), HOURS[:"2024-03-31"])
    assert notes(bars) == ""


def test_the_time_before_a_listing_is_not_asked_for_each_time_that_the_default_start_moves(serve, clock):
    exchange = serve("binance")
    for hours in (0, 2, 3):
        clock.now += hours * HOUR
        exchange.asked.clear()
        hourly(start=None)
    assert exchange.asked == [milliseconds(HOURS.index[2502])]


def test_an_exchanges_own_name_for_a_market_means_spot(serve):
    serve("bybit", contract=HOURS * 2)
    for symbol, scale in {"BTCUSDT": 1, "BTC/USDT": 1, "BTC/USDT:USDT": 2, "1000PEPEUSDT": 2}.items():
        for _ in ("downloaded", "cached"):
            bars = fetch(f"bybit:{symbol}", interval="1h", start="2024-04-10", end="2024-04-12")
            assert_bars(bars, HOURS["2024-04-10":"2024-04-12"] * scale)
            assert ("prices of the contract 1000PEPE/USDT:USDT" in notes(bars)) == ("PEPE" in symbol)


def test_days_that_begin_in_beijing_are_joined_anew_from_shorter_bars(serve):
    exchange = serve("htx", joins=True)
    days = read_bars(HOURS[:"2024-04-13"], interval="1d")
    assert_bars(fetch("htx:BTC/USDT", start="2024-01-01"), days)
    exchange.down = "drop"
    assert_bars(bars := fetch("htx:BTC/USDT", start="2024-01-01"), days)
    assert len(bars.attrs["notes"]) == 1 and "4h bars were joined" in notes(bars) and "midnight UTC" in notes(bars)


@pytest.mark.parametrize(("venue", "kept", "given"), [("gate", "10,000", 9990), ("hyperliquid", "5,000", 4999)])
def test_an_exchange_that_keeps_only_its_latest_bars_gives_those_and_says_so(serve, clock, venue, kept, given):
    hours = random_bars(10_500, "h", "2023-01-01", "UTC")
    serve(venue, hours)
    clock.now = hours.index[-1] + HOUR / 3
    for start in (None, "2023-01-01"):
        assert_bars(bars := hourly(venue, start), hours[-1 - given : -1])
        assert f"only its latest {kept} bars" in notes(bars) and "listed" not in notes(bars)


def test_a_listing_within_the_bars_that_are_kept_is_not_put_down_to_the_limit(serve):
    serve("hyperliquid")
    assert "it was probably listed then" in notes(hourly("hyperliquid", "2020-01-01"))


def test_a_price_of_zero_does_not_stop_a_download(serve):
    faulty = HOURS.copy()
    faulty.iloc[5, :4], faulty.iloc[7, 2] = 0, 0
    serve("binance", faulty)
    assert_bars(bars := hourly(), DONE.drop(DONE.index[[5, 7]]))
    assert "price of 0 were left out: 2, first on 2024-01-01 05:00:00" in notes(bars)


@pytest.mark.parametrize(
    ("venue", "fault"),
    [
        *(("binance", (400, {"code": code, "msg": "Please try again."})) for code in (-1000, -1001, -1008)),
        ("binance", (503, {"code": -1008, "msg": "Server is currently overloaded with other requests."})),
        ("bybit", (200, {"retCode": 10016, "retMsg": "Internal server error."})),
        ("coinbaseexchange", (500, {"message": "Internal server error"})),
        ("gate", (500, {"label": "SERVER_ERROR", "message": "Internal server error"})),
        *((venue, (524, "<html>A timeout occurred</html>")) for venue in ("binance", "bybit", "kraken")),
    ],
)
def test_an_exchanges_own_faults_are_tried_again(serve, clock, venue, fault):
    serve(venue, HOURS, {0: fault, 1: fault})
    assert_bars(hourly(venue, "2024-04-10"), DONE["2024-04-10":])
    assert clock.waits == [1, 2]


def test_a_request_that_is_wrong_is_not_tried_again(serve, clock):
    serve("binance", HOURS, {0: (400, {"code": -1121, "msg": "Invalid symbol."})})
    with pytest.raises(DownloadError, match="Invalid symbol"):
        hourly()
    assert clock.waits == []


@pytest.mark.parametrize("header", ["150", format_datetime((NOW + 2.5 * MINUTE).to_pydatetime(), usegmt=True)])
def test_retry_after_is_waited_in_full(serve, clock, header, caplog):
    serve("binance", HOURS, {1: 429}).retry_after = header
    assert_bars(hourly(), DONE)
    assert clock.waits == [150]
    assert "Waiting 150 seconds" in caplog.text


@pytest.mark.parametrize(
    ("venue", "fault", "header", "message"),
    [
        ("binance", 429, "3600", "limiting the rate of requests. Wait 60 minutes"),
        ("binance", 418, "7200", r"banned your address for too many requests \(HTTP 418\). Wait 120 minutes"),
        ("bybit", (403, "access too frequent"), None, r"too many requests \(HTTP 403\). Wait 10 minutes"),
        ("bybit", (403, "configured to block access from your country"), None, "from your country or network"),
        ("bybit", (403, "Forbidden"), None, "too many requests, or blocks your country"),
    ],
)
def test_a_ban_is_named_and_gets_no_second_request(serve, clock, venue, fault, header, message):
    exchange = serve(venue, HOURS, {0: fault})
    exchange.retry_after = header
    with pytest.raises(DownloadError, match=message):
        hourly(venue)
    assert (len(exchange.asked), clock.waits) == (1, [])


@pytest.mark.parametrize(
    ("source", "interval", "joined"),
    [("kucoin:BTC/USDT:USDT", "6h", True), ("bitget:BTC/USDT", "2h", True), ("bitget:BTC/USDT:USDT", "2h", False)],
)
def test_a_size_that_only_another_kind_of_market_has_is_joined(serve, source, interval, joined):
    serve(source.partition(":")[0], joins=True)
    bars = fetch(source, interval=interval, start="2024-04-01", end="2024-04-12")
    assert_bars(bars, read_bars(HOURS["2024-04-01":"2024-04-12"], interval=interval))
    assert ("were joined" in notes(bars)) == joined
