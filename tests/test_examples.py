"""The README's examples, the examples folder and the demo, run as a user would."""

import ast
import math
import re
import runpy
import shlex
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from click.testing import CliRunner

import btdqn
from btdqn.cli import main
from btdqn.commands import demo_runs
from btdqn.reports.terminal import gain
from tests.reports.made import FAST

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # a second process would take longer to start than it saves


@pytest.fixture
def short_training(monkeypatch):
    """For the examples that show how to call something, and claim no edge."""
    for name in ("train", "walk_forward"):
        monkeypatch.setattr(btdqn, name, partial(getattr(btdqn, name), **FAST))


@pytest.fixture
def run_page(short_training, capsys):
    """Runs the Python in a page. Returns the names that it made, and what it printed."""
    bars = btdqn.read_bars("synthetic:trend,bars=1000")
    bars.set_axis(pd.date_range("2019-01-01", periods=len(bars), tz="UTC")).to_csv("BTC.csv", index_label="time")

    def run(page):
        names = {}
        for block in blocks(ROOT / page, "python"):
            exec(block, names)
        return SimpleNamespace(**names), capsys.readouterr().out

    return run


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def test_the_readme_sets_the_agent_beside_buy_and_hold(run_page):
    made, printed = run_page("README.md")
    assert str(made.cerebro.broker.getvalue()) in printed
    assert btdqn.Agent.load("btc.safetensors").seen_dates[-1][1].startswith("2020-12-31")


def test_a_first_backtest(run_page):
    made, printed = run_page("docs/first-backtest.md")
    tested = btdqn.backtest(made.agent, made.bars, slippage=0.0005)
    assert tested.summary["start"].startswith("2021-01-01")
    assert f"{tested.summary['agent']['sharpe']} {tested.verdict}" in printed
    assert len(made.result.summary["folds"]) == 3


def test_the_page_on_the_strategy(run_page):
    made, printed = run_page("docs/strategy.md")
    assert float(printed.split()[0]) == made.cerebro.broker.getvalue() != made.cerebro.broker.startingcash
    assert list(made.strategy.q_values) == list(made.agent.actions)


def test_the_environments_of_the_page_on_tasks(run_page):
    _, printed = run_page("docs/tasks.md")
    pair, weights = printed.splitlines()
    reward, equity = map(float, pair.split())
    assert reward == pytest.approx(math.log(equity / 10_000), abs=1e-6)
    assert [float(weight) for weight in weights.strip("[]").split()] == pytest.approx([0.5, 0.25, 0, 0], abs=0.03)


def test_the_page_on_decisions(run_page):
    made, printed = run_page("docs/decide.md")
    assert printed.startswith(str(made.bars.index[-1]))
    assert made.decision.equity == pytest.approx(5000 + 10 * made.bars["close"].iloc[-1])


def test_the_page_on_own_ideas(run_page):
    made, printed = run_page("docs/own-ideas.md")
    columns, _, baselines = map(str.strip, printed.splitlines())
    assert ast.literal_eval(columns) == tuple(made.bars.columns[5:]) and "range_ratio" in columns
    assert ast.literal_eval(baselines)["AboveAverage"]["fees"] > 0


def test_the_way_from_an_idea_to_tomorrows_orders():
    printed = {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/orders.md").read_text("utf-8"), re.DOTALL):
        if language != "sh":
            name, _, text = block.removeprefix("# ").partition("\n")
            Path(name).write_text(text, encoding="utf-8")
        for program, *words in map(shlex.split, block.splitlines() if language == "sh" else ()):
            if program == "python":
                runpy.run_path(*words)
            else:
                done = CliRunner().invoke(main, words, catch_exceptions=False)
                assert done.exit_code == 0, done.output
                printed[words[0]] = done.stdout
    summary = btdqn.load_run("runs/idea", agent=False).summary
    assert summary["verdict"]["outcome"] == "better" and summary["verdict"]["sentence"] in printed["run"]
    assert re.search(rf"Rising +{re.escape(gain(summary['baselines']['Rising']['total_return']))}", printed["run"])
    assert re.search(r"S\d\d +buy \d+ ", printed["decide"])
    assert Path("runs/paper/journal.jsonl").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_links_in_the_docs_exist(page):
    text = page.read_text(encoding="utf-8")
    for link in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for line in re.findall(r"^btdqn .*", "".join(blocks(page, "(?:sh|console|bash)")), re.MULTILINE):
        _, name, *words = shlex.split(line.partition(" > ")[0], comments=True)
        main.commands[name].make_context(name, words)
    assert text.startswith("# ")


def run_example(name):
    return SimpleNamespace(**runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__"))


def test_the_drop_in_example(short_training, capsys):
    analyzers = run_example("drop_in").analyzers
    drawdown = analyzers.drawdown.get_analysis().max.drawdown
    assert drawdown > 0 and f"{drawdown:.0f}%" in capsys.readouterr().out
    assert analyzers.significance.get_analysis()["outcome"] != "never traded"


def test_the_example_of_an_own_column_finds_its_edge(capsys, monkeypatch):
    monkeypatch.setattr(btdqn, "walk_forward", partial(btdqn.walk_forward, folds=1))
    assert run_example("own_column").cerebro.broker.getvalue() > 20_000
    assert capsys.readouterr().out.startswith("Better than buy-and-hold")


def test_the_sweep_allows_for_its_three_trials(short_training):
    runs = run_example("sweep").cerebro.runstrats
    assert [run.analyzers.significance.get_analysis()["trials"] for (run,) in runs] == [3, 3, 3]


def test_the_demo_finds_the_planted_edge_and_labels_it(monkeypatch):
    def run(market, **options):
        """Nothing is claimed of the real market, so its agents train briefly."""
        return btdqn.run(market, **options, **(FAST if "NASDAQ" in market else {}))

    monkeypatch.setattr(demo_runs, "run", run)
    printed = CliRunner().invoke(main, "demo", catch_exceptions=False).stdout
    real, planted = (btdqn.load_run(f"runs/demo/{name}", agent=False).summary for name in ("nasdaq", "planted-edge"))
    assert real["assets"] == ["NASDAQ"] and planted["verdict"]["outcome"] == "better"
    assert printed.index("NASDAQ") < printed.index("planted edge") < printed.rindex(planted["verdict"]["sentence"])
    assert Path("runs/demo/nasdaq/report.html").exists()
