"""From files and MNE objects to a Recording."""

import logging
import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from stream_uap.core import amplitude, archive, leaks
from stream_uap.core.arguments import verb
from stream_uap.core.errors import InputError, as_list, choose
from stream_uap.core.files import PathLike, find
from stream_uap.core.paradigms import MI, P300, PARADIGMS, Scaling
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording, load_recording
from stream_uap.core.speller.grid import Grid
from stream_uap.data import images, samples, splits
from stream_uap.data.importing import choices, epochs
from stream_uap.data.importing.assembly import Part, assemble
from stream_uap.data.importing.choices import Names
from stream_uap.data.importing.speller import as_speller, shares_by_character
from stream_uap.data.importing.suggest import likely_paradigm
from stream_uap.data.importing.trials import check_events, chosen, codes_in, with_repeats
from stream_uap.data.markers import Events, Wanted, is_blank, near_misses, offer, parse
from stream_uap.data.pool import pool
from stream_uap.data.readers.onsets import READINGS
from stream_uap.data.readers.opening import open_source
from stream_uap.data.readers.source import Hints, Note, Source

Pair = tuple[float, float]
logged: Note = logging.getLogger("stream_uap").warning


class EventsNeeded(InputError):
    """The files were read, but the caller has yet to say which events are trials."""

    def __init__(self, sources: Sequence[Source]) -> None:
        super().__init__(
            f"say which events are trials, as in events='CODE=CLASS'; {offer(codes_in(sources))}"
        )
        self.sources = sources


