"""What the times of a speller's flashes tell, for files and live streams alike. All count in samples."""

import numpy as np
from msgspec.structs import replace

from stream_uap.core.speller.grid import Grid

PAUSE = 3  # times the usual wait between flashes


def characters_of(onsets: np.ndarray, n_codes: int, repeats: int | None = None) -> np.ndarray:
    """Each flash's character: so many rounds, or else up to the next pause that is not merely one between rounds."""
    if repeats or len(onsets) < 2:
        return np.arange(len(onsets)) // (n_codes * (repeats or 1))
    waits = np.diff(onsets)
    pauses = waits > PAUSE * np.median(waits)
    if 2 * n_codes * pauses.sum() > len(onsets) and (longer := waits > 1.5 * np.median(waits[pauses])).any():
        pauses = longer
    return np.r_[0, pauses.cumsum()]


def code_slack(onsets: np.ndarray) -> float:
    """How long after its flash a code may come. A flash has the latest code up to then."""
    return float(np.median(np.diff(onsets))) / 4 if len(onsets) > 1 else 1


def paced(grid: Grid, waits: np.ndarray, pauses: np.ndarray, sfreq: float) -> Grid:
    """The grid with the pace of these times from flash to flash, within characters and between them."""
    wait = float(waits.mean())
    pause = max(0.0, float(np.median(pauses)) - wait) if len(pauses) else 0.0
    return replace(grid, flash_seconds=round(wait / sfreq, 4), pause_seconds=round(pause / sfreq, 3))
