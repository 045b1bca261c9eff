"""Attack every trial with a perturbation of its own, and score the result with the runtime's decisions."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from itertools import islice
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from stream_uap.attacks import per_input
from stream_uap.core.arguments import as_recording, as_stored_model, inherited, taking, verb
from stream_uap.core.chunk import UNLABELLED
from stream_uap.core.defence_names import Defences
from stream_uap.core.errors import InputError, ResultWarning, choose
from stream_uap.core.files import PathLike
from stream_uap.core.lane import Verdict
from stream_uap.core.log import logging_to
from stream_uap.core.microvolts import Xi, spelt, split_budget
from stream_uap.core.model import Model
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording
from stream_uap.core.task import Task
from stream_uap.defences.defended import Defended
from stream_uap.defences.restore import differentiable
from stream_uap.experiments.budget import budget_on
from stream_uap.experiments.evaluator import Evaluator, score_twins
from stream_uap.experiments.results import ScoreResult
from stream_uap.experiments.victims import ModelLike, as_model
from stream_uap.models.networks.architectures import threads_for
from stream_uap.models.training.device import pick_device, seeded
from stream_uap.models.training.trials import trials_of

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
    xi: Xi | None = None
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
            if name == "xi":
                object.__setattr__(self, "xi", spelt(value))
                value = split_budget(value)[0]
            if not least <= value <= most:
                raise InputError(f"{name} must be from {least} to {most}, got {value:g}")
        if self.method == "cw":
            per_input.load_foolbox()

    def settings(self, task: Task) -> dict[str, Any]:
        usual = task.kind.budget
        return {
            name: next(value for value in (getattr(self, name), default, usual) if value is not None)
            for name, default in METHODS[self.method][1].items()
        }


class PerInputAttacker:
    """Crafts on one defence of `source`: through all of it, or on its bare classifier. `enough` is for BIM."""

    def __init__(
        self,
        evaluator: Evaluator,
        source: Model,
        method: Method,
        *,
        against: Defences = "none",
        classifier_only: bool = False,
        device: str = "auto",
        enough: float = math.inf,
    ) -> None:
        self._limits = {"enough": enough} if enough < math.inf else {}
        self._device, self._task, self._method, self._seed = (
            pick_device(device),
            source.task,
            method,
            evaluator.seed,
        )
        defended = differentiable(source, against, self._device)
        if classifier_only:
            defended = Defended(self._task, ["plain"], {"plain": defended.network})
        self._defended, self._victim = defended, per_input.through(defended)
        if defended.lead:
            self._trials = trials_of(evaluator.recording.seen_as(self._task), evaluator.split, self._device)

    def __call__(self, verdicts: Iterator[Verdict]) -> Iterator[np.ndarray]:
        """The adversarial twin of each of these trials. Memory holds one batch at a time."""
        size = max(1, BATCH_VALUES[self._device.type] // (self._task.n_channels * self._task.n_times))
        while batch := list(islice(verdicts, size)):
            yield from self._craft(batch)

    def _craft(self, verdicts: list[Verdict]) -> np.ndarray:
        task, defended = self._task, self._defended
        x = torch.as_tensor(np.array([verdict.trial for verdict in verdicts]), device=self._device)
        if defended.lead:
            starts = torch.tensor(
                [verdict.cue.onset + task.delay for verdict in verdicts], device=self._device
            )
            x = self._trials.windows(starts, defended.lead)
        run, settings = METHODS[self._method.method][0], self._method.settings(task)
        with seeded(self._seed + verdicts[0].cue.number, self._device):
            labels = defended.head(defended.stem(x)).logits.argmax(1)
            if self._method.labels == "true":
                true = labels.new_tensor([verdict.cue.label for verdict in verdicts])
                labels = torch.where(true == UNLABELLED, labels, true)
            found = run(self._victim, x, labels, task.bounds, **settings, **self._limits)
        return found[..., defended.lead :].contiguous().cpu().numpy()


@dataclass(frozen=True)
class AttackCall(Method):
    recording: Recording | PathLike
    model: ModelLike
    _: KW_ONLY
    source: Model | PathLike | None = None
    against: Defences = "none"
    classifier_only: bool = False
    defences: Defences | None = None
    split: str = "test"
    trials: int | None = None
    seed: int = 0
    device: str = "auto"
    log: PathLike | None = None
    overwrite: bool = False
    progress: Progress = silent


@verb
@taking(AttackCall)
def attack(call: AttackCall) -> ScoreResult:
    """Craft a perturbation for each trial, and return the --json object of `evaluate`.

    source: craft on this model instead, which makes the attack a black-box one.
    against: the defence that the attacker knows, reconstructor, detector and the law of the masks included.
    classifier_only: use only that defence's classifier, as the thesis's white-box attacks seem to.
    method ... overshoot: the attack and its settings, such as method="bim", xi=0.1.
    """
    recording, method = as_recording(call.recording), Method(**inherited(call, Method))
    against, progress = call.against, call.progress
    model = as_model(recording, call.model, call.defences, seed=call.seed, device=call.device).with_code(
        [against]
    )
    source = as_stored_model(call.source, "source") if call.source else None
    if source and source.task != model.task:
        raise InputError(
            "the models differ in channels, classes, window or preprocessing; train them on one import"
        )
    if isinstance(method.xi, str):
        method = replace(method, xi=budget_on(recording, model.task, method.xi))
    evaluator = Evaluator(
        recording, model, defences=call.defences, split=call.split, trials=call.trials, seed=call.seed
    )
    attacker = PerInputAttacker(
        evaluator,
        source or model,
        method,
        against=against,
        classifier_only=call.classifier_only,
        device=call.device,
    )
    settings = ", ".join(f"{name} {value:g}" for name, value in method.settings(model.task).items())
    knowledge = f"black-box, crafted on another model ({source.arch})" if source else "white-box"
    aim = f"the defence {(source or model).pick([against])[0]}"
    aim = f"the classifier of {aim}" if call.classifier_only else aim
    threat = f"{method.method} on each trial ({settings}), {knowledge}, against {aim}"
    setting, job = (
        msgspec.structs.replace(evaluator.setting(None), threat=threat),
        f"attacking the {evaluator.split} split",
    )
    with threads_for((source or model).arch), logging_to(call.log, overwrite=call.overwrite) as write:
        progress(job, 0, evaluator.count)
        twins = zip(evaluator.play(), evaluator.play_altered(attacker), strict=True)
        summary, unchanged = score_twins(
            setting, twins, write, lambda done: progress(job, done, evaluator.count)
        )
    if unchanged > MOST_UNCHANGED * summary["trials"]:
        warnings.warn(
            f"the attack left {unchanged} of {summary['trials']} trials unchanged, which proves no robustness; "
            "try a larger budget, more --steps or another --method",
            ResultWarning,
            stacklevel=4,
        )
    return ScoreResult(evaluator.sourced(summary))
