"""From a side-car's numbers to samples. Of the readings that their title allows, only one may fit."""

import re

import numpy as np

from stream_uap.core.errors import InputError, choose
from stream_uap.data.markers import Events
from stream_uap.data.readers.clocks import DAY, tick_in, unix_tick
from stream_uap.data.readers.source import Source

READINGS = {
    "clock": "times on the signal's clock",
    "counter": "values of the signal's counter",
    "s": "seconds from its start",
    "ms": "milliseconds from its start",
    "samples": "samples from 0",
    "samples-from-1": "samples from 1",
}
CLOSEST_EVENTS = 0.03  # seconds; no experiment's events usually come faster


def placed(
    times: np.ndarray, title: str, source: Source, owner: str, how: str | None, first_sample: int = 0
) -> np.ndarray:
    """`how` is the reading that the user chose with --onsets."""
    line, rate, tick = source.timeline, source.rate(), tick_in(title)

    def from_start(seconds: np.ndarray) -> np.ndarray:
        return line.locate(line.stamps[0] + seconds) if line else seconds * rate

    def stored(rows: np.ndarray) -> np.ndarray:
        return line.place(rows) if line else rows

    elapsed = times * (1 if how else tick or 1)
    found = {"s": from_start(elapsed), "ms": from_start(times / 1000)}
    # A side-car that was made from the file's own events counts the stored samples, and knows of no gap.
    own, counted = Events.joined(list(source.tracks.values())), stored(elapsed * rate)
    if own.near(counted).sum() > max(len(times) / 2, own.near(found["s"]).sum()):
        found["s"] = counted
    found |= {"samples": stored(times - first_sample), "samples-from-1": stored(times - 1)}
    if line and line.tick:
        seconds = times * (tick or unix_tick(times[0]) or line.tick)
        past_midnight = (seconds < line.stamps[0] - DAY / 2) & (line.stamps[0] < DAY < line.stamps[-1])
        found["clock"] = line.locate(seconds + DAY * past_midnight)
    if line and line.counts is not None:
        found["counter"] = np.interp(times, line.counts, line.places, -1, len(line))
    elif source.first_sample > 1:  # a FIF's, from which MNE counts its events
        found["counter"] = stored(times - source.first_sample)
    if how:
        return found[choose("--onsets", how, found)]

    allowed = ["clock", "s"]
    if not tick and re.search("latenc", title):  # EEGLAB's counts samples, and others' seconds
        allowed = ["counter", "samples-from-1", "clock", "s"]
    elif not tick and re.search("sample|pos", title):
        allowed = ["counter", "samples"]
    end = len(line) if line else source.n_samples
    inside = {name: np.mean((found[name] > -0.5) & (found[name] < end)) for name in allowed if name in found}
    waits = {name: np.diff(np.unique(found[name])) for name in inside}
    crowded = [name for name, own in waits.items() if len(own) and np.median(own) < CLOSEST_EVENTS * rate]
    fitting = [name for name, share in inside.items() if share > 0.1 and name not in crowded]
    if fitting:
        best, *others = fitting
        rivals = [name for name in others if np.abs(found[name] - found[best]).max() > 1.01]
        # The signal's own clock wins if it alone holds every event; the reverse may be a cropped signal.
        if rivals and (inside[best] < 1 or any(inside[name] == 1 for name in rivals)):
            options = " or ".join(f"--onsets {name} for {READINGS[name]}" for name in (best, *rivals))
            raise InputError(f"the onsets in {owner} fit {source.name} in several ways; give {options}")
        if inside[best] > (0.9 if len(allowed) > 2 else 0.5):
            return found[best]
    where = "too close together" if crowded and not fitting else "outside it"
    raise InputError(
        f"the onsets in {owner} ({title}: {times.min():g} to {times.max():g}) do not fit {source.name}, for they lie "
        f"{where}; say what they count with --onsets {', '.join(name for name in READINGS if name in found)}"
    )
