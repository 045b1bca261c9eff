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
@live_options.rig()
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
) -> None:
    """Decode each trial of RIG-clean and of RIG-jammed under each defence, and print the final score.

    When it stops, by Ctrl-C or --trials, the whole rig does.
    """
    with live_options.running("classify", rig, broker, timeout) as (node, link):
        from stream_uap.core.log import logging_to
        from stream_uap.core.model import load_model
        from stream_uap.defences.runtime import decoders
        from stream_uap.live.classify import Classifier
        from stream_uap.live.feed import Feed
        from stream_uap.ui.score import print_summary

        victim = load_model(options.located(model))
        with logging_to(log, overwrite=overwrite) as write:
            classifier = Classifier(
                node,
                victim.task,
                decoders(victim, defence, seed=seed),
                grace=grace,
                trials=trials,
                seed=seed,
                log=write,
                feed=Feed(link),
            )
            try:
                classifier.run()
            except Exception:
                if classifier.summary["trials"]:
                    print_summary(classifier.summary, as_json=as_json)
                raise
            print_summary(classifier.summary, as_json=as_json)
