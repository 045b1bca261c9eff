"""Prepares a recording and its victims once, and crafts any number of templates against them."""

import copy
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from stream_uap.attacks.batches import VictimBatches
from stream_uap.attacks.methods import proposal
from stream_uap.attacks.problem import Problem
from stream_uap.attacks.reactive.search import reactive_jammer
from stream_uap.attacks.request import Request, limits_for
from stream_uap.attacks.universal.noise import matched_noise
from stream_uap.attacks.validator import Validator
from stream_uap.core.amplitude import checked_amplitude
from stream_uap.core.arguments import as_stored_template, verb
from stream_uap.core.errors import InputError
from stream_uap.core.files import PathLike
from stream_uap.core.leaks import seen_in
from stream_uap.core.microvolts import Xi, normalised
from stream_uap.core.model import Model
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording
from stream_uap.core.template import Template
from stream_uap.defences.restore import differentiable, restore
from stream_uap.defences.sealed import Sealed
from stream_uap.experiments.speller import speller_template
from stream_uap.models.networks.architectures import threads_for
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
        self.recording, self._imported_as = recording.seen_as(self.task), recording.task
        checked_amplitude(self.recording, "train", self.models[0].amplitude)
        self.train, self.validation = (
            trials_of(self.recording, split, self.device) for split in ("train", "validation")
        )

    def facing(self, model: Model) -> "Crafter":
        """The same trials with another victim of the same task."""
        other = copy.copy(self)
        other.models = [model]
        return other

    def craft(self, request: Request, progress: Progress = silent) -> Template:
        request = replace(request, xi=self.normalised(request.xi))
        if request.speller:
            return speller_template(self.recording, self.models, self.train, request, progress)
        limits = limits_for(request, self.task, self.train.microvolts, self.device)
        form, target = limits.form, None if request.target is None else self.task.class_index(request.target)
        # To trip a detector takes no gradient of the classifier.
        openly = restore if request.method == "reject" else differentiable
        view = Sealed if request.method == "query" else openly
        victims = [view(model, request.against, self.device) for model in self.models]
        rng = np.random.default_rng(request.seed)
        with threads_for(self.models[0].arch), seeded(request.seed, self.device):
            started = time.perf_counter()
            training, validation = self._windows(request, rng)
            batches = VictimBatches(victims, training, form, size=request.batch_size)
            checked = VictimBatches(
                victims, validation, form, size=512 if self.device.type == "cuda" else 128
            )
            problem = Problem(request, batches, Validator(checked, target, rng), limits, rng, progress)
            if request.method == "reactive":
                found, reaction, standing = reactive_jammer(problem, rng)
            else:
                found, reaction = proposal(problem, rng), None
                standing = problem.validator.standing(found, problem.goal)
            values, seconds = found.cpu().numpy(), time.perf_counter() - started
            control = torch.as_tensor(matched_noise(values, form.schedule.parts, rng), device=self.device)
            rate, noise_rate = standing.rate, problem.validator.standing(control, problem.goal).rate
        return Template(
            values,
            self.task,
            limits.budget,
            form.schedule,
            tap=request.tap,
            layout=form.layout,
            microvolts=self.train.microvolts,
            method=request.name,
            target=None if target is None else self.task.classes[target],
            against=self.models[0].pick([request.against])[0],
            simulated=self.recording.simulated,
            settings=request.settings
            | {
                "models": [f"{model.arch} {model.digest}" for model in self.models],
                "steps": problem.steps,
                "validation_rate": rate,
                "noise_rate": noise_rate,
            },
            seen=seen_in(self.recording),
            warnings=_doubts(problem, values, rate, noise_rate),
            seconds=seconds,
            reaction=reaction,
        )

    def normalised(self, xi: Xi) -> float:
        """A budget in normalised units, also if it is given in microvolts."""
        return normalised(xi, self._imported_as, lambda: self.train.microvolts)

    def _windows(self, request: Request, rng: np.random.Generator) -> tuple[Trials, Trials]:
        train, validation = self.train, self.validation
        if request.labels == "true":
            train, validation = train.labelled(), validation.labelled()
            if not len(train) or not len(validation):
                raise InputError("the recording has no true labels; use predicted ones")
        most = request.trials or (DEEPFOOL_TRIALS if request.method == "deepfool" else len(train))
        if most < len(train):
            train = train.take(rng.choice(len(train), most, replace=False))
        if request.method not in ("deepfool", "noise"):
            train = train.spread(max(TRAINING_WINDOWS, len(train)))
        # Whole batches, so that each divides into equal groups; the first trials fill up the last one.
        size = request.batch_size
        order = np.resize(rng.permutation(len(train)), -(-len(train) // size) * size)
        return train.take(order), validation.spread(int(np.clip(len(validation), *VALIDATION_WINDOWS)))


def _doubts(problem: Problem, values: np.ndarray, rate: float, noise_rate: float) -> tuple[str, ...]:
    doubts = []
    if problem.stuck:
        doubts.append(
            "the gradients vanished, so this template says nothing of the model's robustness; "
            "try one crafted on another model"
        )
    if not values.any():
        doubts.append("the template is zero; check --xi, and that a penalty is not too strong")
    elif problem.request.method not in ("noise", "reject") and rate <= noise_rate + NOISE_MARGIN:
        doubts.append(
            f"the template is no better than noise of the same power on validation data "
            f"({rate:.0%} against {noise_rate:.0%})"
        )
    return tuple(doubts)


@verb
def noise_like(template: Template | PathLike, *, seed: int = 0) -> Template:
    """The power-matched control of a template: the same tap, schedule and power on each channel, and no structure."""
    template = as_stored_template(template)
    values = matched_noise(template.values, template.schedule.parts, np.random.default_rng(seed))
    return replace(
        template,
        values=values,
        method="matched noise",
        against="none",
        settings={"seed": seed},
        warnings=(),
        seconds=None,
        reaction=None,
    )
