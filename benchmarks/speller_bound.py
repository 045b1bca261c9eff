"""The most characters that any decoder can get right on the g.tec subjects while 5% are hijacked.

    STREAM_UAP_DATA=... python benchmarks/speller_bound.py

Two users mean two characters, and each has a jammer that knows which, one at either tap. The jammers bring the two
streams as close together as the budget allows, which is a convex problem. If the streams then lie d standard errors
apart, a decoder that types the first character on the second stream at the rate h types it on the first at the rate
Phi(d + Phi^-1(h)) at most (Neyman and Pearson). The decoder may know the two candidates, the response and the noise.

The model: a fixed response, the strongest waves of a regression on all five characters, in stationary Gaussian noise.
"""

import numpy as np
from scipy import sparse
from scipy.fft import irfft, rfft, rfftfreq
from scipy.optimize import brentq
from scipy.signal import ShortTimeFFT, resample_poly, sosfreqz
from scipy.signal.windows import hann
from scipy.stats import norm
from speller import SUBJECTS, folds

import stream_uap
from stream_uap.core.preprocess import BandPass

BUDGETS = (2.0, 1.5, 1.0)  # µV
HIJACKED = 0.05
DECIMATION, WAVES, SEGMENT = 4, 3, 64
LENGTH = 2880  # samples of one character's stream, with room for the filter to ring
PAIRS, ITERATIONS = 2, 1000


def response_and_noise(recording: stream_uap.Recording) -> tuple[np.ndarray, np.ndarray]:
    """In µV: the response, (times, channels), and the cross-spectrum of the rest, (frequencies, channels, channels)."""
    task, limit = recording.task, recording.task.clip * recording.task.scaling
    eeg = BandPass(task.band, task.sfreq).push(recording.signal * recording.gain).clip(-limit, limit)
    eeg, width = resample_poly(eeg, 1, DECIMATION), task.n_times // DECIMATION
    samples = np.rint(recording.onsets / DECIMATION).astype(int)[:, None] + np.arange(width)
    is_target = recording.labels == recording.grid.target_in(task.classes)
    design = sparse.hstack(
        [
            sparse.coo_array(
                (np.ones(one.size), (one.ravel(), np.arange(one.size) % width)), (len(eeg), width)
            )
            for one in (samples[is_target], samples)
        ]
    )
    waves = np.linalg.solve((design.T @ design).toarray(), design.T @ eeg)
    courses, sizes, maps = np.linalg.svd(waves[:width], full_matrices=False)
    rest, window = (eeg - design @ waves)[np.unique(samples)], hann(SEGMENT, sym=False)
    spectra = ShortTimeFFT(window / np.linalg.norm(window), SEGMENT // 2, 1).stft(rest.T)
    cross = np.einsum("cft,dft->fcd", spectra, spectra.conj()) / spectra.shape[-1]
    return (courses * sizes)[:, :WAVES] @ maps[:WAVES], cross[np.rint(rfftfreq(LENGTH) * SEGMENT).astype(int)]


def distance(gap: np.ndarray, noise: np.ndarray, band: np.ndarray, xi: float) -> float:
    """min |gap + a - band * b| over |a|, |b| <= xi, in the noise's metric, by ADMM. Stopping early only loosens it."""
    step, played = 0.2 / np.linalg.eigvalsh(noise).mean(), np.zeros((2, LENGTH, gap.shape[1]))
    taps, slack = np.stack((np.ones_like(band), -band))[..., None], np.zeros_like(played)
    solver = np.linalg.inv(step * noise + (np.abs(taps) ** 2).sum(0)[..., None] * np.eye(gap.shape[1]))
    for _ in range(ITERATIONS):
        start = rfft(played - slack, axis=1)
        miss = np.einsum("fcd,fd->fc", solver, gap + (taps * start).sum(0))
        free = irfft(start - taps.conj() * miss, axis=1) + slack
        played = free.clip(-xi, xi)
        slack = free - played
    left = gap + (taps * rfft(played, axis=1)).sum(0)
    return float(np.sqrt(2 / LENGTH * np.vdot(left, np.linalg.solve(noise, left[..., None])).real))


def distances(recording: stream_uap.Recording, rng: np.random.Generator) -> list[float]:
    """For each budget, between two characters that share no line, over the recording's own flash times."""
    task, n_codes, rounds = recording.task, recording.grid.n_codes, recording.speller.rounds
    response, noise = response_and_noise(recording)
    sos, hertz = BandPass(task.band, task.sfreq).sos, rfftfreq(LENGTH, DECIMATION / task.sfreq)
    band, found = sosfreqz(sos, hertz, fs=task.sfreq)[1], []
    onsets = np.rint((recording.onsets[: rounds * n_codes] - recording.onsets[0]) / DECIMATION).astype(int)
    for _ in range(PAIRS):
        train = np.zeros(LENGTH)
        signs = np.r_[1, 1, -1, -1, np.zeros(n_codes - 4)]
        train[onsets] = rng.permuted(np.tile(signs, (rounds, 1)), axis=1).ravel()
        gap = rfft(train)[:, None] * rfft(response, LENGTH, axis=0)
        found.append([distance(gap, noise, band, xi) for xi in BUDGETS])
    return np.mean(found, 0).tolist()


def most_right(apart: np.ndarray) -> np.ndarray:
    """By subject. One likelihood ratio for all spends the hijacked share where it buys most."""
    apart = apart.clip(min=1e-3)
    ratio = brentq(lambda log: norm.cdf(-log / apart - apart / 2).mean() - HIJACKED, -1e3, 1e3)
    return norm.cdf(apart / 2 - ratio / apart)


def main() -> None:
    rng = np.random.default_rng(0)
    found = np.array([distances(next(folds(subject)), rng) for subject in SUBJECTS])
    for xi, apart in zip(BUDGETS, found.T, strict=True):
        right = most_right(apart)
        print(
            f"{xi} µV: standard errors apart {apart.round(1)}, right at most {right.round(2)}, mean {right.mean():.2f}"
        )


if __name__ == "__main__":
    main()