@verb
def import_recording(
    files: Any,
    *,
    paradigm: str | None = None,
    events: Wanted | None = None,
    channels: Names | None = None,
    window: Pair | None = None,
    span: Pair | None = None,
    band: Pair | Literal["none"] | None = None,
    scaling: Scaling | None = None,
    clip: float | Literal["none"] | None = None,
    resample: float | None = None,
    split: Names | None = None,
    signal: str | None = None,
    triggers: PathLike | Sequence[PathLike] | None = None,
    labels: PathLike | Sequence[PathLike] | None = None,
    onsets: str | None = None,
    sfreq: float | None = None,
    names: Names | None = None,
    unit: str | None = None,
    grid: str | None = None,
    codes: str | None = None,
    repeats: int | None = None,
    source: str = "",
    note: Note = logged,
    progress: Progress = silent,
) -> Recording:
    """Make a recording of files, `mne.io.Raw` or `Epochs` objects, arrays or dicts of arrays.

    Several are runs, in order. `events` is "T1=fists,T2=feet" or a dict, and `source` the data's credit.
    The other options are those of `stream-uap import`; None takes the paradigm's or the file's value.
    `note` hears what was dropped or inferred, and why.
    """
    items = as_list(files)
    items = [find(item) if isinstance(item, str | os.PathLike) else item for item in items]
    if not items:
        raise InputError("name at least one file to import")
    if isinstance(events, np.ndarray):
        raise InputError(
            "events lists codes, as text or a dict; put MNE's array in with annotations_from_events"
        )
    if not grid:
        _refuse("no --grid makes this a speller", codes=codes, repeats=repeats)
    layout, paradigm = (Grid.of(grid), paradigm or P300.name) if grid else (None, paradigm)
    paradigm = paradigm and choose("paradigm", paradigm, PARADIGMS)
    roles = split.split(",") if isinstance(split, str) else split
    own: dict[str, Any] = {"window": window, "band": band, "scaling": scaling, "clip": clip}
    cutting = own | {"channels": channels, "resample": resample, "span": span, "grid": grid}
    if all(
        isinstance(item, Recording) or (isinstance(item, Path) and archive.is_ours(item)) for item in items
    ):
        _refuse("recordings are only pooled", events=events, triggers=triggers, labels=labels, **cutting)
        _refuse(
            "recordings are only pooled", signal=signal, sfreq=sfreq, names=names, unit=unit, onsets=onsets
        )
        return pool([item if isinstance(item, Recording) else load_recording(item) for item in items], roles)
    of_images = bool(paradigm and PARADIGMS[paradigm].image)
    if all(isinstance(item, Path) and images.is_idx(item) for item in items):
        _refuse("these are images", split=split, paradigm=paradigm and not of_images, **cutting)
        return images.from_idx(items, events=events, source=source)
    if of_images:
        raise InputError("images come as idx files, such as train-images-idx3-ubyte.gz with its labels")

    last = int(told[1]) if (told := re.fullmatch(r"last=([1-9]\d*)", onsets or "")) else None
    if onsets and not last:
        onsets = choose("--onsets", onsets, [*READINGS, "changes", "last=N"])
    given = [name.strip() for name in names.split(",")] if isinstance(names, str) else names
    each = zip(items, _for_each(triggers, items, "triggers"), _for_each(labels, items, "labels"), strict=True)
    sources = [
        open_source(item, Hints(signal, marks, codes, onsets, sfreq, given, unit))
        for item, marks, codes in each
    ]
    classes = _classes(sources, events, note)
    sources = choices.settled(sources, note)
    sources = [one if onsets == "changes" else with_repeats(one, classes, last, note) for one in sources]
    found = [chosen(one, classes) for one in sources]
    for one, its in zip(sources, found, strict=True):
        check_events(one, its)
        if not len(its):
            note(f"{one.name} has none of these events")
    if not paradigm:
        if not (likely := likely_paradigm(sources, classes)):
            raise InputError(f"say what kind of task this is with --paradigm: {', '.join(PARADIGMS)}")
        note(
            f"taken as {(paradigm := likely.name)} from the trials and their pace; --paradigm overrides that"
        )

    by_file = choices.splits_of(roles, [{classes[code] for code in its.codes} for its in found])
    parts = [Part(one, by_file[at] if by_file else "train") for at, one in enumerate(sources)]
    if sources[0].cut:
        tmins, windows = zip(*(epochs.window_of(one, window) for one in sources), strict=True)
        own["window"] = windows[0]
        parts = [
            epoch
            for at, part in enumerate(parts)
            for epoch in epochs.each_epoch(part, found[at], tmins[at], at)
        ]
    ch_names, rate = choices.channels_of(sources, channels, note), choices.rate_of(sources, resample, note)
    task = choices.task_of(paradigm, sources, ch_names, rate, list(classes.values()), note, **own)
    if span and not span[0] <= task.window[0] < task.window[1] <= span[1] < math.inf:
        raise InputError(f"the span must contain the window {task.window[0]:g},{task.window[1]:g}")
    amplitude.check_alike(task, ((one.size * one.unit.microvolts, one.name) for one in sources))

    dropped = Counter[str]()
    recording = assemble(parts, classes, task, dropped, progress)
    if not len(recording.onsets):
        reasons = ", ".join(f"{count} {reason}" for reason, count in dropped.items() if count)
        raise InputError(f"no trial is left ({reasons}); try a shorter --window or other --channels")
    if layout:
        recording = as_speller(
            recording, sources, found, classes, grid=layout, codes=codes, repeats=repeats, note=note
        )
    recording = amplitude.remeasured(_split(recording, by_file is None, bool(sources[0].cut), dropped))
    amplitude.checked_amplitude(recording)
    for reason, count in (+dropped).items():
        note(f"dropped {count} trial(s) {reason}")
    _tell_lacking(recording, roles or splits.IN_ORDER, note)
    credit = source or ", ".join(dict.fromkeys(one.name for one in sources))
    return replace(recording, source=credit, span=span or recording.span)


def _classes(sources: Sequence[Source], events: Wanted | None, note: Note) -> dict[str, str]:
    if len({bool(one.cut) for one in sources}) > 1:
        raise InputError("some files hold epochs and some continuous EEG; import each kind by itself")
    codes = codes_in(sources)
    if not events and (not sources[0].cut or "epoch" in codes):
        raise EventsNeeded(sources)
    classes = parse(events, codes) if events else {code: code for code in codes}
    others = {
        "though spelt much like them": near_misses(classes, codes),
        "since their label is missing": [code for code in codes if code not in classes and is_blank(code)],
    }
    for why, some in others.items():
        if some:
            note(f"not trials, {why}: " + ", ".join(f"{code[:40]!r} x{codes[code]}" for code in some))
    return classes


