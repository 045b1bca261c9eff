"""Plays a reaction on a stream. It stands apart so that opening a template does not import SciPy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from scipy.special import softmax

from stream_uap.core.chunk import Chunk
from stream_uap.core.ear import Ear
from stream_uap.core.reactive import (
    MEMORIES,
    LockedReaction,
    Reaction,
    block_of,
    blocks_heard,
    latency_samples,
)
from stream_uap.core.task import Task

SILENCE = 1e-12  # keeps the log of a flat channel finite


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


class Answer:
    """A `Reaction`: from the samples that have just been heard to the drive, both (samples, channels)."""

    def __init__(self, reaction: Reaction, task: Task) -> None:
        self._reaction, self._sources = reaction, SourceFilter(reaction.mixing, reaction.taps)
        self._meter = RhythmMeter(reaction.rhythm_mixing, reaction.rhythm_taps, task)

    def push(self, heard: np.ndarray, columns: np.ndarray) -> np.ndarray:
        output, beliefs = self._reaction.output, beliefs_from(self._meter.push(heard), self._reaction.weights)
        drives = self._sources.push(heard) @ output[:, :-1] + output[:, -1:]
        return np.einsum("tk,ktc->tc", beliefs, drives)


class LockedAnswer:
    """The same for a `LockedReaction`."""

    def __init__(self, reaction: LockedReaction, task: Task) -> None:
        self._reaction, self._delay = reaction, latency_samples(reaction.latency, task)
        width, self._blocks = reaction.waveforms.shape[2], reaction.weights.shape[3]
        self._block, self._past = block_of(width), np.zeros((width, len(reaction.mixing)))
        # Whatever a file's weights say, a block that is still to come has none.
        self._weights = reaction.weights * np.tri(self._blocks + 1, self._blocks, -1)[:, None, None]

    def push(self, heard: np.ndarray, columns: np.ndarray) -> np.ndarray:
        reaction, width, drive = self._reaction, len(self._past), np.zeros_like(heard)
        sources = np.vstack((self._past, heard @ reaction.mixing.T))
        self._past, playing = sources[-width:], np.flatnonzero(columns >= 0)
        # Where `sources` has each copy's first sample.
        starts = width + self._delay + playing - columns[playing]
        for start in np.unique(starts):
            own, trial = playing[starts == start], np.zeros((self._blocks, self._block, sources.shape[1]))
            so_far = sources[start : start + self._blocks * self._block]
            trial.reshape(-1, sources.shape[1])[: len(so_far)] = so_far
            beliefs = softmax(np.tensordot(self._weights, trial.mean(1).T, 2) + reaction.bias, axis=1)
            moments = blocks_heard(columns[own], self._delay, self._block)
            drive[own] = np.einsum("tk,kct->tc", beliefs[moments], reaction.waveforms[..., columns[own]])
        return drive


class Reactor:
    """Takes the clean raw stream, and gives the reaction: float32 (samples, channels). It reads no cue."""

    def __init__(self, reaction: Reaction | LockedReaction, ear: Ear) -> None:
        self._ear, task = ear, ear.task
        self._answer = (
            Answer(reaction, task) if isinstance(reaction, Reaction) else LockedAnswer(reaction, task)
        )
        self._on_the_way = np.zeros((latency_samples(reaction.latency, task), task.n_channels))

    def push(self, chunk: Chunk, columns: np.ndarray) -> np.ndarray:
        """`columns` are those of the template that each sample gets, and -1 in silence."""
        queue = np.vstack((self._on_the_way, self._ear.samples(chunk)))
        heard, self._on_the_way = queue[: len(columns)], queue[len(columns) :]
        return np.tanh(self._answer.push(heard, columns)).astype(np.float32)
