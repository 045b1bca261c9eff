"""Turns what a user asks of a template into its form, its limits and its penalty, or refuses with the valid choices."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from stream_uap.attacks.injection import Form
from stream_uap.attacks.limits import Limits
from stream_uap.core.defence_names import Defences
from stream_uap.core.errors import InputError, choose, names_in
from stream_uap.core.flicker import whole_cycles
from stream_uap.core.imports import imported
from stream_uap.core.microvolts import Xi, normalised, spelt
from stream_uap.core.playback import Playback
from stream_uap.core.reactive import DEFAULT_LATENCY, check_latency, check_reactive
from stream_uap.core.schedule import Schedule
from stream_uap.core.task import Task, channel_rows
from stream_uap.core.template import TAPS, Budget, Layout

METHODS = ("tlm", "deepfool", "noise", "reactive", "query", "square", "reject")
ROTATED_PARTS = 4
QUERIES = 20_000
QUERY_RANGE = (500, 1_000_000)
# The attack paper's weights. Like its authors' code, both are means over the template.
PENALTIES: dict[str, tuple[float, Callable[[Tensor], Tensor]]] = {
    "l1": (10.0, torch.abs),
    "l2": (100.0, torch.square),
}


class Penalty(NamedTuple):
    """`of(trials, values)` is the paper's alpha * C(x, v). It is given trials only if it `needs_trials`."""

    of: Callable[[Tensor, Tensor], Tensor]
    needs_trials: bool


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of `craft`; docs/attacks.md explains each."""

    method: str | Callable[..., Any] = "tlm"
    xi: Xi = 0.2
    norm: str = "inf"
    target: str | None = None
    against: Defences = "none"
    schedule: str = "loop"
    offset: float = 0.0
    every: float | None = None
    gain_error: float = 0.0
    clock_error: float = 0.0
    missing: float = 0.0
    tap: str = "preprocessed"
    latency: float = DEFAULT_LATENCY
    size: str | tuple[int, int] | None = None
    channel_invariant: bool = False
    channels: str | Iterable[str] | None = None
    pattern: str | Iterable[float] | None = None
    band: tuple[float, float] | None = None
    labels: str = "predicted"
    try_classes: bool = True
    penalty: str | Callable[[Tensor, Tensor], Tensor] | None = None
    alpha: float | None = None
    delta: float | None = None
    steps: int | None = None
    queries: int | None = None
    batch: int = 32
    trials: int | None = None
    seed: int = 0
    speller: bool = False
    aim: str | None = None
    decoys: int | None = None
    repeats: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "xi", spelt(self.xi))
        for name in ("method", "penalty"):
            if isinstance(value := getattr(self, name), str) and ":" in value:
                object.__setattr__(self, name, imported(value))
        if not callable(self.method):
            object.__setattr__(self, "method", choose("method", self.method, [*METHODS, "MODULE:NAME"]))
        for name, choices in (("tap", TAPS), ("labels", ("predicted", "true"))):
            object.__setattr__(self, name, choose(name, getattr(self, name), choices))
        if self.channels is not None:
            object.__setattr__(self, "channels", tuple(names_in(self.channels)))
        if self.pattern is not None:
            object.__setattr__(self, "pattern", _pattern(self.pattern))
        for name, most in (("steps", 10**7), ("batch", 4096), ("trials", 10**9)):
            if getattr(self, name) is not None and not 1 <= getattr(self, name) <= most:
                raise InputError(f"{name} must be from 1 to {most}, got {getattr(self, name)}")
        if self.queries is not None and self.method != "query":
            raise InputError(f"queries is an option of the method query, not of {self.name}")
        if not QUERY_RANGE[0] <= self.query_budget <= QUERY_RANGE[1]:
            raise InputError("queries must be from {} to {}, got {}".format(*QUERY_RANGE, self.queries))
        if self.delta is not None and not 0 < self.delta <= 1:
            raise InputError(f"delta must be a rate above 0 and at most 1, got {self.delta:g}")
        if self.penalty and self.method != "tlm":
            raise InputError(f"a penalty is an option of the method tlm, not of {self.name}")
        if self.labels == "true" and self.method in ("deepfool", "noise"):
            raise InputError(f"the method {self.name} has no use for true labels")
        if self.method in ("deepfool", "reject") and self.target is not None:
            raise InputError(f"the method {self.name} is untargeted; use the method tlm for a target")
        if not self.speller and (self.aim or self.repeats or self.decoys is not None):
            raise InputError("aim, decoys and repeats are options of --speller")
        check_latency(self.latency)
        if self.method != "reactive" and self.latency != DEFAULT_LATENCY:
            raise InputError(f"latency is an option of the method reactive, not of {self.name}")
        if self.method == "reactive" and (self.band or self.size or self.pattern or self.delta):
            raise InputError(
                "band, size, pattern and delta are options of a template, not of the method reactive"
            )

    @property
    def name(self) -> str:
        method = self.method
        return method if isinstance(method, str) else getattr(method, "__name__", type(method).__name__)

    @property
    def query_budget(self) -> int:
        return QUERIES if self.queries is None else self.queries

    @property
    def batch_size(self) -> int:
        return 1 if self.method == "deepfool" else self.batch

    @property
    def settings(self) -> dict[str, Any]:
        """What a template's header keeps besides its own fields."""
        kept = (
            "seed",
            "labels",
            "try_classes",
            "alpha",
            "delta",
            "batch",
            "trials",
            "band",
            "channels",
            "pattern",
        )
        penalty = "custom" if callable(self.penalty) else self.penalty
        return {name: getattr(self, name) for name in kept} | {"penalty": penalty}


