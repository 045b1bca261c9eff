"""The frequencies of an SSVEP task, and the sinusoids that a response to each is made of."""

import math
import re
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from stream_uap.core.errors import InputError

if TYPE_CHECKING:
    from stream_uap.core.task import Task

HARMONICS, MOST_HARMONICS = 3, 5
RESOLVED_BINS = 2  # lines that are closer in a trial's spectrum leak into each other

_NUMBER = re.compile(r"\s*(\d+\.?\d*)\s*(hz)?\s*", re.IGNORECASE | re.ASCII)


def frequencies_in_names(task: "Task") -> dict[int, float]:
    """By class index, the frequency of each class whose name is a number, such as "13" or "8.57Hz"."""
    matches = {label: _NUMBER.fullmatch(name) for label, name in enumerate(task.classes)}
    found = {label: float(match[1]) for label, match in matches.items() if match}
    advice = "name each class by the frequency of its flicker, as in --events 1=rest,2=13,3=21"
    if not found:
        raise InputError(f"none of the classes {', '.join(task.classes[:8])} is a frequency; {advice}")
    if len(set(found.values())) < len(found):
        raise InputError(f"two of the classes {', '.join(task.classes)} are the same frequency")
    low, high = passband(task)
    for hz in found.values():
        if not low < hz < high:
            raise InputError(
                f"the class {hz:g} means {hz:g} Hz, which is not within the band of {low:g}-{high:g} Hz; "
                f"{advice}, or widen --band"
            )
    return found


def passband(task: "Task") -> tuple[float, float]:
    return task.band or (0.0, task.sfreq / 2)


def lines(task: "Task", hz: float, harmonics: int = HARMONICS) -> np.ndarray:
    """A frequency, and those of its first multiples that the band-pass lets through."""
    multiples = hz * np.arange(1, harmonics + 1)
    return multiples[(multiples < passband(task)[1]) | (multiples == hz)]


def references(task: "Task", hz: float, harmonics: int = HARMONICS) -> np.ndarray:
    """(times, 2 * harmonics): an orthonormal basis of the sines and cosines at its lines, padded with zeros."""
    phases = 2 * np.pi * np.outer(np.arange(task.n_times) / task.sfreq, lines(task, hz, harmonics))
    waves = np.hstack((np.sin(phases), np.cos(phases)))
    basis = np.linalg.qr(waves - waves.mean(0)).Q
    return np.pad(basis, ((0, 0), (0, 2 * harmonics - basis.shape[1]))).astype(np.float32)


@lru_cache(maxsize=4)
def references_around(task: "Task", bins: tuple[int, ...]) -> np.ndarray:
    """(frequencies, bins, times, waves): each frequency's references, moved by these bins of a trial's spectrum."""
    shifts = np.multiply(bins, task.sfreq / task.n_times)
    return np.array([[references(task, hz + shift) for shift in shifts] for hz in task.frequencies.values()])


@lru_cache(maxsize=4)
def span(task: "Task") -> np.ndarray:
    """(times, waves): an orthonormal basis of all that a response to any of the stimuli can hold."""
    waves = np.hstack([references(task, hz, MOST_HARMONICS) for hz in task.frequencies.values()])
    basis, sizes, _ = np.linalg.svd(waves, full_matrices=False)
    return basis[:, sizes > 1e-3]


def unrelated(task: "Task") -> np.ndarray:
    """(frequencies, frequencies): whether two share no line, so that a response to one never shows as the other."""
    each = [lines(task, hz) for hz in task.frequencies.values()]
    gaps = np.array([[np.abs(one[:, None] - other).min() for other in each] for one in each])
    return gaps >= RESOLVED_BINS * task.sfreq / task.n_times


def whole_cycles(task: "Task", target: str | None) -> int:
    """The most samples within a trial's length that hold whole cycles of a target, so that their loop has no jump."""
    hz = task.frequencies.get(task.class_index(target)) if target is not None else None
    if hz is None:
        return task.n_times
    period = task.sfreq / hz
    return min(task.n_times, round(max(1, math.floor((task.n_times + 0.5) / period)) * period))
