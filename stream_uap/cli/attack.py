from typing import Any

import click

from stream_uap.cli import options


@click.command("attack")
@click.argument("recording")
@click.option("--model", required=True, metavar="FILE", help="The victim.")
@click.option("--method", default="fgsm", show_default=True, help="fgsm, bim, jsma, cw or deepfool.")
@click.option("--source", metavar="FILE", help="Black-box: craft on this other model.")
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
def command(
    recording: str, model: str, source: str | None, defence: str | None, as_json: bool, **settings: Any
) -> None:
    """Attack each trial with a perturbation of its own, offline."""
    from stream_uap.core.model import load_model
    from stream_uap.core.recording import load_recording

    data, victim = load_recording(options.located(recording)), load_model(options.located(model))
    other = load_model(options.located(source)) if source else None

    from stream_uap.experiments.per_input import attack
    from stream_uap.ui.progress import progress_bars
    from stream_uap.ui.score import print_summary

    with progress_bars() as progress:
        summary = attack(data, victim, source=other, defences=defence, progress=progress, **settings)
    print_summary(summary, as_json=as_json)
