"""The set of allowed templates, and the projection onto it that follows every step of an attack."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from stream_uap.attacks.injection import Form
from stream_uap.core.template import Budget

BAND_ROUNDS = 3


@dataclass(frozen=True)
class Limits:
    """
    rows: (rows, 1), 1 on the channels that may be used.
    bins: 1 on the Fourier bins of one copy that may be used.
    """

    form: Form
    budget: Budget
    rows: Tensor | None = None
    bins: Tensor | None = None

    @property
    def amplitude(self) -> float:
        """How large a typical value is when the budget is spent evenly."""
        if self.budget.norm == "inf":
            return self.budget.xi
        used = self.form.rows if self.rows is None else float(self.rows.sum())
        return self._radius / math.sqrt(used * self.form.columns / self.form.schedule.parts)

    @property
    def _radius(self) -> float:
        return self.budget.xi / math.sqrt(self.form.task.n_channels if self.form.layout == "shared" else 1)

    @torch.no_grad()
    def project(self, values: Tensor) -> Tensor:
        xi = self.budget.xi
        copies = (values if self.rows is None else values * self.rows).unflatten(
            1, (self.form.schedule.parts, -1)
        )
        if self.budget.norm == "l2":
            copies = self._in_band(copies)
            norms = copies.double().square().sum((0, 2), keepdim=True).sqrt()
            copies = copies * (self._radius / norms.clamp(min=1e-30)).clamp(max=1).float()
        elif self.bins is None:
            copies = copies.clamp(-xi, xi)
        else:
            # Clipping leaves the band and filtering leaves the budget, so alternate; scaling a row keeps both.
            for _ in range(BAND_ROUNDS):
                copies = self._in_band(copies.clamp(-xi, xi))
            copies = copies * (xi / copies.abs().amax(2, keepdim=True).clamp(min=1e-30)).clamp(max=1)
        return copies.flatten(1)

    def _in_band(self, copies: Tensor) -> Tensor:
        return (
            copies
            if self.bins is None
            else torch.fft.irfft(torch.fft.rfft(copies) * self.bins, copies.shape[-1])
        )
