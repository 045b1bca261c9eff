"""The stage that adds a template to a stream, sample by sample."""

import math
from collections import deque
from collections.abc import Sequence
from copy import deepcopy
from itertools import repeat

import numpy as np

from stream_uap.core.chunk import Chunk
from stream_uap.core.errors import InputError
from stream_uap.core.preprocess import Preprocessor
from stream_uap.core.reactive import Steering
from stream_uap.core.reactor import Reactor
from stream_uap.core.schedule import Placement, Schedule, phase_of, place, strengths
from stream_uap.core.speller.eavesdropper import Eavesdropper
from stream_uap.core.speller.grid import Grid, Spelling, needed
from stream_uap.core.speller.helm import Helm
from stream_uap.core.speller.jamming import FlashListener
from stream_uap.core.strikes import Strikes
from stream_uap.core.task import channel_rows
from stream_uap.core.template import Template

LOOKAHEAD = 512


class Jammer:
    """Takes the raw stream, and gives the jammed one in the units of the template's tap.

    It is told the stream's channel names and rate, and nothing of the classifier. A blind schedule ignores the cues.
    Under strikes, `spared` holds the onsets of the latest chunk whose trials are not hit.
    A speller's template needs the stream's `grid`, and types `spelling`.
    """

    def __init__(
        self,
        template: Template,
        *,
        ch_names: Sequence[str],
        sfreq: float,
        schedule: Schedule | None = None,
        gain: float = 1.0,
        seed: int = 0,
        owner: str = "the stream",
        grid: Grid | None = None,
        spelling: Spelling | None = None,
    ) -> None:
        self._grid, self.spelling = grid, spelling or Spelling(seed=seed)
        self._flashes = FlashListener(grid, self.spelling) if grid else None
        self.seed, self._ch_names, self._owner = seed, ch_names, owner
        self._n_channels = len(ch_names)
        self.spared: list[int] = []
        template.task.check_rate(sfreq, owner=owner, user="the template")
        self._preprocessor = Preprocessor(template.task) if template.tap == "preprocessed" else None
        self._onsets: deque[int] = deque()
        self._reactor: Reactor | None = None
        self._helm: Helm | None = None
        self.steer(template, schedule or template.schedule, gain)

    def steer(self, template: Template, schedule: Schedule, gain: float) -> None:
        """Play this from the next sample on. The template must be for the same tap and rate as the first."""
        task = template.task
        template.check_schedule(schedule)
        grid = needed(self._grid, "a template from `craft --speller`") if schedule.spells else None
        if not abs(gain) <= 1e6:  # far more would overflow float32
            raise InputError(f"gain must be a finite number of at most 1e6 either way, got {gain}")
        self._columns = _columns_for(template, self._ch_names, self._owner)
        self._eavesdropper = None
        if grid and schedule.listens:
            ear = self._columns[-template.width :]
            self._eavesdropper = Eavesdropper(ear, task, self._ch_names, grid, schedule.listens)
        plan, late = template.reaction, task.samples(schedule.offset)
        if not (grid and isinstance(plan, Steering)):
            self._helm = None
        elif not self._helm or self._helm.plan is not plan or self._helm.late != late:
            self._helm = Helm(plan, task, self._ch_names, grid, self.spelling, late)
        if not plan or isinstance(plan, Steering):
            self._reactor = None
        elif not self._reactor or self._reactor.reaction is not plan:
            self._reactor = Reactor(plan, task, self._ch_names)
        self.template, self.schedule, self.gain = template, schedule, gain
        self._spare_rows = self._n_channels - self._columns.shape[1]
        self._unit = template.microvolts if template.tap == "raw" and template.microvolts else 1.0
        self._strengths = strengths(schedule, self._n_channels, self.seed)
        self._reach = abs(task.delay) + abs(task.samples(schedule.offset)) + task.n_times + template.width
        self.strikes = None
        if schedule.isolated:
            self._onsets.clear()
            self.strikes = Strikes(
                schedule, task, template.width, phase_of(self.seed, schedule.slot(template.width, task))
            )
        self._ahead, self._ahead_start = np.empty((0, self._n_channels), np.float32), 0
        self._columns_ahead = np.empty(0, np.int64)

    def at_phase(self, phase: int) -> "Jammer":
        """A copy of this unused jammer, with a slot of its strikes at this sample."""
        twin = deepcopy(self, {id(self.template): self.template})
        twin.strikes = Strikes(self.schedule, self.template.task, self.template.width, phase)
        return twin

    def push(self, chunk: Chunk) -> Chunk:
        raw = chunk
        suspects = self._eavesdropper.push(chunk) if self._eavesdropper else repeat(False)
        if self._preprocessor:
            chunk = self._preprocessor.push(chunk)
        if self._flashes and chunk.cues:
            self._flashes.hear(chunk.cues, suspects, forget_before=chunk.start - 2 * self._reach)
        onsets = [cue.onset for cue in chunk.cues]
        self.spared = [onset for onset in onsets if not self.strikes.hits(onset)] if self.strikes else []
        if len(onsets) > len(self.spared) and not self.schedule.blind:
            while self._onsets and self._onsets[0] + 2 * self._reach < chunk.start:
                self._onsets.popleft()
            self._onsets.extend(sorted(set(onsets).difference(self.spared)))
            self._ahead = self._ahead[:0]
        # Between onsets the perturbation is known in advance, which keeps placement off the path of most chunks.
        low = chunk.start - self._ahead_start
        if low < 0 or low + len(chunk.data) > len(self._ahead):
            samples = np.arange(chunk.start, max(chunk.stop, chunk.start + LOOKAHEAD))
            self._ahead, self._ahead_start, low = self.perturbation(samples), chunk.start, 0
            if self._reactor:
                column, factor, _ = self._placed(samples)
                self._columns_ahead = np.where(factor, column, -1)
        now = slice(low, low + len(chunk.data))
        played = self._ahead[now]
        if self._reactor:
            played = played * self._reactor.push(raw, self._columns_ahead[now])
        if self._helm:
            played = played * self._helm.push(raw)
        return chunk.holding(self.added(chunk.data, played))

    def added(self, data: np.ndarray, perturbation: np.ndarray) -> np.ndarray:
        bounds = self.template.task.bounds
        return np.clip(data + perturbation, *bounds) if bounds else data + perturbation

    def perturbation(self, samples: np.ndarray) -> np.ndarray:
        """What is added at these stream indices, before any reaction: float32 (samples, channels)."""
        if self._helm:
            level = self._columns[0] * np.float32(self.gain * self._unit) * self._strengths
            return np.tile(level, (len(samples), 1))
        if self._flashes and self.schedule.spells:
            task, schedule = self.template.task, self.schedule
            late, xi = task.delay + task.samples(schedule.offset), self.template.budget.xi
            played = self._flashes.played(
                self._columns, samples, width=self.template.width, xi=xi, late=late, decoys=schedule.decoys
            )
            return played * np.float32(self.gain * self._unit) * self._strengths
        column, factor, row = self._placed(samples)
        values = self._columns[column] * (factor * np.float32(self.gain * self._unit))[:, None]
        if not self._spare_rows:
            return values * self._strengths
        spread = np.zeros((len(samples), self._n_channels), np.float32)
        np.put_along_axis(spread, row[:, None] + np.arange(values.shape[1]), values, axis=1)
        return spread * self._strengths

    def _placed(self, samples: np.ndarray) -> Placement:
        return place(
            self.schedule,
            self.template.task,
            samples,
            columns=len(self._columns),
            spare_rows=self._spare_rows,
            onsets=self.strikes.slots(samples)
            if self.strikes and self.schedule.blind
            else np.array(self._onsets, np.int64),
            seed=self.seed,
        )


def _columns_for(template: Template, ch_names: Sequence[str], owner: str) -> np.ndarray:
    """The template as (columns, rows), with fixed and shared rows laid on the stream's channels."""
    values = template.values
    if template.layout == "floating":
        if len(values) > len(ch_names):
            raise InputError(
                f"the template is {len(values)} channels high, but {owner} has only {len(ch_names)}"
            )
        return values.T.copy()
    if template.layout == "shared":
        # On more channels than it was made for, the same row would exceed an L2 budget.
        crowding = max(1.0, len(ch_names) / template.task.n_channels) if template.budget.norm == "l2" else 1.0
        return np.repeat(values.T / np.float32(math.sqrt(crowding)), len(ch_names), axis=1)
    columns = np.zeros((values.shape[1], len(ch_names)), np.float32)
    rows = channel_rows(template.task.ch_names, ch_names, owner=f"the template does not fit: {owner}")
    columns[:, rows] = values.T
    return columns
