"""Why an agent did what it did, what its inputs add, and what stops it."""

import numpy as np
import pandas as pd
import pytest

import btdqn
from btdqn import DataError
from tests.markets import TASKS, busy_agent, busy_allocator, gappy, head, market, signalled, signalled_universe

QUICK = {"members": 2, "episodes": 10, "updates": 10, "epochs": 0, "window": 20}
JUNK = [f"junk{n}" for n in range(20)]


def among_junk(seed):
    bars = signalled(seed, bars=2000, edge=0.001)
    return bars.assign(**dict(zip(JUNK, np.random.default_rng([seed, 1]).normal(size=(20, len(bars))), strict=True)))


@pytest.mark.parametrize("screening", [0.5, None])
def test_a_planted_signal_among_twenty_junk_columns_ranks_first(screening):
    firsts = []
    for seed in range(10):
        bars = among_junk(seed)
        agent = btdqn.train(bars[:1200], columns=[*JUNK, "signal"], screening=screening, seed=seed, **QUICK)
        firsts.append(btdqn.simulate(agent, bars).inputs.index[0])
    assert firsts.count("signal") >= 9


def test_it_ranks_first_in_a_universe_too_and_explains_the_trades():
    data = signalled_universe(junk=20, edge=0.15)
    agent = btdqn.train(head(data, 450), columns=[*JUNK, "signal"], min_evidence=None, **QUICK)
    result = btdqn.simulate(agent, data)
    assert result.inputs.index[0] == "signal"
    assert result.inputs.loc["signal", "t"] > 4
    assert result.inputs["own"].sum() == 21
    assert result.trades["reasons"].str.startswith("signal: +").mean() > 0.8


def test_a_thorough_run_keeps_the_ranking_and_charts_the_best_inputs(tmp_path):
    bars = among_junk(0)
    agent = btdqn.train(bars[:1200], columns=[*JUNK, "signal"], fee=0, short=True, **QUICK)
    btdqn.save_run(result := btdqn.backtest(agent, bars, thorough=True, workers=1), tmp_path)
    stored = btdqn.load_run(tmp_path)
    assert len(stored.inputs) == 27
    assert stored.inputs.equals(result.inputs)
    assert stored.summary["behaviour"][0]["input"] == "column signal"
    assert "Its positions are charted against the 12 best-ranked of its 27 inputs." in stored.summary["notes"]
    assert stored.trades["reasons"].str.startswith("signal: +").mean() > 0.9
    assert pd.read_csv(tmp_path / "trades.csv")["q_values"].tolist() == result.trades["q_values"].tolist()
    assert btdqn.simulate(agent, bars, in_sample=True).inputs.empty


@pytest.mark.parametrize("settings", [*({"task": task} for task in (*TASKS, "allocation")), {"head": "joint"}], ids=str)
def test_every_trade_has_its_q_values_and_the_last_decision_is_that_of_decide(settings):
    data = market(TASKS.get(settings.get("task", "single"), 4))
    agent = (busy_allocator if settings.get("task") == "allocation" else busy_agent)(data, **settings)
    result = btdqn.backtest(agent, data, slippage=0)
    assert len(result.trades) > 5
    assert result.trades["q_values"].str.contains(r": [-+]\d").all()
    assert result.trades["reasons"].str.contains(r": [-+]\d").all()
    if agent.settings.task == "single":
        assert result.trades["q_values"].str.startswith("long: ").all()
    held = result.positions.iloc[-1]
    cash = result.equity.iloc[-1] - held @ result.closes.iloc[-1]
    asked = btdqn.decide(agent, data, holdings=held, cash=cash, slippage=0, allow_stale=True)
    stored = {row["asset"]: row["order"] for row in result.summary["decision"]["assets"]}
    assert stored == pytest.approx(asked.orders.to_dict())


