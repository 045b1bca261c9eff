"""Run a study: check all of it, then do the jobs whose products its folder lacks."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from stream_uap.core.errors import InputError, RunError
from stream_uap.core.files import PathLike, bundled, find
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording
from stream_uap.models.training.device import pick_device
from stream_uap.study import expand, plan, pools, sources
from stream_uap.study.design import Design
from stream_uap.study.plan import Job
from stream_uap.study.recipe import read_recipe, within
from stream_uap.study.store import Store
from stream_uap.study.work import perform

MAX_WORKERS = 1024
COSTS = {"victim": 20, "template": 3, "cell": 1, "example": 1}  # rough shares of the time, for the estimate
WORKER_BYTES, COPIES_OF_DATA = 2**30, 4


@dataclass
class Tally:
    """How a run stands, in jobs of each kind. `kept` counts the cells that were there before it."""

    kept: int = 0
    planned: Counter[str] = field(default_factory=Counter)
    done: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)
    first_failure: str | None = None
    started: float = field(default_factory=time.monotonic)

    @property
    def cells(self) -> int:
        return self.kept + self.planned["cell"]

    @property
    def share(self) -> float:
        past, whole = (
            sum(COSTS[kind] * n for kind, n in jobs.items())
            for jobs in (self.done + self.failed, self.planned)
        )
        return past / whole if whole else 1.0

    @property
    def seconds_left(self) -> float | None:
        return (time.monotonic() - self.started) * (1 / self.share - 1) if self.share else None


def run_study(
    recipe: PathLike,
    out: PathLike,
    *,
    data: PathLike | None = None,
    only: str | list[str] = "",
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    dry_run: bool = False,
    progress: Progress = silent,
    watch: Callable[[Tally], None] = lambda tally: None,
) -> Tally:
    """Fill the folder `out` with the recipe's cells. A cell that fails is counted, and the others go on.

    data: the folder that holds the recipe's files or public sets.
    only: the tables to run.
    workers: local processes; by default as many as cores and memory allow, and 0 works in this process.
    scheduler: the address of a Dask scheduler, whose workers are used instead.
    dry_run: check the recipe and count its jobs, but write nothing.
    """
    if workers is not None and (scheduler or not 0 <= workers <= MAX_WORKERS):
        raise InputError(f"give 0 to {MAX_WORKERS} local workers, or a scheduler, which brings its own")
    on_gpu = not scheduler and pick_device(device).type == "cuda"
    path, store = find(recipe), Store(out)
    store.check()
    written = read_recipe(path, only)
    with within(path.name):
        expand.proofread(written)
        home = Path() if path == bundled(path.name) else path.parent
        sets, recordings = sources.load_all(
            written.data, home, Path(data).expanduser() if data else None, progress
        )
        design = expand.design_of(written, sets)

    tally = Tally()
    for jobs in plan.batches_of(design):
        missing = Counter(job.kind for job in plan.with_needs(jobs, store.has))
        tally.kept += sum(job.kind == "cell" for job in jobs) - missing["cell"]
        tally.planned += missing
    if dry_run:
        return tally
    pool: pools.Pool
    if scheduler:
        pool = pools.Cluster(recordings, scheduler)
    elif workers == 0:
        pool = pools.ThisProcess(recordings)
    else:
        pool = pools.Processes(recordings, workers or (1 if on_gpu else _affordable(recordings)))
    with ThreadPoolExecutor(2 * MAX_WORKERS) as threads, closing(pool):
        store.begin(design)
        tally.started = time.monotonic()
        watch(tally)
        for job, failure in _outcomes(design, store, pool, threads, device):
            (tally.failed if failure else tally.done)[job.kind] += 1
            if failure:
                tally.first_failure = tally.first_failure or f"{job}: {failure}"
                store.note_failure(f"{job}: {failure}")
            watch(tally)
    return tally


def _affordable(recordings: Mapping[str, Recording]) -> int:
    import loky
    import psutil

    each = WORKER_BYTES + COPIES_OF_DATA * sum(4 * own.signal.size for own in recordings.values())
    return max(1, min(loky.cpu_count(), psutil.virtual_memory().available // each))


def _outcomes(
    design: Design, store: Store, pool: pools.Pool, threads: ThreadPoolExecutor, device: str
) -> Iterator[tuple[Job, RunError | None]]:
    """Each job as it ends. The next batch is planned only when a worker would otherwise wait."""

    def carry_out(job: Job) -> RunError | None:
        if missing := [need for need in job.needs if not store.path(need).exists()]:
            return RunError(f"its {missing[0].kind} failed")
        try:
            inputs = [store.load(need) for need in job.needs]
        except InputError as error:
            return RunError(str(error))
        product = pool.run(partial(perform, job, inputs, device), job.subjects[0])
        if isinstance(product, RunError):
            return product
        store.keep(job, product)
        return None

    batches = plan.batches_of(design)
    waiting: list[Job] = []
    unfinished: set[str] = set()
    running: dict[Future[Any], Job] = {}
    while True:
        slots = pool.slots()
        while len(running) < slots:
            ready = (
                at for at, job in enumerate(waiting) if all(need.key not in unfinished for need in job.needs)
            )
            if (at := next(ready, None)) is not None:
                job = waiting.pop(at)
                running[threads.submit(carry_out, job)] = job
            elif jobs := next(batches, None):
                waiting += plan.with_needs(jobs, store.has)
                unfinished.update(job.key for job in waiting)
            else:
                break
        if not running:
            return
        for future in wait(running, 5, FIRST_COMPLETED).done:
            job = running.pop(future)
            unfinished.discard(job.key)
            yield job, future.result()
