import empyrical
import numpy as np
import pandas as pd
import pytest

from btdqn import SettingsError, compare, read_market
from btdqn.analyzers import performance

DAYS = pd.bdate_range("2001", periods=3000)
SPELLS = np.repeat(np.random.default_rng(9).random(150), 20)


def returns(seed, a_year, volatility):
    noise = np.random.default_rng(seed).normal(0, volatility / 261**0.5, len(DAYS))
    return pd.Series(a_year / 261 + noise - noise.mean(), DAYS)


def curve(gains):
    return (1 + gains).cumprod()


@pytest.mark.parametrize("premium", [-0.25, 0, 0.05])
@pytest.mark.parametrize("rate", [0.001, 0.02, 0.05, 0.1, 0.15])
def test_sitting_in_bills_is_never_better(rate, premium):
    bills, notes, stocks = returns(0, rate, 0.003), returns(1, rate, 0.02), returns(2, rate + premium, 0.18)
    equal = (bills + stocks) / 2
    pairs = [(bills, stocks), (bills, equal), (notes, stocks), (0.8 * bills + 0.2 * stocks, stocks), (equal, stocks)]
    pairs += [
        *((bills.where(share > SPELLS, stocks), equal) for share in (0.6, 0.9)),
        (bills, bills * 0),
        (notes, notes * 0),
    ]
    assert "better" not in [compare(*pair).outcome for pair in pairs]


def test_nor_in_a_currency_that_pays_45_percent():
    bills, stocks = returns(0, 0.45, 0.005), returns(2, 0.45, 0.3)
    assert not compare(bills, stocks).beats
    assert not compare(bills.where(SPELLS < 0.5, stocks), stocks).beats


def test_true_timing_between_bills_and_stocks_is_better():
    bills, stocks = returns(0, 0.05, 0.003), returns(2, 0.08, 0.18) + np.where(SPELLS < 0.5, -0.0015, 0.0015)
    assert compare(bills.where(SPELLS < 0.5, stocks), (bills + stocks) / 2).outcome == "better"


def test_treasury_bills_against_spy(real_data):
    market = read_market(real_data / "panels" / "etfs.parquet", tickers=["BIL", "SPY"])
    gains = pd.DataFrame({name: bars["close"] for name, bars in market.items()}).pct_change().dropna()
    bills, stocks = gains["BIL"], gains["SPY"]
    verdict = compare(bills, stocks)
    assert (verdict.outcome, verdict.beats, "--risk-free" in verdict.sentence) == ("no evidence", False, True)
    assert "if cash earned 6.0%" in compare(0.8 * bills + 0.2 * stocks, stocks).sentence
    assert compare(stocks, bills).outcome == "better"


def test_a_benchmark_like_cash_gives_the_rate_and_its_own_ratio_counts_for_nothing():
    bills = returns(0, 0.05, 0.003)
    level, ahead = (compare(returns(1, gain, 0.1), bills) for gain in (0.05, 0.15))
    assert (level.outcome, ahead.outcome) == ("no evidence", "better")
    assert (ahead.benchmark_sharpe, ahead.risk_free) == (0, pytest.approx(np.expm1(0.05), rel=0.01))
    assert ahead.sharpe == pytest.approx(1, abs=0.03)
    stocks = returns(2, 0.1, 0.18)
    assert compare(stocks, 0.8 * bills + 0.2 * stocks).outcome == "no evidence"


def test_a_pair_must_beat_the_interest_on_its_long_leg():
    legs = pd.DataFrame({"A": 1.0, "B": -1.0}, DAYS)

    def outcome(gain, volatility, **options):
        own = returns(0, gain, volatility)
        return compare(own, own * 0, positions=legs, invested=0.5, **options).outcome

    assert outcome(0.07, 0.04) == outcome(0.03, 0.04, risk_free=0) == "better"
    assert outcome(0.03, 0.04) == outcome(0.05, 0.002) == "no evidence"


def test_a_calm_strategy_with_a_true_edge_is_better_once_the_rate_is_given():
    own, stocks = returns(0, 0.09, 0.03), returns(1, 0.08, 0.18)
    assert compare(own, stocks).outcome == "no evidence"
    verdict = compare(own, stocks, risk_free=0.03)
    assert verdict.outcome == "better" and "risk-free rate of 3.0%" in verdict.sentence
    assert compare(own, stocks, risk_free=0.1).outcome == "no evidence"


def test_ratios_take_the_rate_off_what_is_invested_and_not_off_idle_cash():
    gains = returns(0, 0.1, 0.15)
    figures = performance(curve(gains), risk_free=0.04)
    periods = (len(DAYS) - 1) / (DAYS[-1] - DAYS[0]).days * 365.25
    rate = 1.04 ** (1 / periods) - 1
    assert figures["sharpe"] == pytest.approx(empyrical.sharpe_ratio(gains[1:], rate, annualization=periods))
    assert figures["sortino"] == pytest.approx(empyrical.sortino_ratio(gains[1:], rate, annualization=periods))
    assert performance(curve(gains / 50), risk_free=0.04, invested=0.02)["sharpe"] == pytest.approx(figures["sharpe"])
    assert performance(curve(gains * 0), risk_free=0.04)["sharpe"] == 0
    assert compare(gains * 0, gains, risk_free=0.04).sharpe == 0


@pytest.mark.parametrize("rate", [4, "high", np.nan])
def test_a_rate_in_percent_is_refused(rate):
    gains = returns(0, 0.1, 0.15)
    with pytest.raises(SettingsError, match="4% is"):
        compare(gains, gains, risk_free=rate)
    with pytest.raises(SettingsError, match="4% is"):
        performance(curve(gains), risk_free=rate)
