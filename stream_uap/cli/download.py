import json
from pathlib import Path
from typing import Any

import click

from stream_uap.cli import data_options, options
from stream_uap.data.datasets.catalogue import SETS


@click.command("download", short_help="Fetch a public data set as a recording.")
@click.argument("name", required=False)
@click.option("--subject", type=int, metavar="N", help="[default: the first]")
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the set's files are kept.  [default: MNE_DATA, or ~/mne_data]",
)
@click.option("--mirror", metavar="URL", help="Another address of the image sets' files.")
@click.option("--accept", is_flag=True, help="Accept the licence of a set that asks for it.")
@data_options.task
@options.out
@options.as_json
def command(
    name: str | None, subject: int | None, out: str | None, overwrite: bool, as_json: bool, **chosen: Any
) -> None:
    """Fetch the public set NAME, unless its files are here, and write it as a recording.

    Without NAME, list the sets.
    """
    from stream_uap.ui.info import print_listing

    if not name:
        sets = {**SETS, "moabb:CLASS": "any other imagery or ERP set that MOABB has"}
        if as_json:
            print(json.dumps({"sets": sets}))
        else:
            print_listing(list(sets.items()))
        return

    from stream_uap.data.datasets.public import fetch

    stem = name.casefold().rpartition(":")[2] + ("" if subject is None else f"-{subject}")
    path = options.output(out, stem, ".rec.npz", overwrite=overwrite)
    data_options.write(path, fetch, overwrite, as_json, name=name, subject=subject, **chosen)
