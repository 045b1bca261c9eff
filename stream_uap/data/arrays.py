"""MATLAB and NumPy arrays."""

from pathlib import Path

import numpy as np
from scipy.io import loadmat

from stream_uap.core.errors import choose
from stream_uap.data.source import Events, Hints, Source, in_memory, numbered


def read(path: Path, hints: Hints) -> Source:
    found = loadmat(path, simplify_cells=True) if path.suffix == ".mat" else np.load(path)
    arrays = {name: np.asarray(value) for name, value in found.items() if not name.startswith("__")}
    signal = arrays[choose("array", hints.signal or max(arrays, key=lambda name: arrays[name].size), arrays)]
    signal = signal if len(signal) > signal.shape[1] else signal.T
    beside = [name for name, array in arrays.items() if array.shape == (len(signal),)]
    return Source(
        name=path.name,
        format="arrays",
        ch_names=numbered(signal.shape[1]),
        kinds=["eeg"] * signal.shape[1],
        unit=None,
        sfreq=hints.sfreq or (float(arrays["fs"]) if "fs" in arrays else None),
        n_samples=len(signal),
        read=in_memory(signal),
        events=Events.of_channel(arrays[choose("array", hints.triggers or beside[0], beside)]),
    )
