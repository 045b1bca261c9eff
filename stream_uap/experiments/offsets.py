"""How much an attack loses when the jammer is early or late."""

from collections.abc import Sequence

import numpy as np

from stream_uap.core.arguments import TemplateLike, as_recording, as_template, verb
from stream_uap.core.defence_names import Defences
from stream_uap.core.errors import InputError
from stream_uap.core.files import PathLike
from stream_uap.core.progress import Progress, silent
from stream_uap.core.recording import Recording
from stream_uap.experiments.evaluator import Evaluator
from stream_uap.experiments.results import OffsetsResult, ScoreResult
from stream_uap.experiments.victims import ModelLike, as_model

SHARES_OF_A_TRIAL = (0, 1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2)


@verb
def offsets(
    recording: Recording | PathLike,
    model: ModelLike,
    template: TemplateLike,
    seconds: Sequence[float] | None = None,
    *,
    defences: Defences | None = None,
    split: str = "test",
    trials: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> OffsetsResult:
    """The score at each offset in seconds; by default up to half a trial early and late, densest near zero."""
    if seconds is not None and not len(seconds):
        raise InputError("seconds is empty; give the offsets to score, or leave it out")
    recording = as_recording(recording)
    model = as_model(recording, model, defences, seed=seed)
    task, template = model.task, as_template(template, model.task)
    if seconds is None:
        samples = np.round(np.outer((-task.n_times, task.n_times), SHARES_OF_A_TRIAL)).astype(int)
        seconds = (np.unique(samples) / task.sfreq + template.schedule.offset).tolist()
    evaluator, scores = (
        Evaluator(recording, model, defences=defences, split=split, trials=trials, seed=seed),
        {},
    )
    for done, offset in enumerate(seconds, 1):
        scores[offset] = evaluator.score(
            [evaluator.jammer(template, template.schedule.changed(offset=offset))]
        )
        progress("scoring offsets", done, len(seconds))
    return OffsetsResult({offset: ScoreResult(score) for offset, score in scores.items()})
