"""What the verbs and nodes ask of a speller's files before they run."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import cycle, groupby, islice

from stream_uap.core.errors import InputError, ResultWarning
from stream_uap.core.model import Model
from stream_uap.core.recording import Recording
from stream_uap.core.speller.grid import UNKNOWN, Spelling, needed
from stream_uap.core.template import Template


def spelling_for(
    templates: Sequence[Template], word: str | None, seed: int, repeats: int | None = None
) -> Spelling:
    if (word is not None or repeats) and not any(template.schedule.spells for template in templates):
        option = "--repeats" if word is None else "--spell"
        raise InputError(f"{option} needs a template from `craft --speller`")
    return Spelling(word, int(seed), repeats=repeats)


def warn_if_unwitnessed(model: Model, defences: Iterable[str]) -> None:
    """A `guard` from a recording without a grid would seem to defend the characters, and not do so."""
    if any("guard" in name.split("+") and "witness" not in model.parts[name] for name in defences):
        warnings.warn(
            "this model's guard has no witness to defend a speller's characters; train it on the import with --grid",
            ResultWarning,
            stacklevel=2,
        )


def character_lengths(recording: Recording, split: str) -> list[int]:
    """The trials in each of a split's characters."""
    assert recording.speller
    onsets = (recording.onsets[recording.trials_in(run)] for run in recording.runs_of(split))
    return [flash.total for own in onsets for flash in recording.speller.flashes(own) if not flash.place]


def meant_in(recording: Recording, split: str) -> str:
    """What the user was spelling, as the labels tell."""
    assert recording.speller
    grid, cells = recording.speller.grid, []
    for trials in map(recording.trials_in, recording.runs_of(split)):
        is_target = recording.labels[trials] == grid.target_in(recording.task.classes)
        flashes = zip(recording.speller.flashes(recording.onsets[trials]), is_target, strict=True)
        for _, own in groupby(flashes, lambda pair: pair[0].character):
            cells.append(grid.cell_of({flash.code for flash, responds in own if responds}))
    return "".join(UNKNOWN if cell is None else grid.characters[cell] for cell in cells)


def trials_to_spell(recording: Recording, split: str, word: str) -> int | None:
    """The trials of the looped split that this word takes, or None if one pass is enough."""
    cells = needed(recording.grid, "--spell").cells(word)
    lengths = character_lengths(recording, split)
    return sum(islice(cycle(lengths), len(cells))) if len(cells) > len(lengths) else None
