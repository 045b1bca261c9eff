"""Simulated EEG for demos and tests. It is tuned to be as hard as real EEG, and is no evidence about it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from stream_uap.core.errors import InputError, choose, names_in
from stream_uap.core.recording import Recording
from stream_uap.core.task import MAX_CHANNELS, Task
from stream_uap.data.simulate.head import Head, Place, places_of, spread_evenly
from stream_uap.data.splits import IN_ORDER, Stretch, runs_over

IV_2A_CHANNELS = "Fz,FC3,FC1,FCz,FC2,FC4,C5,C3,C1,Cz,C2,C4,C6,CP3,CP1,CPz,CP2,CP4,P1,Pz,P2,POz"
MICROVOLTS_A_STEP = 2.0  # coarse, so that the files deflate; the rounding stays under the electrodes' noise
RUN_SECONDS = 180
IMAGERY_SECONDS = 3.5

# The share of each motor area's rhythm that imagining left hand, right hand, feet or tongue suppresses.
_SUPPRESSION: dict[Place, tuple[float, ...]] = {
    (-2, 0): (0.15, 0.6, -0.1, -0.1),
    (2, 0): (0.6, 0.15, -0.1, -0.1),
    (0, -0.2): (0.0, 0.0, 0.6, -0.15),
    (-3.3, 0.4): (0.0, 0.1, 0.0, 0.45),
    (3.3, 0.4): (0.1, 0.0, 0.0, 0.45),
}


class _Wave(NamedTuple):
    """One component of an evoked response; `microvolts` holds its peak for each class."""

    place: Place
    latency: float
    seconds: float
    microvolts: tuple[float, ...]


Response = Callable[[Head, np.random.Generator, int, np.ndarray, np.ndarray], np.ndarray]


def _imagery(
    head: Head, rng: np.random.Generator, n: int, onsets: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Mu and beta rhythms over the motor areas, suppressed as far as the person's effort goes."""
    during = onsets[:, None] + np.arange(round(0.3 * head.sfreq), round(IMAGERY_SECONDS * head.sfreq))
    effort = rng.beta(2.6, 1, len(onsets))
    rhythms = []
    for depths in _SUPPRESSION.values():
        level = np.ones(n, np.float32)
        level[during] = 1 - (effort * np.array(depths)[labels])[:, None]
        rhythm = 7 * head.rhythm(rng, n, 11, 1.2) + 4 * head.rhythm(rng, n, 22, 3)
        rhythms.append(rhythm * uniform_filter1d(level, round(0.3 * head.sfreq)))
    return np.column_stack(rhythms) @ np.array([head.field(place, 1.5) for place in _SUPPRESSION])


def _evoked(*waves: _Wave) -> Response:
    def respond(
        head: Head, rng: np.random.Generator, n: int, onsets: np.ndarray, labels: np.ndarray
    ) -> np.ndarray:
        attention = rng.gamma(5, 1 / 5, len(onsets))
        courses = []
        for wave in waves:
            latencies = wave.latency / head.pace * rng.normal(1, 0.08, len(onsets))
            peaks = onsets + np.rint(latencies * head.sfreq).astype(int)
            courses.append(head.waves(n, peaks, attention * np.array(wave.microvolts)[labels], wave.seconds))
        return np.column_stack(courses) @ np.array([head.field(wave.place, 3) for wave in waves])

    return respond


class _Design(NamedTuple):
    """spacing: the least and most seconds between onsets. block: the labels that are shuffled together."""

    channels: str
    classes: tuple[str, ...]
    block: tuple[int, ...]
    spacing: tuple[float, float]
    trials: int
    respond: Response
    span: tuple[float, float] | None = None


