import json

import numpy as np
import pytest

import btdqn
from tests.markets import busy_agent, gappy, head, market, signalled


@pytest.fixture(scope="module")
def data():
    return market(1, bars=600)


@pytest.fixture(scope="module")
def agent(data):
    return busy_agent(data)


def test_results_start_after_the_seen_bars(agent, data):
    result = btdqn.backtest(agent, data)
    assert result.equity.index.equals(data["A"].index[200:])
    assert result.equity.iloc[0] == result.benchmark.iloc[0] == 10_000
    assert btdqn.backtest(agent, data, start="2015-03").equity.index[0] == data["A"].index[200]
    assert json.loads(json.dumps(result.summary, allow_nan=False)) == result.summary
    assert result.summary["simulator_gap"] < 1e-9
    assert result.verdict.sharpe == pytest.approx(result.summary["agent"]["sharpe"], rel=1e-9)


def test_buy_and_hold_buys_at_the_first_open_that_the_agent_could(agent, data):
    result, bars = btdqn.backtest(agent, data, fee=0.002, cash=500), data["A"]
    assert result.benchmark.iloc[-1] == pytest.approx(500 / 1.002 / bars["open"].iloc[201] * bars["close"].iloc[-1])


def test_start_and_end_are_inclusive_in_any_zone():
    bars = gappy(bars=600, freq="h").tz_localize("Asia/Tokyo")
    result = btdqn.backtest(busy_agent(bars), bars, start="2015-01-15", end="2015-01-20")
    assert result.equity.index.equals(bars["2015-01-15":"2015-01-20"].index)
    with pytest.raises(btdqn.SettingsError, match="not a date"):
        btdqn.backtest(busy_agent(bars), bars, start="soon")


def test_seen_bars_are_labelled_and_get_no_verdict(agent, data):
    earlier = {"A": data["A"].set_axis(data["A"].index - np.timedelta64(3000, "D"))}
    for bars, options, label in (
        (head(data, 200), {}, "in-sample"),
        (data, {"in_sample": True}, "in-sample"),
        ({"OTHER": gappy(9, 200)}, {}, "other asset, same period"),
        (earlier, {}, "before training"),
    ):
        summary = btdqn.backtest(agent, bars, **options).summary
        assert (summary["sample"], summary["verdict"]) == (label, None)


def test_too_few_bars_are_refused(agent, data):
    with pytest.raises(btdqn.DataError, match="needs 21 for its first decision"):
        btdqn.backtest(agent, {"A": data["A"].iloc[300:321]})


def test_assets_are_matched_by_name_whatever_their_order_and_spelling():
    data = dict(zip(["BTC_USDT-1h", "ETH_USDT-1h", "LTC_USDT-1h"], market(3).values(), strict=True))
    agent = busy_agent(data, shared=False)
    btc, eth, ltc = data.values()
    shuffled = {"SPY": gappy(77), "binance:LTC/USDT": ltc, "btc-usdt": btc, "ETH_USDT_test": eth}
    assert btdqn.backtest(agent, shuffled).equity.equals(btdqn.backtest(agent, data).equity)
    with pytest.raises(btdqn.DataError, match="trades 3 assets"):
        btdqn.backtest(agent, {"X": btc})
    with pytest.raises(btdqn.DataError, match="exactly 3"):
        btdqn.backtest(agent, market(4))


def test_default_features_are_free_of_scale(agent, data):
    cheap = {"PENNY": data["A"] * 1e-6}
    np.testing.assert_allclose(btdqn.simulate(agent, cheap).equity, btdqn.simulate(agent, data).equity, rtol=1e-9)


def test_scalers_are_fitted_anew_for_another_asset_on_bars_that_results_leave_out(data):
    agent = busy_agent(data, features="close,change", refit_bars=300)
    results = [btdqn.backtest(agent, {"OTHER": gappy(9, 600) * scale}) for scale in (1, 1000)]
    assert results[0].equity.index[0] == data["A"].index[300]
    assert len(results[0].fills) > 5
    np.testing.assert_allclose(results[0].equity, results[1].equity, rtol=1e-9)


