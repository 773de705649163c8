"""Running independent jobs on several cores, or on any `concurrent.futures` executor. Results never depend on which."""

import signal
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, as_completed
from functools import partial
from importlib import import_module
from typing import Any, TypeVar

import loky

from btdqn.errors import SettingsError
from btdqn.progress import Progress

Outcome = TypeVar("Outcome")
MOST_BY_DEFAULT = 8  # each worker holds its own torch and its own copy of the bars
POOL_OPTIONS: dict[str, Any] = {
    # Ctrl-C reaches every process of a terminal, and is the parent's to handle.
    "initializer": signal.signal,
    "initargs": (signal.SIGINT, signal.SIG_IGN),
    "env": {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"},  # else loky takes a large market for a leak, and restarts the worker
}


class Workers:
    """This process and `count` - 1 others, or an `executor` alone."""

    def __init__(self, count: int | None = None, executor: Executor | None = None) -> None:
        if count is not None and (not isinstance(count, int) or count < 1):
            raise SettingsError(f"workers must be a whole number, 1 or more, or an executor, not {count!r}.")
        self.count, self.executor = count or min(loky.cpu_count(), MOST_BY_DEFAULT), executor

    @staticmethod
    def of(workers: "Workers | Executor | int | None") -> "Workers":
        if isinstance(workers, Executor):
            return Workers(executor=workers)
        return workers if isinstance(workers, Workers) else Workers(workers)

    def share(self, value: Any) -> Any:
        """What to pass to jobs in place of a large `value` that many of them need."""
        return value

    def run(
        self,
        jobs: Sequence[partial[Outcome]],
        progress: Progress | None = None,
        finished: Callable[[Outcome], object] | None = None,
    ) -> list[Outcome]:
        """The jobs' outcomes, in order. `finished` is given each as soon as it is there.

        The callbacks are called one at a time, but not always on this thread.
        """
        outcomes: dict[int, Outcome] = {}
        report, lock = progress or (lambda done, total: None), threading.Lock()

        def deliver(index: int, outcome: Outcome) -> None:
            with lock:
                outcomes[index] = outcome
                if finished:
                    finished(outcome)
                report(len(outcomes), len(jobs))

        report(0, len(jobs))
        self.work(jobs, deliver)
        return [outcomes[index] for index in range(len(jobs))]

    def work(self, jobs: Sequence[partial[Outcome]], deliver: Callable[[int, Outcome], None]) -> None:
        """Deliver the number and outcome of each job, in any order, or raise the first error."""
        if not self.executor:
            return self._locally(jobs, deliver)
        futures = {self.executor.submit(job.func, *job.args, **job.keywords): n for n, job in enumerate(jobs)}
        try:
            for future in as_completed(futures):
                deliver(futures[future], future.result())
        finally:
            for future in futures:
                future.cancel()

    def _locally(self, jobs: Sequence[partial[Outcome]], deliver: Callable[[int, Outcome], None]) -> None:
        """Work through the jobs here. Another process takes seconds to start, and joins in only once it has."""
        waiting, lock = deque(range(len(jobs))), threading.Lock()
        shifts: list[Future[None]] = []  # one for each process that has joined in

        def take() -> int | None:
            with lock:
                return waiting.popleft() if waiting else None

        def drop_the_rest() -> None:
            with lock:
                waiting.clear()

        def relay(pool: Executor) -> None:
            try:
                pool.submit(_warm_up).result()
            except BaseException:  # a process that cannot start leaves its share to the others
                return
            shifts.append(shift := Future[None]())
            try:
                while (index := take()) is not None:
                    deliver(index, pool.submit(jobs[index]).result())
                shift.set_result(None)
            except BaseException as error:
                drop_the_rest()
                shift.set_exception(error)

        helpers = min(self.count, len(jobs)) - 1
        pool = loky.get_reusable_executor(self.count - 1, timeout=60, **POOL_OPTIONS) if helpers > 0 else None
        for _ in range(helpers):
            threading.Thread(target=relay, args=[pool], daemon=True).start()
        try:
            while (index := take()) is not None:
                deliver(index, jobs[index]())
            for shift in shifts:
                shift.result()
        except BaseException:
            drop_the_rest()
            if pool:
                pool.shutdown(wait=False, kill_workers=True)
            raise


def _warm_up() -> None:
    import_module("btdqn.studies.walk_forward")
