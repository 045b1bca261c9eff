import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_uap.cli import options
from stream_uap.core.errors import RunError
from stream_uap.core.progress import Progress

if TYPE_CHECKING:
    from stream_uap.study.run import Tally

LINE_EVERY = 15  # seconds between lines of progress, where there is no terminal


@click.command("study", short_help="Run or resume a recipe's grid of experiments.")
@click.argument("recipe")
@click.option("--out", metavar="FOLDER", help="Where its cells and report go.  [default: RECIPE.study]")
@click.option("--data", metavar="FOLDER", help="Where the recipe's files or public sets lie.")
@click.option("--only", metavar="A,B", default="", help="Run these tables only.")
@click.option(
    "--workers", type=int, metavar="N", help="Local processes.  [default: as cores and memory allow]"
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
@click.option("--dry-run", is_flag=True, help="Check the recipe and count its jobs.")
@click.option("--report/--no-report", default=True, help="Write the page, tables and figures at the end.")
@options.together(options.device, options.as_json)
def command(recipe: str, out: str | None, report: bool, as_json: bool, **settings: Any) -> None:
    """Run a recipe's grid of experiments, or resume it, and report on it.

    \b
    Try `stream-uap study study-demo.toml`. A whole recipe:
        [data.mine]
        files = { anna = "anna.rec.npz", ben = "ben.rec.npz" }
        [table.budget]
        network = ["eegnet", "shallow"]
        xi = [0.05, 0.1, 0.2]
        columns = ["xi"]
    """
    path = options.located(recipe)
    folder = Path(out or f"{path.stem}.study").expanduser()

    from stream_uap.report.terminal import as_object, print_tables
    from stream_uap.report.write import read_report, write_report
    from stream_uap.study.run import run_study
    from stream_uap.study.store import FAILURES
    from stream_uap.ui.progress import progress_bars

    # MNE and MOABB log to stdout, which is kept for results.
    with redirect_stdout(sys.stderr), _watching() as (progress, watch):
        tally = run_study(path, folder, progress=progress, watch=watch, **settings)
    facts = {"out": str(folder), "cells": tally.cells, "kept": tally.kept, "planned": tally.planned}
    if settings["dry_run"]:
        jobs = ", ".join(f"{tally.planned[kind]} {kind}s" for kind in ("victim", "template", "cell"))
        options.tell(
            json.dumps(facts) if as_json else f"the recipe is sound: {tally.kept} cells kept; to do: {jobs}"
        )
        return
    content = read_report(folder)
    if as_json:
        print(json.dumps(facts | {"done": tally.done, "failed": tally.failed} | as_object(content)))
    else:
        print_tables(content)
    options.say(_standing(tally))
    if report:
        with progress_bars() as progress:
            page = write_report(content, folder / "report", overwrite=True, progress=progress)
        options.say(f"wrote {page}")
    if tally.failed:
        raise RunError(
            f"{tally.failed['cell']} of {tally.cells} cells failed; first the {tally.first_failure}\n"
            f"{folder / FAILURES} lists all; the same command tries them again"
        )


def _standing(tally: "Tally") -> str:
    parts = [f"{tally.kept + tally.done['cell']}/{tally.cells} cells"]
    parts += [f"{tally.kept} kept"] * bool(tally.kept)
    parts += [f"{tally.failed['cell']} failed"] * bool(tally.failed["cell"])
    parts += [f"{tally.done['victim']}/{tally.planned['victim']} victims"] * bool(tally.planned["victim"])
    if left := tally.seconds_left:
        parts.append(f"about {left:.0f} s left" if left < 100 else f"about {left / 60:.0f} min left")
    return ", ".join(parts)


@contextmanager
def _watching() -> Iterator[tuple[Progress, Callable[["Tally"], None]]]:
    """Bars while the data loads. Then one bar in a terminal, or a line now and then in a cluster's log."""
    from rich import progress
    from rich.console import Console

    from stream_uap.ui.progress import progress_bars

    console, due, loading = Console(stderr=True), 0.0, ExitStack()
    columns = progress.BarColumn(12), progress.TimeElapsedColumn(), progress.TextColumn("{task.description}")
    bar = progress.Progress(*columns, console=console, transient=True, refresh_per_second=2)

    def watch(tally: "Tally") -> None:
        nonlocal due
        loading.close()
        if console.is_terminal:
            bar.start()
            job = bar.task_ids[0] if bar.task_ids else bar.add_task("", total=1)
            bar.update(job, completed=tally.share, description=_standing(tally))
        elif time.monotonic() >= due and tally.share < 1:
            due = time.monotonic() + LINE_EVERY
            options.say(_standing(tally))

    try:
        with loading:
            yield loading.enter_context(progress_bars()), watch
    finally:
        bar.live.stop()
