"""Several people's recordings as one, for experiments across subjects."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from stream_uap.core import amplitude, leaks
from stream_uap.core.archive import blocks_of
from stream_uap.core.errors import InputError, choose
from stream_uap.core.recording import Recording, Split
from stream_uap.core.speller.flashes import joined
from stream_uap.data.buffer import disk_buffer
from stream_uap.data.splits import IN_ORDER

# What each role makes of a recording's own train, validation and test runs.
ROLES: dict[str, tuple[Split, ...]] = {
    "own": IN_ORDER,
    "fit": ("train", "validation", "train"),
    **{split: (split,) * 3 for split in IN_ORDER},
}


def pool(recordings: Sequence[Recording], roles: Sequence[str] | None = None) -> Recording:
    """One recording with the first one's task; channels and classes are matched by name.

    A role for each recording: "train", "validation" or "test" puts all of it there, "own" (the default) keeps
    its splits, and "fit" keeps its validation runs and trains on the rest. Leaving the last subject out is
    `pool(subjects, ["fit", "fit", "fit", "test"])`.
    """
    roles = ["own"] * len(recordings) if roles is None else [choose("split", role, ROLES) for role in roles]
    if not recordings or len(roles) != len(recordings):
        raise InputError(f"expected recordings and a split for each, got {len(recordings)} and {len(roles)}")
    first = recordings[0]
    parts = [recording.seen_as(first.task, user="the first recording") for recording in recordings]
    starts = np.cumsum([0, *(len(part.signal) for part in parts)]).tolist()
    runs = [
        msgspec.structs.replace(
            run,
            name=f"{number}: {run.name}",
            start=run.start + start,
            stop=run.stop + start,
            split=ROLES[role][IN_ORDER.index(run.split)],
            origin=None if run.origin is None else run.origin + number * 2**48,  # far from the others'
        )
        for number, (part, role, start) in enumerate(zip(parts, roles, starts, strict=False), 1)
        for run in part.runs
    ]
    if all(part.signal.dtype.kind != "f" and part.gain == first.gain for part in parts):
        signal, gain = np.concatenate([part.signal for part in parts]), first.gain
    else:
        with disk_buffer(first.task.n_channels) as pooled:
            for part in parts:
                for block in blocks_of(part.signal):
                    pooled.add(block * part.gain)
            signal, gain = pooled.array(), 1.0
    whole = replace(
        first,
        task=msgspec.structs.replace(first.task, unit_known=all(own.task.unit_known for own in recordings)),
        signal=signal,
        gain=gain,
        onsets=np.concatenate([part.onsets + start for part, start in zip(parts, starts, strict=False)]),
        labels=np.concatenate([part.labels for part in parts]),
        runs=tuple(runs),
        speller=joined([part.speller for part in parts], starts),
        landmarks=np.vstack(
            [part.landmarks + np.array([0, at]) for part, at in zip(parts, starts, strict=False)]
        ),
        simulated=any(part.simulated for part in parts),
        source=" | ".join(dict.fromkeys(part.source for part in parts)),
        span=first.span if len({part.span for part in parts}) == 1 else None,
    )
    leaks.check_apart(whole)
    amplitude.check_alike(first.task, ((amplitude.amplitude_of(part), part.source) for part in parts))
    return amplitude.remeasured(whole)
