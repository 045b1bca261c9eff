"""The control for SSVEP: what a function generator can do, with no gradient."""

import numpy as np

from stream_uap.attacks.problem import Problem
from stream_uap.core.errors import InputError


def square_wave(problem: Problem, rng: np.random.Generator) -> np.ndarray:
    """The target's frequency at the full budget, alike on each of the requested channels.

    What is left open is chosen on validation data: one channel or all, and then the stimulus frequency.
    """
    task, (rows, columns) = problem.task, problem.shape
    choices = [hz for label, hz in task.frequencies.items() if problem.target in (None, label)]
    if not choices:
        raise InputError("a square wave needs an SSVEP recording, and a target that is a frequency, or none")
    cycles = np.outer(choices, np.arange(columns) / task.sfreq)
    waves = np.where(cycles % 1 < 0.5, 1, -1) * problem.limits.amplitude
    fields = [np.ones(rows)] if problem.request.channels else [*np.eye(rows), np.ones(rows)]
    field = max(fields, key=lambda field: problem.rate(np.outer(field, waves[0])))
    return max((np.outer(field, wave) for wave in waves), key=problem.rate)
