"""The causal filters with which a reactive jammer answers the EEG that it hears.

A reaction lies within ±1 and multiplies a template, so the template's budget holds whatever the stream does.
Its belief is the jammer's own guess at the class, and a source is a mix of the channels.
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
MOST_BLOCKS = 50  # of a trial, whose means a locked reaction hears
STATES = 9  # what a speller's policy knows of a line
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
class Reacting:
    """What both kinds share. latency: seconds from a sample to the first output that depends on it."""

    latency: float

    def shapes(self, n_channels: int, width: int) -> dict[str, tuple[int, ...]]:
        raise NotImplementedError

    def check(self, n_channels: int, width: int) -> None:
        """Refuse filters that do not fit a template of this size."""
        check_latency(self.latency)
        for name, shape in self.shapes(n_channels, width).items():
            if getattr(self, name).shape != shape or not np.isfinite(getattr(self, name)).all():
                raise InputError(f"a reactive jammer's filters must be finite and fit {n_channels} channels")

    def arrays(self) -> dict[str, np.ndarray]:
        """As a template's file holds it."""
        return {PREFIX + field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}


@dataclass(frozen=True, eq=False)
class Reaction(Reacting):
    """It hears no onset. In phase with a rhythm it adds power, and against it it removes some; the belief chooses.

        belief[t]   = softmax(weights · log power of some rhythms, up to t - latency)
        reaction[t] = tanh(sum over k of belief_k[t] * output_k · filtered sources[t - latency])

    mixing, taps: (sources, channels) and (sources, lags).
    output: (beliefs, sources + 1, channels); the last source is the constant 1.
    rhythm_mixing, rhythm_taps: the same for the rhythms that the belief rests on. There may be none.
    weights: (memories * rhythms + 1, beliefs); the last row is the bias.
    """

    mixing: np.ndarray
    taps: np.ndarray
    output: np.ndarray
    rhythm_mixing: np.ndarray
    rhythm_taps: np.ndarray
    weights: np.ndarray

    def shapes(self, n_channels: int, width: int) -> dict[str, tuple[int, ...]]:
        sources, rhythms, beliefs = len(self.taps), len(self.rhythm_taps), len(self.output)
        return {
            "mixing": (sources, n_channels),
            "taps": (sources, max(1, self.taps.shape[-1])),
            "output": (max(1, beliefs), sources + 1, n_channels),
            "rhythm_mixing": (rhythms, n_channels),
            "rhythm_taps": (rhythms, max(1, self.rhythm_taps.shape[-1])),
            "weights": (len(MEMORIES) * rhythms + 1, beliefs),
        }


@dataclass(frozen=True, eq=False)
class LockedReaction(Reacting):
    """It reads an evoked wave from the start of each copy. At column c, by when it has heard h blocks:

        belief   = softmax(weights[h] · the sources' mean in each of those blocks + bias[h])
        reaction = tanh(sum over k of belief_k * waveforms[k, :, c])

    mixing: (sources, channels).
    weights, bias: (blocks + 1, beliefs, sources, blocks) and (blocks + 1, beliefs).
    waveforms: (beliefs, channels, columns).
    """

    mixing: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    waveforms: np.ndarray

    def shapes(self, n_channels: int, width: int) -> dict[str, tuple[int, ...]]:
        sources, beliefs, blocks = len(self.mixing), max(1, len(self.waveforms)), width // block_of(width)
        return {
            "mixing": (sources, n_channels),
            "weights": (blocks + 1, beliefs, sources, blocks),
            "bias": (blocks + 1, beliefs),
            "waveforms": (beliefs, n_channels, width),
        }


@dataclass(frozen=True, eq=False)
class Steering(Reacting):
    """It hears a speller's codes, and steers the witness's scores over `rounds`, as `speller.steering` tells.

    waves, felt, filters: (2, channels, times), keen and wary: what it plays, the weight of its reaction in the
        scores, and that of the EEG, to which `offsets` are added.
    ear, bias: (blocks, channels, blocks) and (blocks,), for the log-odds of a response after each block of a flash.
    table: (other or wanted line, 6). hidden, output: the network that corrects it.
    """

    rounds: np.ndarray
    waves: np.ndarray
    felt: np.ndarray
    filters: np.ndarray
    offsets: np.ndarray
    ear: np.ndarray
    bias: np.ndarray
    table: np.ndarray
    hidden: np.ndarray
    output: np.ndarray

    def shapes(self, n_channels: int, width: int) -> dict[str, tuple[int, ...]]:
        blocks, units = min(max(1, self.bias.size), width), self.hidden.size // STATES
        return dict.fromkeys(("waves", "felt", "filters"), (2, n_channels, width)) | {
            "rounds": (),
            "offsets": (2,),
            "ear": (blocks, n_channels, blocks),
            "bias": (blocks,),
            "table": (2, 6),
            "hidden": (STATES, units),
            "output": (2, STATES + units, 6),
        }


def block_of(width: int) -> int:
    return math.ceil(width / MOST_BLOCKS)


def blocks_heard(columns: np.ndarray, delay: int, block: int) -> np.ndarray:
    return (columns + 1 - delay).clip(0) // block


def stored_reaction(arrays: Mapping[str, np.ndarray]) -> Reaction | LockedReaction | Steering | None:
    if PREFIX + "latency" not in arrays:
        return None
    kind: type[Reaction | LockedReaction | Steering] = Steering if PREFIX + "table" in arrays else Reaction
    if PREFIX + "waveforms" in arrays:
        kind = LockedReaction
    latency, *filters = (arrays[PREFIX + field.name].astype(float) for field in fields(kind))
    return kind(float(latency), *filters)
