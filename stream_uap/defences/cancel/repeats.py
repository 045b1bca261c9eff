"""Predicts an attack from its earlier copies. Signals are (samples, channels)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft


def folded(past: np.ndarray, period: int, length: int) -> np.ndarray | None:
    """The next `length` samples as the mean of the past's whole periods predicts; None if there are under two."""
    count = len(past) // period
    if count < 2:
        return None
    return past[-count * period :].reshape(count, period, -1).mean(0)[np.arange(length) % period]


def matched(
    signal: np.ndarray, white: np.ndarray, length: int, piece: int, least: float
) -> np.ndarray | None:
    """Each piece of the last `length` samples as the mean of the earlier stretches like it, of either sign.

    A stretch matches if its correlation is `least` standard deviations from zero. A piece without
    matches is predicted as zero; None if that is all of them.
    """
    estimate = np.zeros((length, signal.shape[1]), np.float32)
    past = len(white) - length
    if past < 5 * piece:
        return None
    starts = np.minimum(np.arange(0, length, piece), length - piece)
    scores = _correlations(
        white[: past // piece * piece - 1], white[past + starts[:, None] + np.arange(piece)]
    )
    sizes = np.abs(scores)
    typical = 1.25 * sizes.mean(1)
    for start, score, size, usual in zip(starts, scores, sizes, typical, strict=True):
        at = np.flatnonzero(size > max(least * usual, 0.6 * size.max()))
        if len(at) >= 2:
            copies = signal[len(signal) - len(white) + at[:, None] + np.arange(piece)]
            estimate[start : start + piece] = np.tensordot(
                np.sign(score[at]) / np.float32(len(at)), copies, 1
            )
    return estimate if estimate.any() else None


def _correlations(signal: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """(pieces, stretches): the product of each piece with each stretch of the signal, by overlap-save."""
    piece = pieces.shape[1]
    n, count = 4 << (piece - 1).bit_length(), len(signal) - piece + 1
    hop = n - piece + 1
    padded = np.concatenate((signal, np.zeros((-count % hop, signal.shape[1]), signal.dtype)))
    blocks = sliding_window_view(padded, n, axis=0)[::hop].transpose(2, 0, 1)
    products = fft.rfft(blocks, axis=0) @ fft.rfft(pieces.transpose(1, 2, 0), n, axis=0).conj()
    return fft.irfft(products, n, axis=0)[:hop].T.reshape(len(pieces), -1)[:, :count]


def breadth(white: np.ndarray, estimate: np.ndarray) -> float:
    """The correlation of two whitened signals in their median component. A bad electrode or a heartbeat has few."""
    norms = np.linalg.norm(white, axis=0) * np.linalg.norm(estimate, axis=0)
    return float(np.median((white * estimate).sum(0) / (norms + 1e-20)))
