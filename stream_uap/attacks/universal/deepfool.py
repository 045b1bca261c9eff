"""DeepFool (Algorithm 1 of the attack paper, multi-class) and the universal perturbation built on it (Algorithm 2)."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from stream_uap.attacks.problem import Problem
from stream_uap.core.errors import InputError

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


def deepfool_uap(problem: Problem, rng: np.random.Generator) -> Tensor:
    """Add up the DeepFool step of each trial that is not yet fooled, projecting after each.

    The pass that does best on validation data is kept, as for TLM.
    """
    batches, request = problem.batches, problem.request
    if len(batches.victims) > 1:
        raise InputError("DF-UAP attacks one model; use the method tlm for several")
    landings, passes = batches.landings(rng, 1), request.steps or DEFAULT_PASSES
    best = values = problem.zeros()
    best_standing, problem.stuck = problem.validator.standing(values, problem.goal), True
    for _ in range(passes):
        for number in range(len(batches)):
            batch, landing = batches.batch(number), next(landings)

            def logits_of(point: Tensor) -> Tensor:
                return batches.attack(batch, batches.injection.render(point[0], landing))[0].logits  # noqa: B023

            step = deepfool(logits_of, values[None], labels=batch.predicted[0])[0]
            values, problem.stuck = problem.project(values + step), problem.stuck and not step.any()
            problem.steps += 1
            problem.progress("crafting", problem.steps, passes * len(batches))
        standing = problem.validator.standing(values, problem.goal)
        if standing.beats(best_standing):
            best, best_standing = values, standing
        if standing.rate >= (request.delta or DEFAULT_DELTA):
            break
    problem.progress("crafting", 1, 1)
    return best
