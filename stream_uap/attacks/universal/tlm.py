"""Total loss minimisation (Algorithm 3 of the attack paper): the one optimiser behind every TLM variant.

    minimise over v:  E_x loss(x + inject(v)) + penalty(x, v),  subject to the limits on v

Locked, blind, mini, channel-invariant and raw-tap templates differ only in `inject`, and in their limits.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stream_uap.attacks.batches import Batch, VictimBatches
from stream_uap.attacks.injection import Landing
from stream_uap.attacks.limits import Limits
from stream_uap.attacks.moments import Moments
from stream_uap.attacks.problem import GROUPS, Problem
from stream_uap.attacks.request import Penalty, penalty_for
from stream_uap.attacks.validator import Goal, Standing, Validator
from stream_uap.models.training.cuda_graphs import Graphed

STEP_SIZE = 0.2  # Adam's rate, as a share of the budget
CHECK_EVERY = 10
HEAT_STEPS = 20  # after these, the weaker half of the candidates drops out; then again after twice as many
MIN_GAIN = 0.02  # a fall in validation loss that is worth more patience


class Checkpoint(NamedTuple):
    values: Tensor
    standing: Standing


@dataclass(frozen=True)
class Search:
    """Stop at a validation rate of `delta`, after `patience` checks without a gain, or after `steps` steps."""

    steps: int = 500
    patience: int = 5
    delta: float | None = None
    penalty: Penalty | None = None

    def reached(self, standing: Standing) -> bool:
        return self.delta is not None and standing.rate >= self.delta


class Descent:
    """Projected Adam on one goal, which remembers its best values on validation data."""

    def __init__(
        self, batches: VictimBatches, goal: Goal, limits: Limits, search: Search, rng: np.random.Generator
    ) -> None:
        self.batches, self.goal, self.limits, self.search = batches, goal, limits, search
        self._landings, self._amplitude = batches.landings(rng, GROUPS), limits.amplitude
        self._gentle = batches.detects or search.penalty is not None
        form = limits.form
        self.values = torch.zeros(form.rows, form.columns, device=batches.trials.device)
        self.moments = Moments(self.values, 0.9)
        self.best = Checkpoint(self.values.clone(), Standing(-1.0, -1.0, math.inf))
        self._rate = self.values.new_zeros(())
        self.steps = self.stale = 0
        # Nothing is known of a user's own penalty, so it stays out of a graph.
        graphed = batches.capturable and not (search.penalty and search.penalty.needs_trials)
        self._graphed = Graphed(self._uncached, batches.trials.device) if graphed else None

    def _penalty(self, values: Tensor, starts: Tensor) -> Tensor | float:
        penalty = self.search.penalty
        if penalty is None:
            return 0.0
        return penalty.of(self.batches.trials.windows(starts) if penalty.needs_trials else values, values)

    def step(self) -> None:
        batches, landing = self.batches, next(self._landings)
        number = self.steps % len(batches)
        self.steps += 1
        # The first step spends the whole budget, as FGSM would, unless something punishes large values.
        share = STEP_SIZE * min(1, (20 / self.steps) ** 0.5)
        share = share / 2 if self._gentle else max(share, 1 / self.steps)
        self._rate.fill_(self._amplitude * share * self.moments.correction(self.steps))
        if self._graphed:
            self._graphed(
                batches.trials.starts[batches.rows(number)],
                batches.trials.labels[batches.rows(number)],
                *landing,
            )
        else:
            self._descend(batches.batch(number), landing)

    def _uncached(self, starts: Tensor, labels: Tensor, *landing: Tensor) -> None:
        """A GPU computes stems again sooner than Python could fetch them."""
        predict = self.goal.target is None and not self.goal.true_labels
        self._descend(self.batches.prepare(starts, labels, predict=predict), Landing(*landing))

    def _descend(self, batch: Batch, landing: Landing) -> None:
        values = self.values.detach().requires_grad_()
        responses = self.batches.attack(batch, self.batches.injection.render(values, landing))
        loss = self.goal.losses(batch, responses).mean() + self._penalty(values, batch.starts)
        self.moments.add(self.limits.along(torch.autograd.grad(loss, values)[0].nan_to_num_(0.0, 0.0, 0.0)))
        spread = self.moments.spread(pooled=not self.limits.boxed)
        self.values.copy_(self.limits.project(self.values - self._rate * self.moments.mean / spread))

    def check(self, validator: Validator) -> None:
        now = validator.standing(self.values, self.goal)
        penalty = self._penalty(self.values, self.batches.trials.starts[: self.batches.size])
        now = now._replace(loss=now.loss + float(penalty))
        before = self.best.standing
        gained = now.harm > before.harm or (
            now.beats(before) and before.loss - now.loss > MIN_GAIN * max(abs(now.loss), 0.1)
        )
        self.stale = 0 if gained else self.stale + 1
        if now.beats(before) or self.search.reached(now):
            self.best = Checkpoint(self.values.clone(), now)

    @property
    def finished(self) -> bool:
        return self.stale >= self.search.patience or self.steps >= self.search.steps


def goals_for(validator: Validator, *, true_labels: bool, try_classes: bool) -> list[Goal]:
    """A band-power network yields to some classes and hardly to others, so an untargeted attack tries each.

    The rarest comes first, since pushing all trials there changes the most decisions.
    """
    if validator.target is not None:
        return [Goal(validator.target)]
    if not try_classes:
        return [Goal(None, true_labels)]
    classes = [Goal(k) for k in validator.shares.argsort(stable=True).tolist()]
    return [*classes, Goal(None, true_labels), Goal(None, true_labels, validator.weights)]


def tlm(problem: Problem, rng: np.random.Generator) -> Tensor:
    """Race one descent for each goal, and return the values that did best on validation data."""
    request, batches, validator, limits = problem.request, problem.batches, problem.validator, problem.limits
    search = Search(
        request.steps or Search.steps,
        delta=request.delta,
        penalty=penalty_for(request.penalty, request.alpha),
    )
    goals = goals_for(validator, true_labels=request.labels == "true", try_classes=request.try_classes)
    everyone = running = [Descent(batches, goal, limits, search, rng) for goal in goals]
    until, cut = 0, HEAT_STEPS
    while running and not _winners(everyone):
        until = min(until + CHECK_EVERY, search.steps)
        for descent in running:
            while descent.steps < until and not _winners(everyone):
                descent.step()
                # Whoever asks for a rate wants it soon, so the first steps are checked one by one.
                if descent.steps == until or (search.delta is not None and descent.steps in (1, 2, 3, 4, 6)):
                    descent.check(validator)
        running = sorted((descent for descent in running if not descent.finished), key=_harm, reverse=True)
        if until >= cut:
            running, cut = running[: -(-len(running) // 2)], 2 * cut
        problem.progress("crafting", until, search.steps)
    problem.progress("crafting", search.steps, search.steps)
    problem.steps, problem.stuck = (
        sum(one.steps for one in everyone),
        all(one.moments.stuck for one in everyone),
    )
    return max(_winners(everyone) or everyone, key=_harm).best.values


def _harm(descent: Descent) -> float:
    return descent.best.standing.harm


def _winners(descents: list[Descent]) -> list[Descent]:
    return [descent for descent in descents if descent.search.reached(descent.best.standing)]
