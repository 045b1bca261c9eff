"""The causal filter with which a reactive jammer answers the EEG that it hears.

    belief[t]   = softmax(weights · log power of some rhythms, up to t - latency)
    reaction[t] = tanh(sum over k of belief_k[t] * output_k · sources[t - latency])

A source is a mix of the channels, filtered in time. Played in phase with a rhythm it adds power, and against it
it removes some; the belief, the jammer's own guess at the class, chooses which. The reaction lies within ±1 and
multiplies a template, so the template's budget holds whatever the stream does.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from scipy.special import softmax

from stream_uap.core.chunk import Chunk
from stream_uap.core.errors import InputError
from stream_uap.core.preprocess import Preprocessor
from stream_uap.core.schedule import Schedule
from stream_uap.core.task import Task, channel_rows

DEFAULT_LATENCY = 0.04
MAX_LATENCY = 10.0
# Time constants of the rhythms' power, as shares of a trial. The short one follows a new trial, the long one is surer.
MEMORIES = (0.12, 0.3)
SILENCE = 1e-12  # keeps the log of a flat channel finite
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


class SourceFilter:
    """(samples, channels) in and (samples, sources) out. Before its first sample the stream was silent."""

    def __init__(self, mixing: np.ndarray, taps: np.ndarray) -> None:
        self._mixing, self._taps = mixing.astype(float), np.ascontiguousarray(taps[:, ::-1], float)
        self._past = np.zeros((len(taps), taps.shape[1] - 1))

    def push(self, samples: np.ndarray) -> np.ndarray:
        mixed = np.hstack((self._past, self._mixing @ samples.T))
        self._past = mixed[:, len(samples) :]
        return np.einsum("stk,sk->ts", sliding_window_view(mixed, self._taps.shape[1], axis=1), self._taps)


class RhythmMeter:
    """(samples, channels) in and (samples, memories * rhythms) out: the log of each one's recent power."""

    def __init__(self, mixing: np.ndarray, taps: np.ndarray, task: Task) -> None:
        self._rhythms, self._states = SourceFilter(mixing, taps), np.zeros((len(MEMORIES), 1, len(taps)))
        self._rates = [1 / max(1, memory * task.n_times) for memory in MEMORIES]

    def push(self, samples: np.ndarray) -> np.ndarray:
        squares, powers = np.square(self._rhythms.push(samples)), []
        for rate, state in zip(self._rates, self._states, strict=True):
            power, state[:] = lfilter([rate], [1, rate - 1], squares, axis=0, zi=state)
            powers.append(power)
        return np.log(np.hstack(powers) + SILENCE)


def beliefs_from(log_powers: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return softmax(log_powers @ weights[:-1] + weights[-1], axis=1)


class Reactor:
    """Takes the clean raw stream, whose channels are `ch_names`, and gives the reaction: float32 (samples, channels).

    It reads neither onsets nor labels, and hears a damaged sample as silence.
    """

    def __init__(self, reaction: Reaction, task: Task, ch_names: Sequence[str]) -> None:
        self._rows = channel_rows(task.ch_names, ch_names, owner="the stream")
        self.reaction, self._preprocessor = reaction, Preprocessor(task)
        self._sources = SourceFilter(reaction.mixing, reaction.taps)
        self._meter = RhythmMeter(reaction.rhythm_mixing, reaction.rhythm_taps, task)
        self._on_the_way = np.zeros((latency_samples(reaction.latency, task), task.n_channels))

    def push(self, chunk: Chunk) -> np.ndarray:
        reaction = np.zeros(chunk.data.shape, np.float32)
        if not (count := len(reaction)):
            return reaction
        data = self._preprocessor.push(chunk.holding(chunk.data[:, self._rows])).data
        queue = np.vstack((self._on_the_way, np.where(np.isfinite(data), data, 0)))
        heard, self._on_the_way = queue[:count], queue[count:]
        output, beliefs = self.reaction.output, beliefs_from(self._meter.push(heard), self.reaction.weights)
        drives = self._sources.push(heard) @ output[:, :-1] + output[:, -1:]
        reaction[:, self._rows] = np.tanh(np.einsum("tk,ktc->tc", beliefs, drives))
        return reaction
