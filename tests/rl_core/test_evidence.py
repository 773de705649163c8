"""Calibration, the out-of-fold test and the prior on drift."""

import numpy as np
import pytest

import btdqn
from tests.markets import bars_from, signalled

SIGNAL = {"features": (), "columns": "signal", "short": True, "interest": 0, "window": 20, "epochs": 0, "updates": 10}


def fading_signal(early, late):
    """Bars on which `signal` pays `early` a bar in the first half, and `late` in the second."""
    return signalled(bars=4000, edge=np.repeat([early, late], 2000))


def drifting(sharpe, years):
    """Daily bars whose Sharpe ratio in the sample is exactly this."""
    shocks = np.random.default_rng(0).normal(size=261 * years)
    return bars_from(np.zeros(len(shocks)), 0.01 * (shocks - shocks.mean() + sharpe / 261**0.5))


def test_recent_bars_count_for_more_in_the_evidence():
    faded, grown = (
        btdqn.train(fading_signal(*edges), **SIGNAL, fee=0.0005, half_life=300) for edges in [(0.003, 0), (0, 0.003)]
    )
    assert (faded.holds, grown.holds) == (True, False)
    assert not btdqn.train(fading_signal(0.003, 0), **SIGNAL, fee=0.0005, half_life=None).holds


def test_evidence_is_counted_after_the_fee_of_the_backtest():
    free, dear = (btdqn.train(signalled(edge=0.001), **SIGNAL, train_fee=0, fee=fee) for fee in (0, 0.003))
    assert dear.evidence.t < -3 < 3 < free.evidence.t


def test_what_a_network_has_only_memorised_is_no_evidence():
    rng = np.random.default_rng(0)
    junk = {f"junk{n}": rng.normal(size=400) for n in range(30)}
    bars = signalled(bars=400, edge=0).assign(**junk)
    agent = btdqn.train(
        bars, **SIGNAL | {"columns": list(junk)}, fee=0, calibrate=False, screening=None, min_evidence=None
    )
    assert btdqn.simulate(agent, bars).summary["agent"]["total_return"] > 0.5
    assert agent.evidence.t < 2


def test_calibration_scales_the_forecast_so_that_only_an_edge_above_the_fee_is_traded():
    bars = signalled(bars=6000, edge=0)
    signal = bars["signal"] * np.random.default_rng(1).choice([0.1, 1.0], len(bars))
    bars = bars_from(np.zeros(len(bars)), np.log(bars["close"] / bars["open"]) + 0.006 * signal.shift().fillna(0), "h")
    bars = bars.assign(signal=signal.to_numpy())
    # So much weight decay that the raw values never pay the fee.
    settings = SIGNAL | {"fee": 0.002, "weight_decay": 15, "min_evidence": None}
    calibrated, raw = (btdqn.simulate(btdqn.train(bars[:4000], **settings, calibrate=on), bars) for on in (True, False))
    assert calibrated.equity.iloc[-1] > 3 * raw.equity.iloc[-1]


@pytest.mark.parametrize(("sharpe", "years", "side"), [(-0.3, 3, 1), (-3.0, 8, -1)])
def test_a_short_fall_is_put_down_to_luck_and_a_long_steep_one_is_believed(sharpe, years, side):
    agent = btdqn.train(drifting(sharpe, years), short=True, epochs=0, updates=2)
    flat, long, short = agent.blend.bias
    assert np.sign([long - flat, flat - short]).tolist() == [side, side]
