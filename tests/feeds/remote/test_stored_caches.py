"""Files of format 1 are made here as release 0.1.0 wrote them. tests/test_stored.py opens one of that release's own."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from btdqn.feeds import fetch, read_bars
from tests.feeds.remote.markets import DATED, DONE, HOURS, NOW, hourly, milliseconds
from tests.feeds.samples import assert_bars, notes


@pytest.fixture
def store(tmp_path):
    def store(name, bars, size="1h"):
        (path := tmp_path / "cache" / f"{name}-{size}.parquet").parent.mkdir(parents=True)
        stored = bars.set_axis(bars.index.as_unit("ms").asi8)
        stop = bars.index[-1] + pd.Timedelta(size.replace("d", "D"))
        stored.attrs = {"format": 1, "spans": [[milliseconds(bars.index[0]), milliseconds(stop)]]}
        stored.to_parquet(path)
        return path

    return store


def test_a_hole_in_format_1_is_filled(serve, store):
    path = store("binance/BTC%2FUSDT", DONE.drop(DONE.index[300:600]))
    exchange = serve("binance")
    assert_bars(hourly(), DONE)
    assert exchange.asked == [milliseconds(DONE.index[300])]
    assert pd.read_parquet(path).attrs["format"] == 2


def test_format_1_of_a_lagging_exchange_works_offline_and_is_downloaded_again_once(serve, store):
    store("coinbaseexchange/BTC%2FUSDT", partial := DONE.assign(volume=1.0))
    exchange = serve("coinbaseexchange")
    exchange.down = "drop"
    assert_bars(bars := hourly("coinbaseexchange"), partial)
    assert "may be stale" in notes(bars)
    exchange.down = None
    assert_bars(hourly("coinbaseexchange", "2024-03-01"), DONE["2024-03-01":])
    assert_bars(hourly("coinbaseexchange"), DONE)
    exchange.asked.clear()
    assert_bars(hourly("coinbaseexchange"), DONE)
    assert exchange.asked == []


def test_format_1_of_a_contract_or_of_shifted_days_is_left_alone_and_not_served(serve, store):
    days = read_bars(HOURS[:"2024-04-13"], interval="1d")
    paths = store("bybit/BTCUSDT", DONE * 2), store("htx/BTC%2FUSDT", days.shift(freq="-8h") * 2, "1d")
    before = [path.read_bytes() for path in paths]
    serve("bybit"), serve("htx", joins=True)
    assert_bars(fetch("bybit:BTCUSDT", interval="1h", start="2024-01-01"), DONE)
    assert_bars(fetch("htx:BTC/USDT", start="2024-01-01", end="2024-04-10"), days[:"2024-04-10"])
    assert [path.read_bytes() for path in paths] == before


def test_format_1_of_yahoo_works_offline_and_is_corrected(yahoo, store):
    stored = DATED[:"2024-04-09"].rename(columns=str.title).assign(**{"Adj Close": DATED["close"]})
    stored = stored[["Open", "High", "Low", "Close", "Adj Close", "Volume"]]
    stored.iloc[20, :5] /= 2
    store("yahoo/SONY", stored, "1d")
    yahoo.down = "drop"
    assert fetch("yahoo:SONY", start="2024-01-02")["close"].tolist() == stored["Close"].tolist()
    yahoo.down = None
    assert_bars(fetch("yahoo:SONY", start="2024-01-02"), DATED[:"2024-04-09"])


def test_the_samples_of_format_2_are_used_without_a_request(serve, yahoo, clock, tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "stored" / "format-2" / "cache", tmp_path / "cache")
    exchange, clock.now = serve("bybit"), NOW
    assert_bars(fetch("yahoo:SONY", start="2024-04-01", end="2024-04-09"), DATED["2024-04-01":"2024-04-09"])
    bars = fetch("bybit:1000PEPEUSDT", interval="1h", start="2024-04-10", end="2024-04-12")
    assert_bars(bars, HOURS["2024-04-10":"2024-04-12"].drop(HOURS.index[2410:2415]))
    assert "the contract 1000PEPE/USDT:USDT" in notes(bars)
    assert exchange.times == yahoo.times == []
