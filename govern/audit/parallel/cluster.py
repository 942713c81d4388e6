"""Workers of a Dask distributed cluster. Its scheduler gives the tasks of one that dies to another."""

import asyncio
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from time import monotonic
from typing import Any

from govern.audit.parallel.tasks import DISTRIBUTION, Task, WorkerError, perform
from govern.errors import GovernError, InputError

CONNECT_SECONDS = 10.0
#: A cluster may have no worker for a while: one is restarted, or it scales up only when tasks wait.
EMPTY_SECONDS = 300.0
_POLL_SECONDS = 1.0


class Cluster(AbstractContextManager["Cluster"]):
    """The workers of a Dask cluster."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
        if not address.strip() or "@" in address:
            raise InputError("a scheduler's address is tcp://HOST:PORT or tls://HOST:PORT")
        self._dask: Any = distributed
        self._address, self._threads, self._counted = address, 0, float("-inf")
        try:
            asyncio.run(self._knock())
            self._client = self._dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except OSError:
            advice = "; check the certificates too" * address.startswith("tls:")
            raise InputError(f"no Dask scheduler answers at {address}{advice}") from None
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"cannot use the scheduler at {address}: {error}") from None

    async def _knock(self) -> None:
        """A `Client` that fails to connect can hang as it is collected, and print a traceback."""
        security = self._dask.Security().get_connection_args("client")
        await (await self._dask.comm.connect(self._address, CONNECT_SECONDS, **security)).close()

    def __enter__(self) -> "Cluster":
        try:
            with self._explained():
                releases = self._client.run(version, DISTRIBUTION, on_error="return")
            for worker, release in releases.items():
                if isinstance(release, PackageNotFoundError):
                    raise WorkerError(f"the worker at {worker} lacks {DISTRIBUTION}; install it there")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._client.close()

    def capacity(self) -> int:
        return max(1, self._count_threads())

    def submit(self, task: Task) -> Callable[[], bytes]:
        with self._explained(), warnings.catch_warnings():
            # Data that is scattered, as that warning advises, is lost with its worker and may go to disk.
            warnings.filterwarnings("ignore", "Sending large graph")
            return partial(self._result, self._client.submit(perform, task, pure=False))

    def _result(self, future: Any) -> bytes:
        staffed = monotonic()
        with self._explained():
            while True:
                try:
                    answer: bytes = future.result(_POLL_SECONDS)
                except TimeoutError:
                    if future.status == "error":
                        raise
                else:
                    return answer
                if self._count_threads():
                    staffed = monotonic()
                elif monotonic() - staffed > EMPTY_SECONDS:
                    raise WorkerError(f"the cluster at {self._address} has no workers")

    def _count_threads(self) -> int:
        if monotonic() - self._counted >= _POLL_SECONDS:
            with self._explained():
                self._threads, self._counted = sum(self._client.nthreads().values()), monotonic()
        return self._threads

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """A task never raises, so what goes wrong here is the cluster's."""
        try:
            yield
        except GovernError:
            raise
        except self._dask.KilledWorker:
            raise WorkerError("several workers in turn died on the same runs; they may lack memory") from None
        except Exception as error:  # noqa: BLE001
            if isinstance(error, OSError | CancelledError) or self._client.status != "running":
                raise WorkerError(f"the connection to the cluster at {self._address} was lost") from None
            raise WorkerError(
                f"the cluster at {self._address} failed with {type(error).__name__}; its scheduler and"
                f" workers need this machine's releases of Python, Dask and {DISTRIBUTION}"
            ) from None
