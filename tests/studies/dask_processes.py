"""A real Dask scheduler and workers on loopback, each a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.forks import Fork


@contextmanager
def dask_processes():
    """Yields the scheduler's address, and a function that starts a worker and returns its process."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        # As Dask's nanny sets them. The workers have none, so that a killed one stays dead.
        env = os.environ | {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}

        def start(*words):
            command = [sys.executable, "-m", "dask", *words, "--host", "127.0.0.1", "--no-dashboard"]
            command += ["--dashboard-address", "127.0.0.1:0"]
            process = stack.enter_context(Fork(command, cwd=folder, env=env, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        scheduler, about = start("scheduler", "--port", "0", "--scheduler-file", "about.json"), folder / "about.json"
        while not (about.exists() and about.read_text().rstrip().endswith("\n}")):
            assert scheduler.poll() is None, "the scheduler did not start"
            time.sleep(0.05)
        address = json.loads(about.read_text())["address"]
        yield address, lambda: start("worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", ".")