def test_ragged_assets_say_what_was_cut():
    data = market(2)
    agent = busy_agent(data, task="rotation")
    result = btdqn.backtest(agent, {"A": data["A"], "B": data["B"].drop(data["B"].index[250:255])})
    assert len(result.equity) == 195
    assert any("Left out 5" in note for note in result.summary["notes"])


def test_a_column_that_knows_the_next_return_is_called_out():
    bars = signalled(bars=600)
    honest = bars.assign(signal=bars["close"].pct_change())
    notes = [" ".join(btdqn.backtest(busy_agent(b, columns="signal"), b).summary["notes"]) for b in (bars, honest)]
    assert "too well to be honest" in notes[0]
    assert "too well" not in notes[1]
    assert "empty on 1 bars" in notes[1]


def test_a_thorough_backtest_adds_baselines_and_stress():
    bars = signalled(bars=1500, edge=0.003)
    agent = btdqn.train(bars[:1000], columns="signal", short=True, fee=0.0005, updates=5)
    summary = btdqn.backtest(agent, bars, thorough=True, workers=1).summary
    gain, baselines = summary["agent"]["total_return"], summary["baselines"]

    returns = [row["total_return"] for row in summary["fee_curve"]]
    assert returns == sorted(returns, reverse=True)
    at_break_even = btdqn.backtest(agent, bars, fee=summary["break_even_fee"])
    assert at_break_even.equity.iloc[-1] == pytest.approx(at_break_even.benchmark.iloc[-1], rel=0.02)

    assert summary["delay"]["total_return"] < 0.2 * gain  # the signal lasts one bar
    random = baselines["random, at the agent's turnover"]
    assert random["turnover"] == pytest.approx(summary["agent"]["turnover"], rel=0.1)
    assert random["total_return"] < 0.2 * gain
    assert baselines["buy-and-hold"]["final_value"] == pytest.approx(summary["benchmark"]["final_value"], rel=0.002)
    reaction = next(row for row in summary["behaviour"] if row["input"] == "column signal")
    assert reaction["positions"][0] < -0.8 < 0.8 < reaction["positions"][-1]


@pytest.mark.parametrize(
    ("source", "task", "rule"),
    [
        ("sine,period=600,amplitude=0.3", "single", "moving-average cross (20, 100)"),
        ("sine,period=600,amplitude=0.3,assets=3", "portfolio", "momentum (60)"),
        ("ou,speed=0.2", "pairs", "z-score (60, 2)"),
    ],
)
def test_each_baseline_wins_in_the_market_that_suits_it(source, task, rule):
    data = btdqn.read_market(f"synthetic:{source},bars=1500")
    result = btdqn.backtest(busy_agent(data, task=task), data, thorough=True, workers=1)
    assert result.summary["baselines"][rule]["total_return"] > 0.5


def test_a_made_up_path_that_was_trained_on_is_in_sample_and_gets_no_test_of_any_kind():
    bars = btdqn.read_bars("synthetic:noise,bars=2400")
    agent = busy_agent(bars, 2400)
    summary = btdqn.backtest(agent, bars, thorough=True, workers=1).summary
    assert (summary["sample"], summary["verdict"]) == ("in-sample", None)
    assert not summary.keys() & {"episodes", "break_even_fee"}
    assert btdqn.simulate(agent, "synthetic:noise,bars=3000").equity.index[0] == bars.index[-1] + np.timedelta64(1, "h")
    assert btdqn.simulate(agent, "synthetic:noise,bars=2400,seed=1").summary["sample"] == "out-of-sample"


def test_the_hours_of_a_seen_day_are_seen():
    hours = gappy(bars=24 * 110, freq="h")
    agent = busy_agent(btdqn.read_bars(hours, interval="1d"), 100)
    assert btdqn.simulate(agent, hours).equity.index[0] == hours.index[24 * 100]