def _pattern(given: str | Iterable[float]) -> str | tuple[float, ...]:
    if isinstance(given, str) and given.strip().isalpha():
        return choose("pattern", given.strip(), ("learnt", "even"))
    try:
        weights = tuple(map(float, given.split(",") if isinstance(given, str) else given))
    except (TypeError, ValueError):
        weights = ()
    if not any(weights) or not all(map(math.isfinite, weights)):
        raise InputError(
            f"pattern must be learnt, even, or a weight for each channel such as 1,-0.5, got {given!r}"
        )
    return weights


def form_for(request: Request, task: Task, microvolts: float | None) -> Form:
    if request.tap == "raw" and microvolts is None:
        raise InputError(
            "images are not filtered or scaled, so they have no raw tap; use the tap preprocessed"
        )
    microvolts = microvolts if request.tap == "raw" else None
    schedule = Schedule(
        parts=ROTATED_PARTS if request.schedule.casefold() == "rotate" else 1,
        playback=Playback(request.gain_error, request.clock_error, request.missing),
    )
    schedule = schedule.changed(request.schedule, request.offset, request.every)
    rows, width = size_of(request.size or (task.n_channels, whole_cycles(task, request.target)), task)
    layout: Layout = "fixed" if rows == task.n_channels else "floating"
    if request.channel_invariant:
        if rows not in (1, task.n_channels):
            raise InputError(
                f"a channel-invariant template has one row for all channels; use the size 1x{width}"
            )
        rows, layout = 1, "shared"
    schedule.check(width, task, request.tap)
    if request.method == "reactive":
        if task.kind.image:
            raise InputError("a reactive jammer answers an EEG stream, and images have none")
        check_reactive(schedule, layout)
    return Form(task, rows, width * schedule.parts, layout, schedule, microvolts)


def size_of(size: str | tuple[int, int] | None, task: Task) -> tuple[int, int]:
    if size is None:
        return task.n_channels, task.n_times
    text = size if isinstance(size, str) else "x".join(map(str, size))
    match = re.fullmatch(r"\s*(\d{1,9})\s*[xX]\s*(\d{1,9})\s*", text)
    if not match or not (1 <= int(match[1]) <= task.n_channels and 1 <= int(match[2]) <= task.n_times):
        raise InputError(
            f"size must be CHANNELSxSAMPLES, with 1 to {task.n_channels} channels "
            f"and 1 to {task.n_times} samples, got {text!r}"
        )
    return int(match[1]), int(match[2])


def limits_for(request: Request, task: Task, microvolts: float | None, device: torch.device) -> Limits:
    form, channels, band = form_for(request, task, microvolts), request.channels, request.band
    rows = bins = pattern = None
    if channels is not None or request.pattern:
        if form.layout != "fixed":
            raise InputError(
                "a template with channels or a pattern cannot also move between channels or be shared by all"
            )
        rows = torch.zeros(task.n_channels, 1, device=device)
        names = task.ch_names if channels is None else names_in(channels) or ["''"]
        rows[used := channel_rows(names, task.ch_names, owner="the model")] = 1
        pattern = rows if request.pattern == "even" else None
        if isinstance(weights := request.pattern, tuple):
            if len(weights) != len(used):
                raise InputError(
                    f"pattern has {len(weights)} weights for {len(used)} channels; name theirs with --channels"
                )
            pattern = torch.zeros_like(rows)
            pattern[used, 0] = rows.new_tensor([weight / max(map(abs, weights)) for weight in weights])
    if band is not None:
        width = form.columns // form.schedule.parts
        frequencies = torch.fft.rfftfreq(width, 1 / task.sfreq, device=device)
        bins = ((frequencies >= band[0] - 1e-4) & (frequencies <= band[1] + 1e-4)).float()
        if not 0 <= band[0] < band[1] <= task.sfreq / 2 or not bins.any():
            raise InputError(
                f"band must be LOW,HIGH within 0 to {task.sfreq / 2:g} Hz and hold a multiple of "
                f"{task.sfreq / width:.3g} Hz, got {band[0]:g},{band[1]:g}"
            )
    return Limits(
        form,
        Budget(normalised(request.xi, task, lambda: microvolts), request.norm),
        rows,
        bins,
        bool(request.pattern),
        pattern,
    )


def penalty_for(
    penalty: str | Callable[[Tensor, Tensor], Tensor] | None, alpha: float | None
) -> Penalty | None:
    if alpha is not None and not 0 <= alpha < math.inf:
        raise InputError(f"alpha must be at least 0, got {alpha:g}")
    if callable(penalty):
        own, weight = penalty, 1.0 if alpha is None else alpha
        return Penalty(lambda trials, values: weight * own(trials, values).mean(), needs_trials=True)
    name = choose("penalty", penalty or "none", ["none", *PENALTIES])
    if name == "none":
        if alpha:
            raise InputError("alpha weighs a penalty; choose one of l1, l2")
        return None
    default, size = PENALTIES[name]
    return Penalty(
        lambda trials, values: (default if alpha is None else alpha) * size(values).mean(), needs_trials=False
    )
