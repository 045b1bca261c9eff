"""The causal filter with which a reactive jammer answers the EEG that it hears.

    belief[t]   = softmax(weights · log power of some rhythms, up to t - latency)
    reaction[t] = tanh(sum over k of belief_k[t] * output_k · sources[t - latency])

A source is a mix of the channels, filtered in time. Played in phase with a rhythm it adds power, and against it
it removes some; the belief, the jammer's own guess at the class, chooses which. The reaction lies within ±1 and
multiplies a template, so the template's budget holds whatever the stream does.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from stream_uap.core.errors import InputError
from stream_uap.core.schedule import Schedule
from stream_uap.core.task import Task

DEFAULT_LATENCY = 0.04
MAX_LATENCY = 10.0
# Time constants of the rhythms' power, as shares of a trial. The short one follows a new trial, the long one is surer.
MEMORIES = (0.12, 0.3)
PREFIX = "reaction."


def check_latency(latency: float) -> None:
    if not 0 <= latency <= MAX_LATENCY:
        raise InputError(f"latency must be from 0 to {MAX_LATENCY:g} seconds, got {latency:g}")


def check_reactive(schedule: Schedule, layout: str) -> None:
    if schedule.name == "epoch":
        raise InputError(
            "a reactive jammer answers the stream, but the schedule epoch adds to trials that are cut"
        )
    if schedule.playback.clock_error:
        raise InputError("a reactive jammer keeps time by the stream, so it has no clock_error")
    if layout != "fixed":
        raise InputError("a reactive jammer cannot move between channels or be shared by all; use --channels")


def latency_samples(latency: float, task: Task) -> int:
    """Rounded up, so that the jammer is never quicker than it says."""
    return math.ceil(round(latency * task.sfreq, 6))


@dataclass(frozen=True, eq=False)
class Reaction:
    """
    latency: seconds from a sample to the first output that depends on it.
    mixing, taps: (sources, channels) and (sources, lags).
    output: (beliefs, sources + 1, channels); the last source is the constant 1.
    rhythm_mixing, rhythm_taps: the same for the rhythms that the belief rests on. There may be none.
    weights: (memories * rhythms + 1, beliefs); the last row is the bias.
    """

    latency: float
    mixing: np.ndarray
    taps: np.ndarray
    output: np.ndarray
    rhythm_mixing: np.ndarray
    rhythm_taps: np.ndarray
    weights: np.ndarray

    def check(self, n_channels: int) -> None:
        check_latency(self.latency)
        sources, rhythms, beliefs = len(self.taps), len(self.rhythm_taps), len(self.output)
        shapes = (
            (self.mixing, (sources, n_channels)),
            (self.taps, (sources, max(1, self.taps.shape[-1]))),
            (self.output, (max(1, beliefs), sources + 1, n_channels)),
            (self.rhythm_mixing, (rhythms, n_channels)),
            (self.rhythm_taps, (rhythms, max(1, self.rhythm_taps.shape[-1]))),
            (self.weights, (len(MEMORIES) * rhythms + 1, beliefs)),
        )
        if not all(array.shape == shape and np.isfinite(array).all() for array, shape in shapes):
            raise InputError(f"a reactive jammer's filters must be finite and fit {n_channels} channels")

    def arrays(self) -> dict[str, np.ndarray]:
        """As a template's file holds it."""
        return {PREFIX + field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}


def stored_reaction(arrays: Mapping[str, np.ndarray]) -> Reaction | None:
    if PREFIX + "latency" not in arrays:
        return None
    latency, *filters = (arrays[PREFIX + field.name].astype(float) for field in fields(Reaction))
    return Reaction(float(latency), *filters)
