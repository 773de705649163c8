"""The rules of a universe, as they show in Backtrader's own record, and the simulator's agreement with it."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import btdqn
from btdqn.reports.pages import write_report
from tests.markets import bars_from, busy_allocator, gappy, market, ragged, run_cerebro, until
from tests.studies.test_agreement import assert_agree

MEMBERS = {"eligible": "member"}
VARIANTS = [
    {},
    {"short": True, "interest": 0.5},
    {"price_limit": 0.012, "slippage": 0.002},
    {"max_weight": 0.2, "max_holdings": 3, "short": True},
    {"target_volatility": 0.08, "lot": 1},
    {"max_drawdown": 0.04, "drawdown_pause": 10, "stop_loss": 0.03, "max_hold": 8},
    {"min_evidence": 100, "price_limit": 0.012},
    {"min_evidence": 100, "target_volatility": 0.08, "max_holdings": 4},
    {"encoder": "lstm", "history": 3},
]


def named(settings):
    return "-".join(settings) or "defaults"


def as_ordered(result):
    """The weights that each bar's orders made, at that bar's prices."""
    return (result.positions.shift(-1) * result.closes).div(result.equity, axis=0)


def on_calendar(universe, column, result):
    return pd.DataFrame({name: bars[column] for name, bars in universe.items()}).reindex(result.equity.index)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("settings", VARIANTS, ids=named)
def test_the_engines_agree_on_ragged_universes(settings, seed):
    universe = ragged(seed=seed)
    result = assert_agree(busy_allocator(universe, **MEMBERS, **settings, seed=seed), universe)
    assert len(result.fills) > 8
    assert result.contributions.sum() == pytest.approx(result.equity.iloc[-1] / 10_000 - 1)
    assert result.trades["profit"].sum() == pytest.approx(result.equity.iloc[-1] - 10_000)


@pytest.mark.filterwarnings("ignore::btdqn.BtdqnWarning")
@pytest.mark.parametrize("mode", [{}, {"runonce": False}, {"preload": False}])
@pytest.mark.parametrize("settings", [VARIANTS[1], {"price_limit": 0.012}, VARIANTS[7]], ids=named)
def test_the_drop_in_trades_alike_in_every_mode(settings, mode):
    universe = ragged()
    agent = busy_allocator(universe, **MEMBERS, **settings | {"interest": 0.05})
    feeds = {name: btdqn.feeds.make_feed(bars) for name, bars in reversed(universe.items())}
    _, ledger = run_cerebro(feeds, agent=agent, cerebro=bt.Cerebro(stdstats=False, **mode))
    expected = btdqn.simulate(agent, dict(reversed(universe.items()))).equity
    np.testing.assert_allclose(ledger["equity"].iloc[-len(expected) :], expected, rtol=1e-9)


@pytest.mark.parametrize("settings", [VARIANTS[1], VARIANTS[4], VARIANTS[6]], ids=named)
def test_later_prices_and_membership_change_no_decision(settings):
    universe, other = ragged(), ragged(seed=5)
    agent, time = busy_allocator(universe, **MEMBERS, **settings), universe["S0"].index[220]
    changed = {}
    for name, bars in universe.items():
        later = other[name].reindex(bars.index).ffill().bfill()[bars.index > time]
        changed[name] = pd.concat([bars[:time], later])
    changed["S0"], changed["new"] = changed["S0"][: time + pd.offsets.BDay()], other["S0"].iloc[221:]
    own, again = (btdqn.backtest(agent, data) for data in (universe, changed))
    np.testing.assert_allclose(again.positions.loc[:time, list(universe)], own.positions[:time], rtol=1e-9)
    assert not np.allclose(again.equity.iloc[-1], own.equity.iloc[-1])


def test_fills_need_a_bar_with_volume_and_an_open_within_the_limit():
    universe = ragged()
    result = btdqn.backtest(busy_allocator(universe, **MEMBERS, price_limit=0.012), universe)
    ended = 0
    for fill in result.fills.itertuples():
        bars = universe[fill.asset]
        if fill.time > bars.index[-1]:
            ended += 1
            assert fill.price == bars["close"].iloc[-1]
            continue
        assert bars.loc[fill.time, "volume"] > 0
        assert np.sign(fill.size) * (bars["open"] / bars["close"].shift() - 1)[fill.time] < 0.012
    assert ended == result.summary["delisted"]


def test_a_delisted_asset_becomes_cash_at_its_last_close_and_a_halted_one_keeps_its_value():
    flat = bars_from(np.zeros(300), np.zeros(300))
    universe = {"stays": flat, "ends": flat.iloc[:200] * 2, "halts": flat.drop(flat.index[180:260]) * 3}
    result = btdqn.backtest(busy_allocator(universe, min_evidence=100, fee=0), universe)
    assert result.equity.tolist() == pytest.approx([10_000] * 150) == result.benchmark.tolist()
    assert result.summary["delisted"] == 1
    assert result.weights.loc[flat.index[199]].tolist() == pytest.approx([1 / 3] * 3, rel=1e-3)
    assert result.weights.loc[flat.index[201]].tolist() == pytest.approx([1 / 3, 0, 1 / 3], rel=1e-3)
    assert result.weights.loc[flat.index[250]].tolist() == pytest.approx([2 / 3, 0, 1 / 3], rel=1e-3)


@pytest.mark.parametrize("settings", [{}, {"min_evidence": 100}])
def test_an_asset_that_is_not_eligible_is_sold_at_the_next_open(settings):
    universe = ragged(12, seed=2)
    result = btdqn.backtest(busy_allocator(universe, scale=0.1, **MEMBERS, **settings), universe)
    traded = on_calendar(universe, "volume", result) > 0
    out = ((on_calendar(universe, "member", result) == 0) & traded).shift(fill_value=False) & traded
    assert (result.positions.shift(fill_value=0)[out] > 0).any(axis=None)
    assert not (result.positions[out] > 0).any(axis=None)


def test_for_a_fixed_set_the_benchmark_is_buy_and_hold_and_an_agent_without_evidence_only_holds():
    data = market(4)
    result = btdqn.backtest(busy_allocator(data, min_evidence=100, slippage=0.002), data)
    held = btdqn.analyzers.buy_and_hold(result.bars, cash=10_000, fee=0.001, slippage=0.002)
    np.testing.assert_allclose(result.benchmark, held, rtol=1e-12)
    assert (len(result.fills), result.verdict.outcome) == (4, "only held")


def test_the_benchmark_takes_a_new_asset_in_when_a_month_begins():
    flat = bars_from(np.zeros(300), np.zeros(300))
    rising = bars_from(np.zeros(300), np.full(300, 0.01))["2015-09-10":]
    result = btdqn.simulate(busy_allocator({"old": flat}, min_evidence=100, fee=0), {"old": flat, "new": rising})
    bought = rising["open"]["2015-10-02"]  # at the open after October's first bar
    assert result.benchmark["2015-10-01"] == pytest.approx(10_000)
    assert result.benchmark.iloc[-1] == pytest.approx(5000 + 5000 * rising["close"].iloc[-1] / bought)
    assert result.equity.iloc[-1] == pytest.approx(result.benchmark.iloc[-1], rel=0.01)


@pytest.mark.parametrize("holder", [{}, {"min_evidence": 100}])
def test_max_holdings_and_max_weight_hold(holder):
    universe = ragged(12)
    agent = busy_allocator(universe, **MEMBERS, **holder, max_holdings=4, max_weight=0.2, price_limit=0.03)
    result = btdqn.backtest(agent, universe)
    assert (result.positions != 0).sum(axis=1).max() == 4
    ordered = as_ordered(result)
    assert 0.18 < ordered[result.positions.diff().shift(-1) > 0].max(axis=None) <= 0.2
    traded, gaps = on_calendar(universe, "volume", result) > 0, on_calendar(universe, "open", result).shift(-1)
    sellable = traded & traded.shift(-1, fill_value=False) & (gaps / result.closes > 0.97)
    assert 0.18 < ordered[sellable & (result.weights > 0.2)].max(axis=None) <= 0.2  # what has grown is trimmed


@pytest.mark.parametrize("holder", [{}, {"min_evidence": 100}])
def test_target_volatility_is_met_by_holding_cash(holder):
    data = market(6, bars=900)
    free, calm = (btdqn.simulate(busy_allocator(data, **holder, target_volatility=v), data) for v in (None, 0.05))
    assert free.summary["agent"]["volatility"] > 0.1
    assert calm.summary["agent"]["volatility"] == pytest.approx(0.05, rel=0.2)


def test_shorts_need_to_be_allowed_and_there_is_no_leverage():
    data = market(8)
    long, both = (btdqn.simulate(busy_allocator(data, short=short), data) for short in (False, True))
    assert long.weights.min(axis=None) == 0 > -0.1 > both.weights.min(axis=None)
    assert as_ordered(both).abs().sum(axis=1).max() <= 1.01 < both.weights.abs().sum(axis=1).max()


def test_sizes_are_graded_and_dearer_trading_means_less_of_it():
    data = market(8)
    free, dear = (btdqn.simulate(busy_allocator(data, scale=0.1, train_fee=fee), data) for fee in (0, 0.002))
    assert len(free.weights.iloc[-1].round(2).unique()) > 4
    assert dear.summary["agent"]["turnover"] < free.summary["agent"]["turnover"] / 2


@pytest.mark.parametrize("task", ["allocation", "rotation"])
def test_trading_resumes_after_a_drawdown_pause(task):
    data = market(3, 7, bars=500)
    agent = busy_allocator(data, task=task, min_evidence=100, max_drawdown=0.05, drawdown_pause=10, headroom=0.1)
    result = btdqn.backtest(agent, data)
    halt = np.argmax(result.equity <= 0.95 * result.equity.cummax())
    assert result.positions.iloc[halt : halt + 12].any(axis=1).tolist() == [True] + [False] * 10 + [True]


def test_each_asset_pays_its_own_spread(tmp_path):
    data = market(3)
    data["penny"] = (gappy(9) / 200).round(2).assign(volume=1.0)
    result = assert_agree(busy_allocator(data, min_evidence=100), data)
    rates = (result.fills["fee"] / (result.fills["size"] * result.fills["price"]).abs()).groupby(result.fills["asset"])
    assert rates.max()["A"] == pytest.approx(0.001)
    assert rates.max()["penny"] == pytest.approx(0.001 + 0.005 / data["penny"]["close"][:150].median(), rel=0.02)
    assert "slippage half the spread for 1 asset" in write_report(result, tmp_path / "a.html").read_text("utf-8")


def test_an_agent_is_tied_neither_to_its_assets_nor_to_their_number(tmp_path):
    universe = ragged()
    busy_allocator(universe).save(tmp_path / "agent.safetensors")
    others = {f"T{n}": bars for n, bars in enumerate(ragged(13, seed=3).values())}
    for data in (others, {"T": others["T0"]}):
        result = assert_agree(tmp_path / "agent.safetensors", data)
        assert list(result.weights) == list(data)
        assert len(result.fills) > 3


def test_one_note_sums_a_universe_up():
    universe = until(ragged(12), "2016")
    notes = btdqn.train({name: bars["close"] for name, bars in universe.items()}, episodes=1, updates=1).facts["notes"]
    assert len(notes) == 1
    assert "12 assets on 300 bars: 3 start late, 3 end early" in notes[0]
    assert notes[0].count("No column was read as the open") == 1


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda bars: bars.resample("W").last(), {}, "different bar sizes"),
        (lambda bars: bars.drop(columns="member"), MEMBERS, "no column 'member'"),
        (lambda bars: bars, {"task": "allocation", "head": "joint"}, "does not go with task=allocation.*task=rotation"),
        (lambda bars: bars, {"task": "rotation", "max_weight": 0.1}, "needs task=allocation"),
    ],
)
def test_what_does_not_suit_a_universe_is_refused(change, settings, message):
    universe = ragged(4)
    with pytest.raises(btdqn.BtdqnError, match=message):
        btdqn.train(universe | {"S0": change(universe["S0"])}, **settings)


def penny(seed, bars=400):
    return (gappy(seed, bars) / 100).round(2).assign(volume=1.0)


def test_spreads_do_not_depend_on_which_other_assets_come_and_go():
    pennies = {f"P{n}": penny(n) for n in range(4)}
    agent = busy_allocator(pennies, scale=0.1)
    alone, joined = (
        assert_agree(agent, pennies | more) for more in ({}, {"new": gappy(7)[-20:], "dead": gappy(5)[:60]})
    )
    np.testing.assert_allclose(joined.equity[:-20], alone.equity[:-20], rtol=1e-9)


def test_an_asset_that_is_listed_during_the_test_pays_its_price_step_once_50_bars_show_it():
    data = market(3) | {"new": penny(9)[200:]}
    fills = assert_agree(busy_allocator(market(3)), data).fills.query("asset == 'new'")
    rates = fills["fee"] / (fills["size"] * fills["price"]).abs()
    measured = fills["time"].dt.tz_localize(None) > data["new"].index[49].tz_localize(None)
    assert measured.sum() > 10 and rates[measured].min() > 0.004
    assert rates[~measured].tolist() == pytest.approx([0.001] * (~measured).sum())


def test_a_halted_assets_part_waits_for_it():
    data = market(3) | {"coin": gappy(7, 560, "D")}
    result = btdqn.backtest(busy_allocator(data, min_evidence=100), data, start="2015-10-03")  # a Saturday
    held = btdqn.analyzers.buy_and_hold(result.bars, cash=10_000, fee=0.001, slippage=0)
    np.testing.assert_allclose(result.benchmark, held, rtol=1e-12)
    assert result.weights.loc["2015-10-07"].tolist() == pytest.approx([0.25] * 4, abs=0.02)


def test_limits_hold_together():
    data = {n: gappy(n, 600) for n in range(30)}
    calm = btdqn.simulate(busy_allocator(data, target_volatility=0.02, max_weight=0.05), data)
    assert 0.014 < calm.summary["agent"]["volatility"] < 0.022  # a ceiling, and not far below it
    both = btdqn.simulate(busy_allocator(market(8), short=True, price_limit=0.02), market(8))
    assert both.weights.abs().sum(axis=1).max() < 1.05


@pytest.mark.filterwarnings("ignore::btdqn.BtdqnWarning")
def test_a_live_bar_that_comes_a_moment_late_is_taken_in():
    class Live(btdqn.feeds.ArrayFeed):
        params = (("pauses", ()),)

        def islive(self):
            return True

        def _load(self):
            if self._row in self.p.pauses:
                self.p.pauses.remove(self._row)
                return None
            return super()._load()

    data = market(2)
    feeds = {"A": Live(dataname=data["A"], pauses=[201] * 3), "B": Live(dataname=data["B"], pauses=[200] * 2)}
    _, ledger = run_cerebro(feeds, agent=busy_allocator(data))
    assert ledger["fills"]["time"].max() > data["A"].index[300]


@pytest.mark.parametrize("settings", [{"price_limit": 0.012}, VARIANTS[7]], ids=named)
def test_the_order_of_the_assets_decides_nothing(settings):
    universe = ragged(12)
    agent = busy_allocator(universe, **MEMBERS, **settings)
    own, other = (btdqn.backtest(agent, data).equity for data in (universe, dict(reversed(universe.items()))))
    np.testing.assert_allclose(other, own, rtol=1e-9)


@pytest.mark.filterwarnings("ignore::btdqn.BtdqnWarning")
def test_the_observer_shows_a_lone_asset():
    data, cerebro = market(1), bt.Cerebro(stdstats=False)
    cerebro.addobserver(btdqn.QValues)
    done, _ = run_cerebro(data, agent=busy_allocator(data), cerebro=cerebro)
    assert np.nanmax(done.observers[0].lines.long.array) > 0 > np.nanmin(done.observers[0].lines.long.array)


@pytest.mark.parametrize(
    "start", ["2015-10-01", "2015-10-02", "2015-10-03", "2015-10-05"], ids=["Thu", "Fri", "Sat", "Mon"]
)
def test_a_holder_of_stocks_and_a_coin_is_invested_whichever_day_it_starts(start):
    data = market(4) | {"coin": gappy(7, 560, "D")}
    result = btdqn.backtest(busy_allocator(data, min_evidence=100), data, start=start)
    assert result.weights.loc["2015-10-07"].tolist() == pytest.approx([0.2] * 5, abs=0.025)
    assert result.equity.iloc[-1] == pytest.approx(result.benchmark.iloc[-1], rel=0.02)


@pytest.mark.parametrize("month", ["2016-04", "2016-05", "2015-08"], ids=["Friday", "Sunday", "Saturday"])
def test_a_new_stock_gets_its_part_in_a_month_that_begins_around_a_weekend(month):
    begin = pd.Timestamp(month)
    data = market(4) | {"coin": gappy(7, 560, "D")}
    agent = busy_allocator(data, 120, min_evidence=100)
    weights = btdqn.backtest(agent, data | {"new": gappy(9)[begin - pd.Timedelta(days=15) :]}).weights
    assert weights.loc[begin + pd.Timedelta(days=6)].tolist() == pytest.approx([1 / 6] * 6, abs=0.025)
