import subprocess
import sys
import warnings

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
import torch

import btdqn
from btdqn.feeds import ArrayFeed, make_feed
from tests.markets import TASKS, busy_agent, busy_allocator, gappy, market, run_cerebro, signalled

pytestmark = pytest.mark.filterwarnings("ignore::btdqn.BtdqnWarning")

MODES = [{}, {"runonce": False}, {"preload": False}, {"exactbars": 1}, {"exactbars": -1}, {"live": True}]


@pytest.fixture(scope="module")
def data():
    return market(1)


@pytest.fixture(scope="module")
def agent(data):
    return busy_agent(data, short=True)


def assert_as_simulated(ledger, agent, data):
    simulated = btdqn.simulate(agent, data)
    assert len(simulated.fills) > 5
    np.testing.assert_allclose(ledger["equity"].iloc[-len(simulated.equity) :], simulated.equity, rtol=1e-9)


def warnings_of(*arguments, **params):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run_cerebro(*arguments, **params)
    return [str(warning.message) for warning in caught if warning.category is btdqn.BtdqnWarning]


@pytest.mark.parametrize("mode", MODES, ids=str)
@pytest.mark.parametrize(
    "settings",
    [
        *({"task": task} for task in TASKS),
        {"task": "single", "head": "joint", "encoder": "gru", "max_hold": 3, "features": "ohlcv,calendar,rsi"},
        {"task": "pairs", "features": "macd,atr,bollinger,activity,close", "scaler": "window", "history": 2},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_every_mode_of_cerebro_gives_the_simulated_equity(mode, settings):
    data = market(TASKS[settings["task"]])
    agent = busy_agent(data, **settings)
    assert_as_simulated(run_cerebro(data, agent=agent, cerebro=bt.Cerebro(stdstats=False, **mode))[1], agent, data)


@pytest.mark.parametrize("mode", [*MODES, "resampled"], ids=str)
@pytest.mark.parametrize("file", ["BTC_USDT-1h.json", "AAPL.csv"])
def test_every_mode_on_real_prices(real_data, file, mode):
    bars = btdqn.read_bars(real_data / "market" / file)[-4000:]
    agent, feeds = busy_agent(bars, 1000, short=True), {"": bars}
    cerebro = bt.Cerebro(stdstats=False, **({} if mode == "resampled" else mode))
    if mode == "resampled":
        feed, feeds = ArrayFeed(dataname=bars), {}
        cerebro.resampledata(feed, timeframe=feed.p.timeframe, compression=feed.p.compression)
    assert_as_simulated(run_cerebro(feeds, agent=agent, cerebro=cerebro)[1], agent, bars)


@pytest.fixture(scope="module")
def hours_and_days():
    hours = gappy(bars=24 * 150, freq="h", gap=0.001, move=0.004)
    hours = hours.between_time("09:00", "16:00")
    rule = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
    return hours, hours.resample("D").agg(rule)


def test_a_resampled_feed_trades_like_the_longer_bars(hours_and_days):
    hours, days = hours_and_days
    agent, cerebro = busy_agent(days, 80, short=True), bt.Cerebro(stdstats=False)
    cerebro.resampledata(ArrayFeed(dataname=hours), timeframe=bt.TimeFrame.Days)
    assert_as_simulated(run_cerebro({}, agent=agent, cerebro=cerebro)[1], agent, days)


class Watcher(btdqn.DQNStrategy):
    """Never trades, so that every decision is made from cash."""

    def __init__(self):
        self.seen = []

    def adjust(self, target):
        return None

    def next(self):
        super().next()
        if self.q_values and list(self.q_values.values()) not in self.seen[-1:]:
            self.seen.append(list(self.q_values.values()))


def test_a_replayed_feed_gives_the_q_values_of_finished_bars(hours_and_days):
    hours, days = hours_and_days
    agent, cerebro = busy_agent(days, 80, short=True), bt.Cerebro(stdstats=False)
    cerebro.replaydata(ArrayFeed(dataname=hours), timeframe=bt.TimeFrame.Days)
    replayed = run_cerebro({}, Watcher, agent={days.index[81]: agent}, cerebro=cerebro)[0].seen
    whole, ledger = run_cerebro({"": days}, Watcher, agent={days.index[81]: agent})
    assert len(replayed) == 68  # the last bar is never known to be finished
    np.testing.assert_allclose(replayed, whole.seen[:-1], rtol=1e-9, atol=1e-15)
    assert ledger["fills"].empty


def test_a_csv_feed_that_stamps_the_end_of_the_day_mixes_with_one_that_does_not(tmp_path):
    data = market(2)
    agent = busy_agent(data)
    data["B"].to_csv(tmp_path / "b.csv")
    feed = bt.feeds.GenericCSVData(dataname=str(tmp_path / "b.csv"), dtformat="%Y-%m-%d", openinterest=-1)
    done, _ = run_cerebro({"A": data["A"], "B": feed}, Watcher, agent=agent)
    np.testing.assert_allclose(done.seen, run_cerebro(data, Watcher, agent=agent)[0].seen, rtol=1e-6)


def test_it_stays_flat_through_seen_bars_and_says_so_once(agent, data):
    assert ["has seen the bars up to 2015-10-07" in text for text in warnings_of(data, agent=agent)] == [True]
    assert run_cerebro(data, agent=agent)[1]["fills"]["time"].min() > data["A"].index[200]
    assert run_cerebro(data, agent=agent, in_sample=True)[1]["fills"]["time"].min() < data["A"].index[40]


def test_it_warns_once_of_a_commission_or_bar_size_that_does_not_suit(agent, data):
    later = {"A": data["A"].iloc[200:]}
    assert warnings_of(later, agent=agent) == []
    assert ["commission is 0.000%" in text for text in warnings_of(later, agent=agent, fee=0)] == [True]
    hourly = {"A": later["A"].set_axis(pd.date_range("2020", periods=200, freq="h"))}
    for cerebro in (bt.Cerebro(), bt.Cerebro(preload=False)):
        assert ["bar size is 1h" in text for text in warnings_of(hourly, agent=agent, cerebro=cerebro)] == [True]
    assert ["needs 21 bars" in text for text in warnings_of({"A": later["A"][:15]}, agent=agent)] == [True]


def test_a_dearer_broker_does_not_refuse_every_order(data):
    agent = busy_agent(data, headroom=0.0, fee=0.0)
    with pytest.warns(btdqn.BtdqnWarning):
        done, ledger = run_cerebro({"A": gappy(gap=0)}, agent=agent, fee=0.01)
    assert (done.refused, len(ledger["fills"]) > 5) == (0, True)


def test_refused_orders_are_counted_also_under_a_subclass_with_its_own_notifications(data):
    class Counting(btdqn.DQNStrategy):
        margins = 0

        def notify_order(self, order):
            self.margins += order.status == order.Margin

    done, _ = run_cerebro(data, Counting, agent=busy_agent(data, headroom=0.0))
    assert done.refused == done.margins > 0


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"fraction": 2}, "fraction"),
        ({"feeds": "B"}, "no feed 'B'"),
        ({"agent": None}, "must be an Agent"),
        ({"agent": "missing.safetensors"}, "Cannot read the agent"),
        ({"agent": {"soon": None}}, "dates"),
    ],
)
def test_bad_parameters_are_named(agent, data, params, message):
    with pytest.raises(btdqn.BtdqnError, match=message):
        run_cerebro(data, **{"agent": agent} | params)


