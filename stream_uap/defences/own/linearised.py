"""Gradients for a function of trials that has none, so that hiding them protects nothing (Athalye et al., 2018)."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.fft import irfft, rfft

PROBE_TRIALS = 8
NUDGE = 0.2  # normalised units; about what an attacker adds


class Linearised:
    """Values come from the real function, and gradients from a stand-in that is measured on first use.

    That is the function's impulse response, which is exact for a filter, or the identity if it predicts better.
    """

    def __init__(self) -> None:
        self._measured = False
        self._response: Tensor | None = None

    def through(self, function: Callable[[Tensor], Tensor], x: Tensor, made: Tensor) -> Tensor:
        """`made`, which is function(x), with gradients. The function works on the CPU."""
        if not x.requires_grad:
            return made.to(x.device)
        if not self._measured:
            self._measured, self._response = True, _measure(function, x.detach()[:PROBE_TRIALS].cpu())
        stand_in = x if self._response is None else _filtered(x, self._response.to(x.device))
        return made.to(x.device) + (stand_in - stand_in.detach())


def _filtered(x: Tensor, response: Tensor) -> Tensor:
    n = x.shape[-1]
    return irfft(torch.einsum("bif,iof->bof", rfft(x, 2 * n), response), 2 * n)[..., n // 2 : n // 2 + n]


@torch.no_grad()
def _measure(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor | None:
    def same_draws(trials: Tensor) -> Tensor:
        with torch.random.fork_rng([]):
            return function(trials)

    usual, (_, n_channels, n) = same_draws(x), x.shape
    impulses = torch.zeros(n_channels, n_channels, n)
    impulses[..., n // 2] = NUDGE * torch.eye(n_channels)
    response = rfft(torch.stack([(same_draws(x + one) - usual).mean(0) for one in impulses]) / NUDGE, 2 * n)
    nudge = NUDGE * torch.randn(x.shape, generator=torch.Generator().manual_seed(0))
    change = same_draws(x + nudge) - usual
    return response if (change - _filtered(nudge, response)).norm() < (change - nudge).norm() else None
