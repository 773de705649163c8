"""Running independent jobs on several cores, or on any `concurrent.futures` executor. Results never depend on which."""

import importlib
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, as_completed
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

import loky

from btdqn.errors import SettingsError, setting
from btdqn.escapes import guard_streams
from btdqn.progress import Progress

Outcome = TypeVar("Outcome")
MOST_BY_DEFAULT = 8  # each worker holds its own torch and its own copy of the bars


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process of a terminal, and is the parent's
    guard_streams()


def _import(module: str) -> None:
    importlib.import_module(module)


POOL_OPTIONS: dict[str, Any] = {
    "initializer": _start_worker,
    "env": {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"},  # else loky takes a large market for a leak, and restarts the worker
}


class Workers:
    """This process and `count` - 1 others, or an `executor` alone."""

    def __init__(self, count: int | None = None, executor: Executor | None = None) -> None:
        if count is not None and (not isinstance(count, int) or count < 1):
            raise SettingsError(
                f"{setting('workers')} must be a whole number, 1 or more, or an executor, not {count!r}."
            )
        fewer, more = sorted([loky.cpu_count(), MOST_BY_DEFAULT])  # processes beyond the cores only take memory
        self.count, self.executor = min(count or fewer, more), executor

    @staticmethod
    def of(workers: "Workers | Executor | int | None") -> "Workers":
        if isinstance(workers, Executor):
            return Workers(executor=workers)
        return workers if isinstance(workers, Workers) else Workers(workers)

    def share(self, value: Any) -> Any:
        """Mark a large `value` that many jobs take as their first argument, and return it."""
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

    def start(self, module: str) -> None:
        """Have the other processes import a module meanwhile, for jobs that are to come."""
        for _ in range(self.count - 1):
            self._pool().submit(_import, module)

    def _pool(self) -> Any:
        return loky.get_reusable_executor(self.count - 1, timeout=60, **POOL_OPTIONS)

    def _locally(self, jobs: Sequence[partial[Outcome]], deliver: Callable[[int, Outcome], None]) -> None:
        """Work through the jobs here. Another process takes seconds to start, and joins in only once it has.

        The pool gets a job only when a process is free, since loky cannot give back those that it has queued.
        """
        waiting, helpers = iter(range(len(jobs))), min(self.count, len(jobs)) - 1  # the GIL makes `next` atomic
        errors: SimpleQueue[BaseException | None] = SimpleQueue()  # None for each job that the pool has done

        def submit_next(last: int | None, future: Future[Any]) -> None:
            try:
                if last is not None:
                    deliver(last, future.result())
                    errors.put(None)
                # A process that cannot start leaves its share to the others.
                if not future.exception() and (index := next(waiting, None)) is not None:
                    pool.submit(jobs[index]).add_done_callback(partial(submit_next, index))
            except BaseException as error:
                list(waiting)  # drops the rest
                errors.put(error)

        pool: Any = self._pool() if helpers > 0 else None
        try:
            for _ in range(helpers):  # to receive the function, a process must import all that it needs
                pool.submit(callable, jobs[0].func).add_done_callback(partial(submit_next, None))
            elsewhere = len(jobs)
            for index in waiting:
                deliver(index, jobs[index]())
                elsewhere -= 1
            for _ in range(elsewhere):
                if error := errors.get():
                    raise error
        except BaseException:
            list(waiting)
            if pool:
                pool.shutdown(wait=False, kill_workers=True)
            raise
