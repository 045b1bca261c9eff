"""The only use of SciPy's private API: the kernel of `sosfilt`, which gives the same values bit for bit.

A live node sleeps between chunks and wakes to cold caches. There the public function's checks cost three times
the filtering, and a sixth of the rig's latency (benchmarks/private.py).
"""

import numpy as np
from scipy.signal import sosfilt


def through_sosfilt(sos: np.ndarray, signal: np.ndarray, state: np.ndarray) -> None:
    """Filter C-ordered float64 (channels, samples) in place, and update the state, (channels, sections, 2)."""
    signal[:], state.swapaxes(0, 1)[:] = sosfilt(sos, signal, zi=state.swapaxes(0, 1))


try:
    from scipy.signal._sosfilt import _sosfilt as filter_in_place
except ImportError:  # any release may move it
    filter_in_place = through_sosfilt
