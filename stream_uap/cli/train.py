import json
from typing import Any

import click

from stream_uap.cli import options
from stream_uap.ui.text import percent


@click.command("train")
@click.argument("recording")
@click.option(
    "--arch", help="eegnet (default), deep, shallow, csp or xdawn; for images mnist (default) or fashion."
)
@click.option(
    "--defence", "defences", default="none", metavar="A,B", help="Such as none,admit,admit-random,guard."
)
@click.option(
    "--nullify",
    type=options.Numbers(2),
    default="3,4",
    show_default=True,
    metavar="MEAN,SD",
    help="Percent of features that ADMIT nullifies.",
)
@click.option(
    "--false-rejects", default=0.01, show_default=True, help="Share of clean data that ADMIT may reject."
)
@click.option(
    "--robust-xi",
    type=float,
    help="The budget that robust and guard train against.  [default: 0.2; images 0.3]",
)
@click.option("--steps", type=int, help="The most optimiser steps.  [default: by the size of the data]")
@options.together(options.device, options.seed, options.out, options.as_json)
def command(recording: str, out: str | None, overwrite: bool, as_json: bool, **settings: Any) -> None:
    """Train a classifier and its defences on a recording."""
    from stream_uap.core.recording import load_recording
    from stream_uap.ui.progress import progress_bars

    data = load_recording(options.located(recording))
    path = options.output(out, recording, ".model.npz", overwrite=overwrite)

    from stream_uap.experiments.train import train

    with progress_bars() as progress:
        model = train(data, progress=progress, **settings)
    model.save(path, overwrite=overwrite)
    if as_json:
        report = {"out": str(path), "arch": model.arch, "simulated": model.simulated}
        print(json.dumps(report | {"validation_balanced_accuracy": model.validation}))
        return
    scores = ", ".join(f"{name} {percent(score)}" for name, score in model.validation.items())
    options.tell(
        f"wrote {path}: {model.arch}; balanced accuracy on {'simulated ' * model.simulated}validation data: {scores}"
    )
    options.say(f"next: stream-uap craft {options.quoted(recording)} --model {options.quoted(path)}")
