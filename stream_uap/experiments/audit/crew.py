"""Shares an audit's jobs out between this process and its workers, each of which takes the next when it is free."""

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Self, TypeVar

from stream_uap.experiments.audit.attackers import Attackers
from stream_uap.experiments.worker import Worker
from stream_uap.models.training.device import ONE_THREAD

Product = TypeVar("Product")


@dataclass(eq=False)
class Job(Generic[Product]):
    """
    work: gives the same product, never None, in any process and at any time.
    here: it must run in this process.
    idle: nothing else depends on it, so it is left for whoever would have to wait.
    """

    work: Callable[[Attackers], Product]
    here: bool = False
    idle: bool = False
    product: Product | None = None


class Crew:
    """A worker only saves time: if a job fails there, it runs again here, where its error can be raised."""

    def __init__(self, attackers: Attackers, workers: int) -> None:
        self.attackers, self._count = attackers, workers
        self._known: dict[Hashable, Job[Any]] = {}
        self._waiting: list[Job[Any]] = []
        self._changed, self._closed = threading.Condition(), False
        self._workers: list[Worker] = []

    def __enter__(self) -> Self:
        for _ in range(self._count):
            self._workers.append(worker := Worker(ONE_THREAD))
            threading.Thread(target=self._feed, args=(worker,), daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for worker in self._workers:
            worker.close()

    def start(self, key: Hashable, job: Job[Product]) -> Job[Product]:
        """This job, or the earlier one of the same key."""
        if key not in self._known:
            self._known[key] = job
            self._offer(job)
        return self._known[key]

    def result(self, job: Job[Product]) -> Product:
        """While a worker has the job, this process does others."""
        while job.product is None:
            with self._changed:
                self._changed.wait_for(lambda: job.product is not None or self._waiting)
                if job.product is not None:
                    break
                taken = job if job in self._waiting else min(self._waiting, key=_is_idle)
                self._waiting.remove(taken)
            taken.product = taken.work(self.attackers)
        return job.product

    def _offer(self, job: Job[Any]) -> None:
        with self._changed:
            self._waiting.append(job)
            self._changed.notify_all()

    def _feed(self, worker: Worker) -> None:
        with suppress(EOFError, OSError):
            worker.run(bool, self.attackers)  # it gets no job until it has started
            while job := self._next_for_worker():
                try:
                    job.product = worker.run(partial(_attempt, job.work))
                finally:
                    with self._changed:
                        if job.product is None:
                            job.here = True
                            self._waiting.append(job)
                        self._changed.notify_all()

    def _next_for_worker(self) -> Job[Any] | None:
        with self._changed:
            while not self._closed:
                if job := min((job for job in self._waiting if not job.here), key=_is_idle, default=None):
                    self._waiting.remove(job)
                    return job
                self._changed.wait()
        return None


def _is_idle(job: Job[Any]) -> bool:
    return job.idle


def _attempt(work: Callable[[Attackers], Product], attackers: Attackers) -> Product | None:
    with suppress(Exception):  # it is raised when the job runs again
        return work(attackers)
    return None
