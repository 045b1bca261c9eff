"""A continuous signal, its trials, and its split into training, validation and test runs."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Literal

import msgspec
import numpy as np

from stream_uap.core import archive
from stream_uap.core.chunk import UNLABELLED, Chunk, Cue
from stream_uap.core.epocher import Epocher
from stream_uap.core.errors import InputError, choose
from stream_uap.core.files import PathLike
from stream_uap.core.speller.flashes import ARRAYS, Speller
from stream_uap.core.speller.grid import Grid
from stream_uap.core.task import Task, channel_rows

Split = Literal["train", "validation", "test"]
SPLITS = ("train", "validation", "test", "all")
_RELEASE_EVERY = 2**16  # samples played before a mapped signal gives back its memory


class Run(msgspec.Struct, frozen=True, omit_defaults=True):
    """Samples start:stop of a recording. `digest` lets a model say which runs it has seen.

    origin: for a ready-cut epoch, where it lay in the continuous signal, if that is known.
    """

    name: str
    start: int
    stop: int
    split: Split
    digest: str = ""
    origin: int | None = None


class _RecordingHeader(msgspec.Struct):
    task: Task
    runs: tuple[Run, ...]
    simulated: bool
    source: str
    gain: float
    span: tuple[float, float] | None
    grid: Grid | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Recording:
    """
    signal: (samples, channels); times `gain` it is in microvolts, or an image's brightness.
    onsets, labels: each trial's first sample (ascending) and its index into `task.classes`.
    source: where the data came from, with its credit.
    span: seconds after an onset for which the class holds, if longer than the window; training crops it.
    speller: if the trials are a speller's flashes, its grid and their codes.
    landmarks: rows of a hash and a sample, by which `core.leaks` knows a signal from before it was resampled.
    """

    task: Task
    signal: np.ndarray
    onsets: np.ndarray
    labels: np.ndarray
    runs: tuple[Run, ...]
    simulated: bool = False
    source: str = ""
    gain: float = 1.0
    span: tuple[float, float] | None = None
    speller: Speller | None = None
    landmarks: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int64))

    def __post_init__(self) -> None:
        signal, onsets, labels = self.signal, self.onsets, self.labels
        if signal.ndim != 2 or signal.shape[1] != self.task.n_channels or signal.dtype.kind not in "fiu":
            raise InputError(f"signal must be numbers, (samples, {self.task.n_channels}), got {signal.shape}")
        are_integers = onsets.dtype.kind == labels.dtype.kind == "i"
        if onsets.ndim != 1 or onsets.shape != labels.shape or not are_integers:
            raise InputError(f"expected one integer label per onset, got {labels.shape} for {onsets.shape}")
        if np.any(np.diff(onsets) <= 0):
            raise InputError("onsets must ascend, with at most one per sample")
        if np.any((labels < UNLABELLED) | (labels >= len(self.task.classes))):
            raise InputError(f"labels must index the classes {', '.join(self.task.classes)}")
        if not self.runs or not all(0 <= run.start < run.stop <= len(signal) for run in self.runs):
            raise InputError(f"expected runs that lie within the {len(signal)} samples")
        if self.speller:
            self.speller.check(onsets, self.task.classes)

    def __repr__(self) -> str:
        kind = f"simulated {self.task.paradigm}" if self.simulated else self.task.paradigm
        return f"<Recording: {kind}, {self.task.n_channels} channels, {len(self.onsets)} trials>"

    @property
    def grid(self) -> Grid | None:
        return self.speller.grid if self.speller else None

    def runs_of(self, split: str) -> list[Run]:
        split = choose("split", split, SPLITS)
        runs = [run for run in self.runs if split in (run.split, "all")]
        if not runs:
            raise InputError(f"the recording has no {split} split; import more runs, or use the split 'all'")
        return runs

    def trials_in(self, run: Run) -> slice:
        """The trials whose onsets and windows lie wholly in this run, as a slice of `onsets`."""
        first = run.start + max(0, -self.task.delay)
        last = run.stop - max(1, self.task.delay + self.task.n_times)
        low, high = np.searchsorted(self.onsets, (first, last + 1))
        return slice(int(low), int(max(low, high)))

    def labels_of(self, split: str) -> np.ndarray:
        return np.concatenate([self.labels[self.trials_in(run)] for run in self.runs_of(split)])

    def trials(self, split: str = "train") -> tuple[np.ndarray, np.ndarray]:
        """The split's trials as a classifier sees them, filtered and scaled, and their labels.

        x is float32 (trials, channels, times) in normalised units. y indexes `task.classes`, and is -1 where a trial
        has no label. Trials that a gap touches are left out.
        """
        from stream_uap.core.preprocess import Preprocessor  # SciPy is slow to import

        task, count = self.task, len(self.labels_of(split))
        preprocessor, epocher, labels = Preprocessor(task), Epocher(task), list[int]()
        x = np.empty((count, task.n_channels, task.n_times), np.float32)
        for chunk in self.chunks(split):
            for cue, trial in epocher.push(preprocessor.push(chunk)):
                if trial is not None:
                    x[len(labels)] = trial
                    labels.append(cue.label)
        return x[: len(labels)], np.array(labels, np.int64)

    def chunks(self, split: str, size: int = 4096, *, loop: bool = False) -> Iterator[Chunk]:
        """Play a split as one stream whose samples and trials count from 0, on and on if it loops."""
        runs = self.runs_of(split)
        run_start = number = characters = 0
        while True:
            for run in runs:
                trials, shift = self.trials_in(run), run_start - run.start
                onsets, labels = self.onsets[trials], self.labels[trials].tolist()
                flashes = self.speller.flashes(onsets, characters) if self.speller else []
                characters = flashes[-1].character + 1 if flashes else characters
                pending = list(zip_longest(onsets.tolist(), labels, flashes))[::-1]
                for start in range(run.start, run.stop, size):
                    stop, cues = min(start + size, run.stop), []
                    while pending and pending[-1][0] < stop:
                        onset, label, flash = pending.pop()
                        cues.append(Cue(number, onset + shift, label, flash))
                        number += 1
                    data = np.multiply(self.signal[start:stop], self.gain, dtype=np.float32)
                    if start // _RELEASE_EVERY != stop // _RELEASE_EVERY:
                        archive.release(self.signal)
                    yield Chunk(start + shift, data, run_start, tuple(cues))
                run_start += run.stop - run.start
            if not loop:
                return

    def seen_as(self, task: Task, *, user: str = "the model") -> "Recording":
        """This recording with the channels, classes, window and preprocessing of another task."""
        if task == self.task:
            return self
        task.check_rate(self.task.sfreq, owner="the recording", user=user)
        rows = channel_rows(task.ch_names, self.task.ch_names, owner=f"{user} does not fit: the recording")
        signal = self.signal if rows == list(range(self.task.n_channels)) else self.signal[:, rows]
        labels = np.array(label_map(self.task, task, owner="the recording", user=user))[self.labels]
        return replace(self, task=task, signal=signal, labels=labels)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        header = {name: getattr(self, name) for name in _RecordingHeader.__struct_fields__}
        arrays = {"signal": self.signal, "onsets": self.onsets, "labels": self.labels}
        if self.speller:
            arrays |= {f"speller.{name}": getattr(self.speller, name) for name in ARRAYS}
        arrays |= {"landmarks": self.landmarks} if len(self.landmarks) else {}
        # Deflating floating-point EEG saves a tenth of the size at many times the cost.
        compress = self.signal.dtype.kind != "f"
        archive.write(path, "recording", header, arrays, overwrite=overwrite, compress=compress)


def label_map(source: Task, target: Task, *, owner: str, user: str) -> list[int]:
    """For each label of `source`, and last for UNLABELLED, the label of the same name in `target`."""
    known = [name.casefold() for name in target.classes]
    if any(name.casefold() not in known for name in source.classes):
        raise InputError(
            f"{owner} has the classes {', '.join(source.classes)}, but {user} knows "
            f"{', '.join(target.classes)}; name them alike with `import --events`"
        )
    return [known.index(name.casefold()) for name in source.classes] + [UNLABELLED]


def load_recording(path: PathLike) -> Recording:
    """Open a file that `stream-uap import` wrote, or a bundled one such as "mi.rec.npz"."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected a file's name; stream_uap.import_recording takes a {type(path).__name__}")
    with archive.reading(path, "recording", _RecordingHeader) as (header, arrays):
        if grid := header.pop("grid"):
            header["speller"] = Speller(grid, *(arrays[f"speller.{name}"] for name in ARRAYS))
        header |= {"landmarks": arrays["landmarks"].reshape(-1, 2)} if "landmarks" in arrays else {}
        return Recording(signal=arrays["signal"], onsets=arrays["onsets"], labels=arrays["labels"], **header)
