"""Recognising trials in a copy that was filtered, resampled, inverted or re-referenced, by bits of their spectra.

Of two channels, a trial gives 64 bits: whether the log spectrum of their difference rises or falls at each of 64
frequencies, more than is usual for its class. A filter adds the same to every trial's. That is too little to know
one trial by, so a copy is a chain of trials whose bits agree with those of a stored chain, far beyond chance.

Three channels are, at one frequency, a triangle in the complex plane. A reference shifts it and a filter turns and
scales it, but its shape stays. Each gives 128 bits: which way round it runs, and whether the ratio of two sides
rises. They tell a single trial, in any order.
"""

import base64
import math
from collections.abc import Iterator, Sequence
from statistics import NormalDist

import msgspec
import numpy as np

from stream_uap.core import archive
from stream_uap.core.recording import Recording, Run
from stream_uap.core.task import channel_key

# Stored files hold bits that were made with these numbers, so they must never change.
FREQUENCIES = np.linspace(3.0, 32.0, 66)
LONGEST_SECONDS = 2.0
PREFIX, TRIANGLES_PREFIX = "spectra:", "triangles:"

CHAIN_SECONDS = (48.0, 10.0)  # of trials that do not overlap: as many as this, and no fewer than that
CHAINS = 64
BEYOND_CHANCE = 1.8  # over the root of a chain's seconds, the correlation of its bits that makes a copy

CORNERS = 5  # channels, of which each three in a row make a triangle
LEAST_KNOWN = 8  # trials, to tell what chance gives
MOST_PAIRS = 2**24
FALSE_ALARMS = 1e-5  # of a search, if unrelated trials scored normally; their tails are lighter
BLOCK_TRIALS = 64


class Spectra(msgspec.Struct, frozen=True, array_like=True):
    """Of a pair of channels, or of the triangles of more, for `seconds` from `start` after each onset."""

    channels: tuple[str, ...]
    start: float
    seconds: float
    bits: bytes = b""

    def entry(self) -> str:
        prefix = PREFIX if len(self.channels) == 2 else TRIANGLES_PREFIX
        return prefix + base64.b64encode(msgspec.msgpack.encode(self)).decode()


