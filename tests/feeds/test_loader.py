"""The one loader, its record, and the record's way through a user's frame."""

import json
from functools import partial

import backtrader as bt
import pandas as pd
import pytest

from btdqn import BtdqnError, DataError
from btdqn.feeds import check, read_bars, read_market
from btdqn.feeds.loader import Asset, Reading, load, makes_columns, named_columns
from btdqn.feeds.record import asset_of, frame_of
from tests.feeds.samples import COLUMNS, assert_bars, random_bars

BARS = random_bars(60, "B").assign(mood=1.0, unused=2.0)
TOKYO = random_bars(48, "h", tz="Asia/Tokyo")
VIX = random_bars(60, "B", seed=1)["close"].rename("VIX")
FULL = Reading(
    name="KO",
    notes=("A note.",),
    read_as={"close": "Schluss"},
    repeats=2,
    trusted=("mood",),
    added=("mood",),
    synthetic=True,
    unfinished="2024-03-25 00:00:00",
    outdated=("It ends early.", "2024-03-22 00:00:00"),
    outage="It is down.",
)


def spread(bars):
    return bars["high"] - bars["low"]


def test_needed_columns_come_from_the_data_or_are_made():
    (asset,) = load(BARS, needed=["spread", "VIX", "Mood"], columns=[spread], watch=VIX).values()
    assert list(asset.bars) == [*COLUMNS, "Mood", "VIX", "VIX_change", "spread"]
    assert asset.reading.added == ("VIX", "VIX_change", "spread")
    assert asset.bars.attrs == {}
    for name in ("VIX", "spread_5"):
        with pytest.raises(DataError, match=f"no column '{name}'"):
            load(BARS, needed=[name], columns=[spread])


@pytest.mark.parametrize("options", [{}, {"parallel": True, "adjust": True, "tz": None}, {"trust": "2024-01-02"}])
def test_options_that_change_no_bar_leave_the_index_alone(options):
    assert_bars(load(TOKYO, **options)["asset"].bars, TOKYO)


def test_users_get_times_in_utc_even_from_a_clean_frame():
    assert_bars(read_bars(TOKYO), TOKYO.tz_convert("UTC"))


@pytest.mark.parametrize("data", [TOKYO, [TOKYO], {"KO": TOKYO}, load(TOKYO)])
def test_reading_options_apply_to_frames(data):
    (asset,) = load(data, interval="1d").values()
    assert_bars(asset.bars, read_bars(TOKYO, interval="1d"))
    assert len(asset.bars) == 2


def test_its_own_output_is_taken_as_it_is():
    assets = load({"KO": BARS, "PEP": BARS}, columns=["mood", spread], trust="spread")
    for again in (load(assets), load(assets, needed=["spread", "mood"]), load(list(assets.values()))):
        assert list(again) == ["KO", "PEP"]
        assert all(again[name].bars is bars and again[name].reading == read for name, (bars, read) in assets.items())
    with pytest.raises(DataError, match="no column 'unused'"):
        load(assets, needed=["unused"])


def test_the_whole_record_survives_a_users_slicing_and_parquet(tmp_path):
    frame = frame_of(Asset(BARS[[*COLUMNS, "mood"]], FULL))
    frame.to_parquet(tmp_path / "bars.parquet")
    for back in (frame[:"2024-02"].copy(), pd.read_parquet(tmp_path / "bars.parquet")):
        bars, reading = load(back)["KO"]
        assert reading == FULL
        assert (list(bars), bars.attrs) == ([*COLUMNS, "mood"], {})
    assert frame.attrs["name"] == "KO"


def test_reading_again_keeps_what_was_found_before():
    first = read_bars(BARS, columns=[spread], watch=VIX, trust="2024-01-10,Spread")
    bars, reading = load(first, start="2024-02", trust="VIX")["asset"]
    assert list(bars) == [*COLUMNS, "VIX", "VIX_change", "spread"]
    assert reading.trusted == ("2024-01-10", "spread", "vix")
    assert load(first.drop(columns="spread"))["asset"].reading.added == ("VIX", "VIX_change")
    assert load(first, columns=[spread], watch=VIX)["asset"].reading.added == ("VIX", "VIX_change", "spread")


def test_a_function_sees_the_assets_name():
    market = read_market(*load({"KO": BARS, "PEP": BARS}).values(), columns={"size": name_length})
    assert [bars["size"].iloc[0] for bars in market.values()] == [2, 3]


def name_length(bars):
    return [len(bars.attrs["name"])] * len(bars)


def test_attrs_from_elsewhere_do_no_harm():
    frame = BARS.copy()
    frame.attrs = {"name": 7203, "notes": "From my vendor", "added": 5, "source": object()}
    assert asset_of(frame).reading == Reading("7203")


@pytest.mark.parametrize(
    ("columns", "named", "makes"),
    [
        (None, (), False),
        ("mood, rsi(7)", ("mood", "rsi(7)"), False),
        (spread, (), True),
        ({"own": spread}, (), True),
        (["mood", partial(bt.ind.RSI, period=7)], ("mood",), True),
    ],
)
def test_what_a_columns_argument_holds(columns, named, makes):
    assert (named_columns(columns), makes_columns(columns)) == (named, makes)


@pytest.mark.parametrize(
    ("text", "options", "named"),
    [
        ("date,close\n01/02/2024,1", {}, ("dayfirst",)),
        ('date,close\n2024-01-02,"1,234"', {}, ("decimal",)),
        ("close\n1\n2", {}, ("start", "interval")),
        ("date,close\n2024-01-02,1", {"start": "2025"}, ("start", "end")),
        ("date,close\n2024-01-02,1", {"tz": "Mars"}, ("tz",)),
        ("date,close\n2024-01-02,1", {"tickers": "KO"}, ("tickers",)),
        ("date,close\n2024-01-02,1", {"trust": "mood"}, ("trust",)),
        ("date,close\n2024-01-02,1", {"columns": "VIX"}, ("watch", "delay", "columns")),
        ("date,close,adj close\n2024-01-02,1,-1", {}, ("adjust",)),
    ],
)
def test_a_refusal_carries_the_options_that_mend_it(save, text, options, named):
    with pytest.raises(BtdqnError) as refusal:
        load(save(text), **options)
    assert refusal.value.options == named
    assert all(f"({name}=" in str(refusal.value) for name in named)


def test_a_note_that_names_an_option_is_plain_text():
    (report,) = check(random_bars(start="2024-01-02 19:20"))
    (note,) = report["notes"]
    assert "--names (names=)" in note
    assert "\\u00" not in json.dumps(report)
