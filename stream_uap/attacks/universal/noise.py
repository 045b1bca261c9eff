"""Controls: perturbations of the same size as an attack's that know nothing of the victim."""

import numpy as np

from stream_uap.attacks.problem import Problem


def clipped_noise(problem: Problem, rng: np.random.Generator) -> np.ndarray:
    """The attack paper's control: amplitude * clip(N(0, 1), -1, 1). It has half the power that its bound allows."""
    limits, noise = problem.limits, rng.standard_normal(problem.shape).clip(-1, 1)
    if limits.one_source:  # independent rows would cancel in the projection
        signs = rng.choice((-1, 1), (len(noise), 1))
        noise = noise[:1] * (signs if limits.pattern is None else limits.pattern.cpu().numpy())
    return (limits.amplitude * noise).astype(np.float32)


def matched_noise(values: np.ndarray, parts: int, rng: np.random.Generator) -> np.ndarray:
    """A template's own values, shuffled in time and with random signs: each channel keeps its peak and its power."""
    shuffled = rng.permuted(values.reshape(len(values), parts, -1), axis=2).reshape(values.shape)
    return shuffled * rng.choice(np.array([-1, 1], np.float32), values.shape)
