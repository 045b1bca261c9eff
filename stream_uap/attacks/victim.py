"""A classifier with its defence, as an attacker sees it."""

from typing import NamedTuple, Protocol

from torch import Tensor


class Response(NamedTuple):
    """What a victim made of a batch. A trial is rejected where `excess` is above 1, if it has a detector."""

    logits: Tensor
    excess: Tensor | None

    @property
    def decisions(self) -> Tensor:
        """Each trial's class, or -1 if it is rejected."""
        predicted = self.logits.argmax(1)
        return predicted if self.excess is None else predicted.where(self.excess <= 1, -1)


class Victim(Protocol):
    """`head(stem(x))`, where the stem is affine, so that an attack computes it once for each trial.

    lead: how many samples before each trial x begins, for a victim that filters the stream.
    noisy: whether it answers from a single random draw.
    bare: whether it is a classifier and no more.
    capturable: whether a step of an attack on it fits in a CUDA graph.
    """

    lead: int
    noisy: bool
    bare: bool
    capturable: bool

    def stem(self, x: Tensor) -> Tensor: ...

    def head(self, x: Tensor, added: Tensor | None = None) -> Response:
        """`added` is the attack as the stream carries it."""
