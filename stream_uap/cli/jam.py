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
@options.together(options.schedule, options.playback, options.gain)
@options.together(speller_options.spell, speller_options.repeats, options.seed)
@live_options.source
@live_options.node
def command(template: tuple[str, ...], source: dict[str, Any], rig: dict[str, Any], **playing: Any) -> None:
    """Read RIG-clean, add a template sample by sample, and publish the result as RIG-jammed.

    The schedule is the template's own, unless an option changes it. With --source, RIG-clean is made
    from another program's stream.
    """
    with live_options.running("jam", **rig) as (node, _):
        from stream_uap.live.nodes.jam import jam
        from stream_uap.live.nodes.steering import SteeredJammer

        loaded = [options.TEMPLATE(name) for name in template]
        # The rounds of a source's characters travel with its flashes, whatever the template.
        rounds = playing.pop("repeats") if "grid" in source else None
        jammer, task, by_name = SteeredJammer(loaded, **playing), loaded[0].task, loaded[0].layout == "fixed"
        with live_options.sourced(node, task, source, rounds, needs_channels=by_name) as fed:
            jam(fed, jammer)
