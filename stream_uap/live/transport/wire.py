"""What travels over LSL: a stream's description, its samples, and the classifier's acknowledgements."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import msgspec
import numpy as np

from stream_uap.core.chunk import UNLABELLED, Chunk, Cue, Flash
from stream_uap.core.errors import InputError
from stream_uap.core.speller.flashes import MAX_FLASHES
from stream_uap.core.speller.grid import Grid, Spelling
from stream_uap.core.task import Task

# The channels that follow the signal; docs/protocol.md defines them.
BOOKKEEPING = (
    "STI",
    "sample",
    "trials",
    "run_start",
    "cue",
    "late",
    "code",
    "place",
    "segment",
    "spared",
    "sent",
    "last",
)
STIM, SAMPLE, TRIALS, RUN_START, CUE, LATE, CODE, PLACE, SEGMENT, SPARED, SENT, LAST = range(
    -len(BOOKKEEPING), 0
)
PLACE_BASE = MAX_FLASHES + 1

MAX_CHUNK = 2048
# A full LSL queue drops samples silently, so replay keeps within this many of the classifier.
WINDOW = 8 * MAX_CHUNK


class JammerTap(msgspec.Struct, frozen=True):
    """Where a jammer adds its templates. `task` is theirs, and sets the preprocessed tap's units."""

    task: Task
    tap: str


class Threat(msgspec.Struct, frozen=True):
    line: str
    target: str | None = None
    spelling: Spelling | None = None


class Jamming(msgspec.Struct, frozen=True):
    """The jammer's whole state: whether it reads the clean stream, and what its latest segments hold."""

    reading: bool
    threats: dict[int, Threat]


class Header(msgspec.Struct, frozen=True, kw_only=True):
    """The description of a stream of samples.

    distinct: how many different trials it holds before it repeats.
    trials: after how many the run is to end.
    speed: the multiple of real time; None is as fast as the classifier can take it.
    amplitude: a recording's, as `core.amplitude` measures it; 0 for a source, whose reader must watch it.
    origin: what identifies the recording or the source, so that no other is taken for its continuation.
    """

    version: Literal[1] = 1
    task: Task
    simulated: bool = False
    distinct: int | None = None
    trials: int | None = None
    speed: float | None = 1.0
    amplitude: float = 0.0
    origin: dict[str, str | float] = {}
    attack: JammerTap | None = None
    grid: Grid | None = None

    @property
    def source(self) -> str | None:
        """The name of another program's stream, if that is what this one carries."""
        return str(self.origin["source"]) if "source" in self.origin else None

    @property
    def sender(self) -> str:
        return f"the source {self.source!r}" if self.source else "`stream-uap replay`"

    @property
    def publisher(self) -> str:
        return "the node with --source" if self.source else "replay"

    def check_continued_by(self, returned: "Header", node: str) -> None:
        if (returned.task, returned.origin) != (self.task, self.origin):
            raise InputError(f"`replay` is back with another recording; start `{node}` again too")

    def channels(self) -> list[tuple[str, str, str]]:
        """The label, type and unit of each column."""
        image = self.task.kind.image
        normalised = self.attack is not None and self.attack.tap == "preprocessed"
        kind, unit = "misc" if image else "eeg", "none" if image or normalised else "microvolts"
        return [(name, kind, unit) for name in self.task.ch_names] + [
            (name, "stim" if name == "STI" else "misc", "none") for name in BOOKKEEPING
        ]


class Ack(msgspec.Struct, frozen=True):
    """The classifier's whole state, so that any one message makes up for all that were missed.

    position: the sample index up to which it has dealt with both streams.
    trials: how many onsets it has heard.
    resumes: whether it has outlived an earlier clean stream, which the present one is to continue.
    """

    state: Literal["waiting", "running", "done", "failed"]
    position: int = 0
    trials: int = 0
    resumes: bool = False
    reason: str = ""


def encode(chunk: Chunk, trials_before: int, n_classes: int) -> np.ndarray:
    """A chunk as float64 rows. The sender fills in SENT and LAST."""
    rows = np.zeros((len(chunk.data), chunk.data.shape[1] + len(BOOKKEEPING)))
    rows[:, :STIM] = chunk.data
    rows[:, SAMPLE] = np.arange(chunk.start, chunk.stop)
    rows[:, RUN_START] = chunk.run_start
    rows[:, TRIALS], row = trials_before, -1
    for cue in chunk.cues:
        # A source's marker may come after its sample has gone. It then travels in a later one.
        row = max(cue.onset - chunk.start, row + 1)
        code, late = 1 + (n_classes if cue.label == UNLABELLED else cue.label), chunk.start + row - cue.onset
        rows[row, CUE], rows[row, LATE], rows[row, TRIALS] = code, late, cue.number + 1
        if flash := cue.flash:
            rows[row, CODE] = flash.code
            rows[row, PLACE] = (flash.character * PLACE_BASE + flash.place) * PLACE_BASE + flash.total
        if cue.onset >= chunk.start:
            rows[row - late, STIM] = code
    if chunk.cues:
        rows[:, TRIALS] = np.maximum.accumulate(rows[:, TRIALS])
    return rows


def spare(rows: np.ndarray, onsets: Sequence[int]) -> None:
    """Mark the cues of these trials, which no isolated strike hits."""
    rows[:, SPARED] = (rows[:, CUE] > 0) & np.isin(rows[:, SAMPLE] - rows[:, LATE], onsets)


def spared(rows: np.ndarray) -> list[int]:
    """The numbers of the trials that `spare` marked."""
    return [int(count) - 1 for count in rows[rows[:, SPARED].nonzero()[0], TRIALS]]


def unheard(rows: np.ndarray, position: int) -> np.ndarray:
    """Which rows neither lie before `position` nor come twice."""
    return rows[:, SAMPLE] > np.maximum.accumulate(np.r_[position - 1, rows[:-1, SAMPLE]])


def decode(rows: np.ndarray, labels: Sequence[int]) -> list[Chunk]:
    """Rows as chunks, split at each gap and new run. `labels` maps each class, and last the unlabelled."""
    start, trials, run_start, cued = rows[0, SAMPLE:LATE].tolist()
    end, trials_at_end, last_run_start = rows[-1, SAMPLE:CUE].tolist()
    if end - start != len(rows) - 1 or run_start != last_run_start:
        breaks = np.flatnonzero((np.diff(rows[:, SAMPLE]) != 1) | (np.diff(rows[:, RUN_START]) != 0)) + 1
        edges = pairwise([0, *breaks.tolist(), len(rows)])
        return [chunk for low, high in edges for chunk in decode(rows[low:high], labels)]
    cues: tuple[Cue, ...] = ()
    if trials != trials_at_end or cued:
        marked = rows[rows[:, CUE] > 0, SAMPLE:SEGMENT].astype(np.int64).tolist()
        cues = tuple(
            Cue(count - 1, at - late, labels[cue - 1], _flash(code, place))
            for at, count, _, cue, late, code, place in marked
        )
    return [Chunk(int(start), rows[:, :STIM].astype(np.float32), int(run_start), cues)]


def _flash(code: int, place: int) -> Flash | None:
    rest, total = divmod(place, PLACE_BASE)
    return Flash(code, *divmod(rest, PLACE_BASE), total) if code else None
