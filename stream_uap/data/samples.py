"""A source's samples as float32 microvolts at the rate wanted, a block at a time."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache

import numpy as np

from stream_uap.core.errors import choose
from stream_uap.data.source import BLOCK_VALUES, MICROVOLTS, Source, unit_of

HIGHEST_KEPT_RATE = 520.0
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
    return Fraction(wanted / sfreq).limit_denominator(4096)


def blocks(source: Source, rows: Sequence[int], microvolts: float, ratio: Fraction) -> Iterator[np.ndarray]:
    up, down, n = ratio.numerator, ratio.denominator, source.n_samples
    step = max(1, BLOCK_VALUES // len(rows) // max(up, down)) * down
    margin = 0 if ratio == 1 else -(-REACH * max(up, down) // (up * down)) * down
    for start in range(0, n, step):
        low, stop = max(0, start - margin), min(n, start + step)
        block = source.read(rows, low, min(n, stop + margin))
        if ratio != 1:
            from scipy.signal import resample_poly

            block = resample_poly(
                block.astype(float, copy=False), up, down, window=_filter(up, down), padtype="edge"
            )
            block = block[(start - low) * up // down : -((low - stop) * up // down)]
        with np.errstate(over="ignore"):
            yield np.multiply(block, microvolts, out=np.empty(block.shape, np.float32), dtype=float)


@cache
def _filter(up: int, down: int) -> np.ndarray:
    """A low-pass without delay. Every phase passes DC alike, or a large offset would come out as a tone."""
    from scipy.signal import firwin

    taps = firwin(2 * REACH * max(up, down) + 1, 0.9 / max(up, down), window=("kaiser", 6.0))
    phases = np.arange(len(taps)) % up
    return taps / (up * np.bincount(phases, taps))[phases]
