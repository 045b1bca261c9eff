from typing import Any

import click

from stream_uap.cli import live_options, options, speller_options


@click.command("jam", short_help="Add a template to the live stream.")
@click.option(
    "--template",
    metavar="FILE",
    multiple=True,
    default=["mi.npz"],
    show_default=True,
    help="What `craft` wrote. Repeat it to switch between several from the dashboard.",
)
@options.schedule
@options.playback
@options.gain
@speller_options.spell
@speller_options.repeats
@options.seed
@live_options.source
@live_options.rig()
@live_options.peers
def command(
    template: tuple[str, ...],
    schedule: str | None,
    offset: float | None,
    every: float | None,
    gain_error: float | None,
    clock_error: float | None,
    missing: float | None,
    gain: float,
    spell: str | None,
    repeats: int | None,
    seed: int,
    rig: str,
    broker: str | None,
    timeout: float,
    peers: str | None,
    **source: Any,
) -> None:
    """Read RIG-clean, add a template sample by sample, and publish the result as RIG-jammed.

    The schedule is the template's own, unless an option changes it. With --source, RIG-clean is made
    from another program's stream.
    """
    with live_options.running("jam", rig, broker, timeout, peers) as (node, _):
        from stream_uap.core.template import load_template
        from stream_uap.live.nodes.jam import jam
        from stream_uap.live.nodes.steering import SteeredJammer

        loaded = [load_template(options.located(name)) for name in template]
        jammer = SteeredJammer(
            loaded,
            schedule=schedule,
            offset=offset,
            every=every,
            gain=gain,
            gain_error=gain_error,
            clock_error=clock_error,
            missing=missing,
            seed=seed,
            spell=spell,
            repeats=repeats,
        )
        with live_options.sourced(
            node, loaded[0].task, source, needs_channels=loaded[0].layout == "fixed"
        ) as fed:
            jam(fed, jammer)
