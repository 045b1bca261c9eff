"""What a speller's recording knows of each trial beside its label."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from stream_uap.core.chunk import Flash
from stream_uap.core.errors import InputError
from stream_uap.core.speller.grid import Grid

MAX_FLASHES = 4095  # of one character
ARRAYS = ("onsets", "codes", "characters")


@dataclass(frozen=True, eq=False)
class Speller:
    """For each flash: its onset, its stimulus code, and the number of the character that it belongs to.

    A recording's trials are among these flashes. One that is dropped as a trial stays here.
    """

    grid: Grid
    onsets: np.ndarray
    codes: np.ndarray
    characters: np.ndarray

    def __post_init__(self) -> None:
        arrays = self.onsets, self.codes, self.characters
        if any(one.shape != (self.onsets.size,) or one.dtype.kind != "i" for one in arrays):
            raise InputError("a speller needs an integer onset, code and character for each flash")
        if np.any((self.codes < 1) | (self.codes > self.grid.n_codes)):
            raise InputError(f"the codes of a {self.grid} must be from 1 to {self.grid.n_codes}")
        if np.any(np.diff(self.onsets) <= 0) or np.any(np.diff(self.characters) < 0):
            raise InputError("a speller's onsets and characters must ascend")
        if np.unique(self.characters, return_counts=True)[1].max(initial=0) > MAX_FLASHES:
            raise InputError(f"a character may have at most {MAX_FLASHES} flashes")

    def check(self, onsets: np.ndarray, classes: tuple[str, ...]) -> None:
        """Refuse trials that are not this speller's."""
        self.grid.target_in(classes)
        if not np.isin(onsets, self.onsets).all():
            raise InputError("each trial of a speller must be one of its flashes")

    def flashes(self, onsets: np.ndarray, first: int = 0) -> list[Flash]:
        """The trials of one run as they go on a stream, where their characters are numbered from `first`."""
        trials = np.searchsorted(self.onsets, onsets)
        _, starts, owners, counts = np.unique(
            self.characters[trials], return_index=True, return_inverse=True, return_counts=True
        )
        columns = self.codes[trials], first + owners, np.arange(len(owners)) - starts[owners], counts[owners]
        return list(map(Flash._make, np.column_stack(columns).tolist()))

    @property
    def rounds(self) -> int:
        """Of a typical character."""
        return -(-int(np.median(np.unique(self.characters, return_counts=True)[1])) // self.grid.n_codes)


def joined(spellers: Sequence[Speller | None], starts: Sequence[int]) -> Speller | None:
    """Those of recordings that lie end to end from `starts`, if all are spellers with one grid."""
    parts = [one for one in spellers if one]
    if len(parts) < len(spellers) or len({one.grid.rows for one in parts}) != 1:
        return None
    firsts = np.cumsum([0, *(one.characters.max(initial=0) + 1 for one in parts)])
    return Speller(
        msgspec.structs.replace(parts[0].grid, assigned=any(one.grid.assigned for one in parts)),
        np.concatenate([one.onsets + start for one, start in zip(parts, starts, strict=False)]),
        np.concatenate([one.codes for one in parts]),
        np.concatenate([one.characters + first for one, first in zip(parts, firsts, strict=False)]),
    )
