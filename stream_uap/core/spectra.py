"""Recognising trials in a copy that was filtered, resampled, inverted or re-referenced.

Each trial gives 64 bits: whether its log spectrum rises or falls at each of 64 frequencies, more than is usual
for its class. A filter adds the same to every trial's, and the difference of two channels has no reference.
A chain of trials whose bits agree with those of a stored chain, far beyond chance, is a copy.
"""

import base64
import math
from collections.abc import Sequence

import msgspec
import numpy as np

from stream_uap.core import archive
from stream_uap.core.recording import Recording, Run
from stream_uap.core.task import channel_key

# Stored files hold bits that were made with these numbers, so they must never change.
FREQUENCIES = np.linspace(3.0, 32.0, 66)
LONGEST_SECONDS = 2.0
PREFIX = "spectra:"

CHAIN_SECONDS = (48.0, 10.0)  # of trials that do not overlap: as many as this, and no fewer than that
CHAINS = 64
BEYOND_CHANCE = 1.8  # over the root of a chain's seconds, the correlation of its bits that makes a copy


class Spectra(msgspec.Struct, frozen=True, array_like=True):
    """Of the difference of two channels, for `seconds` from `start` after each onset."""

    channels: tuple[str, str]
    start: float
    seconds: float
    bits: bytes = b""

    @classmethod
    def of(cls, recording: Recording, runs: Sequence[Run]) -> "Spectra":
        names, (start, end) = recording.task.ch_names, recording.task.window
        pair = channel_key(names[len(names) // 3]), channel_key(names[2 * len(names) // 3])
        own = cls(pair, start, min(end - start, LONGEST_SECONDS))
        return msgspec.structs.replace(own, bits=_bits(recording, _trials(recording, runs), own).tobytes())

    def entry(self) -> str:
        return PREFIX + base64.b64encode(msgspec.msgpack.encode(self)).decode()


def stored_in(seen: Sequence[str]) -> list[Spectra]:
    packed = (base64.b64decode(one.removeprefix(PREFIX)) for one in seen if one.startswith(PREFIX))
    return [msgspec.msgpack.decode(one, type=Spectra) for one in packed]


def first_copy(recording: Recording, runs: Sequence[Run], stored: Sequence[Spectra]) -> Run | None:
    """A run with trials of these. Only so many chains are tried, so the time grows with the trials alone."""
    trials, task = _trials(recording, runs), recording.task
    joined: dict[Spectra, list[bytes]] = {}
    for one in stored:
        joined.setdefault(msgspec.structs.replace(one, bits=b""), []).append(one.bits)
    for like, packed in joined.items():
        known = np.frombuffer(b"".join(packed), "<u8")
        if len(trials) < 2 or not set(like.channels) <= set(map(channel_key, task.ch_names)):
            continue
        onsets, bits = recording.onsets[trials], _bits(recording, trials, like)
        stride = math.ceil(task.samples(like.seconds) / np.median(np.diff(onsets)))
        links = min(round(CHAIN_SECONDS[0] / like.seconds), (min(len(bits), len(known)) - 1) // stride + 1)
        if links * like.seconds < CHAIN_SECONDS[1]:
            continue
        reach = (links - 1) * stride
        for first in np.unique(np.linspace(0, len(bits) - reach - 1, CHAINS).astype(int)):
            scores = _correlations(bits[first : first + reach + 1 : stride], known, stride)
            if scores.max() > max(BEYOND_CHANCE / math.sqrt(links * like.seconds), _chance(scores, stride)):
                middle = onsets[first + reach // 2]
                return next(run for run in runs if run.start <= middle < run.stop)
    return None


def _chance(scores: np.ndarray, stride: int) -> float:
    """Far above the other places' scores. A pattern that fits in many belongs to the stimuli."""
    others = np.abs(scores[np.abs(np.arange(len(scores)) - scores.argmax()) > stride])
    return 3.5 * float(np.quantile(others, 0.95)) if len(others) else 0.0


def _correlations(chain: np.ndarray, known: np.ndarray, stride: int) -> np.ndarray:
    """With the chain of `known` that starts at each trial. A flat or missing trial has no bits, and counts 0."""
    total = np.zeros(len(known) - (len(chain) - 1) * stride, np.int16)
    for link in np.flatnonzero(chain):
        theirs = known[link * stride :][: len(total)]
        total += (32 - np.bitwise_count(theirs ^ chain[link]).view(np.int8)) * (theirs != 0)
    return total / (32 * len(chain))


def _trials(recording: Recording, runs: Sequence[Run]) -> np.ndarray:
    spans = map(recording.trials_in, runs)
    return np.concatenate([np.arange(0), *(np.arange(span.start, span.stop) for span in spans)])


def _bits(recording: Recording, trials: np.ndarray, like: Spectra) -> np.ndarray:
    task, keys = recording.task, list(map(channel_key, recording.task.ch_names))
    one, other = map(keys.index, like.channels)
    steps = np.arange(max(2, task.samples(like.seconds)))
    taper = np.hanning(len(steps) - 1)[:, None]
    waves = taper * np.exp(2j * np.pi / task.sfreq * steps[1:, None] * FREQUENCIES)
    slopes = np.empty((len(trials), 64), np.float32)
    for low in range(0, len(trials), 256):
        places = recording.onsets[trials[low : low + 256], None] + task.samples(like.start) + steps
        places = places.clip(0, len(recording.signal) - 1)
        reference = recording.signal[places, other] if one != other else 0
        windows = recording.signal[places, one].astype(float) - reference
        with np.errstate(divide="ignore", invalid="ignore"):
            levels = np.log(np.abs(np.diff(windows) @ waves))
            slopes[low : low + 256] = levels[:, 2:] - levels[:, :-2]
        archive.release(recording.signal)
    alive, labels = np.isfinite(slopes.sum(1)), recording.labels[trials]
    for label in np.unique(labels[alive]):
        slopes[labels == label] -= np.median(slopes[alive & (labels == label)], axis=0)
    return np.packbits((slopes > 0) & alive[:, None], axis=1).view("<u8")[:, 0]
