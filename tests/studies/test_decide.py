import json
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import btdqn
from btdqn import BtdqnWarning, DataError
from btdqn.cli import main
from btdqn.strategies.order_manager import OrderManager
from tests.markets import TASKS, busy_agent, busy_allocator, gappy, market, ragged, until

LIMITS = {"max_hold": 4, "stop_loss": 0.02, "max_drawdown": 0.12, "drawdown_pause": 6}
CASES = {
    **{task: {"task": task} for task in TASKS},
    **{f"{task}, holding": {"task": task, "min_evidence": 100} for task in ("single", "rotation", "portfolio")},
    **{f"{task}, limits": {"task": task, **LIMITS} for task in TASKS},
    "single, lots and shorts": {"task": "single", "short": True, "lot": 10, "max_position": 0.5, "idle": "keep"},
    "single, joint head": {"task": "single", "head": "joint", "short": True},
    "rotation, refusals": {"task": "rotation", "headroom": 0.0},
}
UNIVERSES = {
    "trading": {},
    "holding": {"min_evidence": 100},
    "limits": {"short": True, "lot": 1, "max_weight": 0.3, "max_holdings": 4, "price_limit": 0.02, **LIMITS},
}


def account_at(result, time, settings):
    """What a user knows of the account at a close."""
    equity, units, trades = result.equity[:time], result.positions.loc[time], btdqn.analyzers.round_trips
    held = trades(result.fills[result.fills["time"] <= time], result.closes[:time]).query("open")
    account = {"holdings": units.to_dict(), "cash": equity.iloc[-1] - units @ result.closes.loc[time]}
    entries, peak, halted, since = {}, 0.0, None, 0
    for trade in held.itertuples():
        price, own = 0.0, 0.0
        for fill in result.fills.query("asset == @trade.asset and time <= @time").itertuples():
            if fill.size * (own + fill.size) > 1e-9 and fill.size * own >= 0:
                price = (price * own + fill.price * fill.size) / (own + fill.size)
            own = 0.0 if abs(own + fill.size) < 1e-9 else own + fill.size
        entries[trade.asset] = price, trade.entry_time
    for moment, value in equity.items() if settings.max_drawdown else ():
        since += bool(halted)
        if since > settings.drawdown_pause:
            peak, halted, since = value, None, 0
        peak = max(peak, value)
        if not halted and value <= peak * (1 - settings.max_drawdown):
            halted, since = moment, 1
    return account | {"entries": entries, "peak": peak or None, "halted": halted}


