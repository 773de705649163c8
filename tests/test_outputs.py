"""Each command replaces only what the same kind of command wrote, and a run's folder changes all at once."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import ccxt
import pytest
from click.testing import CliRunner

import btdqn
from btdqn import StorageError
from btdqn.cli import main
from btdqn.rl_core.dqn.learner import Learner
from tests.feeds.standins import Exchange
from tests.reports.made import scripted

STORED = Path(__file__).parent / "stored" / "0.1.0"
QUICK = "--set updates=2 --set episodes=2"
FETCH = "fetch binance:BTC/USDT --interval 1h --start 2024-01-01"
MINE = b"time,open,high,low,close,volume\n2024-01-01 00:00:00+00:00,1.0,1.0,1.0,1.0,1.0\n"
# None of their inputs exists, so a refusal of --out shows that it came first.
WRITERS = {
    "run": "run none.csv",
    "backtest": "backtest none none.csv",
    "study": "tune none.csv",
    "paper": "paper none binance:BTC/USDT",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A run, a study and a paper run as 0.1.0 wrote them, prices and an agent."""
    for name in ("run", "study", "paper"):
        shutil.copytree(STORED / name, tmp_path / name)
    shutil.copy(STORED / "A.csv", tmp_path)
    shutil.copy(STORED / "agents" / "single.safetensors", tmp_path / "a.safetensors")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BTDQN_CACHE", str(tmp_path / "cache"))
    return tmp_path


@pytest.fixture
def exchange(monkeypatch):
    with Exchange("binance", btdqn.read_bars(STORED / "A.csv")) as exchange:
        monkeypatch.setattr(ccxt, "binance", exchange.client)
        yield exchange


def contents(folder="."):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def call(line, code=0):
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def refused(line):
    """The message. Nothing was changed, and nothing left behind."""
    before, result = contents(), call(line, code=1)
    assert contents() == before
    return result.stderr


def with_agent(bars=60, unit=1.0):
    result = scripted(bars)
    result.agent = replace(btdqn.Agent.load("a.safetensors"), unit=unit)
    return result


@pytest.mark.parametrize("name", ["equity.csv", "trades.csv", "report.html", "summary.json", "bars.parquet"])
def test_a_users_file_is_never_replaced(name):
    Path(name).write_bytes(MINE)
    for line in WRITERS.values():
        assert f"would be replaced: {name}." in refused(f"{line} --out .")
    before = contents()
    with pytest.raises(StorageError, match=f"would be replaced: {name}"):
        btdqn.save_run(scripted(60), ".")
    assert contents() == before


@pytest.mark.parametrize(
    ("command", "name"), [("paper", "journal.jsonl"), ("study", "study.json"), ("study", "study.db")]
)
def test_a_users_file_is_not_taken_for_the_state_of_a_command(command, name):
    Path(name).write_text('{"note": "no newline, like a torn line"}')
    assert f"would be replaced: {name}." in refused(f"{WRITERS[command]} --out .")


@pytest.mark.parametrize("held", WRITERS)
def test_a_folder_takes_only_the_command_that_wrote_it(held):
    btdqn.save_run(scripted(60), "backtest")
    for command, line in WRITERS.items():
        assert (f"{held} holds a " in refused(f"{line} --out {held}")) == (command != held)
        assert ("none" in refused(f"{line} --out {held}")) == (command == held)


def test_a_study_or_a_paper_run_is_known_before_it_has_a_result():
    for name, state in (("study", "study.json"), ("paper", "journal.jsonl")):
        Path(name, "begun").mkdir()
        shutil.copy(Path(name, state), Path(name, "begun"))
        assert f"holds a {name}" in refused(f"run A.csv --out {name}/begun")


