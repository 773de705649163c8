"""Tests that fail unless the agent learns."""

import numpy as np
import pandas as pd
import pytest

import btdqn
from btdqn.settings import preset_names
from tests.markets import accuracy, bars_from, market, signalled

BLIND = {"features": (), "columns": "signal", "short": True, "fee": 0.0, "min_evidence": None, "epochs": 0}


def puzzle(seed=0, bars=3000):
    """The next bar's direction is the product of the signals of one and three bars ago: no linear rule sees it."""
    rng = np.random.default_rng(seed)
    signal = rng.choice([-1.0, 1.0], bars)
    side = np.roll(signal, 1) * np.roll(signal, 3)
    moves = 0.005 * np.roll(side, 1) + rng.normal(0, 0.003, bars)
    return bars_from(np.zeros(bars), moves, "h").assign(signal=signal, side=side)


@pytest.mark.parametrize("encoder", ["linear", "mlp", "cnn", "rnn", "gru", "lstm", "transformer"])
def test_each_encoder_learns_what_it_can_express(encoder):
    bars = puzzle()
    quick = {"members": 1, "batch": 64, "learning_rate": 0.03, "gamma": 0.0}
    quick |= {} if encoder == "linear" else {"hidden": 16}
    agent = btdqn.train(bars[:2000], encoder=encoder, history=4, **BLIND, **quick)
    score = accuracy(btdqn.simulate(agent, bars), bars["side"])
    assert score < 0.8 if encoder == "linear" else score > 0.95


@pytest.mark.parametrize(
    "switch",
    [
        {"encoder": "linear"},
        {"encoder": "linear", "head": "joint"},
        {"head": "joint"},
        {"head": "joint", "dueling": False, "double": False, "targets": "taken", "account_inputs": "none"},
        {"dueling": False},
        {"calibrate": False},
        {"prioritized": True, "targets": "taken"},
        {"n_step": 3},
        {"dropout": 0.2},
        {"loss": "huber"},
        *({"optimizer": kind} for kind in ("adam", "rmsprop", "sgd")),
        *({"activation": kind} for kind in ("tanh", "silu")),
        *({"scaler": kind} for kind in ("minmax", "minmax-0.1", "sigmoid", "none", "window")),
        *({"reward": kind} for kind in ("pnl", "price_change")),
        {"update_every": 16, "updates": 1},
        {"max_hold": 2, "stop_loss": 0.05, "max_drawdown": 0.9},
    ],
    ids=str,
)
def test_each_switch_learns_a_planted_signal(switch):
    bars = signalled()
    agent = btdqn.train(bars[:2000], **BLIND | {"members": 2, "batch": 128, "updates": 12} | switch)
    assert accuracy(btdqn.simulate(agent, bars), bars["signal"]) > (0.65 if "max_hold" in switch else 0.95)


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("head", ["cost", "joint"])
@pytest.mark.parametrize("task", ["rotation", "portfolio"])
def test_several_assets_are_told_apart(task, head, shared):
    data = {name: signalled(seed) for seed, name in enumerate("AB")}
    seen = {name: bars[:2000] for name, bars in data.items()}
    quick = {"short": False, "members": 2, "batch": 128, "updates": 15, "gamma": 0.5}
    result = btdqn.simulate(btdqn.train(seen, task=task, head=head, shared=shared, **BLIND | quick), data)
    assert (
        np.log(result.equity.iloc[-1] / 10_000) > 0.8 * 1000 * 0.75 * 0.005
    )  # some asset is due to rise on 3 bars in 4


def test_one_encoder_for_each_asset_can_learn_opposite_signals():
    data = {"A": signalled(0), "B": signalled(1, edge=-0.005)}
    seen = {name: bars[:2000] for name, bars in data.items()}
    agents = [btdqn.train(seen, shared=shared, **BLIND | {"short": False, "updates": 8}) for shared in (False, True)]
    apart, together = (np.log(btdqn.simulate(agent, data).equity.iloc[-1] / 10_000) for agent in agents)
    assert apart > 3 > 2 > together


def test_a_dear_fee_opens_a_band_in_which_it_does_not_trade():
    bars = btdqn.read_bars("synthetic:trend,bars=14000,pull=0.08")
    agents = [btdqn.train(bars[:10_000], short=True, fee=fee, updates=8, min_evidence=None) for fee in (0, 0.003)]
    free, dear = (len(btdqn.simulate(agent, bars[10_000:]).fills) for agent in agents)
    assert 20 < dear < free / 2


@pytest.mark.parametrize(("drift", "side"), [(0.0004, 1), (-0.002, -1)])
def test_it_holds_a_rising_market_and_shorts_one_that_falls_beyond_doubt(drift, side):
    bars = btdqn.read_bars(f"synthetic:noise,bars=6000,drift={drift}")
    result = btdqn.simulate(btdqn.train(bars[:4000], short=True, updates=8), bars[4000:])
    assert (np.sign(result.positions.iloc[:, 0]) == side).mean() > 0.95


def test_noise_is_seldom_taken_for_evidence():
    agents = [
        btdqn.train(btdqn.read_bars(f"synthetic:noise,bars=3000,seed={s}"), short=True, updates=8) for s in range(12)
    ]
    assert sum(agent.holds for agent in agents) >= 9


def test_two_random_walks_are_not_taken_for_a_pair():
    for seed in range(4):
        agent = btdqn.train(
            btdqn.read_market(f"synthetic:noise,assets=2,bars=3000,seed={seed}"), task="pairs", updates=2
        )
        assert not agent.fit.reverts


@pytest.mark.parametrize("preset", preset_names())
def test_each_preset_learns_its_kind_of_market(preset):
    source = {"ou-pairs": "ou", "crypto-rotation": "sine,assets=2", "three-stocks": "sine,assets=3"}.get(preset, "sine")
    shorter = {"episodes": 16, "parallel": 16, "episode_bars": 150, "update_every": 3, "updates": 6, "epochs": 1}
    shorter |= {"learning_rate": 0.005, "target_sync": 20, "gamma": 0.5}
    agent = btdqn.train(f"synthetic:{source}", preset=preset, **shorter)
    result = btdqn.backtest(agent, f"synthetic:{source},bars=1000")
    assert result.equity.iloc[-1] > 1.5 * result.equity.iloc[0]


def test_the_asset_that_happened_to_rise_most_is_no_evidence():
    agents = [
        btdqn.train(market(3, seed, bars=2500, gap=0.001), task="portfolio", updates=3, seed=seed) for seed in range(10)
    ]
    assert sum(agent.holds for agent in agents) >= 8


def test_without_the_gate_a_strong_drift_does_not_drown_the_learned_policy():
    bars = btdqn.read_bars("synthetic:noise,bars=3000,drift=0.0007")
    bars = bars.set_axis(pd.bdate_range("2000", periods=3000))
    agent = btdqn.train(bars[:2000], fee=0, min_evidence=None)
    assert len(btdqn.simulate(agent, bars).fills) > 50
