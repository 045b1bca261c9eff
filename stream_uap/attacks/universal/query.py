"""The query attacker, which needs only a victim's scores and rejections. A query is one trial decided.

In each of a few rounds it asks about trials that carry its latest templates and a random probe, fits a substitute
to all the answers, and runs TLM on the substitute. The last queries race the templates on the victim itself.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from stream_uap.attacks.batches import VictimBatches
from stream_uap.attacks.injection import Landing
from stream_uap.attacks.problem import Problem
from stream_uap.attacks.substitute import Substitute
from stream_uap.attacks.universal.tlm import Descent, Search, goals_for
from stream_uap.attacks.validator import Validator
from stream_uap.attacks.victim import Response
from stream_uap.core.errors import InputError

ROUNDS = (15, 15, 60)  # the steps of TLM on the substitute; only the last templates must be polished
RACE_SHARE = 0.25  # of the queries
PLACEMENTS = 16  # of each template, in a round
FIT_STEPS = (20, 600)  # in a round, from the smallest budget of queries to the largest
QUERIES_PER_STEP = 6
RATE = 0.02
BATCH = 32
PROBE = 1.0  # the largest RMS of a probe, in normalised units
MOST_LOGIT = 30.0


class Questions(NamedTuple):
    """Each is a window of the training stream, plus a placed template, plus a probe: one waveform times a pattern."""

    starts: Tensor
    placed: Tensor
    patterns: Tensor
    waveforms: Tensor


class Interview:
    """Asks the victim, counts the queries in `problem.steps`, and keeps the answers for a substitute to learn from."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem, self.rng, self.batches = problem, rng, problem.batches
        self.trials, self.lead = self.batches.trials, self.batches.injection.lead
        self._placed = self.batches.injection.render(problem.zeros(), self._landing(1))
        self._rounds: list[tuple[Tensor, ...]] = []

    def _landing(self, count: int) -> Landing:
        return self.batches.injection.land(self.rng.integers(len(self.trials), size=count), self.rng)

    def answer(self, x: Tensor, added: Tensor) -> Response:
        """The victim's response to x, which holds the attack `added`, with logits that have a mean of zero."""
        self.problem.steps += len(x)
        self.problem.progress("querying", self.problem.steps, self.problem.request.query_budget)
        bounds = self.problem.task.bounds
        logits, excess = self.batches.victims[0].head(x.clamp(*bounds) if bounds else x, added)
        logits = logits.nan_to_num().clamp(min=-MOST_LOGIT)
        return Response(logits - logits.mean(1, keepdim=True), excess)

    def explore(self, templates: list[Tensor], count: int) -> None:
        first, device = len(self._placed), self.trials.device
        render = self.batches.injection.render
        placed = [render(values, self._landing(PLACEMENTS)) for values in templates]
        self._placed = torch.cat([part.mT for part in (self._placed, *placed)]).mT
        questions = Questions(
            self.trials.starts[torch.randint(len(self.trials), (count,), device=device)],
            torch.randint(first if placed else 0, len(self._placed), (count,), device=device),
            *self._probes(count),
        )
        logits, rejected = [], []
        for some in zip(*(part.split(128) for part in questions), strict=True):
            response = self.answer(*self._shown(Questions(*some)))
            logits.append(response.logits)
            rejected.append(response.decisions < 0)
        self._rounds.append((*questions, torch.cat(logits), torch.cat(rejected).float()))

    def _probes(self, count: int) -> tuple[Tensor, Tensor]:
        """Noise in a random band, from a tone to a broad one and more often low, on a random pattern."""
        task, device = self.problem.task, self.trials.device
        length = self.lead + task.n_times
        frequency = torch.linspace(0, 1, length // 2 + 1, device=device)
        centre, width, size = torch.rand(3, count, 1, device=device)
        shape = (-(((frequency - centre**3) / (2 / length + 0.3 * width**3)) ** 2)).exp()
        noise = torch.fft.rfft(torch.randn(count, length, device=device))
        waveforms = torch.fft.irfft(noise * shape, length)
        waveforms *= PROBE * size / waveforms.square().mean(1, keepdim=True).sqrt().clamp(min=1e-12)
        return torch.randn(count, task.n_channels, device=device), waveforms

    def _shown(self, questions: Questions) -> tuple[Tensor, Tensor]:
        """The inputs, and the templates' share of them."""
        x, added = self.trials.windows(questions.starts, self.lead).mT, self._placed.mT[questions.placed]
        return x.addcmul_(questions.waveforms[:, :, None], questions.patterns[:, None]).add_(
            added
        ).mT, added.mT

    def teach(self, substitute: Substitute, steps: int) -> None:
        *questions, logits, rejected = map(torch.cat, zip(*self._rounds, strict=True))
        substitute.bare, bounds = not rejected.any(), self.problem.task.bounds
        optimiser = torch.optim.Adam(substitute.requires_grad_().parameters(), betas=(0.9, 0.99), fused=True)
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = RATE * min((step + 1) / 10, 1 - step / steps)
            index = torch.randint(len(logits), (BATCH,), device=logits.device)
            x, _ = self._shown(Questions(*(part[index] for part in questions)))
            outputs = substitute.outputs(substitute.stem(x.clamp(*bounds) if bounds else x))
            loss = smooth_l1_loss(outputs[:, :-1], logits[index], beta=0.3)
            if not substitute.bare:
                loss = loss + binary_cross_entropy_with_logits(outputs[:, -1], rejected[index])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        substitute.requires_grad_(False)

    def race(self, templates: list[Tensor], queries: int) -> Tensor:
        """Successive halving on validation windows. In a heat, all meet the same windows and placements."""
        batches, target = self.problem.validator.batches, self.problem.target
        trials, heats = batches.trials, math.ceil(math.log2(len(templates)))
        harm = dict.fromkeys(range(len(templates)), 0.0)
        for _ in range(heats):
            count = max(1, queries // heats // (len(harm) + 1))
            index = np.resize(self.rng.permutation(len(trials)), count)
            clean: list[Tensor] = []
            attacked: dict[int, list[Tensor]] = {number: [] for number in harm}
            for some in np.array_split(index, -(-count // 128)):
                x, landing = (
                    trials.windows(trials.starts[some], self.lead),
                    batches.injection.land(some, self.rng),
                )
                clean.append(self.answer(x, torch.zeros_like(x[:1])).logits.argmax(1))
                for number, wins in attacked.items():
                    added = batches.injection.render(templates[number], landing)
                    wins.append(_wins(self.answer(x + added, added), clean[-1], target))
            decided = torch.cat(clean)
            counts = torch.bincount(decided)
            weights = (1 + 3 * count / (counts[decided] * counts.count_nonzero())) / 4
            for number, wins in attacked.items():
                harm[number] += float(torch.cat(wins) @ weights)
            kept = sorted(harm, key=harm.__getitem__, reverse=True)[: -(-len(harm) // 2)]
            harm = {number: harm[number] for number in kept}
        return templates[next(iter(harm))]


def _wins(response: Response, clean: Tensor, target: int | None) -> Tensor:
    """The probability of an accepted decision that the attacker wants: steadier than a count, on few trials."""
    shares = (2 * response.logits).softmax(1)
    wanted = 1 - shares.gather(1, clean[:, None])[:, 0] if target is None else shares[:, target]
    return wanted * (response.decisions >= 0)


def query(problem: Problem, rng: np.random.Generator) -> Tensor:
    if len(problem.batches.victims) > 1:
        raise InputError("the method query attacks one model; use the method tlm for several")
    budget = problem.request.query_budget
    interview, each_round = Interview(problem, rng), int((1 - RACE_SHARE) * budget / len(ROUNDS))
    substitute = Substitute(problem.task, interview.lead).to(interview.trials.device)
    templates: list[Tensor] = []
    for steps in ROUNDS:
        interview.explore(templates, each_round)
        interview.teach(substitute, int(np.clip(each_round // QUERIES_PER_STEP, *FIT_STEPS)))
        templates = _crafted_on(substitute, problem, min(steps, problem.request.steps or steps), rng)
    if not substitute.bare:
        templates += [values / 2 for values in templates]
    best = interview.race(templates, budget - problem.steps)
    problem.progress("querying", 1, 1)
    return best


def _crafted_on(
    substitute: Substitute, problem: Problem, steps: int, rng: np.random.Generator
) -> list[Tensor]:
    """One template for each of TLM's goals."""
    request = problem.request
    batches, checked = (
        VictimBatches([substitute], real.trials, problem.limits.form, size=real.size)
        for real in (problem.batches, problem.validator.batches)
    )
    validator = Validator(checked, problem.target, rng)
    goals = goals_for(validator, true_labels=request.labels == "true", try_classes=request.try_classes)
    descents = [Descent(batches, goal, problem.limits, Search(), rng) for goal in goals]
    for descent in descents:
        for _ in range(steps):
            descent.step()
    return [descent.values for descent in descents]
