"""DeepFool (Algorithm 1 of the attack paper, multi-class) and the universal perturbation built on it (Algorithm 2)."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from stream_uap.attacks.arena import VictimBatches
from stream_uap.attacks.judge import Goal, Validator
from stream_uap.attacks.limits import Limits
from stream_uap.attacks.tlm import Found
from stream_uap.core.progress import Progress, silent

DEFAULT_DELTA = 0.8
DEFAULT_PASSES = 10


def deepfool(
    logits_of: Callable[[Tensor], Tensor],
    x: Tensor,
    *,
    labels: Tensor | None = None,
    overshoot: float = 0.02,
    steps: int = 50,
) -> Tensor:
    """For each input of the batch `x`, about the smallest r in L2 that takes x + r out of its class.

    Each step goes to the nearest linearised boundary: r += -f_k(x + r) ∇f_k / ‖∇f_k‖², where f_k is the logit of
    class k less that of the input's own class. That class is `labels`, or else the one predicted for x.
    """
    total = torch.zeros_like(x)
    for _ in range(steps):
        point = (x + (1 + overshoot) * total).detach().requires_grad_()
        logits = logits_of(point)
        labels = logits.argmax(1) if labels is None else labels
        unfooled = logits.argmax(1) == labels
        if not unfooled.any():
            break
        nearest, step = torch.full((len(x),), torch.inf, device=x.device), torch.zeros_like(x).flatten(1)
        for shift in range(1, logits.shape[1]):
            gap = (
                logits.gather(1, (labels[:, None] + shift) % logits.shape[1])
                - logits.gather(1, labels[:, None])
            )[:, 0]
            normal = torch.autograd.grad(gap.sum(), point, retain_graph=True)[0].flatten(1)
            length = normal.norm(dim=1)
            distance = (gap.detach().abs() + 1e-4) / length
            closer = unfooled & (distance < nearest)
            nearest = torch.where(closer, distance, nearest)
            step = torch.where(closer[:, None], normal * (distance / length)[:, None], step)
        if not step.any():
            break
        total += step.view_as(x)
    return (1 + overshoot) * total


def deepfool_uap(
    arena: VictimBatches,
    judge: Validator,
    limits: Limits,
    rng: np.random.Generator,
    *,
    delta: float,
    passes: int,
    progress: Progress = silent,
) -> Found:
    """Add up the DeepFool step of each trial that is not yet fooled, projecting after each.

    `arena` serves one trial at a time. The pass that does best on validation data is kept, as for TLM.
    """
    landings, goal = arena.landings(rng, 1), Goal(None)
    values = torch.zeros(limits.form.rows, limits.form.columns, device=arena.trials.device)
    best, moved = Found(values, judge.standing(values, goal), 0), False
    for done in range(passes):
        for number in range(len(arena)):
            batch = arena.batch(number)
            landing = next(landings)

            def logits_of(point: Tensor) -> Tensor:
                return arena.attack(batch, arena.injection.render(point[0], landing))[0].logits  # noqa: B023

            step = deepfool(logits_of, values[None], labels=batch.predicted[0])[0]
            moved = moved or bool(step.any())
            values = limits.project(values + step)
            progress("crafting", done * len(arena) + number, passes * len(arena))
        standing = judge.standing(values, goal)
        if standing.beats(best.standing):
            best = Found(values, standing, (done + 1) * len(arena))
        if standing.rate >= delta:
            break
    progress("crafting", 1, 1)
    return best._replace(gradients_vanished=not moved)
