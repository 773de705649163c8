"""Retraining on a calendar, in a walk-forward and in a paper run on a file that grows."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import btdqn
from btdqn import DataError, SettingsError
from btdqn.cli import main
from btdqn.studies.paper import read_paper
from tests.feeds.fastclock import FastClock
from tests.markets import BUSY, TASKS, busy_agent, gappy, head, market, signalled
from tests.universes import eventful

QUICK = BUSY | {"screening": None, "max_hold": 4}
BARS = signalled(bars=260).set_axis(pd.bdate_range("2024-01-01", periods=260, name="date"))
FIRST = 222  # a Wednesday


def assert_same(result, expected):
    assert len(expected.fills) >= 5
    assert result.equity.index.equals(expected.equity.index)
    np.testing.assert_allclose([result.equity, result.benchmark], [expected.equity, expected.benchmark], rtol=1e-9)
    np.testing.assert_allclose(result.positions.sort_index(axis=1), expected.positions, rtol=1e-9)
    assert len(result.fills) == len(expected.fills)


def cron_until_killed(folder):
    """In a process of its own: die on the first of the bars that it catches up on."""
    folder = Path(folder)
    btdqn.paper(
        folder / "run",
        folder / "A.csv",
        folder / "run",
        once=True,
        on_decision=lambda _: os.kill(os.getpid(), signal.SIGKILL),
    )


def test_thirty_cron_runs_with_a_weekly_retrain_and_a_kill_equal_a_walk_forward(tmp_path):
    settings, file, run = QUICK | {"columns": "signal", "short": True}, tmp_path / "A.csv", tmp_path / "run"
    btdqn.train({"A": BARS[:FIRST]}, **settings).save(agent := tmp_path / "agent.safetensors")
    printed = []
    for day in range(FIRST, FIRST + 30):
        BARS[: day + 1].to_csv(file)
        if day == FIRST + 8:  # a Monday, on which the job does not run
            continue
        if day == FIRST + 9:
            code = (
                f"from tests.studies.test_track_record import cron_until_killed; cron_until_killed({str(tmp_path)!r})"
            )
            child = subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], capture_output=True)
            assert child.returncode == -signal.SIGKILL, child.stderr
            continue
        words = ["paper", str(agent), str(file), "--out", str(run), "--once", "--retrain", "weekly", "--json"]
        printed += CliRunner().invoke(main, words, catch_exceptions=False).stdout.splitlines()

    walked = btdqn.walk_forward(
        {"A": BARS[: FIRST + 30]}, retrain="weekly", test_from=BARS.index[FIRST], workers=1, **settings
    )
    assert_same(btdqn.load_run(run), walked)
    assert len(printed) == 29
    assert all(json.loads(line)["reasons"] for line in printed)
    kept = read_paper(run).schedule
    assert list(kept) == list(walked.schedule) == [BARS.index[FIRST], *BARS.index[FIRST + 3 : FIRST + 30 : 5]]
    assert len({agent.seen for agent in kept.values()}) == len(list((run / "agents").iterdir())) == 7
    assert_same(btdqn.backtest(kept, file), walked)
    assert "no new bar since" in CliRunner().invoke(main, words).stderr


@pytest.mark.parametrize("task", ["pairs", "rotation", "portfolio", "allocation"])
def test_every_task_keeps_a_track_record(task, tmp_path):
    data = eventful() if task == "allocation" else market(TASKS[task])
    settings = QUICK | {"task": task} | ({"eligible": "member", "short": True} if task == "allocation" else {})
    times = gappy().index

    def up_to(row):
        return {name: bars[: times[row]] for name, bars in data.items() if bars.index[0] <= times[row]}

    agent = btdqn.train(up_to(219), **settings)
    for row in (220, 221, 226, 230, 255):
        result = btdqn.paper(agent, up_to(row), tmp_path, once=True, retrain="monthly", continuing=True)
    walked = btdqn.walk_forward(
        up_to(255), retrain="monthly", test_from=times[220], continuing=True, workers=1, **settings
    )
    assert len(walked.schedule) == 2
    assert_same(result, walked)
    assert result.summary["simulator_gap"] < 1e-9


def test_a_split_that_rewrites_the_history_changes_the_units_and_not_the_record(tmp_path):
    bars = gappy()
    agent, split = busy_agent(bars, min_evidence=100), bars.assign(**(bars.iloc[:, :4] / 4))
    for data in (bars[:201], bars[:230], split[:240], split[:250]):
        result = btdqn.paper(agent, data, tmp_path, once=True)
    expected = btdqn.backtest(agent, split[:250])
    for part in ("equity", "benchmark", "positions"):
        np.testing.assert_allclose(getattr(result, part), getattr(expected, part), rtol=1e-9)
    assert result.fills["price"].tolist() == pytest.approx(expected.fills["price"].tolist())


def test_resuming_reads_only_the_end_of_the_journal(tmp_path):
    agent = busy_agent(bars := gappy())
    btdqn.paper(agent, bars[:201], tmp_path, once=True)
    btdqn.paper(agent, bars[:399], tmp_path, once=True)
    lines = (journal := tmp_path / "journal.jsonl").read_text().splitlines(keepends=True)
    journal.write_text("".join([lines[0], "not read until the report is made\n", *lines[2:]]))
    with pytest.raises(btdqn.StorageError, match="Line 2 of"):
        btdqn.paper(agent, bars, tmp_path, once=True)
    assert "2016-07-13" in journal.read_text().splitlines()[-1]


def test_without_once_it_reads_a_file_again_as_it_grows(tmp_path, monkeypatch):
    bars, file = gappy().rename_axis("date"), tmp_path / "A.csv"
    agent, clock = (
        busy_agent({"A": bars}, short=True, idle="never", max_hold=2),
        FastClock(monkeypatch, bars.index[199] + pd.Timedelta(hours=22), "24h"),
    )
    bars[:200].to_csv(file)
    for row in range(200, 225):
        clock.at[bars.index[row] + pd.Timedelta(hours=21)] = lambda row=row: bars[: row + 1].to_csv(file)
    clock.at[bars.index[205] + pd.Timedelta(hours=21)] = lambda: file.write_text("")
    assert btdqn.paper(agent, file, tmp_path / "run", once=True) is None
    said = []
    result = btdqn.paper(agent, file, tmp_path / "run", until=bars.index[220], on_decision=said.append)
    assert_same(result, btdqn.backtest(agent, bars[:221]))
    assert [row for row, decision in enumerate(said, 200) if decision.late] == [205]
    assert time.time() < bars.index[222].timestamp()


def test_a_source_that_no_longer_fits_the_run_is_refused(tmp_path):
    data = market(4)
    agent = busy_agent(data, min_evidence=100)
    btdqn.paper(agent, head(data, 201), tmp_path, once=True)
    for source, options, message in (
        ({name: bars[205:] for name, bars in data.items()}, {}, "lacks the run's last bar"),
        ({name: data[name] for name in "ABC"}, {}, "holds or has ordered D"),
        (data, {"retrain": "weekly"}, 'retrain was null and is now "weekly"'),
    ):
        with pytest.raises(btdqn.BtdqnError, match=message):
            btdqn.paper(agent, source, tmp_path, once=True, **options)


def test_as_many_folds_are_made_as_were_asked_for():
    assert len(btdqn.walk_forward(gappy(), folds=20, workers=1, **BUSY).summary["folds"]) == 20
    with pytest.raises(SettingsError, match="Did you mean 'weekly'"):
        btdqn.walk_forward(BARS, retrain="week")
    with pytest.raises(SettingsError, match="folds and retrain"):
        btdqn.walk_forward(BARS, retrain="weekly", folds=3)
    with pytest.raises(SettingsError, match="1,500 folds, over the limit"):
        btdqn.walk_forward(gappy(bars=3000), retrain="daily")


def test_a_backtest_takes_a_schedule_and_minds_what_each_agent_has_seen():
    bars = gappy()
    early, late, times = busy_agent(bars), busy_agent(bars, 300, seed=1), bars.index
    result = btdqn.backtest({times[100]: early, str(times[300].date()): late}, bars)
    assert list(result.schedule) == [times[200], times[300]]
    assert result.equity[:101].equals(btdqn.backtest(early, bars).equity[:101])
    assert not result.equity.equals(btdqn.backtest(early, bars).equity)
    with pytest.raises(SettingsError, match="starts on 2015-12-17 has seen the bars up to 2016-02-24"):
        btdqn.backtest({times[200]: early, times[250]: late}, bars)
    assert btdqn.simulate({times[200]: early, times[250]: late}, bars, in_sample=True).verdict is None
    with pytest.raises(DataError, match="Too few bars"):
        btdqn.backtest({"2030": early}, bars)


def test_bars_wait_for_a_watched_series_and_for_a_split_to_be_adjusted(tmp_path):
    bars, index = gappy(), gappy(5)["close"].rename("index")
    agent = busy_agent(btdqn.read_bars(bars, watch=index))
    for days in (201, 204, 205):
        result = btdqn.paper(agent, bars[:days], tmp_path, once=True, watch=index[:201])
    assert len(result.equity) == 2  # one value may be missing for a holiday
    split = pd.concat([bars[:210], bars[210:215] / 4])
    with pytest.raises(DataError, match="split"):
        btdqn.paper(agent, split, tmp_path, once=True, watch=index)
    assert len(read_paper(tmp_path).equity) == 2
