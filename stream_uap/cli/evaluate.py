from typing import Any

import click

import stream_uap
from stream_uap.cli import options, speller_options


@click.command("evaluate", short_help="Score a model and a template offline.")
@options.recording
@options.victim
@click.option("--template", type=options.InputFile(), help="The attack; without one, only clean scores.")
@options.together(options.defences, options.schedule, options.playback, options.gain, options.split)
@click.option(
    "--placements",
    type=click.IntRange(1, 10_000),
    help="Also score over this many jammer seeds.  [default: 30 for a mini template]",
)
@options.together(speller_options.spell, speller_options.reading)
@options.together(options.scoring, options.log)
def command(as_json: bool, **settings: Any) -> None:
    """Score a model and a template offline, exactly as a live run would."""
    from stream_uap.ui.score import print_summary

    print_summary(options.watched(stream_uap.evaluate, **settings), as_json=as_json)
