"""How a paradigm is simulated. Each has a module of its name in this package, which defines `DESIGN`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_uap.data.simulate.head import Head, Place

Response = Callable[[Head, np.random.Generator, int, np.ndarray, np.ndarray], np.ndarray]
"""(head, rng, samples, onsets, labels) -> (samples, channels) microvolts."""


class Design(NamedTuple):
    """spacing: the least and most seconds between onsets. block: the labels that are shuffled together."""

    channels: str
    classes: tuple[str, ...]
    block: tuple[int, ...]
    spacing: tuple[float, float]
    trials: int
    respond: Response
    span: tuple[float, float] | None = None


class Wave(NamedTuple):
    """One component of an evoked response; `microvolts` holds its peak for each class."""

    place: Place
    latency: float
    seconds: float
    microvolts: tuple[float, ...]


def evoked(*waves: Wave) -> Response:
    def respond(
        head: Head, rng: np.random.Generator, n: int, onsets: np.ndarray, labels: np.ndarray
    ) -> np.ndarray:
        attention = rng.gamma(5, 1 / 5, len(onsets))
        courses = []
        for wave in waves:
            latencies = wave.latency / head.pace * rng.normal(1, 0.08, len(onsets))
            peaks = onsets + np.rint(latencies * head.sfreq).astype(int)
            courses.append(head.waves(n, peaks, attention * np.array(wave.microvolts)[labels], wave.seconds))
        return np.column_stack(courses) @ np.array([head.field(wave.place, 3) for wave in waves])

    return respond
