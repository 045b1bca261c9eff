import json
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import click

from stream_uap.cli import options
from stream_uap.ui.text import plain

COLUMNS = {
    "correct": "correct",
    "wrong": "wrong",
    "rejected": "rej.",
    "accepted_and_correct": "accepted,\ncorrect",
    "correct_ignoring_detector": "without\ndetector",
    "correct_or_rejected": "correct\nor rej.",
    "thesis": "thesis",
}


@click.command("thesis")
@click.argument("recipe")
@click.option("--recording", metavar="FILE", help="The images.  [default: the file that the recipe names]")
@click.option("--out", metavar="FOLDER", help="Keeps models and results.  [default: named after the recipe]")
@click.option(
    "--jobs", type=click.IntRange(1, 256), help="Processes that work at once.  [default: as `study`]"
)
@options.together(options.overwrite, options.device, options.as_json)
def command(recipe: str, out: str | None, jobs: int | None, as_json: bool, **settings: Any) -> None:
    """Rebuild the ADMIT thesis's tables, ours beside theirs.

    RECIPE is thesis-small.toml, thesis-mnist.toml, thesis-fashion.toml or your own. Run it again to resume.
    """
    path = options.located(recipe)
    folder = Path(out or path.stem)

    from stream_uap.study.thesis import thesis
    from stream_uap.ui.study import watching

    with watching() as watchers:
        results = thesis(path, folder, workers=0 if jobs == 1 else jobs, **watchers, **settings)
    if as_json:
        print(json.dumps(results))
    else:
        _print_tables(results)
    options.say(f"wrote {folder / 'results.json'}")


def _print_tables(results: dict[str, Any]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(highlight=False, markup=False, emoji=False)
    sizes = ", ".join(f"{count} {split}" for split, count in results["images"].items())
    console.print(
        f"{sizes} images; seed {results['seed']}; the last four columns are percentages", style="dim"
    )
    for table in results["tables"]:
        numbers = [Column(name, justify="right") for name in COLUMNS.values()]
        view = Table("", *numbers, box=box.SIMPLE_HEAD, show_edge=False, padding=0, header_style="dim")
        for (attack, nullify), cells in groupby(table["cells"], itemgetter("attack", "nullify")):
            view.add_row("{}, nullify {:g},{:g}".format(plain(attack), *nullify), style="bold")
            for cell in cells:
                view.add_row(f"  {cell['defence']}", *(_shown(cell[key]) for key in COLUMNS))
        console.print(f"\n{plain(table['title'])}", style="bold")
        console.print(view)


def _shown(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)
