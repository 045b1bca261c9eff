"""A source's samples as float32 microvolts at the rate wanted, a block at a time."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from stream_uap.core.errors import InputError
from stream_uap.data.readers.source import BLOCK_VALUES, Source

HIGHEST_KEPT_RATE = 520.0
MOST_FACTOR = 128
REACH = 8  # samples of the lower rate that the resampling filter sees on each side


def default_rate(sfreq: float) -> float:
    """The networks' filters count samples, and suit rates up to about 512 Hz."""
    return sfreq if sfreq <= HIGHEST_KEPT_RATE else 256.0 if sfreq % 256 == 0 else 250.0


def ratio_of(sfreq: float, wanted: float) -> Fraction:
    if not 1 / MOST_FACTOR <= wanted / sfreq <= MOST_FACTOR:
        raise InputError(
            f"cannot resample from {sfreq:g} to {wanted:g} Hz; the limit is a factor of {MOST_FACTOR}"
        )
    if wanted > sfreq:
        return 1 / ratio_of(wanted, sfreq)
    return Fraction(wanted / sfreq).limit_denominator(16 * MOST_FACTOR)


def blocks(
    source: Source, rows: Sequence[int], microvolts: ArrayLike, ratio: Fraction
) -> Iterator[np.ndarray]:
    n = source.n_samples
    weights, tile, margin = resampling_matrix(ratio) if ratio != 1 else (None, 1, 0)
    step = max(1, BLOCK_VALUES // len(rows) // math.ceil(tile * max(1, float(ratio)))) * tile
    for start in range(0, n, step):
        stop = min(n, start + step)
        low, high = start - margin, stop + (start - stop) % tile + margin
        block = source.read(rows, max(0, low), min(n, high))
        if weights is not None:
            if low < 0 or high > n:
                block = np.pad(block, ((max(0, -low), max(0, high - n)), (0, 0)), "edge")
            block = _resampled(block.astype(float, copy=False), weights, tile)[
                : math.ceil((stop - start) * ratio)
            ]
        if np.all(np.equal(microvolts, 1)) and block.dtype == np.float32:
            yield block
            continue
        with np.errstate(over="ignore"):
            scaled = np.multiply(block, microvolts, out=np.empty(block.shape, np.float32), dtype=float)
        yield scaled


@cache
def resampling_matrix(ratio: Fraction) -> tuple[np.ndarray, int, int]:
    """A low-pass without delay, as the matrix that takes a tile of samples and its margins to their outputs.

    A product of matrices runs several times faster than a polyphase filter. Each row sums to 1,
    or a large offset would come out as a tone.
    """
    slower = min(1.0, float(ratio))
    margin = math.ceil(REACH / slower)
    tile = ratio.denominator * math.ceil(2 * margin / ratio.denominator)
    outputs = np.arange(int(tile * ratio))[:, None] / float(ratio)
    apart = (np.arange(-margin, tile + margin) - outputs) * slower
    kaiser = np.i0(6 * np.sqrt(np.maximum(0, 1 - (apart / REACH) ** 2)))
    weights = np.sinc(0.9 * apart) * kaiser * (np.abs(apart) < REACH)
    return weights / weights.sum(axis=1, keepdims=True), tile, margin


def _resampled(block: np.ndarray, weights: np.ndarray, tile: int) -> np.ndarray:
    def through(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
        tiles = sliding_window_view(values, matrix.shape[1], axis=0)[::tile]
        return (matrix @ tiles.mT).reshape(-1, values.shape[1])

    finite = np.isfinite(block)
    if finite.all():
        return through(weights, block)
    spoilt = through(np.abs(weights), 1.0 - finite) > 0
    return np.where(spoilt, np.nan, through(weights, np.where(finite, block, 0)))
