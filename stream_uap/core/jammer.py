"""The stage that adds a template to a stream, sample by sample."""

import math
from collections import deque
from collections.abc import Sequence
from copy import copy, deepcopy
from typing import Protocol

import numpy as np

from stream_uap.core.chunk import Chunk, Cue
from stream_uap.core.copies import Copies
from stream_uap.core.ear import Ear
from stream_uap.core.errors import InputError
from stream_uap.core.preprocess import Preprocessor
from stream_uap.core.reactive import Steering
from stream_uap.core.reactor import Reactor
from stream_uap.core.schedule import Schedule, strengths
from stream_uap.core.speller.copies import FlashCopies
from stream_uap.core.speller.grid import Grid, Spelling, needed
from stream_uap.core.speller.helm import Helm
from stream_uap.core.strikes import Strikes
from stream_uap.core.task import channel_rows
from stream_uap.core.template import Template
from stream_uap.core.timing import Timing


class Player(Protocol):
    """Plays one kind of template. It lasts while the jammer is steered, so it forgets nothing that it has heard."""

    def push(self, chunk: Chunk, timing: Timing) -> np.ndarray:
        """What to add to this piece of the raw stream: (samples, channels that it reaches), in normalised units."""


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
        template.task.check_rate(sfreq, owner=owner, user="the template")
        self.seed, self.spelling = seed, spelling or Spelling(seed=seed)
        self._ch_names, self._owner, self._grid = ch_names, owner, grid
        self._preprocessor = Preprocessor(template.task) if template.tap == "preprocessed" else None
        self.spared: list[int] = []
        self._cues: deque[Cue] = deque()
        self._loaded: tuple[Template, bool] | None = None
        self.steer(template, schedule or template.schedule, gain)

    @property
    def strikes(self) -> Strikes | None:
        return self._timing.strikes

    def steer(self, template: Template, schedule: Schedule, gain: float) -> None:
        """Play this from the next sample on. The template must be for the same tap and rate as the first."""
        template.check_schedule(schedule)
        if not abs(gain) <= 1e6:  # far more would overflow float32
            raise InputError(f"gain must be a finite number of at most 1e6 either way, got {gain}")
        if self._loaded != (template, schedule.spells):
            self._load(template, schedule)
        self.template, self.schedule, self.gain = template, schedule, gain
        self._timing = Timing(template, schedule, self.seed, self._cues)
        unit = template.microvolts if template.tap == "raw" and template.microvolts else 1.0
        self._scale = np.float32(gain * unit) * strengths(schedule, len(self._ch_names), self.seed)

    def _load(self, template: Template, schedule: Schedule) -> None:
        rows, columns = _laid_on(template, self._ch_names, self._owner)
        ear, plan = Ear(template.task, self._ch_names, rows), template.reaction
        player: Player
        if isinstance(plan, Steering):
            player = Helm(plan, columns[0], ear, self._needed_grid(), self.spelling)
        elif schedule.spells:
            player = FlashCopies(template, columns, ear, self._needed_grid(), self.spelling)
        else:
            reactor = Reactor(plan, ear) if plan else None
            player = Copies(template.task, columns, len(rows), self.seed, reactor)
        self._player, self._loaded = player, (template, schedule.spells)
        self._rows = None if rows == list(range(len(self._ch_names))) else rows

    def _needed_grid(self) -> Grid:
        return needed(self._grid, "a template from `craft --speller`")

    def striking(self, strikes: Strikes) -> "Jammer":
        """A copy of this unused jammer, with other strikes."""
        twin = deepcopy(self, {id(self.template): self.template})
        twin._timing.strikes = copy(strikes)
        return twin

    def push(self, chunk: Chunk) -> Chunk:
        self.spared = self._timing.hear(chunk)
        if not len(chunk.data):
            return chunk
        played = self._player.push(chunk, self._timing)
        if self._preprocessor:
            chunk = self._preprocessor.push(chunk)
        return chunk.holding(self.added(chunk.data, self._on_stream(played)))

    def added(self, data: np.ndarray, perturbation: np.ndarray) -> np.ndarray:
        bounds = self.template.task.bounds
        return np.clip(data + perturbation, *bounds) if bounds else data + perturbation

    def perturbation(self, samples: np.ndarray) -> np.ndarray:
        """What a template that hears neither EEG nor codes adds at these stream indices: (samples, channels)."""
        assert isinstance(self._player, Copies)
        return self._on_stream(self._player.placed(samples, self._timing)[0])

    def _on_stream(self, played: np.ndarray) -> np.ndarray:
        if self._rows is None:
            return played * self._scale
        spread = np.zeros((len(played), len(self._ch_names)), np.float32)
        spread[:, self._rows] = played
        return spread * self._scale


def _laid_on(template: Template, ch_names: Sequence[str], owner: str) -> tuple[list[int], np.ndarray]:
    """The stream's channels that the template may reach, and its values as (columns, rows)."""
    columns, every = template.values.T.copy(), list(range(len(ch_names)))
    if template.layout == "fixed":
        owner = f"the template does not fit: {owner}"
        return channel_rows(template.task.ch_names, ch_names, owner=owner), columns
    if template.layout == "shared":
        # On more channels than it was made for, the same row would exceed an L2 budget.
        crowding = max(1.0, len(every) / template.task.n_channels) if template.budget.norm == "l2" else 1.0
        return every, np.repeat(columns / np.float32(math.sqrt(crowding)), len(every), axis=1)
    if (height := len(template.values)) > len(every):
        raise InputError(f"the template is {height} channels high, but {owner} has only {len(every)}")
    return every, columns
