import numpy as np
import pandas as pd
import pytest

from btdqn import DataError, SettingsError
from btdqn.feeds import read_bars, read_market
from tests.feeds.samples import COLUMNS, assert_bars, random_bars
from tests.feeds.texts import BARS, CSV, HOURS, MARKET, WIDE, with_line

LONG = pd.concat(MARKET, names=["Symbol"])


@pytest.mark.parametrize(
    "content",
    [
        WIDE.to_csv(),
        WIDE.swaplevel(axis=1).sort_index(axis=1).to_csv(),
        WIDE.swaplevel(axis=1).rename_axis(columns=[None, None]).to_csv(),
        WIDE.set_axis([f"{field}_{ticker}" for ticker, field in WIDE], axis=1).to_csv(),
        LONG.to_csv(),
        LONG.sort_index(level=1).to_csv(header=False),
    ],
    ids=range(6),
)
def test_several_tickers_in_one_file(save, content):
    market = read_market(path := save(content))
    assert list(market) == ["C", "V"]
    for name, bars in MARKET.items():
        assert_bars(market[name], bars)
    with pytest.raises(DataError, match=r"2 assets \(C, V\).*--ticker"):
        read_bars(path)
    assert_bars(read_bars(path, tickers="v"), MARKET["V"])


def test_a_column_of_closes_for_each_ticker(save):
    market = read_market(save(WIDE.xs("close", axis=1, level=1).to_csv()))
    assert {name: bars["low"].tolist() for name, bars in market.items()} == {
        name: bars["close"].tolist() for name, bars in MARKET.items()
    }


def test_a_ticker_with_closes_only_in_the_middle(save):
    closes = random_bars(400)["close"]
    market = read_market(save(pd.DataFrame({"A": closes, "B": closes[250:300]}).to_csv()))
    assert market["B"]["close"].tolist() == closes[250:300].tolist()


def test_tickers_that_look_like_column_names(save):
    market = read_market(save(["Date,COIN,LOW,TS,T,Change %", "2024-01-02,1.5,2.5,3.5,4.5,1%"]))
    assert {name: bars["close"].item() for name, bars in market.items()} == {
        "COIN": 1.5,
        "LOW": 2.5,
        "TS": 3.5,
        "T": 4.5,
    }


def test_own_columns_follow_the_five(save):
    path = save(BARS.assign(Sentiment=-0.5, Other=1).to_csv(sep=";", decimal=","))
    assert_bars(read_bars(path, columns=["sentiment"]), BARS.assign(sentiment=-0.5))
    with pytest.raises(DataError, match=r"no column 'mood' among .*Sentiment"):
        read_bars(path, columns=["mood"])


def test_start_and_end_include_whole_days_and_avoid_faults(save):
    assert_bars(read_bars(HOURS, start="2024-01-20 05:00", end="2024-01-20"), HOURS[5:24])
    assert_bars(read_bars(HOURS, end="2024-01-20", tz="Asia/Tokyo"), HOURS[:15])
    assert_bars(read_bars(save(with_line(5, "2024-01-05,0,1,1,1,1")), start="2024-02"), BARS["2024-02":])
    with pytest.raises(DataError, match="runs from 2024-01-02 to 2024-02-10"):
        read_bars(BARS, start=2025)


@pytest.mark.parametrize(("interval", "rule"), [("4h", "4h"), ("1d", "D"), ("1w", "W-MON"), ("1mo", "MS")])
def test_interval_resamples_without_filling_gaps(interval, rule):
    hours = random_bars(2000, "h", tz="UTC").assign(mood=np.arange(2000.0))
    hours = hours.drop(hours.index[100:200])
    joins = dict(zip([*COLUMNS, "mood"], ["first", "max", "min", "last", "sum", "last"], strict=True))
    expected = hours.resample(rule, label="left", closed="left").agg(joins).dropna()
    found = read_bars(hours, interval=interval, columns=["mood"])
    assert_bars(found, expected if interval == "4h" else expected.tz_localize(None))


def sessions(zone, opening, closing):
    """Bars of 15 minutes on both sides of the day on which New York's summer time begins. One day lacks its first."""
    bars = random_bars(96 * 12, "15min", "2024-03-04", zone).between_time(opening, closing)
    bars = bars[bars.index.day_of_week < 5]
    return bars.drop(bars.loc["2024-03-06"].index[0])


@pytest.mark.parametrize(
    ("zone", "hours", "interval", "starts"),
    [
        ("Asia/Kolkata", ("09:15", "15:15"), "75m", "09:15 10:30 11:45 13:00 14:15"),
        ("Asia/Kolkata", ("09:15", "15:15"), "1h", "09:00 10:00 11:00 12:00 13:00 14:00 15:00"),
        ("America/New_York", ("09:30", "15:45"), "195m", "09:30 12:45"),
        ("America/New_York", ("09:30", "15:45"), "4h", "08:00 12:00"),
    ],
)
def test_joined_bars_start_at_the_same_times_each_day(zone, hours, interval, starts):
    bars = sessions(zone, *hours)
    for found in read_bars(bars, interval=interval), read_bars(bars.tz_localize(None), interval=interval, tz=zone):
        assert found.index.tz_convert(zone).strftime("%H:%M").tolist() == starts.split() * 10
        assert found["volume"].sum() == bars["volume"].sum()


def test_joined_bars_follow_an_open_that_summer_time_moves_in_utc():
    found = read_bars(sessions("America/New_York", "09:30", "15:45").tz_convert("UTC"), interval="195m")
    assert found.index.tz_convert("America/New_York").strftime("%H:%M").tolist() == ["09:30", "12:45"] * 10


def test_bars_round_the_clock_are_joined_in_utc_as_exchanges_do():
    assert set(read_bars(HOURS.tz_convert("Asia/Tokyo"), interval="4h").index.hour % 4) == {0}


def test_resampled_days_are_the_exchanges():
    session = random_bars(72, "h", "2024-01-02", "Australia/Sydney").between_time("10:00", "15:00")
    assert read_bars(session, interval="1d")["open"].tolist() == session["open"][::6].tolist()
    with pytest.raises(DataError, match="1h bars, which cannot be joined into 5m"):
        read_bars(session, interval="5m")


@pytest.mark.parametrize(
    "options",
    [
        {"tz": "Mars"},
        {"interval": "often"},
        {"start": "01/02/2024"},
        {"decimal": ";"},
        {"zone": "UTC"},
        {"encoding": "?"},
    ],
)
def test_bad_options(save, options):
    with pytest.raises(SettingsError, match=next(iter(options))):
        read_bars(save(CSV), **options)
