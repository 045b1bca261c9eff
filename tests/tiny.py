"""Small recordings and stream helpers for the tests."""

import numpy as np
from hypothesis import strategies as st

from stream_uap.core import archive
from stream_uap.core.chunk import Chunk, Cue
from stream_uap.core.recording import Recording, Run
from stream_uap.core.task import Task

TASK = Task.of(
    "mi", ch_names=["C3", "Cz", "C4", "Pz"], sfreq=100, classes=["left", "right"], window=(0.1, 0.9)
)
cuts = st.lists(st.integers(1, 400), min_size=1, max_size=12)


def recording(task=TASK, seed=0, per_run=40, spacing=1.3):
    """Four runs of noise in which each class brings a 10 Hz rhythm to its own channel."""
    rng, step = np.random.default_rng(seed), task.samples(spacing)
    length = step * (per_run + 2)
    signal = rng.normal(0, 10, (4 * length, task.n_channels)).astype(np.float32)
    onsets = np.concatenate([run * length + step * np.arange(1, per_run + 1) for run in range(4)])
    onsets += rng.integers(step // 8, size=len(onsets))
    labels = np.concatenate([rng.permutation(np.arange(per_run) % len(task.classes)) for _ in range(4)])
    time = np.arange(task.delay + task.n_times)
    for onset, label in zip(onsets, labels, strict=True):
        signal[onset + time, label] += 9 * np.sin(2 * np.pi * 10 * time / task.sfreq + rng.uniform(0, 7))
    runs = tuple(
        Run(
            f"run{n}",
            n * length,
            (n + 1) * length,
            split,
            archive.digest(signal[n * length : (n + 1) * length]),
        )
        for n, split in enumerate(("train", "train", "validation", "test"))
    )
    return Recording(task, signal, onsets, labels, runs, simulated=True)


def chunked(data, sizes, onsets=(), start=0):
    """One run cut into chunks of these sizes, over and over."""
    cues, turn = [Cue(number, onset, 0) for number, onset in enumerate(onsets)], 0
    while start < len(data):
        stop = min(len(data), start + sizes[turn % len(sizes)])
        yield Chunk(start, data[start:stop], 0, tuple(cue for cue in cues if start <= cue.onset < stop))
        start, turn = stop, turn + 1


def through(stage, chunks):
    return np.concatenate([stage.push(chunk).data for chunk in chunks])


def noise(samples, channels=4, seed=0):
    return np.random.default_rng(seed).normal(0, 10, (samples, channels)).astype(np.float32)
