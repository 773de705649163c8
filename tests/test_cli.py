import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

import btdqn
from btdqn.cli import main
from btdqn.rl_core.dqn.learner import Learner
from tests.markets import gappy

QUICK = "--set updates=2 --set episodes=2 --set min_evidence=none"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("AB"):
        gappy(seed, 600).to_csv(f"{name}.csv", index_label="Date")
    return tmp_path


def call(line, code=0):
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def test_train_then_backtest(folder):
    (folder / "mine.toml").write_text("fee = 0.003\nshort = true\nseed = 4")
    trained = call(f"train A.csv --end 2016-01 --out a.safetensors --config mine.toml --fee 0.002 {QUICK}")
    assert "trained on 2015-01-01 to 2016-01-29" in trained.stdout
    assert "Episodes" in trained.stderr
    agent = btdqn.Agent.load("a.safetensors")
    assert (agent.settings.fee, agent.settings.short, agent.settings.seed) == (0.002, True, 4)

    summary = json.loads(call("backtest a.safetensors A.csv --fee 0 --json").stdout)
    assert summary["start"] == "2016-02-01"
    assert summary["agent"]["final_value"] == btdqn.backtest(agent, "A.csv", fee=0).equity.iloc[-1]
    printed = call("backtest a.safetensors A.csv --from 2016-06 --out tested --workers 1").stdout
    assert all(words in printed for words in ("Buy-and-hold", "Sharpe ratio", "2016-06-01", "fee 0.200%"))
    assert (folder / "tested" / "report.html").exists()

    call("train A.csv --resume a.safetensors")
    assert btdqn.Agent.load("a.safetensors").seen_dates == [("2015-01-01", "2017-04-19")]
    assert "in-sample" in call("backtest a.safetensors A.csv").stdout


@pytest.mark.parametrize("task", ["rotation", "pairs", "portfolio"])
def test_run_writes_a_folder_that_opens_again(folder, task):
    printed = call(f"run A.csv B.csv --task {task} --out out --folds 2 --workers 1 --json {QUICK}").stdout
    names = {"agent.safetensors", "summary.json", "equity.csv", "trades.csv", "report.html"}
    assert names < {path.name for path in (folder / "out").iterdir()}
    assert btdqn.load_run("out").summary == json.loads(printed)
    assert (btdqn.load_run("out").summary["cointegration"] is not None) == (task == "pairs")


def test_a_printed_preset_is_a_config_file(folder):
    assert len(call("presets").stdout.splitlines()) == 5
    (folder / "mine.toml").write_text(call("presets stock-direction").stdout)
    for name, how in (("a", "--config mine.toml"), ("b", "--preset stock-direction")):
        call(f"train A.csv --out {name} {how} {QUICK}")
    assert (folder / "a").read_bytes() == (folder / "b").read_bytes()


def test_check_and_settings(folder):
    (folder / "[bold]A.csv").write_text((folder / "A.csv").read_text())
    assert "[bold]A\n  600 bars of 1d" in call("check [bold]A.csv").stdout
    assert json.loads(call("check A.csv --interval 1w --json").stdout)[0]["bar_size"] == "1w"
    assert "min_evidence = 1.65" in call("settings").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run missing.csv", "missing.csv"),
        ("run empty.csv", "empty"),
        ("run A.csv --set gama=1", "Did you mean 'gamma'"),
        ("run A.csv --set gamma", "key=value"),
        ("run A.csv --fee 1", "fee must be"),
        ("run A.csv --folds 0", "folds"),
        ("run A.csv --config none.toml", "Cannot read none.toml"),
        ("run A.csv --out B.csv", "is a file"),
        ("train A.csv --out .", "is a folder"),
        ("train A.csv --out A.csv", "is not an agent"),
        ("run A.csv --set folds=3", "the option --folds"),
        ("run A.csv --train-on B.csv --folds 3", "does not go with train_on"),
        ("train A.csv --end 2015-01-20 --out a", "Too few bars"),
        ("backtest A.csv A.csv", "not a safetensors file"),
        ("report .", "not a run"),
        ("presets nothing", "no preset"),
    ],
)
def test_bad_input_gets_one_line(folder, line, message):
    (folder / "empty.csv").touch()
    result = call(line, code=1)
    assert message in result.stderr.splitlines()[-1]
    assert not result.stdout


def test_ctrl_c_leaves_earlier_outputs_whole_and_keeps_what_was_learned(folder, monkeypatch):
    call(f"run A.csv --out out --folds 1 --workers 1 {QUICK}")
    call(f"train A.csv --out out/own.safetensors {QUICK}")
    before = {path: path.read_bytes() for path in (folder / "out").iterdir()}

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Learner, "update", interrupt)
    call("run A.csv --out out --workers 1", code=1)
    assert "own.interrupted.safetensors" in call("train A.csv --out out/own.safetensors", code=130).stderr
    assert {path: path.read_bytes() for path in before} == before
    assert btdqn.Agent.load("out/own.interrupted.safetensors").assets == ("A",)


def test_importing_and_asking_for_help_load_nothing_heavy():
    heavy = {"torch", "ccxt", "pandas", "numpy", "backtrader", "pydantic", "filelock"}
    code = f"import sys, btdqn.cli; print(*{heavy} & set(sys.modules))"
    assert not subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip()
