"""stream-uap import"""

from typing import Any

import click

from stream_uap.cli import options


@click.command("import")
@click.argument("files", nargs=-1, required=True)
@click.option("--paradigm", default="mi", help="mi, p300, ern or image.")
@click.option("--events", multiple=True, metavar="CODE=CLASS,...", help="The events that start trials.")
@click.option("--channels", metavar="A,B", help="Channels to keep.  [default: all EEG]")
@click.option("--window", type=options.Numbers(2), metavar="START,END", help="Seconds after each event.")
@click.option("--signal", metavar="NAME", help="The array that holds the EEG.")
@click.option("--triggers", metavar="NAME", help="The array that holds the events.")
@click.option("--sfreq", type=float, metavar="HZ", help="The rate, if the file does not say.")
@options.out
def command(files: tuple[str, ...], out: str | None, overwrite: bool, **choices: Any) -> None:
    """Make a recording of EEG or image files."""
    from stream_uap.data.importer import import_recording

    path = options.output(out, files[0], ".rec.npz", overwrite=overwrite)
    recording = import_recording(files, note=options.say, **choices)
    recording.save(path, overwrite=overwrite)
    options.say(f"wrote {path}: {recording}")
