"""Train a victim and the parts that its defences need."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from stream_uap.core.amplitude import checked_amplitude
from stream_uap.core.errors import InputError, choose, names_in
from stream_uap.core.model import Model
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording
from stream_uap.core.template import Budget
from stream_uap.defences import nullify as nullification
from stream_uap.defences.catalogue import DEFENCES, USUAL, Defence, defence_for
from stream_uap.defences.export import CHECKED_TRIALS, with_graphs
from stream_uap.experiments.evaluate import evaluate
from stream_uap.experiments.parts import PartTrainer
from stream_uap.models.external.network import own_network
from stream_uap.models.networks.architectures import architecture_for
from stream_uap.models.training.device import pick_device, seeded
from stream_uap.models.training.fit import Plan
from stream_uap.models.training.trials import Trials, trials_of

COMPACT_FROM = 500_000
COMPACT_LEVELS = 31


def train(
    recording: Recording,
    *,
    arch: str | None = None,
    start: Model | None = None,
    defences: str | Iterable[str] | None = "none",
    nullify: tuple[float, float] = nullification.DEFAULT_PERCENT,
    false_rejects: float = 0.01,
    robust_xi: float | None = None,
    steps: int | None = None,
    compact: bool = False,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
) -> Model:
    """Fit on the training split, and stop early and calibrate on the validation split. The test split is not read.

    arch: eegnet, deep, shallow, csp or xdawn; for images, mnist or fashion.
    start: instead of an architecture, a model from `adopt` to add defences to.
    defences: names from `defences.catalogue`. The model always holds `none`, which attackers and tables need.
    nullify: mean and deviation of the share of nullified features, in percent.
    false_rejects: the share of clean validation data that the reconstructor may reject.
    robust_xi: the budget that `robust` and `guard` are trained against; 0.2, or 0.3 for images, if None.
    steps: the most optimiser steps for each part; chosen from the size of the data if None.
    compact: round very large layers to 6 bits, which makes an image model's file four times smaller.
    """
    if start and (arch or compact or not start.own):
        raise InputError("start takes a model from stream_uap.adopt, and neither arch nor compact")
    recording = recording.seen_as(start.task) if start else recording
    task = recording.task
    arch = start.arch if start else architecture_for(task, arch)
    names = names_in(["none", *(choose("defence", name, DEFENCES) for name in names_in(defences or ()))])
    specs = {name: defence_for(name, task) for name in names}
    own = own_network(start) if start else None
    if own and not list(own.parameters()):
        _refuse_retraining(specs)
    robust_xi = Budget(task.kind.budget if robust_xi is None else robust_xi).xi
    nullification.check_percent(nullify)
    if not 0 < false_rejects < 1:
        raise InputError(f"false_rejects must be between 0 and 1, got {false_rejects:g}")
    if steps is not None and steps < 1:
        raise InputError(f"steps must be at least 1, got {steps}")
    where, amplitude = pick_device(device), checked_amplitude(recording)
    training, validation = (
        trials_of(recording, split, where).labelled() for split in ("train", "validation")
    )
    _check_classes(training, validation)

    plan = Plan.for_trials(training, steps)
    settings: dict[str, Any] = {"seed": seed, "steps": plan.steps, "nullify": nullify, "compact": compact}
    settings |= {"false_rejects": false_rejects, "robust_xi": robust_xi}
    settings = (start.settings if start else {}) | settings
    trainer = PartTrainer(training, validation, arch, plan, settings, progress, own=own)
    for name in dict.fromkeys(part for spec in specs.values() for part in spec.parts):
        # Each part starts from the seed, so it does not depend on which other defences were asked for.
        with seeded(seed, where):
            trainer.add(name)
    parts = nn.ModuleDict(trainer.parts).cpu()
    if compact:
        _round_large_layers(parts)

    weights = parts.state_dict()
    if any(spec.cancel for spec in specs.values()):
        weights.update(zip(USUAL, trainer.usual, strict=True))
    model = Model(
        task=task,
        arch=arch,
        defences=tuple(names),
        weights={name: value.numpy().copy() for name, value in weights.items()},
        graphs={},
        simulated=recording.simulated,
        settings=settings,
        seen=tuple(run.digest for run in recording.runs if run.split != "test"),
        amplitude=amplitude,
        own=start.own if start else None,
        computation=start.computation if start else None,
    )
    some = validation.windows(validation.starts[:CHECKED_TRIALS]).cpu()
    return validated(with_graphs(model, trainer.parts, some), recording, seed)


def validated(model: Model, recording: Recording, seed: int) -> Model:
    scores = evaluate(recording, model, split="validation", trials=2000, seed=seed)["defences"]
    return replace(
        model, validation={name: score["clean"]["balanced_accuracy"] for name, score in scores.items()}
    )


def _refuse_retraining(specs: dict[str, Defence]) -> None:
    if needy := [name for name, spec in specs.items() if spec.classifier != "plain"]:
        able = [name for name, spec in DEFENCES.items() if spec.classifier == "plain"]
        raise InputError(
            f"the defence {needy[0]} retrains the classifier, which ONNX and TorchScript do not allow; "
            f"choose from {', '.join(able)}, or give the PyTorch model"
        )


def _check_classes(training: Trials, validation: Trials) -> None:
    classes = training.task.classes
    if len(classes) < 2 or not len(validation):
        raise InputError(
            "training needs labelled trials of at least two classes; name them with `import --events`"
        )
    counts = np.bincount(training.labels.cpu().numpy(), minlength=len(classes))
    if not counts.all():
        raise InputError(
            f"the training split has no trial of class {classes[counts.argmin()]}; import more runs"
        )


def _round_large_layers(part: nn.Module) -> None:
    for weight in part.parameters():
        if weight.numel() >= COMPACT_FROM:
            step = torch.exp2((weight.abs().max() / COMPACT_LEVELS).log2().ceil())
            weight.copy_((weight / step).round() * step + 0.0)
