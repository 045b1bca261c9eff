import json
from contextlib import suppress
from typing import Any

import click

import stream_uap
from stream_uap.cli import options
from stream_uap.cli.data_options import OrWord, cutting
from stream_uap.core.errors import InputError
from stream_uap.ui.text import percent


def _json_object(ctx: click.Context, param: click.Parameter, text: str | None) -> dict[str, Any] | None:
    with suppress(ValueError):
        if text is None or isinstance(json.loads(text), dict):
            return None if text is None else json.loads(text)
    raise click.BadParameter(f"""expected a JSON object such as '{{"F1": 8}}', got {text!r}.""")


own = options.grouped(
    "own",
    click.option("--weights", metavar="FILE", help="Its state dict: .pt, .safetensors or .npz."),
    click.option("--args", metavar="JSON", callback=_json_object, help="Keyword arguments of NAME."),
    click.option("--unpickle", is_flag=True, default=None, help="Trust those files to run any code."),
    click.option("--layout", help="Its input axes, such as bct, b1ct or btc.  [default: found by trying]"),
    click.option("--output", help="logits or probabilities.  [default: found by trying]"),
    click.option("--input-gain", type=float, help="Multiply each scaled trial on its way in."),
)
stated = options.grouped(
    "stated",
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
@click.option(
    "--from", "source", metavar="FILE|MODULE:NAME", help="Your own classifier: .pt2, .onnx or an import path."
)
@own
@click.option("--like", metavar="MODEL", help="Take the trials and preprocessing of this model.")
@options.together(stated, options.device, options.seed, options.out, options.as_json)
def command(
    recording: str,
    arch: str | None,
    source: str | None,
    own: dict[str, Any],
    like: str | None,
    stated: dict[str, Any],
    out: str | None,
    overwrite: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Train a classifier and its defences on a recording, or add defences to your own."""
    if own and not source:
        raise InputError(f"{options.flags(own)[0]} describes your own classifier; name it with --from")
    if arch and source:
        raise InputError("an own model keeps its architecture and its weights; leave out --arch")
    data = options.RECORDING(recording)
    if like:
        data = data.seen_as(options.MODEL(like).task)
    inputs = [name for name in (recording, source, like, own.get("weights")) if name]
    path = options.output(out, recording, ".model.npz", overwrite=overwrite, inputs=inputs)
    if source:
        model = options.watched(stream_uap.adopt, data, source, to_save=True, **own, **stated, **settings)
    else:
        from stream_uap.experiments.adopt import Stated

        model = options.watched(stream_uap.train, Stated(**stated).applied_to(data), arch=arch, **settings)
    model.save(path, overwrite=overwrite)
    if model.own:
        options.say(_assumed(model))
    if as_json:
        report = {"out": str(path), "arch": model.arch, "simulated": model.simulated}
        print(json.dumps(report | {"validation_balanced_accuracy": model.validation}))
        return
    scores = ", ".join(f"{name} {percent(score)}" for name, score in model.validation.items())
    checked = f"; balanced accuracy on {options.validation_data(model.simulated)}: {scores}" if scores else ""
    options.tell(f"wrote {path}: {model.arch}{checked}")
    verb = "craft" if model.has_gradients else "audit"
    more = " --speller" if data.speller and model.has_gradients else ""
    options.say(f"next: stream-uap {verb} {options.quoted(recording)} --model {options.quoted(path)}{more}")


def _assumed(model: "stream_uap.Model") -> str:
    task, settings = model.task, model.settings
    return (
        f"{model.arch} gets {task.n_channels} channels at {task.sfreq:g} Hz, "
        f"{task.window[0]:g} to {task.window[1]:g} s, {task.describe_preprocessing()}, as {settings['layout']}; "
        f"it gives {settings['output']} of {', '.join(task.classes)}"
    )
