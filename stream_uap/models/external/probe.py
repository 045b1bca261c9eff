"""Finds out, on real trials, how a user's classifier is fed and read, and refuses where that would be a guess."""

import warnings
from collections.abc import Sequence

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from stream_uap.core.errors import InputError, ResultWarning
from stream_uap.core.own import LAYOUTS, Ports
from stream_uap.core.score import balanced_accuracy
from stream_uap.models.external.network import Inner, OwnNetwork, alike, exported, first_line, outputs_of
from stream_uap.models.external.onnx_file import OnnxFile
from stream_uap.models.external.program import Interpreter, Step, alias, shape_text
from stream_uap.models.training.trials import Trials

CLEAR_LEAD = 0.2  # of balanced accuracy
LOUD = 100.0


@torch.no_grad()
def network_for(inner: Inner, name: str, ports: Ports, x: Tensor, *, to_save: bool) -> OwnNetwork:
    """The classifier as a program if it can be one, with its gradients laid open. `x` are trials to try it on."""
    with torch.random.fork_rng([]):
        scores = _scores(inner, ports, x)
        if not isinstance(inner, Interpreter | OnnxFile):
            inner = _as_program(inner, name, ports, x, scores, to_save)
    if isinstance(inner, Interpreter):
        if ports.output == "probabilities":
            inner, ports = _before_squashing(inner, ports, scores)
        inner = _undetached(inner, ports, x[:2])
    return OwnNetwork(inner, ports, name)


@torch.no_grad()
def ports_for(
    inner: Inner, name: str, trials: Trials, layout: str | None, output: str | None, gain: float
) -> Ports:
    """A `layout` or an `output` that is None is found by trying."""
    x = trials.windows()
    with torch.random.fork_rng([]):
        ports = _wiring(inner, name, trials, [layout] if layout else LAYOUTS, gain)
        scores = _scores(inner, ports, x)
        if not scores.isfinite().all():
            raise InputError(f"{name} gives scores that are not numbers; check --scaling and its weights")
        if not alike(_scores(inner, ports, x.flip(0)[:2]), scores.flip(0)[:2], scores):
            raise InputError(
                f"{name} scores a trial otherwise each time or in each batch, so an attack cannot be told from "
                "chance;\ncall .eval() before exporting it, and keep dropout and batch statistics out of that mode"
            )
        return replace(ports, output=output or _output(inner, name, ports, x, scores))


def _scores(inner: Inner, ports: Ports, x: Tensor) -> Tensor:
    return outputs_of(inner, ports.fed(x))[ports.index].float()


def _wiring(inner: Inner, name: str, trials: Trials, layouts: Sequence[str], gain: float) -> Ports:
    """The most usual layout that runs, unless another one classifies clearly better."""
    task, x = trials.task, trials.windows()
    n_classes, found, failures, shapes = len(task.classes), [], [], []
    for ports in (Ports(layout, gain) for layout in layouts):
        try:
            outputs = outputs_of(inner, ports.fed(x))
        except Exception as error:  # the user's own code
            failures.append(first_line(error))
            continue
        shapes += [tuple(one.shape[1:]) for one in outputs]
        fitting = {i: ports.logits(one.float(), torch) for i, one in enumerate(outputs) if _fits(one, trials)}
        if len({tuple(one.argmax(1).tolist()) for one in fitting.values() if n_classes > 2}) > 1:
            raise InputError(f"{name} has several outputs that could be the classes; make it return one")
        found += [(replace(ports, index=index), logits) for index, logits in fitting.items()][:1]
    if not found and shapes:
        raise InputError(
            f"{name} gives scores of the shape {shape_text((None, *shapes[0]))}, but there are {n_classes} classes "
            f"({', '.join(task.classes)});\nname all of the model's, in its order, with --classes"
        )
    if not found:
        reason = (
            f"it was exported for {shape_text(inner.shape)}" if isinstance(inner, OnnxFile) else failures[0]
        )
        raise InputError(
            f"{name} does not take {task.n_channels} channels of {task.n_times} samples ({task.sfreq:g} Hz): "
            f"{reason};\nstate its --channels and --window, and import the recording at its rate with --resample"
        )
    known = trials.labels >= 0
    labels = trials.labels[known].numpy()
    merits = [
        balanced_accuracy(labels, logits[known].argmax(1).numpy() == labels) or 0 for _, logits in found
    ]
    if len(trials) >= 32 and max(merits) > merits[0] + CLEAR_LEAD:
        raise InputError(
            f"{name} runs on the usual layout {found[0][0].layout}, but does better on "
            f"{found[int(np.argmax(merits))][0].layout}; say which it was trained on with --layout"
        )
    return found[0][0]


