import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import ccxt
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import btdqn
from btdqn import DownloadError, SettingsError, StorageError
from btdqn.cli import main
from btdqn.feeds import synthetic
from btdqn.studies.paper import paper, read_paper
from tests.feeds.fastclock import FastClock
from tests.feeds.standins import Exchange

SOURCE, HOUR = "binance:BTC/USDT", pd.Timedelta(hours=1)
QUICK = {"episodes": 4, "updates": 20, "members": 2, "window": 20, "min_evidence": None, "max_hold": 3}


def waves(seed):
    bars = next(iter(synthetic.read(f"synthetic:sine,bars=700,period=12,seed={seed}").values()))
    return pd.DataFrame(bars.to_numpy(), pd.date_range("2024-01-01", periods=700, freq="h", tz="UTC"), bars.columns)


BARS, OTHER = waves(0), waves(1)
TIMES = BARS.index
FIRST = 599  # the latest finished bar when the clock starts


@pytest.fixture(scope="module")
def agent():
    return btdqn.train({"BTC/USDT": BARS.iloc[:500]}, short=True, idle="never", **QUICK)


@pytest.fixture
def clock(monkeypatch):
    return FastClock(monkeypatch, TIMES[FIRST + 1] + HOUR / 3)


@pytest.fixture
def serve(monkeypatch, clock):
    with ExitStack() as stack:

        def serve(venue="binance", bars=BARS):
            exchange = stack.enter_context(Exchange(venue, bars))
            monkeypatch.setattr(ccxt, venue, exchange.client)
            return exchange

        yield serve


def assert_as_backtest(result, agent, market, last, first=FIRST, **costs):
    expected = btdqn.backtest(agent, market, start=TIMES[first], end=TIMES[last], **costs)
    assert len(expected.fills) >= 2
    assert list(result.equity.index) == list(expected.equity.index)
    assert result.fills[["time", "asset"]].to_numpy().tolist() == expected.fills[["time", "asset"]].to_numpy().tolist()
    for part in ("equity", "benchmark", "positions"):
        np.testing.assert_allclose(getattr(result, part), getattr(expected, part), rtol=1e-10)
    amounts = ["size", "price", "fee"]
    np.testing.assert_allclose(result.fills[amounts], expected.fills[amounts], rtol=1e-10)
    assert result.trades["profit"].sum() == pytest.approx(result.equity.iloc[-1] - result.equity.iloc[0])


def run_until_killed(agent, folder):
    """In a process of its own: trade through an outage, and die with an order that is placed but not filled."""

    def tell(decision):
        print(decision.line(True), flush=True)
        if decision.orders and pd.Timestamp(decision.time) >= TIMES[610]:
            os.kill(os.getpid(), signal.SIGKILL)

    clock = FastClock(pytest.MonkeyPatch(), TIMES[FIRST + 1] + HOUR / 3)
    with Exchange("binance", BARS) as exchange:
        clock.at[TIMES[603] + HOUR / 2] = lambda: setattr(exchange, "down", 503)
        clock.at[TIMES[608] + HOUR / 2] = lambda: setattr(exchange, "down", None)
        paper(agent, SOURCE, folder, slippage=0.0005, on_decision=tell, clients={"binance": exchange.client()})


