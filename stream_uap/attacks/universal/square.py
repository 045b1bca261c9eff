"""The control for SSVEP: what a function generator can do, with no gradient and no model."""

import numpy as np

from stream_uap.attacks.problem import Problem
from stream_uap.core.errors import InputError


def square_wave(problem: Problem, rng: np.random.Generator) -> np.ndarray:
    """The target's frequency at the full budget, alike on every channel that may be used.

    Without a target it is the stimulus frequency that does the most harm on validation data.
    """
    task = problem.task
    choices = [hz for label, hz in task.frequencies.items() if problem.target in (None, label)]
    if not choices:
        raise InputError("a square wave needs an SSVEP recording, and a target that is a frequency, or none")
    time = np.arange(problem.shape[1]) / task.sfreq
    waves = (np.where(hz * time % 1 < 0.5, 1, -1) * problem.limits.amplitude for hz in choices)
    return max((np.tile(wave, (problem.shape[0], 1)).astype(np.float32) for wave in waves), key=problem.rate)