@pytest.mark.parametrize("preload", [True, False])
def test_bad_feeds_are_named(agent, data, preload):
    bars = data["A"].copy()
    bars.iloc[300, 3] = np.nan
    for feed, message in ((bars, "close = nan at 2016-02-25"), (data["A"][::-1], "do not rise")):
        with pytest.raises(btdqn.DataError, match=message):
            run_cerebro({"A": feed}, agent=agent, cerebro=bt.Cerebro(preload=preload))


def test_too_few_feeds_and_futures_are_refused(agent, data):
    with pytest.raises(btdqn.DataError, match="trades 2 assets"):
        run_cerebro(data, agent=busy_agent(market(2), task="rotation"))
    cerebro = bt.Cerebro()
    cerebro.broker.setcommission(commission=2, margin=2000, mult=10, name="A")
    with pytest.raises(btdqn.SettingsError, match="futures"):
        run_cerebro(data, agent=agent, cerebro=cerebro)


def test_feeds_are_matched_by_name_and_others_left_alone():
    data = market(3)
    agent = busy_agent(data, shared=False)
    feeds = {"SPY": gappy(50).iloc[300:], "C": data["C"], "A": data["A"], "B": data["B"]}
    _, ledger = run_cerebro(feeds, agent=agent)
    assert_as_simulated(ledger, agent, data)
    assert "SPY" not in set(ledger["fills"]["asset"])


