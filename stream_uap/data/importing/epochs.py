"""Ready-cut epochs. Each becomes a run of its own, so no filter runs from one into the next."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from stream_uap.core.errors import InputError
from stream_uap.data.importing.assembly import Part
from stream_uap.data.markers import Events
from stream_uap.data.readers.source import Source

FILES_APART = 1e7  # seconds between the origins of two files, so that their epochs never seem to overlap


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


def each_epoch(part: Part, events: Events, tmin: float, number: int) -> Iterator[Part]:
    """An epoch that starts after its event is led in by its first value, so its run holds the onset."""
    source, cut = part.source, part.source.cut
    assert cut
    lead = round(tmin * source.rate())

    def read(first: int, rows: Sequence[int], start: int, stop: int) -> np.ndarray:
        places = np.clip(np.arange(start, stop) - max(0, lead), 0, cut.n_times - 1)
        return source.read(rows, first, first + cut.n_times)[places]

    for at, code in zip(events.onsets.astype(int) // cut.n_times, events.codes, strict=True):
        epoch = replace(
            source,
            name=f"{source.name} #{at + 1}",
            n_samples=max(cut.n_times + max(0, lead), 1 - lead),
            read=partial(read, at * cut.n_times),
            tracks={"epoch": Events.at([max(0, -lead)], [code])},
            breaks=Events.joined([]),
        )
        origin = None if cut.origins is None else number * FILES_APART + cut.origins[at] / source.rate()
        yield Part(epoch, part.split, origin)
