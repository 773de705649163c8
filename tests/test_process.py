"""The commands as processes: stopped by SIGTERM, and run from an install that cannot be written to."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import btdqn
from tests.forks import Fork
from tests.markets import gappy

ROOT = Path(__file__).parents[1]
ENDLESS = ["--set", "updates=100000", "--set", "episodes=1000"]


@pytest.fixture
def start(tmp_path):
    """Starts a command, and returns once its progress bar shows."""
    gappy(0, 600).to_csv(tmp_path / "A.csv", index_label="Date")
    started = []

    def start(*words, kind=subprocess.Popen):
        environment = os.environ | {"PYTHONPATH": str(ROOT), "FORCE_COLOR": "1", "TERM": "xterm"}
        command = [sys.executable, "-m", "btdqn", *words, *ENDLESS]
        started.append(process := kind(command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE))
        printed = b""
        while b"0:00:01" not in printed:
            printed += (more := process.stderr.read1())
            assert more, printed
        return process

    yield start
    for process in started:
        process.kill()


def test_sigterm_keeps_what_training_has_learned(start, tmp_path):
    process = start("train", "A.csv", "--out", "a.safetensors", kind=Fork)
    with process:
        process.terminate()
        assert b"--resume" in process.stderr.read()
    assert process.wait() == 130
    assert btdqn.Agent.load(tmp_path / "a.safetensors").assets == ("A",)


def test_sigterm_stops_the_workers_and_leaves_nothing(start, tmp_path):
    process = start("run", "A.csv", "--out", "out", "--workers", "2")
    workers = [child for child in psutil.Process(process.pid).children() if "LokyProcess" in " ".join(child.cmdline())]
    assert len(workers) == 1
    process.send_signal(signal.SIGTERM)
    assert b"Aborted" in process.communicate(timeout=120)[1]
    assert not workers[0].is_running()
    assert [path.name for path in tmp_path.iterdir()] == ["A.csv"]


def test_compiled_code_runs_where_no_cache_can_be_written(tmp_path):
    """A file in the place of each folder stops root too, which permissions would not."""
    package = shutil.copytree(ROOT / "btdqn", tmp_path / "btdqn", ignore=shutil.ignore_patterns("__pycache__"))
    for place in [tmp_path / "home", *(init.with_name("__pycache__") for init in package.rglob("__init__.py"))]:
        place.touch()
    code = (
        "import numpy as np, btdqn.rl_core.execution.simulator; from btdqn.rl_core.market import features as f; "
        "print(f.__file__, f.convolve(np.ones((3, 1)), np.ones((1, 3))).item())"
    )
    environment = {"HOME": str(tmp_path / "home")}
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout.split() == [str(package / "rl_core" / "market" / "features.py"), "3.0"], done.stderr
