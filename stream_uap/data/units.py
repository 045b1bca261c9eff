"""What a signal's numbers are worth, for files and live streams alike.

A live stream holds its samples back until `size_of(held, sfreq)` is above 0, which it is not while they are
flat or too few, and then multiplies all by `settle(size, stated, told).microvolts`.
"""

import re
from typing import NamedTuple

import numpy as np

from stream_uap.core.amplitude import band_rms, typical
from stream_uap.core.errors import choose

MICROVOLTS = {"V": 1e6, "mV": 1e3, "uV": 1.0, "nV": 1e-3}
EEG_BAND = (1.0, 40.0)  # under the mains, whose hum may dwarf the EEG
USUAL_SIZE = (0.5, 200.0)  # µV
POSSIBLE_SIZE = (0.05, 5e4)
PIECE_SECONDS = 0.5

# mne-lsl writes a unit as its power of ten.
_SPELLINGS = {
    "V": r"v|volts?|0",
    "mV": r"mv|millivolts?|-3",
    "uV": r"[uμ]v|micro ?v(olts?)?|-6",
    "nV": r"nv|nanovolts?|-9",
}


class Unit(NamedTuple):
    """known: somebody stated it. If not, `name` only brings the numbers to the size that EEG has in µV."""

    name: str
    known: bool
    note: str | None = None

    @property
    def microvolts(self) -> float:
        return MICROVOLTS[self.name]


def unit_of(text: str, *, powers: bool = False) -> str | None:
    """The unit that a header's text names. `powers` allows a power of ten, for a stream's description."""
    key = text.casefold().strip(" ()[]")
    if not powers and key.lstrip("-").isdigit():
        return None
    return next((unit for unit, pattern in _SPELLINGS.items() if re.fullmatch(pattern, key)), None)


def size_of(signal: np.ndarray, sfreq: float, least: int = 1) -> float:
    """The typical RMS of (samples, channels), or 0 until `least` half seconds of it are alive.

    With five or more, a transient at the start does not decide.
    """
    length = max(8, round(PIECE_SECONDS * sfreq))
    pieces = signal[: len(signal) // length * length].reshape(-1, length, signal.shape[1])
    rms = band_rms(pieces, sfreq, EEG_BAND)
    return typical(rms) if (rms > 0).any(axis=1).sum() >= least else 0.0


def settle(size: float, stated: str | None, told: str | None) -> Unit:
    """What the user `told` holds. So does what the source `stated`, unless no EEG could have that size."""
    if told:
        return Unit(unit_of(told) or choose("unit", told, MICROVOLTS), True)
    if not size:
        return Unit(stated or "uV", bool(stated))
    if stated and USUAL_SIZE[0] < size * MICROVOLTS[stated] < USUAL_SIZE[1]:
        return Unit(stated, True)
    name = "V" if size < 1e-3 else "mV" if size < 0.2 else "uV"
    if stated and POSSIBLE_SIZE[0] < size * MICROVOLTS[stated] < POSSIBLE_SIZE[1]:
        name = stated
    if name == (stated or "uV"):
        return Unit(name, False)
    why = f"not {stated} as stated" if stated else "as no unit is stated"
    return Unit(name, False, f"values of about {size:.2g} are taken as {name}, {why}; --unit overrides that")
