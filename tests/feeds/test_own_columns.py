"""Series to watch, and columns from functions and indicators."""

from functools import partial

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import btdqn
from btdqn import DataError, SettingsError
from tests.markets import BUSY, gappy, market

BARS = gappy()


def stamped(freq, start="2024-01-01", periods=300, zone=None):
    """Bars whose close is their number, from 1."""
    return pd.Series(np.arange(1.0, periods + 1), pd.date_range(start, periods=periods, freq=freq, tz=zone), name="X")


@pytest.mark.parametrize(
    ("asset", "series", "delay", "at", "known"),
    [
        (stamped("B"), stamped("B"), None, "2024-01-10", "2024-01-10"),
        (stamped("B"), stamped("B"), "1d", "2024-01-10", "2024-01-09"),
        (stamped("D"), stamped("B"), None, "2024-01-07", "2024-01-05"),
        (stamped("h"), stamped("D"), None, "2024-01-03 15:00", "2024-01-02"),
        (stamped("h", zone="Asia/Tokyo"), stamped("D"), None, "2024-01-03 05:00+09:00", "2024-01-01"),
        (stamped("h"), stamped("15min", periods=2000), None, "2024-01-02 10:00", "2024-01-02 10:45"),
        (stamped("h"), stamped("h"), "15m", "2024-01-02 10:00", "2024-01-02 09:00"),
        (stamped("B"), stamped("MS", "2023"), None, "2024-03-28", "2024-02-01"),
        (stamped("B"), stamped("MS", "2023"), "2w", "2024-03-08", "2024-01-01"),
        (stamped("W-SUN", periods=30), stamped("D"), None, "2024-01-14", "2024-01-14"),
        (stamped("B"), stamped("W-SUN", "2023-12"), None, "2024-01-17", "2024-01-07"),
        (stamped("W-FRI", periods=30), stamped("D"), None, "2024-01-12", "2024-01-12"),
        (stamped("B", zone="America/New_York"), stamped("B", zone="America/Chicago"), None, "2024-01-10", "2024-01-10"),
    ],
)
def test_a_watched_series_is_joined_as_it_was_known_at_each_close(asset, series, delay, at, known):
    bars = btdqn.read_bars(asset, watch=series, delay=delay)
    assert list(bars)[5:] == [(name := f"X_{delay}_late" if delay else "X"), f"{name}_change"]
    assert bars.loc[at, name] == series[known]


@pytest.mark.parametrize(
    "text",
    [
        "DATE,T10Y2Y\n2015-01-01,0.25\n2015-01-02,.\n2015-01-05,0\n2015-01-06,-0.5\n",
        "date,spread\n42005,0.25\n42009,0\n42010,-0.5\n",
        "Zinsen\nDatum;Wert\n06.01.2015;-0,5\n05.01.2015;0\n\n01.01.2015;0,25\n",
        "Date,Open,High,Low,Close\n2015-01-01,1,1,0,0.25\n2015-01-05,0,0,0,0\n2015-01-06,0,0,-1,-0.5\nTotal\n",
    ],
)
def test_rates_may_be_zero_negative_or_missing(text, tmp_path):
    (file := tmp_path / "curve.csv").write_text(text)
    bars = btdqn.read_bars(BARS[:4], watch=file, dayfirst=True)
    assert bars["curve"].tolist() == [0.25, 0.25, 0, -0.5]


def test_a_watched_series_is_an_input_of_every_asset_and_is_never_traded():
    data, vix = market(3), gappy(9)["close"].rename("^VIX")
    result = btdqn.walk_forward(data, watch=vix, folds=1, keep=True, workers=1, **BUSY)
    assert list(result.positions) == list(data)
    assert result.agent.settings.columns == ("VIX", "VIX_change")
    assert btdqn.decide(result.agent, data, watch=vix, allow_stale=True).time == BARS.index[-1]
    for options in ({}, {"watch": vix, "delay": "1d"}):
        with pytest.raises(DataError, match=r"no column 'VIX'.*--watch"):
            btdqn.backtest(result.agent, data, **options)
    with pytest.raises(DataError, match=r"stale\. The watched series \^VIX runs from"):
        btdqn.decide(result.agent, data, watch=vix[:-3], allow_stale=False)
    with pytest.raises(DataError, match=r"\^VIX is an index that cannot be bought.*--watch"):
        btdqn.train(data | {"^VIX": vix})


def test_funds_whose_symbols_resemble_a_yield_index_are_traded():
    data = dict(zip(("FNX", "FYX", "VIXY"), market(3).values(), strict=True))
    assert btdqn.train(data, **BUSY).assets == ("FNX", "FYX", "VIXY")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"watch": stamped("B")}, "never changes during the bars"),
        ({"delay": "1d"}, "is that of --watch"),
        ({"watch": BARS, "delay": "3"}, "a time with its unit"),
        ({"watch": [BARS, BARS]}, "Two columns are named"),
        ({"watch": 5}, "takes a file"),
        ({"columns": [lambda bars: bars["close"]]}, "needs one"),
        ({"columns": {"mean": lambda bars: 1.0}}, "'mean' must be one number for each"),
        ({"columns": {"typo": lambda bars: bars["Close"]}}, "'typo' cannot be computed.*KeyError"),
        ({"columns": {"outside": lambda bars: BARS["close"].shift(-1)}}, "at other times"),
    ],
)
def test_bad_columns_are_named(options, message):
    with pytest.raises(btdqn.BtdqnError, match=message):
        btdqn.read_bars(BARS, **options)


