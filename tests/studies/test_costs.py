"""Sizing, fills, the fee curve and the audit all go by one model of the costs, which knows no later bar."""

import pandas as pd
import pytest

import btdqn
from tests.markets import busy_allocator, gappy, market, signalled_universe

PRICES = ["open", "high", "low", "close"]


def on_grid(bars, step):
    return bars.assign(**{name: (bars[name] / step).round() * step for name in PRICES})


@pytest.mark.parametrize("engine", [btdqn.backtest, btdqn.simulate])
def test_a_later_spread_of_a_new_listing_changes_no_earlier_position(engine):
    agent = busy_allocator(market(3))
    new = gappy(9)[200:]
    last = new.index[34]
    one, other = (
        engine(agent, market(3) | {"new": pd.concat([on_grid(new[:35], 1.0), later])}).positions[:last]
        for later in (on_grid(new[35:], 1.0), new[35:])
    )
    assert one["new"].any()
    pd.testing.assert_frame_equal(one, other)


@pytest.fixture(scope="module")
def edge():
    universe = signalled_universe(12, 900, edge=0.15)
    seen = {name: bars[:600] for name, bars in universe.items()}
    return btdqn.train(seen, columns="signal", slippage=0, min_evidence=None), universe


def test_a_cost_holds_trading_back_as_much_when_it_is_slippage_as_when_it_is_a_fee(edge):
    cheap, as_fee, as_slippage = (
        btdqn.simulate(*edge, **costs).summary["agent"] for costs in ({}, {"fee": 0.011}, {"slippage": 0.01})
    )
    assert as_fee["turnover"] < cheap["turnover"] / 3
    assert as_slippage["turnover"] == pytest.approx(as_fee["turnover"], rel=0.05)
    assert as_slippage["total_return"] == pytest.approx(as_fee["total_return"], abs=0.01)


def test_the_break_even_fee_is_where_the_fills_that_were_made_lose_their_lead(edge):
    result = btdqn.backtest(*edge, thorough=True)
    fee = result.summary["break_even_fee"]
    traded = (result.fills["size"] * result.fills["price"]).abs().groupby(result.fills["time"]).sum()
    kept = (1 - (fee - 0.001) * traded / result.equity[traded.index]).prod()
    assert fee > 0.003
    assert result.equity.iloc[-1] * kept == pytest.approx(btdqn.simulate(*edge, fee=fee).benchmark.iloc[-1], rel=0.01)


@pytest.mark.parametrize("seed", range(2))
def test_a_true_edge_that_has_paid_its_spreads_is_not_withheld(seed):
    universe = {name: on_grid(bars, 0.5) for name, bars in signalled_universe(20, 1200, 0.12, seed=seed).items()}
    agent = btdqn.train({name: bars[:600] for name, bars in universe.items()}, columns="signal")
    result = btdqn.backtest(agent, universe)
    traded = (result.fills["size"] * result.fills["price"]).abs().sum()
    assert result.fills["cost"].sum() / traded > 0.003
    assert result.verdict.outcome == "better"