def sent_by_backtest(agent, data, slippage):
    """The result, and by bar the net orders that the strategy sent and whether one sent before had failed."""
    sent, send = {}, OrderManager.send

    def recording(manager, target, *rest):
        moment = pd.Timestamp(manager.strategy.datetime.datetime(0))
        sent[moment] = pd.Series(target - manager.units, manager.strategy.target)
        send(manager, target, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(OrderManager, "send", recording)
        result = btdqn.backtest(agent, data, slippage=slippage)
    orders = pd.DataFrame(sent).T.reindex(index=result.equity.index, columns=result.positions.columns).fillna(0.0)
    return result, orders, (result.positions.diff() - orders.shift()).abs().max(axis=1) > 1e-9


def assert_decides_as_backtest(agent, data, times=None, slippage=0):
    result, orders, unfilled = sent_by_backtest(agent, data, slippage)
    times = [*filter(times, orders.index)][:50]
    assert len(times) == 50
    assert orders.loc[times].any(axis=1).sum() >= (1 if agent.holds else 8)
    for moment in times:
        account = account_at(result, moment, agent.settings) | {"resize": unfilled[moment]}
        seen = {name: bars for name, bars in until(data, moment).items() if len(bars)}
        decision = btdqn.decide(agent, seen, slippage=slippage, allow_stale=True, **account)
        assert decision.time == moment
        expected = orders.loc[moment]
        np.testing.assert_allclose(
            decision.orders.reindex(expected.index, fill_value=0), expected, atol=1e-7, err_msg=str(moment)
        )


@pytest.mark.parametrize("settings", CASES.values(), ids=CASES)
def test_it_asks_for_the_orders_that_a_backtest_sent(settings):
    data = market(TASKS[settings["task"]], bars=252)
    assert_decides_as_backtest(busy_agent(data, **settings), data)


@pytest.mark.parametrize("settings", UNIVERSES.values(), ids=UNIVERSES)
def test_it_asks_for_the_orders_of_an_allocation_on_a_ragged_universe(settings):
    data = ragged(bars=290)
    # Only afterwards is it known that an asset has ended, and a backtest sells it at its last close.
    ends = min(bars.index[-1] for bars in data.values())
    assert_decides_as_backtest(busy_allocator(data, eligible="member", **settings), data, lambda time: time <= ends)


@pytest.fixture(scope="module")
def holder():
    return busy_agent(market(1), min_evidence=100)


def asked(agent, data=None, **account):
    return btdqn.decide(agent, market(1) if data is None else data, allow_stale=True, **account)


def test_a_position_that_the_agent_would_not_have_bought_is_sized_anew(holder):
    decision = asked(holder, holdings={"a": 1}, cash=10_000)
    assert 0.95 < decision.weights["A"] < 1
    assert "sizes its position anew" in decision.notes[-1]
    assert not asked(holder, holdings=decision.target, cash=300).orders.any()


def test_an_allocation_that_holds_restores_equal_parts_from_any_account():
    data = market(6)
    agent = busy_allocator(data, min_evidence=100)
    for holdings in ({"A": 50}, dict.fromkeys(data, 1)):
        weights = asked(agent, data, holdings=holdings, cash=5000).weights
        np.testing.assert_allclose(weights, 1 / 6, atol=0.01)


def test_orders_are_whole_lots_also_beside_an_odd_one(holder):
    decision = asked(holder, holdings={"A": 3}, cash=50_000, lot=100)
    assert decision.orders["A"] > 0 == decision.orders["A"] % 100


@pytest.mark.parametrize(
    ("account", "limits", "message"),
    [
        ({"holdings": {"B": 1}, "cash": 0}, {}, "list 'B', which is not one"),
        ({"holdings": {"A": "ten"}, "cash": 0}, {}, "must be a number"),
        ({"holdings": {"A": 1}}, {}, "Give the account's cash"),
        ({"cash": float("nan")}, {}, "cash must be a number"),
        ({"holdings": {"A": -100}, "cash": 1}, {}, "nothing to trade with"),
        ({"holdings": {"A": 1}, "cash": 0}, {"stop_loss": 0.1}, "needs the entry price of A"),
        ({"holdings": {"A": 1}, "cash": 0}, {"max_hold": 5}, "needs the entry date of A"),
        ({"holdings": {"A": 1}, "cash": 0, "entries": {"A": (90, "2031")}}, {"max_hold": 5}, "after the last bar"),
        ({"holdings": {"A": 1}, "cash": 0}, {"max_drawdown": 0.5}, "highest value"),
    ],
)
def test_an_account_that_is_not_whole_is_refused(account, limits, message):
    with pytest.raises(btdqn.BtdqnError, match=message):
        asked(busy_agent(market(1), **limits), **account)


def test_warm_up_bars_are_enough_and_other_bar_sizes_are_refused(holder):
    bars = market(1)["A"]
    assert asked(holder, bars[-holder.warm_up() :]).orders.any()
    with pytest.raises(DataError, match=f"needs {holder.warm_up()}, and there are {holder.warm_up() - 1}"):
        asked(holder, bars[1 - holder.warm_up() :])
    with pytest.raises(DataError, match="bar size is 1h"):
        asked(holder, gappy(freq="h"))


@pytest.mark.parametrize(
    "text",
    [
        "asset,units,entry_price,entry_date\nA,1200.5,90.25,2016-07-12\n",
        "\ufeffMy positions\r\n\r\nSymbol;Name;Quantity;Avg. Price;Entry Date\r\n"
        "a;Acme;1.200,5;90,25;12 Jul 2016\r\n;;;;\r\n",
        "Ticker\tShares\tAverage Cost\tAcquired\n"
        'A\t"1,000"\t$90.25\tJul 13, 2016\nA\t200.5\t$90.25\tJul 12, 2016\nZ\t0\n',
    ],
)
def test_holdings_as_brokers_export_them(text, tmp_path):
    agent, file = busy_agent(market(1), max_hold=9, stop_loss=0.9), tmp_path / "holdings.csv"
    file.write_text(text, encoding="utf-8", newline="")
    expected = asked(agent, holdings={"A": 1200.5}, entries={"A": (90.25, "2016-07-12")}, cash=10)
    assert asked(agent, holdings=file, cash=10).as_dict() == expected.as_dict()
    assert (
        asked(agent, holdings={"A": 1200.5}, entries={"A": (80, "2016-07-11")}, cash=10).q_values != expected.q_values
    )


def test_a_file_without_positions_is_an_account_in_cash(holder, tmp_path):
    (file := tmp_path / "holdings.csv").write_text("asset,units\nTotal,0\n")
    assert asked(holder, holdings=file, cash=500).as_dict() == asked(holder, cash=500).as_dict()


def test_a_side_gives_the_units_their_sign(holder):
    frame = pd.DataFrame({"Side": ["Short"], "Qty": [5]}, pd.Index(["A"], name="Symbol"))
    assert asked(holder, holdings=frame, cash=5000).held["A"] == -5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"A,10\n", "no header"),
        (b"asset,units\nA,1,000\n", "line 2: this line has more fields"),
        (b'asset,units\nA,"1,000"\n', "--decimal"),
        (b"asset,units\nA,\n", "line 2: a position needs"),
        (b"asset,units\n\xe9,1\n", "--encoding"),
    ],
)
def test_holdings_that_are_unclear_are_refused(holder, text, message, tmp_path):
    (file := tmp_path / "holdings.csv").write_bytes(text)
    with pytest.raises(DataError, match=message):
        asked(holder, holdings=file, cash=0)


