"""Total loss minimisation (Algorithm 3 of the attack paper): the one optimiser behind every TLM variant.

    minimise over v:  E_x loss(x + inject(v)) + penalty(x, v),  subject to the limits on v

Locked, blind, mini, channel-invariant and raw-tap templates differ only in `inject`, and in their limits.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stream_uap.attacks.arena import Batch, VictimBatches
from stream_uap.attacks.injection import Landing
from stream_uap.attacks.judge import Goal, Standing, Validator
from stream_uap.attacks.limits import Limits
from stream_uap.core.progress import Progress, silent
from stream_uap.models.training.cuda_graphs import Graphed

STEP_SIZE = 0.2  # Adam's rate, as a share of the budget
GROUPS = 8  # placements in a batch
CHECK_EVERY = 10
HEAT_STEPS = 20  # after these, the weaker half of the candidates drops out; then again after twice as many
MIN_GAIN = 0.02  # a fall in validation loss that is worth more patience


class Penalty(NamedTuple):
    """`of(trials, values)` is the paper's alpha * C(x, v). It is given trials only if it `needs_trials`."""

    of: Callable[[Tensor, Tensor], Tensor]
    needs_trials: bool


class Found(NamedTuple):
    values: Tensor
    standing: Standing
    steps: int
    gradients_vanished: bool = False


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
        self, arena: VictimBatches, goal: Goal, limits: Limits, search: Search, rng: np.random.Generator
    ) -> None:
        self.arena, self.goal, self.limits, self.search = arena, goal, limits, search
        self._landings, self._amplitude = arena.landings(rng, GROUPS), limits.amplitude
        self._gentle = (
            any(victim.defence.reconstruct for victim in arena.victims) or search.penalty is not None
        )
        form = limits.form
        self.values = torch.zeros(form.rows, form.columns, device=arena.trials.device)
        self._mean, self._square = torch.zeros_like(self.values), torch.zeros_like(self.values)
        self.best = Found(self.values.clone(), Standing(-1.0, -1.0, math.inf), 0)
        self._rate = self.values.new_zeros(())
        self.steps = self.stale = 0
        # Nothing is known of a user's own penalty, so it stays out of a graph.
        graphed = arena.capturable and not (search.penalty and search.penalty.needs_trials)
        self._graphed = Graphed(self._uncached, arena.trials.device) if graphed else None

    def _penalty(self, values: Tensor, starts: Tensor) -> Tensor | float:
        penalty = self.search.penalty
        if penalty is None:
            return 0.0
        return penalty.of(self.arena.trials.windows(starts) if penalty.needs_trials else values, values)

    def step(self) -> None:
        arena, landing = self.arena, next(self._landings)
        number = self.steps % len(arena)
        self.steps += 1
        # The first step spends the whole budget, as FGSM would, unless something punishes large values.
        share = STEP_SIZE * min(1, (20 / self.steps) ** 0.5)
        share = share / 2 if self._gentle else max(share, 1 / self.steps)
        self._rate.fill_(self._amplitude * share * math.sqrt(1 - 0.9**self.steps) / (1 - 0.8**self.steps))
        if self._graphed:
            self._graphed(
                arena.trials.starts[arena.rows(number)], arena.trials.labels[arena.rows(number)], *landing
            )
        else:
            self._descend(arena.batch(number), landing)

    def _uncached(self, starts: Tensor, labels: Tensor, *landing: Tensor) -> None:
        """A GPU computes stems again sooner than Python could fetch them."""
        predict = self.goal.target is None and not self.goal.true_labels
        self._descend(self.arena.prepare(starts, labels, predict=predict), Landing(*landing))

    def _descend(self, batch: Batch, landing: Landing) -> None:
        values = self.values.detach().requires_grad_()
        responses = self.arena.attack(batch, self.arena.injection.render(values, landing))
        loss = self.goal.losses(batch, responses).mean() + self._penalty(values, batch.starts)
        gradient = torch.autograd.grad(loss, values)[0].nan_to_num_(0.0, 0.0, 0.0)
        # Adam by hand: importing torch.optim takes longer than most templates do. The short second moment lets
        # the steps stay large while a winning attack's gradients shrink by orders of magnitude.
        self._mean.lerp_(gradient, 0.2)
        self._square.lerp_(gradient * gradient, 0.1)
        boxed = self.limits.budget.norm == "inf" and self.limits.bins is None
        spread = (self._square if boxed else self._square.mean()).sqrt() + 1e-20
        self.values.copy_(self.limits.project(self.values - self._rate * self._mean / spread))

    def check(self, judge: Validator) -> None:
        now = judge.standing(self.values, self.goal)
        penalty = self._penalty(self.values, self.arena.trials.starts[: self.arena.size])
        now = now._replace(loss=now.loss + float(penalty))
        before = self.best.standing
        gained = now.harm > before.harm or (
            now.beats(before) and before.loss - now.loss > MIN_GAIN * max(abs(now.loss), 0.1)
        )
        self.stale = 0 if gained else self.stale + 1
        if now.beats(before) or self.search.reached(now):
            self.best = Found(self.values.clone(), now, self.steps)

    @property
    def stuck(self) -> bool:
        return not bool(self._square.any())

    @property
    def finished(self) -> bool:
        return self.stale >= self.search.patience or self.steps >= self.search.steps


def goals_for(judge: Validator, *, true_labels: bool, try_classes: bool) -> list[Goal]:
    """A band-power network yields to some classes and hardly to others, so an untargeted attack tries each.

    The rarest comes first, since pushing all trials there changes the most decisions.
    """
    if judge.target is not None:
        return [Goal(judge.target)]
    if not try_classes:
        return [Goal(None, true_labels)]
    classes = [Goal(k) for k in judge.shares.argsort(stable=True).tolist()]
    return [*classes, Goal(None, true_labels), Goal(None, true_labels, judge.weights)]


def tlm(
    arena: VictimBatches,
    judge: Validator,
    limits: Limits,
    goals: list[Goal],
    search: Search,
    rng: np.random.Generator,
    progress: Progress = silent,
) -> Found:
    """Race one descent for each goal, and return the values that did best on validation data."""
    everyone = running = [Descent(arena, goal, limits, search, rng) for goal in goals]
    until, cut = 0, HEAT_STEPS
    while running and not _winners(everyone):
        until = min(until + CHECK_EVERY, search.steps)
        for descent in running:
            while descent.steps < until and not _winners(everyone):
                descent.step()
                # Whoever asks for a rate wants it soon, so the first steps are checked one by one.
                if descent.steps == until or (search.delta is not None and descent.steps in (1, 2, 3, 4, 6)):
                    descent.check(judge)
        running = sorted((descent for descent in running if not descent.finished), key=_harm, reverse=True)
        if until >= cut:
            running, cut = running[: -(-len(running) // 2)], 2 * cut
        progress("crafting", until, search.steps)
    progress("crafting", search.steps, search.steps)
    best = max(_winners(everyone) or everyone, key=_harm).best
    return best._replace(
        steps=sum(d.steps for d in everyone), gradients_vanished=all(d.stuck for d in everyone)
    )


def _harm(descent: Descent) -> float:
    return descent.best.standing.harm


def _winners(descents: list[Descent]) -> list[Descent]:
    return [descent for descent in descents if descent.search.reached(descent.best.standing)]
