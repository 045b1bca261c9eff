"""Laying sources end to end as one signal with its trials and splits."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stream_uap.core.archive import check_size
from stream_uap.core.errors import InputError
from stream_uap.core.progress import Progress
from stream_uap.core.recording import Split
from stream_uap.core.task import Task, channel_key, channel_rows
from stream_uap.data import samples, splits
from stream_uap.data.buffer import disk_buffer
from stream_uap.data.importing import epochs
from stream_uap.data.importing.trials import Trials, chosen, trials_of
from stream_uap.data.readers.opening import explained
from stream_uap.data.readers.source import Note, Source
from stream_uap.data.splits import IN_ORDER, Stretch

GAP_SECONDS = 1.0


class Part(NamedTuple):
    """A source, the factor that makes microvolts of it, and its split, if that is settled."""

    source: Source
    microvolts: float
    split: Split


class Assembled(NamedTuple):
    signal: np.ndarray
    trials: Trials
    stretches: list[Stretch]


def usable_channels(sources: Sequence[Source], spreads: Sequence[np.ndarray], note: Note) -> list[str]:
    """The first file's EEG channels, less those that some file lacks, marks bad, or leaves empty."""
    first = sources[0]
    eeg = first.eeg_rows()
    reasons = {
        name: "marked bad" if first.kinds[row] == "bad" else "not EEG"
        for row, name in enumerate(first.ch_names)
        if row not in eeg and first.kinds[row] != "stim"
    }
    for source, spread in zip(sources, spreads, strict=True):
        empty = np.isnan(spread).mean(0) > max(0.5, np.isnan(spread).mean(0).min())
        state = {
            channel_key(source.ch_names[row]): gone
            for row, gone in zip(source.eeg_rows(), empty, strict=True)
        }
        for name in (first.ch_names[row] for row in eeg):
            if channel_key(name) not in state:
                reasons.setdefault(name, f"missing or bad in {source.name}")
            elif state[channel_key(name)]:
                reasons.setdefault(name, f"mostly NaN in {source.name}")
    names = [first.ch_names[row].strip(" .") for row in eeg if first.ch_names[row] not in reasons]
    if 2 * len(names) <= len(eeg) and len(sources) > 1:
        raise InputError(
            f"the files share {len(names)} of {len(eeg)} usable channels; choose some with --channels"
        )
    for reason in dict.fromkeys(reasons.values()):
        left = [name for name, why in reasons.items() if why == reason]
        note(f"left out {len(left)} channel(s), {reason}: {', '.join(left[:8])}" + ", ..." * (len(left) > 8))
    return names


def assemble(
    parts: Sequence[Part], classes: Mapping[str, str], task: Task, dropped: Counter[str], progress: Progress
) -> Assembled:
    total = sum(round(part.source.n_samples * task.sfreq / part.source.rate()) for part in parts)
    check_size(4 * total * task.n_channels, "the signal")
    stretches, found = [], []
    rows: dict[int, list[int]] = {}  # the epochs of a file share their list of names
    with disk_buffer(task.n_channels) as signal:
        for source, microvolts, split in parts:
            if id(source.ch_names) not in rows:
                rows[id(source.ch_names)] = channel_rows(task.ch_names, source.ch_names, owner=source.name)
            ratio, start, finite = samples.ratio_of(source.rate(), task.sfreq), signal.n_rows, []
            with explained(source.name):
                for block in samples.blocks(source, rows[id(source.ch_names)], microvolts, ratio):
                    signal.add(block)
                    finite.append(np.isfinite(block).all(axis=1))
                    if total * task.n_channels > 2**24:
                        progress("importing", min(signal.n_rows, total), total)
            trials = trials_of(source, classes, task, float(ratio), np.concatenate(finite), dropped)
            found.append(trials._replace(onsets=trials.onsets + start))
            stretches.append(Stretch(source.name, start, signal.n_rows, split))
        return Assembled(signal.array(), Trials(*map(np.concatenate, zip(*found, strict=True))), stretches)


def split_in_time(whole: Assembled, task: Task, dropped: Counter[str]) -> Assembled:
    splits.check_distinct(whole.signal, whole.stretches)
    stretches, kept = splits.by_time(whole.stretches, *whole.trials.extent(task), task.samples(GAP_SECONDS))
    dropped["in the gap between two splits"] += int((~kept).sum())
    return Assembled(whole.signal, whole.trials.only(kept), stretches)


def epoch_parts(
    parts: Sequence[Part],
    classes: Mapping[str, str],
    tmins: Sequence[float],
    settled: bool,
    dropped: Counter[str],
) -> list[Part]:
    """A part for each epoch of the classes. Unless the files' splits are `settled`, the epochs are split."""
    events = [chosen(part.source, classes) for part in parts]
    labels = np.unique([classes[code] for own in events for code in own.codes], return_inverse=True)[1]
    every = np.split(splits.by_epoch(labels), np.cumsum([len(own) for own in events]))
    found = []
    for part, own, roles, tmin in zip(parts, events, every, tmins, strict=False):
        cut = part.source.cut
        assert cut
        if settled:
            roles[:] = IN_ORDER.index(part.split)
        elif cut.origins is not None:
            shared = splits.overlapping(
                roles, cut.origins[own.onsets.astype(int) // cut.n_times], cut.n_times
            )
            dropped["overlapping an epoch of another split"] += int(shared.sum())
            own, roles = own.only(~shared), roles[~shared]
        each = epochs.each_epoch(part.source, own, tmin)
        found += [
            Part(epoch, part.microvolts, IN_ORDER[role]) for epoch, role in zip(each, roles, strict=True)
        ]
    return found
