"""Settling an import's splits, units, channels, rate and task from its options and its files."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, cast

import numpy as np

from stream_uap.core.amplitude import band_rms
from stream_uap.core.errors import InputError, choose, names_in
from stream_uap.core.paradigms import PARADIGMS
from stream_uap.core.recording import Split
from stream_uap.core.task import MAX_SFREQ, Task, channel_key
from stream_uap.data import channels, samples, splits
from stream_uap.data.readers.clocks import is_clock
from stream_uap.data.readers.source import Note, Source
from stream_uap.data.units import EEG_BAND, USUAL_SIZE

Names = str | Sequence[str]
UNLIKE = 30  # times; signals whose sizes differ by more are not of one kind or of one unit


def splits_of(roles: Sequence[str] | None, classes: Sequence[set[str]]) -> list[Split] | None:
    """Each file's split, given the classes in it. None if the trials are to be split in time."""
    if roles is not None and len(roles) != len(classes):
        raise InputError(f"--split names a split for each file: expected {len(classes)}, got {len(roles)}")
    if roles is not None:
        return [cast(Split, choose("split", role, splits.IN_ORDER)) for role in roles]
    if len(classes) < 3:
        return None
    found = splits.by_run(len(classes))
    held = [set().union(*compress(classes, (at == split for at in found))) for split in ("train", "test")]
    return found if all(own == set().union(*classes) for own in held) else None


def settled(sources: Sequence[Source], note: Note) -> list[Source]:
    """Ask what is still open, tell what was inferred, and give files of one size one unit."""
    first, found = sources[0], []
    remarks: dict[str, list[str]] = {}
    for source in sources:
        if source.rivals:
            raise InputError(
                f"{source.name} holds several signals; give --signal one of {', '.join(source.rivals[:20])}"
            )
        source.rate()
        alike = first.size / UNLIKE < source.size < first.size * UNLIKE
        if alike and source.unit.name != first.unit.name and not source.unit.known:
            source = replace(source, unit=first.unit, units=[None] * len(source.units))
        found.append(source)
        for line in filter(None, [*source.notes, source.unit.note]):
            remarks.setdefault(line, []).append(source.name)
    for line, (name, *more) in remarks.items():
        note(f"{name} and {len(more)} more: {line}" if more else f"{name}: {line}")
    return found


def channels_of(sources: Sequence[Source], wanted: Names | None, note: Note) -> list[str]:
    """Those wanted, or else the first file's EEG, less what some file lacks, marks bad, or leaves empty."""
    for source in sources:
        for name in names_in(wanted or ()):
            if (row := source.row_of(name)) is not None and source.kinds[row] == "stim":
                raise InputError(
                    f"{name} holds the events, so it would give the answer away; leave it out of --channels"
                )
    if wanted:
        return [name.strip(" .") for name in names_in(wanted)]
    first, flat = sources[0], []
    eeg = [first.ch_names[row] for row in first.eeg_rows()]
    kinds = dict(zip(first.ch_names, first.kinds, strict=True))
    reasons = {
        name: "marked bad" if kind == "bad" else "not EEG"
        for name, kind in kinds.items()
        if kind not in ("eeg", "stim") and not is_clock(name)
    }
    for source in sources:
        sizes = _sizes(source)
        for name in eeg:
            if (size := sizes.get(channel_key(name))) is None:
                reasons.setdefault(name, f"missing or bad in {source.name}")
            elif math.isnan(size):
                reasons.setdefault(name, f"mostly NaN in {source.name}")
            elif not size:
                flat.append(name)
    names = [name.strip(" .") for name in eeg if name not in reasons]
    if 2 * len(names) <= len(eeg) and len(sources) > 1:
        raise InputError(
            f"the files share {len(names)} of {len(eeg)} usable channels; choose some with --channels"
        )
    for reason in dict.fromkeys(reasons.values()):
        left = [name for name, why in reasons.items() if why == reason]
        more = ", ..." if left[8:] else ""
        note(f"left out {len(left)} channel(s), {reason}: {', '.join(left[:8])}{more}")
    if flat:
        note(f"flat, but kept: {', '.join(dict.fromkeys(flat))}")
    return names


