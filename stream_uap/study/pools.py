"""Where jobs run: in this process, in others on this machine, or on the workers of a Dask cluster."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from importlib import metadata
from typing import Any

from stream_uap.core.errors import InputError, RunError
from stream_uap.core.recording import Recording
from stream_uap.experiments.worker import Worker
from stream_uap.models.training.device import ONE_THREAD

LOCAL_ATTEMPTS, CLUSTER_ATTEMPTS = 2, 8
CONNECT_SECONDS, WORKER_SECONDS = 10, 600
DIED = "its worker died more than once; if memory ran out, use fewer workers"

Call = Callable[[Sequence[Recording]], Any]


class Pool:
    """Works in this process. `run` blocks until its job is done, and is called from as many threads as `slots`."""

    def __init__(self, recordings: Mapping[str, Recording]) -> None:
        self._recordings, self._lock = recordings, threading.Lock()

    def slots(self) -> int:
        return 1

    def run(self, call: Call, digests: tuple[str, ...]) -> Any:
        return call([self._recordings[digest] for digest in digests])

    def close(self) -> None:
        pass


class Processes(Pool):
    """Each worker is a process of its own, so a crash costs only the job that it had."""

    def __init__(self, recordings: Mapping[str, Recording], count: int) -> None:
        super().__init__(recordings)
        self._count, self._closed = count, False
        self._workers: list[Worker] = []
        self._idle: dict[Worker, tuple[str, ...]] = {}  # with the recordings that each holds

    def slots(self) -> int:
        return self._count

    def run(self, call: Call, digests: tuple[str, ...]) -> Any:
        for _ in range(LOCAL_ATTEMPTS):
            worker, held = self._take(digests)
            recordings = None if held == digests else [self._recordings[digest] for digest in digests]
            with suppress(EOFError, OSError):
                product = worker.run(call, recordings)
                with self._lock:
                    self._idle[worker] = digests
                return product
        return RunError(DIED)

    def _take(self, digests: tuple[str, ...]) -> tuple[Worker, tuple[str, ...]]:
        """An idle worker, if possible one that holds these recordings, or else a new one."""
        with self._lock:
            if self._closed:
                raise CancelledError
            if self._idle:
                worker = max(self._idle, key=lambda worker: self._idle[worker] == digests)
                return worker, self._idle.pop(worker)
            self._workers.append(worker := Worker(ONE_THREAD))
            return worker, ()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for worker in self._workers:
            worker.close()


class Cluster(Pool):
    """Recordings go to the workers once, and again if they were lost with a worker."""

    def __init__(self, recordings: Mapping[str, Recording], address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise InputError('--scheduler needs Dask; install it with `pip install ".[dask]"`') from error
        super().__init__(recordings)
        self._address = address
        self._scattered: dict[str, Any] = {}
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
        try:
            self._client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise RunError(
                f"cannot reach a Dask scheduler at {address}; start one with `dask scheduler`"
            ) from error
        try:
            self._check_workers()
        except BaseException:
            self.close()
            raise

    def _check_workers(self) -> None:
        ours = metadata.version("stream-uap")
        try:
            self._client.wait_for_workers(1, WORKER_SECONDS)
        except TimeoutError as error:
            raise RunError(f"no worker joined {self._address}; start some with `dask worker`") from error
        for worker, theirs in self._client.run(metadata.version, "stream-uap", on_error="return").items():
            if theirs != ours and not isinstance(theirs, OSError):
                raise RunError(f"the Dask worker {worker} needs stream-uap {ours}; install it there")

    def slots(self) -> int:
        """Twice the workers, so that each has its next job at hand."""
        return 2 * max(1, len(self._client.scheduler_info(n_workers=-1).get("workers", ())))

    def run(self, call: Call, digests: tuple[str, ...]) -> Any:
        from distributed import KilledWorker

        for _ in range(CLUSTER_ATTEMPTS):
            try:
                return self._client.submit(call, self._handles(digests), pure=False).result()
            except KilledWorker:
                return RunError(DIED)
            except Exception as error:  # a lost worker or scheduler shows in many ways; `call` raises nothing
                lost = error
                if self._client.status != "running":
                    break
                time.sleep(0.5)
        raise RunError(
            f"lost the Dask cluster at {self._address} ({type(lost).__name__}); run again to resume"
        )

    def _handles(self, digests: tuple[str, ...]) -> list[Any]:
        with self._lock:
            for digest in digests:
                if digest not in self._scattered or self._scattered[digest].status != "finished":
                    self._scattered[digest] = self._client.scatter(
                        self._recordings[digest], hash=False, direct=False, timeout=WORKER_SECONDS
                    )
            return [self._scattered[digest] for digest in digests]

    def close(self) -> None:
        self._client.close()
