"""Finds a speller's characters among a file's flashes, and reads or assigns their stimulus codes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from stream_uap.core.errors import InputError
from stream_uap.core.recording import Recording
from stream_uap.core.speller.flashes import Speller, joined
from stream_uap.core.speller.grid import Grid
from stream_uap.data import samples
from stream_uap.data.flashes import characters_of, code_slack, paced
from stream_uap.data.markers import Events
from stream_uap.data.readers.source import Note, Source


def as_speller(
    recording: Recording,
    sources: Sequence[Source],
    found: Sequence[Events],
    classes: Mapping[str, str],
    *,
    grid: Grid,
    codes: str | None,
    repeats: int | None,
    note: Note,
) -> Recording:
    """`recording` holds each source as a run, and `found` are their flashes, before any was dropped."""
    task = recording.task
    if sources[0].cut or not task.kind.evoked or len(task.classes) != 2:
        raise InputError(
            "--grid needs continuous EEG of the paradigm p300, and two classes: target and other"
        )
    if repeats is not None and repeats < 1:
        raise InputError(f"repeats must be at least 1, got {repeats}")
    rarer = np.bincount(recording.labels, minlength=2).argmin()
    # On a grid of 2 x 2 neither class is rarer, so only its name tells.
    target = task.classes[rarer if grid.n_codes > 4 else grid.target_in(task.classes)]
    parts, waits, pauses = [], [], []
    for source, events in zip(sources, found, strict=True):
        onsets = np.rint(events.onsets * float(samples.ratio_of(source.rate(), task.sfreq))).astype(np.int64)
        onsets, once = np.unique(onsets, return_index=True)
        events = events.only(once)
        is_target = np.array([classes[code] == target for code in events.codes], bool)
        characters = characters_of(onsets, grid.n_codes, repeats)
        if codes:
            own = _recorded(source, events, codes, grid)
            _check_targets(source.name, own, characters, is_target, grid)
        else:
            own = _assigned(source.name, characters, is_target, grid)
        inside = (onsets >= 0) & (onsets < source.n_samples * task.sfreq / source.rate() - 1)
        parts.append(Speller(grid, onsets[inside], own[inside], characters[inside]))
        waits.append(np.diff(onsets)[np.diff(characters) == 0])
        pauses.append(np.diff(onsets)[np.diff(characters) > 0])

    speller = joined(parts, [run.start for run in recording.runs])
    assert speller
    wait, pause = np.concatenate(waits), np.concatenate(pauses)
    if not len(wait):
        raise InputError("the flashes are too few to make a character")
    grid = msgspec.structs.replace(paced(grid, wait, pause, task.sfreq), target=target, assigned=not codes)
    if not codes:
        note("without --codes, rows and columns are assigned at random, in agreement with the labels")
    return replace(recording, speller=replace(speller, grid=grid))


def shares_by_character(recording: Recording) -> tuple[float, float]:
    """The shares of the trials at which a split in time cuts between characters, as near 60/10/30 as may be."""
    assert recording.speller
    owners = recording.speller.characters[np.searchsorted(recording.speller.onsets, recording.onsets)]
    firsts = np.unique(owners, return_index=True)[1]
    if len(firsts) < 3:
        raise InputError(
            f"found {len(firsts)} character(s), too few to train, validate and test; give each file its --split, "
            "or, if no pause parts the characters, their rounds with --repeats"
        )
    validation = min(round(0.6 * len(firsts)), len(firsts) - 2)
    test = validation + max(1, round(0.1 * len(firsts)))
    return firsts[validation] / len(owners), firsts[test] / len(owners)


def _recorded(source: Source, events: Events, name: str, grid: Grid) -> np.ndarray:
    """From a track of events, or an array or channel with a value for each sample or each flash."""
    track = next((one for key, one in source.tracks.items() if key.casefold() == name.casefold()), None)
    if track:
        values = _in_force(track, events)
    elif (array := source.named(name)) is None or array.dtype.kind not in "fiu":
        known = ", ".join([*dict.fromkeys([*source.tracks, *source.arrays])][:30]) or "none"
        raise InputError(f"{source.name} has no numbers called {name!r} for --codes; it has {known}")
    elif array.shape == (len(events),):
        values = array
    elif array.shape == (source.n_samples,):
        values = array[np.rint(events.onsets).astype(int).clip(0, len(array) - 1)]
    elif array.ndim == 1 and source.timeline and len(array) > len(events):  # a value for each stored sample
        values = _in_force(source.placed(Events.of_channel(array)), events)
    else:
        raise InputError(
            f"{name} in {source.name} must hold a code for each sample, or each of {len(events)} flashes"
        )
    if not np.isin(values, np.arange(1, grid.n_codes + 1)).all() or (
        len(values) >= 2 * grid.n_codes and len(np.unique(values)) < grid.n_codes
    ):
        raise InputError(
            f"a {grid} has the codes 1 to {grid.n_codes}, the columns and then the rows, but at the flashes of "
            f"{source.name}, {name} takes {len(np.unique(values))} value(s) from {values.min():g} to {values.max():g}"
        )
    return values.astype(np.int64)


def _in_force(track: Events, flashes: Events) -> np.ndarray:
    """The track's latest number at each flash. A marker may come a little after its flash."""
    numbers = track.only(np.array([code.isdecimal() for code in track.codes], bool))
    return np.r_[0, numbers.codes.astype(float)][
        np.searchsorted(numbers.onsets, flashes.onsets + code_slack(flashes.onsets), "right")
    ]


def _check_targets(
    name: str, codes: np.ndarray, characters: np.ndarray, is_target: np.ndarray, grid: Grid
) -> None:
    for number in np.unique(characters):
        own = characters == number
        lines = set(codes[own & is_target].tolist())
        is_one_cell = grid.cell_of(lines) is not None or (len(lines) < 2 and own.sum() < grid.n_codes)
        if not is_one_cell or np.any(np.isin(codes[own], list(lines)) != is_target[own]):
            raise InputError(
                f"the targets of character {number + 1} in {name} are not all the flashes of one column and one row "
                f"(their codes are {sorted(lines)}); check --grid and --events, or, if no pause parts the "
                "characters, give their rounds with --repeats"
            )


def _assigned(name: str, characters: np.ndarray, is_target: np.ndarray, grid: Grid) -> np.ndarray:
    """Each character gets a random cell. In each round its two lines go to the targets, and the rest to the others."""
    rng = np.random.default_rng(np.flatnonzero(is_target).tolist())  # the same file always gets the same
    codes = np.empty(len(characters), np.int64)
    for number in np.unique(characters):
        lines = grid.codes_of(int(rng.integers(len(grid.characters))))
        rest = np.setdiff1d(np.arange(1, grid.n_codes + 1), lines)
        own = np.flatnonzero(characters == number)
        for at, flashes in enumerate(np.split(own, range(grid.n_codes, len(own), grid.n_codes)), 1):
            targets, others = flashes[is_target[flashes]], flashes[~is_target[flashes]]
            if len(targets) > 2 or len(others) > len(rest):
                raise InputError(
                    f"a round of a {grid} is {grid.n_codes} flashes with 2 targets, but round {at} of character "
                    f"{number + 1} in {name} has {len(targets)}; one flash in {1 / is_target.mean():.3g} is a target. "
                    "Check --grid, or name the recorded codes with --codes"
                )
            codes[targets], codes[others] = (
                rng.permutation(lines)[: len(targets)],
                rng.permutation(rest)[: len(others)],
            )
    return codes
