import json
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import btdqn
from tests.markets import BUSY, accuracy, gappy, market, signalled

BARS = gappy(bars=600)


def train(data=BARS[:300], **settings):
    return btdqn.train(data, **BUSY | settings)


@pytest.mark.parametrize("settings", [{}, {"encoder": "lstm", "dropout": 0.2, "prioritized": True}], ids=str)
def test_the_seed_alone_fixes_the_agent_and_global_state_is_left_alone(settings):
    def state():
        return (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            torch.get_rng_state().tolist(),
            torch.get_num_threads(),
        )

    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    before = state()
    first = train(**settings)
    btdqn.backtest(first, BARS)
    assert state() == before
    torch.set_num_threads(threads)
    torch.rand(3)
    assert train(**settings).to_bytes() == first.to_bytes()
    assert train(**settings, seed=1).episodes["reward"] != first.episodes["reward"]


def test_a_saved_agent_decides_the_same(tmp_path):
    data = market(2)
    agent = train({name: bars[:200] for name, bars in data.items()}, task="pairs", hedge=True, features="close,trend")
    agent.save(tmp_path / "new" / "agent.safetensors")
    for copy in (btdqn.Agent.load(tmp_path / "new" / "agent.safetensors"), pickle.loads(pickle.dumps(agent))):
        assert btdqn.simulate(copy, data).equity.equals(btdqn.simulate(agent, data).equity)
        assert (copy.settings, copy.assets, copy.seen, copy.bar_seconds) == (
            agent.settings,
            ("A", "B"),
            agent.seen,
            86400,
        )
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["agent.safetensors"]


def rewritten(agent, **changes):
    data = agent.to_bytes()
    about = json.loads(json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]["btdqn"])
    return safetensors.torch.save(agent.weights, metadata={"btdqn": json.dumps(about | changes)})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda agent: b"", "truncated"),
        (lambda agent: agent.to_bytes()[:-10], "truncated"),
        (lambda agent: pickle.dumps({"weights": 1}), "not a safetensors file"),
        (lambda agent: safetensors.torch.save(agent.weights), "not a btdqn agent"),
        (lambda agent: rewritten(agent, format=99), "format version 99.*Upgrade"),
        (lambda agent: rewritten(agent, shape=[1, 1, 9]), "damaged"),
        (lambda agent: rewritten(agent, settings={"fee": "dear"}), "damaged"),
        (lambda agent: rewritten(agent, assets=["A", "B"]), "damaged"),
        (lambda agent: rewritten(agent, blend={"weights": [1], "lean": []}), "damaged"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(tmp_path, spoil, message):
    (tmp_path / "bad").write_bytes(spoil(train()))
    with pytest.raises(btdqn.StorageError, match=message):
        btdqn.Agent.load(tmp_path / "bad")


def test_a_file_of_format_1_still_opens_and_trades_as_it_did():
    folder = Path(__file__).parents[1] / "stored"
    run = btdqn.load_run(folder / "run-1")
    again = btdqn.simulate(run.agent, run.bars).equity
    assert len(run.trades) == run.summary["trades"]["trades"] > 5
    assert again.iloc[-1] == pytest.approx(float((folder / "run-1.final-value").read_text()), rel=1e-9)


def test_resuming_goes_on_learning_and_keeps_every_seen_span():
    bars, settings = signalled(), {"features": (), "columns": "signal", "short": True, "learning_rate": 1e-9}
    first = train(bars[:1000], **settings, head="joint")
    second = btdqn.train(bars[1500:2500], resume=first, learning_rate=0.02, updates=40)
    third = btdqn.train(bars[:1200], resume=second, learning_rate=1e-9)
    scores = [accuracy(btdqn.simulate(agent, bars[2500:]), bars["signal"]) for agent in (first, second, third)]
    assert scores[0] < 0.95 < min(scores[1:])
    times = bars.index.as_unit("ns").asi8
    assert third.seen == ((times[0], times[1199]), (times[1500], times[2499]))
    assert third.episodes["epsilon"] == pytest.approx(0.995 ** np.arange(6))


def test_a_bar_that_a_member_left_out_stays_left_out_on_resuming():
    first = train(members=4)
    second = btdqn.train(BARS, resume=first)
    assert second.cuts[:4] == first.cuts
    assert [fold for _, fold in second.cuts] == [0, 1, 2, 3] * 2


def test_a_warm_up_on_a_made_up_market_adds_no_seen_span():
    warm = train("synthetic:sine", features="close")
    assert warm.seen == ()
    real = btdqn.train(BARS[:300] * 10, resume=warm)
    assert real.seen_dates == [("2015-01-01", "2016-02-24")]
    assert real.fit.scalers["close"][0] == pytest.approx([10 * BARS["close"][1:300].mean()])


def test_resuming_refuses_another_network_or_number_of_assets():
    with pytest.raises(btdqn.SettingsError, match=r"hidden=.*max_hold=none"):
        btdqn.train(BARS, resume=train(), hidden=8, max_hold=3)
    with pytest.raises(btdqn.DataError, match="trades 1 assets"):
        btdqn.train(market(2), resume=train())


def test_ctrl_c_keeps_what_was_learned():
    def progress(done, total):
        if done >= 30:
            raise KeyboardInterrupt

    bars = signalled()
    with pytest.raises(btdqn.Interrupted) as stop:
        btdqn.train(bars[:2000], columns="signal", short=True, progress=progress, updates=10)
    assert 0 < len(stop.value.agent.episodes["reward"]) <= 30
    assert accuracy(btdqn.simulate(stop.value.agent, bars), bars["signal"]) > 0.9


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (BARS[:30], {}, "Too few bars"),
        (BARS[:1], {}, "Too few bars"),
        (BARS, {"task": "pairs"}, "takes 2 assets, not 1"),
        (market(6), {"task": "portfolio"}, "not 6. Use task=allocation"),
        (market(2), {"task": "rotation", "short": True}, "short=true does not go with task=rotation"),
        (BARS, {"features": "rsii"}, "Did you mean 'rsi'"),
        (BARS, {"columns": "mood"}, "mood"),
        (BARS, {"device": "tpu"}, "device must be"),
        (BARS, {"device": "cuda:99"}, "no such GPU"),
        (BARS * 1e15, {"features": "close", "scaler": "none", "optimizer": "sgd"}, "diverged"),
        ("synthetic:wave", {}, "no made-up market"),
        ("synthetic:sine,period=long", {}, "period must be a number"),
        ("synthetic:noise,volatility=50", {}, "overflow"),
    ],
)
def test_bad_input_to_training_is_named(data, settings, message):
    with pytest.raises(btdqn.BtdqnError, match=message):
        train(data, **settings)


