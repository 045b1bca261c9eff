"""Attack every trial with a perturbation of its own, and score the result with the runtime's decisions."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from stream_uap.attacks import per_input
from stream_uap.core.chunk import UNLABELLED
from stream_uap.core.errors import InputError, ResultWarning, choose
from stream_uap.core.files import PathLike
from stream_uap.core.lane import Decoder, Lane, Verdict
from stream_uap.core.log import logging_to
from stream_uap.core.model import Model
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording
from stream_uap.core.score import Summary
from stream_uap.core.task import Task
from stream_uap.defences.defended import restore
from stream_uap.defences.nullify import MASK_BANK, draw_masks
from stream_uap.experiments.evaluate import Evaluator, score_twins
from stream_uap.models.training.device import pick_device, seeded

# Each method with its settings and their defaults. A budget of None is the usual one for images or for EEG.
METHODS: dict[str, tuple[Callable[..., Tensor], dict[str, float | None]]] = {
    "fgsm": (per_input.fgsm, {"xi": None}),
    "bim": (per_input.bim, {"xi": None, "steps": 40}),
    "jsma": (per_input.jsma, {"xi": 1.0, "share": 0.1}),
    "cw": (per_input.carlini_wagner, {"confidence": 5.0, "steps": 200}),
    "deepfool": (per_input.deepfool, {"overshoot": 0.1, "steps": 50}),
}
RANGES = {
    "xi": (0, 1000),
    "steps": (1, 100_000),
    "share": (0, 1),
    "confidence": (0, 1000),
    "overshoot": (0, 10),
}
BATCH_VALUES = {"cpu": 2**17, "cuda": 2**20}
MOST_UNCHANGED = 0.25


@dataclass(frozen=True, kw_only=True)
class Method:
    """An attack and its settings; docs/thesis.md explains each. None stands for the method's default."""

    method: str = "fgsm"
    labels: str = "predicted"
    xi: float | None = None
    steps: int | None = None
    share: float | None = None
    confidence: float | None = None
    overshoot: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "method", choose("method", self.method, METHODS))
        object.__setattr__(self, "labels", choose("labels", self.labels, ("predicted", "true")))
        known = METHODS[self.method][1]
        for name, (least, most) in RANGES.items():
            if (value := getattr(self, name)) is None:
                continue
            if name not in known:
                raise InputError(f"the method {self.method} has no {name}; it takes {' and '.join(known)}")
            if not least <= value <= most:
                raise InputError(f"{name} must be from {least} to {most}, got {value:g}")
        if self.method == "cw":
            per_input.load_foolbox()

    def settings(self, task: Task) -> dict[str, float]:
        usual = task.kind.budget
        return {
            name: next(value for value in (getattr(self, name), default, usual) if value is not None)
            for name, default in METHODS[self.method][1].items()
        }


class Attacker:
    """Crafts on one defence of `source`: through all of it, or on its bare classifier."""

    def __init__(
        self, source: Model, method: Method, *, against: str, classifier_only: bool, seed: int, device: str
    ) -> None:
        self.device, self._task, self._method, self._seed = pick_device(device), source.task, method, seed
        defended, shape = restore(source, against, self.device), (self._task.n_channels, self._task.n_times)
        self.batch = max(1, BATCH_VALUES[self.device.type] // math.prod(shape))
        masks = None
        if defended.defence.mask:
            # Another seed than the defender's, whose masks are the one thing that it keeps secret.
            drawn = draw_masks(MASK_BANK, shape, source.settings["nullify"], seed + 1)
            masks = torch.as_tensor(drawn, device=self.device)
        self._predict = defended.network if classifier_only else lambda x: defended(x)[0]
        self._victim = (
            (lambda x, labels: defended.network(x)) if classifier_only else per_input.through(defended, masks)
        )

    def craft(self, verdicts: list[Verdict]) -> np.ndarray:
        """The adversarial twin of each of these trials."""
        x = torch.as_tensor(np.array([verdict.trial for verdict in verdicts]), device=self.device)
        run, settings = METHODS[self._method.method][0], self._method.settings(self._task)
        with seeded(self._seed + verdicts[0].cue.number, self.device):
            labels = self._predict(x).argmax(1)
            if self._method.labels == "true":
                true = labels.new_tensor([verdict.cue.label for verdict in verdicts])
                labels = torch.where(true == UNLABELLED, labels, true)
            return run(self._victim, x, labels, self._task.bounds, **settings).contiguous().cpu().numpy()


def play(rig: Evaluator, attacker: Attacker) -> Iterator[Verdict]:
    """The verdicts on the rig's trials, each attacked after it is cut. Memory holds one batch at a time."""

    def verdicts(decoders: Mapping[str, Decoder], **more: Any) -> Iterator[Verdict]:
        lane = Lane(rig.model.task, decoders, ch_names=rig.recording.task.ch_names, **more)
        return islice(chain.from_iterable(map(lane.push, rig.recording.chunks(rig.split))), rig.count)

    whole = (verdict for verdict in verdicts({}) if verdict.trial is not None)
    batches = iter(lambda: list(islice(whole, attacker.batch)), [])
    crafted = chain.from_iterable(map(attacker.craft, batches))
    return verdicts(rig.decoders, alter=lambda cue, trial: next(crafted, trial))


def attack(
    recording: Recording,
    model: Model,
    *,
    source: Model | None = None,
    against: str = "none",
    classifier_only: bool = False,
    defences: str | Iterable[str] | None = None,
    split: str = "test",
    trials: int | None = None,
    seed: int = 0,
    device: str = "auto",
    log: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Summary:
    """Craft a perturbation for each trial, and return the --json object of `evaluate`.

    source: craft on this model instead, which makes the attack a black-box one.
    against: the defence that the attacker knows, reconstructor, detector and the law of the masks included.
    classifier_only: use only that defence's classifier, as the thesis's white-box attacks seem to.
    options: the fields of `Method`, such as method="bim", xi=0.1.
    """
    known = [field.name for field in fields(Method)]
    method = Method(**{choose("option", name, known): value for name, value in options.items()})
    if source and source.task != model.task:
        raise InputError(
            "the models differ in channels, classes, window or preprocessing; train them on one import"
        )
    rig = Evaluator(recording, model, defences=defences, split=split, trials=trials, seed=seed)
    attacker = Attacker(
        source or model, method, against=against, classifier_only=classifier_only, seed=seed, device=device
    )
    settings = ", ".join(f"{name} {value:g}" for name, value in method.settings(model.task).items())
    knowledge = f"black-box, crafted on another model ({source.arch})" if source else "white-box"
    aim = f"{'the classifier of ' * classifier_only}the defence {against.casefold()}"
    threat = f"{method.method} on each trial ({settings}), {knowledge}, against {aim}"
    setting, job = replace(rig.setting(None), threat=threat), f"attacking the {rig.split} split"
    with logging_to(log, overwrite=overwrite) as write:
        progress(job, 0, rig.count)
        twins = zip(rig.play(), play(rig, attacker), strict=True)
        summary, unchanged = score_twins(setting, twins, write, lambda done: progress(job, done, rig.count))
    if unchanged > MOST_UNCHANGED * summary["trials"]:
        warnings.warn(
            f"the attack left {unchanged} of {summary['trials']} trials unchanged, which proves no robustness; "
            "try a larger budget, more --steps or another --method",
            ResultWarning,
            stacklevel=2,
        )
    return summary
