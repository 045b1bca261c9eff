import math

import click

from stream_uap.cli import live_options, options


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
@live_options.rig()
def command(
    recording: str,
    speed: float,
    loop: bool,
    split: str,
    trials: int | None,
    chunk: int | None,
    rig: str,
    broker: str | None,
    timeout: float,
) -> None:
    """Play RECORDING (by default the bundled mi.rec.npz) as the LSL stream RIG-clean.

    It starts when `classify`, or any other program, is ready to read it.
    """
    with live_options.running("replay", rig, broker, timeout) as (node, _):
        from stream_uap.core.recording import load_recording
        from stream_uap.live.replay import replay

        replay(
            node,
            load_recording(options.located(recording)),
            split=split,
            speed=None if speed == math.inf else speed,
            loop=loop,
            trials=trials,
            chunk=chunk,
        )
