import json
import pickle
import subprocess
import sys

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

from btdqn.analyzers import BuyAndHold, Ledger, Performance, Significance, TradeStats, buy_and_hold

SCORECARDS = BuyAndHold, Performance, TradeStats, Significance
FEE = 0.001


class Swing(bt.Strategy):
    """Long, short and flat in turn on every feed. It keeps its own record, to check the ledger against."""

    def start(self):
        self.record, self.closed = {}, []

    def notify_trade(self, trade):
        if trade.isclosed:
            self.closed.append(trade.pnlcomm)

    def next(self):
        if len(self) not in self.record and len(self) % 3 == 0:
            for feed in self.datas:
                self.order_target_size(feed, (10, -5, 0)[len(self) // 3 % 3])
        self.record[len(self)] = [self.broker.getvalue(), *(self.getposition(feed).size for feed in self.datas)]


class Hold(bt.Strategy):
    params = (("period", 10), ("size", 50))

    def __init__(self):
        bt.ind.SMA(period=self.p.period)

    def nextstart(self):
        self.buy(size=self.p.size)


def cerebro_of(*markets, add="adddata", feed_options=None, **options):
    cerebro = bt.Cerebro(stdstats=False, **options)
    for bars in markets:
        getattr(cerebro, add)(bt.feeds.PandasData(dataname=bars), **feed_options or {})
    cerebro.broker.setcommission(commission=FEE)
    for analyzer in Ledger, *SCORECARDS:
        cerebro.addanalyzer(analyzer)
    return cerebro


def run(cerebro, strategy, **params):
    cerebro.addstrategy(strategy, **params)
    strategy = cerebro.run()[0]
    return strategy, {name: analyzer.get_analysis() for name, analyzer in strategy.analyzers.getitems()}


def assert_ledger_is_true(strategy, ledger):
    recorded = np.column_stack([ledger["equity"], ledger["positions"]])
    np.testing.assert_allclose(recorded[-len(strategy.record) :], list(strategy.record.values()))
    assert len(recorded) == len(strategy) and len(ledger["fills"]) > 10


@pytest.mark.parametrize(
    "mode", [{"preload": False}, {"runonce": False}, {"exactbars": 1}, {"exactbars": -1}, {"quicknotify": True}]
)
def test_every_mode_gives_the_same_analyses(make_bars, mode):
    markets = make_bars(100), make_bars(100, 1)
    _, expected = run(cerebro_of(*markets), Swing)
    strategy, analyses = run(cerebro_of(*markets, **mode), Swing)
    assert_ledger_is_true(strategy, analyses.pop("ledger"))
    assert expected.pop("ledger")["equity"].index.equals(markets[0].index)
    assert json.loads(json.dumps(analyses, allow_nan=False)) == expected


@pytest.mark.parametrize("add", ["resampledata", "replaydata"])
def test_weekly_bars_made_from_daily_ones(make_bars, add):
    bars = make_bars()
    strategy, analyses = run(cerebro_of(bars, add=add, feed_options={"timeframe": bt.TimeFrame.Weeks}), Swing)
    assert_ledger_is_true(strategy, analyses["ledger"])
    assert len(analyses["ledger"]["equity"]) == 60
    growth = bars["close"].iloc[-1] / bars["open"].iloc[5] / (1 + FEE)
    assert analyses["buyandhold"]["benchmark_return"] == pytest.approx(growth - 1)


@pytest.mark.parametrize("mode", [{}, {"preload": False}])
def test_ragged_feeds_are_each_bought_at_their_own_next_open(make_bars, mode):
    full = make_bars(100)
    late = make_bars(100, 1).iloc[20:90].drop(full.index[[21, 22, 50]])
    strategy, analyses = run(cerebro_of(full, late, **mode), Swing)
    assert_ledger_is_true(strategy, analyses["ledger"])
    growths = full["close"].iloc[-1] / full["open"].iloc[21], late["close"].iloc[-1] / late["open"].iloc[1]
    assert analyses["buyandhold"]["start"] == late.index[0].isoformat()
    assert analyses["buyandhold"]["benchmark_value"] == pytest.approx(1e4 * np.mean(growths) / (1 + FEE))


def test_trades_agree_with_backtraders(make_bars):
    strategy, analyses = run(cerebro_of(make_bars(98)), Swing)
    assert not strategy.position
    assert analyses["tradestats"]["trades"] == len(strategy.closed)
    assert analyses["tradestats"]["win_rate"] == np.mean(np.array(strategy.closed) > 0)


@pytest.mark.parametrize(
    "configure",
    [
        lambda broker: None,
        lambda broker: broker.set_slippage_perc(0.0005),
        lambda broker: broker.set_slippage_perc(0.2),
        lambda broker: broker.set_slippage_perc(0.05, slip_out=True),
        lambda broker: broker.set_slippage_perc(0.05, slip_open=False),
        lambda broker: broker.set_slippage_fixed(0.1),
        lambda broker: broker.set_coc(True),
        lambda broker: broker.setcommission(commission=0.5, commtype=bt.CommInfoBase.COMM_FIXED, stocklike=True),
    ],
)
def test_buy_and_hold_pays_what_the_broker_charges(make_bars, configure):
    bars = make_bars(40)
    cerebro = cerebro_of(bars)
    configure(cerebro.broker)
    _, analyses = run(cerebro, Hold)
    fill = analyses["ledger"]["fills"].iloc[0]
    units = 1e4 / (fill["price"] + fill["fee"] / fill["size"])
    assert analyses["buyandhold"]["start"] == bars.index[9].isoformat()
    assert analyses["buyandhold"]["benchmark_value"] == pytest.approx(units * bars["close"].iloc[-1], rel=1e-9)
    assert analyses["significance"]["outcome"] == "only held"


def test_a_strategy_can_say_when_it_started_and_what_it_trades(make_bars):
    class Late(bt.Strategy):
        first_decision = None

        def next(self):
            if len(self) == 30:
                self.first_decision, self.traded_feeds = self.datetime[0], [self.data1]
                self.buy(self.data1, size=50)

        def stop(self):
            self.early = self.analyzers.buyandhold.get_analysis()

    traded = make_bars(100, 1)
    strategy, analyses = run(cerebro_of(make_bars(100), traded), Late)
    expected = buy_and_hold({"": traded[29:]}, cash=1e4, fee=FEE, slippage=0)
    assert analyses["buyandhold"]["benchmark_value"] == pytest.approx(expected.iloc[-1])
    assert analyses["tradestats"]["time_in_market"] == 70 / 71
    assert analyses["significance"]["outcome"] == "only held"
    assert strategy.early == analyses["buyandhold"]


def test_trades_before_the_first_next_count(make_bars):
    class Eager(Hold):
        def prenext(self):
            if len(self) == 3:
                self.buy()

    bars = make_bars(40)
    assert run(cerebro_of(bars), Eager)[1]["buyandhold"]["start"] == bars.index[2].isoformat()


def test_refusals_are_counted_and_partial_fills_listed(make_bars):
    _, refused = run(cerebro_of(make_bars(20)), Hold, size=1e6)
    assert (refused["ledger"]["refused"], refused["significance"]["outcome"]) == (1, "never traded")
    cerebro = cerebro_of(make_bars(20))
    cerebro.broker.set_filler(bt.broker.fillers.FixedSize(size=20))
    assert run(cerebro, Hold)[1]["ledger"]["fills"]["size"].tolist() == [20, 20, 10]


def test_fees_leave_out_interest(make_bars):
    cerebro = cerebro_of(make_bars(40))
    cerebro.broker.setcommission(commission=FEE, interest=0.5)
    fills = run(cerebro, Swing)[1]["ledger"]["fills"]
    np.testing.assert_allclose(fills["fee"], FEE * fills["size"].abs() * fills["price"])


@pytest.mark.parametrize("count", [0, 1, 5])
def test_a_run_that_ends_before_the_strategy_starts(make_bars, count):
    _, analyses = run(cerebro_of(make_bars()[:count], runonce=False), Hold)
    assert len(analyses["ledger"]["equity"]) == count
    assert analyses["buyandhold"].get("total_return") == (0 if count else None)


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="Backtrader cannot pickle a Cerebro from Python 3.14 on")
@pytest.mark.parametrize("optreturn", [True, False])
def test_optimisation_in_several_processes(make_bars, optreturn):
    cerebro = cerebro_of(make_bars(100), maxcpus=2, optreturn=optreturn)
    cerebro.optstrategy(bt.strategies.MA_CrossOver, fast=[3, 5], slow=10)
    for fast, (result,) in zip([3, 5], cerebro.run(), strict=True):
        _, expected = run(cerebro_of(make_bars(100)), bt.strategies.MA_CrossOver, fast=fast, slow=10)
        assert result.analyzers.performance.get_analysis() == expected["performance"]
        pd.testing.assert_frame_equal(result.analyzers.ledger.get_analysis()["fills"], expected["ledger"]["fills"])
        assert not optreturn or b"BackBroker" not in pickle.dumps(result)


def test_analyzers_print(make_bars, capsys):
    cerebro = cerebro_of(make_bars(100))
    cerebro.addwriter(bt.WriterFile)
    for analyzer in run(cerebro, Swing)[0].analyzers:
        analyzer.print()
        analyzer.pprint()
    printed = capsys.readouterr().out
    assert all(printed.count(key) >= 3 for key in ("refused", "benchmark_return", "sortino", "mean_bars", "sentence"))


def test_btrun_without_torch(make_bars, tmp_path):
    make_bars(100).assign(interest=0).to_csv(tmp_path / "bars.csv")
    (tmp_path / "scores.py").write_text("from btdqn.analyzers import Significance\n")
    launcher = "import sys, backtrader.btrun as b; b.btrun(); assert 'torch' not in sys.modules"
    options = "--data bars.csv --strategy :MA_CrossOver --analyzer scores.py:Significance:trials=3 --pranalyzer"
    done = subprocess.run([sys.executable, "-c", launcher, *options.split()], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"trials: 3" in done.stdout


@pytest.mark.parametrize("int2pnl", [True, False])
def test_interest_is_a_cost_and_can_turn_a_win_into_a_loss(make_bars, int2pnl):
    bars, cerebros = make_bars(41), []
    for rate in 0, 50:
        cerebros.append(cerebro_of(bars))
        cerebros[-1].broker.setcommission(commission=FEE, interest=rate)
        cerebros[-1].broker.set_int2pnl(int2pnl)
    free, dear = (run(cerebro, Swing)[1] for cerebro in cerebros)
    assert dear["ledger"]["positions"].iloc[-1, 0] < 0  # so that some interest is on an open trade
    lost = free["performance"]["final_value"] - dear["performance"]["final_value"]
    assert (free["performance"]["interest"], dear["performance"]["interest"]) == (0, pytest.approx(lost))
    assert dear["tradestats"]["short_win_rate"] == 0 < free["tradestats"]["short_win_rate"]


class Saver(bt.Strategy):
    """Keeps nearly all in the asset, and pays `amount` in on every tenth bar."""

    params = (("amount", 0), ("by_hand", False))

    def next(self):
        if len(self) % 10 == 1:
            self.order_target_percent(target=0.9)
        elif len(self) % 10 == 0 and self.p.by_hand:
            self.broker.set_cash(self.broker.get_cash() + self.p.amount)
        elif len(self) % 10 == 9 and not self.p.by_hand:
            self.broker.add_cash(self.p.amount)


@pytest.mark.parametrize("how", ["add_cash", "fund mode", "set_cash"])
@pytest.mark.parametrize("amount", [1000, -200])
def test_deposits_and_withdrawals_are_no_profit(make_bars, amount, how):
    def saving(bars, fee):
        cerebro = cerebro_of(bars)
        cerebro.broker.setcommission(commission=fee)
        cerebro.broker.set_fundmode(how == "fund mode")
        return run(cerebro, Saver, amount=amount, by_hand=how == "set_cash")[1]

    flat = saving(make_bars(105) * 0 + 10, 0)
    assert flat["ledger"]["deposits"].sum() == pytest.approx(10 * amount)
    for key in "total_return", "excess_return":
        assert flat["buyandhold"][key] == pytest.approx(0, abs=1e-12)
    for key in "final_value", "benchmark_value":
        assert flat["buyandhold"][key] == pytest.approx(1e4 + 10 * amount)
    assert flat["performance"]["max_drawdown"] == pytest.approx(0, abs=1e-12)

    falling = saving(make_bars(205) * np.exp(-0.003 * np.arange(205))[:, None], FEE)
    lost = np.log1p(falling["buyandhold"]["benchmark_return"])
    assert np.log1p(falling["performance"]["total_return"]) == pytest.approx(0.9 * lost, rel=0.05)
    assert not falling["significance"]["beats"]


def test_the_risk_free_rate_counts_against_the_stake_alone(make_bars):
    cerebro = cerebro_of(make_bars())
    for analyzer in Performance, Significance:
        cerebro.addanalyzer(analyzer, risk_free=0.1, _name=f"{analyzer.__name__} at 10%")
    found = run(cerebro, Hold, size=1)[1]
    figures, verdict = found["Performance at 10%"], found["Significance at 10%"]
    assert found["performance"]["sharpe"] - figures["sharpe"] == pytest.approx(0.1 / (0.015 * 261**0.5), rel=0.15)
    assert verdict["sharpe"] == pytest.approx(figures["sharpe"])
