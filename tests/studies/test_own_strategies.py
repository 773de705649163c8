"""Any Backtrader strategy as what is tested, or as a baseline; and another asset as the benchmark."""

import json
import random

import backtrader as bt
import numpy as np
import pytest
from click.testing import CliRunner

import btdqn
from btdqn import DataError, SettingsError
from btdqn.cli import main
from tests.markets import BUSY, busy_agent, gappy, market, ragged, run_cerebro, signalled
from tests.universes import eventful

BARS = gappy()
SOURCE = """
import backtrader as bt

class Cross(bt.Strategy):
    params = (("period", 30),)

    def __init__(self):
        self.average = bt.ind.SMA(period=self.p.period)

    def next(self):
        if (self.data.close[0] > self.average[0]) != bool(self.position):
            self.order_target_percent(target=0 if self.position else 0.9)

def distance(bars):
    return bars["close"] / bars["close"].rolling(10).mean() - 1

if __name__ == "__main__":
    raise SystemExit("run as a program")
"""
exec(SOURCE)
Cross = globals()["Cross"]


def test_a_strategy_trades_as_in_its_own_cerebro_and_gets_a_verdict_and_a_report(tmp_path):
    result = btdqn.backtest(Cross, BARS, params={"period": 20}, slippage=0, thorough=True)
    own = run_cerebro({"asset": BARS}, Cross, period=20)[1]
    np.testing.assert_allclose(result.equity, own["equity"].iloc[19:], rtol=1e-12)
    assert result.benchmark.iloc[-1] == pytest.approx(10_000 / 1.001 * BARS["close"].iloc[-1] / BARS["open"].iloc[20])
    assert result.verdict.outcome == "no evidence"
    at_fees = {row["fee"]: row["final_value"] for row in result.summary["fee_curve"]}
    assert at_fees[0] > at_fees[0.001] == result.equity.iloc[-1]
    btdqn.save_run(result, tmp_path)
    assert btdqn.load_run(tmp_path).summary["strategy"] == "Cross(period=20)"
    assert "Cross(period=20)" in (tmp_path / "report.html").read_text(encoding="utf-8")


class Follower(bt.Strategy):
    def next(self):
        if self.data.signal[0] > 0 and not self.position:
            self.buy()
        elif self.data.signal[0] < 0 and self.position:
            self.sell()


def test_a_real_edge_is_called_better_and_orders_without_a_size_go_all_in():
    bars = btdqn.read_bars(signalled(bars=2000, edge=0.001), columns="signal", trust="signal")
    result = btdqn.backtest(Follower, bars, columns="signal", fee=0)
    assert result.verdict.beats
    assert set(result.weights.iloc[:, 0].round(1)) <= {0, 0.9, 1}
    assert any("95% of the equity" in note for note in result.summary["notes"])


class Peeking(bt.Strategy):
    def next(self):
        if len(self) < self.data.buflen() - 1:
            self.order_target_percent(target=0.9 * (self.data.close[1] > self.data.close[0]))


class Careless(bt.Strategy):
    def next(self):
        self.data.close[1]


class BuyingTheLow(bt.Strategy):
    def next(self):
        if len(self) < self.data.buflen():
            self.buy(size=1, exectype=bt.Order.Limit, price=self.data.low[1])


class Cheating(Cross):
    def start(self):
        self.broker.set_coc(True)


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (Peeking, "Peeking looks ahead"),
        (Careless, "reads a later bar"),
        (BuyingTheLow, "looks ahead"),
        (Cheating, "cheat"),
    ],
)
def test_a_strategy_that_reads_later_bars_is_refused(strategy, message):
    with pytest.raises(DataError, match=message):
        btdqn.backtest(strategy, BARS)


def test_closing_at_the_end_or_tossing_coins_is_no_look_ahead():
    class Closing(Cross):
        def next(self):
            self.close() if len(self) >= self.data.buflen() - 1 else super().next()

    class Tossing(bt.Strategy):
        def next(self):
            self.order_target_percent(target=0.9 * coin.random())

    coin = random.Random(0)
    assert btdqn.backtest(Closing, BARS).positions.iloc[-1, 0] == 0
    assert len(btdqn.backtest(Tossing, BARS).fills) > 100


