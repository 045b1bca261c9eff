"""Turns what a user asks of a template into its form, its limits and its penalty, or refuses with the valid choices."""

import math
import re
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from stream_uap.attacks.injection import Form
from stream_uap.attacks.limits import Limits
from stream_uap.attacks.tlm import Penalty
from stream_uap.core.errors import InputError, choose, names_in
from stream_uap.core.schedule import Schedule
from stream_uap.core.task import Task, channel_rows
from stream_uap.core.template import Budget, Layout

# The attack paper's weights. Like its authors' code, both are means over the template.
PENALTIES: dict[str, tuple[float, Callable[[Tensor], Tensor]]] = {
    "l1": (10.0, torch.abs),
    "l2": (100.0, torch.square),
}


def form_for(
    task: Task,
    schedule: Schedule,
    *,
    size: str | tuple[int, int] | None,
    channel_invariant: bool,
    microvolts: float | None,
) -> Form:
    rows, width = size_of(size, task)
    layout: Layout = "fixed" if rows == task.n_channels else "floating"
    if channel_invariant:
        if rows not in (1, task.n_channels):
            raise InputError(
                f"a channel-invariant template has one row for all channels; use the size 1x{width}"
            )
        rows, layout = 1, "shared"
    if schedule.name == "epoch" and microvolts:
        raise InputError(
            "the schedule epoch adds to trials that are already filtered; use locked for the raw tap"
        )
    schedule.check(width, task)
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


def limits_for(
    form: Form,
    budget: Budget,
    *,
    channels: str | Iterable[str] | None,
    band: tuple[float, float] | None,
    device: torch.device,
) -> Limits:
    task, rows, bins = form.task, None, None
    if channels is not None:
        if form.layout != "fixed":
            raise InputError(
                "a template on chosen channels cannot also move between channels or be shared by all"
            )
        rows = torch.zeros(task.n_channels, 1, device=device)
        rows[channel_rows(names_in(channels) or ["''"], task.ch_names, owner="the model")] = 1
    if band is not None:
        width = form.columns // form.schedule.parts
        frequencies = torch.fft.rfftfreq(width, 1 / task.sfreq, device=device)
        bins = ((frequencies >= band[0] - 1e-4) & (frequencies <= band[1] + 1e-4)).float()
        if not 0 <= band[0] < band[1] <= task.sfreq / 2 or not bins.any():
            raise InputError(
                f"band must be LOW,HIGH within 0 to {task.sfreq / 2:g} Hz and hold a multiple of "
                f"{task.sfreq / width:.3g} Hz, got {band[0]:g},{band[1]:g}"
            )
    return Limits(form, budget, rows, bins)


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
