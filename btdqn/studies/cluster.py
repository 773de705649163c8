"""Workers on a Dask cluster. They need btdqn installed, and no shared disk."""

import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from btdqn import __version__
from btdqn.errors import BtdqnError, extra
from btdqn.workers import Outcome, Workers

with extra("cluster"):
    import cloudpickle
    import distributed

ATTEMPTS = 4  # as many workers as Dask lets one task kill, with its default `allowed-failures` of 3
OUT_OF_MEMORY = "One job killed several workers in turn. Give each worker more memory."
_ONE_AT_A_TIME = threading.Lock()  # torch's thread count and random state belong to the whole process


class ClusterError(BtdqnError):
    """A cluster that cannot be reached, or cannot do the work."""


@contextmanager
def connect(address: str, timeout: float = 10) -> Iterator[Workers]:
    """The workers of the Dask scheduler at `address`, to pass as `workers=`.

    It waits `timeout` seconds for the scheduler, and as long again for a first worker.
    """
    try:
        client = distributed.Client(str(address), timeout=timeout, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise ClusterError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, and give the address that it "
            "prints, such as tcp://127.0.0.1:8786."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout)
        except TimeoutError as error:
            raise ClusterError(
                f"The scheduler at {address} has no workers. Start them with `dask worker {address} --nthreads 1`."
            ) from error
        with _explained():
            client.run(_check_version, __version__)  # a worker could not even unpack the data without btdqn
        yield Cluster(client)


class Cluster(Workers):
    def __init__(self, client: distributed.Client) -> None:
        super().__init__(len(client.nthreads()) or 1)
        self.client = client
        self._shared: dict[int, tuple[Any, distributed.Future]] = {}  # by id; the value is kept to scatter it again

    def share(self, value: Any) -> Any:
        if id(value) not in self._shared or self._shared[id(value)][1].status != "finished":
            with _explained():
                self.client.wait_for_workers(1)
                self._shared[id(value)] = value, self.client.scatter([value], broadcast=True, hash=False)[0]
        return value

    def work(self, jobs: Sequence[partial[Outcome]], deliver: Callable[[int, Outcome], None]) -> None:
        left = dict(enumerate(jobs))
        for _ in range(ATTEMPTS):
            # Scattered data dies with its last holder, and Dask then cancels the jobs that need it.
            with _explained(), suppress(CancelledError):
                packed, shared = zip(*map(self._packed, left.values()), strict=True) if left else ((), ())
                futures = self.client.map(_call, packed, shared, version=__version__, pure=False)
                numbers = dict(zip(futures, left, strict=True))
                try:
                    for future in distributed.as_completed(futures, loop=self.client.loop):
                        deliver(numbers[future], pickle.loads(future.result()))
                        del left[numbers[future]]
                    return
                finally:
                    for future in futures:
                        future.release()
        raise ClusterError(OUT_OF_MEMORY)

    def _packed(self, job: partial[Outcome]) -> tuple[bytes, list[distributed.Future]]:
        """The job as bytes, so that the scheduler need not import torch, and apart from it a shared first argument."""
        shared = [self._shared[id(self.share(value))][1] for value in job.args[:1] if id(value) in self._shared]
        return cloudpickle.dumps((job.func, job.args[len(shared) :], job.keywords)), shared


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except distributed.KilledWorker as error:
        raise ClusterError(OUT_OF_MEMORY) from error
    except ModuleNotFoundError as error:
        raise ClusterError(f"A worker lacks the package {error.name}. Install btdqn on every worker.") from error
    except (CancelledError, OSError, distributed.client.ClosedClientError) as error:
        raise ClusterError("The connection to the Dask scheduler was lost. Start it, and run this again.") from error


def _check_version(version: str) -> None:
    if version != __version__:
        raise ClusterError(f"A worker has btdqn {__version__}, not {version}. Install the same version everywhere.")


def _call(job: bytes, shared: list[Any], version: str) -> bytes:
    _check_version(version)
    with _ONE_AT_A_TIME:
        function, arguments, keywords = pickle.loads(job)
        return cloudpickle.dumps(function(*shared, *arguments, **keywords))
