"""One network learns from all the assets, and moves from the benchmark as far as the evidence bears."""

from dataclasses import replace

import numpy as np
import pytest

import btdqn
from tests.markets import bars_from, market, signalled, signalled_universe, until

JUNK = [f"junk{n}" for n in range(10)]
QUICK = {"episodes": 10, "updates": 15, "batch": 512, "epochs": 1, "window": 20}


@pytest.fixture(scope="module")
def universe():
    return signalled_universe(junk=10)


@pytest.fixture(scope="module")
def agent(universe):
    return btdqn.train(until(universe, "2016-09"), columns=[*JUNK, "signal"], **QUICK)


def test_several_assets_are_allocated_and_a_signal_among_junk_is_found(agent, universe):
    result = btdqn.backtest(agent, universe, thorough=True, workers=1)
    summary = result.summary
    assert (summary["task"], summary["verdict"]["outcome"]) == ("allocation", "better")
    assert summary["information_ratio"] > 2
    assert "column signal" in summary["inputs_kept"]
    assert sum("junk" in name for name in summary["inputs_kept"]) <= 4
    sharpes = {name.split()[0]: figures["sharpe"] for name, figures in summary["baselines"].items()}
    assert sharpes["equal"] == pytest.approx(summary["benchmark"]["sharpe"], abs=0.15)
    assert sharpes["ridge"] > max(sharpes["equal"], sharpes["inverse"]) + 1
    assert "momentum" in sharpes


def test_it_moves_from_equal_weights_as_far_as_the_evidence_bears(agent, universe):
    def distance(t):
        weights = btdqn.simulate(replace(agent, evidence=replace(agent.evidence, t=t)), universe).weights
        return (weights.iloc[1:20] - 1 / 20).abs().sum(axis=1).mean()

    assert distance(1.6) < 0.06
    assert distance(1.6) < distance(1.75) < distance(2.2) < distance(10)


def test_on_noise_it_holds_the_benchmark():
    universe = signalled_universe(edge=0, seed=1)
    agent = btdqn.train(until(universe, "2016-09"), columns="signal", **QUICK)
    assert btdqn.simulate(agent, universe).verdict.outcome == "only held"


def test_a_column_that_only_turns_another_around_passes_the_screening():
    rng, universe = np.random.default_rng(0), {}
    for name in range(20):
        signal, regime, junk = rng.normal(size=(3, 500))
        moves = 0.01 * (0.15 * np.roll(signal * np.sign(regime), 1) + rng.normal(size=500))
        universe[name] = bars_from(np.zeros(500), moves).assign(signal=signal, regime=regime, junk=junk)
    agent = btdqn.train(until(universe, "2016-06"), columns="signal,regime,junk", fee=0, **QUICK)
    kept = btdqn.simulate(agent, universe).summary["inputs_kept"]
    assert {"column signal", "column regime"} <= set(kept) - {"column junk"} and "column junk" not in kept
    assert agent.evidence.t > 4


def test_it_resumes_on_a_universe_that_has_changed(agent, universe):
    later = btdqn.train(dict(list(universe.items())[3:]), resume=agent)
    assert (len(later.assets), len(later.episodes["loss"]), later.holds) == (17, 20, False)


def test_walking_forward_hands_a_portfolio_from_agent_to_agent(universe):
    summary = btdqn.walk_forward(universe, columns="signal", folds=2, workers=1, **QUICK).summary
    assert [fold["holds"] for fold in summary["folds"]] == [False, False]
    assert summary["simulator_gap"] < 1e-9


def test_junk_columns_cost_a_single_asset_little_of_its_edge():
    bars = signalled(bars=6000, edge=0.0004)
    junk = {f"junk{n}": values for n, values in enumerate(np.random.default_rng(1).normal(size=(20, 6000)))}
    bars, settings = bars.assign(**junk), {"features": (), "short": True, "fee": 0, "window": 20, "updates": 10}

    def agreement(**changes):
        agent = btdqn.train(bars[:4000], columns=["signal", *junk], min_evidence=None, **settings, **changes)
        sides = np.sign(btdqn.simulate(agent, bars).positions.iloc[1:, 0])
        return (sides * bars["signal"].shift()[sides.index]).mean()

    assert agreement() > 0.95 > 0.8 > agreement(screening=None)


@pytest.mark.parametrize("limits", [{}, {"target_volatility": 0.1}])
def test_the_evidence_on_noise_is_no_larger_than_luck(limits):
    settings = QUICK | {"episodes": 2, "epochs": 0} | limits
    t = [btdqn.train(market(4, seed, bars=500), **settings).evidence.t for seed in range(8)]
    assert max(t) < 2.5


def test_an_edge_that_has_faded_counts_for_less_than_one_that_has_come():
    strong, none = signalled_universe(bars=600), signalled_universe(bars=600, edge=0)

    def t(early, late):
        universe = {}
        for name, bars in early.items():
            moves = [np.log(own["close"] / own["open"]).to_numpy() for own in (bars, late[name])]
            universe[name] = bars_from(np.zeros(600), np.r_[moves[0][:300], moves[1][300:]]).assign(
                signal=bars["signal"]
            )
        return btdqn.train(universe, columns="signal", **QUICK).evidence.t

    assert t(strong, none) < t(none, strong) / 2
