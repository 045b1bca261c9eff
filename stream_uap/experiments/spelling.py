"""Plays a speller's split until the attacker has had a go at each of its characters."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from stream_uap.core.jammer import Jammer
from stream_uap.core.progress import Progress, silent
from stream_uap.core.score import Summary
from stream_uap.core.speller.grid import Spelling
from stream_uap.core.speller.words import character_lengths, trials_to_spell
from stream_uap.experiments.evaluator import Evaluator


def lengthen(evaluator: Evaluator, word: str) -> None:
    """Have it loop, as `replay --loop` would, if the word has more characters than the split."""
    recording = evaluator.recording
    if trials := trials_to_spell(recording, evaluator.split, word):
        runs = tuple(recording.runs_of(evaluator.split)) * -(-trials // evaluator.distinct)
        evaluator.recording, evaluator.count = replace(recording, runs=runs), trials


def with_every_character(
    summary: Summary,
    evaluator: Evaluator,
    jammer: Jammer,
    progress: Progress = silent,
    defences: Iterable[str] | None = None,
) -> Summary:
    """The summary of one pass, with its speller's score taken over as many as it needs to try the whole grid."""
    assert evaluator.speller
    count = len(character_lengths(evaluator.recording, evaluator.split))
    shifts = range(0, len(evaluator.speller.grid.characters), count)

    def jammers() -> Iterator[Jammer]:
        for done, shift in enumerate(shifts):
            progress("trying every character", done, len(shifts))
            spelling = Spelling(seed=jammer.seed, shift=shift)
            yield evaluator.jammer(
                jammer.template, jammer.schedule, jammer.gain, jammer.seed, spelling=spelling
            )
        progress("trying every character", len(shifts), len(shifts))

    for name, score in evaluator.score(jammers(), defences)["defences"].items():
        summary["defences"][name]["speller"] = score["speller"]
    return summary
