"""A universal perturbation, with where it is added, when, and how large it may be."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from stream_uap.core import archive
from stream_uap.core.errors import InputError, choose
from stream_uap.core.files import PathLike
from stream_uap.core.reactive import LockedReaction, Reaction, Steering, check_reactive, stored_reaction
from stream_uap.core.schedule import Schedule
from stream_uap.core.task import Task

TAPS = ("preprocessed", "raw")
NORMS = ("inf", "l2")
ROUNDING = 1e-6

Layout = Literal["fixed", "floating", "shared"]


class Budget(msgspec.Struct, frozen=True):
    """The largest norm of one copy as it reaches the stream, in normalised units."""

    xi: float
    norm: str = "inf"

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "norm", choose("norm", self.norm, NORMS))
        if not 0 <= self.xi < math.inf:
            raise InputError(f"xi must be a finite number of at least 0, got {self.xi:g}")

    def __str__(self) -> str:
        return f"{'L∞' if self.norm == 'inf' else 'L2'} {self.xi:.3g}"


class _TemplateHeader(msgspec.Struct):
    task: Task
    budget: Budget
    schedule: Schedule
    tap: str
    layout: Layout
    microvolts: float | None
    method: str
    target: str | None
    against: str
    simulated: bool
    settings: dict[str, Any]
    seen: tuple[str, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Template:
    """No template exists over its budget: this constructor refuses it, and every load passes through here.

    values: float32 (rows, columns) in normalised units; read-only.
    layout: "fixed" rows are the task's channels; "floating" rows land on random adjacent channels of any
        stream; a "shared" single row is added to every channel.
    microvolts: what one normalised unit is worth on the raw stream. The raw tap needs it.
    against: the defence whose gradients the attacker had.
    seen: the data it was crafted on, as `core.leaks` recognises it.
    seconds: how long crafting took. It is not saved, so that the same seed gives the same file.
    reaction: for a reactive jammer, the filter whose output, within ±1, multiplies the values as they are played.
    """

    values: np.ndarray
    task: Task
    budget: Budget
    schedule: Schedule = field(default_factory=Schedule)
    tap: str = "preprocessed"
    layout: Layout = "fixed"
    microvolts: float | None = None
    method: str = "custom"
    target: str | None = None
    against: str = "none"
    simulated: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    seen: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    seconds: float | None = None
    reaction: Reaction | LockedReaction | Steering | None = None

    def __post_init__(self) -> None:
        values = np.array(self.values, dtype=np.float32)
        if values.ndim != 2 or not values.size or not np.isfinite(values).all():
            raise InputError(
                f"a template must be finite numbers of shape (rows, columns), got {values.shape}"
            )
        # A view of bytes cannot be made writable again, so the budget cannot be outgrown in place.
        object.__setattr__(self, "values", np.frombuffer(values.tobytes(), np.float32).reshape(values.shape))
        object.__setattr__(self, "tap", choose("tap", self.tap, TAPS))
        rows = {"fixed": self.task.n_channels, "shared": 1}.get(self.layout, len(values))
        if len(values) != rows or values.shape[1] % self.schedule.parts:
            raise InputError(
                f"a {self.layout} template needs {rows} rows and {self.schedule.parts} equal parts, got {values.shape}"
            )
        if self.tap == "raw" and not 0 < (self.microvolts or 0) < math.inf:
            raise InputError("a template for the raw tap must say how many microvolts one unit is")
        if self.target is not None:
            self.task.class_index(self.target)
        if self.reaction:
            self.reaction.check(self.task.n_channels, values.shape[1])
        self.check_schedule(self.schedule)
        if self.over_budget(1):
            raise InputError(f"the template's norm is {self.size:.6g}, over its budget of {self.budget}")

    @classmethod
    def from_array(
        cls,
        values: ArrayLike,
        task: Task,
        *,
        xi: float | None = None,
        schedule: str = "loop",
        tap: str = "preprocessed",
        target: str | None = None,
    ) -> "Template":
        """A waveform of any length: (channels, samples), or one row for all channels.

        It is in normalised units, or at the raw tap in the recording's own. Its budget is its peak, or `xi`.
        """
        try:
            rows = np.atleast_2d(np.asarray(values, np.float32))
        except (TypeError, ValueError) as error:
            raise InputError(f"a template must be an array of numbers ({error})") from error
        if rows.ndim != 2 or len(rows) not in (1, task.n_channels):
            raise InputError(f"a template must be ({task.n_channels}, samples) or one row, got {rows.shape}")
        return cls(
            rows,
            task,
            Budget(float(np.abs(np.nan_to_num(rows)).max(initial=0)) if xi is None else xi),
            Schedule().changed(schedule),
            tap=tap,
            layout="fixed" if len(rows) == task.n_channels else "shared",
            microvolts=1.0 if tap == "raw" else None,
            target=target,
        )

    def __repr__(self) -> str:
        return f"<Template: {self.threat_model()}>"

    @property
    def width(self) -> int:
        """Samples in one copy."""
        return self.values.shape[1] // self.schedule.parts

    @property
    def size(self) -> float:
        """The norm of the largest copy."""
        if self.budget.norm == "inf":
            return float(np.abs(self.values).max())
        copies = self.values.reshape(len(self.values), -1, self.width)
        energy = np.square(copies, dtype=float).sum(axis=(0, 2))
        return math.sqrt(energy.max() * (self.task.n_channels if self.layout == "shared" else 1))

    @property
    def known_microvolts(self) -> float | None:
        """What one unit is worth, if the data's unit is known. Show no other figure in microvolts."""
        return self.microvolts if self.task.unit_known else None

    @property
    def is_mini(self) -> bool:
        return self.layout == "floating" or self.width < self.task.n_times

    def threat_model(self, schedule: Schedule | None = None, gain: float = 1.0) -> str:
        """One line that says what the attacker knows and may do."""
        schedule = schedule or self.schedule
        aim = f"target {self.target}" if self.target else "any word" if schedule.spells else "untargeted"
        parts = [self._what(), aim, self._how_much(schedule, gain), f"{self.tap} tap", self._when(schedule)]
        knowledge = [] if self.against == "none" else [f"knows {self.against}"]
        return ", ".join(parts + schedule.playback.described() + knowledge)

    def _what(self) -> str:
        text = {"tlm": "TLM", "deepfool": "DF-UAP", "reject": "tripping the detector"}.get(
            self.method, self.method
        )
        if self.reaction:
            text += f" after {1000 * self.reaction.latency:g} ms"
        if self.is_mini:
            text = f"mini {text} {len(self.values)}x{self.width}"
        if self.settings.get("pattern"):
            text += " from one source"
        return f"channel-invariant {text}" if self.layout == "shared" else text

    def _how_much(self, schedule: Schedule, gain: float) -> str:
        text = str(self.budget)
        if self.tap == "raw" and self.known_microvolts:
            text += f" ({self.budget.xi * self.known_microvolts:.2g} µV)"
        if gain != 1:
            text += f" x{gain:g}"
        # A slow clock plays some samples twice, which adds to a copy's energy but not to its peak.
        stretch = math.sqrt(2) if schedule.playback.clock_error and self.budget.norm == "l2" else 1
        return f"{text} OVER BUDGET" if self.over_budget(gain * stretch) else text

    def _when(self, schedule: Schedule) -> str:
        text = "hears the codes" if schedule.spells else schedule.name.removeprefix("blind-")
        if schedule.isolated:
            text += f" every {schedule.slot(self.width, self.task) / self.task.sfreq:.3g} s"
        if schedule.offset:
            text += f" {schedule.offset:+g} s"
        return f"blind {text}" if schedule.blind else text

    def check_schedule(self, schedule: Schedule) -> None:
        """Refuse a schedule that cannot play it."""
        schedule.check(self.width, self.task, self.tap)
        can_spell = schedule.spells and self.budget.norm == "inf" and self.layout != "floating"
        if self.schedule.spells and not can_spell:
            raise InputError(
                "a speller's template follows the codes, within an L∞ budget; leave out --schedule"
            )
        steers, is_steered = isinstance(self.reaction, Steering), schedule.spells and schedule.parts == 1
        if steers != is_steered or (steers and self.width != self.task.n_times):
            raise InputError("the schedule speller needs a template from `craft --speller`")
        if self.reaction:
            check_reactive(schedule, self.layout)

    def over_budget(self, gain: float) -> bool:
        return abs(gain) * self.size > self.budget.xi * (1 + ROUNDING)

    def check_fits(self, task: Task, *, user: str = "the model") -> None:
        """Refuse a victim whose tap carries other units than this template was made for."""
        self.task.check_rate(task.sfreq, owner=f"the input of {user}", user="the template")
        self.task.check_tap(self.tap, task, user=user)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        header = {name: getattr(self, name) for name in _TemplateHeader.__struct_fields__}
        arrays = {"values": self.values} | (self.reaction.arrays() if self.reaction else {})
        archive.write(path, "template", header, arrays, overwrite=overwrite)


def load_template(path: PathLike) -> Template:
    """Open a file that `stream-uap craft` wrote, or a bundled one such as "mi.npz"."""
    with archive.reading(path, "template", _TemplateHeader) as (header, arrays):
        return Template(arrays["values"], reaction=stored_reaction(arrays), **header)
