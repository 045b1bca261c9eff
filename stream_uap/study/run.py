"""Run a study: check all of it, then do the jobs whose products its folder lacks."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from stream_uap.core.arguments import verb
from stream_uap.core.errors import InputError, RunError, choose
from stream_uap.core.files import PathLike, bundled, find
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording
from stream_uap.models.training.device import pick_device
from stream_uap.study import expand, plan, pools, sources
from stream_uap.study.design import is_file
from stream_uap.study.own import gather
from stream_uap.study.own_code import importable
from stream_uap.study.plan import Job
from stream_uap.study.recipe import Recipe, read_recipe, within
from stream_uap.study.store import Store
from stream_uap.study.tally import Study
from stream_uap.study.work import perform

MAX_WORKERS = 1024
WORKER_BYTES, COPIES_OF_DATA = 2**30, 4


@verb
def run_study(
    recipe: PathLike | Recipe,
    out: PathLike,
    *,
    data: PathLike | None = None,
    only: str | list[str] = "",
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    dry_run: bool = False,
    progress: Progress = silent,
    watch: Callable[[Study], None] = lambda study: None,
) -> Study:
    """Fill the folder `out` with the recipe's cells. A cell that fails is counted, and the others go on.

    data: the folder that holds the recipe's files or public sets.
    only: the tables to run.
    workers: local processes; by default as many as cores and memory allow, and 0 works in this process.
    scheduler: the address of a Dask scheduler, whose workers are used instead.
    dry_run: check the recipe and count its jobs, but run none.
    """
    if workers is not None and (scheduler or not 0 <= workers <= MAX_WORKERS):
        raise InputError(f"give 0 to {MAX_WORKERS} local workers, or a scheduler, which brings its own")
    on_gpu = not scheduler and pick_device(device).type == "cuda"
    (store := Store(out)).check()
    if isinstance(recipe, Recipe):
        written, path = recipe, Path(recipe.title)
    else:
        written, path = read_recipe(recipe, only), find(recipe)
    with within(path.name):
        tables = expand.proofread(written)
        cases = [case for _, own in tables.values() for case in own]
        home = Path() if path == bundled(path.name) else path.parent
        folder = Path(data).expanduser() if data else None
        own_work = gather(cases, [home, Path(), folder or home], expand.BUILT_IN)
        used = {
            choose("data", name, written.data) for case in cases for name in case.get("data", written.data)
        }
        wanted = {name: data for name, data in written.data.items() if name in used}
        sets, recordings = sources.load_all(wanted, home, folder, progress)
        with importable(own_work.code):
            design = expand.design_of(written, tables, sets, own_work)

    study = Study(store, design)
    for jobs in plan.batches_of(design):
        missing = Counter(job.kind for job in plan.with_needs(jobs, store.has))
        study.kept += sum(job.kind == "cell" for job in jobs) - missing["cell"]
        study.planned += missing
    if dry_run:
        return study
    pool = here = pools.Pool(recordings)
    if scheduler:
        pool = pools.Cluster(recordings, scheduler)
    elif workers != 0:
        pool = pools.Processes(recordings, workers or (1 if on_gpu else _affordable(recordings)))

    def carry_out(jobs: list[Job]) -> RunError | None:
        try:
            inputs = [store.load_needed(need) for need in jobs[0].needs]
        except InputError as error:
            return RunError(str(error))
        reads_file = is_file(jobs[0].options.get("arch", ""))  # which only this machine has
        call = partial(perform, jobs, inputs, own_work, device)
        products = (here if reads_file else pool).run(call, jobs[0].subjects[0])
        if isinstance(products, RunError):
            return products
        for job, product in zip(jobs, products, strict=True):
            store.keep(job, product)
        return None

    with ThreadPoolExecutor(2 * MAX_WORKERS) as threads, closing(pool):
        store.begin(design)
        study.started = time.monotonic()
        watch(study)
        for job, failure in _outcomes(study, pool.slots, lambda jobs: threads.submit(carry_out, jobs)):
            (study.failed if failure else study.done)[job.kind] += 1
            if failure:
                study.first_failure = study.first_failure or f"{job}: {failure}"
                store.note_failure(f"{job}: {failure}")
            watch(study)
    return study


def _affordable(recordings: Mapping[str, Recording]) -> int:
    import loky
    import psutil

    each = WORKER_BYTES + COPIES_OF_DATA * sum(4 * own.signal.size for own in recordings.values())
    return max(1, min(loky.cpu_count(), psutil.virtual_memory().available // each))


def _outcomes(
    study: Study, slots: Callable[[], int], start: Callable[[list[Job]], Future[RunError | None]]
) -> Iterator[tuple[Job, RunError | None]]:
    """Each job as it ends. The next batch is planned only when a worker would otherwise wait."""
    batches = plan.batches_of(study.design)
    waiting: list[Job] = []
    unfinished: set[str] = set()
    running: dict[Future[Any], list[Job]] = {}
    while True:
        most = slots()
        while len(running) < most:
            ready = (
                at for at, job in enumerate(waiting) if all(need.key not in unfinished for need in job.needs)
            )
            if (at := next(ready, None)) is not None:
                job = waiting.pop(at)
                together = [job, *filter(job.shares_attack, waiting)]
                for other in together[1:]:
                    waiting.remove(other)
                running[start(together)] = together
            elif jobs := next(batches, None):
                waiting += plan.with_needs(jobs, study.store.has)
                unfinished.update(job.key for job in waiting)
            else:
                break
        if not running:
            return
        for future in wait(running, 5, FIRST_COMPLETED).done:
            for job in running.pop(future):
                unfinished.discard(job.key)
                yield job, future.result()