def _split(whole: Recording, in_time: bool, of_epochs: bool, dropped: Counter[str]) -> Recording:
    """The recording with its final runs, which share no samples."""
    if in_time:
        split = splits.by_time(whole, shares_by_character(whole) if whole.speller else splits.SHARES)
    else:
        split = replace(whole, runs=splits.runs_over(whole.signal, whole.runs))
    if not of_epochs:
        split = splits.with_validation(split)
    dropped["in the gap between two splits"] += len(whole.onsets) - len(split.onsets)
    # Between files, a few epochs may be copies. Many are a file that was given twice.
    if of_epochs and (len((apart := leaks.kept_apart(split)).runs) > 0.9 * len(split.runs) or in_time):
        dropped["overlapping an epoch of another split"] += len(split.onsets) - len(apart.onsets)
        leaks.check_copies(apart)
        return apart
    if len(whole.runs) > 1:
        leaks.check_apart(split)
    return split


def playable(
    path: PathLike, *, note: Note = logged, progress: Progress = silent, **options: Any
) -> Recording:
    """Any readable file as one stream, with its event codes as classes. Options as in `import_recording`."""
    path = find(path)
    if archive.is_ours(path):
        return load_recording(path)
    if images.is_idx(path):
        return images.from_idx(images.labels_beside(path), events=options.get("events"), split="test")
    hints = Hints(**{name: value for name, value in options.items() if name in Hints.__annotations__})
    source = None if options.get("events") else open_source(path, hints)
    if not source or source.cut:
        options["events"] = list(codes_in([source])) if source else options["events"]
        return import_recording(path, split="test", note=note, progress=progress, **options)
    # All tracks are played together; of events at one sample, the first.
    events = Events.joined(list(source.tracks.values()))
    codes, kind = list(events.counts()), likely_paradigm([source], events.counts()) or MI
    (source,) = choices.settled([replace(source, tracks={})], note)
    anything = [name for name, kind in zip(source.ch_names, source.kinds, strict=True) if kind != "stim"]
    ch_names = choices.channels_of(
        [source], options.get("channels") or (None if source.eeg_rows() else anything), note
    )
    rate = choices.rate_of([source], options.get("resample"), note)
    task = choices.task_of(kind.name, [source], ch_names, rate, codes, lambda line: None)
    whole = assemble([Part(source, "test")], {}, task, Counter(), progress)
    onsets = np.rint(events.onsets * float(samples.ratio_of(source.rate(), rate))).astype(np.int64)
    onsets, first = np.unique(onsets, return_index=True)
    number = {code: label for label, code in enumerate(codes)}
    labels = np.array([number[code] for code in events.codes[first]], np.int64)
    runs = splits.runs_over(whole.signal, whole.runs)
    return amplitude.remeasured(replace(whole, onsets=onsets, labels=labels, runs=runs, source=source.name))


def _refuse(why: str, **options: object) -> None:
    if given := [name for name, value in options.items() if value]:
        raise InputError(f"{why}, so --{given[0]} does not apply; leave it out")


def _for_each(
    given: PathLike | Sequence[PathLike] | None, items: Sequence[Any], what: str
) -> list[str | None]:
    names = [given] if isinstance(given, str | os.PathLike) else list(given or ())
    if len(names) not in (0, 1, len(items)):
        raise InputError(f"give --{what} once, or once for each of the {len(items)} files; got {len(names)}")
    return [os.fspath(names[at % len(names)]) if names else None for at in range(len(items))]


def _tell_lacking(recording: Recording, wanted: Sequence[str], note: Note) -> None:
    for split in (split for split in splits.IN_ORDER if split in wanted):
        present = set(recording.labels_of(split)) if any(run.split == split for run in recording.runs) else ()
        if absent := [name for label, name in enumerate(recording.task.classes) if label not in present]:
            note(f"the {split} split has no trials" + (f" of {', '.join(absent[:8])}" if present else ""))
