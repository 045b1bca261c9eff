"""ADMIT's random nullification: x * mask, where the mask zeroes a random share of the features."""

import numpy as np

from stream_uap.core.errors import InputError

DEFAULT_PERCENT = (3.0, 4.0)


def check_percent(percent: tuple[float, float]) -> None:
    if not all(0 <= value < 100 for value in percent):
        raise InputError(
            f"nullify must be MEAN,DEVIATION in percent of the features, below 100, got {percent}"
        )


def draw_mask(rng: np.random.Generator, shape: tuple[int, int], percent: tuple[float, float]) -> np.ndarray:
    """True where a feature is kept. The share of zeros is normal, `percent` = (mean, deviation), clipped at 0."""
    size = shape[0] * shape[1]
    count = min(size, max(0, round(size * rng.normal(*percent) / 100)))
    mask = np.ones(size, bool)
    mask[rng.choice(size, count, replace=False, shuffle=False)] = False
    return mask.reshape(shape)


def draw_masks(count: int, shape: tuple[int, int], percent: tuple[float, float], seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return np.stack([draw_mask(rng, shape, percent) for _ in range(count)])
