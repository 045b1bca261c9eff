import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_uap.cli import data_options, live_options, options
from stream_uap.core.errors import InputError

if TYPE_CHECKING:
    from stream_uap.core.recording import Recording


@click.command("replay", short_help="Play a recording as a live LSL stream.")
@click.argument("recording", default="mi.rec.npz")
@click.option(
    "--speed", type=live_options.Speed(), default="1", show_default=True, help="Times real time, or max."
)
@live_options.loop
@options.split
@options.trials
@click.option(
    "--chunk", type=click.IntRange(1, 2048), metavar="N", help="Samples in each push.  [default: 40 ms]"
)
@options.grouped(
    "reading",
    click.option(
        "--events", metavar="CODE=CLASS,...", help="For a file not imported: the events that are trials."
    ),
    click.option(
        "--resample", type=float, metavar="HZ", help="For a file not imported: the rate to play at."
    ),
    data_options.onsets,
    data_options.hints,
)
@live_options.node
def command(
    recording: str, speed: float, reading: dict[str, Any], rig: dict[str, Any], **playing: Any
) -> None:
    """Play RECORDING (by default the bundled mi.rec.npz) as the LSL stream RIG-clean.

    It starts when `classify`, or any other program, is ready to read it. Anything that `import` reads
    plays too, whole, with its events as classes.
    """
    with live_options.running("replay", **rig) as (node, _):
        from stream_uap.live.nodes.replay import replay

        opened = _opened(options.located(recording), reading, node.say)
        replay(node, opened, speed=None if speed == math.inf else speed, **playing)


def _opened(path: Path, given: dict[str, Any], note: Callable[[str], None]) -> "Recording":
    from stream_uap.core import archive
    from stream_uap.core.recording import load_recording

    if path.name.endswith(".rec.npz") or archive.is_ours(path):
        if given:
            raise InputError(
                f"{path} is already imported, so --{next(iter(given))} does not apply; leave it out"
            )
        return load_recording(path)
    from stream_uap.data.importing.importer import playable

    return playable(path, note=note, **given)
