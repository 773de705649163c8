"""`decide` and paper runs from cron, on what Yahoo and an exchange serve."""

import numpy as np
import pandas as pd
import pytest

import btdqn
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