def of(recording: Recording, runs: Sequence[Run]) -> list[Spectra]:
    keys, (start, end) = list(map(channel_key, recording.task.ch_names)), recording.task.window
    corners = [keys[row] for row in np.linspace(0, len(keys) - 1, min(len(keys), CORNERS)).astype(int)]
    pair, found = [keys[len(keys) // 3], keys[2 * len(keys) // 3]], []
    for channels in (corners, pair) if len(corners) > 2 else (pair,):
        like = Spectra(tuple(channels), start, min(end - start, LONGEST_SECONDS))
        bits = (_slopes if channels is pair else _triangles)(recording, _trials(recording, runs), like)
        found.append(msgspec.structs.replace(like, bits=bits.tobytes()))
    return found


def stored_in(seen: Sequence[str]) -> list[Spectra]:
    packed = (one.partition(":")[2] for one in seen if one.startswith((PREFIX, TRIANGLES_PREFIX)))
    return [msgspec.msgpack.decode(base64.b64decode(one), type=Spectra) for one in packed]


def first_copy(recording: Recording, runs: Sequence[Run], stored: Sequence[Spectra]) -> Run | None:
    """A run with trials of these."""
    trials, keys = _trials(recording, runs), set(map(channel_key, recording.task.ch_names))
    joined: dict[Spectra, list[bytes]] = {}
    for one in stored:
        if len(trials) and set(one.channels) <= keys:
            joined.setdefault(msgspec.structs.replace(one, bits=b""), []).append(one.bits)
    for like, packed in joined.items():
        search = _in_a_chain if len(like.channels) == 2 else _alone
        if (trial := search(recording, trials, like, np.frombuffer(b"".join(packed), "<u8"))) is not None:
            return next(run for run in runs if run.start <= recording.onsets[trial] < run.stop)
    return None


def _alone(recording: Recording, trials: np.ndarray, like: Spectra, known: np.ndarray) -> int | None:
    """A trial that fits one known trial far better than the rest. What fits many belongs to the stimuli."""
    known = known.reshape(-1, 2 * (len(like.channels) - 2))
    if len(known := known[known.any(1)]) < LEAST_KNOWN:
        return None
    trials = trials[:: math.ceil(len(trials) * len(known) / MOST_PAIRS)]
    bits, theirs = _triangles(recording, trials, like), _centred(known).T
    best, squares = np.empty((2, len(trials)))
    for low in range(0, len(trials), BLOCK_TRIALS):
        scores = _centred(bits[block := slice(low, low + BLOCK_TRIALS)]) @ theirs
        best[block], squares[block] = scores.max(1), np.square(scores).sum(1)
    variances = (squares - best**2) / (len(known) - 1)
    # No less than the usual trial's, nor than that of independent bits.
    spreads = np.sqrt(variances.clip(max(np.median(variances), len(theirs) / 16)))
    copies = trials[best > -NormalDist().inv_cdf(FALSE_ALARMS / len(trials) / len(known)) * spreads]
    return int(copies[0]) if len(copies) else None


def _centred(words: np.ndarray) -> np.ndarray:
    """Each trial's bits as a vector. A word whose bits are all alike, as a flat trial's, counts for nothing."""
    bits = np.unpackbits(words[..., None].view(np.uint8), axis=2).astype(np.float32)
    return (bits - bits.mean(2, keepdims=True)).reshape(len(words), -1)


def _in_a_chain(recording: Recording, trials: np.ndarray, like: Spectra, known: np.ndarray) -> int | None:
    """A trial in the middle of a copy. Only so many chains are tried, so the time grows with the trials alone."""
    if len(trials) < 2:
        return None
    bits = _slopes(recording, trials, like)
    stride = math.ceil(recording.task.samples(like.seconds) / np.median(np.diff(recording.onsets[trials])))
    links = min(round(CHAIN_SECONDS[0] / like.seconds), (min(len(bits), len(known)) - 1) // stride + 1)
    if links * like.seconds < CHAIN_SECONDS[1]:
        return None
    reach = (links - 1) * stride
    for first in np.unique(np.linspace(0, len(bits) - reach - 1, CHAINS).astype(int)):
        scores = _correlations(bits[first : first + reach + 1 : stride], known, stride)
        if scores.max() > max(BEYOND_CHANCE / math.sqrt(links * like.seconds), _chance(scores, stride)):
            return int(trials[first + reach // 2])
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


def _sides(recording: Recording, trials: np.ndarray, like: Spectra) -> Iterator[tuple[slice, np.ndarray]]:
    """Block by block, the spectra (trials, sides, frequencies) of each channel less the next."""
    task, keys = recording.task, list(map(channel_key, recording.task.ch_names))
    rows = np.array(list(map(keys.index, dict.fromkeys(like.channels))))
    steps = np.arange(max(2, task.samples(like.seconds)))
    taper = np.hanning(len(steps) - 1)[:, None]
    waves = (taper * np.exp(2j * np.pi / task.sfreq * steps[1:, None] * FREQUENCIES)).view(float)
    for low in range(0, len(trials), BLOCK_TRIALS):
        block = slice(low, low + BLOCK_TRIALS)
        places = recording.onsets[trials[block], None, None] + task.samples(like.start) + steps
        windows = recording.signal[places.clip(0, len(recording.signal) - 1), rows[:, None]].astype(float)
        with np.errstate(invalid="ignore"):
            sides = np.diff(np.diff(windows, axis=1) if len(rows) > 1 else windows)
            found = (sides.reshape(-1, len(waves)) @ waves).view(complex).reshape(*sides.shape[:2], -1)
        archive.release(recording.signal)
        yield block, found


def _rises(spectra: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        levels = np.log(np.abs(spectra))
        return levels[..., 2:] - levels[..., :-2]


def _slopes(recording: Recording, trials: np.ndarray, like: Spectra) -> np.ndarray:
    slopes = np.empty((len(trials), 64), np.float32)
    for block, sides in _sides(recording, trials, like):
        slopes[block] = _rises(sides[:, 0])
    alive, labels = np.isfinite(slopes.sum(1)), recording.labels[trials]
    for label in np.unique(labels[alive]):
        slopes[labels == label] -= np.median(slopes[alive & (labels == label)], axis=0)
    return np.packbits((slopes > 0) & alive[:, None], axis=1).view("<u8")[:, 0]


def _triangles(recording: Recording, trials: np.ndarray, like: Spectra) -> np.ndarray:
    bits = np.empty((len(trials), 2 * (len(like.channels) - 2), 8), np.uint8)
    for block, sides in _sides(recording, trials, like):
        with np.errstate(divide="ignore", invalid="ignore"):
            shapes = sides[:, 1:] / sides[:, :-1]
        bits[block] = np.packbits(np.hstack((shapes.imag[..., 1:-1], _rises(shapes))) > 0, axis=2)
    return bits.view("<u8")[..., 0]
