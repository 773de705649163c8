import json
import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import btdqn
from btdqn.cli import main
from tests.feeds.samples import random_bars
from tests.markets import BUSY, gappy
from tests.universes import eventful, long_table, trader_of

DATA, MANY = eventful(), eventful(assets=12)
OPTIONS = [word for name, value in BUSY.items() for word in ("--set", f"{name}={value}")]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def printed(*words):
    done = CliRunner().invoke(main, list(words), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.mark.parametrize("layout", ["long", "folder", "wide", "closes"])
def test_run_gives_the_same_result_from_each_layout(layout, tmp_path):
    data, settings = DATA, {"eligible": "member"}
    (path := tmp_path / "prices").mkdir()
    if layout == "folder":
        (path / "README.md").write_text("Not a price file")
        for name, bars in data.items():
            bars.to_csv(path / f"{name}.csv", index_label="date")
    elif layout == "long":
        long_table(data).sort_values(["symbol", "date"]).to_csv(path := path / "all.csv", index=False)
    elif layout == "wide":
        pd.concat(data, axis=1, sort=True).swaplevel(axis=1).to_csv(path := path / "all.csv")
    else:
        data, settings = {name: bars["close"] for name, bars in data.items()}, {}
        pd.DataFrame(data).to_csv(path := path / "all.csv", index_label="date")
    sets = [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]
    found = json.loads(printed("run", str(path), "--folds", "1", "--workers", "1", "--json", *OPTIONS, *sets))
    expected = btdqn.walk_forward(data, folds=1, workers=1, **BUSY, **settings).summary
    assert (found["task"], found["assets"]) == ("allocation", list(DATA))
    assert found["trades"]["trades"] >= 5
    for key in ("agent", "benchmark"):
        assert found[key]["final_value"] == pytest.approx(expected[key]["final_value"], rel=1e-6)
    (note,) = (note for note in found["notes"] if "universe" in note)
    assert all(part in note for part in ("6 assets", "320 bars", "1 starts late", "1 ends early", "1 lacks bars"))


@pytest.mark.parametrize("kind", ["csv", "parquet", "json"])
@pytest.mark.parametrize(
    ("yes", "no"), [(True, False), ("TRUE", "FALSE"), (" Yes", "no"), ("Y", "N"), ("WAHR", "FALSCH"), (True, None)]
)
def test_membership_may_be_written_in_words(kind, yes, no):
    table = long_table(DATA)
    table["member"] = table["member"].map({1: yes, 0: no})
    options = {"csv": {"index": False}, "json": {"orient": "records", "date_format": "iso"}}.get(kind, {})
    getattr(table, f"to_{kind}")(f"all.{kind}", **options)
    for name, bars in btdqn.read_market(f"all.{kind}", columns=["member"]).items():
        np.testing.assert_array_equal(bars["member"], DATA[name]["member"].replace(0, np.nan if no is None else 0))


@pytest.mark.parametrize(("column", "word"), [("member", "maybe"), ("volume", "yes")])
def test_other_words_and_words_for_prices_are_refused(column, word):
    table = long_table(DATA).astype(str)
    table.loc[7, column] = word
    table.to_csv("all.csv", index=False)
    with pytest.raises(btdqn.DataError, match=f"line 9: '{word}' under {column}"):
        btdqn.read_market("all.csv", columns=["member"])


def test_an_empty_cell_is_not_eligible_and_train_says_so_in_its_one_note():
    long_table(MANY).replace({"member": {0: None}}).to_csv("all.csv", index=False)
    note, wrote = printed(
        "train", "all.csv", "--out", "a.safetensors", "--set", "eligible=member", *OPTIONS
    ).splitlines()
    assert "305 bars where 'member' is empty" in note and "not eligible" in note
    assert "12 assets (S0, S10, S11 and others)" in wrote
    agent = trader_of(MANY, eligible="member")
    long_table(MANY).to_csv("zeros.csv", index=False)
    ends = [btdqn.simulate(agent, path).equity.iloc[-1] for path in ("all.csv", "zeros.csv")]
    assert ends[0] == ends[1]


def test_check_sums_up_many_assets():
    data = MANY | {"S7": MANY["S7"].copy()}
    data["S7"].iloc[100:, :4] /= 2
    long_table(data).to_csv("all.csv", index=False)
    lines = printed("check", "all.csv").splitlines()
    assert len(lines) == 6
    assert "3,563 in all, 105 to 320 for an asset" in lines[1]
    assert "1 starts late, 1 ends early, 1 lacks bars in between" in lines[4]
    assert "Jumps as in a split: S7 on 2015-05-21" in lines[5]
    assert len(json.loads(printed("check", "all.csv", "--json"))) == 12


def forty_ragged(layout, folder):
    """Each starts late and has a suspension of its own, written as a row of zeros."""
    data = {f"T{n}": random_bars(150, "B", "2020-01-01", seed=n)[n:].copy() for n in range(40)}
    for n, bars in enumerate(data.values()):
        bars.iloc[60 + n] = 0
    if layout == "folder":
        for name, bars in data.items():
            bars.to_csv(folder / f"{name}.csv")
        return folder
    wide = pd.concat(data, axis=1, sort=True).swaplevel(axis=1)
    {"long": pd.concat(data, names=["symbol"]), "wide": wide, "closes": wide["close"]}[layout].to_csv(
        folder / "all.csv"
    )
    return folder / "all.csv"


@pytest.mark.parametrize("layout", ["long", "folder", "wide", "closes"])
def test_forty_ragged_tickers_are_summed_up(layout, tmp_path):
    path = forty_ragged(layout, tmp_path)
    lines = printed("check", str(path)).splitlines()
    (note,) = (line for line in lines if "suspension" in line)
    assert "39 start late, 40 lack bars in between" in note and "39 more" in note
    assert len(lines) <= 6 and len(note) < 420


def test_forty_ragged_tickers_are_summed_up_for_any_task(tmp_path):
    market, quick = btdqn.read_market(forty_ragged("long", tmp_path)), {"episodes": 1, "updates": 1, "window": 20}
    assert len(btdqn.train(market, **quick).facts["notes"]) == 1
    read, cut = btdqn.train(market, task="rotation", features=["returns"], **quick).facts["notes"]
    assert read.count("suspension") == 1
    assert all(part in cut for part in ("79 of", "150 bars", "39 before T39 starts (2020-02-25)", "40 where one of"))


def test_rows_that_only_other_tickers_have_need_no_note():
    pd.concat(MANY, axis=1, sort=True).swaplevel(axis=1).to_csv("all.csv")
    assert [bars.attrs["notes"] for bars in btdqn.read_market("all.csv").values()] == [()] * 12


def test_forty_tickers_that_cannot_be_aligned_give_a_short_message():
    market = {f"T{n}": random_bars(30, start=pd.Timestamp("2020") + pd.Timedelta(days=n)) for n in range(40)}
    with pytest.raises(btdqn.DataError, match=r"in common \(T39: 2020-02-09 to 2020-03-09; T0: [^;]*\)"):
        btdqn.feeds.align(market)
    with pytest.raises(btdqn.DataError, match=r"bar sizes \(T39 1d, H 1h\)"):
        btdqn.feeds.align(market | {"H": random_bars(freq="h")})


def warnings(data):
    checks = btdqn.feeds.check(*(bars.rename_axis("date").reset_index().assign(symbol=n) for n, bars in data.items()))
    return [line for line in checks.summary if line.startswith("Warning")]


def test_check_says_why_assets_are_no_universe():
    assert "different bar sizes" in warnings(MANY | {"H": gappy(freq="h")})[0]


@pytest.mark.parametrize(("days", "gaps"), [(6, 0), (15, 1)])
def test_a_holiday_of_the_whole_exchange_is_no_gap(days, gaps):
    data = {name: bars.drop(DATA["S0"].index[60 : 60 + days], errors="ignore") for name, bars in MANY.items()}
    notes = btdqn.simulate(trader_of(data), data).summary["notes"]
    assert [sum("Gaps: 1." in line for line in lines) for lines in (warnings(data), notes)] == [gaps, gaps]


@pytest.mark.parametrize(("names", "every", "count"), [(["S7"], 3, 0), (["S7"], 1, 1), (list(MANY), 3, 1)])
def test_some_stale_opens_in_one_asset_of_many_are_no_cause_for_alarm(names, every, count):
    data = {name: bars.copy() for name, bars in MANY.items()}
    for bars in map(data.get, names):
        bars.iloc[1::every, 0] = bars["close"].to_numpy()[:-1:every]
        bars["high"], bars["low"] = bars.iloc[:, :4].max(axis=1), bars.iloc[:, :4].min(axis=1)
    assert sum("opens equal the close before" in line for line in warnings(data)) == count


def test_a_first_trade_after_a_filled_halt_is_no_split():
    bars = gappy()
    bars.iloc[:30] = [bars["open"].iloc[30] / 3] * 4 + [0]
    assert btdqn.feeds.check(bars)[0]["possible_splits"] == []


def test_a_large_folder_is_read_alike_on_several_cores(tmp_path, monkeypatch):
    def run(workers, jobs):
        """As another process would: each job and its outcome are pickled."""
        sent.extend(jobs)
        return [pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(job))())) for job in jobs]

    sent = []
    monkeypatch.setattr("btdqn.workers.Workers.run", run)
    monkeypatch.setattr("btdqn.feeds.sources._MANY_FILES", 8)
    for number in range(8):
        (tmp_path / f"S{number}.csv").write_text(f"date,close\n{2000 + bool(number) * 24}-01-02,{number + 1}\n")
    unpicklable = {"progress": lambda done, total: None, "clients": {"yahoo": lambda: None}}
    alone = btdqn.read_market(tmp_path, start="2024")
    together = btdqn.read_market(tmp_path, start="2024", parallel=True, **unpicklable)
    assert len(sent) == 8
    assert list(alone) == list(together) == [f"S{number}" for number in range(1, 8)]
    assert all(bars.equals(together[name]) and bars.attrs == together[name].attrs for name, bars in alone.items())
    for number in (6, 5):
        (tmp_path / f"S{number}.csv").write_text("date,close\n2024-01-02,-1\n")
    with pytest.raises(btdqn.DataError, match="S5") as refusal:
        btdqn.read_market(tmp_path, parallel=True)
    assert refusal.value.options == ("start", "end")
