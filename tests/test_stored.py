"""What users stored with a release opens whole, and the names that its manual shows still work."""

import json
import pkgutil
import re
import shutil
from pathlib import Path

import ccxt
import pandas as pd
import pytest

import btdqn
from btdqn.studies.paper import read_paper
from tests.feeds.fastclock import FastClock
from tests.feeds.standins import Exchange

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests" / "stored" / "0.1.0"
SAMPLES = {
    version: json.loads((STORED.with_name(version) / "expected.json").read_text())
    for version in ("0.1.0", "format-2", "format-3", "format-4")
}
EXPECTED = SAMPLES["0.1.0"]
SECOND = STORED.with_name("31b4f98")
RELEASED = json.loads((SECOND / "expected.json").read_text())


@pytest.mark.parametrize("engine", ["backtest", "simulate"])
@pytest.mark.parametrize(("version", "name"), [(v, name) for v in SAMPLES for name in SAMPLES[v]["agents"]])
def test_a_stored_agent_ends_at_its_stated_value(version, name, engine):
    expected, file = SAMPLES[version]["agents"][name], STORED.with_name(version) / "agents" / f"{name}.safetensors"
    market = btdqn.read_market(*(STORED / f"{asset}.csv" for asset in expected["assets"]))
    watch = expected.get("watch") and STORED / expected["watch"]
    result = getattr(btdqn, engine)(file, market, fee=0.001, slippage=0, watch=watch)
    assert result.equity.iloc[-1] == pytest.approx(expected["final_value"], rel=1e-9)
    assert len(result.fills) == expected["fills"]


@pytest.mark.parametrize("engine", ["backtest", "simulate"])
@pytest.mark.parametrize("name", RELEASED["agents"])
def test_an_agent_of_the_second_release_ends_at_its_stated_value(name, engine):
    expected = RELEASED["agents"][name]
    market = [SECOND / "prices" / f"{asset}.csv" for asset in expected["assets"]]
    result = getattr(btdqn, engine)(SECOND / "agents" / f"{name}.safetensors", market, fee=0.001, slippage=0)
    assert result.equity.iloc[-1] == pytest.approx(expected["final_value"], rel=1e-9)
    assert len(result.fills) == expected["fills"]


def test_the_run_and_the_study_of_the_second_release_open(tmp_path):
    run = btdqn.load_run(SECOND / "run")
    assert run.summary["agent"]["total_return"] == RELEASED["run"]
    assert run.trades["reasons"].tolist() == pd.read_csv(SECOND / "run" / "trades.csv")["reasons"].fillna("").tolist()
    assert btdqn.write_report(run, tmp_path / "report.html").exists()
    assert btdqn.load_run(SECOND / "study").summary["tuning"]["table"]


def test_an_allocations_paper_run_of_the_second_release_goes_on_as_a_backtest_does(tmp_path):
    folder = shutil.copytree(SECOND / "paper", tmp_path / "paper")
    before = read_paper(folder)
    assert (before.equity.iloc[-1], len(before.equity)) == (RELEASED["paper"]["final_value"], 21)
    market = {name: bars[:"2021-10"] for name, bars in btdqn.read_market(SECOND / "prices").items()}
    result = btdqn.paper(folder, market, folder, once=True)
    assert result.equity[:21].tolist() == before.equity.tolist()
    expected = btdqn.simulate(before.agent, market, start=before.equity.index[0])
    assert result.equity.tolist() == pytest.approx(expected.equity.tolist(), rel=1e-9)