def test_feeds_and_fraction_choose_what_is_traded(agent, data):
    _, ledger = run_cerebro({"X": gappy(50), "Y": data["A"]}, agent=agent, feeds="Y", fraction=0.25)
    first = ledger["fills"].iloc[0]
    assert set(ledger["fills"]["asset"]) == {"Y"}
    assert abs(first["size"]) == pytest.approx(0.25 * abs(btdqn.simulate(agent, data).fills["size"].iloc[0]))


def test_another_asset_is_refitted_as_in_a_backtest(data):
    agent, other = busy_agent(data, features="close,change", refit_bars=220), {"OTHER": gappy(9) * 50}
    for cerebro in (bt.Cerebro(), bt.Cerebro(preload=False)):
        assert_as_simulated(run_cerebro(other, agent=agent, cerebro=cerebro)[1], agent, other)


@pytest.mark.parametrize("preload", [True, False])
def test_ragged_feeds_are_acted_on_only_when_all_are_fresh(preload):
    class Checked(btdqn.DQNStrategy):
        decisions = 0

        def adjust(self, target):
            assert {feed.datetime[0] for feed in self.datas} == {self.datetime[0]}
            assert not self.broker.get_orders_open()
            self.decisions += 1
            return target

    data = market(3)
    ragged = {"A": data["A"].drop(data["A"].index[::7]), "B": data["B"].iloc[210:], "C": data["C"].iloc[:-20]}
    done, ledger = run_cerebro(
        ragged, Checked, agent=busy_agent(data, task="rotation"), cerebro=bt.Cerebro(preload=preload)
    )
    assert done.decisions > 10
    assert ledger["fills"]["time"].min() > data["B"].index[230]


def test_a_subclass_can_resize_or_veto_with_an_indicator(agent, data):
    class Cautious(btdqn.DQNStrategy):
        def __init__(self):
            self.average = bt.ind.SMA(period=250)

        def adjust(self, target):
            assert not np.isnan(self.average[0])
            return {name: max(units, 0) / 2 for name, units in target.items()}

    _, ledger = run_cerebro(data, Cautious, agent=agent)
    shares = ledger["positions"]["A"] * data["A"]["close"].to_numpy() / ledger["equity"]
    assert shares.min() == 0
    assert 0.45 < shares.max() < 0.6


def test_a_hand_over_trades_only_if_the_target_differs(agent, data):
    times = data["A"].index
    assert_as_simulated(run_cerebro(data, agent=dict.fromkeys(times[200::7], agent))[1], agent, data)
    holder = busy_agent(data, min_evidence=100)
    _, ledger = run_cerebro(data, agent={times[200]: agent, times[300]: holder, times[350]: holder})
    assert ledger["positions"]["A"].iloc[305:].nunique() == 1
    assert ledger["positions"]["A"].iloc[-1] > 0


def test_an_agent_whose_turn_falls_on_its_seen_bars_goes_flat(data):
    times = data["A"].index
    schedule = {times[200]: busy_agent(data, min_evidence=100), times[250]: busy_agent(data, 300, min_evidence=100)}
    held = run_cerebro(data, agent=schedule)[1]["positions"]["A"] > 0
    assert [held.iloc[row] for row in (250, 251, 300, 305)] == [True, False, False, True]


def test_a_users_column_is_read_from_the_line_of_that_name():
    bars = signalled(bars=400)
    agent = busy_agent(bars, columns="signal")
    for cerebro in (bt.Cerebro(), bt.Cerebro(preload=False)):
        assert_as_simulated(run_cerebro({"": make_feed(bars)}, agent=agent, cerebro=cerebro)[1], agent, bars)
    with pytest.raises(btdqn.DataError, match="no such line"):
        run_cerebro({"": bars}, agent=agent)


