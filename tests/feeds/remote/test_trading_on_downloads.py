"""`decide` and paper runs from cron, on what Yahoo and an exchange serve."""

import numpy as np
import pandas as pd
import pytest

import btdqn
from btdqn.feeds import fetch
from tests.feeds.remote.markets import DATED, DAYS, HOURS
from tests.markets import BUSY, busy_agent

QUICK = BUSY | {"short": True, "idle": "never", "max_hold": 2}


def test_a_morning_job_on_yahoo_goes_through_a_split(yahoo, clock, tmp_path):
    agent = busy_agent({"SONY": DATED}, 70, **QUICK)
    for row in range(70, 80):
        clock.now = DAYS.index[row + 1] - pd.Timedelta(hours=1)
        if row == 75:
            yahoo.bars["SONY"], yahoo.splits = DAYS / 4, {DAYS.index[row]: 4}
        result = btdqn.paper(agent, "yahoo:SONY", tmp_path, once=True, slippage=0)
    expected = btdqn.backtest(agent, {"SONY": DATED[:80] / 4}, slippage=0)
    assert len(result.fills) == len(expected.fills) > 4
    np.testing.assert_allclose(result.equity, expected.equity, rtol=1e-6)
    assert not any("made late" in note for note in result.summary["notes"])
    assert btdqn.decide(tmp_path, "yahoo:SONY").time == DATED.index[79]


def test_a_job_on_an_exchange_retrains_as_a_walk_forward_and_stops_in_an_outage(serve, clock, tmp_path):
    exchange, hour = serve("binance"), pd.Timedelta(hours=1)
    agent = btdqn.train({"BTC/USDT": HOURS[:300]}, slippage=0, **QUICK)
    for row in (300, 301, 320, 345):
        clock.now = HOURS.index[row] + 1.1 * hour
        result = btdqn.paper(agent, "binance:BTC/USDT", tmp_path, once=True, retrain="daily")
    options = {"retrain": "daily", "test_from": HOURS.index[300], "workers": 1, "slippage": 0}
    walked = btdqn.walk_forward({"BTC/USDT": HOURS[:346]}, **options, **QUICK)
    assert len(result.schedule) == len(walked.schedule) == 3
    np.testing.assert_allclose(result.equity, walked.equity, rtol=1e-9)
    assert btdqn.decide(agent, "binance:BTC/USDT").time == HOURS.index[345]
    exchange.down, clock.now = 503, clock.now + hour
    with pytest.raises(btdqn.DownloadError):
        btdqn.paper(agent, "binance:BTC/USDT", tmp_path, once=True)


@pytest.mark.parametrize("zone", ["Pacific/Auckland", "Asia/Tokyo", "Europe/Berlin", "America/New_York"])
@pytest.mark.parametrize(("hours", "ready"), [(("9h", "15h"), 15.5), (("0h", "0h"), 24.5), (None, 24.5)])
def test_a_daily_bar_comes_half_an_hour_after_its_session_whatever_is_cached(yahoo, clock, zone, hours, ready):
    yahoo.bars["SONY"], yahoo.hours = DAYS.tz_localize(None).tz_localize(zone), hours
    for row in (70, 71, 72):  # Tuesday to Thursday
        for hour in (11, ready - 0.1, ready + 0.1, 32):
            clock.now = DATED.index[row].tz_localize(zone) + pd.Timedelta(hours=hour)
            assert fetch("yahoo:SONY").index[-1] == DATED.index[row - (hour < ready)]


def test_a_daily_run_gets_the_bar_of_an_early_close(yahoo, clock):
    clock.now = pd.Timestamp("2024-04-09 16:00", tz="Asia/Tokyo")
    fetch("yahoo:SONY")
    yahoo.hours, clock.now = ("9h", "11h30min"), pd.Timestamp("2024-04-10 12:30", tz="Asia/Tokyo")
    assert fetch("yahoo:SONY").index[-1] == pd.Timestamp("2024-04-10")


def test_cached_bars_do_not_stand_in_for_the_latest_in_a_decision(yahoo, clock, tmp_path):
    agent = busy_agent({"SONY": DATED}, 70, **QUICK)
    clock.now = DAYS.index[70] + pd.Timedelta(hours=7)
    assert btdqn.decide(agent, "yahoo:SONY").time == DATED.index[70]
    yahoo.down, clock.now = 502, clock.now + pd.Timedelta(days=1)
    with pytest.raises(btdqn.DataError, match=r"stale\. Yahoo cannot be reached"):
        btdqn.decide(agent, "yahoo:SONY")
    with pytest.raises(btdqn.DownloadError, match="Yahoo cannot be reached"):
        btdqn.paper(agent, "yahoo:SONY", tmp_path, once=True)
    decision = btdqn.decide(agent, "yahoo:SONY", allow_stale=True)
    assert decision.time == DATED.index[70]
    assert any("Only cached bars were used" in note for note in decision.notes)
