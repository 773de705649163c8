"""Trials a minute on one and on two Dask workers, and what each trial costs the one process that hands them out."""

import tempfile
import time
from functools import partial

import btdqn
from btdqn.studies.cluster import connect
from btdqn.studies.tuning import tune
from btdqn.studies.tuning.search import WAVE
from btdqn.workers import Workers
from tests.studies.dask_processes import dask_processes

BARS, FOLDS, EMPTY_TASKS = 5000, 2, 200
SPACE = {"learning_rate": {"low": 0.003, "high": 0.03, "log": True}}  # so that all trials are the same work


class Timed(Exception):
    """Ends a study before its winner is judged."""


def time_trials(bars, workers):
    """Seconds on the clock, and of this process's CPU, from the first trial's start to the last one's end."""
    marks = []

    def mark(stage, done, total):
        marks.append((time.perf_counter(), time.process_time()))
        if done == total:
            raise Timed

    with tempfile.TemporaryDirectory() as folder:
        try:
            tune(bars, folder, trials=WAVE, space=SPACE, folds=FOLDS, workers=workers, progress=mark)
        except Timed:
            return tuple(end - start for start, end in zip(marks[0], marks[-1], strict=True))


def time_task(workers: Workers):
    """Seconds for a task that does nothing to go out and come back, one at a time."""
    start = time.perf_counter()
    for _ in range(EMPTY_TASKS):
        workers.run([partial(int)])
    return (time.perf_counter() - start) / EMPTY_TASKS


def main():
    bars, times = btdqn.read_bars(f"synthetic:trend,bars={BARS}"), {}
    with dask_processes() as (address, start_worker):
        for count in (1, 2):
            start_worker()
            with connect(address, timeout=60) as workers:
                workers.client.wait_for_workers(count, 60)
                workers.client.run(_warm_up)
                times[count], task = time_trials(bars, workers), time_task(workers)
    trial, own = times[1][0] / WAVE, times[2][1] / WAVE
    rows = {
        "Trials a minute, one worker": f"{60 * WAVE / times[1][0]:.1f}",
        "Trials a minute, two workers": f"{60 * WAVE / times[2][0]:.1f}",
        "Two workers against one": f"{times[1][0] / times[2][0]:.2f}x",
        f"One trial ({BARS:,} bars, {FOLDS} folds)": f"{trial:.2f} s",
        "Round trip of an empty task": f"{1000 * task:.1f} ms",
        "Drawing, sending and storing a trial (CPU)": f"{1000 * own:.1f} ms",
        "Workers that this keeps busy: trial / (round trip + storing)": f"{trial / (task + own):.0f}",
        "Workers that a wave keeps busy": f"{WAVE}, or half the trials so far",
    }
    print(f"| {WAVE} trials on a Dask cluster on loopback | |\n|---|---|")
    for name, value in rows.items():
        print(f"| {name} | {value} |")


def _warm_up():
    """Imports and compiled code are loaded once in a worker's life, so they are not timed."""
    btdqn.walk_forward("synthetic:trend,bars=600", folds=2, updates=1, workers=1)


if __name__ == "__main__":
    main()
