"""Plays a speller's split until the attacker has had a go at each of its characters."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

from stream_uap.core.jammer import Jammer
from stream_uap.core.progress import Progress, silent
from stream_uap.core.speller.grid import Spelling
from stream_uap.core.speller.score import SpellerScore
from stream_uap.core.speller.words import character_lengths, trials_to_spell
from stream_uap.experiments.evaluator import Evaluator


def lengthen(evaluator: Evaluator, word: str) -> None:
    """Have it loop, as `replay --loop` would, if the word has more characters than the split."""
    recording = evaluator.recording
    if trials := trials_to_spell(recording, evaluator.split, word):
        runs = tuple(recording.runs_of(evaluator.split)) * -(-trials // evaluator.distinct)
        evaluator.recording, evaluator.count = replace(recording, runs=runs), trials


def score_every_character(
    evaluator: Evaluator, jammer: Jammer, progress: Progress = silent, *, most: int | None = None
) -> dict[str, SpellerScore]:
    """Each defence's score, over as many passes as it takes to try the whole grid, or `most` of it."""
    assert evaluator.speller
    count = len(character_lengths(evaluator.recording, evaluator.split))
    shifts = range(0, len(evaluator.speller.grid.characters[:most]), count)
    quick = copy(evaluator)
    quick.decoders = {name: pipeline.without_alarm() for name, pipeline in evaluator.decoders.items()}

    def jammers() -> Iterator[Jammer]:
        for done, shift in enumerate(shifts):
            progress("trying every character", done, len(shifts))
            spelling = Spelling(seed=jammer.seed, shift=shift)
            yield quick.jammer(jammer.template, jammer.schedule, jammer.gain, jammer.seed, spelling=spelling)
        progress("trying every character", len(shifts), len(shifts))

    return {name: score["speller"] for name, score in quick.score(jammers())["defences"].items()}
