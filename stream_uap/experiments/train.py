"""Train a victim and the parts that its defences need."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from stream_uap.core.errors import InputError, choose, names_in
from stream_uap.core.model import Model
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording
from stream_uap.defences import nullify as nullification
from stream_uap.defences.catalogue import DEFENCES
from stream_uap.defences.defended import Defended, build_part
from stream_uap.defences.export import export_graph
from stream_uap.defences.reconstruct import Reconstructor, calibrate, fit_reconstructor
from stream_uap.experiments.evaluate import evaluate
from stream_uap.models.architectures import architecture_for
from stream_uap.models.device import pick_device, seeded
from stream_uap.models.fit import Plan, fit
from stream_uap.models.network import Network
from stream_uap.models.trials import Trials, trials_of

COMPACT_FROM = 500_000
COMPACT_LEVELS = 31


def train(
    recording: Recording,
    *,
    arch: str | None = None,
    defences: str | Iterable[str] = "none",
    nullify: tuple[float, float] = nullification.DEFAULT_PERCENT,
    false_rejects: float = 0.01,
    steps: int | None = None,
    compact: bool = False,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
) -> Model:
    """Fit on the training split, and stop early and calibrate on the validation split. The test split is not read.

    arch: eegnet, deep, shallow, csp or xdawn; for images, mnist or fashion.
    defences: names from `defences.catalogue`. The model always holds `none`, which attackers and tables need.
    nullify: mean and deviation of the share of nullified features, in percent.
    false_rejects: the share of clean validation data that the reconstructor may reject.
    steps: the most optimiser steps for each part; chosen from the size of the data if None.
    compact: round very large layers to 6 bits, which makes an image model's file four times smaller.
    """
    task = recording.task
    arch = architecture_for(task, arch)
    names = names_in(["none", *(choose("defence", name, DEFENCES) for name in names_in(defences))])
    nullification.check_percent(nullify)
    if not 0 < false_rejects < 1:
        raise InputError(f"false_rejects must be between 0 and 1, got {false_rejects:g}")
    if steps is not None and steps < 1:
        raise InputError(f"steps must be at least 1, got {steps}")
    where = pick_device(device)
    training, validation = (
        trials_of(recording, split, where).labelled() for split in ("train", "validation")
    )
    _check_classes(training, validation)

    plan = Plan.for_trials(training, steps)
    settings: dict[str, Any] = {"seed": seed, "steps": plan.steps, "nullify": nullify, "compact": compact}
    parts = {}
    for name in dict.fromkeys(part for defence in names for part in DEFENCES[defence].parts):
        # Each part starts from the seed, so it does not depend on which other defences were asked for.
        with seeded(seed, where):
            part = parts[name] = build_part(name, task, arch).to(where)
            if isinstance(part, Reconstructor):
                fit_reconstructor(part, training, validation, plan=plan, progress=progress)
                settings["false_rejects"] = calibrate(part, validation, false_rejects)
            elif isinstance(part, Network):
                _fit_classifier(name, part, training, validation, plan, settings, progress)
        if compact:
            _round_large_layers(part)

    weights = nn.ModuleDict(parts).cpu().state_dict()
    model = Model(
        task=task,
        arch=arch,
        defences=tuple(names),
        weights={name: value.numpy().copy() for name, value in weights.items()},
        graphs={name: export_graph(Defended(DEFENCES[name], parts), task) for name in names},
        simulated=recording.simulated,
        settings=settings,
        seen=tuple(run.digest for run in recording.runs if run.split != "test"),
    )
    scores = evaluate(recording, model, split="validation", trials=2000, seed=seed)["defences"]
    return replace(
        model, validation={name: score["clean"]["balanced_accuracy"] for name, score in scores.items()}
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


def _fit_classifier(
    name: str,
    network: Network,
    training: Trials,
    validation: Trials,
    plan: Plan,
    settings: dict[str, Any],
    progress: Progress,
) -> None:
    job = f"training the {name} classifier"
    if name == "plain":
        return fit(network, training, validation, plan=plan, job=job, progress=progress)
    # As in the thesis, each example keeps one mask through all epochs.
    shape = (training.task.n_channels, training.task.n_times)
    drawn = nullification.draw_masks(len(training), shape, settings["nullify"], settings["seed"])
    masks = torch.as_tensor(drawn, device=training.device)
    return fit(
        network,
        training,
        validation,
        plan=plan,
        alter=lambda x, index: x * masks[index],
        job=job,
        progress=progress,
    )


def _round_large_layers(part: nn.Module) -> None:
    for weight in part.parameters():
        if weight.numel() >= COMPACT_FROM:
            step = torch.exp2((weight.abs().max() / COMPACT_LEVELS).log2().ceil())
            weight.copy_((weight / step).round() * step + 0.0)
