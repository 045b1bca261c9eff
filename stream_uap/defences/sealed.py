"""A defended classifier as a black box."""

import torch
from torch import Tensor

from stream_uap.attacks.victim import Response
from stream_uap.defences.defended import Defended

REJECTED = 2.0


class Sealed:
    """A `Victim` that tells what a user of it would see: the scores, and whether each trial was rejected.

    No gradient passes, a detector's score stays hidden, and each step's `forward` runs rather than its `surrogate`.
    """

    capturable = False

    def __init__(self, defended: Defended) -> None:
        self._defended, self.lead, self.noisy = defended, defended.lead, defended.noisy
        self.bare = defended.bare

    def stem(self, x: Tensor) -> Tensor:
        return x

    @torch.no_grad()
    def head(self, x: Tensor, added: Tensor | None = None) -> Response:
        logits, excess = self._defended.respond(self._defended.streamed(x, added))
        return Response(logits.log_softmax(1), None if excess is None else REJECTED * (excess > 1))
