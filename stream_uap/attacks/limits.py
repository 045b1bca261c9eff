"""The set of allowed templates, and the projection onto it that follows every step of an attack."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from stream_uap.attacks.injection import Form
from stream_uap.core.template import Budget

BAND_ROUNDS = 3
PATTERN_ROUNDS = 3


@dataclass(frozen=True)
class Limits:
    """
    rows: (rows, 1), 1 on the channels that may be used.
    bins: 1 on the Fourier bins of one copy that may be used.
    one_source: whether the template is one waveform times a spatial pattern.
    pattern: (rows, 1), if that pattern is fixed.
    """

    form: Form
    budget: Budget
    rows: Tensor | None = None
    bins: Tensor | None = None
    one_source: bool = False
    pattern: Tensor | None = None

    @property
    def boxed(self) -> bool:
        """Whether each value is limited by itself, so that only the sign of its gradient matters."""
        learnt = self.one_source and self.pattern is None
        return self.budget.norm == "inf" and self.bins is None and not learnt

    def along(self, gradient: Tensor) -> Tensor:
        """The part of a gradient that the channels, or a fixed pattern, can follow."""
        if self.pattern is not None:
            return self.pattern * _fitted(self.pattern, gradient)
        return gradient if self.rows is None else gradient * self.rows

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
        values = values if self.rows is None else values * self.rows
        if not self.one_source:
            return self._within(values)
        pattern = _leading_pattern(values) if self.pattern is None else self.pattern
        pattern = pattern / pattern.norm(2 if self.budget.norm == "l2" else math.inf).clamp(min=1e-30)
        waveform = self._within(_fitted(pattern, values))
        if self.pattern is None and self.budget.norm == "inf":
            # The waveform is as large as it may be; the weaker channels can still grow.
            pattern = _fitted(waveform.T, values.T).T.clamp(-1, 1)
        return pattern * waveform

    def _within(self, values: Tensor) -> Tensor:
        xi, copies = self.budget.xi, values.unflatten(1, (self.form.schedule.parts, -1))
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


def _fitted(column: Tensor, values: Tensor) -> Tensor:
    """The row that, times this column, comes nearest to `values`."""
    return column.T @ values / column.square().sum().clamp(min=1e-30)


def _leading_pattern(values: Tensor) -> Tensor:
    """The first left singular vector, by power iteration from the strongest row. An SVD would not fit a CUDA graph."""
    waveform = values.index_select(0, values.square().sum(1).argmax()[None])
    for _ in range(PATTERN_ROUNDS):
        pattern = _fitted(waveform.T, values.T).T
        waveform = _fitted(pattern, values)
    return pattern
