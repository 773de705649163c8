"""Jobs, each in a process of its own, so that the app stays responsive and cancelling really stops the work."""

import json
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from btdqn.errors import BtdqnError
from btdqn.web.job_specs import JobSpec
from btdqn.web.workspace import Missing, Workspace

MOST_RUNNING = 2
MOST_REMEMBERED = 100


class Busy(BtdqnError):
    """As many jobs are running as may."""


class Jobs:
    def __init__(self, space: Workspace) -> None:
        self._space, self._lock, self._numbers = space, threading.Lock(), count(1)
        self._statuses: dict[int, dict[str, Any]] = {}
        self._running: dict[int, tuple[subprocess.Popen[bytes], threading.Thread, list[Path]]] = {}

    def all(self) -> list[dict[str, Any]]:
        with self._lock:
            return [dict(status) for status in reversed(self._statuses.values())]

    def one(self, number: int) -> dict[str, Any]:
        for status in self.all():
            if status["id"] == number:
                return status
        raise Missing(f"There is no job {number}.")

    def inputs(self) -> set[Path]:
        """The files and folders that running jobs read."""
        with self._lock:
            return {path for _, _, inputs in self._running.values() for path in inputs}

    def start(self, spec: JobSpec) -> dict[str, Any]:
        spec.check(self._space)
        inputs = spec.inputs(self._space)
        with self._lock:
            if len(self._running) >= MOST_RUNNING:
                raise Busy(f"{MOST_RUNNING} jobs are running already. Wait for one to end, or cancel one.")
            # The job writes out of sight, so one that is stopped leaves nothing half done.
            out = Path(tempfile.mkdtemp(prefix=".job-", dir=self._space.root), "out")
            command = [sys.executable, "-P", "-m", "btdqn.web.worker", str(self._space.root), str(out)]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
            number = next(self._numbers)
            self._statuses[number] = {"id": number, "kind": spec.kind, "data": spec.data, "state": "running"}
            self._statuses[number] |= {"stage": "Starting", "done": 0, "total": 0, "message": None, "output": None}
            self._statuses[number]["started"] = time.time()  # numbers begin anew with the app
            self._statuses[number]["agent"] = getattr(spec, "agent", None)
            follower = threading.Thread(target=self._follow, args=[number, spec, process, out], daemon=True)
            self._running[number] = process, follower, inputs
            for old in [old for old in self._statuses if old not in self._running][:-MOST_REMEMBERED]:
                del self._statuses[old]
            follower.start()
        return self.one(number)

    def cancel(self, number: int) -> dict[str, Any]:
        """Returns once the process is gone. A job that has ended stays as it is."""
        with self._lock:
            if running := self._running.get(number):
                self._statuses[number]["state"] = "cancelled"
                running[0].kill()
        if running:
            running[1].join()
        return self.one(number)

    def close(self) -> None:
        for number in list(self._running):
            self.cancel(number)

    def _follow(self, number: int, spec: JobSpec, process: subprocess.Popen[bytes], out: Path) -> None:
        assert process.stdin and process.stdout
        job, ending = self._statuses[number], None
        with suppress(OSError, ValueError), process:  # a killed process breaks its pipes, perhaps in mid-line
            process.stdin.write(spec.model_dump_json().encode() + b"\n")
            process.stdin.flush()  # it stays open: its end tells the process that the app is gone
            for status in map(json.loads, process.stdout):
                if "state" in status:
                    ending = status
                else:
                    job.update(status)
        lost = f"The job's process ended with status {process.wait()}. It may have run out of memory."
        with self._lock:
            if job["state"] == "running":
                job.update(ending or {"state": "failed", "message": lost})
            del self._running[number]
            try:
                if job["state"] == "done" and (place := spec.destination(self._space)):
                    place.parent.mkdir(exist_ok=True)
                    job["output"] = self._space.name(Path(shutil.move(out, place)))
                shutil.rmtree(out.parent, ignore_errors=True)
            except (OSError, BtdqnError) as error:
                kept = self._space.name(out)
                job.update(state="failed", message=f"The result is left in {kept}, as it cannot be moved: {error}")
