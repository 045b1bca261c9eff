"""Frozen victims, and trials that have already been through their stems.

With frozen weights stem(x + v) = stem(x) - stem(0) + stem(v). A trial's share is computed once, when it is first
used, and the template's share once for each group of trials that get the same placement.
"""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stream_uap.attacks.injection import Form, Injection, Landing
from stream_uap.attacks.victim import Response, Victim
from stream_uap.models.training.trials import Trials

CACHE_BYTES = 2**29


class Batch(NamedTuple):
    """stems, predicted: for each victim, stem(x) - stem(0) and the clean decisions."""

    starts: Tensor
    labels: Tensor
    stems: list[Tensor]
    predicted: list[Tensor]


class VictimBatches:
    """Serves `trials` in fixed batches of `size`. The victims are one defence of several models."""

    def __init__(self, victims: Sequence[Victim], trials: Trials, form: Form, *, size: int) -> None:
        self.victims, self.trials, self.size = victims, trials, size
        self.injection = Injection(form, trials, victims[0].lead)
        self._bounds, schedule, width = form.task.bounds, form.schedule, form.columns // form.schedule.parts
        # Between isolated strikes the stream is clean, which dilutes what a stream defence hears of them.
        duty = schedule.length(width, form.task) / schedule.slot(width, form.task)
        self._loudness = duty**0.5 if schedule.isolated else 1.0
        self._cache: dict[int, Batch] = {}
        self._room = CACHE_BYTES
        zero = torch.zeros(1, form.task.n_channels, victims[0].lead + form.task.n_times, device=trials.device)
        self._offsets = [victim.stem(zero) for victim in victims]
        self.detects = not victims[0].bare and victims[0].head(self._offsets[0]).excess is not None

    def __len__(self) -> int:
        return -(-len(self.trials) // self.size)

    def rows(self, number: int) -> slice:
        """The trials of one batch."""
        return slice(number * self.size, (number + 1) * self.size)

    def batch(self, number: int) -> Batch:
        if number in self._cache:
            return self._cache[number]
        batch = self.prepare(self.trials.starts[self.rows(number)], self.trials.labels[self.rows(number)])
        self._room -= sum(stem.nbytes for stem in batch.stems)
        if self._room >= 0:
            self._cache[number] = batch
        return batch

    def prepare(self, starts: Tensor, labels: Tensor, *, predict: bool = True) -> Batch:
        """Without `predict`, the labels stand in for the clean decisions."""
        x, stems, predicted = self.trials.windows(starts, self.injection.lead), [], []
        for victim, offset in zip(self.victims, self._offsets, strict=True):
            stem = victim.stem(x)
            predicted.append(victim.head(stem).logits.argmax(1) if predict else labels)
            stems.append(stem.sub_(offset))
        return Batch(starts, labels, stems, predicted)

    @property
    def capturable(self) -> bool:
        """Whether a step against these victims fits in a CUDA graph."""
        return self.trials.device.type == "cuda" and all(victim.capturable for victim in self.victims)

    def attack(self, batch: Batch, added: Tensor) -> list[Response]:
        """Each victim's response when `added`, (groups, channels, times), falls on equal groups of the batch."""
        responses, heard = [], added * self._loudness
        for victim, stem in zip(self.victims, batch.stems, strict=True):
            attacked = _add_by_group(stem, victim.stem(added))
            # An image network's stem is the identity, so clipping after it is clipping the image.
            responses.append(victim.head(attacked.clamp(*self._bounds) if self._bounds else attacked, heard))
        return responses

    def landings(self, rng: np.random.Generator, most_groups: int) -> Iterator[Landing]:
        """For each step, the placements of some random trials. They are drawn ahead, which spares a GPU many waits."""
        if self.injection.constant:
            yield from repeat(self.injection.land(np.zeros(1, int), rng))
        groups, ahead = next(count for count in range(most_groups, 0, -1) if self.size % count == 0), 2
        while True:
            drawn = self.injection.land(rng.integers(len(self.trials), size=ahead * groups), rng)
            yield from map(Landing._make, zip(*(part.split(groups) for part in drawn), strict=True))
            ahead = min(2 * ahead, 32)


def _add_by_group(each: Tensor, shared: Tensor) -> Tensor:
    if len(shared) in (1, len(each)):
        return each + shared
    return (each.unflatten(0, (len(shared), -1)) + shared[:, None]).flatten(0, 1)
