import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from stream_uap.cli import options
from stream_uap.core.errors import RunError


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

    from stream_uap.report.folder import ReportFolder
    from stream_uap.report.terminal import as_object, print_tables
    from stream_uap.report.write import read_report, write_report
    from stream_uap.study.run import run_study
    from stream_uap.ui.study import watching

    # MNE and MOABB log to stdout, which is kept for results.
    with redirect_stdout(sys.stderr), watching() as watchers:
        study = run_study(path, folder, **watchers, **settings)
    facts = {"out": str(folder), "cells": study.cells, "kept": study.kept, "planned": study.planned}
    if settings["dry_run"]:
        jobs = ", ".join(f"{study.planned[kind]} {kind}s" for kind in ("victim", "template", "cell"))
        options.tell(
            json.dumps(facts) if as_json else f"the recipe is sound: {study.kept} cells kept; to do: {jobs}"
        )
        return
    content = read_report(folder)
    if as_json:
        print(json.dumps(facts | {"done": study.done, "failed": study.failed} | as_object(content)))
    else:
        print_tables(content)
    options.say(study.standing())
    if report:
        page = options.watched(write_report, content, folder / "report", overwrite=True)
        options.say(f"wrote {page}")
    else:
        ReportFolder(folder / "report").clear()  # it would show an earlier run
    if study.failed:
        raise RunError(study.failures())
