"""Python processes that start at once. A fresh one takes 5 s to load torch and the compiled simulator.

Each is a fork of one idle process, which has imported `tests.warmed_up`.
"""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).parents[1]
STREAMS = ("stdin", "stdout", "stderr")


class Fork:
    """Stands in for `subprocess.Popen`, for a command that runs a module with `python -m`."""

    def __init__(self, command, *, cwd=None, env=None, start_new_session=False, **streams):
        forkserver.set_forkserver_preload(["tests.warmed_up"])
        with mock.patch.dict(os.environ, PYTHONPATH=str(ROOT), OMP_NUM_THREADS="1"):  # threads do not survive a fork
            forkserver.ensure_running()
        self._files = []
        ends = {STREAMS.index(name): self._open(name, kind) for name, kind in streams.items()}
        words = [str(word) for word in command[command.index("-m") + 1 :]]
        arguments = (words, cwd or Path.cwd(), dict(env or os.environ), start_new_session, ends)
        self._process = multiprocessing.get_context("forkserver").Process(target=_run, args=arguments)
        self._process.start()
        self.pid = self._process.pid
        for end in filter(None, ends.values()):
            end.close()

    def _open(self, name, kind):
        """The child's end of a pipe, or None where its output is dropped."""
        if kind == subprocess.DEVNULL:
            return None
        reader, writer = multiprocessing.Pipe(duplex=False)
        ours, theirs = (writer, reader) if name == "stdin" else (reader, writer)
        with ours:
            self._files.append(os.fdopen(os.dup(ours.fileno()), "wb" if name == "stdin" else "rb"))
        setattr(self, name, self._files[-1])
        return theirs

    def poll(self):
        return self._process.exitcode

    def wait(self):
        self._process.join()
        return self._process.exitcode

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for file in self._files:
            file.close()
        self.wait()


def _run(words, cwd, env, start_new_session, ends):
    if start_new_session:
        os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, end in ends.items():
        os.dup2(end.fileno() if end else os.open(os.devnull, os.O_WRONLY), number)
    sys.stdin = os.fdopen(0, closefd=False)  # multiprocessing has closed the first one
    sys.argv = words
    sys.modules.pop(words[0], None)
    runpy.run_module(words[0], run_name="__main__", alter_sys=True)
