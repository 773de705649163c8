"""A result's trades, costs and ratios are those of its account."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import btdqn
from tests.markets import TASKS, busy_agent, market, run_cerebro
from tests.reports.made import embedded


@pytest.mark.parametrize("engine", [btdqn.backtest, btdqn.simulate])
@pytest.mark.parametrize("task", ["single", "pairs"])
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_trades_add_up_to_the_gain_after_interest(engine, task, zone, tmp_path):
    data = {name: bars.tz_localize(zone) for name, bars in market(TASKS[task], freq="7h").items()}
    result = engine(busy_agent(data, task=task, short=True, idle="never", interest=0.5), data)
    btdqn.save_run(result, tmp_path)
    for trades in result.trades, btdqn.load_run(tmp_path).trades, pd.read_csv(tmp_path / "trades.csv"):
        assert trades["profit"].sum() == pytest.approx(result.equity.iloc[-1] - 10_000, abs=1e-6)
        assert trades["interest"].sum() == pytest.approx(result.summary["agent"]["interest"])
    assert result.summary["agent"]["interest"] > 50 and result.trades["open"].iloc[-1]
    assert any("interest" in part and "profit" in part for part in embedded(tmp_path / "report.html"))


@pytest.mark.filterwarnings("ignore::btdqn.BtdqnWarning")
def test_a_pairs_trade_is_the_spread_in_a_result_and_in_the_analyzer():
    data, cerebro = market(2), bt.Cerebro()
    agent = busy_agent(data, task="pairs")
    result = btdqn.backtest(agent, data)
    sides = np.sign(result.positions["A"] - result.positions["B"])
    entries = sides[(sides != sides.shift()) & (sides != 0)]
    assert len(entries) > 10 and set(result.trades["asset"]) == {"A / B"}
    assert result.trades["entry_time"].tolist() == entries.index.tolist()
    assert (result.trades["side"] == "long").tolist() == (entries > 0).tolist()
    cerebro.addanalyzer(btdqn.analyzers.TradeStats)
    done, _ = run_cerebro({"B": data["B"], "A": data["A"]}, agent=agent, cerebro=cerebro)
    assert done.analyzers.tradestats.get_analysis() == pytest.approx(result.summary["trades"])


def test_the_risk_free_rate_reaches_every_sharpe_ratio_and_changes_no_trade():
    data = market(1)
    agent = busy_agent(data)
    plain, charged = (btdqn.backtest(agent, data, risk_free=rate, thorough=True).summary for rate in (None, 0.1))
    assert charged["agent"]["final_value"] == plain["agent"]["final_value"]
    assert all(charged[key]["sharpe"] < plain[key]["sharpe"] - 0.1 for key in ("agent", "benchmark", "delay"))
    verdict = charged["verdict"]
    assert verdict["sharpe"] == pytest.approx(charged["agent"]["sharpe"])
    assert verdict["benchmark_sharpe"] == pytest.approx(charged["benchmark"]["sharpe"])
    assert btdqn.simulate(busy_agent(data, risk_free=0.1), data).verdict.sharpe == pytest.approx(verdict["sharpe"])
