from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from btdqn import DataError, SettingsError
from btdqn.analyzers import deflated_lead, deflated_sharpe, overfitting_probability


@pytest.mark.parametrize(("trials", "published"), [(100, 0.9004), (46, 0.9505)])
def test_the_published_example(trials, published):
    confidence = deflated_sharpe(2.5, bars=1250, trials=trials, variance=0.5, skew=-3, kurtosis=10, periods=250)
    assert confidence == pytest.approx(published, abs=5e-5)


def test_one_trial_is_not_deflated():
    assert deflated_sharpe(0, bars=100, trials=1, variance=9) == 0.5


def test_overfitting_probability_agrees_with_a_plain_loop():
    returns = pd.DataFrame(np.random.default_rng(0).normal(size=(240, 8)))
    below = []
    for half in combinations(range(6), 3):
        inside = np.isin(np.arange(240) // 40, half)
        trained, tested = (rows.mean() / rows.std() for rows in (returns[inside], returns[~inside]))
        below.append(tested[trained.idxmax()] < tested.median())
    assert overfitting_probability(returns, parts=6) == pytest.approx(np.mean(below))


def test_noise_overfits_half_the_time_and_a_real_leader_does_not():
    samples = np.random.default_rng(0).normal(size=(40, 400, 10))
    assert np.mean([overfitting_probability(sample, parts=8) for sample in samples]) == pytest.approx(0.5, abs=0.1)
    assert overfitting_probability(samples[0] + np.eye(10)[3]) == 0


def test_trials_that_tie_are_a_coin_toss():
    assert overfitting_probability(np.zeros((100, 4))) == 0.5


def test_bad_input_is_named():
    with pytest.raises(DataError, match="2 trials"):
        overfitting_probability(np.zeros((100, 1)))
    with pytest.raises(SettingsError, match="even"):
        overfitting_probability(np.zeros((100, 2)), parts=5)
    with pytest.raises(SettingsError, match="kurtosis"):
        deflated_sharpe(1, bars=100, trials=2, variance=1, kurtosis=0)


def test_a_lead_is_deflated_against_the_benchmark_so_a_rising_market_gives_none():
    rng = np.random.default_rng(0)
    market = pd.Series(rng.normal(0.002, 0.01, 2000))
    trials = pd.DataFrame({n: market * np.repeat(rng.random(100) < 0.9, 20) for n in range(8)})
    trials["holder"] = 0.99 * market
    assert deflated_lead(trials, "holder", market) is None
    assert max(deflated_lead(trials, n, market) for n in range(8)) < 0.5
    trials["seer"] = market * (market + rng.normal(0, 0.03, 2000) > -0.02)
    assert deflated_lead(trials, "seer", market) > 0.95
