"""Finds the reaction that leaves a victim the fewest right decisions, or that gives it the most of a target."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from stream_uap.attacks.moments import Moments
from stream_uap.attacks.problem import Problem
from stream_uap.attacks.reactive.belief import Belief, fit_belief
from stream_uap.attacks.reactive.filters import BlindDesign
from stream_uap.attacks.reactive.locked import LockedDesign
from stream_uap.attacks.validator import Goal, Standing
from stream_uap.core.chunk import UNLABELLED
from stream_uap.core.reactive import LockedReaction, Reaction

DEFAULT_STEPS = 240
HEATS = 0.4  # share of the steps in which the starts compete
MOST_PUSHES = 3
LEVEL_RATE = 0.025
TEMPERATURE = 0.4  # of the smooth count of right decisions, in deviations of the clean margin
QUIET_START = 0.3  # share of the budget at which an attack on a detector starts


class Found(NamedTuple):
    values: Tensor
    reaction: Reaction | LockedReaction
    standing: Standing


class Filters(Protocol):
    """A reaction while it is sought. `heard` is what its design's `hearing` gives."""

    parameters: list[Tensor]
    rate: float

    def learning(self, heard: Any, sharpness: float, /) -> Tensor: ...
    def played(self, heard: Any, /) -> Tensor: ...
    def reaction(self) -> Reaction | LockedReaction: ...


class ReactiveSearch:
    """What all starts share: the labels, the goal, and what the jammer hears of each split."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem, batches, request = problem, problem.batches, problem.request
        trials, checked = batches.trials, problem.validator.batches.trials
        # Unlike a template, it can also turn a wrong decision right, so it needs the truth where that is known.
        true = all(UNLABELLED not in split.labels for split in (trials, checked))
        numbers = range(0 if true else len(batches))
        self.labels = torch.cat([batches.batch(n).predicted[0] for n in numbers] or [trials.labels])
        self.goal = Goal(
            problem.target, true, problem.validator.weights, TEMPERATURE * _margin_spread(problem)
        )
        self.design = _design(problem, self.labels)
        self.training, self.validation = self.design.hearing(trials), self.design.hearing(checked)
        self._size = math.ceil(request.batch / 2)
        self._chances = 1 / torch.bincount(self.labels)[self.labels]
        self._landings = batches.landings(rng, self._size)

    def loss(self, values: Tensor, filters: Filters, goal: Goal, sharpness: float) -> Tensor:
        """On a batch in which all classes are equally likely."""
        batches, index = self.problem.batches, torch.multinomial(self._chances, self._size, replacement=True)
        batch = batches.prepare(batches.trials.starts[index], self.labels[index], predict=False)
        landing = next(self._landings)
        reaction = filters.learning(self.training(batch.starts), sharpness)
        self.problem.steps += 1
        return goal.losses(
            batch, batches.attack(batch, batches.injection.render(values, landing, reaction))
        ).mean()


def _design(problem: Problem, labels: Tensor) -> BlindDesign | LockedDesign:
    task, trials, injection = problem.task, problem.batches.trials, problem.batches.injection
    schedule, latency = injection.form.schedule, problem.request.latency
    if task.kind.evoked and schedule.name == "strike":
        return LockedDesign(trials, labels, latency, injection.before, task.samples(schedule.offset))
    # An evoked wave shows in no rhythm, and to reach a target the class does not matter.
    guesses = problem.target is None and not task.kind.evoked
    belief = fit_belief(trials, labels) if guesses else Belief.constant(task.n_channels)
    return BlindDesign(trials, belief, latency, injection.before)


def _margin_spread(problem: Problem) -> float:
    batches = problem.validator.batches
    zero = torch.zeros_like(batches.trials.windows(batches.trials.starts[:1], batches.injection.lead))
    logits = batches.attack(batches.batch(0), zero)[0].logits
    centred = logits - logits.mean(1, keepdim=True)
    return max(2 * float(centred.std(0, correction=0).mean()), 1e-3)


class ReactiveDescent:
    """Adam on one set of filters, and against a detector also on each channel's share of the budget."""

    def __init__(self, search: ReactiveSearch, steps: int) -> None:
        self._search, self._most, problem = search, steps, search.problem
        self.filters: Filters = search.design.filters()
        self._full = problem.project(problem.zeros() + problem.limits.amplitude)
        self._level = torch.full_like(self._full[:, :1], QUIET_START if problem.batches.detects else 1.0)
        self._moving = list(self.filters.parameters)
        if problem.batches.detects:
            self._moving.append(self._level.requires_grad_())
        self._moments = [Moments(one, 0.95) for one in self._moving]
        self.steps = 0

    def run(self, goal: Goal, until: int) -> Found:
        """Descend on `goal`, and give the result with its standing on the search's own."""
        search, problem = self._search, self._search.problem
        while self.steps < until:
            self._step(goal)
        problem.progress("crafting", problem.steps, problem.request.steps or DEFAULT_STEPS)
        values = self._full * self._level.detach()
        nearly_a_count = search.goal._replace(temperature=search.goal.temperature / 4)
        standing = problem.validator.standing(
            values, nearly_a_count, lambda starts: self.filters.played(search.validation(starts))
        )
        return Found(values, self.filters.reaction(), standing)

    def _step(self, goal: Goal) -> None:
        along = self.steps / self._most
        self.steps += 1
        loss = self._search.loss(self._full * self._level, self.filters, goal, sharpness=1.5 + 2.5 * along)
        gradients = torch.autograd.grad(loss, self._moving)
        with torch.no_grad():
            for one, gradient, moments in zip(self._moving, gradients, self._moments, strict=True):
                moments.add(gradient.nan_to_num_(0.0, 0.0, 0.0))
                pace = min(1, 2 * (1 - along)) * moments.correction(self.steps)
                rate = LEVEL_RATE if one is self._level else self.filters.rate
                one.addcdiv_(moments.mean, moments.spread(), value=-rate * pace)
            self._level.clamp_(0, 1)

    @property
    def stuck(self) -> bool:
        return all(moments.stuck for moments in self._moments)


def reactive_jammer(problem: Problem, rng: np.random.Generator) -> Found:
    """Race a few starts, carry the best one on, and return what did best on validation data.

    Where its guess at the class is poor, as on few channels, the jammer does best by pushing nearly every trial one
    way. Descent does not change sides, so a push into each class is among the starts, and is refined only late.
    A locked jammer holds a push for each class from the start.
    """
    search, steps = ReactiveSearch(problem, rng), problem.request.steps or DEFAULT_STEPS
    # Training batches are balanced already.
    own = search.goal._replace(weights=torch.ones_like(problem.validator.weights))
    goals = [own]
    if problem.target is None and problem.request.try_classes and isinstance(search.design, BlindDesign):
        goals += [Goal(k) for k in problem.validator.shares.argsort(stable=True)[:MOST_PUSHES].tolist()]
    heat = math.ceil(HEATS * steps / len(goals))
    most = max(heat, steps - heat * (len(goals) - 1))
    descents = [ReactiveDescent(search, most) for _ in goals]
    found = [descent.run(goal, heat) for descent, goal in zip(descents, goals, strict=True)]
    best = int(np.argmin([one.standing.loss for one in found]))
    for check, goal in enumerate((goals[best], goals[best], own, own), 1):
        found.append(descents[best].run(goal, heat + (most - heat) * check // 4))
    problem.stuck = all(descent.stuck for descent in descents)
    return min(found, key=lambda one: one.standing.loss)