def _fits(output: Tensor, trials: Trials) -> bool:
    n_classes, width = len(trials.task.classes), output.shape[1] if output.ndim > 1 else 1
    lone = n_classes == 2 and output.numel() == len(trials)
    return output.is_floating_point() and output.shape[:1] == (len(trials),) and (width == n_classes or lone)


def _output(inner: Inner, name: str, ports: Ports, x: Tensor, scores: Tensor) -> str:
    """Probabilities stay between 0 and 1 however loud the trial, and logits do not."""
    every = torch.cat([scores, *(_scores(inner, ports, gain * x) for gain in (LOUD, -LOUD))]).nan_to_num()
    bounded = bool(((every >= 0) & (every <= 1)).all())
    if scores.numel() > len(x):
        sums_to_one = alike(scores.sum(1), torch.ones_like(scores[:, 0]))
        return "probabilities" if bounded and sums_to_one else "logits"
    if bounded:
        return "probabilities"
    if every.min() < 0 < every.max() and not ((scores >= 0) & (scores <= 1)).all():
        return "logits"
    raise InputError(
        f"{name} gives one score for each trial; say with --output logits that 0 divides the classes, "
        "or with --output probabilities that 0.5 does"
    )


def _as_program(
    module: nn.Module, name: str, ports: Ports, x: Tensor, scores: Tensor, to_save: bool
) -> nn.Module:
    reason = "its export computes something else"
    for any_size in (True, False):
        try:
            program = exported(module, ports.fed(x[: 3 if any_size else 1]), any_size=any_size)
            if all(alike(_scores(program, ports, x[:n]), scores[:n], scores) for n in (1, len(x))):
                return program
        except Exception as error:  # the exporter's errors share no narrower base
            reason = first_line(error)
    if to_save:
        raise InputError(
            f"torch.export cannot capture {name}: {reason};\ngive it as an ONNX file, or use stream_uap.adopt in Python"
        )
    warnings.warn(
        f"{name} works in this process, but cannot be saved, since torch.export cannot capture it: {reason}",
        ResultWarning,
        stacklevel=6,
    )
    return module


def _before_squashing(inner: Interpreter, ports: Ports, scores: Tensor) -> tuple[Interpreter, Ports]:
    """A confident softmax rounds to 1 and passes no gradient, so the logits are taken from before it."""
    program = inner.program
    step = next((step for step in program.steps if program.outputs[ports.index] in step.results), None)
    dense = scores.ndim > 2 and scores[0, 0].numel() > 1
    if not step or dense or step.operator not in ("softmax.int", "_softmax.default", "sigmoid.default"):
        return inner, ports
    return _without(inner, [step]), replace(ports, output="logits")


@torch.enable_grad()
def _undetached(inner: Interpreter, ports: Ports, x: Tensor) -> Interpreter:
    """A layer that is frozen with detach() still responds to its input, so an attacker's gradient must pass.

    They stay only where they are what gives a gradient, as around a rounding.
    """
    detaching = [step for step in inner.program.steps if step.operator.startswith("detach")]
    if not detaching:
        return inner
    whole, x = _without(inner, detaching), x.clone().requires_grad_()
    score = _scores(whole, ports, x).flatten()[0]
    gradient = torch.autograd.grad(score, x, allow_unused=True)[0] if score.requires_grad else None
    return whole if gradient is not None and gradient.any() else inner


def _without(inner: Interpreter, idle: list[Step]) -> Interpreter:
    """The same network, in which these steps hand on their first argument."""
    steps = (alias(one.positional[0], *one.results) if one in idle else one for one in inner.program.steps)
    return Interpreter(replace(inner.program, steps=tuple(steps)), inner.state_dict())
