from pathlib import Path
from typing import Any

import click

from stream_uap.cli import data_options, options, speller_options
from stream_uap.core.errors import InputError


@click.command("import", short_help="Make a recording of EEG or image files.")
@click.argument("files", nargs=-1, required=True)
@click.option(
    "--paradigm", metavar="NAME", help="mi, p300, ern, ssvep or image; it sets the window and the band."
)
@click.option("--events", multiple=True, metavar="CODE=CLASS,...", help="The events that are trials.")
@data_options.task
@click.option(
    "--span", type=options.Numbers(2), metavar="START,END", help="How long the class holds; training crops."
)
@click.option("--split", metavar="A,B", help="For each file: train, validation or test.")
@click.option("--triggers", multiple=True, metavar="NAME", help=data_options.TRIGGERS)
@click.option("--labels", multiple=True, metavar="NAME", help=data_options.LABELS)
@click.option("--names", metavar="A,B", help="The channels' names, if the file does not say.")
@speller_options.importing
@data_options.onsets
@data_options.hints
@options.out
@options.as_json
def command(files: tuple[str, ...], out: str | None, overwrite: bool, as_json: bool, **chosen: Any) -> None:
    """Make a recording of FILES: EDF, BDF, GDF, FIF, BrainVision, EEGLAB, XDF, MATLAB, NumPy, CSV or idx.

    Several files are runs, in order: the last 30% test, and the one before them validates. One or two files
    are split in time, 60/10/30. Several .rec.npz files are pooled.

    Without --events it shows what the files hold, and the command to run.
    """
    from stream_uap.data.describe import of_sources
    from stream_uap.data.importing.importer import EventsNeeded, import_recording
    from stream_uap.ui.info import print_facts

    if pair := next((name for name in files if "=" in name and not Path(name).expanduser().exists()), None):
        raise InputError(f"{pair} is no file; list --events with commas and no spaces, as in 1=left,2=right")
    inputs = (*files, *chosen["triggers"], *chosen["labels"])
    named = files[0].replace(".rec.npz", "-pooled.rec.npz")
    path = options.output(out, named, ".rec.npz", overwrite=overwrite, inputs=inputs)
    try:
        data_options.write(path, import_recording, overwrite, as_json, files=files, **chosen)
    except EventsNeeded as needed:
        facts = of_sources(needed.sources)
        print_facts(facts, stderr=as_json)
        line = data_options.import_command(files, facts, chosen | {"out": out})
        ask = "say which events are trials, and name their classes"
        if "events" not in facts["suggested"]:
            ask = "found no events (`stream-uap replay` plays the file without); say where they are"
        raise InputError(f"{ask}, as in\n{line}") from None
