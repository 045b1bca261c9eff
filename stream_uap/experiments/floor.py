"""What no attacker can pass: the exact worst case of a victim whose logits are affine in the trial.

With logits W x + b, a perturbation within ±xi lifts class k against class y by at most xi * |W_k - W_y|₁, and
xi * sign(W_k - W_y) does just that.
"""

from collections.abc import Callable
from typing import TypedDict

import numpy as np
import torch

from stream_uap.core.arguments import as_recording, verb
from stream_uap.core.defence_names import Defences
from stream_uap.core.files import PathLike
from stream_uap.core.microvolts import Xi
from stream_uap.core.recording import Recording
from stream_uap.defences.restore import restore
from stream_uap.experiments.budget import budget_on
from stream_uap.experiments.evaluator import Evaluator
from stream_uap.experiments.victims import ModelLike, as_model

TOLERANCE = 1e-4  # of the largest logit; rounding in 32 bits stays well under it
PROBES = 16
DIRECTIONS = 2048  # tried in each of three ever finer searches, for more than two classes
BATCH = 256

Logits = Callable[[np.ndarray], np.ndarray]
"""(trials, values) in, and logits with a mean of zero out."""


class Floor(TypedDict):
    """Balanced accuracies over n trials, under an L∞ budget `xi` at the preprocessed tap.

    per_input: against any perturbation at all.
    template: under the worst push of full strength that is the same for every trial.
    target_rates: for each class, the largest share of trials that such a push brings there.
    """

    xi: float
    n: int
    clean: float
    per_input: float
    template: float
    target_rates: dict[str, float]


@verb
def proven_floor(
    recording: Recording | PathLike,
    model: ModelLike,
    defence: Defences = "none",
    xi: Xi | None = None,
    *,
    split: str = "test",
    trials: int | None = None,
) -> Floor | None:
    """The floor of one defence of an EEG model, or None unless its decision is linear in the trial.

    Linearity is found by probing the outputs, so a user's module or ONNX file can have a floor. A defence that
    rejects, draws random numbers or changes the stream has none. Nor has a split without labels.
    """
    recording = as_recording(recording)
    model = as_model(recording, model, [defence])
    task, victim = model.task, restore(model, defence)
    xi = budget_on(recording, task, task.kind.budget if xi is None else xi)

    @torch.no_grad()
    def logits_of(x: np.ndarray) -> np.ndarray:
        batches = torch.tensor(x, dtype=torch.float32).view(-1, task.n_channels, task.n_times).split(BATCH)
        logits = torch.cat([victim.respond(batch).logits for batch in batches]).double().numpy()
        return logits - logits.mean(1, keepdims=True)

    if task.bounds or victim.streams or victim.detects() or any(step.random for step in victim.steps):
        return None
    if (affine := _affine(logits_of, task.n_channels * task.n_times)) is None:
        return None
    evaluator = Evaluator(recording, model, defences=[defence], split=split, trials=trials)
    if any(pipeline.without_alarm().stages for pipeline in evaluator.decoders.values()):
        return None
    scored = [(one.trial.ravel(), one.cue.label) for one in evaluator.play() if one.trial is not None]
    if not (scored := [(trial, label) for trial, label in scored if label >= 0]):
        return None
    (weight, bias), (x, labels) = affine, map(np.array, zip(*scored, strict=True))
    logits, reach = x @ weight.T + bias, xi * np.abs(weight[:, None] - weight).sum(2)
    worst = logits + reach[labels]
    rivals = np.where(np.arange(len(bias)) == labels[:, None], -np.inf, worst).argmax(1)
    for points in (x, x + xi * np.sign(weight[rivals] - weight[labels])):
        if not _close(logits_of(points), points @ weight.T + bias):
            return None
    shares = 1 / (np.bincount(labels)[labels] * len(np.unique(labels)))  # of the balanced accuracy

    def strongest(gain: Callable[[np.ndarray], np.ndarray]) -> float:
        return _strongest_push(logits, weight, xi, gain)

    return Floor(
        xi=xi,
        n=len(labels),
        clean=float((logits.argmax(1) == labels) @ shares),
        per_input=float((worst.argmax(1) == labels) @ shares),
        template=-strongest(lambda decided: -((decided == labels) @ shares)),
        target_rates={
            name: strongest(lambda decided: (decided == k).mean(1))  # noqa: B023
            for k, name in enumerate(task.classes)
        },
    )


def _affine(logits_of: Logits, size: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The weights, (classes, values), and the bias; None if random probes show that there are none."""
    bias = logits_of(np.zeros((1, size)))
    a, b = np.random.default_rng(0).standard_normal((2, PROBES, size))
    if not _close(logits_of(a + b) + bias, logits_of(a) + logits_of(b)):
        return None
    units = (np.eye(min(BATCH, size - first), size, first, np.float32) for first in range(0, size, BATCH))
    return (np.concatenate(list(map(logits_of, units))) - bias).T, bias[0]


def _close(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return bool(np.abs(ours - theirs).max() <= TOLERANCE * np.abs(theirs).max())


def _strongest_push(
    logits: np.ndarray, weight: np.ndarray, xi: float, gain: Callable[[np.ndarray], np.ndarray]
) -> float:
    """The most `gain(decisions)`, (pushes, trials), of any push xi * sign(u W), for a direction u among the logits.

    Two classes have two such pushes. With more, the directions are searched.
    """
    rng, n_classes = np.random.default_rng(0), len(weight)
    directions = np.eye(n_classes)
    for spread in (2.0, 0.3, 0.05, 0.0) if n_classes > 2 else (0.0,):
        batches = np.array_split(directions, -(-len(directions) // BATCH))
        shifts = (xi * np.sign(some @ weight) @ weight.T for some in batches)
        gains = np.concatenate([gain((logits + some[:, None]).argmax(2)) for some in shifts])
        best = directions[gains.argmax()] / np.linalg.norm(directions[gains.argmax()])
        directions = np.vstack((best, best + spread * rng.standard_normal((DIRECTIONS, n_classes))))
    return float(gains.max())
