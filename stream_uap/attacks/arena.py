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
from stream_uap.defences.defended import Defended
from stream_uap.defences.usual import Shield
from stream_uap.models.training.trials import Trials

CACHE_BYTES = 2**29


class Batch(NamedTuple):
    """stems, predicted: for each victim, stem(x) - stem(0) and the clean decisions."""

    starts: Tensor
    labels: Tensor
    stems: list[Tensor]
    predicted: list[Tensor]


class Response(NamedTuple):
    """What one victim made of a batch. A trial is rejected where `excess` is above 1, if it has a detector."""

    logits: Tensor
    excess: Tensor | None


class VictimBatches:
    """Serves `trials` in fixed batches of `size`. `masks` is a bank from which masking defences draw afresh.

    `shields` stand in for each victim's canceller, which needs a stream.
    """

    def __init__(
        self,
        victims: Sequence[Defended],
        trials: Trials,
        form: Form,
        *,
        size: int,
        masks: Tensor | None = None,
        shields: Sequence[Shield] = (),
    ) -> None:
        self.victims, self.trials, self.size, self._masks = victims, trials, size, masks
        self.injection, self._shields = Injection(form, trials), shields
        self._bounds = form.task.bounds
        self._cache: dict[int, Batch] = {}
        self._room = CACHE_BYTES
        zero = torch.zeros(1, form.task.n_channels, form.task.n_times, device=trials.device)
        self._offsets = [victim.stem(zero) for victim in victims]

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
        x, stems, predicted = self.trials.windows(starts), [], []
        for victim, offset in zip(self.victims, self._offsets, strict=True):
            stem = victim.stem(x)
            predicted.append(self._respond(victim, stem).logits.argmax(1) if predict else labels)
            stems.append(stem.sub_(offset))
        return Batch(starts, labels, stems, predicted)

    @property
    def capturable(self) -> bool:
        """Whether a step against these victims fits in a CUDA graph."""
        fit = all(victim.network.capturable for victim in self.victims)
        return self.trials.device.type == "cuda" and fit and not self._shields

    def attack(self, batch: Batch, added: Tensor) -> list[Response]:
        """Each victim's response when `added`, (groups, channels, times), falls on equal groups of the batch."""
        responses = []
        for number, (victim, stem) in enumerate(zip(self.victims, batch.stems, strict=True)):
            attacked = _add_by_group(stem, victim.stem(added))
            if self._shields:
                attacked = self._shields[number](attacked, added)
            # An image network's stem is the identity, so clipping after it is clipping the image.
            responses.append(
                self._respond(victim, attacked.clamp(*self._bounds) if self._bounds else attacked)
            )
        return responses

    def _respond(self, victim: Defended, stem: Tensor) -> Response:
        mask = None
        if victim.defence.mask and self._masks is not None:
            mask = self._masks[torch.randint(len(self._masks), (len(stem),), device=stem.device)]
        logits, excess = victim.head(stem, mask)
        return Response(logits, excess if victim.defence.reconstruct else None)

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