_DESIGNS = {
    "mi": _Design(
        channels=IV_2A_CHANNELS,
        classes=("left", "right", "feet", "tongue"),
        block=(0, 1, 2, 3),
        spacing=(3.7, 4.5),
        trials=520,
        respond=_imagery,
        span=(0.5, IMAGERY_SECONDS),
    ),
    "p300": _Design(
        channels="Fz,C3,Cz,C4,Pz,PO7,Oz,PO8",
        classes=("target", "other"),
        block=(0, 1, 1, 1, 1, 1),
        spacing=(0.2, 0.3),
        trials=2700,
        respond=_evoked(
            _Wave((0, -3.5), 0.11, 0.02, (3, 3)),
            _Wave((0, -3.5), 0.2, 0.03, (-10, -2)),
            _Wave((0, -1.3), 0.36, 0.06, (14, 0)),
        ),
    ),
    "ern": _Design(
        channels="Fz,FC1,FCz,FC2,C3,Cz,C4,Pz",
        classes=("error", "correct"),
        block=(0, 0, 1, 1, 1, 1, 1),
        spacing=(1.4, 1.8),
        trials=700,
        respond=_evoked(
            _Wave((0, -3), 0.17, 0.03, (-5, -5)),
            _Wave((0, 1), 0.28, 0.035, (-14, -2)),
            _Wave((0, -0.3), 0.43, 0.06, (15, 4)),
        ),
    ),
}
# The test split is larger than an import's, because a demo plays it.
_SHARES = (0.0, 0.48, 0.6, 1.0)


def simulate(
    paradigm: str,
    *,
    seed: int = 0,
    n_channels: int | None = None,
    sfreq: float | None = None,
    trials: int | None = None,
    subject: int = 0,
) -> Recording:
    """A simulated mi, p300 or ern recording of `trials` trials in all: 48% train, 12% validate, 40% test.

    `subject` picks the head and `seed` the session. A channel count of one's own is spread over the scalp.
    """
    paradigm = choose("paradigm to simulate", paradigm, _DESIGNS)
    design = _DESIGNS[paradigm]
    names = names_in(design.channels)
    electrodes = places_of(names)
    if n_channels is not None and n_channels != len(names):
        if not 1 <= n_channels <= MAX_CHANNELS:
            raise InputError(f"expected 1 to {MAX_CHANNELS} channels, got {n_channels}")
        names, electrodes = [f"E{row + 1}" for row in range(n_channels)], spread_evenly(n_channels)
    task = Task.of(paradigm, ch_names=names, sfreq=128 if sfreq is None else sfreq, classes=design.classes)
    trials = design.trials if trials is None else trials
    if trials < 8:
        raise InputError(f"expected at least 8 trials, so that no split is empty, got {trials}")

    head, rng = Head.of(subject, electrodes, task.sfreq), np.random.default_rng((seed, subject, 1))
    stretches: list[Stretch] = []
    runs: list[tuple[np.ndarray, ...]] = []
    start = 0
    for split, count in zip(
        IN_ORDER, np.diff(np.rint(np.multiply(_SHARES, trials))).astype(int), strict=True
    ):
        blocks = np.tile(design.block, (count // len(design.block) + 1, 1))
        labels = rng.permuted(blocks, axis=1).ravel()[:count]
        for own in np.array_split(labels, max(1, round(count * np.mean(design.spacing) / RUN_SECONDS))):
            signal, onsets = _run(design, task, head, rng, own)
            stretches.append(Stretch(f"run {len(runs) + 1}", start, start + len(signal), split))
            runs.append((signal, start + onsets, own))
            start += len(signal)
    signal, onsets, labels = map(np.concatenate, zip(*runs, strict=True))
    return Recording(
        task,
        signal,
        onsets,
        labels,
        runs_over(signal, stretches),
        simulated=True,
        source=f"simulated by stream-uap (subject {subject}, seed {seed})",
        gain=MICROVOLTS_A_STEP,
        span=design.span,
    )


def _run(
    design: _Design, task: Task, head: Head, rng: np.random.Generator, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    waits = np.r_[2.0, rng.uniform(*design.spacing, len(labels) - 1)]
    onsets = np.rint(waits.cumsum() * task.sfreq).astype(np.int64)
    n = int(onsets[-1]) + task.samples((design.span or task.window)[1] + 0.2)
    eeg = head.background(rng, n) + design.respond(head, rng, n, onsets, labels)
    return np.rint(eeg / MICROVOLTS_A_STEP).clip(-127, 127).astype(np.int8, order="C"), onsets
