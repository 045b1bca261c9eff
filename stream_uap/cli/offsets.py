import json
from typing import Any

import click

import stream_uap
from stream_uap.cli import options


@click.command("offsets")
@options.recording
@options.victim
@click.option("--template", type=options.TEMPLATE, required=True, help="The attack.")
@click.option(
    "--seconds",
    type=options.Numbers(),
    metavar="A,B",
    help="The offsets.  [default: up to half a trial each way]",
)
@options.together(options.defences, options.split, options.scoring)
def command(as_json: bool, **settings: Any) -> None:
    """Score a template that comes early or late."""
    from stream_uap.ui.score import print_offsets

    scores = options.watched(stream_uap.offsets, **settings)
    if as_json:
        print(json.dumps(scores.as_json()))
    else:
        print_offsets(settings["template"].threat_model(), scores)
