"""Progress bars on stderr, so that stdout stays clean for results."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from stream_uap.core.progress import Progress
from stream_uap.ui.text import plain


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Yield a `Progress` that draws a bar for each unfinished job. Into a pipe it names each job once."""
    console = Console(stderr=True, markup=False, highlight=False)
    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )
    jobs: dict[str, progress.TaskID] = {}

    def report(job: str, done: int, total: int) -> None:
        if job not in jobs:
            jobs[job] = bars.add_task(plain(job))
            if not console.is_terminal:
                console.print(f"{plain(job)} ...")
        bars.update(jobs[job], completed=done, total=total, visible=done < total)

    with bars:
        yield report
