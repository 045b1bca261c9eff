"""Four classes of motor imagery."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from stream_uap.data.channels import IV_2A_CHANNELS
from stream_uap.data.simulate.design import Design
from stream_uap.data.simulate.head import Head, Place

IMAGERY_SECONDS = 3.5

# The share of each motor area's rhythm that imagining left hand, right hand, feet or tongue suppresses.
_SUPPRESSION: dict[Place, tuple[float, ...]] = {
    (-2, 0): (0.15, 0.6, -0.1, -0.1),
    (2, 0): (0.6, 0.15, -0.1, -0.1),
    (0, -0.2): (0.0, 0.0, 0.6, -0.15),
    (-3.3, 0.4): (0.0, 0.1, 0.0, 0.45),
    (3.3, 0.4): (0.1, 0.0, 0.0, 0.45),
}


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


DESIGN = Design(
    channels=IV_2A_CHANNELS,
    classes=("left", "right", "feet", "tongue"),
    block=(0, 1, 2, 3),
    spacing=(3.7, 4.5),
    trials=520,
    respond=_imagery,
    span=(0.5, IMAGERY_SECONDS),
)
