import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from btdqn import DataError, SettingsError
from btdqn.workers import Workers


def test_outcomes_come_in_order_and_each_is_handed_over_when_it_is_done():
    with ThreadPoolExecutor(3) as pool:
        for workers in (1, pool):
            finished, steps = [], []
            jobs = [partial(pow, n, 2) for n in range(6)]
            outcomes = Workers.of(workers).run(jobs, lambda *step, steps=steps: steps.append(step), finished.append)
            assert outcomes == sorted(finished) == [0, 1, 4, 9, 16, 25]
            assert steps == [(done, 6) for done in range(7)]


def test_what_was_finished_before_an_error_has_been_handed_over():
    finished = []
    with pytest.raises(ZeroDivisionError):
        Workers(1).run([partial(divmod, 6, n) for n in (2, 0, 3)], finished=finished.append)
    assert finished == [(3, 0)]


def test_another_process_joins_in_and_its_outcomes_and_errors_arrive(tmp_path):
    def job(parent, flag, error=None):
        if os.getpid() != parent:
            flag.touch()
            if error:
                raise error
        while not flag.exists():
            time.sleep(0.02)
        return os.getpid()

    assert len(set(Workers(2).run([partial(job, os.getpid(), tmp_path / "a")] * 2))) == 2
    with pytest.raises(DataError, match="over there"):
        Workers(2).run([partial(job, os.getpid(), tmp_path / "b", DataError("over there"))] * 2)


@pytest.mark.parametrize("count", [0, -1, 1.5, "two"])
def test_a_bad_count_is_refused(count):
    with pytest.raises(SettingsError, match="workers must be"):
        Workers.of(count)
