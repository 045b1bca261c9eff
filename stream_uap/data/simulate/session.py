"""A simulated recording, from its paradigm's design."""

from collections.abc import Iterable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from stream_uap.core.errors import InputError, choose, names_in
from stream_uap.core.paradigms import PARADIGMS
from stream_uap.core.recording import Recording, Run
from stream_uap.core.task import MAX_CHANNELS, Task
from stream_uap.data.simulate.design import Design
from stream_uap.data.simulate.head import Head, places_of, spread_evenly
from stream_uap.data.splits import IN_ORDER, runs_over

MICROVOLTS_A_STEP = 2.0  # coarse, so that the files deflate; the rounding stays under the electrodes' noise
RUN_SECONDS = 180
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
    """A simulated recording of `trials` trials in all: 48% train, 12% validate, 40% test.

    `subject` picks the head and `seed` the session. A channel count of one's own is spread over the scalp.
    """
    simulated = [name for name in PARADIGMS if find_spec(f"{__package__}.{name}")]
    paradigm = choose("paradigm to simulate", paradigm, simulated)
    design: Design = import_module(f"{__package__}.{paradigm}").DESIGN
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
    stretches: list[Run] = []
    runs: list[tuple[np.ndarray, ...]] = []
    start, counts = 0, np.diff(np.rint(np.multiply(_SHARES, trials))).astype(int)
    for split, count in zip(IN_ORDER, counts, strict=True):
        blocks = np.tile(design.block, (count // len(design.block) + 1, 1))
        labels = rng.permuted(blocks, axis=1).ravel()[:count]
        for own in np.array_split(labels, max(1, round(count * np.mean(design.spacing) / RUN_SECONDS))):
            signal, onsets = _run(design, task, head, rng, own)
            stretches.append(Run(f"run {len(runs) + 1}", start, start + len(signal), split))
            runs.append((signal, start + onsets, own))
            start += len(signal)
    signal, onsets, labels = map(np.concatenate, zip(*runs, strict=True))
    who = f"subject {subject}, seed {seed}"
    return recorded(task, signal, stretches, who, onsets=onsets, labels=labels, span=design.span)


def digitised(microvolts: np.ndarray) -> np.ndarray:
    return np.rint(microvolts / MICROVOLTS_A_STEP).clip(-127, 127).astype(np.int8, order="C")


def recorded(task: Task, signal: np.ndarray, runs: Iterable[Run], who: str, **trials: Any) -> Recording:
    """Of a `digitised` signal. `who` names the subject and the seed."""
    runs, source = runs_over(signal, runs), f"simulated by stream-uap ({who})"
    return Recording(task, signal, runs=runs, simulated=True, source=source, gain=MICROVOLTS_A_STEP, **trials)


def _run(
    design: Design, task: Task, head: Head, rng: np.random.Generator, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    waits = np.r_[2.0, rng.uniform(*design.spacing, len(labels) - 1)]
    onsets = np.rint(waits.cumsum() * task.sfreq).astype(np.int64)
    n = int(onsets[-1]) + task.samples((design.span or task.window)[1] + 0.2)
    return digitised(head.background(rng, n) + design.respond(head, rng, n, onsets, labels)), onsets
