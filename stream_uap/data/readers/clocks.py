"""One time axis for a source, from its rate, its clock column and its sample counter."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stream_uap.core.errors import InputError
from stream_uap.data.channels import behaviour, words_in
from stream_uap.data.markers import Events
from stream_uap.data.readers.source import Hints, Source
from stream_uap.data.timeline import (
    USUAL_RATES,
    Timeline,
    by_ticks,
    lost_by_clock,
    steps_of_counter,
    usual_period,
)

DAY = 86400.0
EEG_RATES = (16, 20_000)
LARGEST_PACKET = 64  # samples
COARSE = 0.02  # a clock that ticks on fewer of the rows gives no sample its time
_TICKS = {
    1.0: r"s|secs?|seconds?",
    1e-3: r"ms|msecs?|millis(ec.*)?",
    1e-6: r"[uμ]s|[uμ]secs?|micros(ec.*)?",
    1e-9: r"ns|nanos(ec.*)?",
    60.0: r"min(s|utes?)?",
    3600.0: r"h|hours?",
    DAY: r"days?",
}
_CLOCK = re.compile(
    r"(eeg |lsl ?|unix ?|system |device )?(time|date)|(lsl|unix|elapsed|ts?|secs?|seconds|ms)\b"
)


def tick_in(title: str) -> float | None:
    """The seconds that 1 is worth in a column such as "time (min)", if its title says."""
    words = words_in(title)
    return next((tick for tick, form in _TICKS.items() if any(re.fullmatch(form, w) for w in words)), None)


def unix_tick(stamp: float) -> float | None:
    """The same for Unix time, which shows its unit by its size."""
    return next((tick for tick in (1.0, 1e-3, 1e-6, 1e-9) if 1e9 < stamp * tick < 4e9), None)


def is_clock(title: str) -> bool:
    """Such as "Time (s)" or "EEG.Timestamp", but not "response_time" or the electrode T7."""
    return bool(_CLOCK.match(" ".join(words_in(title))))


def seconds_of_day(cells: Sequence[str]) -> np.ndarray:
    """Of dates as text. Only the time of day is read, so the order of day and month does not matter."""
    times = map(re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)").search, cells)
    parts = [
        [float(part.replace(",", ".")) for part in t.groups("0")] if t else [math.nan] * 3 for t in times
    ]
    return np.reshape(parts, (-1, 3)) @ (3600, 60, 1)


def with_time(source: Source, counting: Sequence[str], hints: Hints) -> Source:
    """The source with its rate and its timeline. `counting` names the channels that count or keep time."""
    stated, sfreq, notes = source.sfreq, hints.sfreq or source.sfreq, list(source.notes)
    if stated and sfreq and not math.isclose(sfreq, stated, rel_tol=1e-3):
        if source.regular:
            raise InputError(
                f"{source.name} is sampled at {stated:g} Hz, not {sfreq:g}; --resample changes a rate"
            )
        notes.append(f"taken as {sfreq:g} Hz, although it states {stated:g} Hz")
    if not source.timeline and not source.cut:
        source = _on_timeline(source, counting, sfreq)
    if not (line := source.timeline):
        return replace(source, sfreq=sfreq, notes=notes)
    if abs(line.measured / line.sfreq - 1) > 0.1 and not (stated and hints.sfreq):
        raise InputError(
            f"the timestamps of {source.name} run at {line.measured:.4g} Hz, not at {line.sfreq:g} Hz, so samples "
            "are missing throughout or the rate is wrong; give the true one with --sfreq"
        )
    return replace(source, sfreq=line.sfreq, notes=[*line.notes, *notes])


def _on_timeline(source: Source, counting: Sequence[str], sfreq: float | None) -> Source:
    titles = [] if source.regular else list(filter(is_clock, [*source.arrays, *source.ch_names]))
    columns = {
        name: values.astype(float, copy=False)
        for name in [*titles, *counting, *source.arrays]
        if (values := source.named(name)) is not None
        and values.shape == (source.n_samples,)
        and values.dtype.kind in "fiu"
        and (name in titles or name in counting or behaviour(values) == "counts")
    }
    clocks = [name for name, own in columns.items() if name in titles or tick_in(name) or _keeps_time(own)]
    ticks = ((name, _tick(columns[name], name, sfreq, source)) for name in clocks if not source.regular)
    clock, tick = next(((name, tick) for name, tick in ticks if tick), (None, None))
    # A column of time that goes up by one is a counter, unless another clock or the format gives the time.
    timing = {clock, *filter(is_clock, columns)} if clock or source.regular else ()
    counters = [own for name, own in columns.items() if name not in timing]
    counters = counters if clock else list(map(_by_sample, counters))
    counted = [(steps, own) for own in counters if (steps := steps_of_counter(own)) is not None]
    steps, counter = max(counted, key=lambda pair: np.any(pair[0] != 1), default=(None, np.empty(0)))
    lost = None if steps is None else np.where(steps < 0, 1, np.maximum(0, steps - 1))
    counts = counter if lost is not None and np.all(np.diff(counter) >= 0) else None

    if clock and tick:
        stamps = _filled(columns[clock]) * tick
        timed = lost_by_clock(stamps)
        if lost is None or (counts is not None and not lost.any()):  # it may be a mere row number
            lost = timed
        elif counts is None:  # only the clock sees a gap that is longer than the counter's round
            lost = np.where(timed > len(np.unique(counter)) / 2, timed, lost)
        return source.on(replace(Timeline.of(stamps, sfreq, lost), tick=tick, counts=counts))
    coarse = (_whole_seconds(columns[name], sfreq) for name in columns if name in clocks or is_clock(name))
    seconds = next((own for own in coarse if own is not None), None)
    if not sfreq or (steps is None and seconds is None):
        return source
    if steps is None or lost is None:
        steps, lost = np.ones(source.n_samples - 1, int), np.zeros(source.n_samples - 1, int)
    # A short step back is a packet that came twice, and a long one a restart.
    places = np.r_[0, np.cumsum(np.where(steps < -sfreq, 2, steps))]
    if seconds is None:
        return source.on(replace(Timeline.of(places / sfreq, sfreq, lost), counts=counts))
    drift, more, unsure = by_ticks(seconds * sfreq, places)
    line = Timeline.of((places + drift + np.r_[0, more.cumsum()]) / sfreq, sfreq, lost + more)
    source, (firsts, lasts) = source.on(replace(line, counts=counts)), line.place(unsure).T
    # Nothing tells where in its second a gap lies.
    gaps = Events.at(firsts, ["BAD_gap"] * len(firsts), (lasts - firsts) / sfreq)
    return replace(source, tracks={**source.tracks, "gaps": gaps})


def _whole_seconds(stamps: np.ndarray, sfreq: float | None) -> np.ndarray | None:
    """A clock that is too coarse for `_tick`, if it keeps the rate."""
    if not sfreq or not np.isfinite(stamps).all():
        return None
    seconds = _filled(stamps) * (unix_tick(stamps[0]) or 1)
    ticks = np.flatnonzero(np.diff(seconds) > 0)
    if not 3 < len(ticks) < COARSE * len(stamps):
        return None
    return seconds if abs(np.median(np.diff(seconds[ticks]) * sfreq / np.diff(ticks)) - 1) < 0.1 else None


def _by_sample(counter: np.ndarray) -> np.ndarray:
    """A counter of packets, which all rows of a packet share, as one of samples."""
    starts = np.flatnonzero(np.diff(counter)) + 1
    sizes = np.diff(starts, prepend=0, append=len(counter))
    by_one = np.sum(counter[starts] == counter[starts - 1] + 1) > 0.8 * len(starts)  # unlike a clock
    if not (by_one and np.median(sizes) == sizes.max() <= LARGEST_PACKET):
        return counter
    firsts = np.repeat(np.r_[sizes[0] - sizes.max(), starts], sizes)
    return counter * sizes.max() + np.arange(len(counter)) - firsts


def _keeps_time(values: np.ndarray) -> bool:
    """It rises to the end, and not in small whole numbers."""
    rises = np.mean(np.diff(values) < 0) < 0.05 and np.argmax(values) > 0.99 * len(values)
    return bool(rises and (values[0] > 1e9 or np.any(values % 1)))


def _filled(stamps: np.ndarray) -> np.ndarray:
    if not (known := np.isfinite(stamps)).all():
        stamps = np.interp(np.arange(len(stamps)), np.flatnonzero(known), stamps[known])
    past_midnight = stamps.max() < DAY and np.diff(stamps).min() < -0.99 * DAY
    return np.unwrap(stamps, period=DAY) if past_midnight else stamps


def _tick(stamps: np.ndarray, title: str, sfreq: float | None, source: Source) -> float | None:
    """The seconds that 1 is worth on a clock, or None if the clock says nothing that is sure."""
    if np.isfinite(stamps).mean() < 0.5 or len(stamps) < 2:
        return None
    stamps = _filled(stamps)
    period, steps = usual_period(stamps), np.diff(stamps)
    if np.mean(steps < 0) > 0.9:
        raise InputError(f"{source.name} runs backwards in time; sort its rows by {title}")
    if np.mean(steps < 0) > 0.05 and np.std(steps) > np.ptp(stamps) / 10:
        raise InputError(f"{source.name} is not in the order of time; sort its rows by {title}")
    # It is rounded to whole seconds, or it starts anew with each second or each trial.
    if period <= 0 or np.mean(steps > 0) < COARSE or np.sum(steps < -np.ptp(stamps) / 2) > 2:
        return None
    if tick := tick_in(title):
        return tick
    if (unix := unix_tick(stamps[0])) and 0.1 < 1 / (unix * period) < EEG_RATES[1]:
        return unix
    rates = {tick: 1 / (period * tick) for tick in _TICKS}
    if sfreq:
        tick = min(rates, key=lambda tick: abs(math.log(rates[tick] / sfreq)))
        return None if period == 1 and abs(rates[tick] / sfreq - 1) > 0.01 else tick
    # Steps of one may be samples as well as milliseconds. Spreadsheets count days.
    fitting = [tick for tick in (1.0, 1e-3, 1e-6, 1e-9, DAY) if EEG_RATES[0] < rates[tick] < EEG_RATES[1]]
    minutes = np.isclose(USUAL_RATES, rates[60.0], 0.005).any() and rates[1.0] > USUAL_RATES[-1]
    return fitting[0] if len(fitting) == 1 and period != 1 and not minutes else None
