import json

import empyrical
import numpy as np
import pandas as pd
import pytest

from benchmarks.calibration import crashes, holdings, measure, plant
from btdqn import DataError, SettingsError, compare
from btdqn.analyzers import bar_returns, buy_and_hold

BARS = 2000


def noise(seed=0, drift=0.0, bars=BARS):
    return pd.Series(np.random.default_rng(seed).normal(drift, 0.01, bars), index=pd.date_range("2015", periods=bars))


@pytest.mark.parametrize(
    ("market", "strategy"),
    [("normal", "half in"), ("skewed left", "mostly flat"), ("skewed right", "nearly always in")],
)
def test_luck_is_seldom_called_an_edge_and_an_edge_is_usually_found(market, strategy):
    shares = measure(market, strategy, trials=150, bars=1000)
    # At a true 5%, 150 trials pass 10% once in 250 runs.
    assert max(shares["better"], shares["best of 20"], shares["episodes"]) <= 0.1
    assert shares["naive episodes"] > 0.2
    assert shares["edge found"] >= 0.7


@pytest.mark.parametrize("spell", [1, 4])
def test_sitting_out_a_few_bars_of_a_market_that_rises_in_jumps_is_no_edge(spell):
    rng, wins = np.random.default_rng(0), 0
    for _ in range(400):
        market = 0.005 * (rng.lognormal(-0.5, 1, 1000) - 1)
        wins += compare(market * np.repeat(rng.permutation(1000 // spell) >= 24 // spell, spell), market).beats
    assert wins / 400 <= 0.065


@pytest.mark.parametrize(("sharpe", "trials"), [(0.08, 1500), (0.15, 600)])
def test_missing_the_rare_crashes_of_a_rising_market_by_luck_is_no_edge(sharpe, trials):
    rng = np.random.default_rng(0)
    held = holdings(rng, "mostly flat", (trials, 1500))
    markets = plant(crashes(rng, held.shape), held, share=0.05, gap=0, sharpe=sharpe)
    assert np.mean([compare(market * own, market).beats for market, own in zip(markets, held, strict=True)]) <= 0.065


@pytest.mark.parametrize(
    ("drift", "edge", "outcome"),
    [(0.001, 0.001, "better"), (0.001, -0.001, "worse"), (-0.003, 0.001, "lost less"), (0.001, 0, "no evidence")],
)
def test_outcomes(drift, edge, outcome):
    market, luck = noise(0, drift), noise(1)
    verdict = compare(market + 0.3 * (luck - luck.mean()) + edge, market)
    assert (verdict.outcome, verdict.beats) == (outcome, edge > 0)
    assert str(verdict).lower().startswith(outcome)
    assert verdict.interval[0] < verdict.difference < verdict.interval[1]
    assert (verdict.interval[0] > 0) == verdict.beats
    assert json.loads(json.dumps(verdict.as_dict(), allow_nan=False)) == verdict.as_dict()


def test_figures_agree_with_the_formula_for_normal_returns():
    own, market = (noise(0, bars=20_000) + noise(1, bars=20_000)) / 2, noise(0, bars=20_000)
    verdict = compare(own, market)
    error = np.sqrt(2 * (1 - own.corr(market)) * 365.25 / len(own))
    assert verdict.sharpe == pytest.approx(empyrical.sharpe_ratio(own, annualization=365.25))
    assert np.ptp(verdict.interval) == pytest.approx(2 * 1.645 * error, rel=0.25)
    assert verdict.detectable_edge == pytest.approx((1.645 + 0.842) * error, rel=0.25)
    assert f"{verdict.detectable_edge:.2f}" in verdict.sentence


def test_more_trials_need_more_evidence():
    own = noise() - noise().mean() + 0.0006
    once, often = (compare(own, own * 0, trials=trials) for trials in (1, 50))
    assert (once.outcome, often.outcome) == ("better", "no evidence")
    assert once.sentence.startswith("Better than cash") and "50 trials" in often.sentence
    assert often.detectable_edge > once.detectable_edge
    assert compare(own + 0.002, own * 0, trials=100_000).beats


@pytest.mark.parametrize("drift", [-0.002, 0, 0.002])
@pytest.mark.parametrize("cash", [0, 0.003, 0.05])
@pytest.mark.parametrize("assets", [1, 3])
def test_a_holder_with_spare_cash_only_held(make_bars, assets, cash, drift):
    trend = np.exp(drift * np.arange(1200))[:, None]
    market = {str(seed): make_bars(1200, seed) * trend for seed in range(assets)}
    benchmark = buy_and_hold(market, cash=1e4, fee=0.001, slippage=0)
    equity, units = pd.Series(1e4, index=benchmark.index), pd.DataFrame(0.0, benchmark.index, list(market))
    for name, bars in market.items():
        size = units.loc[units.index[1:], name] = 1e4 * (1 - cash) / assets / bars["close"].iloc[0]
        equity[1:] += size * (bars["close"][1:] - bars["open"].iloc[1] * 1.001)
    for positions in None, units:
        verdict = compare(bar_returns(equity), bar_returns(benchmark), positions=positions)
        assert (verdict.outcome, verdict.beats) == ("only held", False)


def test_holding_another_asset_or_adding_a_steady_gain_is_tested():
    assert compare(noise(1, 0.002), noise(), positions=pd.DataFrame({"A": np.ones(BARS)})).outcome == "better"
    assert compare(noise(0, 0.0007), noise(0, 0.0005)).outcome == "better"


def test_a_sure_but_negligible_gap_is_no_edge():
    market = noise(0, 0.001)
    own = market.where(market.abs() > market.abs().min(), 0) + 3e-5 * (market < 0)
    verdict = compare(own, market)
    assert verdict.interval[0] > 0 and not verdict.beats
    assert "negligible" in verdict.sentence


def test_cash_never_traded_whatever_the_test_says():
    falling, rising = (compare(noise() * 0, noise(0, drift)) for drift in (-0.002, 0.002))
    assert (falling.outcome, falling.sharpe, falling.beats) == ("never traded", 0, True)
    assert (rising.outcome, rising.beats) == ("never traded", False)
    assert compare(noise() * 0, noise() * 0).outcome == "never traded"


def test_a_few_lucky_spells_are_no_evidence():
    market = noise()
    verdict = compare(market.where(market >= market.nlargest(12).min(), 0), market)
    assert (verdict.outcome, verdict.p_value, verdict.interval) == ("no evidence", 1, None)
    assert "20 spells" in verdict.sentence


@pytest.mark.parametrize("bars", [0, 1, 2, 59])
def test_too_few_bars_are_no_evidence(bars):
    verdict = compare(noise(1, 0.05, bars), noise(0, 0, bars))
    assert verdict.outcome == "no evidence" and "60 bars" in verdict.sentence


@pytest.mark.parametrize(("loss", "outcome"), [(1, "worse"), (0.999999, "no evidence")])
def test_a_high_sharpe_ratio_does_not_excuse_losing_the_money(loss, outcome):
    own = noise(1, 0.005)
    own.iloc[-5:] = [-loss, 0, 0, 0, 0]
    verdict = compare(own, noise())
    assert verdict.difference > 2 and verdict.outcome == outcome


def test_the_same_input_gives_the_same_verdict_and_leaves_the_global_state():
    before = np.random.get_state()
    assert compare(noise(1), noise()) == compare(noise(1), noise())
    np.testing.assert_equal(np.random.get_state(), before)


@pytest.mark.parametrize(
    ("own", "options", "error", "cause"),
    [
        (noise()[1:], {}, DataError, "1,999 bars"),
        (noise().shift(1, freq="D"), {}, DataError, "different times"),
        (noise().shift(1), {}, DataError, "2015-01-01"),
        (noise() + 100, {}, DataError, "prices"),
        (pd.concat([noise(), noise()], axis=1), {}, DataError, "one column"),
        (noise(), {"positions": pd.DataFrame({"A": [1]})}, DataError, "positions"),
        (noise(), {"trials": 0}, SettingsError, "trials"),
        (noise(), {"periods": -1}, SettingsError, "periods"),
    ],
)
def test_bad_input_is_named(own, options, error, cause):
    with pytest.raises(error, match=cause):
        compare(own, noise(1), **options)


def test_sentences_give_the_returns_where_the_ratios_would_mislead():
    market = noise(0, 0.0015)

    def says(own, outcome):
        verdict = compare(own, market)
        gain, other = ((1 + gains).prod() - 1 for gains in (own, market))
        assert verdict.outcome == outcome and f"returned {gain:+,.1%} against {other:+,.1%}" in verdict.sentence
        return verdict.sentence

    assert "another name" not in says(0.2 * market, "only held")
    assert "negligible" not in says(3 * market[::-1].set_axis(market.index), "no evidence")
    says(0.3 * market + 0.0006 + 0.1 * noise(1), "better")
    says(3 * market - 0.0015 + noise(1) - noise(1).mean(), "worse")
