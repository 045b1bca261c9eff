"""Ready-cut epochs. Each becomes a run of its own, so no filter runs from one into the next."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from stream_uap.core.errors import InputError
from stream_uap.core.task import Task
from stream_uap.data.markers import Events
from stream_uap.data.readers.source import Source
from stream_uap.data.samples import usual_spread
from stream_uap.data.splits import Stretch


def window_of(source: Source, window: tuple[float, float] | None) -> tuple[float, tuple[float, float]]:
    """When the epochs start, and the window: by default all of an epoch."""
    assert source.cut
    seconds = source.cut.n_times / source.rate()
    tmin = source.cut.tmin
    if tmin is None:  # a window as long as the epochs says where they lie
        tmin = window[0] if window and abs(window[1] - window[0] - seconds) * source.rate() < 1.5 else 0.0
    start, end = window or (tmin, tmin + seconds)
    if round((start - tmin) * source.rate()) < 0 or round((end - tmin) * source.rate()) > source.cut.n_times:
        raise InputError(
            f"the epochs of {source.name} cover {tmin:g} to {tmin + seconds:g} s; keep --window within that"
        )
    return tmin, (start, end)


def each_epoch(source: Source, events: Events, tmin: float) -> Iterator[Source]:
    """An epoch that starts after its event is led in by its first value, so its run holds the onset."""
    assert source.cut
    n_times, lead = source.cut.n_times, round(tmin * source.rate())

    def epoch(first: int, code: str) -> Source:
        def read(rows: Sequence[int], start: int, stop: int) -> np.ndarray:
            places = np.clip(np.arange(start, stop) - max(0, lead), 0, n_times - 1)
            return source.read(rows, first, first + n_times)[places]

        return replace(
            source,
            name=f"{source.name} #{first // n_times + 1}",
            n_samples=max(n_times + max(0, lead), 1 - lead),
            read=read,
            tracks={"epoch": Events.at([max(0, -lead)], [code])},
            cut=None,
        )

    return map(epoch, events.onsets.astype(int).tolist(), events.codes)


def fixed_scale(signal: np.ndarray, stretches: Sequence[Stretch], task: Task) -> float:
    """The usual RMS of the training epochs in their band. An epoch is too short for a running scaler."""
    from stream_uap.core.preprocess import BandPass

    training = [stretch for stretch in stretches if stretch.split == "train"] or stretches
    spreads = []
    for stretch in training[:: 1 + len(training) // 100]:
        epoch = signal[stretch.start + max(0, task.delay) : stretch.stop]
        spreads.append((BandPass(task.band, task.sfreq).push(epoch) if task.band else epoch).std(axis=0))
    return float(f"{usual_spread(np.array(spreads)) or 1:.2g}")