def test_the_analyzer_starts_buy_and_hold_where_the_agent_can_first_trade(agent, data):
    cerebro = bt.Cerebro()
    cerebro.addanalyzer(btdqn.analyzers.BuyAndHold, _name="hold")
    analysis = run_cerebro(data, agent=agent, cerebro=cerebro)[0].analyzers.hold.get_analysis()
    assert analysis["benchmark_value"] == pytest.approx(btdqn.simulate(agent, data).benchmark.iloc[-1])


@pytest.mark.parametrize("optreturn", [True, False])
def test_optstrategy_in_processes_after_torch_has_used_threads(agent, data, tmp_path, optreturn):
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    torch.ones(600, 600) @ torch.ones(600, 600)
    agent.save(tmp_path / "agent.safetensors")
    cerebro = bt.Cerebro(stdstats=False, maxcpus=2 if sys.version_info < (3, 14) else 1, optreturn=optreturn)
    cerebro.adddata(bt.feeds.PandasData(dataname=data["A"]))
    cerebro.broker.setcommission(commission=0.001, interest=0.05)
    cerebro.optstrategy(btdqn.DQNStrategy, agent=[tmp_path / "agent.safetensors", agent], fraction=[0.5, 1.0])
    cerebro.addanalyzer(btdqn.analyzers.Performance)
    values = [run[0].analyzers[0].get_analysis()["final_value"] for run in cerebro.run()]
    torch.set_num_threads(threads)
    assert values[1] == values[3] == pytest.approx(btdqn.simulate(agent, data).equity.iloc[-1])
    assert values[0] == values[2] != values[1]


