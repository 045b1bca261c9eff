"""Finds a loop in a stretch of signal, (samples, channels). A universal perturbation repeats, and EEG does not.

It works on the whitened signal, in which EEG is a faint hiss and anything foreign stands out.
"""

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

FLOOR = (
    0.05  # normalised units; whitening does not magnify what is weaker, such as an amplifier's own artefacts
)
MOST_COMPONENTS = 24
SHORTEST_PERIOD = 0.2  # seconds; shorter ones are found at a multiple


def whitener(signal: np.ndarray) -> np.ndarray:
    """(channels, components): decorrelates the sample-to-sample steps of this signal."""
    steps = np.diff(signal, axis=0)
    power, directions = np.linalg.eigh((steps.T @ steps).astype(float) / max(1, len(steps)))
    return (directions / np.sqrt(power.clip(0) + FLOOR**2))[:, -MOST_COMPONENTS:].astype(np.float32)


def whitened(signal: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """As long as the signal. Clipped, so that one artefact cannot pass for a match."""
    mixed = signal @ matrix
    steps = np.zeros_like(mixed)
    np.subtract(mixed[1:], mixed[:-1], out=steps[1:])
    return steps.clip(-3, 3, out=steps)


def strongest_period(white: np.ndarray, sfreq: float) -> tuple[int, float]:
    """The lag at which the signal repeats best, and the evidence for a loop in standard deviations.

    A loop puts a comb of many teeth into the spectrum. Mains hum and a flickering stimulus put in a few tall ones,
    so each tooth's height is capped before the comb's spacing is measured (a clipped cepstrum).
    """
    n = 2 * fft.prev_fast_len(len(white) // 2, real=True)
    spectrum = fft.rfft(white[-n:].T.copy()).view(np.float32)
    squares = np.einsum("cf,cf->f", spectrum, spectrum)
    power = squares[::2] + squares[1::2]
    # Two clipped artefacts also make a comb, but a faint one, which shows only where the band-pass left nothing.
    level = np.log(power + 0.3 * power.mean() + 1e-20)
    ripple = level - uniform_filter1d(level, max(3, round(2 * n / sfreq)))
    cap = 2 * np.abs(ripple).mean()
    shortest = max(2, round(SHORTEST_PERIOD * sfreq))
    combs = fft.irfft(ripple.clip(-cap, cap), n)
    lags = np.arange(shortest, n // 2)
    sizes = np.sort(np.abs(combs[lags]))  # several times as fast as `np.median`
    combs /= 0.74 * (sizes[(len(lags) - 1) // 2] + sizes[len(lags) // 2]) + 1e-20
    # A stretch that occurs only twice, as where overlapping epochs were joined, shows at one lag only.
    once, twice = combs[lags], combs[2 * lags] * (n - 2 * lags >= shortest)
    return int(lags[once.argmax()]), float(
        np.minimum(once + twice, 4 * np.minimum(once, twice)).max() / np.sqrt(2)
    )
