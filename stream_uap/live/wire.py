"""What travels over LSL: a stream's description, its samples, and the classifier's acknowledgements."""

from itertools import pairwise
from typing import Literal

import msgspec
import numpy as np

from stream_uap.core.chunk import UNLABELLED, Chunk, Cue
from stream_uap.core.errors import InputError
from stream_uap.core.task import Task

# The channels that follow the signal; docs/live.md defines them.
BOOKKEEPING = ("STI", "sample", "trials", "run_start", "sent", "last")
STIM, SAMPLE, TRIALS, RUN_START, SENT, LAST = range(-len(BOOKKEEPING), 0)

MAX_CHUNK = 2048
# A full LSL queue drops samples silently, so replay keeps within this many of the classifier.
WINDOW = 8 * MAX_CHUNK


class Attack(msgspec.Struct, frozen=True):
    """What a jammer does to its stream. `task` is the template's, and sets the preprocessed tap's units."""

    task: Task
    tap: str
    threat: str
    target: str | None = None

    def check_fits(self, task: Task) -> None:
        ours, theirs = self.task.describe_preprocessing(), task.describe_preprocessing()
        if self.tap == "preprocessed" and ours != theirs:
            raise InputError(
                f"the jammer adds its template at the preprocessed tap after {ours}, but the model expects "
                f"{theirs}; craft it for this model, or with --tap raw"
            )


class Header(msgspec.Struct, frozen=True, kw_only=True):
    """The description of a stream of samples.

    distinct: how many different trials it holds before it repeats.
    trials: after how many the run is to end.
    speed: the multiple of real time; None is as fast as the classifier can take it.
    """

    version: Literal[1] = 1
    task: Task
    simulated: bool = False
    distinct: int | None = None
    trials: int | None = None
    speed: float | None = 1.0
    attack: Attack | None = None

    def channels(self) -> list[tuple[str, str, str]]:
        """The label, type and unit of each column."""
        image = self.task.paradigm == "image"
        normalised = self.attack is not None and self.attack.tap == "preprocessed"
        kind, unit = "misc" if image else "eeg", "none" if image or normalised else "microvolts"
        return [(name, kind, unit) for name in self.task.ch_names] + [
            (name, "stim" if name == "STI" else "misc", "none") for name in BOOKKEEPING
        ]


class Ack(msgspec.Struct, frozen=True):
    """The classifier's whole state, so that any one message makes up for all that were missed.

    position: the sample index up to which it has dealt with both streams.
    """

    state: Literal["waiting", "running", "done", "failed"]
    position: int = 0
    reason: str = ""


def encode(chunk: Chunk, trials_before: int, n_classes: int) -> np.ndarray:
    """A chunk as float64 rows. The sender fills in SENT and LAST."""
    rows = np.zeros((len(chunk.data), chunk.data.shape[1] + len(BOOKKEEPING)))
    rows[:, :STIM] = chunk.data
    rows[:, SAMPLE] = np.arange(chunk.start, chunk.stop)
    rows[:, RUN_START] = chunk.run_start
    for cue in chunk.cues:
        rows[cue.onset - chunk.start, STIM] = 1 + (n_classes if cue.label == UNLABELLED else cue.label)
    rows[:, TRIALS] = trials_before + np.cumsum(rows[:, STIM] > 0)
    return rows


def decode(rows: np.ndarray, labels: list[int]) -> list[Chunk]:
    """Rows as chunks, split at each gap and new run. `labels` maps each class, and last the unlabelled."""
    _, start, trials, run_start, _, _ = rows[0, STIM:].tolist()
    _, end, trials_at_end, last_run_start, _, _ = rows[-1, STIM:].tolist()
    if end - start != len(rows) - 1 or run_start != last_run_start:
        breaks = np.flatnonzero((np.diff(rows[:, SAMPLE]) != 1) | (np.diff(rows[:, RUN_START]) != 0)) + 1
        edges = pairwise([0, *breaks.tolist(), len(rows)])
        return [chunk for low, high in edges for chunk in decode(rows[low:high], labels)]
    cues: tuple[Cue, ...] = ()
    if trials != trials_at_end or rows[0, STIM]:
        marked = rows[rows[:, STIM] > 0, STIM:RUN_START].astype(np.int64).tolist()
        cues = tuple(Cue(count - 1, onset, labels[code - 1]) for code, onset, count in marked)
    return [Chunk(int(start), rows[:, :STIM].astype(np.float32), int(run_start), cues)]
