"""A toy head: where electrodes lie, what they pick up of a source, and the EEG that goes on regardless."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

Place = tuple[float, float]
"""Right and forward of Cz, in steps of the 10-10 system: C3 is (-2, 0) and Pz (0, -2)."""

_ROWS = {"Fp": 4, "AF": 3, "F": 2, "FC": 1, "C": 0, "CP": -1, "P": -2, "PO": -3, "O": -4}
RADIUS = 4.0
BACKGROUND_SOURCES = 40


def places_of(ch_names: Sequence[str]) -> np.ndarray:
    parts = [re.split(r"(z|\d)", name) for name in ch_names]
    columns = [0 if part[1] == "z" else (int(part[1]) + 1) // 2 * (-1) ** int(part[1]) for part in parts]
    rows = np.array([_ROWS[part[0]] for part in parts])
    return np.column_stack((columns * np.cos(rows * np.pi / 10), rows))


def spread_evenly(count: int) -> np.ndarray:
    """Places over the whole scalp, like the seeds of a sunflower."""
    turns = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return (
        RADIUS * np.sqrt(np.arange(count) / count)[:, None] * np.column_stack((np.sin(turns), np.cos(turns)))
    )


@dataclass(frozen=True)
class Head:
    """One simulated person. People differ a little in where their sources lie and how fast they run."""

    electrodes: np.ndarray
    sfreq: float
    shift: np.ndarray
    pace: float
    sources: np.ndarray

    @classmethod
    def of(cls, subject: int, electrodes: np.ndarray, sfreq: float) -> "Head":
        rng = np.random.default_rng(subject)
        sources = spread_evenly(BACKGROUND_SOURCES) + rng.normal(0, 0.4, (BACKGROUND_SOURCES, 2))
        return cls(electrodes, sfreq, rng.normal(0, 0.25, 2), rng.uniform(0.93, 1.07), sources)

    def field(self, place: Place | np.ndarray, width: float) -> np.ndarray:
        """How much of a source each electrode picks up; the skull smears it over `width` steps."""
        distance = np.square(self.electrodes - place - self.shift).sum(1)
        return ((1 + distance / width**2) ** -1.5).astype(np.float32)

    def rhythm(self, rng: np.random.Generator, n: int, hz: float, width: float) -> np.ndarray:
        """Narrow-band activity that waxes and wanes, with an RMS near 1."""
        peak = np.exp(-0.5 * ((self._frequencies(n) - hz * self.pace) / width) ** 2)
        return self._noise(rng, n, 1, peak)[:, 0] * self._waxing(rng, n, 1, 0.25)[:, 0]

    def background(self, rng: np.random.Generator, n: int) -> np.ndarray:
        """(n, channels) microvolts: mixed 1/f sources, occipital alpha, sensor noise and blinks."""
        hz = self._frequencies(n)
        pink = hz / (hz + 0.5) / (hz + 0.5) ** 0.65
        mixing = np.array([self.field(place, 1.6) for place in self.sources])
        count = len(mixing)
        eeg = (self._noise(rng, n, count, pink) * self._waxing(rng, n, count, 0.2)) @ (5.5 * mixing)
        eeg += 2.5 * self._noise(rng, n, len(self.electrodes), pink + 0.05)
        for place in ((-1.0, -3.5), (1.0, -3.5)):
            eeg += np.outer(9 * self.rhythm(rng, n, 10, 0.8), self.field(place, 2.5))
        blinks = rng.integers(n, size=rng.poisson(n / self.sfreq / 8))
        blink = self.waves(n, blinks, rng.uniform(200, 400, len(blinks)), 0.06)
        return eeg + np.outer(blink, self.field((0, 4.5), 2.2))

    def waves(self, n: int, peaks: np.ndarray, microvolts: np.ndarray, seconds: float) -> np.ndarray:
        """A bell `seconds` wide (its deviation) at each of the samples `peaks`."""
        reach = np.arange(-round(4 * seconds * self.sfreq), round(4 * seconds * self.sfreq) + 1)
        spikes = np.bincount(np.clip(peaks, 0, n - 1), microvolts, n)
        bell = np.exp(-0.5 * (reach / (seconds * self.sfreq)) ** 2)
        return np.convolve(spikes, bell, "same").astype(np.float32)

    def _frequencies(self, n: int) -> np.ndarray:
        return fft.rfftfreq(fft.next_fast_len(n, real=True), 1 / self.sfreq)

    def _noise(self, rng: np.random.Generator, n: int, count: int, spectrum: np.ndarray) -> np.ndarray:
        white = rng.standard_normal((count, 2 * len(spectrum)), np.float32).view(np.complex64)
        length = fft.next_fast_len(n, real=True)
        scale = (spectrum * length / 2 / np.linalg.norm(spectrum)).astype(np.float32)
        return fft.irfft(white * scale, length)[:, :n].T

    def _waxing(self, rng: np.random.Generator, n: int, count: int, depth: float) -> np.ndarray:
        return np.exp(depth * self._noise(rng, n, count, np.exp(-self._frequencies(n) / 0.2)))
