"""What `import`, `info`, `download` and `train` share."""

import json
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_uap.cli import options

if TYPE_CHECKING:
    from stream_uap.core.recording import Recording


class OrWord(click.ParamType):
    """A value of some type, or one of a few words."""

    def __init__(self, otherwise: click.ParamType, *words: str) -> None:
        self.name, self.otherwise, self.words = otherwise.name, otherwise, words

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value.casefold() in self.words:
            return value.casefold()
        try:
            return self.otherwise.convert(value, param, ctx)
        except click.BadParameter as error:
            self.fail(f"{error.message.rstrip('.')}, nor {' or '.join(self.words)}.", param, ctx)


cutting = options.together(
    click.option(
        "--window", type=options.Numbers(2), metavar="START,END", help="A trial, in seconds after its event."
    ),
    click.option(
        "--band",
        type=OrWord(options.Numbers(2), "none"),
        metavar="LOW,HIGH",
        help="The band-pass in Hz, or none.",
    ),
    click.option(
        "--scaling",
        type=OrWord(click.FLOAT, "running", "ems", "none"),
        metavar="HOW",
        help="running, ems, none, or microvolts a unit.  [default: running, or measured]",
    ),
)
task = options.together(
    click.option("--channels", metavar="A,B", help="Channels to keep, in this order.  [default: all EEG]"),
    cutting,
    click.option(
        "--clip", type=OrWord(click.FLOAT, "none"), metavar="UNITS", help="The limit after scaling, or none."
    ),
    click.option(
        "--resample", type=float, metavar="HZ", help="[default: the file's rate; 250 or 256 if above 520]"
    ),
)
hints = options.together(
    click.option("--signal", metavar="NAME", help="The array or XDF stream that holds the EEG."),
    click.option("--sfreq", type=float, metavar="HZ", help="The rate, if the file does not say."),
    click.option("--unit", metavar="V|mV|uV", help="The unit, if the file does not say or is wrong."),
)
onsets = click.option(
    "--onsets",
    metavar="HOW",
    help="What a side-car's onsets count: s, ms, samples, samples-from-1, clock, counter. "
    "For codes that are held until the next: changes (each makes one trial), or last=N (the last makes N).",
)
TRIGGERS = "The channel, array, marker stream or side-car file that holds the events."
LABELS = "An array, column or file with a label for each event, or for each sample."


def import_command(files: tuple[str, ...], facts: Mapping[str, Any], chosen: Mapping[str, Any]) -> str:
    """What these facts of the files suggest, with the options that the user has given."""
    given = {name: value for name, value in chosen.items() if value}
    return shlex.join(["stream-uap", "import", *files, *options.flags(facts["suggested"] | given)])


def write(
    path: Path, make: Callable[..., "Recording"], overwrite: bool, as_json: bool, **chosen: Any
) -> None:
    """Make a recording, say what was noted on the way, save it and describe it."""
    from stream_uap.data.describe import of_recording
    from stream_uap.ui.info import print_facts

    notes: list[str] = []
    recording = options.watched(make, note=notes.append, **chosen)
    for note in notes:
        options.say(note)
    recording.save(path, overwrite=overwrite)
    facts = {"file": str(path), **of_recording(recording)}
    if as_json:
        print(json.dumps(facts))
    else:
        print_facts(facts)
        options.say(f"next: stream-uap train {options.quoted(path)}")
