"""Many sources at once, and the command."""

import json

import pandas as pd
import pytest
from click.testing import CliRunner

from btdqn import DownloadError
from btdqn.cli import main
from btdqn.feeds import read_bars, read_market
from btdqn.feeds.loader import load
from tests.feeds.remote.markets import DATED, DAYS, DONE, HOURS
from tests.feeds.samples import assert_bars, random_bars
from tests.feeds.standins import Yahoo

COINS = {f"C{n}USDT": random_bars(60, start="2024-03-01", tz="UTC", seed=n) for n in range(12)}
SOURCES = [f"binance:C{n}/USDT" for n in range(12)]


def fetch_command(*words, code=0):
    result = CliRunner().invoke(main, ["fetch", *words], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


@pytest.mark.parametrize("read", [lambda names: read_market(*names), load, lambda names: load(dict(enumerate(names)))])
def test_all_symbols_of_an_exchange_keep_to_its_rate_limit_together(serve, clock, read):
    exchange = serve("binance", others=COINS)
    exchange.throttled = True
    assert len(read(SOURCES)) == 12
    assert len(exchange.times) == 1 + 12  # its list of markets comes once
    assert len(clock.waits) == 12 and min(clock.waits) > 0


def test_progress_counts_the_sources(serve):
    serve("binance", others=COINS)
    steps = []
    read_market(*SOURCES, progress=lambda *step: steps.append(step))
    assert steps == [(done, 12) for done in range(13)]


def test_many_tickers_are_asked_for_at_a_steady_pace(yahoo, clock):
    yahoo.bars = {f"T{n}": DAYS for n in range(13)}
    assert len(read_market(*(f"yahoo:{name}" for name in yahoo.bars))) == 13
    assert clock.waits == [0.5] * 3


@pytest.mark.parametrize(("fault", "requests"), [(418, 1), (429, 5), (503, 15)])
def test_after_a_ban_or_an_outage_the_rest_are_not_asked_for_and_a_rerun_goes_on(serve, fault, requests):
    exchange = serve("binance", None, dict.fromkeys(range(2, 99), fault), others=COINS)
    with pytest.raises(DownloadError, match=r"No bars came for 10 .*The other 2 are in the cache") as failure:
        read_market(*SOURCES, end="2024-04-01")
    assert len(exchange.asked) == 2 + requests
    assert str(failure.value).count("run this again") == 1
    exchange.faults, exchange.asked = {}, []
    assert len(read_market(*SOURCES, end="2024-04-01")) == 12
    assert len(exchange.asked) == 10


def test_symbols_that_fail_alone_do_not_stop_the_others(serve):
    faulty = COINS | {"C3USDT": COINS["C3USDT"].assign(low=lambda bars: 3 * bars["high"])}
    serve("binance", None, dict.fromkeys(range(5), 500), others=faulty)
    result = fetch_command(*SOURCES, "binance:NOPE/USDT", "--json", code=1)
    assert [found["name"] for found in json.loads(result.stdout)] == [f"C{n}/USDT" for n in (1, 2, *range(4, 12))]
    assert "No bars came for binance:C0/USDT, binance:C3/USDT, binance:NOPE/USDT. The other 10 are" in result.stderr
    assert all(cause in result.stderr for cause in ("HTTP 500", "contradict each other", "no market 'NOPE/USDT'"))
    assert "13/13" in result.stderr


def test_the_users_client_serves_its_own_venue_and_no_other(serve):
    sandbox = serve("binance", HOURS * 2).client()
    sandbox.set_sandbox_mode(True)
    real = serve("binance")
    serve("kraken")
    sources = ["binance:BTC/USDT", "kraken:BTC/USDT"]
    assets = load(sources, interval="1h", start="2024-04-10", clients={"Binance": sandbox})
    assert_bars(assets["BTC/USDT"].bars, DONE["2024-04-10":] * 2)
    assert_bars(assets["BTC/USDT_2"].bars, DONE["2024-04-10":])
    assert real.times == []


def test_the_users_client_serves_watched_series(serve):
    sandbox = serve("binance", others=COINS).client()
    real = serve("binance")
    (asset,) = load(COINS["C0USDT"][:30], watch="binance:C1/USDT", clients={"binance": sandbox}).values()
    assert asset.bars["C1_USDT"].tolist() == COINS["C1USDT"]["close"][:30].tolist()
    assert real.times == []


def test_the_users_session_serves_yahoo(yahoo):
    own = Yahoo(SONY=DAYS * 3, NTT=DAYS * 5)
    (asset,) = load("yahoo:SONY", watch="yahoo:NTT", clients={"yahoo": own.session}).values()
    closes = DATED["close"][:"2024-04-09"].to_numpy()
    assert asset.bars["close"].tolist() == pytest.approx(3 * closes)
    assert asset.bars["NTT"].tolist() == pytest.approx(5 * closes)
    assert yahoo.times == []


def test_a_failure_of_several_sources_carries_the_options_of_each_cause(serve):
    serve("binance", others=COINS)
    with pytest.raises(DownloadError) as failure:
        load(SOURCES[:2], start="2024-01-01", end="2024-01-05")
    assert failure.value.options == ("start", "end")


def test_the_command_shows_and_writes_the_bars(serve, tmp_path):
    serve("binance")
    words = "binance:BTC/USDT", "--interval", "1h", "--start", "2024-01-01", "--out", str(tmp_path / "btc.csv")
    result = fetch_command(*words)
    assert "2,500 bars of 1h, 2024-01-01 00:00:00+00:00 to 2024-04-14 03:00:00+00:00" in result.stdout
    assert "Download" in result.stderr
    assert_bars(read_bars(tmp_path / "btc.csv"), DONE)


def test_the_command_takes_yahoo_and_an_exchange_together_and_works_offline(serve, yahoo, clock):
    exchange = serve("binance", joins=True)
    words = "yahoo:SONY", "binance:BTC/USDT", "--end", "2024-04-05", "--json"
    online = json.loads(fetch_command(*words).stdout)
    assert [(found["bars"], found["last_close"]) for found in online] == [
        (len(bars), bars["close"].iloc[-1])
        for bars in (DATED[:"2024-04-05"], read_bars(HOURS[:"2024-04-05"], interval="1d"))
    ]
    yahoo.down = exchange.down = "drop"
    clock.now += pd.Timedelta(days=2)
    for before, after in zip(online, json.loads(fetch_command(*words).stdout), strict=True):
        assert after["last_close"] == before["last_close"] and "cannot be reached" in after["notes"][0]


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["AAPL"], 2, "Write it like yahoo:AAPL"),
        (["yahoo:SONY", "yahoo:NTT", "--out", "both.csv"], 2, "one source"),
        (["yahoo:SONY", "--interval", "soon"], 1, "not a bar size"),
        (["yahoo:SONY", "--interval", "30s"], 1, "yahoo has no 30s bars"),
        (["yahoo:NOPE"], 1, "Yahoo has no ticker 'NOPE'"),
    ],
)
def test_the_command_names_what_is_wrong(yahoo, words, code, message):
    assert message in fetch_command(*words, code=code).stderr
