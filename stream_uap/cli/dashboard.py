import time
from contextlib import closing

import click

from stream_uap.cli import live_options, options
from stream_uap.core.errors import RunError
from stream_uap.live.node import stop_on_signals


@click.command("dashboard", short_help="Watch a rig's score and signals.")
@options.as_json
@live_options.rig()
def command(as_json: bool, rig: str, broker: str | None, timeout: float) -> None:
    """Watch a rig, from before or after its start. Without --broker it runs an embedded one.

    In a terminal it stays until Ctrl-C. Into a pipe it prints plain lines, and ends with the run.
    """
    with stop_on_signals() as stop:
        from stream_uap.live.address import parse_url
        from stream_uap.live.watch import Watch
        from stream_uap.ui.dashboard import is_interactive, show
        from stream_uap.ui.score import print_summary

        stays = is_interactive() and not as_json
        with closing(Watch(rig, parse_url(broker) if broker else None)) as watch:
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
            print_summary(state.score.summary, as_json=as_json)
        elif state.health("classify") == "ended":
            raise RunError(f"the run ended without a score; classify {state.statuses['classify'][0].text}")
