"""How a speller's template is played. The jammer hears each flash's code, and is never told what the user wants.

    added[t] = xi * tanh(DRIVE / xi * sum over the flashes f of part[role of f][t - onset of f])

Copies overlap as flashes do, and the tanh keeps their sum within the budget. It is written once, for NumPy and torch.
"""

from collections import deque
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from stream_uap.core.chunk import Cue, Flash
from stream_uap.core.speller.grid import Grid, Spelling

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


class FlashListener:
    """Remembers the flashes whose copies may still be playing, and whether each was taken for the user's."""

    def __init__(self, grid: Grid, spelling: Spelling) -> None:
        self._grid, self._wanted, self._seed = grid, spelling.cells(grid), spelling.seed
        self._heard: deque[tuple[int, Flash, bool]] = deque()

    def hear(self, cues: Iterable[Cue], suspects: Iterable[bool], forget_before: int) -> None:
        while self._heard and self._heard[0][0] < forget_before:
            self._heard.popleft()
        self._heard.extend(
            (cue.onset, cue.flash, own) for cue, own in zip(cues, suspects, strict=False) if cue.flash
        )

    def played(
        self, columns: np.ndarray, samples: np.ndarray, *, width: int, xi: float, late: int, decoys: int
    ) -> np.ndarray:
        """What the template's (columns, channels) add at these stream indices: (samples, channels)."""
        heard = [(onset, self._role(flash, suspected, decoys)) for onset, flash, suspected in self._heard]
        onsets, roles = np.array(heard, np.int64).reshape(-1, 2).T
        padded = np.vstack((columns[: len(ROLES) * width], 0 * columns[:1]))
        total = np.zeros((len(samples), columns.shape[1]), np.float32)
        for playing in overlapping(samples, onsets, roles, width, late).T:
            total += padded[playing]
        return squashed(total, xi)

    def _role(self, flash: Flash, suspected: bool, decoys: int) -> int:
        wanted = self._wanted[flash.character % len(self._wanted)]
        role = roles_of(self._grid, wanted, decoys, (self._seed, flash.character))[flash.code - 1]
        return DECOY if suspected and role != WANTED else role