def test_the_python_calls_and_the_demo_refuse_as_well():
    shutil.copytree("study", "planted-edge")
    assert "holds a study" in refused("demo --out .")
    before = contents()
    for held in ("study", "paper"):
        with pytest.raises(StorageError, match=f"holds a {held}"):
            btdqn.save_run(with_agent(), held)
    with pytest.raises(StorageError, match="holds a run, not a study"):
        btdqn.tune("A.csv", "run", trials=1)
    with pytest.raises(StorageError, match="an agent that this result does not have"):
        btdqn.save_run(btdqn.load_run("run", agent=False), "run")
    other = btdqn.load_run("paper")
    other.agent = replace(other.agent, unit=7.0)
    with pytest.raises(StorageError, match="an agent that this result does not have"):
        btdqn.save_run(other, "paper")
    assert contents() == before


def test_a_run_replaces_a_run_and_keeps_what_the_user_put_there():
    Path("run/plots").mkdir()
    for name in ("notes.txt", "plots/equity.csv"):
        Path("run", name).write_bytes(MINE)
    names = {*contents("run"), "report.html", "reasons.parquet"}
    for seed in (1, 2):  # over 0.1.0's folder, then over today's
        call(f"run A.csv --out run --folds 1 --workers 1 --seed {seed} {QUICK}")
        assert btdqn.load_run("run").agent.settings.seed == seed
        assert set(contents("run")) == names
    assert Path("run/notes.txt").read_bytes() == Path("run/plots/equity.csv").read_bytes() == MINE


def test_a_runs_file_that_was_changed_or_is_the_input_is_kept():
    btdqn.save_run(with_agent(), "run")
    assert "would replace the input run/equity.csv" in refused("run run/equity.csv --out ./run")
    assert "would replace the input" in refused("run A.csv --train-on run/equity.csv --out run")
    with Path("run/trades.csv").open("a") as trades:
        trades.write("my remark\n")
    shutil.copy("a.safetensors", "run/agent.safetensors")
    assert "would be replaced: trades.csv, agent.safetensors." in refused("run A.csv --out run")


def test_a_backtest_never_loses_its_agent():
    assert "holds a run, not a backtest" in refused("backtest run/agent.safetensors A.csv --out run")
    Path("own").mkdir()
    shutil.copy("a.safetensors", "own/agent.safetensors")
    for _ in range(2):
        call("backtest own/agent.safetensors A.csv --from 2024-02-01 --out own --workers 1")
    assert Path("own/agent.safetensors").read_bytes() == Path("a.safetensors").read_bytes()
    assert btdqn.load_run("own").agent is None


def test_an_agent_replaces_only_an_agent_that_was_saved_by_itself():
    Path("model.safetensors").write_bytes(b'12345678{"__metadata__":{"format":"pt"}}')
    agent, before = replace(btdqn.Agent.load("a.safetensors"), unit=7.0), contents()
    targets = {"A.csv": "not an agent", "model.safetensors": "not an agent"}
    targets |= {f"{held}/agent.safetensors": f"agent of a {held}" for held in ("run", "study", "paper")}
    for path, message in targets.items():
        assert message in refused(f"train none.csv --out {path}")
        assert message in refused(f"train none.csv --resume {path}")
        with pytest.raises(StorageError, match=message):
            agent.save(path)
    assert contents() == before
    Path("empty").touch()
    for path in ("a.safetensors", "empty", "run/mine.safetensors"):
        agent.save(path)
        assert btdqn.Agent.load(path).unit == 7


def test_each_interrupted_training_gets_a_file_of_its_own(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Learner, "update", interrupt)
    Path("a.interrupted.safetensors").write_bytes(MINE)
    assert "a.interrupted-2.safetensors" in call("train A.csv --out a.safetensors", code=130).stderr
    assert Path("a.interrupted.safetensors").read_bytes() == MINE


def test_a_report_replaces_only_a_report_and_not_another_runs():
    Path("comparison.html").write_text("<!doctype html><title>Notes on btdqn</title>")
    assert "not a report" in refused("report run study")
    with pytest.raises(StorageError, match="not a report"):
        btdqn.write_report(scripted(60), "comparison.html")
    for line in ("report run", "report run", "report run --out page.html", "report run study --out page.html"):
        call(line)
    assert "report of another run" in refused("report study --out run/report.html")
    assert "report of another run" in refused("report run study --out run/report.html")


