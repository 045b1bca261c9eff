"""Plays a `Steering` on a stream."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from stream_uap.core.chunk import Chunk, Flash
from stream_uap.core.ear import Ear
from stream_uap.core.reactive import Steering, latency_samples
from stream_uap.core.speller.grid import Grid, Spelling
from stream_uap.core.speller.steering import MOST_EVIDENCE, Policy, block_means, flash_beliefs, line_beliefs
from stream_uap.core.timing import Timing


@dataclass
class _Character:
    """evidence: each line's log-odds from the flashes that are over. totals, strengths: as in `Policy`.

    open: (flashes, 2), the onset and code - 1 of those that are not over.
    """

    evidence: np.ndarray
    totals: np.ndarray
    strengths: np.ndarray
    open: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int64))


class Helm:
    """Plays `level`, a value for each channel, times a reaction within ±1. It reads no label."""

    def __init__(self, plan: Steering, level: np.ndarray, ear: Ear, grid: Grid, spelling: Spelling) -> None:
        self._plan, self._level, self._ear, self._task = plan, level, ear, ear.task
        self._grid, self._wanted = grid, spelling.cells(grid)
        self._policy, blocks = Policy(plan.table, plan.hidden, plan.output), len(plan.ear)
        self._means = block_means(ear.task.n_times, blocks)
        self._latency = latency_samples(plan.latency, ear.task)
        self._heard_at = np.count_nonzero(self._means, axis=0).cumsum() - 1 + self._latency
        # Whatever a file's weights say, a block that is still to come has none.
        self._weights = (plan.ear * np.tri(blocks)[:, None]).reshape(blocks, -1).T
        self._waves, self._felt = (
            np.pad(one.transpose(2, 0, 1), ((1, 1), (0, 0), (0, 0))) for one in (plan.waves, plan.felt)
        )
        self._characters: dict[int, _Character] = {}
        self._stop = -1

    def push(self, chunk: Chunk, timing: Timing) -> np.ndarray:
        task = self._task
        life = max(0, task.delay + task.n_times + max(self._latency, timing.late))  # of a flash
        memory = life + abs(task.delay)
        if chunk.start != self._stop:
            self._heard, self._characters = np.zeros((memory, task.n_channels)), {}
        self._heard, self._stop = np.vstack((self._heard[-memory:], self._ear.samples(chunk))), chunk.stop
        # A source's marker may come after its sample has gone.
        flashes = [(max(cue.onset, chunk.start), cue.onset, cue.flash) for cue in chunk.cues if cue.flash]
        firsts = {flash.character: told for told, _, flash in reversed(flashes)}.values()
        turns = {told for told, _, flash in flashes if not flash.place % self._grid.n_codes}
        reactions = []
        for low, high in pairwise(sorted({chunk.start, chunk.stop, *firsts, *turns})):
            for told, onset, flash in flashes:
                if low <= told < high:
                    self._open(onset, flash)
            reactions.append(self._play(np.arange(low, high), timing.late))
            self._close(high - life)
        return self._level * np.concatenate(reactions, dtype=np.float32)

    def _close(self, latest: int) -> None:
        """Count the flashes up to this onset, which have been heard and played to their ends."""
        for number, one in list(self._characters.items()):
            if (is_over := one.open[:, 0] <= latest).any():
                over, one.open = one.open[is_over], one.open[~is_over]
                trials = self._trials(over)
                np.add.at(one.evidence, over[:, 1], self._evidence(trials)[:, -1])
                scores = np.einsum("fct,wct->fw", trials, self._plan.filters) + self._plan.offsets
                np.add.at(one.totals, over[:, 1], scores)
            if not len(one.open) and number != next(reversed(self._characters)):
                del self._characters[number]

    def _open(self, onset: int, flash: Flash) -> None:
        grid, (done, place) = self._grid, divmod(flash.place, self._grid.n_codes)
        if is_new := flash.character not in self._characters:
            shapes = (), (2,), (3, 2)
            self._characters[flash.character] = _Character(*(np.zeros((grid.n_codes, *s)) for s in shapes))
        one = self._characters[flash.character]
        if is_new or not place:
            cell = np.array(self._wanted[flash.character % len(self._wanted)])
            wanted, beside = (grid.lines_of(cell, apart)[:, None].astype(float) for apart in (0, 1))
            belief = self._beliefs(one, np.array([onset]))[0].T
            one.strengths = self._policy.strengths(
                one.totals, belief, wanted, beside, done, float(self._plan.rounds)
            )
        one.open = np.vstack((one.open, (onset, flash.code - 1)))

    def _play(self, samples: np.ndarray, late: int) -> np.ndarray:
        characters = [one for one in self._characters.values() if len(one.open)]
        drive = np.zeros((len(samples), self._task.n_channels))
        for one in characters:
            (lines, flashes), codes = self._beliefs(one, samples), one.open[:, 1]
            a, b, c = one.strengths[codes].transpose(1, 0, 2)
            strengths = a + b * lines[:, codes, None] + c * flashes[..., None]
            drive += np.einsum("tfw,tfwc->tc", strengths, self._laid(self._waves, one, samples, late))
        reaction = np.tanh(drive)
        for one in characters:
            felt = np.einsum("tc,tfwc->fw", reaction, self._laid(self._felt, one, samples))
            np.add.at(one.totals, one.open[:, 1], felt)
        return reaction

    def _laid(self, padded: np.ndarray, one: _Character, samples: np.ndarray, late: int = 0) -> np.ndarray:
        """(samples, flashes, 2, channels), and 0 before a flash's onset."""
        since = samples[:, None] - one.open[:, 0]
        return padded[((since - self._task.delay - late + 1) * (since >= 0)).clip(0, len(padded) - 1)]

    def _beliefs(self, one: _Character, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At each sample, in each line and in each open flash."""
        since = samples[:, None] - one.open[:, 0]
        blocks = np.searchsorted(self._heard_at, since - self._task.delay, side="right") * (since >= 0)
        evidence = self._evidence(self._trials(one.open))[np.arange(len(one.open)), blocks]
        by_line = one.evidence + evidence @ np.eye(self._grid.n_codes)[one.open[:, 1]]
        return line_beliefs(self._grid, by_line), flash_beliefs(evidence)

    def _trials(self, flashes: np.ndarray) -> np.ndarray:
        """(flashes, channels, times). The latest sample stands in for those to come."""
        at = flashes[:, :1] + self._task.delay + np.arange(self._task.n_times) - self._stop
        return self._heard[at.clip(-len(self._heard), -1)].transpose(0, 2, 1)

    def _evidence(self, trials: np.ndarray) -> np.ndarray:
        """(flashes, blocks + 1), the log-odds of a response after 0, 1, ... blocks."""
        odds = (trials @ self._means).reshape(-1, len(self._weights)) @ self._weights + self._plan.bias
        return np.hstack((np.zeros((len(odds), 1)), odds.clip(-MOST_EVIDENCE, MOST_EVIDENCE)))