def test_trades_equal_a_backtests_through_an_outage_a_kill_and_a_restart(agent, clock, serve, tmp_path):
    agent.save(file := tmp_path / "agent.safetensors")
    folder = tmp_path / "run"
    code = "import sys; from tests.studies.test_paper import run_until_killed; run_until_killed(*sys.argv[1:])"
    child = subprocess.run(
        [sys.executable, "-c", code, file, folder], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert child.returncode == -signal.SIGKILL, child.stderr
    assert "cannot be reached" in child.stderr
    told = [json.loads(line) for line in child.stdout.splitlines()]
    assert [decision["late"] for decision in told[:11]] == [True] + [False] * 3 + [True] * 5 + [False] * 2

    saved = btdqn.load_run(folder)
    assert saved.summary["engine"] == "paper"
    assert saved.equity.tolist() == [decision["equity"] for decision in told]
    assert CliRunner().invoke(main, ["report", str(folder)]).exit_code == 0

    with (folder / "journal.jsonl").open("a") as journal:
        journal.write('{"time": 17')  # as a kill in the middle of a write leaves it
    revised = BARS.copy()
    revised.iloc[:605] *= 1.01  # the past is taken from the journal, whatever the exchange says of it now
    serve(bars=revised)
    clock.now = TIMES[635] + HOUR / 3
    result = paper(file, SOURCE, folder, until=TIMES[638], on_decision=lambda d: told.append(json.loads(d.line(True))))

    assert [pd.Timestamp(decision["time"]) for decision in told] == list(TIMES[FIRST:639])
    assert sum(len(decision["fills"]) for decision in told) == len(result.fills)
    assert_as_backtest(btdqn.load_run(folder), agent, {"BTC/USDT": BARS}, 638, slippage=0.0005)
    assert result.summary["simulator_gap"] < 1e-9
    assert any("made late" in note for note in result.summary["notes"])


@pytest.mark.parametrize("task", ["pairs", "rotation", "portfolio"])
def test_every_task_resumes_to_a_backtests_trades(task, clock, serve, tmp_path):
    market = {"binance:BTC/USDT": BARS, "kraken:BTC/USDT": OTHER.drop(TIMES[[590, 615]])}
    agent = btdqn.train({name: bars.iloc[:500] for name, bars in market.items()}, task=task, **QUICK)
    serve(), serve("kraken", market["kraken:BTC/USDT"])
    clock.step = 12 * HOUR
    paper(agent, list(market)[::-1], tmp_path, until=TIMES[610])
    result = paper(agent, list(market), tmp_path, until=TIMES[640])
    assert_as_backtest(result, agent, market, 640)
    assert any("left out: 1." in note for note in result.summary["notes"])


def test_an_agent_of_another_asset_is_refitted_as_in_a_backtest(clock, serve, tmp_path):
    agent = btdqn.train({"ETH": OTHER.iloc[:500] * 7}, features=["trend", "close"], short=True, refit_bars=50, **QUICK)
    serve()
    clock.step = 40 * HOUR
    result = paper(agent, SOURCE, tmp_path, until=TIMES[630])
    assert_as_backtest(result, agent, {"BTC/USDT": BARS}, 630)
    assert result.summary["simulator_gap"] < 1e-9


def test_it_waits_for_a_bar_that_the_agent_has_not_seen(agent, serve, tmp_path, caplog):
    serve()
    result = paper(agent.having_seen(TIMES[0].value, TIMES[FIRST].value), SOURCE, tmp_path, until=TIMES[FIRST + 1])
    assert list(result.equity.index) == [TIMES[FIRST + 1]]
    assert "has seen the latest bar" in caplog.text


def test_with_too_little_history_it_warms_up_on_live_bars(agent, clock, serve, tmp_path, caplog):
    serve(bars=BARS.iloc[590:])
    clock.step = 30 * HOUR
    with pytest.raises(btdqn.DataError, match="warm up"):
        paper(agent, SOURCE, tmp_path, until=TIMES[601])
    result = paper(agent, SOURCE, tmp_path, until=TIMES[640])
    assert_as_backtest(result, agent, {"BTC/USDT": BARS.iloc[590:]}, 640, first=589 + agent.warm_up())
    assert "too little history" in caplog.text


def test_the_command_prints_each_decision_and_ctrl_c_keeps_the_run(agent, clock, serve, tmp_path):
    def press_ctrl_c():
        raise KeyboardInterrupt

    serve()
    agent.save(file := tmp_path / "agent.safetensors")
    clock.at[TIMES[603] + HOUR / 2] = press_ctrl_c
    done = CliRunner().invoke(main, ["paper", str(file), SOURCE, "--out", str(tmp_path / "run"), "--cash", "500"])
    assert done.exit_code == 0, done.output
    assert [line[:16] for line in done.stdout.splitlines()] == [f"{time:%Y-%m-%d %H:%M}" for time in TIMES[FIRST:603]]
    assert "equity 500.00" in done.stdout
    assert len(btdqn.load_run(tmp_path / "run").equity) == len(read_paper(tmp_path / "run").equity) == 4


def test_a_folder_takes_one_process_and_the_terms_that_it_began_with(agent, serve, tmp_path):
    def intrude(decision):
        with pytest.raises(StorageError, match="Another btdqn"):
            paper(agent, SOURCE, tmp_path)
        intruded.append(decision)

    serve()
    intruded = []
    with pytest.raises(DownloadError):
        paper(agent, "binance:BTC/USD", tmp_path)  # which binds the folder to nothing
    paper(agent, SOURCE, tmp_path, until=TIMES[FIRST], on_decision=intrude)
    assert len(intruded) == 1
    with pytest.raises(SettingsError, match=r"fee was 0\.001 and is now 0\.002"):
        paper(agent, SOURCE, tmp_path, fee=0.002)
    with pytest.raises(SettingsError, match="sources was"):
        paper(agent, "kraken:BTC/USDT", tmp_path)
    with pytest.raises(SettingsError, match="another agent"):
        paper(replace(agent, unit=2 * agent.unit), SOURCE, tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 4', '"format": 99', "Upgrade btdqn"),
        ('"equity": 10000.0', '"equity": 10001.0', "The last line of"),
        ('"bars": {', '"bars": {{', "Line 2 of"),
    ],
)
def test_a_journal_that_cannot_be_trusted_is_refused_and_left_alone(agent, serve, tmp_path, old, new, message):
    serve()
    paper(agent, SOURCE, tmp_path, until=TIMES[FIRST])
    journal = tmp_path / "journal.jsonl"
    journal.write_text(text := journal.read_text().replace(old, new, 1))
    with pytest.raises(StorageError, match=message):
        paper(agent, SOURCE, tmp_path, until=TIMES[FIRST])
    assert journal.read_text() == text


def test_bad_input(agent, serve, tmp_path):
    serve()
    with pytest.raises(SettingsError, match="one source for each"):
        paper(agent, [SOURCE, "kraken:BTC/USDT"], tmp_path)
    with pytest.raises(SettingsError, match="before the first decision"):
        paper(agent, SOURCE, tmp_path, until="2024-01-02")
    with pytest.raises(SettingsError, match="fee must be"):
        paper(agent, SOURCE, tmp_path, fee=1)
    with pytest.raises(SettingsError, match="reads mood"):
        paper(replace(agent, settings=agent.settings.updated(columns="mood")), SOURCE, tmp_path)
    (tmp_path / "summary.json").write_text("{}")
    with pytest.raises(StorageError, match="not a paper run"):
        paper(agent, SOURCE, tmp_path)
