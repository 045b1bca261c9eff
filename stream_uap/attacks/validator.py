"""What an attacker wants, and how well a template achieves it on validation data."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stream_uap.attacks.batches import Batch, VictimBatches
from stream_uap.attacks.victim import Response

SAFE_EXCESS = 0.9  # an aware attacker stays under the detector's threshold of 1, since test trials differ
DETECTION_WEIGHT = 20.0


class Goal(NamedTuple):
    """Push trials into class `target`, or if that is None, away from their true or predicted label.

    The losses are the attack paper's: -log p(target), or log p(label). With class `weights` it is instead a smooth
    count of the trials that keep their label, which wastes nothing on those that are already lost or out of reach.
    """

    target: int | None
    true_labels: bool = False
    weights: Tensor | None = None
    temperature: float = 2.0  # of that count

    def losses(self, batch: Batch, responses: Sequence[Response]) -> Tensor:
        """One loss for each trial, with the cost of being detected, averaged over the victims."""
        total = []
        for (logits, excess), predicted in zip(responses, batch.predicted, strict=True):
            loss = self._of(logits, batch.labels if self.true_labels else predicted)
            total.append(loss if excess is None else loss + DETECTION_WEIGHT * (excess - SAFE_EXCESS).relu())
        return total[0] if len(total) == 1 else torch.stack(total).mean(0)

    def _of(self, logits: Tensor, labels: Tensor) -> Tensor:
        if self.target is not None:
            return -logits.log_softmax(1)[:, self.target]
        if self.weights is None:
            return logits.log_softmax(1).gather(1, labels[:, None])[:, 0]
        return self.weights[labels] * (logits / self.temperature).softmax(1).gather(1, labels[:, None])[:, 0]


class Standing(NamedTuple):
    """
    rate: the ASR, or the target rate of a targeted attack.
    harm: that rate and, with three times the weight, its class-balanced form. ASR alone hardly sees an
        attack that silences a rare class.
    loss: breaks ties, which are common at the ceiling.
    """

    rate: float
    harm: float
    loss: float

    def beats(self, other: "Standing") -> bool:
        return (self.harm, -self.loss) > (other.harm, -other.loss)


class Validator:
    """Scores templates on fixed validation windows with fixed placements, so that its scores can be compared.

    shares: of the clean windows that the victims put in each class. weights: their inverses, with a mean of 1.
    """

    def __init__(self, batches: VictimBatches, target: int | None, rng: np.random.Generator) -> None:
        self.batches, self.target = batches, target
        injection, trials = batches.injection, np.arange(len(batches.trials))
        landed = slice(1 if injection.constant else None)
        self._cases = [
            (batches.batch(number), injection.land(trials[batches.rows(number)][landed], rng))
            for number in range(len(batches))
        ]
        self._clean = torch.cat([decisions for batch, _ in self._cases for decisions in batch.predicted])
        counts = torch.bincount(self._clean, minlength=len(batches.trials.task.classes))
        self.shares = counts / len(self._clean)
        self.weights = len(self._clean) / (counts.clamp(min=1) * counts.count_nonzero())

    @torch.no_grad()
    def standing(
        self, values: Tensor, goal: Goal, react: Callable[[Tensor], Tensor] | None = None
    ) -> Standing:
        """`react` gives a reactive jammer's reaction on the windows that start at some samples."""
        decisions, losses = [], []
        for batch, landing in self._cases:
            added = self.batches.injection.render(values, landing, react(batch.starts) if react else None)
            responses = self.batches.attack(batch, added)
            losses.append(goal.losses(batch, responses))
            decisions += [response.decisions for response in responses]
        decided = torch.cat(decisions)
        wins = (
            (decided >= 0) & (decided != self._clean) if self.target is None else decided == self.target
        ).double()
        each = torch.stack(
            (wins, wins * self.weights[self._clean], torch.cat(losses).mean().expand(len(wins)))
        )
        rate, balanced, loss = each.mean(1).tolist()
        return Standing(rate, round((rate + 3 * balanced) / 4, 6), loss)
