"""What is too large gets one clear line, before the work."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import btdqn
from btdqn.cli import main
from btdqn.workers import Workers
from tests.markets import gappy

CLOSES = pd.DataFrame(
    100.0 + np.arange(2001) + np.arange(4)[:, None],
    pd.date_range("2024-01-01", periods=4, name="Date"),
    [f"X{n}" for n in range(2001)],
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gappy(0, 600).to_csv("A.csv", index_label="Date")


def refusal(line):
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    assert result.exit_code == 1
    return result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run synthetic:noise,bars=2000000,assets=50", "limit of 20,000,000 bars in all"),
        ("check synthetic:noise,bars=10,assets=1001", "from 1 to 1,000"),
        ("train A.csv --out a --set hidden=4096,4096,4096 --set members=64", "the networks"),
        ("train A.csv --out a --set batch=65536 --set members=64 --set hidden=512", "one batch"),
        ("tune A.csv --out study --trials 1000000000", "100,000"),
        (f"report {'x' * 300}", "is not a run"),
        (f"serve {'x' * 300}", "no folder"),
        ("backtest ~nobody-at-all/a A.csv", "Cannot read the agent"),
    ],
)
def test_the_command_refuses(line, message):
    assert message in refusal(line)


@pytest.mark.parametrize(
    "text",
    ["gamma = " + "[" * 5000 + "]" * 5000, f"gamma{'.a' * 5000} = 1", f"[gamma{'.a' * 5000}]"],
    ids=["lists", "keys", "tables"],
)
@pytest.mark.parametrize("line", ["run A.csv --config", "tune A.csv --out study --space"])
def test_deep_toml_is_refused(line, text):
    Path("deep.toml").write_text(text)
    assert refusal(f"{line} deep.toml").startswith("Error: deep.toml is ")


def test_a_count_of_trials_beyond_any_float_is_refused():
    assert "1,000,000,000 at most" in CliRunner().invoke(main, f"run A.csv --trials {10**400}").stderr


def test_a_synthetic_market_may_have_a_thousand_assets():
    assert len(btdqn.read_market("synthetic:noise,bars=3,assets=1000")) == 1000


@pytest.mark.parametrize("layout", ["closes", "named", "long", "keys"])
def test_a_file_of_too_many_assets_is_refused_unless_a_few_are_picked(layout):
    path = Path("many.json" if layout == "keys" else "many.csv")
    if layout == "keys":
        rows = {name: [{"date": str(day), "close": p} for day, p in CLOSES[name].items()] for name in CLOSES}
        path.write_text(json.dumps(rows))
    else:
        long = CLOSES.stack().rename_axis(["Date", "Ticker"]).rename("Close")
        {"closes": CLOSES, "named": CLOSES.add_suffix(".Close"), "long": long}[layout].to_csv(path)
    assert "2,001 assets, over the limit of 2,000" in refusal(f"check {path}")
    picked = btdqn.read_market(path, tickers="x7,X2000")
    assert {name: bars["close"].iloc[-1] for name, bars in picked.items()} == {"X7": 110, "X2000": 2103}


def test_no_more_workers_start_than_are_of_use():
    assert Workers(1_000_000).count <= max(8, os.cpu_count())


def test_running_out_of_memory_is_one_line(monkeypatch):
    monkeypatch.setattr(btdqn.feeds, "check", lambda *_: np.empty(2**60, "u1"))
    assert "The memory ran out" in refusal("check A.csv")
