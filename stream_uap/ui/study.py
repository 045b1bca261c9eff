"""A study's progress."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from rich import progress
from rich.console import Console

from stream_uap.ui.progress import LINE_EVERY, progress_bars

if TYPE_CHECKING:
    from stream_uap.study.tally import Study


@contextmanager
def watching() -> Iterator[dict[str, Any]]:
    """The `progress` and `watch` of a study: bars while its data loads, then one bar, or lines in a cluster's log."""
    console, due, loading = Console(stderr=True, highlight=False), 0.0, ExitStack()
    columns = progress.BarColumn(12), progress.TimeElapsedColumn(), progress.TextColumn("{task.description}")
    bar = progress.Progress(*columns, console=console, transient=True, refresh_per_second=2)

    def watch(study: "Study") -> None:
        nonlocal due
        loading.close()
        if console.is_terminal:
            bar.start()
            job = bar.task_ids[0] if bar.task_ids else bar.add_task("", total=1)
            bar.update(job, completed=study.share, description=study.standing())
        elif time.monotonic() >= due and study.share < 1:
            due = time.monotonic() + LINE_EVERY
            console.print(study.standing())

    try:
        with loading:
            yield {"progress": loading.enter_context(progress_bars()), "watch": watch}
    finally:
        bar.live.stop()
