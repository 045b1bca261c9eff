"""What a recording, a model and a template must agree on."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from stream_uap.core.errors import InputError, choose
from stream_uap.core.paradigms import PARADIGMS, Paradigm, Scaling

FILTER_ORDER = 4  # of the Butterworth band-pass
MAX_CHANNELS = 1024
MAX_SFREQ = 20_000.0
MAX_TRIAL_VALUES = 2**24


def channel_key(name: str) -> str:
    """The form in which channel names are compared: "Fc5." is FC5."""
    return name.strip(" .").casefold()


def channel_rows(wanted: Sequence[str], present: Sequence[str], *, owner: str) -> list[int]:
    """Where each wanted channel lies among those that `owner` (such as "the recording") has."""
    rows = {channel_key(name): row for row, name in enumerate(present)}
    missing = [name for name in wanted if channel_key(name) not in rows]
    if missing:
        raise InputError(f"{owner} has no channel {_some(missing, 8)}; its channels are {_some(present, 64)}")
    return [rows[channel_key(name)] for name in wanted]


def _some(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _fields(options: Mapping[str, Any]) -> dict[str, Any]:
    fields = {name: np.asarray(value).tolist() for name, value in options.items() if value is not None}
    fields |= {name: None for name in ("band", "clip") if fields.get(name) == "none"}
    return ({"measured": False} if "scaling" in fields else {}) | fields


class Task(msgspec.Struct, frozen=True, kw_only=True):
    """The channels, the trials and the preprocessing of one decoding problem.

    window: start and end of a trial, in seconds after its onset.
    band: edges of the causal band-pass in Hz, or None.
    scaling: "running", "ems", "none", or the microvolts that make one unit (see `preprocess`).
    clip: the largest magnitude after scaling, so that one artefact cannot swamp a trial.
    bounds: the range to which an image is clipped after injection.
    measured: the scaling is the amplitude of the training split, so it follows the data's unit.
    unit_known: the signal is known to be in microvolts. If not, show no figure in them.
    """

    paradigm: str
    ch_names: tuple[str, ...]
    sfreq: float
    classes: tuple[str, ...]
    window: tuple[float, float]
    band: tuple[float, float] | None = None
    scaling: Scaling = "none"
    clip: float | None = None
    bounds: tuple[float, float] | None = None
    measured: bool = False
    unit_known: bool = True

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "paradigm", choose("paradigm", self.paradigm, PARADIGMS))
        if not 1 <= self.n_channels <= MAX_CHANNELS:
            raise InputError(f"expected 1 to {MAX_CHANNELS} channels, got {self.n_channels}")
        if len(set(map(channel_key, self.ch_names))) < self.n_channels:
            raise InputError(f"channel names must differ, got {_some(self.ch_names, 64)}")
        if not 0 < self.sfreq <= MAX_SFREQ:
            raise InputError(f"sfreq must be above 0 and at most {MAX_SFREQ:g} Hz, got {self.sfreq:g}")
        if len(set(self.classes)) < len(self.classes):
            raise InputError(f"class names must differ, got {', '.join(self.classes)}")
        is_finite = all(map(math.isfinite, self.window))
        if not (is_finite and 0 < self.n_times <= MAX_TRIAL_VALUES / self.n_channels):
            raise InputError(
                f"window must be START,END in seconds and hold 1 to {MAX_TRIAL_VALUES // self.n_channels} "
                f"samples, got {self.window[0]:g},{self.window[1]:g}"
            )
        if self.band and not 0 < self.band[0] < self.band[1] < self.sfreq / 2:
            raise InputError(
                f"band must be LOW,HIGH between 0 and {self.sfreq / 2:g} Hz (half the rate), "
                f"got {self.band[0]:g},{self.band[1]:g}"
            )
        is_size = not isinstance(self.scaling, str) and 1e-12 < self.scaling < 1e12
        if not is_size and self.scaling not in ("running", "ems", "none"):
            raise InputError(
                f"scaling must be running, ems, none or microvolts above 0, got {self.scaling!r}"
            )
        if self.clip is not None and not 0 < self.clip < math.inf:
            raise InputError(f"clip must be above 0, or none; got {self.clip:g}")
        self.kind.frequencies(self)

    @classmethod
    def of(
        cls, paradigm: str, *, ch_names: Sequence[str], sfreq: float, classes: Sequence[str], **own: Any
    ) -> "Task":
        """A task with its paradigm's window and preprocessing, except where `own` gives others."""
        kind = PARADIGMS[choose("paradigm", paradigm, PARADIGMS)]
        usual = {name: getattr(kind, name) for name in ("window", "band", "scaling", "clip", "bounds")}
        fields = {"paradigm": kind.name, **usual, **own}
        return cls(ch_names=tuple(ch_names), sfreq=float(sfreq), classes=tuple(classes), **fields)

    def changed(self, **given: Any) -> "Task":
        """This task with a user's options: None keeps a field, and "none" clears the band or the clip."""
        try:
            return msgspec.convert(msgspec.structs.asdict(self) | _fields(given), Task)
        except msgspec.ValidationError as error:
            raise InputError(str(error)) from error

    @property
    def fixed_unit(self) -> float | None:
        """The microvolts that make one unit, or None if the scaler adapts."""
        return {"none": 1.0}.get(self.scaling) if isinstance(self.scaling, str) else self.scaling

    @property
    def kind(self) -> Paradigm:
        return PARADIGMS[self.paradigm]

    @property
    def frequencies(self) -> dict[int, float]:
        """By class index, the rate in Hz of each class that is a flickering stimulus."""
        return self.kind.frequencies(self)

    @property
    def n_channels(self) -> int:
        return len(self.ch_names)

    @property
    def n_times(self) -> int:
        return self.samples(self.window[1] - self.window[0])

    @property
    def delay(self) -> int:
        """Samples from a trial's onset to the start of its window."""
        return self.samples(self.window[0])

    def samples(self, seconds: float) -> int:
        return round(seconds * self.sfreq)

    def class_index(self, name: str) -> int:
        return self.classes.index(choose("class", str(name), self.classes))

    def describe_preprocessing(self) -> str:
        band = f"{self.band[0]:g}-{self.band[1]:g} Hz" if self.band else "no filter"
        if isinstance(self.scaling, str):
            scaling = f"{self.scaling} scaling"
        else:
            scaling = f"{self.scaling:g} µV a unit" if self.unit_known else f"divided by {self.scaling:g}"
            scaling += " (measured)" if self.measured else ""
        clip = f", clipped at {self.clip:g}" if self.clip else ""
        return f"{band}, {scaling.replace('none', 'no')}{clip}"

    def check_tap(self, tap: str, victim: "Task", *, user: str = "the model") -> None:
        """Refuse a victim whose tap carries other units than a template of this task was made for."""
        ours, theirs = self.describe_preprocessing(), victim.describe_preprocessing()
        alike = self.scaling == victim.scaling or (self.measured and victim.measured)
        if tap == "preprocessed" and not (alike and (self.band, self.clip) == (victim.band, victim.clip)):
            raise InputError(
                f"the template is added at the preprocessed tap after {ours}, but {user} expects {theirs}; "
                "craft it for this model, or with --tap raw"
            )

    def check_rate(self, sfreq: float, *, owner: str, user: str) -> None:
        """Refuse data of `owner` (such as "the recording") that `user`, made for this task, cannot take."""
        if not math.isclose(sfreq, self.sfreq):
            raise InputError(
                f"{owner} is sampled at {sfreq:g} Hz, but {user} was made for {self.sfreq:g} Hz; "
                "use files that were made from the same recording"
            )
