"""Three flickering lights, and rest."""

import numpy as np
from scipy.signal.windows import tukey

from stream_uap.data.simulate.design import Design
from stream_uap.data.simulate.head import Head, Place

FREQUENCIES = (13, 17, 21)
LATENCY, GAZE_SECONDS = 0.14, 5.5

# The microvolts of each harmonic in the primary visual cortex, and in the motion areas beside it.
_SOURCES: dict[Place, tuple[float, ...]] = {
    (0, -4): (3.0, 1.4, 0.6),
    (-1.7, -3): (0.7, 0.4),
    (1.7, -3): (0.7, 0.4),
}


def _flicker(
    head: Head, rng: np.random.Generator, n: int, onsets: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Sinusoids in step with the light that the person looks at, as strong as their attention."""
    time = np.arange(round(GAZE_SECONDS * head.sfreq)) / head.sfreq
    gaze, courses = tukey(len(time), 0.2), np.zeros((n, len(_SOURCES)), np.float32)
    looking = labels < len(FREQUENCIES)
    for onset, label in zip(onsets[looking], labels[looking], strict=True):
        hz, envelope = FREQUENCIES[label], rng.gamma(8, 1 / 8) * gaze
        for source, microvolts in enumerate(_SOURCES.values()):
            phase = 2 * np.pi * hz * (time - LATENCY / head.pace - 0.008 * source)
            sampled = [(k, size) for k, size in enumerate(microvolts, 1) if k * hz < head.sfreq / 2]
            courses[onset : onset + len(time), source] = envelope * sum(
                size * np.sin(k * phase) for k, size in sampled
            )
    return courses @ np.array([head.field(place, 2) for place in _SOURCES])


DESIGN = Design(
    channels="Oz,O1,O2,PO3,POz,PO7,PO8,PO4",
    classes=(*map(str, FREQUENCIES), "rest"),
    block=(0, 1, 2, 3),
    spacing=(5.8, 6.4),
    trials=160,
    respond=_flicker,
    span=(0.5, GAZE_SECONDS),
)
