import json

import empyrical
import numpy as np
import pandas as pd
import pytest

from btdqn import DataError
from btdqn.analyzers import bar_returns, buy_and_hold, performance, periods_per_year


def curve(*values):
    return pd.Series(values, index=pd.date_range("2020", periods=len(values)), dtype=float)


def exchange_hours(days, start="2021-03-04"):
    sessions = pd.bdate_range(start, periods=days)
    return pd.DatetimeIndex([day + pd.Timedelta(hours=9.5 + hour) for day in sessions for hour in range(7)])


@pytest.mark.parametrize(("frequency", "periods"), [("h", 8766), ("D", 365.25), ("W", 365.25 / 7)])
def test_figures_agree_with_empyrical(make_bars, frequency, periods):
    equity = make_bars(900)["close"].set_axis(pd.date_range("2020", periods=900, freq=frequency))
    returns, figures = equity.pct_change().dropna(), performance(equity)
    expected = {
        "total_return": empyrical.cum_returns_final(returns),
        "max_drawdown": -empyrical.max_drawdown(returns),
        "cagr": empyrical.annual_return(returns, annualization=periods),
        "volatility": empyrical.annual_volatility(returns, annualization=periods),
        "sharpe": empyrical.sharpe_ratio(returns, annualization=periods),
        "sortino": empyrical.sortino_ratio(returns, annualization=periods),
        "calmar": empyrical.calmar_ratio(returns, annualization=periods),
    }
    assert {name: figures[name] for name in expected} == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.date_range("2021", periods=5, freq="h"), 8766),
        (pd.date_range("2021", periods=20_000, freq="h"), 8766),
        (pd.date_range("2021", periods=20_000, freq="min", unit="s"), 8766 * 60),
        (pd.date_range("2021-03-01", periods=2000, freq="h", tz="America/New_York"), 8766),
        (pd.date_range("2021-01-01", periods=4), 365.25),
        (pd.date_range("2021", periods=40), 365.25),
        (pd.bdate_range("2021-03-04", periods=4), 252),
        (pd.bdate_range("2021-03-04", periods=8), 252),
        (pd.bdate_range("2021-03-04", periods=60).delete([7, 30]), 252),
        (pd.bdate_range("2021-03-04", periods=60, tz="Asia/Tokyo").tz_convert(None), 252),
        (pd.bdate_range("2011", periods=2000), 261),
        (exchange_hours(2), 7 * 252),
        (exchange_hours(3), 7 * 252),
        (exchange_hours(30), 7 * 252),
        (exchange_hours(600), 7 * 261),
        (pd.date_range("2021", periods=3, freq="W"), 52.18),
        (pd.date_range("2021", periods=30, freq="ME"), 12),
        (pd.RangeIndex(100), 252),
    ],
)
def test_periods_per_year(index, expected):
    assert periods_per_year(index) == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize("values", [[5], [5, 5], [5, 6], [5, 5, 5], [5, 2, 0, 0], [5, -1, 3], [0, 0], [1, 1e9, 1e18]])
def test_odd_curves_give_plain_json(values):
    figures = performance(curve(*values))
    assert json.loads(json.dumps(figures, allow_nan=False))["final_value"] == values[-1]


def test_cash_has_a_sharpe_ratio_of_zero_and_steady_growth_has_none():
    assert performance(curve(5, 5, 5))["sharpe"] == 0
    assert performance(curve(1, 2, 4, 8))["sharpe"] is None


def test_nothing_is_earned_after_ruin():
    equity = curve(100, 50, -20, -40, 10)
    assert bar_returns(equity).tolist() == [-0.5, -1, 0, 0]
    assert (performance(equity)["cagr"], performance(equity)["max_drawdown"]) == (-1, 1)


def test_turnover_and_fees():
    equity = curve(100, 200, 200, 200, 200)
    fills = pd.DataFrame({"time": equity.index[[1, 3]], "size": [1, -1], "price": [50, 50], "fee": [0.5, 0.25]})
    figures = performance(equity, fills)
    assert figures["turnover"] == pytest.approx((50 / 100 + 50 / 200) / (4 / 365.25))
    assert figures["fees"] == 0.75


@pytest.mark.parametrize(("equity", "cause"), [(curve(), "empty"), (curve(1, np.nan, 2), "2020-01-02")])
def test_bad_curves_are_refused(equity, cause):
    with pytest.raises(DataError, match=cause):
        performance(equity)


def test_buy_and_hold_pays_costs_and_slips_also_beyond_the_high():
    a = pd.DataFrame({"open": [9, 10, 12], "high": [9, 20, 12], "close": [9, 11, 12]})
    b = pd.DataFrame({"open": [4, 5, 4], "high": [4, 5.1, 4], "close": [4, 5, 4]})
    value = buy_and_hold({"a": a, "b": b}, cash=202, fee=0.01, slippage=0.1)
    assert value.tolist() == pytest.approx([202, 100 + 100 * 5 / 5.5, 100 * 12 / 11 + 100 * 4 / 5.5])
    assert buy_and_hold({"a": a[:1]}, cash=7, fee=0, slippage=0).tolist() == [7]
