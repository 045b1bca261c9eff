"""How a speller's template is played. The jammer hears each flash's code, and is never told what the user wants.

    added[t] = xi * tanh(DRIVE / xi * sum over the flashes f of part[role of f][t - onset of f])

Copies overlap as flashes do, and the tanh keeps their sum within the budget. It is written once, for NumPy and torch.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from stream_uap.core.speller.grid import Grid

# A template's parts, by the flash that starts them. Decoys are some of the other lines, for a whole character,
# or those that an `Eavesdropper` takes for the user's. Its filter then follows as a last part, which is not played.
ROLES = OTHER, WANTED, DECOY = range(3)
DRIVE = 8.0  # so that one copy can outweigh all the others that overlap it


@lru_cache(64)
def roles_of(grid: Grid, wanted: int, decoys: int, key: tuple[int, ...]) -> np.ndarray:
    """The role of each code, by code - 1. `key` picks the decoys: that many columns and rows, but never all."""
    roles, rng = np.full(grid.n_codes, OTHER), np.random.default_rng(key)
    for axis, code in zip(grid.axes, grid.codes_of(wanted), strict=True):
        others = np.setdiff1d(np.arange(grid.n_codes)[axis], code - 1)
        roles[rng.permutation(others)[1 : 1 + decoys]] = DECOY
        roles[code - 1] = WANTED
    return roles


def overlapping(
    samples: np.ndarray, onsets: np.ndarray, roles: np.ndarray, width: int, late: int
) -> np.ndarray:
    """For each sample, the template's columns that are playing: (samples, depth), padded with one past the last.

    Each copy begins `late` samples after its onset, and what would come before the onset is lost.
    """
    latest = np.searchsorted(onsets + max(0, late), samples, side="right") - 1
    earliest = np.searchsorted(onsets + late + width, samples, side="right")
    flash = latest[:, None] - np.arange(max(0, (latest - earliest).max(initial=-1) + 1))
    columns = roles[flash.clip(0)] * width + samples[:, None] - onsets[flash.clip(0)] - late
    return np.where(flash >= earliest[:, None], columns, len(ROLES) * width)


def squashed(total: Any, xi: float, xp: Any = np) -> Any:
    return xi * xp.tanh(DRIVE / xi * total) if xi else 0 * total
