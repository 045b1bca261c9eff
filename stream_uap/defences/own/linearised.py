"""Gradients for a function of trials that has none, so that hiding them protects nothing (Athalye et al., 2018)."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.fft import irfft, rfft

PROBE_TRIALS = 8
EXACT = 1e-4
NUDGE = 0.2  # normalised units; about what an attacker adds


class Linearised:
    """Values come from the real function, and gradients from a stand-in that is measured on first use.

    That is the function's impulse response, or the identity if it predicts better. For a linear filter the
    response is exact, and gives the values too.
    """

    def __init__(self) -> None:
        self._measured = self._exact = False
        self._response: Tensor | None = None

    def __call__(self, function: Callable[[Tensor], Tensor], x: Tensor, made: Tensor | None = None) -> Tensor:
        """function(x), which works on the CPU, with gradients. `made` is that, if the caller has it."""
        if x.requires_grad and not self._measured:
            some = x.detach()[:PROBE_TRIALS].cpu()
            self._measured, self._response = True, _measure(function, some)
            if self._response is not None:
                real, predicted = function(some), _filtered(some, self._response)
                self._exact = bool((real - predicted).norm() < EXACT * real.norm())
        stand_in = x if self._response is None else _filtered(x, self._response.to(x.device))
        if self._exact:
            return stand_in
        made = function(x.detach().cpu()) if made is None else made
        return made.to(x.device) + (stand_in - stand_in.detach())


def _filtered(x: Tensor, response: Tensor) -> Tensor:
    """`response` is (inputs, outputs, bins), or (channels, bins) if no channel reaches another."""
    n = x.shape[-1]
    spectrum = rfft(x, 2 * n)
    spectrum = spectrum * response if response.ndim == 2 else torch.einsum("bif,iof->bof", spectrum, response)
    return irfft(spectrum, 2 * n)[..., n // 2 : n // 2 + n]


@torch.no_grad()
def _measure(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor | None:
    def same_draws(trials: Tensor) -> Tensor:
        with torch.random.fork_rng([]):
            return function(trials)

    usual, (_, n_channels, n) = same_draws(x), x.shape
    impulses = torch.zeros(n_channels, n_channels, n)
    impulses[..., n // 2] = NUDGE * torch.eye(n_channels)
    response = rfft(torch.stack([(same_draws(x + one) - usual).mean(0) for one in impulses]) / NUDGE, 2 * n)
    if response.count_nonzero() == response.diagonal().count_nonzero():
        response = response.diagonal().T
    nudge = NUDGE * torch.randn(x.shape, generator=torch.Generator().manual_seed(0))
    change = same_draws(x + nudge) - usual
    return response if (change - _filtered(nudge, response)).norm() < (change - nudge).norm() else None
