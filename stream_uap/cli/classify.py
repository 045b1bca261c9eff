from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from stream_uap.cli import live_options, options, speller_options
from stream_uap.core.errors import RunError

if TYPE_CHECKING:
    from stream_uap.core.score import Summary


@click.command("classify", short_help="Decode the clean and jammed streams, and score the attack.")
@click.option(
    "--model", metavar="FILE", default="mi.model.npz", show_default=True, help="What `train` wrote."
)
@options.defences
@click.option(
    "--grace",
    type=click.FloatRange(0),
    metavar="SECONDS",
    help="How long to hold the start for a jammer.  [default: 10; with a --source, 0 unless `jam` runs]",
)
@speller_options.reading
@options.log
@options.scoring
@live_options.source
@live_options.node
def command(
    model: str,
    defence: str | None,
    log: str | None,
    overwrite: bool,
    as_json: bool,
    source: dict[str, Any],
    rig: dict[str, Any],
    **scoring: Any,
) -> None:
    """Decode each trial of RIG-clean and of RIG-jammed under each defence, and print the final score.

    Each decision is published at once in the LSL stream RIG-decisions. When it stops, by Ctrl-C or --trials,
    the whole rig does. With --source, RIG-clean is made from another program's stream.
    """
    with live_options.running("classify", **rig) as (node, link):
        from stream_uap.core.log import logging_to
        from stream_uap.defences.runtime import decoders
        from stream_uap.live.nodes.classify import ClassifyNode
        from stream_uap.live.nodes.decisions import DecisionOutlet
        from stream_uap.live.nodes.feed import DashboardFeed
        from stream_uap.ui.dashboard.summary import print_run

        victim = options.MODEL(model)
        ready = decoders(victim, defence, seed=scoring["seed"])
        with (
            logging_to(log, overwrite=overwrite) as write,
            closing(DecisionOutlet(node, victim.task, list(ready))) as outlet,
            live_options.sourced(node, victim.task, source, scoring["repeats"]) as fed,
        ):
            classifier = ClassifyNode(fed, victim, ready, DashboardFeed(link), outlet, log=write, **scoring)
            try:
                classifier.run()
            finally:
                if (summary := classifier.summary) and (summary["trials"] or summary["lost"]):
                    print_run(summary, as_json=as_json)
        if not (summary and summary["trials"]):
            raise RunError(f"no trial was scored: {_why_nothing(summary, source.get('source'))}")


def _why_nothing(summary: "Summary | None", source: str | None) -> str:
    stream = f"the source {source!r}" if source else "the stream"
    if not summary:
        return f"the run ended before {stream} began"
    if summary["lost"]:
        return f"all {summary['lost']} trials of {stream} were lost to gaps, late markers or its amplitude"
    return f"{stream} held none before the run ended; a source's markers must match --events"
