"""The README's examples, the examples folder and the demo, run as a user would."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import btdqn
from btdqn.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bars = btdqn.read_bars("synthetic:trend,bars=3000")
    bars.set_axis(bars.index[0].replace(year=2015) + (bars.index - bars.index[0]) * 24).to_csv(
        "BTC.csv", index_label="time"
    )


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page",
    ["README.md", *(f"docs/{name}.md" for name in ("first-backtest", "strategy", "tasks", "decide", "own-ideas"))],
)
def test_the_python_in_a_page_runs(page, capsys):
    names = {}
    for block in blocks(ROOT / page, "python"):
        exec(block, names)
    assert re.search(r"\d", capsys.readouterr().out)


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
    assert "Better than buy-and-hold" in printed["run"]
    assert "Rising" in printed["run"]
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


@pytest.mark.parametrize(
    ("name", "printed"),
    [("drop_in", "Largest drawdown"), ("own_column", "Better than buy-and-hold"), ("sweep", "allowing for 3 trials")],
)
def test_an_example_runs(name, printed, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert printed in capsys.readouterr().out


def test_the_demo_finds_the_planted_edge_and_labels_it():
    result = CliRunner().invoke(main, "demo", catch_exceptions=False)
    real, planted = result.stdout.split("A made-up market with a planted edge")
    assert "NASDAQ" in real
    assert "Better than buy-and-hold" in planted
    assert Path("runs/demo/nasdaq/report.html").exists()
