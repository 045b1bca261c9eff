"""The word that a user asks for, and how much of a recording it takes."""

from collections.abc import Sequence
from itertools import cycle, islice

from stream_uap.core.errors import InputError
from stream_uap.core.recording import Recording
from stream_uap.core.speller.grid import Spelling, needed
from stream_uap.core.template import Template


def spelling_for(
    templates: Sequence[Template], word: str | None, seed: int, repeats: int | None = None
) -> Spelling:
    if (word is not None or repeats) and not any(template.schedule.spells for template in templates):
        raise InputError(
            f"--{'repeats' if word is None else 'spell'} needs a template from `craft --speller`"
        )
    return Spelling(word, int(seed), repeats=repeats)


def character_lengths(recording: Recording, split: str) -> list[int]:
    """The trials in each of a split's characters."""
    assert recording.speller
    onsets = (recording.onsets[recording.trials_in(run)] for run in recording.runs_of(split))
    return [flash.total for own in onsets for flash in recording.speller.flashes(own) if not flash.place]


def trials_to_spell(recording: Recording, split: str, word: str) -> int | None:
    """The trials of the looped split that this word takes, or None if one pass is enough."""
    cells = needed(recording.grid, "--spell").cells(word)
    lengths = character_lengths(recording, split)
    return sum(islice(cycle(lengths), len(cells))) if len(cells) > len(lengths) else None
