"""Progress on stderr, so that stdout stays clean for results: bars in a terminal, and plain lines into a pipe."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from rich import progress
from rich.console import Console

from stream_uap.core.progress import Progress
from stream_uap.ui.text import plain

LINE_EVERY = 15.0  # seconds between lines of progress, where there is no terminal


def progress_bars() -> AbstractContextManager[Progress]:
    console = Console(stderr=True, markup=False, highlight=False)
    return _bars(console) if console.is_terminal else _lines()


@contextmanager
def _bars(console: Console) -> Iterator[Progress]:
    """One for each unfinished job."""
    name = progress.TextColumn("{task.description}", markup=False)
    columns = name, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn()
    jobs: dict[str, progress.TaskID] = {}

    def report(job: str, done: int, total: int) -> None:
        if job not in jobs:
            jobs[job] = bars.add_task(plain(job))
        bars.update(jobs[job], completed=done, total=total, visible=done < total)

    with progress.Progress(*columns, console=console, transient=True, refresh_per_second=4) as bars:
        yield report


@contextmanager
def _lines() -> Iterator[Progress]:
    """Each job is named as it starts. A thread says how long it has been, since one step may take minutes."""
    began, latest, named, ended = time.monotonic(), "working", set[str](), threading.Event()

    def report(job: str, done: int, total: int) -> None:
        nonlocal latest
        latest = plain(job)
        if job not in named:
            named.add(job)
            print(f"{latest} ...", file=sys.stderr)

    def remind() -> None:
        with suppress(OSError):  # the reader may have gone
            while not ended.wait(LINE_EVERY):
                print(f"{latest} ... {time.monotonic() - began:.0f} s so far", file=sys.stderr)

    threading.Thread(target=remind, daemon=True).start()
    try:
        yield report
    finally:
        ended.set()
