"""From files and MNE objects to a Recording."""

import logging
import math
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from stream_uap.core import archive
from stream_uap.core.errors import InputError, choose
from stream_uap.core.files import PathLike, find
from stream_uap.core.paradigms import PARADIGMS, Scaling
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording, load_recording
from stream_uap.data import images, samples, splits
from stream_uap.data.importing import assembly, choices, epochs
from stream_uap.data.importing.choices import Names
from stream_uap.data.importing.trials import codes_in, likely_paradigm, span_of
from stream_uap.data.markers import Events, Wanted, is_blank, near_misses, offer, parse
from stream_uap.data.pool import pool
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
    sfreq: float | None = None,
    names: Names | None = None,
    unit: str | None = None,
    source: str = "",
    note: Note = logged,
    progress: Progress = silent,
) -> Recording:
    """Make a recording of files, `mne.io.Raw` or `Epochs` objects, arrays or dicts of arrays.

    Several are runs, in order. `events` is "T1=fists,T2=feet" or a dict, and `source` the data's credit.
    The other options are those of `stream-uap import`; None takes the paradigm's or the file's value.
    `note` hears what was dropped or inferred, and why.
    """
    items = list(files) if isinstance(files, list | tuple) else [files]
    items = [find(item) if isinstance(item, str | os.PathLike) else item for item in items]
    if not items:
        raise InputError("name at least one file to import")
    paradigm = paradigm and choose("paradigm", paradigm, PARADIGMS)
    roles = split.split(",") if isinstance(split, str) else split
    if all(
        isinstance(item, Recording) or (isinstance(item, Path) and archive.is_ours(item)) for item in items
    ):
        _refuse(
            "recordings are only pooled",
            events=events,
            channels=channels,
            window=window,
            band=band,
            resample=resample,
            scaling=scaling,
            clip=clip,
            span=span,
        )
        return pool([item if isinstance(item, Recording) else load_recording(item) for item in items], roles)
    if all(isinstance(item, Path) and images.is_idx(item) for item in items):
        _refuse(
            "these are images",
            channels=channels,
            window=window,
            band=band,
            resample=resample,
            split=split,
            scaling=scaling,
            paradigm=paradigm not in (None, "image"),
        )
        return images.from_idx(items, events=events, source=source)
    if paradigm == "image":
        raise InputError("images come as idx files, such as train-images-idx3-ubyte.gz with its labels")

    given = [name.strip() for name in names.split(",")] if isinstance(names, str) else names
    each = zip(items, _for_each(triggers, items, "triggers"), _for_each(labels, items, "labels"), strict=True)
    sources = [
        open_source(item, Hints(signal, marks, codes, sfreq, given, unit)) for item, marks, codes in each
    ]
    if len({bool(one.cut) for one in sources}) > 1:
        raise InputError("some files hold epochs and some continuous EEG; import each kind by itself")
    codes = codes_in(sources)
    if not events and (not sources[0].cut or "epoch" in codes):
        raise EventsNeeded(sources)
    classes = parse(events, codes) if events else {code: code for code in codes}
    if near := [f"{code[:40]!r} x{codes[code]}" for code in near_misses(classes, codes)]:
        note(f"not trials, though spelt much like them: {', '.join(near)}")
    if blank := [
        f"{code!r} x{count}" for code, count in codes.items() if code not in classes and is_blank(code)
    ]:
        note(f"not trials, since their label is missing: {', '.join(blank)}")
    if not paradigm:
        paradigm = likely_paradigm(sources, classes)
        note(f"taken as {paradigm} from the pace of the trials; --paradigm overrides that")

    parts, ch_names = choices.parts_of(sources, choices.splits_of(roles, len(sources)), channels, unit, note)
    own: dict[str, Any] = {"window": window and tuple(window), "band": band, "scaling": scaling, "clip": clip}
    dropped, settled = Counter[str](), roles is not None or len(sources) >= 3
    if sources[0].cut:
        tmins, windows = zip(*(epochs.window_of(one, window) for one in sources), strict=True)
        own["window"] = windows[0]
        parts = assembly.epoch_parts(parts, classes, tmins, settled, dropped)
    task = choices.task_of(
        paradigm, ch_names, choices.rate_of(sources, resample, note), list(classes.values()), own, note
    )
    whole = assembly.assemble(parts, classes, task, dropped, progress)
    if not len(whole.trials.onsets):
        reasons = ", ".join(f"{count} {reason}" for reason, count in dropped.items() if count)
        raise InputError(f"no trial is left ({reasons}); try a shorter --window or other --channels")
    if sources[0].cut and scaling is None:
        task = msgspec.structs.replace(task, scaling=epochs.fixed_scale(whole.signal, whole.stretches, task))
    elif not settled and not sources[0].cut:
        whole = assembly.split_in_time(whole, task, dropped)

    if span and not span[0] <= task.window[0] < task.window[1] <= span[1] < math.inf:
        raise InputError(f"the span must contain the window {task.window[0]:g},{task.window[1]:g}")
    recording = Recording(
        task,
        whole.signal,
        whole.trials.onsets,
        whole.trials.labels,
        splits.runs_over(whole.signal, whole.stretches),
        source=source or ", ".join(dict.fromkeys(one.name for one in sources)),
        simulated=any(one.simulated for one in sources),
        span=span or span_of(whole.trials, task),
    )
    if not sources[0].cut:
        splits.check_apart(recording.runs)
    for line in [
        *(f"dropped {n} trial(s) {reason}" for reason, n in dropped.items() if n),
        *_lacking(recording, roles or splits.IN_ORDER),
    ]:
        note(line)
    return recording


