from typing import Any

import click

import stream_uap
from stream_uap.cli import options


@click.command("attack")
@options.recording
@options.victim
@click.option("--method", default="fgsm", show_default=True, help="fgsm, bim, jsma, cw or deepfool.")
@click.option("--source", type=options.MODEL, help="Black-box: craft on this other model.")
@click.option(
    "--against", default="none", metavar="DEFENCE", help="Craft with full knowledge of this defence."
)
@click.option("--classifier-only", is_flag=True, help="Know only that defence's classifier.")
@click.option(
    "--xi",
    help="The most that a value moves, such as 0.1 or 2uV.  [default: 0.2; for images 0.3; for jsma 1]",
)
@click.option("--steps", type=int, help="[default: 40 for bim, 50 for deepfool, 200 in each search of cw]")
@click.option("--share", type=float, help="The share of features that jsma may move.  [default: 0.1]")
@click.option("--confidence", type=float, help="The lead in logits that cw asks for.  [default: 5]")
@click.option("--overshoot", type=float, help="How far deepfool goes past the boundary.  [default: 0.1]")
@click.option("--labels", default="predicted", help="What to push away from: predicted (default) or true.")
@options.together(options.defences, options.split, options.device, options.scoring, options.log)
def command(as_json: bool, **settings: Any) -> None:
    """Attack each trial with a perturbation of its own, offline."""
    from stream_uap.ui.score import print_summary

    print_summary(options.watched(stream_uap.attack, **settings), as_json=as_json)