def test_a_strategy_on_a_ragged_universe_is_judged_against_equal_weights():
    class Equal(bt.Strategy):
        def prenext(self):
            self.next()

        def next(self):
            for feed in self.datas:
                if len(feed) == 5:
                    self.buy(data=feed)

    result = btdqn.backtest(Equal, data := ragged())
    assert set(result.fills["asset"]) == set(data)
    assert result.contributions.sum() == pytest.approx(result.equity.iloc[-1] / 10_000 - 1)
    assert result.summary["delisted"] == 2


def test_signals_timers_and_reversals():
    class Signalled(bt.SignalStrategy):
        def __init__(self):
            self.signal_add(bt.SIGNAL_LONGSHORT, bt.ind.CrossOver(self.data.close, bt.ind.SMA(period=10)))

    class Monthly(bt.Strategy):
        def __init__(self):
            self.add_timer(when=bt.timer.SESSION_START, monthdays=[1])

        def notify_timer(self, *_):
            self.order_target_percent(target=0.5)

    reversing = btdqn.backtest(Signalled, BARS)
    at_last_close = (reversing.closes.iloc[:, 0] / reversing.equity).shift()[reversing.trades["entry_time"]]
    assert len(at_last_close) > 30
    np.testing.assert_allclose(at_last_close * reversing.trades["size"].to_numpy(), 0.95)
    timed = btdqn.backtest(Monthly, BARS, start=BARS.index[200])
    assert timed.equity.index[0] == BARS.index[200] < timed.fills["time"].min()


def test_orders_on_a_delisted_asset_are_no_look_ahead():
    class Flipping(bt.Strategy):
        def next(self):
            for feed in self.datas:
                self.buy(feed, size=1)

    data = market(2) | {"C": BARS[:100]}
    assert btdqn.backtest(Flipping, data, start=BARS.index[380]).equity.index[0] == BARS.index[380]


def test_it_is_a_baseline_from_the_agents_first_decision():
    result = btdqn.backtest(busy_agent(BARS), BARS, baselines=[Cross])
    alone = btdqn.backtest(Cross, BARS, start=result.equity.index[0])
    assert alone.equity.index.equals(result.equity.index)
    assert result.summary["baselines"] == {"Cross": alone.summary["agent"]}
    walked = btdqn.run(BARS, baselines={"mine": Cross}, folds=1, workers=1, **BUSY)
    assert list(walked.summary["baselines"])[:2] == ["mine", "moving-average cross (20, 100)"]


def test_bad_input():
    with pytest.raises(SettingsError, match=r"no parameter 'periods'\. Did you mean 'period'"):
        btdqn.backtest(Cross, BARS, params={"periods": 5})
    with pytest.raises(DataError, match="needs more than the 20 bars"):
        btdqn.backtest(Cross, BARS[:20])
    with pytest.raises(IndexError):
        btdqn.backtest(type("Buggy", (bt.Strategy,), {"next": lambda _: [][0]}), BARS)
    with pytest.raises(SettingsError, match=r"subclass of backtrader\.Strategy"):
        btdqn.backtest(Cross, BARS, baselines=["Cross"])


@pytest.mark.parametrize("assets", [1, 3])
def test_another_asset_is_the_benchmark(assets):
    data, spy = market(assets), gappy(77).drop(BARS.index[300])
    agent = busy_agent(data)
    result = btdqn.backtest(agent, data, benchmark={"SPY": spy}, thorough=True, workers=1)
    held = 10_000 / 1.001 / spy["open"].iloc[201] * spy["close"].reindex(BARS.index).ffill()
    np.testing.assert_allclose(result.benchmark.iloc[1:], held.iloc[201:])
    assert result.equity.equals(btdqn.backtest(agent, data).equity)
    assert "Buy-and-hold is that of SPY, at the same costs." in result.summary["notes"]
    assert result.summary["fee_curve"][2]["benchmark_return"] == pytest.approx(held.iloc[-1] / 10_000 - 1)
    own = btdqn.simulate(agent, data, benchmark="a").benchmark
    assert own.iloc[-1] / own.iloc[1] == pytest.approx(data["A"]["close"].iloc[-1] / data["A"]["close"].iloc[201])
    with pytest.raises(DataError, match="SPY has no prices on 2016-05-06"):
        btdqn.simulate(agent, data, benchmark={"SPY": spy[:350]})


