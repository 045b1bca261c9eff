"""Train a victim and the parts that its defences need."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace

import numpy as np

from stream_uap.core.amplitude import checked_amplitude
from stream_uap.core.arguments import as_recording, as_stored_model, verb
from stream_uap.core.defence_names import Defences
from stream_uap.core.errors import InputError
from stream_uap.core.files import PathLike
from stream_uap.core.leaks import seen_in
from stream_uap.core.microvolts import Xi, normalised
from stream_uap.core.model import Model
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording
from stream_uap.core.task import Task
from stream_uap.defences.catalogue import Step, steps_of
from stream_uap.defences.export import CHECKED_TRIALS, with_graphs
from stream_uap.defences.own.checks import blamed
from stream_uap.defences.own.storage import new_defence
from stream_uap.defences.trainer import Trainer
from stream_uap.defences.training import Training, TrainingOptions
from stream_uap.experiments.evaluator import Evaluator
from stream_uap.models.external.network import own_network
from stream_uap.models.networks.architectures import architecture_for
from stream_uap.models.training.device import pick_device
from stream_uap.models.training.fit import Plan
from stream_uap.models.training.trials import Trials, trials_of


@verb
def train(
    recording: Recording | PathLike,
    *,
    arch: str | None = None,
    start: Model | PathLike | None = None,
    reuse: Model | PathLike | None = None,
    defences: Defences | None = "none",
    nullify: tuple[float, float] = TrainingOptions.nullify,
    false_rejects: float = TrainingOptions.false_rejects,
    robust_xi: Xi | None = None,
    steps: int | None = None,
    compact: bool = False,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
) -> Model:
    """Fit on the training split, and stop early and calibrate on the validation split. The test split is not read.

    arch: eegnet, deep, shallow, csp, xdawn or linear; for SSVEP, cca, fbcca or a network; for images, mnist or fashion.
    start: instead of an architecture, a model from `adopt` to add defences to.
    reuse: a model of this recording, whose built-in parts are kept where their settings are the same.
    defences: names, MODULE:NAME or modules; "a+b" or a tuple in the list composes them.
        The model always holds `none`, which attackers and tables need.
    nullify: mean and deviation of the share of nullified features, in percent.
    false_rejects: the share of clean data that the reconstructor may reject.
    robust_xi: the budget that `robust`, `guard` and `linear` are trained against, such as 0.1 or "2uV";
        0.2, or 0.3 for images, if None.
    steps: the most optimiser steps for each part; chosen from the size of the data if None.
    compact: round very large layers to 6 bits, which makes an image model's file four times smaller.
    """
    options = TrainingOptions(
        nullify=nullify, false_rejects=false_rejects, robust_xi=robust_xi, steps=steps, seed=seed
    )
    recording, start = as_recording(recording), as_stored_model(start, "start") if start else None
    if start and (arch or compact or not start.own):
        raise InputError("start takes a model from stream_uap.adopt, and neither arch nor compact")
    imported_as, recording = recording.task, recording.seen_as(start.task) if start else recording
    task, where, amplitude = recording.task, pick_device(device), checked_amplitude(recording)
    arch, rows = (
        start.arch if start else architecture_for(task, arch),
        {"none": (), **steps_of(defences, task, speller=recording.grid)},
    )
    _check_own(rows.values(), task)
    trials, validation = (trials_of(recording, split, where).labelled() for split in ("train", "validation"))
    _check_classes(trials, validation)

    plan = Plan.for_trials(trials, steps)
    settings = (start.settings if start else {}) | asdict(options) | {"steps": plan.steps, "compact": compact}
    robust_xi = task.kind.budget if robust_xi is None else robust_xi
    settings["robust_xi"] = normalised(robust_xi, imported_as, lambda: trials.microvolts)
    settings["relative_errors"] = not task.kind.image  # a version 1 model lacks it, and keeps its thresholds
    untrained = Model(
        task,
        arch,
        parts={},
        weights={},
        graphs={},
        simulated=recording.simulated,
        settings=settings,
        seen=seen_in(recording),
        amplitude=amplitude,
        own=start.own if start else None,
        computation=start.computation if start else None,
    )
    own = own_network(start) if start else None
    training = Training(trials, validation, arch, plan, settings, progress, own, recording.grid)
    some = validation.spread(CHECKED_TRIALS).windows().cpu()
    model = Trainer(untrained, training, some, as_stored_model(reuse, "reuse") if reuse else None).trained(
        rows
    )
    return validated(with_graphs(model, some), recording, seed)


def validated(model: Model, recording: Recording, seed: int) -> Model:
    scores = Evaluator(recording, model, split="validation", trials=2000, seed=seed).score([None])["defences"]
    return replace(
        model, validation={name: score["clean"]["balanced_accuracy"] for name, score in scores.items()}
    )


def _check_own(rows: Iterable[Sequence[Step]], task: Task) -> None:
    """Refuse a user's defence that cannot be built now, and not after the classifiers' training."""
    for step in (step for steps in rows for step in steps if not isinstance(step, str)):
        with blamed(step.name):
            new_defence(*step, task)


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