def centred_average(bars):
    return bars["close"].rolling(11, center=True).mean()


def peaks(bars):
    return (bars["close"] > bars["close"].shift(-1)) & (bars["close"] == bars["close"].rolling(40).max())


def scaled(bars):
    return (bars["close"] - bars["close"].mean()) / bars["close"].std()


def monthly_high(bars):
    return bars["high"].groupby(bars.index.to_period("M")).transform("max")


def filled_back(bars):
    return bars["close"].where(bars.index.day_of_week == 4).bfill()


def tomorrow(bars):
    return np.roll(bars["close"].to_numpy(), -1)


class Peek(bt.Indicator):
    lines = ("ahead",)

    def next(self):
        self.lines.ahead[0] = self.data.close[1] if len(self) < self.data.buflen() else 0


@pytest.mark.parametrize("column", [centred_average, peaks, scaled, monthly_high, filled_back, tomorrow, Peek])
def test_a_column_that_looks_ahead_is_refused_by_name(column):
    for data in (BARS, market(8)):
        with pytest.raises(DataError, match=f"The column '{column.__name__}' looks ahead"):
            btdqn.train(data, columns=[column])


def distance(bars, period=20):
    return bars["close"] / bars["close"].ewm(span=period).mean() - 1


def test_functions_and_indicators_become_columns_and_the_agent_holds_no_code(monkeypatch):
    monkeypatch.setattr("btdqn.feeds.columns.computed.CUTS", 4)  # each cut runs Cerebro, and none is refused here
    own = [distance, partial(distance, period=5), partial(bt.ind.SMA, period=90), bt.ind.MACD]
    bars = btdqn.read_bars(BARS, columns=own)
    assert list(bars)[5:] == ["distance", "distance_5", "SMA_90", "MACD_macd", "MACD_signal"]
    np.testing.assert_allclose(bars["SMA_90"], BARS["close"].rolling(90).mean())
    np.testing.assert_allclose(bars["distance_5"], distance(BARS, 5))

    agent = btdqn.train(BARS[:250], columns=own, screening=None, **BUSY)
    assert agent.settings.columns == tuple(bars)[5:] == btdqn.train(bars[:250], **BUSY).settings.columns
    again = btdqn.Agent.from_bytes(agent.to_bytes(), "the agent")
    assert btdqn.backtest(again, BARS, columns=own).equity.equals(btdqn.backtest(agent, bars).equity)
    assert btdqn.backtest(again, bars, in_sample=True).equity.index[0] == BARS.index[89]
    assert btdqn.train(bars[:250], columns="distance", **BUSY).settings.columns == ("distance",)


@pytest.mark.parametrize(
    ("typed", "kept", "window"),
    [("RSI7, macd(5, 35,5)", ("rsi(7)", "macd(5,35,5)"), 105), (["bollinger:9"], ("bollinger(9)",), 50)],
)
def test_built_in_indicators_take_their_period(typed, kept, window):
    settings = btdqn.train(BARS, features=typed, **BUSY | {"window": None}).settings
    assert (settings.features, settings.window) == (kept, window)


def test_their_values_are_those_of_that_period():
    def shown(feature):
        observation, info = btdqn.make_env(BARS, features=feature, window=150).reset(seed=0)
        return observation[0], info["bar"]

    indicators = btdqn.read_bars(BARS, columns={"own": partial(bt.ind.RSI, period=7)})
    rsi, bar = shown("rsi(7)")
    assert rsi == pytest.approx((indicators["own"].iloc[bar] - 50) / 12.5, abs=1e-4)
    recent = BARS["close"].iloc[bar - 49 : bar + 1]
    assert shown("bollinger(50)")[0] == pytest.approx((recent.iloc[-1] - recent.mean()) / recent.std(ddof=0), abs=1e-4)
    assert shown("atr(14)") == shown("atr") != shown("atr(5)")


@pytest.mark.parametrize("feature", ["rsi(1)", "rsi(7,9)", "trend(5)", "macd(26,12,9)", "rsi(x)", "rsi(30)"])
def test_a_bad_period_is_refused(feature):
    with pytest.raises(SettingsError, match=r"takes|no feature|longer than the window"):
        btdqn.train(BARS, features=[feature], **BUSY)


def test_an_asset_that_is_too_young_for_an_indicator_has_no_values_yet():
    found = btdqn.read_market(BARS, BARS[-5:], columns=[bt.ind.RSI])
    assert [bars["RSI"].count() for bars in found.values()] == [len(BARS) - 14, 0]
