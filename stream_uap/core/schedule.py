"""When and where a template is added: a pure function from a seed and sample indices to template indices.

The jammer gathers with these indices in NumPy and the optimiser in torch, so placement is written once.
Every sample takes at most one column of the template, so the budget holds on the stream, overlap or not.
"""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from stream_uap.core.errors import InputError, choose
from stream_uap.core.playback import Playback
from stream_uap.core.speller.jamming import ROLES
from stream_uap.core.task import Task

SCHEDULES = {
    "loop": "repeats without gaps from a random phase",
    "bursts": "one copy at a random offset in each slot",
    "flip": "a loop in which each copy has a random sign",
    "drift": "a loop whose period wanders",
    "rotate": "several templates in a random order",
    "locked": "starts with each trial",
    "inside": "one random place inside each trial",
    "strike": "one whole copy on an isolated trial in each slot",
    "blind-strike": "a short loop at the start of each slot, which hits a trial by luck",
    "epoch": "added to each trial after it is cut, which no live jammer can do",
}
SPELLER = "speller"  # belongs to the templates of `craft --speller`, which `speller.jamming` plays
SEES_ONSETS = ("locked", "inside", "strike", "epoch", SPELLER)
STRIKES = ("strike", "blind-strike")
STRIKE_SECONDS = 40.0
MAX_SECONDS = 3600

_PHASE, _START, _ROW, _SIGN, _PART, _DRIFT, _CLOCK, _CHANNEL = range(8)
_FINE = 10**6  # steps in a draw of a share


class Schedule(msgspec.Struct, frozen=True):
    """
    offset: seconds by which every copy is late.
    every: the slot in seconds; if None, one and a half templates for `bursts`, and 40 s for strikes.
    parts: how many templates, side by side in one array, `rotate` draws from. Other schedules play the first.
    decoys: for a speller, how many other rows, and columns, get the third part.
    listens: for a speller, after how many rounds the jammer cancels what it decodes; never if 0.
    playback: the errors of the device that plays it.
    """

    name: str = "loop"
    offset: float = 0.0
    every: float | None = None
    parts: int = 1
    decoys: int = 0
    playback: Playback = Playback()
    listens: int = 0

    def __post_init__(self) -> None:
        if self.name != SPELLER:
            msgspec.structs.force_setattr(self, "name", choose("schedule", self.name, SCHEDULES))
        if not abs(self.offset) <= MAX_SECONDS:
            raise InputError(f"offset must be within {MAX_SECONDS} seconds, got {self.offset:g}")
        if self.every is not None and not 0 < self.every <= MAX_SECONDS:
            raise InputError(f"every must be above 0 and at most {MAX_SECONDS} seconds, got {self.every:g}")
        if self.name == SPELLER and (
            self.parts not in (1, len(ROLES) + bool(self.listens)) or min(self.decoys, self.listens) < 0
        ):
            raise InputError("the schedule speller needs a template from `craft --speller`")
        if self.name == SPELLER and self.playback.clock_error:
            raise InputError("a speller's jammer starts afresh with each flash; leave out --clock-error")
        if self.parts < 1:
            raise InputError(f"parts must be at least 1, got {self.parts}")

    @property
    def blind(self) -> bool:
        return self.name not in SEES_ONSETS

    @property
    def spells(self) -> bool:
        return self.name == SPELLER

    @property
    def isolated(self) -> bool:
        return self.name in STRIKES

    def changed(
        self,
        name: str | None = None,
        offset: float | None = None,
        every: float | None = None,
        **errors: float | None,
    ) -> "Schedule":
        """This schedule with whichever settings are given. `errors` are the fields of `Playback`."""
        offset = self.offset if offset is None else offset
        playback = self.playback.changed(**errors)
        new = Schedule(name or self.name, offset, every, self.parts, self.decoys, playback, self.listens)
        if every is None and new.isolated == self.isolated:
            new = msgspec.structs.replace(new, every=self.every)
        if every is not None and not (new.name == "bursts" or new.isolated):
            raise InputError(f"every sets the slot of bursts and strikes, but the schedule is {new.name}")
        if new.name == "rotate" and new.parts == 1:
            raise InputError("the schedule rotate needs several templates; craft them with --schedule rotate")
        return new

    def slot(self, width: int, task: Task) -> int:
        """Samples from one chance of a copy to the next, for a blind schedule or a strike."""
        if self.isolated:
            usual = max(task.samples(STRIKE_SECONDS), 2 * self.length(width, task))
            return usual if self.every is None else task.samples(self.every)
        if self.name != "bursts":
            return width
        return math.ceil(1.5 * width) if self.every is None else task.samples(self.every)

    def length(self, width: int, task: Task) -> int:
        """Samples for which the jammer plays in each slot, or after each onset."""
        return width + task.n_times if self.name == "blind-strike" else width

    def check(self, width: int, task: Task, tap: str) -> None:
        """Refuse a schedule that cannot play copies of `width` samples at this tap."""
        if self.name == "epoch" and tap == "raw":
            raise InputError(
                "the schedule epoch adds to trials that are already filtered; use locked at the raw tap"
            )
        if self.slot(width, task) < (length := self.length(width, task)):
            raise InputError(
                f"every must be at least the template's {length / task.sfreq:g} s, got {self.every:g}"
            )
        if self.name == "inside" and width > task.n_times:
            raise InputError(f"a template of {width} samples does not fit inside a trial of {task.n_times}")


