import json
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from stream_uap.cli import options
from stream_uap.cli.data_options import OrWord, cutting
from stream_uap.core.errors import InputError
from stream_uap.ui.text import percent

if TYPE_CHECKING:
    from stream_uap.core.model import Model

STATED = ("channels", "classes", "sfreq", "window", "band", "scaling", "clip")
OWN = ("weights", "args", "unpickle", "layout", "output", "input_gain")


def _json_object(ctx: click.Context, param: click.Parameter, text: str | None) -> dict[str, Any] | None:
    with suppress(ValueError):
        if text is None or isinstance(json.loads(text), dict):
            return None if text is None else json.loads(text)
    raise click.BadParameter(f"""expected a JSON object such as '{{"F1": 8}}', got {text!r}.""")


own = options.together(
    click.option(
        "--from",
        "source",
        metavar="FILE|MODULE:NAME",
        help="Your own classifier: .pt2, .onnx or an import path.",
    ),
    click.option("--weights", metavar="FILE", help="Its state dict: .pt, .safetensors or .npz."),
    click.option("--args", metavar="JSON", callback=_json_object, help="Keyword arguments of NAME."),
    click.option("--unpickle", is_flag=True, default=None, help="Trust those files to run any code."),
    click.option("--layout", help="Its input axes, such as bct, b1ct or btc.  [default: found by trying]"),
    click.option("--output", help="logits or probabilities.  [default: found by trying]"),
    click.option("--input-gain", type=float, help="Multiply each scaled trial on its way in."),
)
trials = options.together(
    click.option("--like", metavar="MODEL", help="Take the trials and preprocessing of this model."),
    click.option("--channels", metavar="A,B", help="In the classifier's order.  [default: the recording's]"),
    click.option("--classes", metavar="A,B", help="In the order of its outputs.  [default: the recording's]"),
    click.option("--sfreq", type=float, metavar="HZ", help="Refuse a recording at another rate."),
    cutting,
    click.option(
        "--clip",
        type=OrWord(click.FLOAT, "none"),
        metavar="UNITS",
        help="The limit after scaling.  [default: none with --scaling]",
    ),
)


@click.command("train", short_help="Train a classifier and its defences, or defend your own.")
@click.argument("recording")
@click.option(
    "--arch",
    help="eegnet (default), deep, shallow, csp, xdawn or linear; for ssvep cca (default), fbcca or a network; "
    "for images mnist (default) or fashion.",
)
@click.option(
    "--defence",
    "defences",
    default="none",
    metavar="A,B",
    help="Such as admit,guard, or your own as MODULE:NAME.",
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
    metavar="XI",
    help="The budget that robust, guard and linear train against, such as 2uV.  [default: 0.2; images 0.3]",
)
@click.option("--steps", type=int, help="The most optimiser steps.  [default: by the size of the data]")
@options.together(own, trials, options.device, options.seed, options.out, options.as_json)
def command(
    recording: str,
    arch: str | None,
    source: str | None,
    like: str | None,
    out: str | None,
    overwrite: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Train a classifier and its defences on a recording, or add defences to your own."""
    from stream_uap.core.model import load_model
    from stream_uap.core.recording import load_recording
    from stream_uap.ui.progress import progress_bars

    given, task = (
        {name: value for name in names if (value := settings.pop(name)) is not None}
        for names in (OWN, STATED)
    )
    if given and not source:
        raise InputError(
            f"--{next(iter(given)).replace('_', '-')} describes your own classifier; name it with --from"
        )
    if arch and source:
        raise InputError("an own model keeps its architecture and its weights; leave out --arch")
    data = load_recording(options.located(recording))
    if like:
        data = data.seen_as(load_model(options.located(like)).task)
    inputs = [name for name in (source, like, given.get("weights")) if name]
    path = options.output(out, recording, ".model.npz", overwrite=overwrite, inputs=inputs)

    from stream_uap.experiments.adopt import Stated, adopt
    from stream_uap.experiments.train import train

    with progress_bars() as progress:
        if source:
            model = adopt(data, source, to_save=True, progress=progress, **given, **task, **settings)
        else:
            model = train(Stated(**task).applied_to(data), arch=arch, progress=progress, **settings)
    model.save(path, overwrite=overwrite)
    if model.own:
        options.say(_assumed(model))
    if as_json:
        report = {"out": str(path), "arch": model.arch, "simulated": model.simulated}
        print(json.dumps(report | {"validation_balanced_accuracy": model.validation}))
        return
    scores = ", ".join(f"{name} {percent(score)}" for name, score in model.validation.items())
    checked = f"; balanced accuracy on {'simulated ' * model.simulated}validation data: {scores}"
    options.tell(f"wrote {path}: {model.arch}{checked * bool(scores)}")
    verb = "craft" if model.has_gradients else "audit"
    options.say(f"next: stream-uap {verb} {options.quoted(recording)} --model {options.quoted(path)}")


def _assumed(model: "Model") -> str:
    task, settings = model.task, model.settings
    return (
        f"{model.arch} gets {task.n_channels} channels at {task.sfreq:g} Hz, "
        f"{task.window[0]:g} to {task.window[1]:g} s, {task.describe_preprocessing()}, as {settings['layout']}; "
        f"it gives {settings['output']} of {', '.join(task.classes)}"
    )
