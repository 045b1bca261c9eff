"""One split of a recording, preprocessed as the live classifier would and laid out for training."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from stream_uap.core.chunk import UNLABELLED, Cue
from stream_uap.core.errors import InputError
from stream_uap.core.preprocess import Preprocessor
from stream_uap.core.recording import Recording
from stream_uap.core.task import Task


@dataclass(frozen=True, eq=False)
class Trials:
    """Windows are cut from the stream on demand, so overlap and cropping cost no memory.

    stream: (samples, channels) in normalised units.
    onsets, labels: for each trial.
    slack: how many samples later than usual each trial's window may start and still show its class.
    starts: the first sample of each trial's window.
    gains: (trials, channels), the scaler's normalised units per microvolt at each onset.
    all_onsets: every onset that a jammer would hear, also where this holds only some of the trials.
    """

    task: Task
    stream: Tensor
    onsets: np.ndarray
    labels: Tensor
    slack: Tensor
    starts: Tensor
    gains: Tensor
    all_onsets: np.ndarray

    def __len__(self) -> int:
        return len(self.onsets)

    @property
    def device(self) -> torch.device:
        return self.stream.device

    @property
    def microvolts(self) -> float | None:
        """The worth of one normalised unit: where the scaler adapts, its median over channels and trials."""
        return None if self.task.kind.image else self.task.fixed_unit or 1 / float(self.gains.median())

    def windows(self, starts: Tensor | None = None, lead: int = 0) -> Tensor:
        """(batch, channels, times), with the channels adjacent in memory. Each may begin `lead` samples early."""
        starts = self.starts if starts is None else starts
        if lead:
            samples = starts[:, None] + torch.arange(-lead, self.task.n_times, device=self.device)
            return self.stream[samples.clamp(min=0)].nan_to_num().mT
        n_samples, n_channels = self.stream.shape
        rows = self.stream.as_strided(
            (n_samples - self.task.n_times + 1, self.task.n_times * n_channels), (n_channels, 1)
        )
        return rows.index_select(0, starts).unflatten(1, (-1, n_channels)).mT

    def crops(self, index: Tensor) -> Tensor:
        """A random window of each of these trials."""
        shift = torch.rand(len(index), device=self.device) * (self.slack[index] + 1)
        return self.windows(self.starts[index] + shift.long().minimum(self.slack[index]))

    def take(self, index: np.ndarray) -> "Trials":
        at = torch.as_tensor(index, device=self.device)
        picked = {name: getattr(self, name)[at] for name in ("labels", "slack", "starts", "gains")}
        return replace(self, onsets=self.onsets[index], **picked)

    def spread(self, count: int) -> "Trials":
        """About `count` fixed windows: some of the trials if there are more, evenly spaced crops if fewer."""
        if len(self) >= count:
            return self.take(np.linspace(0, len(self) - 1, count).round().astype(int))
        copies = -(-count // len(self)) if self.slack.any() else 1
        spread = self.take(np.tile(np.arange(len(self)), copies))
        step = torch.arange(copies, device=self.device).repeat_interleave(len(self))
        starts = spread.starts + spread.slack * step // max(1, copies - 1)
        return replace(spread, starts=starts, slack=0 * spread.slack)

    def labelled(self) -> "Trials":
        return self.take(np.flatnonzero(self.labels.cpu().numpy() != UNLABELLED))


def trials_of(recording: Recording, split: str, device: torch.device) -> Trials:
    task, runs = recording.task, recording.runs_of(split)
    stream = np.empty((sum(run.stop - run.start for run in runs), task.n_channels), np.float32)
    preprocessor = Preprocessor(task)
    cues: list[Cue] = []
    gains, damaged = [], [np.array([len(stream)])]
    for chunk in recording.chunks(split, 8192):
        data = stream[chunk.start : chunk.stop] = preprocessor.push(chunk).data
        cues += chunk.cues
        rows = [cue.onset - chunk.start for cue in chunk.cues]
        gains.append(np.broadcast_to(preprocessor.gain, data.shape)[rows])
        if not np.isfinite(data).all():
            damaged.append(chunk.start + np.flatnonzero(~np.isfinite(data).all(1)))
    onsets, labels = np.array([(cue.onset, cue.label) for cue in cues], np.int64).reshape(-1, 2).T
    starts = onsets + task.delay

    # A window may slide until the class no longer holds, its run ends, or a damaged sample comes.
    ends, bad = np.cumsum([run.stop - run.start for run in runs]), np.sort(np.concatenate(damaged))
    stops = np.minimum(ends[np.searchsorted(ends, starts, side="right")], bad[np.searchsorted(bad, starts)])
    wanted = max(0, task.samples(recording.span[1] - task.window[1])) if recording.span else 0
    slack = np.minimum(wanted, stops - starts - task.n_times)
    if not np.any(slack >= 0):
        raise InputError(
            f"the {split} split holds no whole trial; import more data, or check --events and --window"
        )
    arrays = {"stream": stream, "labels": labels.copy(), "slack": slack, "starts": starts}
    arrays["gains"] = np.concatenate(gains).astype(np.float32)
    tensors = {name: torch.as_tensor(array, device=device) for name, array in arrays.items()}
    return Trials(task, onsets=onsets, all_onsets=onsets, **tensors).take(np.flatnonzero(slack >= 0))