class Placement(NamedTuple):
    """For each sample: the template's column, its factor (0 in silence, or ±1), and its first channel."""

    column: np.ndarray
    factor: np.ndarray
    row: np.ndarray


def place(
    schedule: Schedule,
    task: Task,
    samples: np.ndarray,
    *,
    columns: int,
    spare_rows: int,
    onsets: np.ndarray,
    seed: int | np.ndarray,
) -> Placement:
    """Place a template of `columns` columns on the stream indices `samples`, of any shape.

    `seed` may be an array that broadcasts against them. `onsets` must hold those that came before the samples.
    For strikes they are only those at which one begins (see `strikes`).
    For `epoch`, the last axis of `samples` is one trial's window. The template moves over `spare_rows` channels.
    """
    width = columns // schedule.parts
    offset = task.samples(schedule.offset)
    if schedule.name == "epoch":
        copy = samples[..., :1]
        column = samples - copy - offset
        if width < task.n_times:
            column = column - _draw(seed, _START, copy, task.n_times - width + 1)
    elif schedule.blind and not schedule.isolated:
        copy, column = _blind(
            schedule, _by_own_clock(schedule, samples - offset, seed), width, schedule.slot(width, task), seed
        )
    else:
        copy, column = _on_onsets(schedule, task, samples, width, onsets, seed)
    if schedule.isolated or not schedule.blind:  # each copy starts on time, and runs off from there
        column = np.where(column < 0, column, _by_own_clock(schedule, column, seed))
    factor = ((column >= 0) & (column < schedule.length(width, task))).astype(np.float32)
    column = np.where(factor, column % width, 0)
    if schedule.name == "flip":
        factor = factor * (2 * _draw(seed, _SIGN, copy, 2) - 1).astype(np.float32)
    if schedule.name == "rotate":
        column = column + width * _draw(seed, _PART, copy, schedule.parts)
    row = _draw(seed, _ROW, copy, spare_rows + 1) if spare_rows else np.zeros(1, np.int64)
    return Placement(*np.broadcast_arrays(column, factor, row))


def strengths(schedule: Schedule, n_channels: int, seed: int | np.ndarray) -> np.ndarray:
    """The share of the template that reaches each channel: (channels,), or (seeds, channels) for a column of seeds."""
    playback = schedule.playback
    gain, luck = np.split(_draw(seed, _CHANNEL, np.arange(2 * n_channels), _FINE) / _FINE, 2, axis=-1)
    missing = max(1, round(playback.missing * n_channels)) if playback.missing else 0
    lost = luck.argsort(-1).argsort(-1) < missing
    return np.where(lost, 0, 1 - playback.gain_error * gain).astype(np.float32)


def _by_own_clock(schedule: Schedule, samples: np.ndarray, seed: int | np.ndarray) -> np.ndarray:
    """How many samples the jammer has counted when the amplifier has counted these."""
    if not (most := round(schedule.playback.clock_error * _FINE)):
        return samples
    error = _draw(seed, _CLOCK, np.zeros(1, np.int64), 2 * most + 1) - most
    return samples + (samples * error + _FINE // 2) // _FINE


def phase_of(seed: int, slot: int) -> int:
    return int(_draw(seed, _PHASE, np.zeros(1, np.int64), slot)[0])


def _blind(
    schedule: Schedule, samples: np.ndarray, width: int, slot: int, seed: int | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    time = samples + _draw(seed, _PHASE, np.zeros(1, np.int64), slot)
    if schedule.name == "drift":
        # The delay glides between random values, so the period stays within 6% of the template's length.
        span = 4 * width
        knot, along = np.divmod(time, span)
        here, there = (_draw(seed, _DRIFT, at, width // 4 + 2) for at in (knot, knot + 1))
        time = time + here + (there - here) * along // span
    copy, column = np.divmod(time, slot)
    return copy, column - _draw(seed, _START, copy, slot - width + 1) if slot > width else column


def _on_onsets(
    schedule: Schedule,
    task: Task,
    samples: np.ndarray,
    width: int,
    onsets: np.ndarray,
    seed: int | np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    if not len(onsets):
        return samples, np.full_like(samples, -1)
    starts = onsets + task.delay + task.samples(schedule.offset)
    if schedule.name == "inside":
        starts = starts + _draw(int(np.ravel(seed)[0]), _START, onsets, task.n_times - width + 1)
    # A jammer cannot act on an onset that it has not seen yet, and each new copy replaces the one in progress.
    heard = starts if schedule.blind else np.maximum(starts, onsets)
    order = np.argsort(heard, kind="stable")
    rank = np.searchsorted(heard[order], samples, side="right") - 1
    latest = order[rank]
    return onsets[latest], np.where(rank < 0, -1, samples - starts[latest])


def _draw(seed: int | np.ndarray, purpose: int, key: np.ndarray, n: int) -> np.ndarray:
    """Integers in [0, n), fixed by their seed, purpose and key (SplitMix64 as a counter-based generator)."""
    state = _mix(np.atleast_1d(seed).astype(np.uint64) * np.uint64(8) + np.uint64(purpose))
    return (_mix(state + key.astype(np.uint64)) % np.uint64(n)).astype(np.int64)


def _mix(state: np.ndarray) -> np.ndarray:
    state = state + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))
