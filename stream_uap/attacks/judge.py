"""What an attacker wants, and how well a template achieves it on validation data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stream_uap.attacks.arena import Arena, Batch, Response

SAFE_EXCESS = 0.9  # an aware attacker stays this far under the detector's threshold, since test trials differ
DETECTION_WEIGHT = 20.0


class Goal(NamedTuple):
    """Push trials into class `target`, or if that is None, away from their true or predicted label."""

    target: int | None
    true_labels: bool = False

    def losses(self, batch: Batch, responses: Sequence[Response]) -> Tensor:
        """For each trial, the attack paper's -log p(target) or log p(label), plus any cost of being detected."""
        total = []
        for (logits, excess), predicted in zip(responses, batch.predicted, strict=True):
            log_p = logits.log_softmax(1)
            if self.target is None:
                loss = log_p.gather(1, (batch.labels if self.true_labels else predicted)[:, None])[:, 0]
            else:
                loss = -log_p[:, self.target]
            total.append(loss + DETECTION_WEIGHT * (excess - SAFE_EXCESS).relu())
        return total[0] if len(total) == 1 else torch.stack(total).mean(0)


class Standing(NamedTuple):
    """rate: the ASR, or the target rate of a targeted attack. `loss` breaks ties, which are common at the ceiling."""

    rate: float
    loss: float

    def beats(self, other: "Standing") -> bool:
        return (self.rate, -self.loss) > (other.rate, -other.loss)


class Judge:
    """Scores templates on fixed validation windows with fixed placements, so that its scores can be compared."""

    def __init__(self, arena: Arena, target: int | None, rng: np.random.Generator) -> None:
        self.arena, self.target = arena, target
        land = arena.lander(rng, groups=None)
        self._cases = [(batch, land(batch)) for batch in map(arena.batch, range(len(arena)))]

    @property
    def shares(self) -> np.ndarray:
        """The share of clean validation trials that the victims put in each class."""
        predicted = torch.cat([decisions for batch, _ in self._cases for decisions in batch.predicted])
        return np.bincount(predicted.cpu().numpy(), minlength=len(self.arena.trials.task.classes)) / len(
            predicted
        )

    @torch.no_grad()
    def standing(self, values: Tensor, goal: Goal) -> Standing:
        wins, losses = [], []
        for batch, landing in self._cases:
            responses = self.arena.attack(batch, self.arena.injection.render(values, landing))
            losses.append(goal.losses(batch, responses))
            for (logits, excess), clean in zip(responses, batch.predicted, strict=True):
                decided = logits.argmax(1)
                wins.append(
                    (excess <= 1) & (decided != clean if self.target is None else decided == self.target)
                )
        return Standing(float(torch.cat(wins).double().mean()), float(torch.cat(losses).mean()))
