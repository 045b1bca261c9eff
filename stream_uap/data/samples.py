"""A source's samples as float32 microvolts at the rate wanted, a block at a time."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stream_uap.core.errors import InputError, choose
from stream_uap.data.readers.source import BLOCK_VALUES, MICROVOLTS, Source, unit_of

HIGHEST_KEPT_RATE = 520.0
MOST_FACTOR = 128
PROBES = 12
REACH = 8  # samples of the lower rate that the resampling filter sees on each side


def probe(source: Source, rows: Sequence[int]) -> np.ndarray:
    """(stretches, channels): the spread in short stretches all over the file; NaN where there is no value.

    Short stretches leave out offset and drift, and a median over them leaves out transients.
    """
    length = min(source.cut.n_times if source.cut else max(8, round(source.sfreq or 256)), source.n_samples)
    starts = np.unique(np.linspace(0, source.n_samples // length - 1, PROBES).astype(int)) * length
    stretches = np.array([source.read(rows, start, start + length) for start in starts.tolist()], float)
    with np.errstate(invalid="ignore"):
        return (stretches - stretches[:, :1]).std(axis=1) * source.scale


def usual_spread(spreads: np.ndarray) -> float:
    alive = spreads[spreads > 0]
    return float(np.median(alive)) if len(alive) else 0.0


def unit_in(source: Source, spreads: np.ndarray, told: str | None) -> tuple[str, str | None]:
    """The unit of the values, and a note if the file did not say it, or said one that no EEG has."""
    if told:
        return unit_of(told) or choose("unit", told, MICROVOLTS), None
    spread = usual_spread(spreads)
    if not spread or (source.unit and 0.05 < spread * MICROVOLTS[source.unit] < 5e4):
        return source.unit or "uV", None
    unit = "V" if spread < 1e-3 else "mV" if spread < 0.2 else "uV"
    if unit == (source.unit or "uV"):
        return unit, None
    stated = f"not {source.unit} as stated" if source.unit else "as no unit is stated"
    return unit, f"values of about {spread:.2g} are taken as {unit}, {stated}; --unit overrides that"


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


def blocks(source: Source, rows: Sequence[int], microvolts: float, ratio: Fraction) -> Iterator[np.ndarray]:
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
