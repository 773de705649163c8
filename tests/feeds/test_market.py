import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from btdqn import DataError
from btdqn.feeds import align, bar_size, check, read_bars, read_market
from btdqn.feeds.loader import load
from tests.feeds.samples import assert_bars, random_bars

BARS = random_bars(60, "B")
HOURS = random_bars(200, "h", tz="UTC")


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_a_clean_frame_keeps_its_index_and_is_left_alone(unit):
    frame = BARS.set_axis(BARS.index.tz_localize("Asia/Tokyo").as_unit(unit))
    for given in (frame, frame.astype({"volume": int}).assign(mood=1).iloc[:, ::-1]):
        bars, reading = load(given)["asset"]
        pd.testing.assert_frame_equal(bars, frame)
        assert (reading.name, bars.attrs, given.attrs) == ("asset", {}, {})
    assert list(load(given, columns=["mood"])["asset"].bars) == [*BARS, "mood"]


@pytest.mark.parametrize(
    "frame",
    [
        BARS.rename(columns=str.title),
        BARS[::-1],
        BARS.reset_index(),
        BARS.set_axis(BARS.index.strftime("%Y-%m-%d")),
        BARS.set_axis(BARS.index.date),
        BARS.to_period("D"),
        BARS.astype(object),
        BARS.convert_dtypes(),
        (BARS * [2, 2, 2, 2, 1]).assign(**{"Adj Close": BARS["close"]}),
        BARS.reindex(pd.date_range(BARS.index[0], BARS.index[-1])),
        pd.concat({"KO": BARS}, axis=1).swaplevel(axis=1),
        pd.concat({"KO": BARS}, axis=1).reset_index(),
        pd.concat({"KO": BARS}),
    ],
)
def test_untidy_frames_go_through_the_reader(frame):
    (asset,) = load(frame).values()
    assert_bars(asset.bars, BARS)


@pytest.mark.parametrize("value", [np.nan, np.inf, 0, -1])
@pytest.mark.parametrize("column", ["open", "close"])
def test_unusable_prices_name_the_bar(column, value):
    bars = BARS.copy()
    bars.loc["2024-01-10", column] = value
    with pytest.raises(DataError, match=f"KO at 2024-01-10 has .*{column}"):
        load({"KO": bars})


def test_a_frame_with_a_vendors_zeros_is_read_as_its_file_would_be():
    frame = BARS.copy()
    frame.iloc[:5, 0], frame.iloc[9] = 0, 0
    expected = BARS.drop(BARS.index[9])
    expected.iloc[:5, 0] = BARS["close"].iloc[:5]
    assert_bars(load(frame)["asset"].bars, expected)


def test_names_and_kinds_of_data(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        BARS.to_csv(tmp_path / folder / "KO.csv")
    first, second = tmp_path.glob("*/KO.csv")
    market = load([first, str(second), BARS["close"], BARS["close"].rename("PEP")])
    assert list(market) == ["KO", "KO_2", "asset", "PEP"] == [asset.reading.name for asset in market.values()]
    assert market["PEP"].bars["high"].tolist() == BARS["close"].tolist()
    assert "Orders fill at the next close" in market["PEP"].reading.notes[0]
    named = load({"x": first, "y": market["KO"], "z": read_bars(first)})
    assert [asset.reading.name for asset in named.values()] == ["x", "y", "z"]


@pytest.mark.parametrize("data", [None, 3, [], {}, np.ones(5), pd.DataFrame(), BARS[:0], pd.DataFrame({"a": ["x"]})])
def test_what_is_not_prices_is_refused(data):
    with pytest.raises(DataError):
        load(data)


def test_made_up_markets_stay_labelled():
    bars = BARS.copy()
    bars.attrs = {"name": "trend", "synthetic": True}
    assert load(bars)["trend"].reading.synthetic
    assert read_market(bars, interval="1w")["trend"].attrs["synthetic"]


def test_a_made_up_market_is_a_source():
    whole = read_bars("synthetic:trend")
    part = read_bars("synthetic:trend", start=whole.index[10])
    assert whole.attrs["synthetic"] and part.attrs["synthetic"]
    np.testing.assert_array_equal(part, whole[10:])


def test_reading_a_file_imports_no_heavy_library(tmp_path):
    BARS.to_csv(tmp_path / "a.csv")
    code = "import sys, btdqn; btdqn.read_bars(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.csv"], text=True).split()
    assert {"ccxt", "yfinance", "backtrader", "torch"}.isdisjoint(loaded)


