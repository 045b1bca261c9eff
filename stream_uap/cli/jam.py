import click

from stream_uap.cli import live_options, options


@click.command("jam", short_help="Add a template to the live stream.")
@click.option("--template", metavar="FILE", default="mi.npz", show_default=True, help="What `craft` wrote.")
@options.schedule
@options.gain
@options.seed
@live_options.rig()
def command(
    template: str,
    schedule: str | None,
    offset: float | None,
    every: float | None,
    gain: float,
    seed: int,
    rig: str,
    broker: str | None,
    timeout: float,
) -> None:
    """Read RIG-clean, add a template sample by sample, and publish the result as RIG-jammed.

    The schedule is the template's own, unless an option changes it.
    """
    with live_options.running("jam", rig, broker, timeout) as (node, _):
        from stream_uap.core.template import load_template
        from stream_uap.live.jam import jam

        loaded = load_template(options.located(template))
        jam(node, loaded, schedule=loaded.schedule.changed(schedule, offset, every), gain=gain, seed=seed)