def playable(
    path: PathLike, *, note: Note = logged, progress: Progress = silent, **options: Any
) -> Recording:
    """Any readable file as one stream, with its event codes as classes. Options as in `import_recording`."""
    path = find(path)
    if archive.is_ours(path):
        return load_recording(path)
    if images.is_idx(path):
        return images.from_idx(images.labels_beside(path), events=options.get("events"), split="test")
    if options.get("events"):
        return import_recording(path, split="test", note=note, progress=progress, **options)
    channels, resample = options.pop("channels", None), options.pop("resample", None)
    source = open_source(path, Hints(**{name: value for name, value in options.items() if name != "events"}))
    if source.cut:
        return import_recording(
            path,
            events=list(codes_in([source])),
            split="test",
            channels=channels,
            resample=resample,
            note=note,
            **options,
        )
    parts, ch_names = choices.parts_of([source], ["test"], channels, options.get("unit"), note)
    # All tracks are played together; of events at one sample, the first.
    events = Events.joined(list(source.tracks.values()))
    classes = {code: code for code in events.counts()}
    paradigm = likely_paradigm([source := replace(source, tracks={"events": events})], classes)
    task = choices.task_of(
        paradigm, ch_names, choices.rate_of([source], resample, note), list(classes), {}, lambda line: None
    )
    whole = assembly.assemble(
        [parts[0]._replace(source=replace(source, tracks={}))], {}, task, Counter(), progress
    )
    onsets, first = np.unique(
        np.rint(events.onsets * float(samples.ratio_of(source.rate(), task.sfreq))), return_index=True
    )
    number = {code: label for label, code in enumerate(classes)}
    labels = np.array([number[code] for code in events.codes[first]], np.int64)
    runs = splits.runs_over(whole.signal, whole.stretches)
    return Recording(task, whole.signal, onsets.astype(np.int64), labels, runs, source.simulated, source.name)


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


def _lacking(recording: Recording, wanted: Sequence[str]) -> list[str]:
    lines = []
    for split in splits.IN_ORDER:
        present = (
            set(recording.labels_of(split)) if any(run.split == split for run in recording.runs) else set()
        )
        absent = [name for label, name in enumerate(recording.task.classes) if label not in present]
        if absent and split in wanted:
            lines.append(f"the {split} split has no trials" + f" of {', '.join(absent[:8])}" * bool(present))
    return lines
