"""Yahoo's daily bars of currencies close at the price that they opened at, while their range is the whole day's."""

import numpy as np
import pandas as pd
import pytest

import btdqn
from btdqn.feeds import fetch, read_bars, read_market
from tests.feeds.samples import assert_bars, notes

PRICES = ["open", "high", "low", "close"]


def traded(count=1000, spread=0.0):
    """True daily bars of a random walk that has 24 trades a day, each at the bid or the ask."""
    rng = np.random.default_rng(0)
    prices = 1.1 * np.exp(rng.normal(0, 0.001, (count, 24)).cumsum()).reshape(count, 24)
    prices *= 1 + spread / 2 * rng.choice([-1, 1], prices.shape)
    fields = dict(zip(PRICES, [prices[:, 0], prices.max(1), prices.min(1), prices[:, -1]], strict=True))
    return pd.DataFrame(fields, pd.bdate_range(end="2024-04-05", periods=count, name="time")).assign(volume=0.0)


def stale(bars, since=0):
    return bars.assign(close=bars["close"].where(np.arange(len(bars)) < since, bars["open"]))


def reopened(bars):
    bars = bars.assign(open=bars["close"].shift().fillna(bars["open"]))
    return bars.assign(high=bars[PRICES].max(axis=1), low=bars[PRICES].min(axis=1))


def foresight(bars):
    """How well a bar's high and low rank the next close's return."""
    place = (bars["high"] + bars["low"]) / bars["close"]
    return place.corr(bars["close"].pct_change().shift(-1), method="spearman")


@pytest.mark.parametrize("way", ["download", "file", "frame"])
@pytest.mark.parametrize("flaw", [stale, lambda bars: stale(bars, 700), lambda bars: reopened(stale(bars))])
def test_the_range_that_tells_the_next_close_is_left_out(yahoo, tmp_path, way, flaw):
    bars = flaw(traded())
    yahoo.bars["EURUSD=X"] = yahoo.bars["EURUSD%3DX"] = bars.tz_localize("Europe/London")
    bars.to_csv(tmp_path / "euro.csv")
    found = read_bars({"download": "yahoo:EURUSD=X", "file": tmp_path / "euro.csv", "frame": bars}[way])
    assert foresight(bars[700:]) > 0.6
    ends = bars[["open", "close"]]
    assert_bars(found, bars.assign(high=ends.max(axis=1), low=ends.min(axis=1)))
    assert "The closes are stale" in notes(found)


def test_weeks_are_joined_without_that_range(yahoo):
    yahoo.bars["EUR"] = (bars := stale(traded())).tz_localize("Europe/London")
    assert fetch("yahoo:EUR", interval="1w")["high"].iloc[-1] == bars["close"][-5:].max()


def test_an_agent_that_reads_candles_finds_no_edge():
    agent = btdqn.train(reopened(stale(traded(2000))), features=["returns", "candle"], episodes=20, fee=0)
    assert agent.evidence.t < 3  # with the range, it is over 20


@pytest.mark.parametrize("spread", [0, 0.005, 0.02, 0.1])
@pytest.mark.parametrize("opens", ["true", "the close before", "the close"])
def test_true_closes_keep_their_range_even_where_they_bounce(spread, opens):
    bars = traded(spread=spread)
    bars = {"true": bars, "the close before": reopened(bars), "the close": bars.assign(open=bars["close"])}[opens]
    assert_bars(read_bars(bars), bars)


def test_real_stocks_and_funds_keep_their_range(real_data):
    market = read_market(*(real_data / "panels" / f"{name}.parquet" for name in ("dow30", "etfs")))
    assert len(market) > 30
    assert [name for name, bars in market.items() if "stale" in notes(bars)] == []
