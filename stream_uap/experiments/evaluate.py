"""Score a model, attacked or not, offline."""

from collections.abc import Iterator
from itertools import repeat

from stream_uap.core.arguments import TemplateLike, as_recording, as_template, verb
from stream_uap.core.defence_names import Defences
from stream_uap.core.errors import InputError
from stream_uap.core.files import PathLike
from stream_uap.core.jammer import Jammer
from stream_uap.core.log import logging_to
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording
from stream_uap.core.speller.words import spelling_for, warn_if_unwitnessed
from stream_uap.experiments.evaluator import Evaluator, score_twins
from stream_uap.experiments.results import ScoreResult
from stream_uap.experiments.spelling import lengthen, score_every_character
from stream_uap.experiments.victims import ModelLike, as_model

MINI_PLACEMENTS = 30


@verb
def evaluate(
    recording: Recording | PathLike,
    model: ModelLike,
    template: TemplateLike | None = None,
    *,
    defences: Defences | None = None,
    schedule: str | None = None,
    offset: float | None = None,
    every: float | None = None,
    gain: float = 1.0,
    gain_error: float | None = None,
    clock_error: float | None = None,
    missing: float | None = None,
    placements: int | None = None,
    spell: str | None = None,
    repeats: int | None = None,
    stop_at: float | None = None,
    split: str = "test",
    trials: int | None = None,
    seed: int = 0,
    log: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> ScoreResult:
    """Give every trial the decision that a live run with the same seed would, and return the --json object.

    schedule, offset, every: play the template otherwise than it was crafted for.
    gain_error, clock_error, missing: the errors of the device that plays it, as shares; see docs/attacks.md.
    placements: also score over this many seeds of the jammer, under "over_placements"; 30 for a mini template.
    spell: the word that a speller's template is to type; without one, every character is tried.
    repeats, stop_at: a speller reads each character after so many rounds, or as soon as it is this probable.
    """
    if placements is not None and placements < 1:
        raise InputError(f"placements must be 1 or more, got {placements}")
    recording = as_recording(recording)
    model = as_model(recording, model, defences, seed=seed, progress=progress)
    template = None if template is None else as_template(template, model.task)
    evaluator = Evaluator(
        recording,
        model,
        defences=defences,
        split=split,
        trials=trials,
        seed=seed,
        repeats=repeats,
        stop_at=stop_at,
    )
    spelling = spelling_for([template] if template else [], spell, seed)
    if recording.speller:
        warn_if_unwitnessed(model, evaluator.decoders)
    if spell and not trials:
        lengthen(evaluator, spell)
    errors = {"gain_error": gain_error, "clock_error": clock_error, "missing": missing}
    if template is None and (schedule or offset or every or placements or gain != 1 or any(errors.values())):
        raise InputError("schedule, offset, every, gain, placements and errors of play-back need a template")
    jammer = (
        evaluator.jammer(
            template, template.schedule.changed(schedule, offset, every, **errors), gain, spelling=spelling
        )
        if template
        else None
    )
    twins = zip(evaluator.play(), evaluator.play(jammer) if jammer else repeat(None), strict=False)

    def report(done: int) -> None:
        if done % 64 == 0 or done == evaluator.count:
            progress(f"scoring the {evaluator.split} split", done, evaluator.count)

    with logging_to(log, overwrite=overwrite) as write:
        summary, _ = score_twins(evaluator.setting(jammer), twins, write, report)
    if evaluator.lanes["clean"].alarm is not None:
        rate = model.task.sfreq
        summary["alarm_s"] = {
            name: lane.first_alarm and lane.first_alarm / rate for name, lane in evaluator.lanes.items()
        }
    if jammer and jammer.schedule.spells and not spell:
        for name, score in score_every_character(evaluator, jammer, progress).items():
            summary["defences"][name]["speller"] = score
    placements = placements or (MINI_PLACEMENTS if template and template.is_mini else 1)
    if jammer and placements > 1:
        summary["placements"] = placements
        summary["over_placements"] = evaluator.score(_reseeded(evaluator, jammer, placements, progress))[
            "defences"
        ]
    return ScoreResult(evaluator.sourced(summary))


def _reseeded(evaluator: Evaluator, jammer: Jammer, count: int, progress: Progress) -> Iterator[Jammer]:
    for done in range(count):
        yield evaluator.jammer(
            jammer.template, jammer.schedule, jammer.gain, jammer.seed + done, spelling=jammer.spelling
        )
        progress("scoring other placements", done + 1, count)
