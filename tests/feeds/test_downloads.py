import time
from contextlib import ExitStack
from types import SimpleNamespace

import ccxt
import pandas as pd
import pytest
import yfinance

from btdqn import DataError, DownloadError, StorageError
from btdqn.feeds import fetch, read_bars, read_market
from btdqn.feeds.remote.exchange import pages
from tests.feeds.samples import assert_bars, notes, random_bars
from tests.feeds.standins import Exchange, Yahoo

HOURS = random_bars(2600, "h", "2024-01-01", "UTC")
NOW = HOURS.index[2500] + pd.Timedelta(minutes=20)
DONE = HOURS.iloc[:2500]
VENUES = ["binance", "coinbaseexchange"]


def milliseconds(stamp):
    return stamp.value // 10**6


@pytest.fixture(autouse=True)
def clock(monkeypatch, tmp_path):
    """A clock that tests set, waits that are only recorded, and an empty cache."""
    clock = SimpleNamespace(now=NOW, waits=[])
    monkeypatch.setattr(time, "time", lambda: clock.now.timestamp())
    monkeypatch.setattr(time, "time_ns", lambda: clock.now.value)
    monkeypatch.setattr(time, "sleep", clock.waits.append)
    monkeypatch.setenv("BTDQN_CACHE", str(tmp_path / "cache"))
    return clock


@pytest.fixture
def serve(monkeypatch):
    with ExitStack() as stack:

        def serve(venue, bars=HOURS, *args, **kwargs):
            exchange = stack.enter_context(Exchange(venue, bars, *args, **kwargs))
            monkeypatch.setattr(ccxt, venue, exchange.client)
            return exchange

        yield serve


def hourly(venue="binance", start="2024-01-01", **options):
    return fetch(f"{venue}:BTC/USDT", interval="1h", start=start, **options)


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


DAYS = random_bars(120, "B", "2024-01-02 09:00", "Asia/Tokyo")
DATED = DAYS.set_axis(DAYS.index.tz_localize(None).normalize())


@pytest.fixture
def yahoo(clock, tmp_path_factory):
    clock.now = pd.Timestamp("2024-04-10 11:00", tz="Asia/Tokyo")
    yahoo = Yahoo(SONY=DAYS, NTT=DAYS * 2)
    yfinance.set_tz_cache_location(str(tmp_path_factory.mktemp("zones")))
    yfinance.Ticker("SONY", session=yahoo.session)  # the session is process-wide, and so is a memory of replies
    yfinance.data.YfData.cache_get.cache_clear()
    return yahoo


def later(clock):
    clock.now += pd.Timedelta(days=7)
    yfinance.data.YfData.cache_get.cache_clear()


def test_yahoo_keeps_the_exchanges_dates_adjusts_and_drops_today(yahoo):
    yahoo.bars["SONY"] = DAYS.assign(adjusted=DAYS["close"] / 2)
    assert_bars(fetch("yahoo:SONY"), DATED[:"2024-04-09"] * [0.5, 0.5, 0.5, 0.5, 1])
    assert_bars(read_bars("yahoo:SONY", adjust=False, start="2024-02-01", end="2024-02-29"), DATED.loc["2024-02"])
    assert len(yahoo.asked) == 1
    assert yfinance.config.debug.hide_exceptions


def test_yahoo_is_asked_only_for_what_is_new_or_earlier(yahoo, clock):
    fetch("yahoo:SONY", start="2024-02-01")
    later(clock)
    assert_bars(fetch("yahoo:SONY", start="2024-02-01"), DATED["2024-02-01":"2024-04-16"])
    assert yahoo.asked[-1][1] > pd.Timestamp("2024-04-01", tz="UTC")
    assert_bars(fetch("yahoo:SONY", start="2024-01-10"), DATED["2024-01-10":"2024-04-16"])


@pytest.mark.parametrize("event", ["split", "dividend", "unlisted"])
def test_yahoo_prices_from_before_and_after_an_adjustment_are_never_spliced(yahoo, clock, event):
    fetch("yahoo:SONY")
    later(clock)
    day = pd.Timestamp("2024-04-12 09:00", tz="Asia/Tokyo")
    if event == "dividend":
        scale = pd.Series(0.99, DAYS.index).mask(DAYS.index >= day, 1)
        yahoo.bars["SONY"], yahoo.dividends = DAYS.assign(adjusted=DAYS["close"] * scale), {day: 12}
    else:
        scale = pd.Series(0.25, DAYS.index)
        yahoo.bars["SONY"], yahoo.splits = DAYS / 4, {day: 4} if event == "split" else {}
    bars = fetch("yahoo:SONY")
    assert bars["close"].tolist() == pytest.approx((DAYS["close"] * scale)[:"2024-04-16"].tolist())
    assert "new dividend or split" in notes(bars)


@pytest.mark.parametrize(
    ("fault", "message"), [("empty", "no prices for SONY"), (429, "limiting the rate"), ("drop", "cannot be reached")]
)
def test_a_yahoo_failure_never_enters_the_cache(yahoo, clock, tmp_path, fault, message):
    yahoo.down = fault
    with pytest.raises(DownloadError, match=message):
        fetch("yahoo:SONY")
    assert not (tmp_path / "cache").exists()
    yahoo.down = None
    later(clock)
    fetch("yahoo:SONY")
    yahoo.down = fault
    later(clock)
    bars = fetch("yahoo:SONY")
    assert_bars(bars, DATED[:"2024-04-16"])
    assert message in notes(bars) and "Only cached bars" in notes(bars)


def test_one_failing_ticker_is_named_and_the_others_are_cached(yahoo):
    with pytest.raises(DownloadError, match="no ticker 'NOPE'"):
        read_market("yahoo:SONY", "yahoo:NOPE", "yahoo:NTT")
    yahoo.down = "drop"
    market = read_market("yahoo:SONY", "yahoo:NTT", end="2024-04-09")
    assert_bars(market["NTT"], DATED[:"2024-04-09"] * 2)


def test_yahoos_minutes_come_a_week_at_a_time_and_its_limit_is_told(yahoo, clock):
    minutes = random_bars(60 * 1440, "min", "2024-02-15", "Asia/Tokyo").between_time("10:55", "11:04")
    yahoo.bars["SONY"] = minutes
    bars = fetch("yahoo:SONY", interval="1m", start="2024-01-01")
    assert_bars(bars, minutes["2024-03-12":"2024-04-10 10:59"].tz_convert("UTC"))
    assert "keeps 1m bars for 30 days" in notes(bars)
    assert max(stop - first for _, first, stop in yahoo.asked) <= pd.Timedelta(days=7)
    later(clock)
    assert_bars(fetch("yahoo:SONY", interval="1m", start="2024-01-01")[: bars.index[-1]], bars)
