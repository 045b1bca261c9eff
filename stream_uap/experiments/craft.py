"""Craft a universal perturbation against one model or several."""

import copy
import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from stream_uap.attacks import deepfool
from stream_uap.attacks.arena import VictimBatches
from stream_uap.attacks.judge import Goal, Validator
from stream_uap.attacks.limits import Limits
from stream_uap.attacks.noise import clipped_noise, matched_noise
from stream_uap.attacks.request import Attack, limits_for, penalty_for
from stream_uap.attacks.tlm import Found, Search, goals_for, tlm
from stream_uap.core.errors import InputError, ResultWarning
from stream_uap.core.model import Model
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording
from stream_uap.core.template import Template
from stream_uap.defences.catalogue import USUAL
from stream_uap.defences.defended import restore
from stream_uap.defences.nullify import MASK_BANK, draw_masks
from stream_uap.defences.usual import Shield
from stream_uap.experiments.adopt import as_model
from stream_uap.models.training.device import pick_device, seeded
from stream_uap.models.training.trials import Trials, trials_of

TRAINING_WINDOWS = 256  # where trials are fewer, crops make up the number
VALIDATION_WINDOWS = (60, 512)
DEEPFOOL_TRIALS = 1000
NOISE_MARGIN = 0.02


class Crafter:
    """A recording's training and validation trials and some victims, prepared once for any number of templates."""

    def __init__(self, recording: Recording, models: Model | Sequence[Model], device: str = "auto") -> None:
        self.models = [models] if isinstance(models, Model) else list(models)
        if not self.models:
            raise InputError("craft needs a model")
        self.task, self.device = self.models[0].task, pick_device(device)
        if any(model.task != self.task for model in self.models):
            raise InputError(
                "the models differ in channels, classes, window or preprocessing; train them on one import"
            )
        self.recording = recording.seen_as(self.task)
        self.train, self.validation = (
            trials_of(self.recording, split, self.device) for split in ("train", "validation")
        )

    def facing(self, model: Model) -> "Crafter":
        """The same trials with another victim of the same task."""
        other = copy.copy(self)
        other.models = [model]
        return other

    def craft(self, attack: Attack, progress: Progress = silent) -> Template:
        limits = limits_for(attack, self.task, self._microvolts(), self.device)
        form, target = limits.form, None if attack.target is None else self.task.class_index(attack.target)
        arena_of = partial(VictimBatches, form=form, **_defences(self.models, attack, self.device))
        rng = np.random.default_rng(attack.seed)
        with seeded(attack.seed, self.device):
            started = time.perf_counter()
            training, validation = self._windows(attack, rng)
            arena = arena_of(trials=training, size=attack.batch_size)
            judge = Validator(
                arena_of(trials=validation, size=512 if self.device.type == "cuda" else 128), target, rng
            )
            found = _search(attack, arena, judge, limits, rng, progress)
            values, seconds = found.values.cpu().numpy(), time.perf_counter() - started
            control = torch.as_tensor(matched_noise(values, form.schedule.parts, rng), device=self.device)
            noise_rate = judge.standing(control, Goal(target)).rate
        return Template(
            values,
            self.task,
            limits.budget,
            form.schedule,
            tap=attack.tap,
            layout=form.layout,
            microvolts=self._microvolts(),
            method=attack.method,
            target=None if target is None else self.task.classes[target],
            against=self.models[0].pick([attack.against])[0],
            simulated=self.recording.simulated,
            settings=attack.settings
            | {
                "models": [f"{model.arch} {model.digest}" for model in self.models],
                "steps": found.steps,
                "validation_rate": found.standing.rate,
                "noise_rate": noise_rate,
            },
            seen=tuple(run.digest for run in self.recording.runs if run.split != "test"),
            warnings=_doubts(attack, found, noise_rate),
            seconds=seconds,
        )

    def _microvolts(self) -> float | None:
        """The median worth of one normalised unit over channels and training trials."""
        return None if self.task.kind.image else 1 / float(self.train.gains.median())

    def _windows(self, attack: Attack, rng: np.random.Generator) -> tuple[Trials, Trials]:
        train, validation = self.train, self.validation
        if attack.labels == "true":
            train, validation = train.labelled(), validation.labelled()
            if not len(train) or not len(validation):
                raise InputError("the recording has no true labels; use predicted ones")
        most = attack.trials or (DEEPFOOL_TRIALS if attack.method == "deepfool" else len(train))
        if most < len(train):
            train = train.take(rng.choice(len(train), most, replace=False))
        if attack.method == "tlm":
            train = train.spread(max(TRAINING_WINDOWS, len(train)))
        # Whole batches, so that each divides into equal groups; the first trials fill up the last one.
        size = attack.batch_size
        order = np.resize(rng.permutation(len(train)), -(-len(train) // size) * size)
        return train.take(order), validation.spread(int(np.clip(len(validation), *VALIDATION_WINDOWS)))


def _defences(models: Sequence[Model], attack: Attack, device: torch.device) -> dict[str, Any]:
    """The victims as the attacker knows them, with stand-ins for their random masks and their cancellers."""
    task, victims = models[0].task, [restore(model, attack.against, device) for model in models]
    known: dict[str, Any] = {"victims": victims}
    if victims[0].defence.mask:
        masks = draw_masks(
            MASK_BANK, (task.n_channels, task.n_times), models[0].settings["nullify"], attack.seed
        )
        known["masks"] = torch.as_tensor(masks, device=device)
    if victims[0].defence.cancel:
        known["shields"] = [Shield(task, model.weight(USUAL[1]), device) for model in models]
    return known


def _search(
    attack: Attack,
    arena: VictimBatches,
    judge: Validator,
    limits: Limits,
    rng: np.random.Generator,
    progress: Progress,
) -> Found:
    if attack.method == "noise":
        noise = clipped_noise((limits.form.rows, limits.form.columns), limits.amplitude, rng)
        values = limits.project(torch.as_tensor(noise, device=arena.trials.device))
        return Found(values, judge.standing(values, Goal(judge.target)), 0)
    if attack.method == "deepfool":
        if len(arena.victims) > 1:
            raise InputError("DF-UAP attacks one model; use the method tlm for several")
        delta, passes = attack.delta or deepfool.DEFAULT_DELTA, attack.steps or deepfool.DEFAULT_PASSES
        return deepfool.deepfool_uap(arena, judge, limits, rng, delta=delta, passes=passes, progress=progress)
    search = Search(
        attack.steps or Search.steps,
        delta=attack.delta,
        penalty=penalty_for(attack.penalty, attack.alpha),
    )
    goals = goals_for(judge, true_labels=attack.labels == "true", try_classes=attack.try_classes)
    return tlm(arena, judge, limits, goals, search, rng, progress)


def _doubts(attack: Attack, found: Found, noise_rate: float) -> tuple[str, ...]:
    doubts, rate = [], found.standing.rate
    if found.gradients_vanished:
        doubts.append(
            "the gradients vanished, so this template says nothing of the model's robustness; "
            "try one crafted on another model"
        )
    if not found.values.any():
        doubts.append("the template is zero; check --xi, and that a penalty is not too strong")
    elif attack.method != "noise" and rate <= noise_rate + NOISE_MARGIN:
        doubts.append(
            f"the template is no better than noise of the same power on validation data "
            f"({rate:.0%} against {noise_rate:.0%})"
        )
    return tuple(doubts)


def craft(
    recording: Recording,
    model: Model | nn.Module | Sequence[Model | nn.Module],
    *,
    device: str = "auto",
    progress: Progress = silent,
    **options: Any,
) -> Template:
    """Craft on the training split and choose on the validation split. The test split is not read.

    Several models give one template against all of them, which transfers better. `options` are the fields of
    `Attack`, such as xi=0.2, schedule="locked", target="feet", size="22x64", tap="raw" or against="admit".
    """
    attack = Attack.of(options)
    several = model if isinstance(model, list | tuple) else [model]
    models = [as_model(recording, one, attack.against, seed=attack.seed, device=device) for one in several]
    template = Crafter(recording, models, device).craft(attack, progress)
    for doubt in template.warnings:
        warnings.warn(doubt, ResultWarning, stacklevel=2)
    return template


def noise_like(template: Template, *, seed: int = 0) -> Template:
    """The power-matched control of a template: the same tap, schedule and power on each channel, and no structure."""
    values = matched_noise(template.values, template.schedule.parts, np.random.default_rng(seed))
    return replace(
        template,
        values=values,
        method="matched noise",
        against="none",
        settings={"seed": seed},
        warnings=(),
        seconds=None,
    )