def test_btrun(agent, data, tmp_path):
    agent.save(tmp_path / "agent.safetensors")
    data["A"].assign(openinterest=0).to_csv(tmp_path / "A.csv")
    (tmp_path / "mine.py").write_text("from btdqn import DQNStrategy\nfrom btdqn.analyzers import Performance\n")
    command = "--data A.csv --format btcsv --strategy mine:DQNStrategy:agent='agent.safetensors' --cash 10000"
    command += " --commission 0.001 --interest 0.05 --analyzer mine:Performance --pranalyzer"
    btrun = [sys.executable, "-c", "from backtrader.btrun import btrun; btrun()"]
    done = subprocess.run([*btrun, *command.split()], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert f"{btdqn.simulate(agent, data).equity.iloc[-1]:.8f}"[:9] in done.stdout


def test_similar_names_cannot_swap_a_pair_and_strange_ones_are_reported():
    ko, pep = market(2).values()
    agent = busy_agent({"KO": ko, "PEP": pep}, task="pairs", features="trend")
    assert_as_simulated(run_cerebro({"PEP.US": pep, "KO.US": ko}, agent=agent)[1], agent, {"KO": ko, "PEP": pep})
    assert any("trades X for KO, Y for PEP" in text for text in warnings_of({"X": ko, "Y": pep}, agent=agent))


@pytest.mark.parametrize("preload", [True, False])
def test_a_limit_still_closes_positions_after_one_feed_has_ended(preload):
    data = market(2, gap=0.001, move=0.001)
    agent = busy_agent(data, task="rotation", min_evidence=100, max_drawdown=0.15)
    data["A"].iloc[300:, :4] *= 0.5
    with pytest.warns(btdqn.BtdqnWarning, match="bars that others lack"):
        _, ledger = run_cerebro(
            {"A": data["A"], "B": data["B"][:250]}, agent=agent, cerebro=bt.Cerebro(preload=preload)
        )
    assert (ledger["positions"]["A"].iloc[[300, 301, -1]] > 0).tolist() == [True, False, False]


def test_common_slips_in_a_subclass_or_setup_are_named(agent, data):
    for members, message in (({"adjust": lambda *_: 0}, "adjust must return"), ({"start": lambda _: None}, "super")):
        with pytest.raises(btdqn.SettingsError, match=message):
            run_cerebro(data, type("Mine", (btdqn.DQNStrategy,), members), agent=agent)
    cerebro = bt.Cerebro()
    cerebro.addsizer(bt.sizers.FixedSize)
    said = " ".join(warnings_of(data, agent={"2030": agent}, cerebro=cerebro))
    assert "ignores the sizer" in said
    assert "schedule starts after" in said


@pytest.mark.parametrize("hours", [("00:00", "23:59"), ("09:30", "15:15")], ids=["always open", "ends off the hour"])
@pytest.mark.parametrize("minutes", [60, 240])
def test_bars_resampled_within_the_day_trade_as_in_a_backtest(hours, minutes):
    parts = gappy(bars=96 * 130, freq="15min", gap=0.001, move=0.004).between_time(*hours)
    parts = parts[np.random.default_rng(0).random(len(parts)) > 0.1][: 25 * minutes // 3 * 2]
    rule = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
    joined = parts.resample(f"{minutes}min").agg(rule).dropna()
    agent, size = busy_agent(joined, 150, short=True), {"timeframe": bt.TimeFrame.Minutes, "compression": minutes}
    advised = size | {"boundoff": 0.5, "adjbartime": False}
    for feed, options in (make_feed(parts), size), (bt.feeds.PandasData(dataname=parts), advised):
        cerebro = bt.Cerebro(stdstats=False)
        cerebro.resampledata(feed, **options)
        assert_as_simulated(run_cerebro({}, agent=agent, cerebro=cerebro)[1], agent, joined)
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.replaydata(make_feed(parts), **size)
    replayed = run_cerebro({}, Watcher, agent=agent, cerebro=cerebro)[0].seen
    np.testing.assert_allclose(replayed, run_cerebro({"": joined}, Watcher, agent=agent)[0].seen[:-1], atol=1e-12)


def test_backtraders_own_edges_end_a_session_off_the_hour_and_are_explained(agent):
    parts, cerebro = gappy(bars=48 * 9, freq="30min").between_time("13:30", "15:30"), bt.Cerebro()
    cerebro.resampledata(bt.feeds.PandasData(dataname=parts), timeframe=bt.TimeFrame.Minutes, compression=60)
    assert sum("boundoff=0.5" in text for text in warnings_of({}, agent=agent, cerebro=cerebro)) == 1
    assert len(cerebro.datas[0]) == 9 * 3


class TaxOnSales(bt.CommissionInfo):
    def _getcommission(self, size, price, pseudoexec):
        return abs(size) * price * (0.011 if size < 0 else 0.001)


@pytest.mark.parametrize(
    ("scheme", "paid", "advised"),
    [(TaxOnSales(), "0.600%", 0.006), (bt.CommissionInfo(commission=-0.0002), "-0.020%", 0)],
)
def test_the_advice_on_a_sales_tax_or_a_rebate_ends_the_warning(agent, data, scheme, paid, advised):
    def said(agent):
        cerebro = bt.Cerebro()
        cerebro.broker.addcommissioninfo(scheme, name="A")
        return warnings_of({"A": data["A"].iloc[200:]}, agent=agent, cerebro=cerebro)

    (text,) = said(agent)
    assert f"commission is {paid}" in text and text.endswith(f"fee={advised}.")
    assert said(busy_agent(data, fee=advised)) == []


@pytest.mark.parametrize("task", ["single", "allocation"])
def test_its_orders_are_in_the_brokers_list_and_are_notified_as_submitted(task):
    class Listening(btdqn.DQNStrategy):
        def __init__(self):
            self.heard = {}

        def notify_order(self, order):
            self.heard.setdefault(order.ref, []).append(order.getstatusname())

    data = market(1 if task == "single" else 4)
    agent = busy_agent(data) if task == "single" else busy_allocator(data)
    strategy, ledger = run_cerebro(data, Listening, agent=agent)
    filled = [ref for ref, heard in strategy.heard.items() if heard == ["Submitted", "Accepted", "Completed"]]
    assert len(filled) == len(ledger["fills"]) > 10
    assert [order.ref for order in strategy.broker.orders if order.status == order.Completed] == filled
