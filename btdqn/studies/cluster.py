"""Workers on a Dask cluster. They need btdqn installed, and no shared disk."""

import pickle
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any

from btdqn import __version__
from btdqn.errors import BtdqnError, extra
from btdqn.studies.workers import Outcome, Workers

with extra("cluster"):
    import cloudpickle
    import distributed

PREFIX = "btdqn "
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
        try:
            yield Cluster(client)
        finally:
            if client.status == "running":
                with suppress(OSError):  # the scheduler is gone, or going
                    _clear(client)


class Cluster(Workers):
    def __init__(self, client: distributed.Client) -> None:
        super().__init__(len(client.nthreads()) or 1)
        self.client = client
        self._shared: dict[int, tuple[Any, _Ticket]] = {}  # by id; the value is kept so that its id stays its own

    def share(self, value: Any) -> Any:
        # Scattered data dies with its last holder, and Dask drops idle copies. A plugin stays with the scheduler,
        # which hands it once to every worker, also to one that joins or restarts later.
        if id(value) not in self._shared:
            name = f"{PREFIX}{self.client.id} {uuid.uuid4().hex}"
            with _explained():
                self.client.register_plugin(_Parcel(cloudpickle.dumps(value)), name=name)
            self._shared[id(value)] = value, _Ticket(name)
        return self._shared[id(value)][1]

    def work(self, jobs: Sequence[partial[Outcome]], deliver: Callable[[int, Outcome], None]) -> None:
        with _explained():
            # As bytes, so that the scheduler neither imports torch nor redeems a ticket.
            futures = self.client.map(_call, [cloudpickle.dumps(job) for job in jobs], version=__version__, pure=False)
            numbers = {future.key: number for number, future in enumerate(futures)}
            try:
                for future in distributed.as_completed(futures, loop=self.client.loop):
                    deliver(numbers[future.key], pickle.loads(future.result()))
            finally:
                for future in futures:
                    future.release()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except distributed.KilledWorker as error:
        raise ClusterError("One job killed several workers in turn. Give each worker more memory.") from error
    except ModuleNotFoundError as error:
        raise ClusterError(f"A worker lacks the package {error.name}. Install btdqn on every worker.") from error
    except (CancelledError, distributed.comm.CommClosedError, distributed.client.ClosedClientError) as error:
        raise ClusterError("The connection to the Dask scheduler was lost. Start it, and run this again.") from error


def _clear(client: distributed.Client) -> None:
    """Take this client's data off the workers, and any that a killed client left there."""
    for name in client.run_on_scheduler(_unwanted, leaving=client.id):
        client.unregister_worker_plugin(name)


def _unwanted(dask_scheduler: distributed.Scheduler, leaving: str) -> list[str]:
    staying = dask_scheduler.clients.keys() - {leaving}
    return [
        name for name in dask_scheduler.worker_plugins if name.startswith(PREFIX) and name.split()[1] not in staying
    ]


class _Parcel(distributed.WorkerPlugin):
    def __init__(self, packed: bytes) -> None:
        self.packed = packed

    @cached_property
    def value(self) -> Any:
        return pickle.loads(vars(self).pop("packed"))


class _Ticket:
    """Stands for a shared value in a job, and becomes that value when a worker unpickles it."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return _redeem, (self.name,)


def _redeem(name: str) -> Any:
    parcel: Any = distributed.get_worker().plugins[name]
    return parcel.value


def _call(job: bytes, version: str) -> bytes:
    if version != __version__:
        raise ClusterError(f"A worker has btdqn {__version__}, not {version}. Install the same version everywhere.")
    with _ONE_AT_A_TIME:
        return cloudpickle.dumps(pickle.loads(job)())
