"""A defended classifier as a black box."""

import torch
from torch import Tensor

from stream_uap.attacks.victim import Response
from stream_uap.core.defence_names import Defences
from stream_uap.core.model import Model
from stream_uap.defences.restore import restore

REJECTED = 2.0


class Sealed:
    """A `Victim` that tells what a user of it would see: the scores, and whether each trial was rejected.

    No gradient passes, a detector's score stays hidden, and each step's `forward` runs rather than its `surrogate`.
    """

    capturable = False

    def __init__(self, model: Model, defence: Defences, device: torch.device) -> None:
        self._defended = defended = restore(model, defence, device)
        self.lead, self.noisy, self.bare = defended.lead, defended.noisy, defended.bare

    def stem(self, x: Tensor) -> Tensor:
        return x

    @torch.no_grad()
    def head(self, x: Tensor, added: Tensor | None = None) -> Response:
        logits, excess = self._defended.respond(self._defended.streamed(x, added))
        return Response(logits.log_softmax(1), None if excess is None else REJECTED * (excess > 1))
