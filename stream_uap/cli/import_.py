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
    from stream_uap.ui.progress import progress_bars

    inputs = (*files, *chosen["triggers"], *chosen["labels"])
    path = options.output(
        out, files[0].replace(".rec.npz", "-pooled.rec.npz"), ".rec.npz", overwrite=overwrite, inputs=inputs
    )
    notes: list[str] = []
    try:
        with progress_bars() as progress:
            recording = import_recording(files, note=notes.append, progress=progress, **chosen)
    except EventsNeeded as needed:
        facts = of_sources(needed.sources)
        print_facts(facts, stderr=as_json)
        given = {name: value for name, value in chosen.items() if value}
        line = data_options.import_command(files, facts["suggested"] | given | {"out": out})
        ask = "say which events are trials, and name their classes"
        if "events" not in facts["suggested"]:
            ask = "found no events (`stream-uap replay` plays the file without); say where they are"
        raise InputError(f"{ask}, as in\n{line}") from None
    for note in notes:
        options.say(note)
    data_options.save(recording, path, overwrite=overwrite, as_json=as_json)
