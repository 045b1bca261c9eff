import json
from typing import Any

import click

from stream_uap.cli import options


@click.command("offsets")
@click.argument("recording")
@click.option("--model", required=True, metavar="FILE", help="The victim.")
@click.option("--template", required=True, metavar="FILE", help="The attack.")
@click.option(
    "--seconds",
    type=options.Numbers(),
    metavar="A,B",
    help="The offsets.  [default: up to half a trial each way]",
)
@options.together(options.defences, options.split, options.scoring)
def command(
    recording: str, model: str, template: str, defence: str | None, as_json: bool, **settings: Any
) -> None:
    """Score a template that comes early or late."""
    from stream_uap.core.model import load_model
    from stream_uap.core.recording import load_recording
    from stream_uap.core.template import load_template
    from stream_uap.experiments.offsets import offsets
    from stream_uap.ui.progress import progress_bars
    from stream_uap.ui.score import print_offsets

    data, victim = load_recording(options.located(recording)), load_model(options.located(model))
    attack = load_template(options.located(template))
    with progress_bars() as progress:
        scores = offsets(data, victim, attack, defences=defence, progress=progress, **settings)
    if as_json:
        print(json.dumps({"offsets": [{"offset": offset, **summary} for offset, summary in scores.items()]}))
    else:
        print_offsets(attack.threat_model(), scores)
