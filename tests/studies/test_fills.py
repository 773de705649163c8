"""Fills that could have been had: only on bars with trades, and at the cost of the spread."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import btdqn
from tests.markets import TASKS, bars_from, busy_agent, gappy, market, run_cerebro
from tests.studies.test_agreement import assert_agree


def thin(bars, seed=0):
    return bars.assign(volume=bars["volume"].mask(np.random.default_rng(seed).random(len(bars)) < 0.6, 0))


def bouncing(spread, true_opens, bars=3000):
    """Eight trades a bar, each at the bid or the ask."""
    rng = np.random.default_rng(0)
    mid = 100 * np.exp(rng.normal(0, 0.0004, (bars, 8)).cumsum().reshape(bars, 8))
    trades = mid * (1 + spread / 2 * rng.choice([-1, 1], mid.shape))
    trades[1:, 0] = trades[1:, 0] if true_opens else trades[:-1, -1]
    prices = {"open": trades[:, 0], "high": trades.max(1), "low": trades.min(1), "close": trades[:, -1]}
    return pd.DataFrame(prices | {"volume": 1.0}, pd.date_range("2020", periods=bars, freq="min"))


@pytest.mark.parametrize("task", TASKS)
def test_nothing_fills_on_a_bar_without_trades(task):
    data = {name: thin(bars, seed) for seed, (name, bars) in enumerate(market(TASKS[task]).items())}
    result = assert_agree(busy_agent(data, task=task), data)
    assert len(result.fills) > 10
    assert all(data[fill.asset].loc[fill.time, "volume"] > 0 for fill in result.fills.itertuples())


@pytest.mark.parametrize("mode", [{}, {"preload": False}, {"exactbars": 1}])
def test_the_drop_in_lets_such_orders_lapse_and_gives_the_broker_its_own_filler_back(mode):
    bars, cerebro = thin(gappy()), bt.Cerebro(stdstats=False, **mode)
    cerebro.broker.set_filler(own := bt.broker.fillers.FixedSize(size=1e9))
    agent = busy_agent({"A": bars})
    with pytest.warns(btdqn.BtdqnWarning, match="has seen"):
        _, ledger = run_cerebro({"A": bars}, agent=agent, cerebro=cerebro)
    assert ledger["equity"].iloc[-1] == pytest.approx(btdqn.simulate(agent, bars).equity.iloc[-1], rel=1e-9)
    assert cerebro.broker.p.filler is own


def test_a_file_without_volumes_trades_on_every_bar():
    bars = gappy()
    agent = busy_agent(bars)
    assert assert_agree(agent, bars.assign(volume=0.0)).equity.equals(btdqn.backtest(agent, bars).equity)


def test_buy_and_hold_waits_for_a_bar_with_trades():
    bars = gappy(bars=5).assign(volume=[1, 0, 0, 1, 1])
    value = btdqn.analyzers.buy_and_hold({"A": bars}, cash=100, fee=0, slippage=0)
    assert value.tolist() == pytest.approx([100, 100, 100, *(100 * bars["close"].iloc[3:] / bars["open"].iloc[3])])


def test_slippage_is_charged_on_closes_alone():
    closes = gappy()["close"]
    result = assert_agree(busy_agent(closes), closes, slippage=0.01)
    fills = result.fills
    assert fills["price"].tolist() == pytest.approx(
        closes[fills["time"]].to_numpy() * (1 + 0.01 * np.sign(fills["size"]))
    )
    assert result.benchmark.iloc[1] == pytest.approx(10_000 / 1.01 / 1.001)


@pytest.mark.parametrize("true_opens", [True, False])
def test_the_default_charges_the_spread_in_training_and_testing_and_says_so(true_opens):
    bars = bouncing(0.004, true_opens)
    agent = btdqn.train(bars[:2000], updates=10)
    summary = btdqn.backtest(agent, bars).summary
    assert agent.holds
    assert agent.fit.slippage == pytest.approx(summary["costs"]["slippage"], rel=0.05)
    assert summary["costs"]["slippage"] == pytest.approx(0.002, rel=0.15)
    assert any("show a spread" in note for note in summary["notes"])
    assert btdqn.simulate(agent, bars, slippage=0).summary["costs"]["slippage"] == 0


def test_half_a_price_step_is_the_least_slippage():
    rng = np.random.default_rng(0)
    bars = (bars_from(np.zeros(400), rng.normal(0, 0.012, 400)) / 100).round(2).assign(volume=1.0)
    expected = 0.005 / bars["close"][:201].median()
    assert btdqn.simulate(busy_agent(bars), bars).summary["costs"]["slippage"] == pytest.approx(expected, rel=0.02)


def test_an_agent_pays_the_spread_of_the_asset_that_it_is_tested_on():
    result = btdqn.simulate(busy_agent({"A": gappy()}), {"B": bouncing(0.004, True)}, start="2020-01-02")
    assert result.summary["costs"]["slippage"] == pytest.approx(0.002, rel=0.15)


@pytest.mark.parametrize("name", ["AAPL.csv", "KO.csv", "BTC_USDT-1h.json"])
def test_liquid_markets_pay_next_to_nothing(real_data, name):
    bars = btdqn.read_bars(real_data / "market" / name)
    for share in (0.1, 0.3, 0.5, 0.7, 1.0):
        assert btdqn.train(bars[: int(share * len(bars))], episodes=1, updates=1, epochs=0).fit.slippage < 0.0002