@pytest.mark.parametrize(
    ("index", "size"),
    [
        (BARS.index, "1D"),
        (pd.date_range("2024-03-08", periods=4, tz="America/New_York"), "1D"),
        (pd.date_range("2024-01-01", periods=60, freq="4h")[np.arange(60) % 6 < 2], "4h"),
        (pd.date_range("2024-01-01", periods=9, freq="W"), "7D"),
        (pd.date_range("2024-01-01", periods=4, freq="BME", unit="s"), "30D"),
    ],
)
def test_bar_size(index, size):
    assert bar_size(index) == pd.Timedelta(size)


def test_align_keeps_shared_times_and_says_what_it_left_out():
    market, remarks = align({"A": BARS[:50], "B": BARS[5:].drop(BARS.index[20]) * 2})
    assert_bars(market["A"], BARS[5:50].drop(BARS.index[20]))
    assert_bars(market["B"], market["A"] * 2)
    of_a, of_b = remarks
    assert all(part in of_a for part in ("6 of A's 50", "5 before B starts (2024-01-09)", "1 where B", "2024-01-30"))
    assert "10 of B's 54" in of_b and "10 after A ends (2024-03-11)" in of_b


def test_align_matches_days_by_date_and_hours_by_instant():
    for first, second in [
        (BARS, BARS.tz_localize("Asia/Tokyo")),
        (HOURS, HOURS.tz_convert("Asia/Tokyo")),
        (BARS, BARS),
    ]:
        market, remarks = align({"A": first, "B": second})
        assert_bars(market["B"], first)
        assert remarks == []


@pytest.mark.parametrize(
    ("other", "message"),
    [(BARS, r"A 1h, B 1d.*--interval 1d"), (HOURS.tz_localize(None), "--tz"), (HOURS.shift(999, "h"), "in common")],
)
def test_align_refuses(other, message):
    with pytest.raises(DataError, match=message):
        align({"A": HOURS, "B": other})


def test_check_finds_gaps_repeats_stale_opens_and_splits():
    bars = BARS.assign(open=BARS["close"].shift().bfill(), high=BARS["high"] * 1.1, low=BARS["low"] * 0.9)
    bars.iloc[:40, :4] *= 4
    bars = bars.drop(bars.index[10:15])
    (report,) = json.loads(json.dumps(check(pd.concat([bars, bars[:2]]))))
    assert (report["bars"], report["bar_size"], report["repeats"], report["stale_opens"]) == (55, "1d", 2, 52)
    assert report["longest_gaps"] == [{"after": "2024-01-15", "before": "2024-01-23"}]
    assert [(split["time"], split["ratio"]) for split in report["possible_splits"]] == [("2024-02-27", "4-for-1")]
    assert len(report["warnings"]) == 3 and "close: close" in report["layout"]


def test_check_says_which_column_was_read_as_what(save):
    (report,) = check(save(["Datum;Symbol;Eröffnung;Schluss;Umsatz", "2024-01-02;SAP;10,5;11,5;900"]))
    assert report["read_as"] == {"time": "Datum", "ticker": "Symbol", "open": "Eröffnung", "close": "Schluss"}
    (report,) = check(save(BARS.to_csv(header=False)))
    assert report["read_as"] == {field: f"column {n}" for n, field in enumerate(["time", *BARS], 1)}


def test_check_takes_nights_and_weekends_as_usual():
    session = random_bars(1500, "h", tz="America/New_York", start="2024-02-01").between_time("10:00", "15:00")
    session = session[session.index.day_of_week < 5]
    assert [report["warnings"] for report in check(session, BARS, BARS[:1])] == [[], [], []]
    assert [report["gaps"] for report in check(session.drop(session.index[8]), HOURS.drop(HOURS.index[8]))] == [1, 1]


def test_check_finds_filled_gaps():
    filled = read_bars(BARS).resample("D").ffill()
    filled.loc[filled.index.day_of_week > 4, "volume"] = 0
    assert check(filled)[0]["frozen_bars"] == 24
