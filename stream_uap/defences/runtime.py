"""Runs a stored model's defences in ONNX Runtime, without torch; only a user's code that ONNX lacks needs it.

Trials go through one at a time, offline too, so that no decision can depend on what shared its batch.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
from msgspec.structs import replace

from stream_uap.core.defence_names import Defences
from stream_uap.core.errors import InputError
from stream_uap.core.model import Model
from stream_uap.core.outcome import Decision
from stream_uap.core.speller.evidence import Testimony
from stream_uap.core.stage import Pipeline, StreamStage
from stream_uap.defences.admit.masks import draw_mask
from stream_uap.models.external.onnx_file import Graph, OnnxFile

SHARED_FROM = 1024  # a graph holds weights of fewer values than this, and only names the others
# The `stage` of the built-in steps that have one. Their classes import torch, which a node does without.
STAGES = {
    "cancel": "stream_uap.defences.cancel.stream:Canceller",
    "alarm": "stream_uap.defences.alarm.stream:PeriodDetector",
    "line-alarm": "stream_uap.defences.flicker.stream:LineDetector",
    "line-cancel": "stream_uap.defences.flicker.stream:LineCanceller",
}
WITNESS = ("weights", "offsets", "spreads", "leads")

Run = Callable[[dict[str, np.ndarray], int], list[np.ndarray]]


class Session:
    """One defence's work on a trial. Random draws are keyed by seed and onset, so twin trials get the same."""

    def __init__(self, model: Model, defence: str, seed: int) -> None:
        parts, graph = model.parts[defence], model.graphs[defence]
        try:
            self._seed, self._percent = seed, model.settings["nullify"] if "mask" in parts else None
            self._witness = [model.weight(f"witness.{name}") for name in WITNESS if "witness" in parts]
            self._run = _in_onnx(model, graph, parts) if graph else _in_torch(model, defence)
            self.decide(np.zeros((model.task.n_channels, model.task.n_times), np.float32), 0)
        except Exception as error:  # its errors share no narrower base
            cause = str(error).partition("\n")[0]
            raise InputError(f"the model's defence {defence} is damaged; train it again ({cause})") from error

    def run(self, trial: np.ndarray, onset: int) -> tuple[np.ndarray, float]:
        """The logits, and the excess that is above 1 for a rejected trial."""
        feed = {"trial": trial[None]}
        if self._percent:
            mask = draw_mask(np.random.default_rng((self._seed, onset)), trial.shape, self._percent)
            feed["mask"] = mask[None].astype(np.float32)
        logits, excess = self._run(feed, hash((self._seed, onset)))
        return logits[0], excess.item()

    def decide(self, trial: np.ndarray, onset: int) -> Decision:
        logits, excess = self.run(trial, onset)
        decision = Decision(int(logits.argmax()), excess <= 1, _probabilities(logits.tolist()))
        if not self._witness:
            return decision
        weights, offsets, *facts = self._witness
        scores = (weights * trial).sum((1, 2), dtype=float) + offsets
        return replace(decision, witness=Testimony(*np.concatenate((scores, *facts)).round(4).tolist()))


def _probabilities(logits: list[float]) -> tuple[float, ...]:
    """Not in NumPy, whose calls on a few values would add a tenth to a live decision's time."""
    most = max(logits)
    odds = [math.exp(logit - most) if logit < most else 1.0 for logit in logits]
    total = sum(odds)
    return tuple(round(one / total, 4) for one in odds)


def _in_onnx(model: Model, graph: bytes, parts: Sequence[str]) -> Run:
    named = {
        name: array
        for name, array in model.weights.items()
        if array.size >= SHARED_FROM and name.partition(".")[0] in parts and name.encode() in graph
    }
    ours = Graph(graph, named)
    if model.has_gradients:
        return lambda feed, key: ours.session.run(("logits", "excess"), feed)
    assert model.own
    theirs, ports = OnnxFile(model.computation), model.own.ports

    def run(feed: dict[str, np.ndarray], key: int) -> list[np.ndarray]:
        trial, excess = ours.session.run(("logits", "excess"), feed)
        return [ports.logits(theirs(ports.fed(trial))[ports.index].astype(np.float32), np), excess]

    return run


def _in_torch(model: Model, defence: str) -> Run:
    from stream_uap.defences.restore import restore

    return restore(model, defence).on_arrays


def _stage(model: Model, part: str) -> Callable[[], StreamStage] | None:
    make: Any = resolve_name(STAGES[part]) if part in STAGES else None  # SciPy's FFT takes a while to import
    if part in model.own_steps and not model.own_steps[part].stored:
        from stream_uap.defences.restore import restore_step

        make = restore_step(model, part).stage
    if not make:
        return None
    try:
        (maker := partial(make, model.task, model.state(part)))()
    except KeyError as error:
        raise InputError(
            f"the model is damaged: it lacks the weight {part}.{error.args[0]}; train it again"
        ) from error
    return maker


def decoders(model: Model, defences: Defences | None = None, *, seed: int = 0) -> dict[str, Pipeline]:
    """The named defences, or all of the model's, ready for a `Lane`."""
    model = model.with_code(defences)
    stage = cache(partial(_stage, model))
    return {
        name: Pipeline(Session(model, name, seed).decide, tuple(filter(None, map(stage, model.parts[name]))))
        for name in model.pick(defences)
    }
