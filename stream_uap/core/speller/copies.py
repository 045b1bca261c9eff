"""Plays a speller's template as `jamming` tells: a copy for each flash, of the part that fits its role."""

from itertools import compress

import numpy as np

from stream_uap.core.chunk import Chunk, Cue
from stream_uap.core.ear import Ear
from stream_uap.core.speller.eavesdropper import Eavesdropper
from stream_uap.core.speller.grid import Grid, Spelling
from stream_uap.core.speller.jamming import DECOY, ROLES, WANTED, overlapping, roles_of, squashed
from stream_uap.core.template import Template
from stream_uap.core.timing import Timing


class FlashCopies:
    """`columns` is the template as (columns, channels)."""

    def __init__(
        self, template: Template, columns: np.ndarray, ear: Ear, grid: Grid, spelling: Spelling
    ) -> None:
        self._width, self._delay, self._xi = template.width, template.task.delay, template.budget.xi
        self._grid, self._wanted, self._seed = grid, spelling.cells(grid), spelling.seed
        self._padded = np.vstack((columns[: len(ROLES) * self._width], 0 * columns[:1]))
        rounds = template.schedule.listens
        self._eavesdropper = Eavesdropper(columns[-self._width :], ear, grid, rounds) if rounds else None
        self._suspects: set[Cue] = set()

    def push(self, chunk: Chunk, timing: Timing) -> np.ndarray:
        if self._eavesdropper:
            self._suspects.update(compress(chunk.cues, self._eavesdropper.push(chunk)))
            self._suspects.intersection_update(timing.cues)
        flashes = [(cue.onset, self._role(cue, timing.schedule.decoys)) for cue in timing.cues if cue.flash]
        onsets, roles = np.array(flashes, np.int64).reshape(-1, 2).T
        samples = np.arange(chunk.start, chunk.stop)
        total = np.zeros((len(samples), self._padded.shape[1]), np.float32)
        for playing in overlapping(samples, onsets, roles, self._width, self._delay + timing.late).T:
            total += self._padded[playing]
        return squashed(total, self._xi)

    def _role(self, cue: Cue, decoys: int) -> int:
        assert cue.flash
        character, code = cue.flash.character, cue.flash.code
        wanted = self._wanted[character % len(self._wanted)]
        role = roles_of(self._grid, wanted, decoys, (self._seed, character))[code - 1]
        return DECOY if cue in self._suspects and role != WANTED else role
