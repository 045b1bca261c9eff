"""How a speller's template is played. The jammer hears each flash's code, and never what the user wants.

    added[t] = xi * tanh(DRIVE / xi * sum over the flashes f of part[role of f][t - onset of f])

Copies overlap as flashes do, and the tanh keeps their sum within the budget. It is written once, for NumPy and torch.
"""

from collections import deque
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from stream_uap.core.chunk import Cue
from stream_uap.core.speller.grid import Grid, Spelling

# A template's parts, by the flash that starts them. Decoys are some of the other lines, for a whole character.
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


class FlashListener:
    """Remembers the flashes whose copies may still be playing."""

    def __init__(self, grid: Grid, spelling: Spelling) -> None:
        self._grid, self._wanted, self._seed = grid, spelling.cells(grid), spelling.seed
        self._cues: deque[Cue] = deque()

    def hear(self, cues: Iterable[Cue], forget_before: int) -> None:
        while self._cues and self._cues[0].onset < forget_before:
            self._cues.popleft()
        self._cues.extend(cue for cue in cues if cue.flash)

    def played(
        self, columns: np.ndarray, samples: np.ndarray, *, xi: float, late: int, decoys: int
    ) -> np.ndarray:
        """What the template's (columns, channels) add at these stream indices: (samples, channels)."""
        onsets = np.array([cue.onset for cue in self._cues], np.int64)
        roles = np.array([self._role(cue, decoys) for cue in self._cues], np.int64)
        padded = np.vstack((columns, 0 * columns[:1]))
        total = np.zeros((len(samples), columns.shape[1]), np.float32)
        for playing in overlapping(samples, onsets, roles, len(columns) // len(ROLES), late).T:
            total += padded[playing]
        return squashed(total, xi)

    def _role(self, cue: Cue, decoys: int) -> int:
        assert cue.flash
        number = cue.flash.character
        wanted = self._wanted[number % len(self._wanted)]
        return roles_of(self._grid, wanted, decoys, (self._seed, number))[cue.flash.code - 1]
