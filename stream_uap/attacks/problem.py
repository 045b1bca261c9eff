"""The one interface of an attack: it is given a problem, and proposes a template's values."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from stream_uap.attacks.batches import Batch, VictimBatches
from stream_uap.attacks.limits import Limits
from stream_uap.attacks.request import Request
from stream_uap.attacks.validator import Goal, Validator
from stream_uap.attacks.victim import Response
from stream_uap.core.progress import Progress

GROUPS = 8  # placements in a batch


class Problem:
    """A victim with the defence that the attacker knows, its training and validation trials, and the limits.

    shape: of the values, (rows, samples), in normalised units.
    budget: its `xi` and `norm`.
    target: the index of the class to push trials into, or None.
    steps: counts the batches that have been attacked, or the queries.
    stuck: an attack sets it if it never saw a gradient, since its failure then proves nothing.
    """

    def __init__(
        self,
        request: Request,
        batches: VictimBatches,
        validator: Validator,
        limits: Limits,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        self.request, self.batches, self.validator, self.limits = request, batches, validator, limits
        self.task, self.budget, self.target = limits.form.task, limits.budget, validator.target
        self.shape, self.progress = (limits.form.rows, limits.form.columns), progress
        self.goal = Goal(self.target, request.labels == "true")
        self.steps, self.stuck = 0, False
        self._landings = batches.landings(rng, GROUPS)

    def zeros(self) -> Tensor:
        return torch.zeros(self.shape, device=self.batches.trials.device)

    def project(self, values: Tensor | np.ndarray) -> Tensor:
        """The nearest values within the budget, and on the channels and in the band that may be used."""
        return self.limits.project(
            torch.as_tensor(values, dtype=torch.float32, device=self.batches.trials.device)
        )

    def logits(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The victim's logits on the next training batch under this template, and its decisions without it.

        The template falls on the trials as its schedule and tap would put it, and gradients flow back to it.
        """
        batch, responses = self.respond(values)
        return responses[0].logits, batch.predicted[0]

    def loss(self, values: Tensor) -> Tensor:
        """What TLM lowers on the next training batch: the attack paper's loss, and the cost of being detected."""
        return self.goal.losses(*self.respond(values)).mean()

    def rate(self, values: Tensor | np.ndarray) -> float:
        """The ASR on validation data, or the target rate."""
        return self.validator.standing(self.project(values), self.goal).rate

    def respond(self, values: Tensor) -> tuple[Batch, list[Response]]:
        """The next training batch, and each victim's logits and detector score on it under this template."""
        batch = self.batches.batch(self.steps % len(self.batches))
        self.steps += 1
        return batch, self.batches.attack(batch, self.batches.injection.render(values, next(self._landings)))


class Attack(Protocol):
    def __call__(self, problem: Problem, rng: np.random.Generator, /) -> Tensor | np.ndarray:
        """Propose values of `problem.shape`. The caller projects them onto the budget, and judges them."""
