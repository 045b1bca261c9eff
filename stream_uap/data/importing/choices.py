"""Settling an import's splits, units, channels, rate and task from its options and its files."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from stream_uap.core.errors import InputError, choose, names_in
from stream_uap.core.paradigms import PARADIGMS
from stream_uap.core.recording import Split
from stream_uap.core.task import MAX_SFREQ, Task, channel_key
from stream_uap.data import samples, splits
from stream_uap.data.importing import assembly
from stream_uap.data.readers.opening import explained
from stream_uap.data.readers.source import MICROVOLTS, Note, Source

Names = str | Sequence[str]


def splits_of(roles: Sequence[str] | None, count: int) -> list[Split]:
    if roles is None:
        return splits.by_run(count) if count >= 3 else ["train"] * count
    if len(roles) != count:
        raise InputError(f"--split names a split for each file: expected {count}, got {len(roles)}")
    return [cast(Split, choose("split", role, splits.IN_ORDER)) for role in roles]


def parts_of(
    sources: Sequence[Source], roles: Sequence[Split], channels: Names | None, unit: str | None, note: Note
) -> tuple[list[assembly.Part], list[str]]:
    parts, spreads = [], []
    remarks: dict[str, list[str]] = {}
    for source, role in zip(sources, roles, strict=True):
        if source.rivals:
            raise InputError(
                f"{source.name} holds several signals; give --signal one of {', '.join(source.rivals[:20])}"
            )
        source.rate()
        with explained(source.name):
            spreads.append(samples.probe(source, source.eeg_rows()))
        found, remark = samples.unit_in(source, spreads[-1], unit)
        parts.append(assembly.Part(source, source.scale * MICROVOLTS[found], role))
        flat = [source.ch_names[row] for row in np.array(source.eeg_rows())[(spreads[-1] == 0).all(axis=0)]]
        for line in filter(None, [*source.notes, remark, f"flat, but kept: {', '.join(flat)}" * bool(flat)]):
            remarks.setdefault(line, []).append(source.name)
    for line, names in remarks.items():
        note(f"{names[0]}{f' and {len(names) - 1} more' * (len(names) > 1)}: {line}")
    if not channels:
        return parts, assembly.usable_channels(sources, spreads, note)
    triggers = {
        channel_key(name)
        for one in sources
        for name, kind in zip(one.ch_names, one.kinds, strict=True)
        if kind == "stim"
    }
    if told := [name for name in names_in(channels) if channel_key(name) in triggers]:
        raise InputError(
            f"{told[0]} holds the events, so it would give the answer away; leave it out of --channels"
        )
    return parts, [name.strip(" .") for name in names_in(channels)]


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
    paradigm: str, ch_names: list[str], sfreq: float, classes: list[str], own: dict[str, Any], note: Note
) -> Task:
    own = {name: value for name, value in own.items() if value is not None}
    own |= {name: None for name in ("band", "clip") if own.get(name) == "none"}
    if own.get("band"):
        own["band"] = tuple(own["band"])
    if not 0 < (1 if own.get("clip") is None else own["clip"]) < math.inf:
        raise InputError(f"clip must be above 0, or none; got {own['clip']:g}")
    if own.get("scaling") == "none":
        own.setdefault("clip", None)  # the usual limit is in normalised units, and would flatten microvolts
    low, high = PARADIGMS[paradigm].band or (0.0, 0.0)
    if "band" not in own and high >= sfreq / 2:
        own["band"] = (low, 0.45 * sfreq) if low < 0.45 * sfreq else None
        note(f"{sfreq:g} Hz is too slow for the usual band up to {high:g} Hz, so it is narrowed")
    return Task.of(paradigm, ch_names=ch_names, sfreq=sfreq, classes=list(dict.fromkeys(classes)), **own)
