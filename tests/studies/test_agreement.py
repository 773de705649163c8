"""The simulator and Backtrader's broker give the same equity on every bar, and neither sees the future."""

import numpy as np
import pytest

import btdqn
from tests.markets import TASKS, bars_from, busy_agent, gappy, head, market

ENCODERS = ["linear", "mlp", "cnn", "rnn", "gru", "lstm", "transformer"]
LIMITS = [{"max_hold": 3}, {"max_position": 0.4}, {"stop_loss": 0.01}, {"max_drawdown": 0.2}]
FEATURES = "trend,volatility,activity,calendar,rsi,macd,atr,bollinger,level,change,ohlcv"
VARIANTS = [
    *({"task": task, **limit} for task in TASKS for limit in LIMITS),
    *({"task": task, "encoder": encoder} for task in TASKS for encoder in ENCODERS),
    *({"task": task, "head": "joint", "shared": False, "max_hold": 4, "stop_loss": 0.02} for task in TASKS),
    *({"task": task, "features": FEATURES, "history": 3, "scaler": "window"} for task in TASKS),
    {"task": "pairs", "hedge": True, "features": FEATURES},
    {"task": "single", "idle": "never", "max_hold": 5},
    {"task": "single", "idle": "keep", "max_hold": 6},
    {"task": "portfolio", "account_inputs": "units", "lot": 1},
]


def assert_agree(agent, data, **options):
    real, simulated = btdqn.backtest(agent, data, **options), btdqn.simulate(agent, data, **options)
    assert real.equity.index.equals(simulated.equity.index)
    np.testing.assert_allclose(simulated.equity, real.equity, rtol=1e-9)
    np.testing.assert_allclose(simulated.positions, real.positions, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(simulated.fills[["size", "price", "fee"]], real.fills[["size", "price", "fee"]], 1e-6)
    assert simulated.fills["time"].tolist() == real.fills["time"].tolist()
    assert simulated.summary["refused_orders"] == real.summary["refused_orders"]
    return real


@pytest.mark.parametrize("task", TASKS)
def test_engines_agree_under_random_costs_lots_and_refusals(task):
    refused = fills = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        data = market(TASKS[task], seed, freq=rng.choice(["B", "h", "7h"]), gap=rng.choice([0.001, 0.02]))
        agent = busy_agent(
            data,
            task=task,
            seed=seed,
            short=task == "single" and seed % 2,
            fee=rng.choice([0, 0.001, 0.01]),
            slippage=rng.choice([0, 0.0005, 0.01]),
            interest=rng.choice([0, 0.05, 1.0]),
            lot=rng.choice([0, 0.1, 1, 10]),
            headroom=[None, 0.0][seed % 3 > 0],
            cash=rng.choice([3000, 1e7]),
        )
        result = assert_agree(agent, data)
        refused, fills = refused + result.summary["refused_orders"], fills + len(result.fills)
    assert refused > 0 or task == "pairs"  # whose short leg pays for the long one
    assert fills > 200


@pytest.mark.parametrize("settings", VARIANTS, ids=lambda settings: "-".join(map(str, settings.values()))[:40])
def test_every_task_encoder_and_limit_agrees_and_is_causal(settings):
    data, other = market(TASKS[settings["task"]], 1, bars=320), market(TASKS[settings["task"]], 2, bars=320)
    for seed in range(8):  # the first agent that trades enough for the comparison to mean something
        agent = busy_agent(data, short=settings["task"] == "single", seed=seed, **settings)
        if len(btdqn.simulate(agent, head(data, 240)).fills) > 2:
            break
    result = assert_agree(agent, data)
    assert (result.fills["time"] < data["A"].index[240]).sum() > 2

    # What is decided at the close of bar 240 is held on bar 241, so that bar keeps the open that fills it.
    changed = {name: bars.copy() for name, bars in data.items()}
    for name, bars in changed.items():
        bars.iloc[241:] = other[name].iloc[241:].to_numpy()
        bars.iloc[241, :3] = data[name]["open"].iloc[241], 1e6, 1e-6
    for engine in (btdqn.backtest, btdqn.simulate):
        before, after = (engine(agent, bars) for bars in (data, changed))
        assert after.positions.iloc[:42].equals(before.positions.iloc[:42])
        assert not after.benchmark.equals(before.benchmark)


def test_ruin_closes_everything_for_good():
    data = gappy(3)
    agent = busy_agent(data, short=True)
    positions = btdqn.simulate(agent, data).positions.iloc[:, 0]
    short_since = positions[(positions < 0) & (positions.shift(-1) < 0)].index[0]
    data.loc[data.index > short_since, ["open", "high", "low", "close"]] *= 3
    result = assert_agree(agent, data)
    assert result.equity.iloc[-1] < 0
    assert (result.positions[result.equity.le(0).shift(fill_value=False)] == 0).all(axis=None)
    assert any("ruined" in note for note in result.summary["notes"])


@pytest.mark.parametrize("task", TASKS)
def test_an_agent_without_evidence_holds_in_both_engines(task):
    data = market(TASKS[task], 4)
    result = assert_agree(busy_agent(data, task=task, min_evidence=100), data)
    assert result.verdict.outcome == ("never traded" if task == "pairs" else "only held")
    assert result.summary["learned_policy"]["turnover"] > result.summary["agent"]["turnover"]
    if task != "pairs":
        np.testing.assert_allclose(result.equity, result.benchmark, rtol=0.05)


def test_closes_alone_fill_at_the_next_close():
    closes = gappy(5)["close"]
    result = assert_agree(busy_agent(closes), closes)
    assert len(result.fills) > 10
    np.testing.assert_array_equal(result.fills["price"], closes[result.fills["time"]])


def test_a_signal_that_pays_only_across_the_gap_earns_nothing():
    rng = np.random.default_rng(0)
    signal = rng.choice([-1.0, 1.0], 6000)
    paid, noise = 0.01 * np.roll(signal, 1), rng.normal(0, 0.002, 6000)

    def gain(bars):
        bars = bars.assign(signal=signal)
        agent = btdqn.train(bars[:3000], columns="signal", short=True, fee=0, interest=0, min_evidence=None, updates=8)
        equity = btdqn.simulate(agent, bars).equity
        return np.log(equity.iloc[-1] / equity.iloc[0])

    assert gain(bars_from(noise, paid, "h")) > 25  # of 30
    assert abs(gain(bars_from(paid, noise, "h"))) < 2  # luck alone has a deviation of 0.56


@pytest.mark.parametrize("file", ["BTC_USDT-1h.json", "AAPL.csv"])
def test_engines_agree_on_real_prices(real_data, file):
    bars = btdqn.read_bars(real_data / "market" / file)
    result = assert_agree(busy_agent(bars, 3000, short=True, slippage=0.0002, fee=0.0001), bars)
    assert len(result.fills) > len(bars) / 20