@pytest.mark.parametrize(
    ("freq", "zone", "last", "now", "decided"),
    [
        ("B", None, "2024-03-08", "2024-03-11 14:00", "2024-03-08"),  # Friday's bar on Monday
        ("B", None, "2024-03-08", "2024-03-12 08:00", None),
        ("B", None, "2024-03-11", "2024-03-11 22:00", "2024-03-11"),
        ("D", None, "2024-03-08", "2024-03-10 00:30", None),  # coins have weekends
        ("D", None, "2024-03-09", "2024-03-09 13:00", "2024-03-08"),  # and a day that is not over
        ("h", "UTC", "2024-03-09 12:00", "2024-03-09 12:30", "2024-03-09 11:00"),
        ("h", "UTC", "2024-03-09 10:00", "2024-03-09 12:30", None),
        ("W-MON", None, "2024-03-04", "2024-03-15", "2024-03-04"),
        ("W-FRI", None, "2024-03-01", "2024-03-11", None),
    ],
)
def test_a_file_must_end_with_the_latest_finished_bar(freq, zone, last, now, decided, tmp_path, monkeypatch):
    bars = gappy().set_axis(pd.date_range(end=last, periods=400, freq=freq, tz=zone, name="time"))
    bars.to_csv(file := tmp_path / "A.csv")
    agent = busy_agent({"A": bars})
    monkeypatch.setattr(time, "time", pd.Timestamp(now, tz="UTC").timestamp)
    if decided:
        assert btdqn.decide(agent, file).time == pd.Timestamp(decided, tz=zone)
        return
    for data, told in ((file, None), (bars, False)):
        with pytest.raises(DataError, match=r"stale.*Update it.*--allow-stale"):
            btdqn.decide(agent, data, allow_stale=told)
    with pytest.raises(DataError, match=r"stale.*Clear --end.*--allow-stale"):
        btdqn.decide(agent, file, end=str(bars.index[-10].date()))
    with pytest.warns(BtdqnWarning, match="stale"):
        assert btdqn.decide(agent, bars).time == btdqn.decide(agent, file, allow_stale=True).time == bars.index[-1]


def test_files_that_are_partly_updated_are_stale(monkeypatch):
    data = {name: bars.assign(mood=bars["volume"]) for name, bars in market(6).items()}
    agent, lagging = busy_allocator(data, columns="mood"), data | {"F": data["F"][:-1]}
    monkeypatch.setattr(time, "time", data["A"].index[-1].timestamp)
    with pytest.raises(DataError, match="lack that of 2016-07-13: 1"):
        btdqn.decide(agent, lagging, allow_stale=False)
    with pytest.raises(DataError, match="'mood' is empty on 2016-07-13"):
        btdqn.decide(agent, data | {"F": data["F"].assign(mood=data["F"]["mood"][:-1])}, allow_stale=False)
    decision = asked(agent, lagging, holdings={"F": 5}, cash=100)
    assert decision.target["F"] == 5
    assert "left as they are: F." in decision.notes[-1]


