"""The jammer in torch: how a template's values reach a batch of trial windows, so that gradients can flow back."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stream_uap.core.playback import Playback
from stream_uap.core.preprocess import impulse_response
from stream_uap.core.schedule import Schedule, place, strengths
from stream_uap.core.task import Task
from stream_uap.core.template import Layout
from stream_uap.models.training.trials import Trials


@dataclass(frozen=True)
class Form:
    """All that is fixed about a template before its values are found."""

    task: Task
    rows: int
    columns: int
    layout: Layout
    schedule: Schedule
    microvolts: float | None = None  # set for the raw tap only


class Landing(NamedTuple):
    """Where a template falls on some windows: each tensor is (windows, samples), but `gains` is per channel."""

    column: Tensor
    factor: Tensor
    row: Tensor
    gains: Tensor


class Injection:
    """At the raw tap the values pass through the causal filter, and the scaler's gains on the clean stream.

    Each window begins `lead` samples before its trial's, for a victim that filters the stream.
    """

    def __init__(self, form: Form, trials: Trials, lead: int = 0) -> None:
        self.form, self.trials, self.lead, task = form, trials, lead, form.task
        self._spare_rows = task.n_channels - form.rows if form.layout == "floating" else 0
        self._response = None
        if form.microvolts and task.band:
            self._response = torch.as_tensor(impulse_response(task.band, task.sfreq), device=trials.device)
        self._history = 0 if self._response is None else len(self._response) - 1
        # How many samples ahead of a trial reach it.
        self.before = 0 if form.schedule.name == "epoch" else self._history + lead

    @property
    def constant(self) -> bool:
        """Whether every trial gets the very same perturbation."""
        form, task = self.form, self.form.task
        if (
            self._spare_rows
            or form.microvolts
            or form.schedule.parts > 1
            or form.schedule.playback != Playback()
        ):
            return False
        if form.schedule.name == "strike":
            return True
        if form.schedule.name == "epoch":
            return form.columns >= task.n_times
        reach = self.lead + max(task.n_times, form.columns) + abs(task.samples(form.schedule.offset))
        return form.schedule.name == "locked" and bool(np.all(np.diff(self.trials.all_onsets) >= reach))

    def land(self, index: np.ndarray, rng: np.random.Generator) -> Landing:
        """Draw a placement, as the jammer would, for each of these trials."""
        form, task, trials = self.form, self.form.task, self.trials
        own, heard = trials.onsets[index, None], trials.all_onsets
        if form.schedule.isolated:  # no other trial is hit, so time counts from the strike
            heard, own = np.zeros(1, np.int64), np.zeros_like(own)
            if form.schedule.blind:
                own += task.samples(form.schedule.offset) + rng.integers(form.columns, size=own.shape)
        samples = own + task.delay + np.arange(-self.before, task.n_times)
        seed = rng.integers(2**32, size=(len(index), 1))
        placement = place(
            form.schedule,
            task,
            samples,
            columns=form.columns,
            spare_rows=self._spare_rows,
            onsets=heard,
            seed=seed,
        )
        column, factor, row = (torch.as_tensor(np.array(part), device=trials.device) for part in placement)
        gains = torch.as_tensor(strengths(form.schedule, task.n_channels, seed), device=trials.device)
        return Landing(column, factor, row, gains * trials.gains[index] if form.microvolts else gains)

    def render(self, values: Tensor, landing: Landing, reaction: Tensor | None = None) -> Tensor:
        """What the classifier sees of `values`, times a reactive jammer's `reaction`: (windows, channels, times)."""
        n_channels = self.form.task.n_channels
        columns = values.T.contiguous()  # gathering from strided rows is twenty times as slow
        added = columns.index_select(0, landing.column.flatten()).unflatten(0, landing.column.shape)
        added = added * landing.factor[..., None]
        if self._spare_rows:
            rows = landing.row[..., None] + torch.arange(len(values), device=values.device)
            added = added.new_zeros(*landing.row.shape, n_channels).scatter(2, rows, added)
        added = added.mT if reaction is None else added.mT * reaction
        added = self.through_tap(added, landing.gains)
        if self.lead:
            added = torch.nn.functional.pad(added, (self.lead + self.form.task.n_times - added.shape[-1], 0))
        return added.expand(-1, n_channels, -1)

    def through_tap(self, added: Tensor, gains: Tensor) -> Tensor:
        """What the classifier sees of (..., channels, samples). The first `history` only fill the filter."""
        if self._response is not None:
            n = -(-added.shape[-1] // 64) * 64
            filtered = torch.fft.irfft(torch.fft.rfft(added, n) * torch.fft.rfft(self._response, n), n)
            added = filtered[..., self._history : added.shape[-1]]
        if self.form.microvolts or self.form.schedule.playback.uneven:
            return added * ((self.form.microvolts or 1) * gains[..., None])
        return added

    @property
    def history(self) -> int:
        return self._history
