"""Control codes in names are shown, never sent to the terminal."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import btdqn
from btdqn.cli import main
from btdqn.reports.terminal import print_summary
from tests.markets import gappy
from tests.reports.made import scripted

NAME = "X\x1b]0;owned\x07\x1b[31m\x9b2J\rY\u202eZ"
SHOWN = r"X\x1b]0;owned\x07\x1b[31m\x9b2J\rY\u202eZ"
ROOT = Path(__file__).parents[1]


def assert_shown(printed):
    """All that is left of control codes is bold text, and what progress bars draw with."""
    assert SHOWN in printed
    assert not re.search("\x1b]|\x1b\\[31m|[\x07\x9b\u202e]|\rY", printed)


@pytest.fixture(autouse=True)
def terminal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "200", "PYTHONPATH": str(ROOT)}.items():
        monkeypatch.setenv(name, value)
    gappy(0, 300).to_csv(f"{NAME}.csv", index_label="Date")
    gappy(0, 300).assign(Ticker=NAME).to_parquet("ticker.parquet")
    gappy(0, 300)["close"].rename(NAME).to_frame().to_parquet("column.parquet")


@pytest.mark.parametrize(
    "words",
    [
        ["check", f"{NAME}.csv"],
        ["check", "ticker.parquet"],
        ["check", "column.parquet"],
        ["check", f"no {NAME}.csv"],
        ["presets", "one", NAME],
        ["train", "ticker.parquet", "--out", "a", "--set", "updates=1", "--set", "episodes=2"],
    ],
)
def test_the_commands_show_them(words):
    result = CliRunner().invoke(main, words, color=True, catch_exceptions=False)
    assert_shown(result.output_bytes.decode())


def test_json_keeps_the_name_as_it_is():
    assert json.loads(CliRunner().invoke(main, ["check", "ticker.parquet", "--json"]).stdout)[0]["name"] == NAME


def test_a_summary_keeps_its_own_style_and_errors_are_printable_in_python(capsys):
    print_summary(scripted(names=[NAME], notes=[NAME]).summary)
    assert_shown(printed := capsys.readouterr().out)
    assert "\x1b[1m" in printed
    with pytest.raises(btdqn.DataError) as caught:
        btdqn.read_bars(f"no {NAME}.csv")
    assert_shown(str(caught.value))


SPEAK_AND_FAIL = f"""
import logging, os, warnings
import btdqn.cli

def download(*_, progress, **__):
    progress(0, 1)
    warnings.warn("warned " + {NAME!r})
    logging.getLogger("library").error("logged %s", {NAME!r})
    raise LookupError("raised " + {NAME!r} + os.fsdecode(bytes([0x9B])))

btdqn.read_market = download
btdqn.cli.main(["run", "A.csv"])
"""

PRINT_IN_A_WORKER = f"""
import functools, os, time
from btdqn.workers import Workers

def job(parent):
    if os.getpid() != parent:
        print({NAME!r}, flush=True)
        open("printed", "w").close()
    while not os.path.exists("printed"):
        time.sleep(0.02)

Workers(2).run([functools.partial(job, os.getpid())] * 2)
"""


def test_warnings_logs_and_tracebacks_show_them_also_under_progress_bars():
    printed = subprocess.run([sys.executable, "-c", SPEAK_AND_FAIL], capture_output=True).stderr.decode()
    assert_shown(printed)
    assert all(f"{verb} {SHOWN}" in printed for verb in ("warned", "logged", "raised"))


def test_a_worker_shows_them():
    done = subprocess.run([sys.executable, "-c", PRINT_IN_A_WORKER], capture_output=True, check=True)
    assert_shown(done.stdout.decode())
