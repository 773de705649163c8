import json
import os
import signal
import socket
import subprocess
import sys
import time
from functools import partial

import pytest
from click.testing import CliRunner

from btdqn import BtdqnError, DataError
from btdqn.cli import main
from btdqn.studies.cluster import connect
from btdqn.studies.tuning import tune
from tests.feeds.samples import random_bars
from tests.studies.dask_processes import dask_processes

BARS = random_bars(600, "h", "2024-01-01", "UTC")
QUICK = {"episodes": 2, "updates": 3, "members": 2, "epochs": 0, "min_evidence": None}


@pytest.fixture(scope="module")
def dask():
    """The address, and a function that gives the processes of two live workers."""
    with dask_processes() as (address, start_worker):
        with pytest.raises(BtdqnError, match=r"has no workers|No Dask scheduler"), connect(address, timeout=0.3):
            pass
        processes = []

        def two_workers():
            processes[:] = [process for process in processes if process.poll() is None]
            processes.extend(start_worker() for _ in range(2 - len(processes)))
            with connect(address, timeout=120) as workers:
                workers.client.wait_for_workers(2, 120)
            return processes

        two_workers()
        yield address, two_workers


def test_trials_equal_local_ones_also_when_a_worker_is_killed_midway(dask, tmp_path):
    def kill_one(stage, done, total):
        if (stage, done) == ("Trials", 5):
            processes[0].kill()

    address, two_workers = dask
    processes = two_workers()
    options = {"trials": 18, "folds": 1, **QUICK}
    local = tune(BARS, tmp_path / "local", workers=1, **options)
    with connect(address, timeout=60) as workers:
        remote = tune(BARS, tmp_path / "remote", workers=workers, progress=kill_one, **options)
        assert len(workers.client.nthreads()) == 1
    assert len({row["sharpe"] for row in local.summary["tuning"]["table"]}) > 1
    assert remote.summary == local.summary
    assert remote.agent.to_bytes() == local.agent.to_bytes()


def test_the_run_command_gives_the_same_summary_on_a_cluster(dask, tmp_path):
    BARS.to_csv(data := tmp_path / "bars.csv")
    words = ["run", str(data), "--folds=2", "--seeds=2", "--json", *(f"--set={k}={v}" for k, v in QUICK.items())]
    local, remote = (CliRunner().invoke(main, [*words, where]) for where in ("--workers=1", f"--cluster={dask[0]}"))
    assert remote.exit_code == 0, remote.output
    assert json.loads(remote.stdout) == json.loads(local.stdout)


def test_data_reaches_each_worker_once_even_a_late_one_and_is_taken_away_afterwards(dask):
    def visit(visits):
        visits.append(os.getpid())
        return os.getpid(), len(visits)

    def fail():
        raise DataError("over there")

    def copies(workers):
        found = workers.client.run(lambda dask_worker: sum(isinstance(one, list) for one in dask_worker.data.values()))
        return sum(found.values())

    address, two_workers = dask
    with connect(address, timeout=60) as workers:
        workers.client.amm.stop()  # Dask's memory manager may drop an idle copy at any moment
        shared = workers.share([])
        pids = {process.pid for process in two_workers()}
        visits = [seen for _ in range(3) for seen in workers.run([partial(visit, shared)] * 8)]
        with pytest.raises(DataError, match="over there"):
            workers.run([partial(fail)])
        held = copies(workers)
    assert {pid for pid, _ in visits} == pids
    assert len(set(visits)) == 24  # a fresh copy would count from 1 again
    with connect(address, timeout=60) as workers:
        assert copies(workers) == held - 2


def test_jobs_go_on_when_every_worker_that_held_their_data_has_died(dask):
    def job(numbers, index, doomed):
        while index and os.getpid() in doomed:
            time.sleep(0.02)
        return numbers[index]

    def replace_workers(outcome):
        if outcome == 10:
            for process in processes:
                process.kill()
                process.wait()
            two_workers()

    address, two_workers = dask
    processes = list(two_workers())
    with connect(address, timeout=60) as workers:
        shared, doomed = workers.share([10, 11, 12, 13]), [process.pid for process in processes]
        jobs = [partial(job, shared, index, doomed) for index in range(4)]
        assert workers.run(jobs, finished=replace_workers) == [10, 11, 12, 13]
        assert workers.run([]) == []


def test_a_scheduler_that_stops_midway_is_a_clear_error():
    with dask_processes() as (address, start_worker):
        start_worker()
        with connect(address, timeout=120):
            pass
        with pytest.raises(BtdqnError, match="scheduler was lost"), connect(address, timeout=3) as workers:
            pid = workers.client.run_on_scheduler(os.getpid)
            workers.run([partial(os.kill, workers.share(pid), signal.SIGKILL)])


def test_an_unreachable_scheduler_is_a_clear_error():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{unused.getsockname()[1]}", "nonsense://"):
            with pytest.raises(BtdqnError, match="No Dask scheduler answers"), connect(address, timeout=0.3):
                pass


def test_a_missing_extra_says_what_to_install():
    code = "import sys; sys.modules['distributed'] = None; import btdqn.studies.cluster"
    assert (
        'In a clone of btdqn, run: pip install ".[cluster]"'
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
