import math
import time
from contextlib import closing

import click

from stream_uap.cli import live_options, options
from stream_uap.core.errors import InputError, RunError
from stream_uap.live.node import stop_on_signals


@click.command("dashboard", short_help="Watch and steer a rig, or play a saved run.")
@click.option("--log", metavar="FILE", help="Play this saved run instead.")
@click.option(
    "--speed",
    type=live_options.Speed(),
    help="Of a log: 1 is ten trials a second.  [default: 1; max into a pipe]",
)
@options.as_json
@live_options.rig()
def command(
    log: str | None, speed: float | None, as_json: bool, rig: str, broker: str | None, timeout: float
) -> None:
    """Watch a rig, from before or after its start. Without --broker it runs an embedded one.

    In a terminal its keys steer the rig; q ends the run, and Ctrl-C only this dashboard.
    Into a pipe it prints plain lines, and ends with the run.
    """
    with stop_on_signals() as stop:
        from stream_uap.live.transport.address import parse_url
        from stream_uap.ui.dashboard.display import is_interactive, show
        from stream_uap.ui.dashboard.playback import LogPlayback
        from stream_uap.ui.dashboard.summary import print_run
        from stream_uap.ui.dashboard.watch import RigWatcher

        stays = is_interactive() and not as_json
        if speed and not log:
            raise InputError("--speed is for a --log; the keys - and + set a live rig's")
        watch = (
            LogPlayback(options.located(log), speed or (1.0 if stays else math.inf))
            if log
            else RigWatcher(rig, parse_url(broker) if broker else None)
        )
        with closing(watch):
            state = watch.state

            def is_over() -> bool:
                finished = bool(state.score and state.score.finished)
                if time.monotonic() - state.heard > timeout:
                    if finished:
                        return True
                    raise RunError(
                        f"{state.trouble or f'heard nothing of the rig {rig}'} for {timeout:g} s; "
                        "start its nodes with the same --rig and --broker, or raise --timeout"
                    )
                return stop.requested or (not stays and (finished or state.health("classify") == "ended"))

            show(watch, is_over, quiet=as_json)
        if state.score:
            print_run(
                watch.summary() if isinstance(watch, LogPlayback) else state.score.summary, as_json=as_json
            )
        elif state.health("classify") == "ended":
            raise RunError(f"the run ended without a score; classify {state.statuses['classify'][0].text}")
