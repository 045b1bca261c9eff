"""How large a signal is. A verdict on data that is far from what the model expects says nothing.

A live node keeps its first two or three seconds, in the model's channels, and calls
`check_amplitude(amplitude_in(stretch, task), task, model.amplitude, owner="the source 'Amp'")`.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import msgspec
import numpy as np

from stream_uap.core import archive
from stream_uap.core.errors import InputError
from stream_uap.core.recording import Recording
from stream_uap.core.task import FILTER_ORDER, Task

FARTHEST = 5.0  # people and sessions differ by less, and units by more
SATURATING = 0.6  # of the clip: a tenth of the samples of such a signal lie beyond it
MEASURED_TRIALS = 200


def band_rms(
    windows: np.ndarray, sfreq: float, band: tuple[float, float] | None, *, hum: bool = False
) -> np.ndarray:
    """(windows, samples, channels) -> (windows, channels), without offset, drift and what is outside the band.

    hum: at least half of what the band-pass lets through above the band, or strong hum would saturate the clip.
    """
    n = windows.shape[1]
    ramp, taper = np.linspace(-1, 1, n)[:, None], np.hanning(n + 2)[1:-1, None]
    with np.errstate(invalid="ignore", over="ignore"):
        level = windows.astype(float) - windows[:, :1]
        level -= level.mean(1, keepdims=True)
        if n > 2:
            level -= ramp * (ramp.T @ level) / np.square(ramp).sum()
        power = np.square(np.abs(np.fft.rfft(level * taper, axis=1)))
    hz = np.fft.rfftfreq(n, 1 / sfreq)
    inside = (hz >= band[0]) & (hz <= band[1]) if band else hz < 0
    total = power[:, inside if inside.any() else slice(None)].sum(1)
    if band and hum:
        low, high, above = (np.tan(np.pi * own / sfreq) for own in (*band, hz[hz > band[1]]))
        passed = 1 / (1 + ((above - low * high / above) / (high - low)) ** (2 * FILTER_ORDER))
        total = np.maximum(total, passed @ power[:, hz > band[1]] / 4)
    return np.sqrt(2 * total / n / np.square(taper).sum())


def typical(rms: np.ndarray) -> float:
    """The median, which a transient does not move, of what is neither flat nor missing; 0 if nothing is."""
    alive = rms[rms > 0]
    return float(np.median(alive)) if len(alive) else 0.0


def amplitude_in(signal: np.ndarray, task: Task) -> float:
    """The typical RMS of (samples, channels) in the task's band. 0 while there is no window of live signal."""
    whole = len(signal) // task.n_times * task.n_times
    windows = signal[:whole].reshape(-1, task.n_times, signal.shape[1])
    return typical(band_rms(windows, task.sfreq, task.band, hum=True))


def amplitude_of(recording: Recording, split: str = "train", rows: list[int] | None = None) -> float:
    """The same over a split's trials, or over all if there is no such split. Images have none, and give 0."""
    task = recording.task
    runs = [run for run in recording.runs if run.split == split] or recording.runs
    starts = np.concatenate([recording.onsets[recording.trials_in(run)] for run in runs]) + task.delay
    if task.kind.image or not len(starts):
        return 0.0
    found, starts = [], starts[:: math.ceil(len(starts) / MEASURED_TRIALS)]
    n_blocks = min(len(starts), 1 + len(starts) * task.n_times * task.n_channels // 2**18)
    for some in np.array_split(starts, n_blocks):
        windows = recording.signal[some[:, None] + np.arange(task.n_times)][..., rows or slice(None)]
        found.append(band_rms(windows, task.sfreq, task.band, hum=True))
        archive.release(recording.signal)
    return recording.gain * typical(np.concatenate(found))


def remeasured(recording: Recording) -> Recording:
    """If its scaling is a measured one, the recording with that of its present training split."""
    if not recording.task.measured:
        return recording
    scaling = float(f"{amplitude_of(recording) or 1:.4g}")
    return replace(recording, task=msgspec.structs.replace(recording.task, scaling=scaling))


def check_amplitude(
    found: float | None,
    task: Task,
    trained: float | None = None,
    *,
    owner: str = "the recording's signal",
    raw_tap: bool = False,
) -> None:
    """Refuse a signal that is far from the amplitude that a model was `trained` on, or that saturates the clip.

    A scaler that adapts makes up for either, but not for a template at the raw tap, whose size is fixed.
    """
    unit = task.fixed_unit
    if found and trained and (unit or raw_tap) and not 1 / FARTHEST < found / trained < FARTHEST:
        times, way = (found / trained, "larger") if found > trained else (trained / found, "smaller")
        raise InputError(
            f"{owner} is {times:.0f} times {way} than the model's training data, so a score would say nothing; "
            "state its unit with --unit, or train on data from this amplifier"
        )
    if found and unit and task.clip and found > SATURATING * task.clip * unit:
        share = math.erfc(task.clip * unit / found / math.sqrt(2))
        raise InputError(
            f"{owner} varies by {found:.3g}, so a scaling of {unit:g} clips about {share:.0%} of it; "
            f"import it again without --scaling, with --scaling {found:.3g}, or with the right --unit"
        )


def checked_amplitude(
    recording: Recording, split: str = "train", trained: float | None = None
) -> float | None:
    """A split's amplitude, once `check_amplitude` has passed it; None for images."""
    check_amplitude(found := amplitude_of(recording, split), recording.task, trained)
    return found or None


def check_alike(task: Task, sizes: Iterable[tuple[float, str]]) -> None:
    """Refuse to give one fixed scaling to signals, each (size, name), whose sizes say that they differ in unit."""
    alive = sorted(pair for pair in sizes if pair[0]) if task.fixed_unit else []
    if alive and (times := alive[-1][0] / alive[0][0]) > 1.5 * FARTHEST:
        raise InputError(
            f"{alive[-1][1]} is {times:.0f} times larger than {alive[0][1]}, so one scaling cannot serve both; "
            "import them in one unit, or with --scaling running"
        )
