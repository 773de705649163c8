import backtrader as bt
import pytest

import btdqn
from btdqn import analyzers
from btdqn.feeds import make_feed
from tests.markets import run_cerebro
from tests.universes import eventful, trader_of

DATA = eventful()
DATA["S0"].iloc[190:205, 4] = 0  # halted when scoring starts
pytestmark = pytest.mark.filterwarnings("ignore:The agent has seen")


@pytest.fixture(scope="module")
def agent():
    return trader_of(DATA, eligible="member", price_limit=0.015, slippage=0.0005)


def scored(agent, feeds, cerebro, /, **params):
    cerebro.broker.set_slippage_perc(0.0005, slip_out=True)
    for kind in (analyzers.BuyAndHold, analyzers.Significance, analyzers.Performance, analyzers.TradeStats):
        cerebro.addanalyzer(kind)
    return run_cerebro(feeds, cerebro=cerebro, agent=agent, **params)[0].analyzers


@pytest.mark.parametrize("mode", [{}, {"runonce": False}, {"preload": False}], ids=str)
def test_the_analyzers_agree_with_a_backtest(agent, mode):
    feeds = {name: make_feed(bars) for name, bars in DATA.items()}
    found, expected = scored(agent, feeds, bt.Cerebro(stdstats=False, **mode)), btdqn.backtest(agent, DATA)
    held, verdict = found.buyandhold.get_analysis(), found.significance.get_analysis()
    assert held["benchmark_value"] == pytest.approx(expected.benchmark.iloc[-1], rel=1e-9)
    assert held["final_value"] == pytest.approx(expected.equity.iloc[-1], rel=1e-9)
    for key in ("difference", "p_value"):
        assert verdict[key] == pytest.approx(expected.summary["verdict"][key], rel=1e-6)
    assert found.performance.get_analysis() == pytest.approx(expected.summary["agent"])
    assert found.tradestats.get_analysis() == pytest.approx(expected.summary["trades"])


def test_a_feed_that_only_rides_along_is_no_part_of_the_benchmark(agent):
    traded = {name: bars for name, bars in DATA.items() if name != "S4"}
    feeds = {name: make_feed(bars) for name, bars in reversed(DATA.items())}
    found = scored(agent, feeds, bt.Cerebro(stdstats=False), feeds=list(traded)).buyandhold.get_analysis()
    assert found["benchmark_value"] == pytest.approx(btdqn.backtest(agent, traded).benchmark.iloc[-1], rel=1e-9)