@pytest.mark.parametrize("folder", ["run", "study", "paper"])
def test_a_stored_run_loads_and_its_report_is_rebuilt(folder, tmp_path):
    result = btdqn.load_run(STORED / folder)
    assert result.equity.iloc[-1] == pytest.approx(result.summary["agent"]["final_value"])
    assert result.trades["profit"].tolist() == pytest.approx(pd.read_csv(STORED / folder / "trades.csv")["profit"])
    assert result.agent.settings.task == "single"
    assert "Sharpe ratio" in btdqn.write_report(result, tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_stored_run_keeps_its_return():
    assert btdqn.load_run(STORED / "run").summary["agent"]["total_return"] == EXPECTED["run"]


def test_a_stored_study_resumes(tmp_path):
    folder = shutil.copytree(STORED / "study", tmp_path / "study")
    before = btdqn.load_run(folder).summary["tuning"]["table"]
    table = btdqn.tune(STORED / "A.csv", folder, trials=4, workers=1).summary["tuning"]["table"]
    assert (table[:3], len(table)) == (before, 4)


def test_a_stored_study_of_format_2_resumes(tmp_path):
    folder = shutil.copytree(STORED.with_name("format-2") / "study", tmp_path / "study")
    options = {"workers": 1, "members": 2, "episodes": 4, "updates": 10}
    tables = [btdqn.tune(STORED / "A.csv", folder, trials=n, **options).summary["tuning"]["table"] for n in (1, 4)]
    assert [len(table) for table in tables] == [3, 4]


@pytest.mark.parametrize("version", SAMPLES)
def test_a_stored_journal_loads(version):
    result, expected = read_paper(STORED.with_name(version) / "paper"), SAMPLES[version]["paper"]
    assert result.equity.iloc[-1] == expected["final_value"]
    assert len(result.fills) == expected["fills"]


@pytest.mark.parametrize("version", SAMPLES)
def test_a_stored_paper_run_goes_on(version, tmp_path, monkeypatch):
    folder = shutil.copytree(STORED.with_name(version) / "paper", tmp_path / "paper")
    bars = btdqn.read_bars(STORED / "A.csv")
    before = read_paper(folder).equity
    until = before.index[-1] + pd.Timedelta(hours=5)
    FastClock(monkeypatch, until + pd.Timedelta(minutes=80))
    with Exchange("binance", bars) as exchange:
        clients = {"binance": exchange.client()}
        result = btdqn.paper(folder / "agent.safetensors", "binance:BTC/USDT", folder, until=until, clients=clients)
    assert result.equity.iloc[:-5].tolist() == before.tolist()
    assert result.summary["simulator_gap"] < 1e-9


def test_a_stored_run_of_format_3_keeps_its_reasons():
    result = btdqn.load_run(folder := STORED.with_name("format-3") / "paper")
    assert result.trades["reasons"].tolist() == pd.read_csv(folder / "trades.csv")["reasons"].tolist() != []
    assert len(result.inputs) == 6


def test_a_stored_run_of_format_4_keeps_the_cost_of_each_fill():
    result = btdqn.load_run(STORED.with_name("format-4") / "paper")
    slipped = result.fills["price"] - result.bars["BTC/USDT"]["open"][result.fills["time"]].to_numpy()
    assert len(result.fills) == SAMPLES["format-4"]["paper"]["fills"]
    assert result.fills["cost"].tolist() == pytest.approx(result.fills["fee"] + result.fills["size"] * slipped)


def test_a_stored_cache_is_used(tmp_path, monkeypatch):
    monkeypatch.setenv("BTDQN_CACHE", str(shutil.copytree(STORED / "cache", tmp_path / "cache")))
    with Exchange("binance", btdqn.read_bars(STORED / "A.csv")) as exchange:
        monkeypatch.setattr(ccxt, "binance", exchange.client)
        bars = btdqn.feeds.fetch("binance:BTC/USDT", interval="1h", start="2024-01-01", end="2024-01-20")
    assert (len(bars), bars["close"].iloc[-1]) == (EXPECTED["cache"]["bars"], EXPECTED["cache"]["last_close"])
    assert exchange.asked == []


def test_every_name_in_the_manual_can_be_imported():
    manual = "".join(page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    names = set(re.findall(r"(?<![\w/])btdqn(?:\.[A-Za-z_]+)+", manual))
    names |= {".".join(parts) for parts in re.findall(r"from (btdqn[\w.]*) import (\w+)", manual)}
    released = {"btdqn.feeds.live.live_feeds", "btdqn.studies.cluster.connect", "btdqn.studies.paper.read_paper"}
    assert released < names
    assert all(pkgutil.resolve_name(name) for name in names)