def test_the_commands_take_the_users_code(tmp_path, monkeypatch):
    def command(line, code=0):
        done = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert done.exit_code == code, done.output
        return json.loads(done.stdout) if "--json" in line else done.output

    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(SOURCE)
    for name, bars in {"A": BARS, "SPY": gappy(1), "VIX": gappy(2)}.items():
        bars.to_csv(f"{name}.csv", index_label="date")
    tested = command("backtest mine.py:Cross(period=20) A.csv --benchmark SPY.csv --out rule --json")
    assert tested["agent"]["final_value"] == pytest.approx(
        btdqn.backtest(Cross, BARS, params={"period": 20}).equity.iloc[-1]
    )
    assert tested["benchmark_asset"] == "SPY"
    weekly = command("backtest mine.py:Cross(period=5) A.csv --benchmark SPY.csv --interval 1w --json")
    assert (weekly["interval"], weekly["benchmark_asset"]) == ("1w", "SPY")
    assert "Cross" in command("backtest mine.py:Cross A.csv")
    own = "--column mine.py:distance --column rsi(period=7) --watch VIX.csv --delay 1d"
    quick = "--folds 1 --workers 1 --set members=2 --set updates=3"
    ran = command(f"run A.csv {own} --baseline mine.py:Cross {quick} --out run --json")
    assert ran["settings"]["columns"] == ["VIX_1d_late", "VIX_1d_late_change", "distance", "RSI_7"]
    assert "Cross" in ran["baselines"]
    assert command(f"decide run A.csv {own} --allow-stale --json")["time"] == "2016-07-13"
    assert "Did you mean 'Cross'" in command("backtest mine.py:Crosss A.csv", 1)
    assert "Write it like mine.py:MyRule" in command("backtest mine.py A.csv", 1)
    assert "a plain value" in command("backtest mine.py:Cross(period=open('x')) A.csv", 1)


class HoldsAll(bt.Strategy):
    def next(self):
        for feed in self.datas:
            if len(feed) and not self.getposition(feed):
                self.order_target_percent(feed, 0.15)


def test_a_strategy_does_not_wait_for_the_last_listing_and_keeps_to_the_members():
    data = eventful()
    days = data["S0"].index
    held = btdqn.backtest(HoldsAll, data, eligible="member").positions > 0
    first_and_last = {name: (held[name].idxmax(), held[name][::-1].idxmax()) for name in data}
    assert first_and_last["S0"] == (days[1], days[-1])
    assert first_and_last["S1"] == (days[216], days[-1])  # it lists
    assert first_and_last["S4"] == (days[1], days[245])  # it leaves the members
    assert first_and_last["S5"] == (days[231], days[-1])  # it joins them


def test_a_strategys_delisted_asset_goes_at_its_last_close():
    data = eventful()
    result = btdqn.backtest(HoldsAll, data, slippage=0)
    bought, sold = result.fills.query("asset == 'S3'").itertuples()
    assert (sold.size, sold.price) == (-bought.size, data["S3"]["close"].iloc[-1])
    assert result.positions["S3"].iloc[-1] == 0


def test_a_strategy_cannot_buy_at_the_price_limit():
    data = market(3, gap=0.0)
    data["B"].iloc[1:, :4] *= 1.1
    fills = btdqn.backtest(HoldsAll, data, price_limit=0.095).fills.groupby("asset")["time"].min()
    assert fills.tolist() == data["A"].index[[1, 2, 1]].tolist()
