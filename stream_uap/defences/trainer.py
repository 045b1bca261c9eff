"""Trains the parts that some defences need, each once, and gathers them in a model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import msgspec
import torch
from torch import Tensor, nn

from stream_uap.core.defence_names import UserDefence
from stream_uap.core.errors import InputError
from stream_uap.core.model import Model
from stream_uap.defences.catalogue import Step, built_in
from stream_uap.defences.defence import Defence
from stream_uap.defences.own.checks import blamed
from stream_uap.defences.own.storage import keep, new_defence
from stream_uap.defences.restore import restore_classifier
from stream_uap.defences.training import Training
from stream_uap.models.networks.architectures import ARCHITECTURES, threads_for
from stream_uap.models.training.device import seeded

COMPACT_FROM = 500_000
COMPACT_LEVELS = 31


class Trainer:
    """Each part starts from the seed, so it does not depend on which other defences were asked for.

    model: one without parts, into which each goes once it is trained.
    trials: some to try a user's defence on.
    reuse: a model whose parts may be kept.
    """

    def __init__(self, model: Model, training: Training, trials: Tensor, reuse: Model | None) -> None:
        if reuse and (reuse.task, reuse.arch, reuse.seen) != (model.task, model.arch, model.seen):
            raise InputError("reuse takes a model of the same recording and architecture")
        self._model, self._training, self._trials, self._reuse = model, training, trials, reuse
        self._done: dict[str, tuple[str | None, str | None]] = {}

    def trained(self, defences: Mapping[str, Sequence[Step]]) -> Model:
        training = self._training
        options = (training.own or ARCHITECTURES[training.arch]).options
        self._learn("plain", options, lambda: training.own or training.fitted())
        training.classifier = restore_classifier(self._model, "plain").to(training.train.device)
        return replace(self._model, parts={name: self._parts(name, row) for name, row in defences.items()})

    @contextmanager
    def _repeatable(self) -> Iterator[None]:
        training = self._training
        with threads_for(training.arch), seeded(training.settings["seed"], training.train.device):
            yield

    def _parts(self, name: str, steps: Sequence[Step]) -> tuple[str, ...]:
        made = [self._add(step) for step in steps]
        classifiers = [classifier for _, classifier in made if classifier] or ["plain"]
        if len(classifiers) > 1:
            raise InputError(
                f"the defence {name} retrains the classifier twice; compose one such step at most"
            )
        return (*(part for part, _ in made if part), *classifiers)

    def _add(self, step: Step) -> tuple[str | None, str | None]:
        """The parts that this step brings: itself if it runs, and a classifier if it trains one."""
        part = step if isinstance(step, str) else step.part
        if part not in self._done:
            with self._repeatable():
                if isinstance(step, str):
                    self._done[part] = self._add_built_in(step)
                else:
                    with blamed(step.name):
                        self._done[part] = self._add_own(step)
        return self._done[part]

    def _add_built_in(self, part: str) -> tuple[str | None, str | None]:
        training, defence = self._training, built_in(part, self._model)
        if defence.does("retrain"):
            self._learn(part, defence.options, lambda: defence.retrain(training))
            return None, part
        self._learn(part, defence.options, lambda: self._fitted(defence))
        return part, None

    def _add_own(self, step: UserDefence) -> tuple[str | None, str | None]:
        training, part = self._training, step.part
        defence, classifier = self._fitted(new_defence(*step, training.task)), None
        if defence.does("retrain"):
            classifier = f"{part}-classifier"
            self._learn(classifier, None, lambda: self._same_kind(defence.retrain(training)))
        if not (defence.does("forward") or defence.does("push") or defence.stage):
            if not classifier:
                raise InputError("it does nothing; give it `forward`, `push` or `retrain`")
            return None, classifier
        facts, weights, program = keep(*step, defence.cpu(), training.task, self._trials)
        self._model.own_steps[part] = facts
        self._model.weights.update({f"{part}.{name}": array for name, array in weights.items()})
        if program:
            self._model.programs[part] = program
        else:
            self._model.code[part] = step.source
        return part, classifier

    def _fitted(self, defence: Defence) -> Defence:
        defence.to(self._training.train.device).fit(self._training)
        return defence.eval().requires_grad_(False)

    def _same_kind(self, network: nn.Module) -> nn.Module:
        if type(network) is not type(self._training.classifier):
            raise InputError(
                "retrain must give a classifier from `training.untrained()`; for another, use --from"
            )
        return network

    def _learn(self, part: str, options: Sequence[str] | None, make: Callable[[], nn.Module]) -> None:
        """`options` are all that decides this part, beside those that decide every one; None if nobody knows."""
        training, reuse, weights = self._training, self._reuse, self._model.weights
        if reuse and options is not None and (state := reuse.state(part)):
            keys = ("seed", "steps", "compact", *options)
            ours, theirs = ([one.get(key) for key in keys] for one in (training.settings, reuse.settings))
            if msgspec.json.encode(ours) == msgspec.json.encode(theirs):
                weights.update({f"{part}.{name}": array for name, array in state.items()})
                return
        training.job = f"training the {part.removeprefix('own-').removesuffix('-classifier')} classifier"
        with self._repeatable():
            learnt = make().state_dict()
        for name, value in learnt.items():
            rounds = training.settings["compact"] and value.numel() >= COMPACT_FROM
            weights[f"{part}.{name}"] = (_rounded(value) if rounds else value).cpu().numpy().copy()


def _rounded(weight: Tensor) -> Tensor:
    step = torch.exp2((weight.abs().max() / COMPACT_LEVELS).log2().ceil())
    return (weight / step).round() * step + 0.0