def test_fetch_replaces_only_its_own_unchanged_file(exchange):
    Path("mine.csv").write_bytes(MINE)
    for path in ("mine.csv", "a.safetensors", "run/equity.csv"):
        assert "not overwritten" in refused(f"{FETCH} --out {path}")
    assert exchange.asked == []
    for day in (2, 3, 3):
        call(f"{FETCH} --end 2024-01-0{day} --out bars.csv")
        assert len(btdqn.read_bars("bars.csv")) == 24 * day
    Path("bars.csv").write_bytes(Path("bars.csv").read_bytes().replace(b"volume", b"Volume"))
    assert "not overwritten" in refused(f"{FETCH} --out bars.csv")


def test_a_download_works_where_no_cache_can_be_written(exchange, monkeypatch):
    monkeypatch.setenv("BTDQN_CACHE", "A.csv/cache")
    with pytest.warns(btdqn.BtdqnWarning, match="not cached"):
        call(f"{FETCH} --end 2024-01-02 --out bars.csv")
    assert len(btdqn.read_bars("bars.csv")) == 48


@pytest.mark.parametrize("line", [*WRITERS.values(), "train none.csv", "demo", "report run", FETCH])
def test_a_name_that_is_too_long_is_refused_before_the_work(line, exchange):
    for out in ("x" * 300, f"new/{'x' * 300}/y"):
        assert "File name too long" in refused(f"{line} --out {out}.html")


def test_a_kill_at_any_step_leaves_the_old_run_or_the_new_one(folder, monkeypatch):
    old, new = with_agent(60, unit=60.0), with_agent(90, unit=90.0)
    whole = {}
    for result in (new, old):
        btdqn.save_run(result, "out")
        whole[len(result.equity)] = contents("out")
    kills = []

    def after(step):
        def then_copy(*words, **options):
            step(*words, **options)
            shutil.copytree("out", copy := folder / f"kill-{len(kills)}", copy_function=os.link)
            kills.append(copy)

        return then_copy

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir", "fsync"):
            patch.setattr(os, name, after(getattr(os, name)))
        btdqn.save_run(new, "out")

    lengths, broken = [], scripted(60, fee_curve=[{}])  # whose report fails
    for copy in kills:
        found = btdqn.load_run(copy)
        lengths.append(bars := len(found.equity))
        assert found.summary["bars"] == found.agent.unit == len(found.positions) == bars
        visible = {path.name: path.read_bytes() for path in copy.glob("[!.]*")}
        assert visible.items() <= whole[bars].items()
        assert "summary.json" not in visible or visible == whole[bars]
        with pytest.raises(KeyError):
            btdqn.save_run(broken, copy)
        assert contents(copy) == whole[bars]
    assert lengths == sorted(lengths) and min(lengths.count(60), lengths.count(90)) > 10


@pytest.mark.parametrize(("step", "bars"), [(3, 60), (15, 90)])
def test_ctrl_c_among_the_files_leaves_one_whole_run_and_no_staging(monkeypatch, step, bars):
    btdqn.save_run(scripted(60), "out")
    names, rename, steps = set(contents("out")), os.rename, iter(range(100))

    def interrupted(*paths):
        if next(steps) == step:
            raise KeyboardInterrupt
        rename(*paths)

    monkeypatch.setattr(os, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        btdqn.save_run(scripted(90), "out")
    assert set(contents("out")) == names
    assert len(btdqn.load_run("out").equity) == len(Path("out/equity.csv").read_text().splitlines()) - 1 == bars


def test_writers_and_readers_at_once_see_whole_runs():
    def save_and_load(bars):
        btdqn.save_run(scripted(bars), "out")
        found = btdqn.load_run("out")
        return found.summary["bars"] == len(found.equity) == len(found.positions)

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(save_and_load, range(60, 66)))


def test_the_stored_run_with_checksums_opens_and_is_replaced():
    shutil.copytree(STORED.parent / "run-2", "two")
    assert btdqn.load_run("two").equity.tolist() == pytest.approx(scripted(30).equity.tolist())
    btdqn.save_run(scripted(60), "two")
    assert len(btdqn.load_run("two").equity) == 60
