from typing import Any

import click

from stream_uap.cli import options, speller_options


@click.command("evaluate", short_help="Score a model and a template offline.")
@click.argument("recording")
@click.option("--model", required=True, metavar="FILE", help="The victim.")
@click.option("--template", metavar="FILE", help="The attack; without one, only clean scores.")
@options.together(options.defences, options.schedule, options.playback, options.gain, options.split)
@click.option(
    "--placements",
    type=click.IntRange(1, 10_000),
    help="Also score over this many jammer seeds.  [default: 30 for a mini template]",
)
@options.together(speller_options.spell, speller_options.reading)
@options.together(options.scoring, options.log)
def command(
    recording: str, model: str, template: str | None, defence: str | None, as_json: bool, **settings: Any
) -> None:
    """Score a model and a template offline, exactly as a live run would."""
    from stream_uap.core.model import load_model
    from stream_uap.core.recording import load_recording
    from stream_uap.experiments.evaluate import evaluate
    from stream_uap.ui.progress import progress_bars
    from stream_uap.ui.score import print_summary

    data, victim = load_recording(options.located(recording)), load_model(options.located(model))
    attack = options.located(template) if template else None
    with progress_bars() as progress:
        summary = evaluate(data, victim, attack, defences=defence, progress=progress, **settings)
    print_summary(summary, as_json=as_json)
