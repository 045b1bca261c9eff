"""Gives a source's flashes their codes and characters, by the rules of `import`. No sockets."""

from collections import deque

import numpy as np

from stream_uap.core.chunk import Flash
from stream_uap.core.errors import InputError
from stream_uap.core.speller.flashes import MAX_FLASHES
from stream_uap.core.speller.grid import Grid
from stream_uap.core.task import Task
from stream_uap.data.flashes import characters_of, code_slack
from stream_uap.data.markers import code_name

REMEMBERED_CHARACTERS = 4


def code_in(marker: object) -> int | None:
    """0 is no code, but the end of a flash."""
    code = code_name(marker)
    return (int(code) or None) if code.isdecimal() else None


class FlashCounter:
    """A character has so many rounds. A pause begins one too, which puts right a late start or a lost marker."""

    def __init__(self, grid: Grid, rounds: int, task: Task) -> None:
        grid.target_in(task.classes)
        self.grid, self._total = grid, rounds * grid.n_codes
        if self._total > MAX_FLASHES:
            raise InputError(f"a character may have at most {MAX_FLASHES} flashes; lower --repeats")
        self._onsets: deque[int] = deque(maxlen=REMEMBERED_CHARACTERS * self._total)
        self.codes: deque[tuple[int, int]] = deque(maxlen=MAX_FLASHES)
        """Add to it each code that comes, after its sample: (sample, code)."""
        self._slack = code_slack(np.array([0, task.samples(grid.flash_seconds)]))
        self._code, self._character, self._place = 0, 0, -1

    def knows(self, onset: int) -> bool:
        """Whether this flash's own code has come, or a later one."""
        return bool(self.codes) and self.codes[-1][0] >= onset - self._slack

    def count(self, onset: int) -> Flash | None:
        """The next flash, if any code has come so far."""
        while self.codes and self.codes[0][0] <= onset + self._slack:
            self._code = self.codes.popleft()[1]
        if self._code > self.grid.n_codes:
            raise InputError(
                f"a {self.grid} has the codes 1 to {self.grid.n_codes}, the columns and then the rows, "
                f"but a flash of the source has {self._code}; check --grid and --codes"
            )
        self._place += 1
        if self._follows_pause(onset) or self._place == self._total:
            self._character, self._place = self._character + 1, 0
        return Flash(self._code, self._character, self._place, self._total) if self._code else None

    def _follows_pause(self, onset: int) -> bool:
        if self._onsets and onset <= self._onsets[-1]:  # it could not be placed
            return False
        self._onsets.append(onset)
        if len(onsets := np.array(self._onsets)) < 2:
            return False
        self._slack, n_codes = code_slack(onsets), self.grid.n_codes
        before, pauses = characters_of(onsets, n_codes)[-2:]
        # Until a longer one has come, pauses as frequent as rounds may be those between rounds.
        return before < pauses <= len(onsets) / (2 * n_codes)