def test_a_week_added_to_the_same_bars_does_not_draw_the_agent_anew():
    bars = btdqn.read_bars("synthetic:noise,bars=3000")
    bars.attrs = {}
    first = btdqn.train(bars[:-5], updates=8)
    updated, trained_on = (btdqn.train(data, resume=first) for data in (bars, bars[:-5]))
    moved = [sum((a.weights[k] - w).abs().sum() for k, w in first.weights.items()) for a in (updated, trained_on)]
    assert 0 < moved[0] < moved[1] / 4


def test_resuming_on_a_few_newer_bars_keeps_what_years_taught():
    bars = btdqn.read_bars("synthetic:trend,bars=12000,pull=0.08")
    bars.attrs = {}
    first = btdqn.train(bars[:8000], short=True, updates=8)
    second = btdqn.train(bars[8000:8340], resume=first)
    assert second.evidence.t == pytest.approx(first.evidence.t, abs=0.5)
    before, after = (np.sign(btdqn.simulate(agent, bars[9000:]).positions) for agent in (first, second))
    assert not second.holds
    assert (before == after).mean(axis=None) > 0.9


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"hidden": (4096, 4096, 4096), "members": 64}, "the networks"),
        ({"batch": 65_536, "members": 64, "hidden": 512}, "one batch"),
        ({"encoder": "lstm", "history": 300, "hidden": 512, "batch": 4096}, "one batch"),
    ],
)
def test_settings_that_would_exhaust_the_memory_are_refused(settings, cause):
    with pytest.raises(btdqn.SettingsError, match=f"over the limit of 3 GB, most of it for {cause}"):
        btdqn.train("synthetic:noise", **settings)
