"""Craft a universal perturbation against one model or several."""

import copy
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from stream_uap.attacks import deepfool, request
from stream_uap.attacks.arena import Arena
from stream_uap.attacks.judge import Goal, Judge
from stream_uap.attacks.limits import Limits
from stream_uap.attacks.noise import clipped_noise, matched_noise
from stream_uap.attacks.tlm import Found, Search, goals_for, tlm
from stream_uap.core.errors import InputError, ResultWarning, choose
from stream_uap.core.model import Model
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording
from stream_uap.core.schedule import Schedule
from stream_uap.core.template import TAPS, Budget, Template
from stream_uap.defences.catalogue import USUAL
from stream_uap.defences.defended import restore
from stream_uap.defences.nullify import draw_masks
from stream_uap.defences.usual import Shield
from stream_uap.experiments.adopt import as_model
from stream_uap.models.device import pick_device, seeded
from stream_uap.models.trials import Trials, trials_of

METHODS = ("tlm", "deepfool", "noise")
ROTATED_PARTS = 4
MASK_BANK = 256
TRAINING_WINDOWS = 256  # where trials are fewer, crops make up the number
VALIDATION_WINDOWS = (60, 512)
DEEPFOOL_TRIALS = 1000
NOISE_MARGIN = 0.02


@dataclass(frozen=True, kw_only=True)
class Attack:
    """The options of `craft`; docs/attacks.md explains each."""

    method: str = "tlm"
    xi: float = 0.2
    norm: str = "inf"
    target: str | None = None
    against: str = "none"
    schedule: str = "loop"
    offset: float = 0.0
    every: float | None = None
    tap: str = "preprocessed"
    size: str | tuple[int, int] | None = None
    channel_invariant: bool = False
    channels: str | Iterable[str] | None = None
    band: tuple[float, float] | None = None
    labels: str = "predicted"
    try_classes: bool = True
    penalty: str | Callable[[Tensor, Tensor], Tensor] | None = None
    alpha: float | None = None
    delta: float | None = None
    steps: int | None = None
    batch: int = 32
    trials: int | None = None
    seed: int = 0

    @classmethod
    def of(cls, options: dict[str, Any]) -> "Attack":
        known = [field.name for field in fields(cls)]
        return cls(**{choose("option", name, known): value for name, value in options.items()})

    def __post_init__(self) -> None:
        for name, choices in (("method", METHODS), ("tap", TAPS), ("labels", ("predicted", "true"))):
            object.__setattr__(self, name, choose(name, getattr(self, name), choices))
        for name, most in (("steps", 10**7), ("batch", 4096), ("trials", 10**9)):
            if getattr(self, name) is not None and not 1 <= getattr(self, name) <= most:
                raise InputError(f"{name} must be from 1 to {most}, got {getattr(self, name)}")
        if self.delta is not None and not 0 < self.delta <= 1:
            raise InputError(f"delta must be a rate above 0 and at most 1, got {self.delta:g}")
        if self.method != "tlm" and (self.penalty or self.labels == "true"):
            raise InputError(f"a penalty and true labels are options of the method tlm, not of {self.method}")
        if self.method == "deepfool" and self.target is not None:
            raise InputError("DF-UAP is untargeted; use the method tlm for a target")


class Workshop:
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

    def facing(self, model: Model) -> "Workshop":
        """The same trials with another victim of the same task."""
        other = copy.copy(self)
        other.models = [model]
        return other

    def craft(self, attack: Attack, progress: Progress = silent) -> Template:
        limits = self._limits(attack)
        form, target = limits.form, None if attack.target is None else self.task.class_index(attack.target)
        victims = [restore(model, attack.against, self.device) for model in self.models]
        masks = None
        if victims[0].defence.mask:
            drawn = draw_masks(
                MASK_BANK,
                (self.task.n_channels, self.task.n_times),
                self.models[0].settings["nullify"],
                attack.seed,
            )
            masks = torch.as_tensor(drawn, device=self.device)
        shields = []
        if victims[0].defence.cancel:
            shields = [Shield(self.task, model.weights[USUAL[1]], self.device) for model in self.models]
        rng = np.random.default_rng(attack.seed)
        with seeded(attack.seed, self.device):
            started = time.perf_counter()
            training, validation = self._windows(attack, rng)
            arena = Arena(
                victims,
                training,
                form,
                size=1 if attack.method == "deepfool" else attack.batch,
                masks=masks,
                shields=shields,
            )
            judge = Judge(
                Arena(
                    victims,
                    validation,
                    form,
                    size=512 if self.device.type == "cuda" else 128,
                    masks=masks,
                    shields=shields,
                ),
                target,
                rng,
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
            settings=self._settings(attack, limits)
            | {"steps": found.steps, "validation_rate": found.standing.rate, "noise_rate": noise_rate},
            seen=tuple(run.digest for run in self.recording.runs if run.split != "test"),
            warnings=_doubts(attack, found, noise_rate),
            seconds=seconds,
        )

    def _microvolts(self) -> float | None:
        """The median worth of one normalised unit over channels and training trials."""
        return None if self.task.paradigm == "image" else 1 / float(self.train.gains.median())

    def _limits(self, attack: Attack) -> Limits:
        if attack.tap == "raw" and self.task.paradigm == "image":
            raise InputError(
                "images are not filtered or scaled, so they have no raw tap; use the tap preprocessed"
            )
        schedule = Schedule(parts=ROTATED_PARTS if attack.schedule.casefold() == "rotate" else 1)
        form = request.form_for(
            self.task,
            schedule.changed(attack.schedule, attack.offset, attack.every),
            size=attack.size,
            channel_invariant=attack.channel_invariant,
            microvolts=self._microvolts() if attack.tap == "raw" else None,
        )
        budget = Budget(float(attack.xi), attack.norm)
        return request.limits_for(
            form, budget, channels=attack.channels, band=attack.band, device=self.device
        )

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
        size = 1 if attack.method == "deepfool" else attack.batch
        order = np.resize(rng.permutation(len(train)), -(-len(train) // size) * size)
        return train.take(order), validation.spread(int(np.clip(len(validation), *VALIDATION_WINDOWS)))

    def _settings(self, attack: Attack, limits: Limits) -> dict[str, Any]:
        used = (
            None
            if limits.rows is None
            else [self.task.ch_names[row] for row in limits.rows.nonzero()[:, 0].tolist()]
        )
        return {
            **{
                name: getattr(attack, name)
                for name in ("seed", "labels", "alpha", "delta", "batch", "trials", "band")
            },
            "penalty": "custom" if callable(attack.penalty) else attack.penalty,
            "channels": used,
            "models": [f"{model.arch} {model.digest}" for model in self.models],
        }


def _search(
    attack: Attack, arena: Arena, judge: Judge, limits: Limits, rng: np.random.Generator, progress: Progress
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
        penalty=request.penalty_for(attack.penalty, attack.alpha),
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
    template = Workshop(recording, models, device).craft(attack, progress)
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
