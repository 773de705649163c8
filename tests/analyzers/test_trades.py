import numpy as np
import pandas as pd
import pytest

from btdqn import DataError
from btdqn.analyzers import round_trips, short_interest, trade_statistics

CLOSES = pd.DataFrame({"A": 20.0, "B": 7.0}, index=pd.date_range("2020", periods=10))


def fills(*rows):
    rows = [(CLOSES.index[bar], *rest) for bar, *rest in rows]
    return pd.DataFrame(rows, columns=["time", "asset", "size", "price", "fee"])


def test_a_reversal_in_one_fill_ends_one_trade_and_starts_the_next():
    trades = round_trips(fills((1, "A", 2, 10, 1), (4, "A", -5, 12, 5), (6, "A", 3, 13, 1)), CLOSES)
    assert trades[["side", "bars", "size", "fees", "profit", "open"]].to_numpy().tolist() == [
        ["long", 3, 2, 3, 1, False],
        ["short", 2, 3, 4, -7, False],
    ]
    assert trades["return"].tolist() == pytest.approx([1 / 20, -7 / 36])
    assert trades["exit_time"].tolist() == list(CLOSES.index[[4, 6]])


def test_scaling_in_and_out_is_one_trade_and_an_open_one_is_valued_at_the_last_close():
    rows = (1, "B", 1, 5, 0), (2, "A", 1, 10, 0), (3, "A", 3, 14, 0), (4, "A", -2, 16, 0), (5, "B", -1, 6, 0)
    trades = round_trips(fills(*rows), CLOSES)
    assert trades[["asset", "entry_price", "exit_price", "profit", "bars", "open"]].to_numpy().tolist() == [
        ["B", 5, 6, 1, 4, False],
        ["A", 13, 18, 20, 8, True],
    ]


@pytest.mark.parametrize("sizes", [[0.1, 0.2, -0.3, 1e-3, -1e-3], [1e8 + 0.1, 0.2, -1e8 - 0.3, 1e-3, -1e-3]])
def test_dust_is_flat(sizes):
    trades = round_trips(fills(*[(bar, "A", size, 10, 0) for bar, size in enumerate(sizes)]), CLOSES)
    assert trades[["side", "open"]].to_numpy().tolist() == [["long", False]] * 2


@pytest.mark.parametrize("seed", range(5))
def test_profits_add_up_to_the_change_in_value(seed):
    rng = np.random.default_rng(seed)
    bars = np.sort(rng.integers(0, 10, 60))
    table = fills(*[(bar, rng.choice(["A", "B"]), rng.integers(-2, 3), rng.uniform(5, 9), 0) for bar in bars])
    table["fee"] = table["size"].abs() * 0.1
    gains = table["size"] * (table["asset"].map(CLOSES.iloc[-1]) - table["price"]) - table["fee"]
    assert round_trips(table, CLOSES)["profit"].sum() == pytest.approx(gains.sum())


def test_statistics():
    trades = round_trips(fills((1, "A", 1, 10, 0), (3, "A", -2, 12, 0), (7, "A", 1, 13, 0)), CLOSES)
    positions = pd.DataFrame({"A": [0, 1, 1, -1, -1, -1, -1, 0, 0, 0], "B": 0})
    assert trade_statistics(trades, positions) == {
        "trades": 2,
        "long_trades": 1,
        "short_trades": 1,
        "win_rate": 0.5,
        "long_win_rate": 1,
        "short_win_rate": 0,
        "mean_bars": 3,
        "time_in_market": 0.6,
        "bars_in_market": 6,
    }


def test_no_fills():
    statistics = trade_statistics(round_trips(fills(), CLOSES), CLOSES * 0)
    assert (statistics["trades"], statistics["win_rate"], statistics["time_in_market"]) == (0, None, 0)


def test_a_fill_of_an_unknown_asset_is_refused():
    with pytest.raises(DataError, match="'C'"):
        round_trips(fills((1, "C", 1, 10, 0)), CLOSES)


def test_a_short_pays_interest_on_its_mean_entry_price_until_it_is_covered_or_the_bars_end():
    table = fills((1, "A", -2, 10, 0), (2, "A", -2, 20, 0), (3, "A", 1, 30, 0), (5, "A", 3, 15, 0), (7, "A", -1, 20, 0))
    interest = short_interest(table, CLOSES, 3.65)  # 1% a day
    assert interest["A"].tolist() == pytest.approx([0, 0, 0.2, 0.6, 0.45, 0.45, 0, 0, 0.2, 0.2])
    trades = round_trips(table, CLOSES, interest=interest)
    assert trades["interest"].tolist() == pytest.approx([1.7, 0.4])
    assert trades["profit"].tolist() == pytest.approx([-15 - 1.7, -0.4])


def test_a_spread_is_one_trade_though_a_leg_fills_late_or_never():
    rows = [(1, "A", 1, 10, 1), (2, "B", -2, 5, 1), (4, "A", -2, 16, 0), (5, "B", 4, 6, 0), (6, "A", 1, 15, 0)]
    trades = round_trips(fills(*rows, (6, "B", -2, 5, 0), (8, "B", 1, 4, 0)), CLOSES, spread=["A", "B"])
    assert trades.drop(columns=["entry_time", "exit_time", "fees", "interest"]).to_numpy().tolist() == [
        ["A / B", "long", 4, 1, 2, 16 / 6, 2, 2 / 20, False],
        ["A / B", "short", 2, 1, 16 / 6, 3, -1, -1 / 28, False],
        ["A / B", "short", 2, 0, 20 / 4, 20 / 7, 3, 3 / 4, True],
    ]
    assert round_trips(fills(), CLOSES, spread=["A", "B"]).empty
