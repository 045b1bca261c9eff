from typing import Any

import click

from stream_uap.cli import live_options, options


@click.command("classify", short_help="Decode the clean and jammed streams, and score the attack.")
@click.option(
    "--model", metavar="FILE", default="mi.model.npz", show_default=True, help="What `train` wrote."
)
@options.defences
@click.option(
    "--grace",
    type=click.FloatRange(0),
    default=10.0,
    show_default=True,
    metavar="SECONDS",
    help="How long to hold the start for a jammer.",
)
@options.log
@options.scoring
@live_options.source
@live_options.rig()
@live_options.peers
def command(
    model: str,
    defence: str | None,
    grace: float,
    log: str | None,
    overwrite: bool,
    as_json: bool,
    trials: int | None,
    seed: int,
    rig: str,
    broker: str | None,
    timeout: float,
    peers: str | None,
    **source: Any,
) -> None:
    """Decode each trial of RIG-clean and of RIG-jammed under each defence, and print the final score.

    When it stops, by Ctrl-C or --trials, the whole rig does. With --source, RIG-clean is made from
    another program's stream.
    """
    with live_options.running("classify", rig, broker, timeout, peers) as (node, link):
        from stream_uap.core.log import logging_to
        from stream_uap.core.model import load_model
        from stream_uap.defences.runtime import decoders
        from stream_uap.live.nodes.classify import ClassifyNode
        from stream_uap.live.nodes.feed import DashboardFeed
        from stream_uap.ui.dashboard.summary import print_run

        victim = load_model(options.located(model))
        ready = decoders(victim, defence, seed=seed)
        with (
            logging_to(log, overwrite=overwrite) as write,
            live_options.sourced(node, victim.task, source) as fed,
        ):
            classifier = ClassifyNode(
                fed, victim.task, ready, DashboardFeed(link), grace=grace, trials=trials, seed=seed, log=write
            )
            try:
                classifier.run()
            except Exception:
                if classifier.summary["trials"]:
                    print_run(classifier.summary, as_json=as_json)
                raise
            print_run(classifier.summary, as_json=as_json)