def _sizes(source: Source) -> dict[str, float]:
    """Of each EEG channel; NaN if it is mostly empty."""
    names = [source.ch_names[row] for row in source.eeg_rows()]
    if not names:
        raise InputError(
            f"none of {', '.join(source.ch_names[:20])} in {source.name} looks like EEG; name it with --channels"
        )
    probe = source.probe(source.eeg_rows())
    rms = band_rms(probe, source.rate(), EEG_BAND)
    empty = np.isnan(rms).mean(0)
    sizes = np.where(empty > max(0.5, empty.min()), np.nan, np.median(np.nan_to_num(rms), axis=0))
    if set(names) <= set(channels.numbered(len(source.ch_names))) and (alive := sizes > 0).sum() > 3:
        rows = np.array(source.eeg_rows())[alive]
        for relation, odd in _parted(rows, sizes[alive], np.nan_to_num(np.diff(probe[..., alive], axis=1))):
            if odd.any() and not odd.all():
                some, others = (",".join(np.array(names)[alive][own]) for own in (odd, ~odd))
                raise InputError(
                    f"{source.name} does not name its channels, and {some} {relation} {others}; "
                    "say which are EEG with --channels"
                )
    return dict(zip(map(channel_key, names), sizes.tolist(), strict=True))


def _parted(rows: np.ndarray, sizes: np.ndarray, steps: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The ways in which other inputs differ from electrodes. `steps` is (stretches, samples, channels).

    They come before or after the EEG, so an odd channel among the others is a loose electrode.
    """

    def outside(usual: np.ndarray) -> np.ndarray:
        return (usual.cumsum() == 0) | (usual[::-1].cumsum()[::-1] == 0)

    ranked = np.sort(sizes)
    at = 1 + np.argmax(ranked[2:-1] / ranked[1:-2])
    times = ranked[at + 1] / ranked[at]
    yield f"are {times:.0f} times larger than", (sizes > ranked[at]) & (times > UNLIKE)
    yield "lie apart from", np.cumsum(np.diff(rows, prepend=rows[0]) > 3) > 0
    peaks = np.abs(steps).max(1) / (np.quantile(np.abs(steps), 0.75, axis=1) + 1e-6 * sizes)
    yield "jump, unlike", outside(np.mean(peaks > 4 * np.median(peaks, 1, keepdims=True), 0) < 0.15)
    signs = np.sign(steps).reshape(-1, len(rows))  # so that no artefact decides
    links = np.abs(signs.T @ signs / len(signs) - np.eye(len(rows)))
    linked = links > max(0.1, 4 / math.sqrt(len(signs)))
    if np.median(links.max(0)) > 0.3:  # electrodes share their reference and their sources
        core = linked[links.sum(0).argmax()]
        yield "have nothing in common with", outside(core | linked[core].any(0))


def rate_of(sources: Sequence[Source], resample: float | None, note: Note) -> float:
    if resample is not None:
        if not 1 <= resample <= MAX_SFREQ:
            raise InputError(f"expected a rate of 1 to {MAX_SFREQ:g} Hz to resample to, got {resample:g}")
        return resample
    sfreq = sources[0].rate()
    if other := next((one for one in sources if not math.isclose(one.rate(), sfreq, rel_tol=1e-4)), None):
        raise InputError(
            f"{sources[0].name} is sampled at {sfreq:g} Hz and {other.name} at {other.rate():g}; "
            "give one rate with --resample"
        )
    if (wanted := samples.default_rate(sfreq)) != sfreq:
        note(
            f"resampled from {sfreq:g} to {wanted:g} Hz for the networks; --resample {sfreq:g} keeps the rate"
        )
    return wanted


def task_of(
    paradigm: str,
    sources: Sequence[Source],
    ch_names: list[str],
    sfreq: float,
    classes: list[str],
    note: Note,
    **own: Any,
) -> Task:
    """`own` holds the user's window, band, scaling and clip."""
    kind, scaling = PARADIGMS[paradigm], own.get("scaling")
    band = kind.band
    if band and band[1] >= sfreq / 2:
        band = (band[0], 0.45 * sfreq) if band[0] < 0.45 * sfreq else None
        if own.get("band") is None:
            note(f"{sfreq:g} Hz is too slow for the usual band, so it is narrowed")
    # Who gives a scaling in microvolts states the unit too, unless no EEG has that size in them.
    implied = scaling is not None and not isinstance(scaling, str)
    known = all(
        one.unit.known or (implied and 4 * USUAL_SIZE[0] < one.size * one.unit.microvolts < USUAL_SIZE[1] / 2)
        for one in sources
    )
    clip = None if scaling == "none" else kind.clip  # it is in normalised units, and would flatten microvolts
    usual: dict[str, Any] = {"band": band, "clip": clip, "unit_known": known}
    if kind.measured or sources[0].cut:  # an epoch is too short for a running scaler
        usual |= {"scaling": 1.0, "measured": True}
    return Task.of(
        paradigm, ch_names=ch_names, sfreq=sfreq, classes=list(dict.fromkeys(classes)), **usual
    ).changed(**own)
