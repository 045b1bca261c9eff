"""Where jobs run: processes of this machine, or the workers of a Dask cluster.

`run` blocks until its job is done, and is called from as many threads as the pool has `slots`.
"""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import suppress
from importlib import metadata
from typing import Any, Protocol

from stream_uap.core.errors import InputError, RunError
from stream_uap.core.recording import Recording
from stream_uap.models.training.device import ONE_THREAD

WORKER_ENVIRONMENT = {
    **ONE_THREAD,
    "LOKY_MAX_MEMORY_LEAK_SIZE": str(2**50),  # or loky takes a large fold for a leak, and restarts the worker
}
LOCAL_ATTEMPTS, CLUSTER_ATTEMPTS = 2, 8
CONNECT_SECONDS, WORKER_SECONDS = 10, 600
DIED = "its worker died more than once; if memory ran out, use fewer workers"

Call = Callable[[Sequence[Recording]], Any]
_held: dict[str, Recording] = {}  # in a local worker, the recordings of its latest job


class Pool(Protocol):
    def slots(self) -> int: ...

    def run(self, call: Call, digests: tuple[str, ...]) -> Any: ...

    def close(self) -> None: ...


class ThisProcess:
    """No worker at all, for a debugger or a profiler."""

    def __init__(self, recordings: Mapping[str, Recording]) -> None:
        self._recordings = recordings

    def slots(self) -> int:
        return 1

    def run(self, call: Call, digests: tuple[str, ...]) -> Any:
        return call([self._recordings[digest] for digest in digests])

    def close(self) -> None:
        pass


class Processes:
    """Each worker has an executor of its own, so a crash costs only the job that it had."""

    def __init__(self, recordings: Mapping[str, Recording], count: int) -> None:
        self._recordings, self._lock, self._closed = recordings, threading.Lock(), False
        self._executors: list[Any] = [None] * count
        self._idle: dict[int, tuple[str, ...]] = dict.fromkeys(range(count), ())

    def slots(self) -> int:
        return len(self._executors)

    def run(self, call: Call, digests: tuple[str, ...]) -> Any:
        with self._lock:
            slot = max(self._idle, key=lambda slot: (self._idle[slot] == digests, bool(self._idle[slot])))
            del self._idle[slot]
        try:
            for _ in range(LOCAL_ATTEMPTS):
                try:
                    if (product := self._submit(slot, call, digests, {}).result()) is None:
                        recordings = {digest: self._recordings[digest] for digest in digests}
                        product = self._submit(slot, call, digests, recordings).result()
                    return product
                except BrokenExecutor:
                    self._executors[slot] = None
            return RunError(DIED)
        finally:
            with self._lock:
                self._idle[slot] = digests

    def _submit(self, slot: int, *arguments: Any) -> Any:
        from loky import ProcessPoolExecutor

        with self._lock:
            if self._closed:
                raise CancelledError
            self._executors[slot] = self._executors[slot] or ProcessPoolExecutor(
                1, initializer=_serve, initargs=(os.getpid(),), env=WORKER_ENVIRONMENT
            )
            return self._executors[slot].submit(_with_held, *arguments)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for executor in filter(None, self._executors):
            executor.shutdown(kill_workers=True)


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""
    import psutil

    def end_with_parent() -> None:
        # On Windows a process keeps its parent's id after that has died, so ask about the parent itself.
        with suppress(psutil.NoSuchProcess):
            watched = psutil.Process(parent)
            while watched.is_running() and watched.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()


def _with_held(call: Call, digests: tuple[str, ...], fresh: dict[str, Recording]) -> Any:
    """Recordings are sent only to a worker that asks for them, which it does by returning None."""
    if fresh:
        _held.clear()
        _held.update(fresh)
    return call([_held[digest] for digest in digests]) if _held.keys() >= set(digests) else None


class Cluster:
    """Recordings go to the workers once, and again if they were lost with a worker."""

    def __init__(self, recordings: Mapping[str, Recording], address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise InputError('--scheduler needs Dask; install it with `pip install ".[dask]"`') from error
        self._recordings, self._lock, self._address = recordings, threading.Lock(), address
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
