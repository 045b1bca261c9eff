"""Adam's running means, by hand: importing torch.optim takes longer than most searches do."""

import math

import torch
from torch import Tensor

MEAN_DECAY = 0.8


class Moments:
    """Of one tensor's gradient. A step of Adam is `rate * correction(step) * mean / spread()`, downhill.

    decay: of the mean square. A short memory lets the steps stay large while a winning attack's gradients shrink
        by orders of magnitude.
    """

    def __init__(self, like: Tensor, decay: float) -> None:
        self.mean, self._square, self._decay = torch.zeros_like(like), torch.zeros_like(like), decay

    def add(self, gradient: Tensor) -> None:
        self.mean.lerp_(gradient, 1 - MEAN_DECAY)
        self._square.lerp_(gradient * gradient, 1 - self._decay)

    def spread(self, *, pooled: bool = False) -> Tensor:
        """Of each value's gradient, or one for all, which keeps the gradient's direction."""
        return (self._square.mean() if pooled else self._square).sqrt() + 1e-20

    def correction(self, step: int) -> float:
        """For the means' start at zero. Steps count from 1."""
        return math.sqrt(1 - self._decay**step) / (1 - MEAN_DECAY**step)

    @property
    def stuck(self) -> bool:
        """Whether it has never seen a gradient."""
        return not self._square.any()