@pytest.mark.parametrize(("last", "decided"), [("2016-07-11", "2016-07-04"), ("2016-07-08", "2016-07-04")])
def test_a_week_counts_once_all_its_days_have_come(last, decided, tmp_path, monkeypatch):
    gappy(bars=700).set_axis(pd.bdate_range(end=last, periods=700, name="date")).to_csv(file := tmp_path / "A.csv")
    agent = busy_agent(btdqn.read_bars(file, interval="1w"), 100)
    monkeypatch.setattr(time, "time", pd.Timestamp(f"{last} 22:00").timestamp)
    assert btdqn.decide(agent, file, interval="1w").time == pd.Timestamp(decided)


def test_an_unadjusted_split_is_not_acted_on(holder):
    bars = market(1)["A"]
    bars.iloc[-3:, :4] /= 4
    with pytest.raises(DataError, match=r"as in a 4.* split.*--trust 2016-07-11"):
        asked(holder, bars)
    assert asked(holder, btdqn.read_bars(bars, trust="2016-07-11")).orders.any()


def test_an_entry_says_whether_a_size_is_drift_and_counts_from_before_the_data():
    bars = market(1)["A"]
    bars.iloc[:, :4] = bars.iloc[:, :4].mul(np.geomspace(0.01, 1, len(bars)), axis=0)
    agent, account = busy_agent(bars, min_evidence=100, max_position=0.3), {"holdings": {"asset": 10}, "cash": 100}
    drifted = asked(agent, bars, **account)
    assert not drifted.orders.any() and "taken for drift" in drifted.notes[-1]
    assert asked(agent, bars, entries={"asset": (None, bars.index[-2])}, **account).weights.iloc[0] <= 0.3

    agent = busy_agent(bars := gappy(), min_evidence=100, max_hold=100)
    recent, account = bars[-agent.warm_up() :], {"holdings": {"asset": 100}, "cash": 0}
    for age, units in ((90, 100), (110, 0)):
        assert asked(agent, recent, entries={"asset": (None, bars.index[-age])}, **account).target.iloc[0] == units


def test_the_command_asks_a_runs_agent_at_once_and_prints_a_table_csv_or_json(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = {f"={name}": bars for name, bars in market(3).items()}
    (tmp_path / "prices").mkdir()
    for name, bars in data.items():
        bars.to_csv(f"prices/{name}.csv", index_label="date")
    agent = busy_allocator(data, 400)
    btdqn.save_run(replace(btdqn.backtest(agent, data), agent=agent), "run")
    (tmp_path / "held.json").write_text('{"=A": 10}')
    expected = asked(agent, data, holdings={"=A": 10}, cash=5000, lot=1)

    def printed(*words):
        command = ["decide", "run", "prices", "--holdings", "held.json", "--cash", "5000", "--lot", "1", *words]
        return CliRunner().invoke(main, command, catch_exceptions=False)

    assert "stale" in printed().stderr
    assert "after the bar of 2016-07-13" in printed("--allow-stale").stdout
    rows = json.loads(printed("--allow-stale", "--json").stdout)["assets"]
    assert {row["asset"]: row["order"] for row in rows} == expected.orders.to_dict() != dict.fromkeys(data, 0)
    assert all(row["reasons"] for row in rows)
    lines = printed("--allow-stale", "--csv").stdout.splitlines()
    assert lines[0] == "asset,price,held,order,target,weight,value,reasons,time"
    assert [line.split(",")[0] for line in lines[1:]] == [f"'{name}" for name in expected.table.index]


def test_it_pays_the_spreads_that_a_backtest_had_measured_by_then():
    data = {name: (bars / 100).round(2).assign(volume=1.0) for name, bars in market(5, bars=260).items()}
    assert_decides_as_backtest(busy_allocator(data, scale=3), data, slippage=None)