@pytest.mark.parametrize(
    ("bars", "settings", "said", "unsaid"),
    [
        (
            gappy(bars=1500),
            {},
            ["which luck can give", "Try more assets", "Try other inputs"],
            ["longer bars", "lower fee:"],
        ),
        (gappy(bars=1500, freq="min", gap=0, move=0.001), {}, ["--interval 4h"], ["lower fee:"]),
        (
            signalled(bars=1500, edge=0.001),
            {"columns": "signal", "fee": 0.004},
            ["through 'signal'", "Try a lower fee"],
            ["other inputs"],
        ),
    ],
    ids=["noise", "minutes", "a dear edge"],
)
def test_an_agent_that_only_held_says_what_to_try_in_its_case(bars, settings, said, unsaid):
    agent = btdqn.train(bars[:900], **QUICK, **settings)
    advice = " ".join(btdqn.simulate(agent, bars).summary["advice"])
    assert agent.holds
    assert [words for words in (*said, *unsaid) if words in advice] == said
    assert not btdqn.simulate(agent.ungated(), bars).summary["advice"]


@pytest.fixture(scope="module")
def with_rsi():
    bars = gappy(bars=600)
    changes = bars["close"].diff()
    bars["rsi"] = changes.clip(lower=0).rolling(14).mean() / changes.abs().rolling(14).mean()
    return bars, busy_agent(bars, 300, columns="rsi", screening=None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rsi: rsi * 100, r"2016-07-18: the column 'rsi' is \d\d\.\d+, where it ran from 0\.\d+ to 0\.\d+ in"),
        (lambda rsi: rsi / 100, "next to constant"),
        (lambda rsi: rsi * 0 + 0.5, "next to constant"),
        (lambda rsi: rsi * np.nan, "has been empty"),
    ],
    ids=["percent", "shrunk", "stuck", "empty"],
)
def test_a_column_that_is_no_longer_what_it_was_stops_the_agent(with_rsi, change, message):
    bars, agent = with_rsi
    changed = bars.assign(rsi=np.r_[bars["rsi"][:400], change(bars["rsi"][400:])])
    for ask in (btdqn.backtest, btdqn.simulate):
        with pytest.raises(DataError, match=message):
            ask(agent, changed)
    with pytest.raises(DataError, match=r"stopped on .*--trust rsi"):
        btdqn.decide(agent, changed, allow_stale=True)
    assert len(btdqn.simulate(agent, btdqn.read_bars(changed, columns="rsi", trust="rsi")).equity) == 300


def test_one_spike_stops_a_decision_on_it_but_not_a_long_test(with_rsi):
    bars, agent = with_rsi
    spiked = bars.assign(rsi=bars["rsi"].mask(bars.index == bars.index[450], 70))
    assert len(btdqn.simulate(agent, spiked).equity) == 300
    with pytest.raises(DataError, match="'rsi' is 70"):
        btdqn.decide(agent, spiked[:451], allow_stale=True)


@pytest.mark.parametrize("seed", range(5))
def test_honest_columns_of_many_shapes_stop_nothing(seed):
    rng, bars = np.random.default_rng(seed), gappy(seed, 2000)
    shapes = {
        "fat_tails": rng.standard_t(3, 2000),
        "level": bars["close"].rolling(200).mean(),
        "monthly": np.repeat(rng.normal(size=100), 20),
        "events": rng.random(2000) < 0.02,
        "now_and_then": np.where(rng.random(2000) < 0.1, rng.normal(size=2000), np.nan),
    }
    bars = bars.assign(**shapes)
    assert len(btdqn.simulate(busy_agent(bars, 1000, columns=list(shapes), screening=None), bars).equity) == 1000


def test_a_universe_is_stopped_by_its_column_and_not_by_one_asset():
    data = signalled_universe(assets=6, bars=300)
    agent = busy_allocator(data, columns="signal")

    def scaled(names):
        return data | {name: data[name].assign(signal=data[name]["signal"] + 500) for name in names}

    assert len(btdqn.simulate(agent, scaled(["S0"])).fills)
    with pytest.raises(DataError, match="the column 'signal' is"):
        btdqn.simulate(agent, scaled(data))
